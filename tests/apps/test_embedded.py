"""`hub = "embedded"`, and `default_chain`."""

import asyncio
import subprocess
import sys
import tomllib

import httpx
import pytest
import tomlkit
from typer.testing import CliRunner

from remit import Agent, Client, ConfigError, RemitError, Wallet
from remit.actions import Desk, ask_intent, send_intent, swap_intent
from remit.actions.embedded import embedded_agents, open_client
from remit.apps.cli import app
from remit.apps.doctor import examine
from remit.chains.solana import SolanaKey
from remit.devnet import Playground
from remit.hub import Hub
from remit.sdk import IntentFailed
from remit.wallet.config import read_config
from tests.support.servers import free_port

BOB = "0x2222222222222222222222222222222222222222"


@pytest.fixture(scope="module")
def chains(tmp_path_factory):
    with Playground(tmp_path_factory.mktemp("chains")) as playground:
        yield playground


@pytest.fixture
def home(chains, tmp_path):
    """Writes a remit.toml for the devnet's chains and keys, with an embedded hub and records of its own."""

    def write(change=lambda settings: None):
        settings = tomllib.loads(chains.config_path.read_text()) | {"hub": "embedded"}
        for chain in settings["chains"].values():
            chain |= {
                name: str(chains.home / chain[name]) for name in ("key", "password_file") if name in chain
            }
        change(settings)
        (path := tmp_path / "remit.toml").write_text(tomlkit.dumps(settings))
        return path

    return write


@pytest.fixture
def hubs(monkeypatch):
    """The hubs that have been started."""
    started, enter = [], Hub.__aenter__

    async def record(hub):
        started.append(hub)
        return await enter(hub)

    monkeypatch.setattr(Hub, "__aenter__", record)
    return started


async def approve(verdict):
    return verdict.approval("a test")


def test_a_new_user_swaps_and_sends_with_init_keys_new_and_one_command(bare, chains):
    bare.env["REMIT_KEY_PASSWORD"] = "correct horse"
    bare("init", f"sepolia={chains.evm.url}")
    # The one edit: this chain's id and contracts stand in for the preset's.
    own = tomllib.loads(chains.config_path.read_text())["chains"]["evm"]
    settings = tomllib.loads((bare.home / "remit.toml").read_text())
    settings["chains"]["sepolia"].pop("preset")
    settings["chains"]["sepolia"] |= {
        k: v for k, v in own.items() if k not in ("rpc", "key", "password_file")
    }
    (bare.home / "remit.toml").write_text(tomlkit.dumps(settings))
    listed = {row["for"]: row["address"] for row in bare.json("keys", "new")}
    chains.evm.fund(listed["sepolia"], ETH="1")
    swap = bare.json("swap", "0.1", "ETH", "USDC", typed="y\n")
    assert swap["status"] == "confirmed"
    assert {bid["agentId"] for bid in swap["bids"]} == {
        listed[f"agent sepolia-{r}"] for r in ("alpha", "beta")
    }
    assert bare.json("send", "5", "USDC", BOB, "--yes")["status"] == "confirmed"


async def test_the_hub_starts_with_the_first_auction_and_stops_with_the_desk(home, hubs):
    async with Desk.from_config(home()) as desk:
        await desk.history()
        await desk.wallet.balances("evm")
        assert hubs == []
        payee = SolanaKey.generate().address
        intents = [
            swap_intent(desk.wallet, "5", "USDC", "WETH"),
            send_intent(desk.wallet, "2", "USDC", payee),
        ]
        runs = await asyncio.gather(*(desk.run(intent, confirm=approve) for intent in intents))
        assert [run.status for run in runs] == ["confirmed", "confirmed"]
        assert "holds" in (await desk.run(ask_intent(desk.wallet, "my balance"))).answer
        (hub,) = hubs
    with pytest.raises(httpx.ConnectError):
        httpx.get(hub.url, trust_env=False)


def test_a_desk_that_holds_no_auction_loads_no_hub(home):
    code = f"import sys, remit.actions as a; a.Desk.from_config({str(home())!r}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"remit.hub", "remit.agents", "uvicorn"} & set(loaded)


async def test_an_auction_closes_once_every_agent_has_answered(home, monkeypatch):
    monkeypatch.setattr("remit.actions.embedded._QUOTE_WINDOW_S", 100_000)
    async with Desk.from_config(home()) as desk:
        assert len(await desk.client.quotes(swap_intent(desk.wallet, "5", "USDC", "WETH", dex="alpha"))) == 1


async def test_nobody_else_gets_in(home, hubs):
    async with open_client(read_config(home())), httpx.AsyncClient(trust_env=False) as http:
        (hub,) = hubs
        stranger = Agent(name="stranger", capabilities=["SWAP"])
        stranger.on("intent-quote", print)
        stranger.on("execute", print)
        for visitor in (Client(hub.url), stranger.connected(hub.url)):
            with pytest.raises(RemitError) as refused:
                await visitor.__aenter__()
            assert refused.value.code == "forbidden"
        for route in ("/", "/metrics", "/healthz", "/v1/agents"):
            assert (await http.get(hub.url + route)).status_code == 403


