"""A home that the first release wrote opens whole, and carries on against the same chains."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import tomlkit

from remit import ChatAgent, ConfigError, Desk, FunctionModel, Swarm
from remit.actions import add_wallet_actions, send_intent
from remit.agents.evm_transfer import evm_transfer_agent
from remit.chains.evm import EvmKey
from remit.chains.solana import SolanaKey
from remit.devnet import Playground
from remit.hub import Hub
from remit.storage import open_database
from remit.storage.postgres import PostgresDatabase
from remit.storage.sqlite import SqliteDatabase
from remit.wallet import upgrade
from tests.payments.kit import GWEI, new_address, yes

RELEASE = "5826bb3"
HERE = Path(__file__).parent
STATUSES = {
    "confirmed": "confirmed",
    "solana-confirmed": "confirmed",
    "wallet-only": "confirmed",
    "history-only": "confirmed",
    "refused-then-paid": "confirmed",
    "misnamed": "confirmed",
    "answered": "answered",
    "refused": "refused",
    "denied": "refused",
    "failed-yet-approved": "refused",
    "waiting": "waiting",
    "chat": "waiting",
    "approved": "approved",
    "half-swap": "pending",
    "pending": "pending",
    "solana-pending": "pending",
    "resolved": "cancelled",
    "dropped": "cancelled",
    "sent-again": "confirmed",
}


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """Has first_release.py carry out a command, in a process that runs the first release."""
    folder = tmp_path_factory.mktemp("release")
    archive = shutil.which("git") and subprocess.run(
        ["git", "archive", RELEASE, "src"], cwd=HERE.parents[1], capture_output=True
    )
    if not archive or archive.returncode:
        pytest.skip(f"this checkout lacks commit {RELEASE}")
    subprocess.run(["tar", "x", "-C", folder], input=archive.stdout, check=True)
    with subprocess.Popen(
        [sys.executable, HERE / "first_release.py"],
        env=os.environ | {"PYTHONPATH": str(folder / "src")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as child:

        def command(*words):
            print(json.dumps(words, default=str), file=child.stdin, flush=True)
            return json.loads(child.stdout.readline())

        assert Path(command("source")).is_relative_to(folder)
        yield command


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    with Playground(tmp_path_factory.mktemp("net")) as playground:
        yield playground


def new_home(net, folder, **settings):
    """Fresh, funded keys, and a remit.toml as the first release wrote it. Returns the EVM address."""
    evm_key, solana_key = EvmKey.generate(), SolanaKey.generate()
    evm_key.save(folder / "devnet/evm.json", "", weak=True)
    solana_key.save(folder / "devnet/solana.json")
    (folder / "devnet/password").write_text("")
    net.evm.fund(evm_key.address, ETH="10", USDC="1000")
    net.solana.fund(solana_key.address, SOL="10")
    today = tomllib.loads(net.config_path.read_text())
    policy = {name: today["policy"][name] for name in ("max_slippage", "limits", "price_floors")}
    written = {name: today[name] for name in ("environment", "hub", "data", "chains")} | {"policy": policy}
    del written["chains"]["rollup"], written["chains"]["evm"]["bridges"]
    policy["price_floors"] = {pair: p for pair, p in policy["price_floors"].items() if "rollup" not in pair}
    for chain in written["chains"].values():
        for token in chain["tokens"].values():
            token.pop("eip3009", None)
    written |= settings
    (folder / "remit.toml").write_text(tomlkit.dumps(written))
    return evm_key.address


async def edit(store, *statements):
    async with open_database(store) as db:
        await db.write(lambda tx: [tx.run(sql) for sql in statements])


@pytest.fixture
async def home(old, net, tmp_path, store):
    """The first release has left a payment in each state, each to its own payee, and is still running."""
    shared = store if "://" in store else None
    account = new_home(net, tmp_path, **({"database": shared} if shared else {}))
    wallet_db, history_db, chat_db = (
        shared or tmp_path / f"devnet/{n}.db" for n in ("wallet", "history", "chat")
    )
    payees = {key: SolanaKey.generate().address if "solana" in key else new_address() for key in STATUSES}

    def send(key, decider=None, amount="5"):
        return old("send", key, amount, "SOL" if "solana" in key else "USDC", payees[key], decider)

    assert old("open", tmp_path / "remit.toml") is None
    assert [send(key, "yes") for key in ("confirmed", "history-only", "misnamed")] == ["confirmed"] * 3
    assert send("solana-confirmed", "yes", "1") == old("commit", "wallet-only", "5", payees["wallet-only"])
    assert (old("ask", "answered"), send("refused", amount="1001")) == ("answered", "refused")
    assert [send(key) for key in ("waiting", "approved", "denied")] == ["waiting"] * 3
    assert old("decide", "approved", "approve", False) == "approved"
    assert old("decide", "denied", "deny", True) == "refused"
    assert old("chat", chat_db, "5", payees["chat"]) == ["unknown"]

    assert send("failed-yet-approved", amount="980") == "waiting"
    assert send("refused-then-paid", amount="1001") == "refused"
    assert old("commit", "refused-then-paid", "6", payees["refused-then-paid"]) == "confirmed"
    assert old("decide", "failed-yet-approved", "approve", True) == "refused"
    net.evm.fund(account, USDC="1000")

    net.evm.pause_mining()
    assert (send("dropped", "yes"), old("resolve", "dropped")) == ("pending", "cancelled")
    net.evm.resume_mining()
    net.evm.reorganise()  # The node has forgotten it, so the next payment takes its nonce, at another fee.
    net.evm.set_base_fee(2 * GWEI)
    net.evm.mine()
    payees["sent-again"] = payees["dropped"]
    assert send("sent-again", "yes") == "confirmed"
    net.evm.set_base_fee(GWEI)

    net.solana.lose_transactions()
    assert send("solana-pending", "yes", "1") == "pending"
    net.solana.lose_transactions(False)
    net.evm.pause_mining()
    assert [old("swap", "half-swap"), send("resolved", "yes"), send("pending", "yes")] == ["pending"] * 3
    assert old("resolve", "resolved") == "cancelled"  # The node holds it, so it will land all the same.
    budgets = old("budgets")
    net.evm.resume_mining()

    # What a lost wallet.db and two racing processes left behind in that release.
    gone = (f"DELETE FROM wallet_{table} WHERE key = 'history-only'" for table in ("commits", "spending"))
    await edit(wallet_db, *gone)
    misnamed = f"replace(replace(run, '{payees['misnamed']}', '{payees['denied']}'), '5 USDC', '700 USDC')"
    await edit(history_db, f"UPDATE runs SET run = {misnamed} WHERE key = 'misnamed'")
    yield SimpleNamespace(
        config=tmp_path / "remit.toml", account=account, payees=payees, budgets=budgets, chat_db=chat_db
    )
    old("close")


async def books(desk):
    statuses = {run.key.partition(":")[0]: run.status for run in await desk.history()}
    return statuses, {name: await desk.wallet.budget(name) for name in ("evm", "solana")}


class Crash(Exception):
    pass


async def open_through_crashes(config, monkeypatch):
    """Die after each write in turn, until the home opens. Writes are atomic, so no other state can be left.

    Each start gets one write further than the last. Returns the number of crashes.
    """
    monkeypatch.setattr(upgrade, "_AT_ONCE", 5)
    seen = set()

    def dying(write):
        async def write_and_die(db, work, **options):
            def watched(tx):
                return work(SimpleNamespace(one=tx.one, all=tx.all, run=lambda *sql: run(tx, *sql)))

            def run(tx, *sql):
                if "lease" not in sql[0]:
                    changes.append(sql[:2])
                return tx.run(*sql)

            changes = []
            result = await write(db, watched, **options)
            if changes and tuple(changes) not in seen:
                seen.add(tuple(changes))
                raise Crash
            return result

        return write_and_die

    with monkeypatch.context() as patched:
        patched.setattr(SqliteDatabase, "write", dying(SqliteDatabase.write))
        for name in ("write", "_alter"):
            patched.setattr(PostgresDatabase, name, dying(getattr(PostgresDatabase, name)))
        for crashes in range(100):
            with suppress(Crash):
                async with Desk.from_config(config):
                    return crashes
    raise AssertionError("the move makes no progress")


async def test_a_home_of_the_first_release_opens_whole_and_carries_on(old, net, home, monkeypatch):
    def paid(key):
        if "solana" in key:
            return net.solana.balance(home.payees[key], "SOL") / 10**9
        return net.evm.balance(home.payees[key], "USDC") / 10**6

    def send(key, amount="5"):
        return desk.run(send_intent(desk.wallet, amount, "USDC", home.payees[key]), key=key, confirm=yes)

    assert await open_through_crashes(home.config, monkeypatch) > 10
    async with Desk.from_config(home.config) as desk:
        statuses, budgets = await books(desk)
        assert statuses == STATUSES
        # The resolved payment's budget is reserved again, since its bytes can still land.
        assert budgets["evm"]["USDC"] == home.budgets["evm"]["USDC"] - 5 * 10**6
        assert budgets["solana"]["SOL"] == home.budgets["solana"]["SOL"]
        assert home.payees["misnamed"] in (await desk.get("misnamed")).summary
        assert "6 USDC" in (await desk.get("refused-then-paid")).summary
        assert (await desk.get("answered")).answer and (await desk.get("confirmed")).bids

        # The old process is still running, and then another starts.
        ether = net.evm.balance(home.account, "ETH")
        for start in (False, True):
            if start:
                assert "upgrade Remit" in old("open", home.config)
            assert old("send", "late", "5", "USDC", home.payees["denied"], "yes").startswith("error")
            assert old("commit", "late", "5", home.payees["denied"]).startswith("error")
            assert old("decide", "waiting", "approve", False).startswith("error")
            assert old("resume", "half-swap").startswith("error")
        assert (await books(desk), net.evm.balance(home.account, "ETH")) == ((statuses, budgets), ether)

        await desk.settle()
        for run in await desk.pending():
            done = await (desk.approve(run.request_id, by="bob") if run.request_id else desk.resume(run.key))
            assert done.status == "confirmed", done.outcome
        swarm = Swarm([ChatAgent("a", model=FunctionModel(lambda *_: "Noted."))], store=home.chat_db)
        add_wallet_actions(swarm, desk, agent="a")
        async with swarm:
            assert [action.status for action in (await swarm.session("ann").resume()).actions] == ["done"]
            assert await swarm.pending() == []

        once = [
            "confirmed",
            "wallet-only",
            "history-only",
            "misnamed",
            "waiting",
            "approved",
            "pending",
            "resolved",
        ]
        assert {(await send(key)).status for key in once} == {"confirmed"}
        assert (await desk.resume("dropped")).status == "cancelled"
        assert (await send("denied")).problem.code == "denied"
        for key in ("history-only", "refused", "answered"):
            with pytest.raises(ConfigError, match="already names another request"):
                await send(key, "7")
        assert {key: paid(key) for key in STATUSES.keys() - {"dropped"} if paid(key)} == dict.fromkeys(
            [*once, "chat", "sent-again"], 5
        ) | {
            "refused-then-paid": 6,
            "solana-confirmed": 1,
            "solana-pending": 1,
        }
        assert net.evm.balance(home.account, "WETH") == (await desk.get("half-swap")).receipt.received
        left = await desk.wallet.budget("evm")
        assert 10**12 - left["USDC"] == 2000 * 10**6 - net.evm.balance(home.account, "USDC")
        assert 1000 * 10**18 - left["ETH"] == 10 * 10**18 - net.evm.balance(home.account, "ETH")


@pytest.mark.parametrize("old_part", ["hub", "agent", "client"])
async def test_a_hub_an_agent_and_a_client_of_either_release_work_together(old, net, tmp_path, old_part):
    """Each part of the first release meets the other two of today's."""

    def call_old(*words):
        return asyncio.to_thread(old, *words)

    payee = new_address()
    async with AsyncExitStack() as stack:
        url = old("hub") if old_part == "hub" else (await stack.enter_async_context(Hub(drain_s=0))).url
        stack.push_async_callback(call_old, "close")
        new_home(net, tmp_path, hub=url)
        if old_part == "agent":
            assert await call_old("agent", url, tmp_path / "remit.toml") is None
        else:
            await stack.enter_async_context(evm_transfer_agent(net.evm.chain).connected(url))
        if old_part == "client":
            await call_old("open", tmp_path / "remit.toml")
            assert await call_old("send", "k", "5", "USDC", payee, "yes") == "confirmed"
        else:
            desk = await stack.enter_async_context(Desk.from_config(tmp_path / "remit.toml"))
            assert (
                await desk.run(send_intent(desk.wallet, "5", "USDC", payee), confirm=yes)
            ).status == "confirmed"
    assert net.evm.balance(payee, "USDC") == 5 * 10**6