async def test_two_desks_share_a_home_and_a_report_starts_no_hub(home, hubs):
    path = home()
    async with Desk.from_config(path) as first, Desk.from_config(path) as second:
        delivery = await first.client.submit(send_intent(first.wallet, "1", "USDC", BOB))
        await second.client.report(delivery, "committed")
        assert len(hubs) == 1
        ids = [{agent.id for agent in await desk.client.agents()} for desk in (first, second)]
        assert ids[0] == ids[1]
        await second.client.report(delivery, "committed")  # Its own hub has never heard of the intent.


async def test_the_policy_can_list_embedded_agents(home):
    alpha = next(a for a in embedded_agents(read_config(home()))[0] if a.name == "evm-alpha").public_key
    path = home(lambda settings: settings["policy"].update(agents=[alpha]))
    async with Desk.from_config(path) as desk:
        quotes = await desk.client.quotes(swap_intent(desk.wallet, "5", "USDC", "WETH"))
        assert [quote.agent_id for quote in quotes] == [alpha]
        with pytest.raises(IntentFailed, match=r"policy\.agents.*remit keys"):
            await desk.client.submit(send_intent(desk.wallet, "1", "USDC", BOB))


@pytest.mark.parametrize(
    ("change", "pair", "why"),
    [
        (
            {"rpc": f"http://127.0.0.1:{free_port()}"},
            ("USDC", "WETH"),
            "evm-alpha: the node at .* be reached",
        ),
        ({"routers": {"far": {"kind": "uniswap-v2", "address": BOB}}}, ("USDC", "WETH"), "far has no route"),
        ({"routers": {"odd": {"kind": "mine", "address": BOB}}}, ("USDC", "WETH"), "odd is of the kind mine"),
        ({}, ("USDC", "GOLD"), 'solana lists no program of the kind "jupiter"'),
    ],
)
async def test_the_user_learns_why_no_agent_quoted(home, change, pair, why):
    async with Desk.from_config(home(lambda settings: settings["chains"]["evm"].update(change))) as desk:
        with pytest.raises(IntentFailed, match=why):
            await desk.client.submit(swap_intent(desk.wallet, "5", *pair))


async def test_doctor_starts_the_agents_and_sees_a_policy_that_lists_none(home):
    assert (await examine(home()))["hub"] == []
    path = home(lambda settings: settings["policy"].update(agents=[SolanaKey.generate().address]))
    assert "lists none of the hub's agents" in (await examine(path))["hub"][0]


def test_the_default_chain_decides_only_where_several_fit(home, chains):
    def chain_of(make, *words, **options):
        return wallet.account(make(wallet, *words, **options).user.chain).chain.name

    wallet = Wallet.from_config(home())
    assert chain_of(swap_intent, "50", "USDC", "GOLD") == "solana"
    assert chain_of(send_intent, "2", "USDC", chains.solana_key.address) == "solana"
    assert chain_of(ask_intent, "how much SOL?") == "solana"

    def add_twin(settings, default):
        settings["chains"]["twin"] = settings["chains"]["evm"] | {"id": "eip155:7"}
        settings.pop("default_chain")
        settings |= {"default_chain": default} if default else {}

    wallet = Wallet.from_config(home(lambda settings: add_twin(settings, "Twin")))
    assert chain_of(swap_intent, "50", "USDC", "WETH") == chain_of(send_intent, "2", "USDC", BOB) == "twin"
    assert chain_of(ask_intent, "how much ETH?") == chain_of(ask_intent, "hello") == "twin"
    assert chain_of(send_intent, "2", "USDC", BOB, chain="evm") == "evm"
    wallet = Wallet.from_config(home(lambda settings: add_twin(settings, None)))
    with pytest.raises(ConfigError, match="evm and rollup and twin each list USDC"):
        send_intent(wallet, "2", "USDC", BOB)
    with pytest.raises(ConfigError, match="default_chain: should be one of evm, solana, rollup, twin"):
        Wallet.from_config(home(lambda settings: add_twin(settings, "bsae")))


def test_init_passes_several_urls_through(tmp_path):
    urls = [f"http://127.0.0.1:{port}/a,b" for port in (1, 2, 3)]
    words = [
        "init",
        f"base={urls[0]},{urls[1]}",
        f"base={urls[2]}",
        f"solana={urls[0]}",
        "--home",
        str(tmp_path),
    ]
    assert CliRunner().invoke(app, words).exit_code == 0
    config = read_config(tmp_path / "remit.toml")
    assert (config.embedded, [chain.rpc for chain in config.open_chains()]) == (True, [tuple(urls), urls[0]])


def test_a_misspelt_hub_is_named(home):
    with pytest.raises(ConfigError, match='should be "embedded", or a URL'):
        Desk.from_config(home(lambda settings: settings.update(hub="embeded")))


def test_remit_agent_says_that_an_embedded_hub_will_not_use_it(home, monkeypatch):
    monkeypatch.setattr("remit.wallet.config.DEFAULT_HUB", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    done = CliRunner().invoke(app, ["agent", "transfer", "--home", str(home().parent)])
    assert (done.exit_code, "hub is embedded" in done.output, "cannot reach a hub" in done.output) == (
        1,
        True,
        True,
    )
