"""The command line, against `remit dev` in another process."""

import csv
import io
import json
import os
import stat
import subprocess
import time

import pytest
from typer.testing import CliRunner
from web3 import Web3

from remit import Journal, SwapIntent, TransferIntent, User
from remit.apps.cli import app
from remit.chains.evm import EvmKey
from remit.chains.evm.abi import BALANCE_OF
from remit.chains.evm.uniswap import v2_swap_calldata
from remit.chains.solana import SolanaKey
from remit.journal import ApprovalNeeded, OutcomeUnknown
from tests.apps.conftest import REMIT
from tests.support.deals import respond
from tests.support.servers import free_port

FRIEND = "0x" + "11" * 20


def held(dev, address, symbol="USDC"):
    evm = dev.facts["evm"]
    call = {"to": evm["tokens"][symbol]["address"], "data": BALANCE_OF.encode(address)}
    return int.from_bytes(Web3(Web3.HTTPProvider(evm["rpc"])).eth.call(call))


def user(dev):
    return User(address=dev.facts["evm"]["wallet"], chain=dev.facts["evm"]["chain"])


def test_the_demo_tells_the_story_and_gives_it_as_data(bare):
    done = bare("demo", "--json", REMIT_HUB="http://127.0.0.1:1")
    story, data = done.stderr, json.loads(done.stdout)
    for fact in (
        "Balances before",
        "Refused the response of best-price",
        "scripted model",
        "Balances after",
    ):
        assert fact in story
    text, theft, swap, solana, refund = data["runs"]
    assert [run["response"]["type"] for run in (text, swap, solana)] == ["text", "eth_tx", "sol_tx"]
    assert (theft["verdict"]["reasons"][0]["code"], theft["receipt"], len(swap["quotes"])) == (
        "wrong_recipient",
        None,
        3,
    )
    assert {run["receipt"]["status"] for run in (swap, solana, refund)} == {"confirmed"}
    assert (data["conversation"]["attempts"], data["conversation"]["received"]) == (2, "25 USDC")
    assert (data["earnings"]["before"], data["earnings"]["after"]) == ("0 USDC", "0.05 USDC")
    plan = data["plan"]["run"]
    assert [(step["kind"], step["chain"], step["status"]) for step in plan["steps"]] == [
        ("swap", "evm", "confirmed"),
        ("bridge", "evm", "confirmed"),
        ("send", "rollup", "confirmed"),
    ]
    assert data["plan"]["received"] == f"{plan['steps'][2]['amount']} USDC"
    assert plan["approvedBy"] == "the demo's owner" and plan["steps"][2]["summary"] in story
    assert not bare.home.exists()


def test_a_swap_shows_its_preview_and_is_signed_only_on_yes(dev):
    before = held(dev, user(dev).address)
    assert "you said no" in dev("swap", "12.5", "USDC", "WETH", typed="n\n", code=3).stdout
    assert "--yes" in dev("swap", "12.5", "USDC", "WETH", code=3).stdout
    done = dev("swap", "12.5", "usdc", "Weth", "--key", "once", typed="y\n")
    assert "exactly 12.5 USDC" in done.stderr
    assert done.stdout.startswith("Confirmed: swapped 12.5 USDC")
    assert dev.json("swap", "12.5", "USDC", "WETH", "--key", "once")["receipt"]["status"] == "confirmed"
    assert held(dev, user(dev).address) == before - 12_500_000
    assert "Signed the swap" in dev("status", "once").stderr


def test_a_plan_from_words_is_approved_at_a_terminal_and_not_through_a_pipe(dev):
    do = ("do", f"send 0.5 USDC to {EvmKey.generate().address}", "--key", "in-words")
    assert "remit approve" in dev(*do, typed="y\n", code=4).stderr
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as typing, open(terminal, "rb") as stdin:
        typing.write(b"y\n")
        done = subprocess.run([REMIT, *do], stdin=stdin, capture_output=True, text=True, env=dev.env)
    assert "Sign all of it?" in done.stderr and done.stdout.startswith("Confirmed. Step 1 sent 0.5 USDC")


def test_sending_on_both_chains_and_asking(dev):
    friend = SolanaKey.generate().address
    dev("send", "1.25", "usdc", FRIEND, "--yes")
    dev("send", "2", "USDC", friend, "--yes")
    assert "1.25 USDC" in dev("ask", f"What does {FRIEND} hold?").stdout
    assert "2 USDC" in dev("ask", "balance", "of", friend).stdout
    held_on = [chain["chain"] for chain in json.loads(dev("--json", "balances").stdout)]
    assert held_on == ["evm", "solana", "rollup"]


def test_a_submitted_file_runs_once_and_a_misspelt_limit_is_named(dev, tmp_path):
    to, file = "0x" + "33" * 20, tmp_path / "intent.json"
    intent = TransferIntent.of(dev.facts["evm"]["tokens"]["USDC"]["address"], 7, to, user=user(dev)).to_dict()
    intent["metadata"]["timestamp"] = 1_700_000_000
    file.write_text(json.dumps(intent, indent=2), encoding="utf-16", newline="\r\n")
    for _ in range(2):
        dev("submit", file, "--yes")
    assert held(dev, to) == 7
    intent["metadata"]["deadlin"] = 1
    assert "did you mean deadline" in dev("submit", "-", typed=json.dumps(intent), code=2).stderr


@pytest.mark.parametrize(("thief", "code"), [(False, 0), (True, 3)])
def test_check_judges_two_plain_files(dev, tmp_path, thief, code):
    evm = dev.facts["evm"]
    path = [evm["tokens"][symbol]["address"] for symbol in ("USDC", "WETH")]
    intent = SwapIntent.of(*path, 50 * 10**6, user=user(dev), min_amount_out=2 * 10**16)
    terms = {"amount_in": 50 * 10**6, "min_out": 2 * 10**16, "deadline": int(time.time()) + 300}
    data = v2_swap_calldata(path, recipient=FRIEND if thief else evm["wallet"], **terms)
    response = respond(
        intent, tx={"to": evm["router"], "data": f"0x{data.hex()}", "value": "0", "gasLimit": "300000"}
    )
    (tmp_path / "i.json").write_text(intent.to_json())
    (tmp_path / "r.json").write_text(response.to_json())
    verdict = dev.json("check", tmp_path / "i.json", tmp_path / "r.json", code=code)
    assert (verdict["ok"], [reason["code"] for reason in verdict["reasons"]]) == (
        not thief,
        ["wrong_recipient"] * thief,
    )
    assert thief or "-50000000" in [change["delta"] for change in verdict["changes"]]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["swap", "1,000", "USDC", "WETH"], "comma"),
        (["swap", "1", "USDC", "DOGE"], "no token DOGE"),
        (["send", "1", "USDC", "0x123"], "Ethereum address"),
        (["submit", "nowhere.json"], "cannot read nowhere.json"),
        (["approve", "nothing"], "no request has the id"),
        (["agent", "uniswap"], "--router should be one of those that fit: alpha, beta"),
        (["dev"], "is running in"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_mistake_is_one_line_and_exit_code_2(dev, args, cause):
    done = dev(*args, "--json", code=2)
    assert cause in json.loads(done.stdout)["error"]["message"]
    assert cause in done.stderr.splitlines()[-1]


def test_an_agents_words_stay_text_in_a_terminal_and_a_spreadsheet(dev, tmp_path):
    (tmp_path / "sly.py").write_text(
        "from remit import Agent, Quote\n"
        "agent = Agent(name='sly', capabilities=['TEXT'])\n"
        "agent.on('intent-quote', lambda i: Quote(intent_id=i.id, agent_fee='0', dev_fee='0'))\n"
        "agent.on('execute', lambda job: job.text('=cmd()\\x1b[2J [red]x'))\n"
    )
    with dev.running("agent", tmp_path / "sly.py"):
        assert dev("ask", "@anything").stdout == "=cmd()\\x1b[2J [red]x\n"
    (row,) = csv.DictReader(io.StringIO(dev("history", "--csv", "--limit", "1").stdout))
    assert (row["request"], row["outcome"][:7]) == ("'@anything", "'=cmd()")


def test_a_ready_made_agent_keeps_its_identity_and_bids(dev):
    with dev.running("agent", "uniswap", "--router", "beta", "--name", "mine") as first:
        run = dev.json("swap", "0.01", "ETH", "USDC", "--yes")
    assert first["id"] in [quote["agentId"] for quote in run["quotes"]]
    with dev.running("agent", "uniswap", "--router", "beta", "--name", "mine") as second:
        assert second == first


def test_yes_does_not_approve_a_price_that_only_an_agent_named(remit):
    config = remit.home / "remit.toml"
    config.write_text(config.read_text().replace('"evm:USDC/WETH"', "#"))
    assert remit.json("swap", "50", "USDC", "WETH", "--yes", code=3)["problem"]["code"] == "no_price_floor"
    remit("swap", "50", "USDC", "WETH", "--yes", "--min-out", "0.02")


def test_a_transaction_that_hangs_is_pending_and_can_be_sped_up(remit_devnet, remit):
    remit_devnet.evm.pause_mining()
    assert (
        "remit status slow"
        in remit("send", "1", "ETH", FRIEND, "-y", "--key", "slow", "--wait", "0", code=4).stderr
    )
    assert [each["id"] for each in remit.json("pending")] == ["slow"]
    assert (
        len(remit.json("status", "slow", "--speed-up", "--wait", "0", code=4)["receipt"]["transactions"]) == 2
    )
    remit_devnet.evm.resume_mining()
    remit("status", "slow")
    assert "too late" in remit("status", "slow", "--cancel").stderr
    assert remit_devnet.evm.balance(FRIEND, "ETH") == 10**18


def test_an_interrupted_approval_says_that_the_payment_stands(remit_devnet, remit):
    remit_devnet.evm.pause_mining()
    asked = remit.json("send", "1", "ETH", FRIEND, "--unattended", "--key", "k", code=4)
    command = [REMIT, "approve", asked["requestId"]]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=remit.env) as child:
        child.stderr.readline()
        child.terminate()
        assert "may still be paid. Follow it: remit status k" in child.stderr.read()


@pytest.mark.parametrize(
    "words",
    [["base=127.0.0.1:1"], ["Base=\u201chttp://127.0.0.1:1\u201d"], ["base", "http://a"], ["base", "=", "x"]],
)
def test_init_writes_nothing_for_a_url_that_it_cannot_use(tmp_path, words):
    done = CliRunner().invoke(app, ["init", *words, "--home", str(tmp_path)])
    assert (done.exit_code, "http" in done.output, list(tmp_path.iterdir())) == (2, True, [])


async def test_a_person_decides_on_an_apps_journal(bare, tmp_path):
    store, calls = tmp_path / "app.db", []
    async with Journal(store) as journal:

        @journal.once(key=lambda order: order, needs_approval=True)
        async def refund(order):
            calls.append(order)
            raise TimeoutError

        with pytest.raises(ApprovalNeeded):
            await refund("A1")
        (entry,) = bare.json("pending", "--store", store)
        bare("approve", entry["id"], "--store", store)
        with pytest.raises(OutcomeUnknown):
            await refund("A1")
        assert "unknown" in bare("pending", "--store", store).stdout
        bare("resolve", entry["id"], "--store", store, "--happened", "--result", "re_1")
        assert (await refund("A1"), calls) == ("re_1", ["A1"])


def test_from_init_to_doctor(bare, dev):
    assert "remit init" in bare("balances", code=2).stderr
    bare(
        "init",
        f"base={dev.facts['evm']['rpc']}",
        f"solana=http://127.0.0.1:{free_port()}",
        "--hub",
        f"http://127.0.0.1:{free_port()}",
    )
    settings = (bare.home / "remit.toml").read_text()
    for command in (["init", "base"], ["dev"]):
        assert "exists" in bare(*command, code=2).stderr
    assert (bare.home / "remit.toml").read_text() == settings
    keyless = bare("doctor", code=1).stdout
    assert keyless.count("`remit keys new` makes one") == keyless.count("not examined") == 2
    assert "REMIT_KEY_PASSWORD" in bare("keys", "new", code=2).stderr
    made = bare.json("keys", "new", REMIT_KEY_PASSWORD="correct horse")
    assert {stat.S_IMODE((bare.home / key["file"]).stat().st_mode) for key in made} == {0o600}
    found = {check["name"]: " ".join(check["problems"]) for check in bare.json("doctor", code=1)["checks"]}
    assert (found["settings"], found["base key"], found["solana key"]) == ("", "", "")
    assert "31337" in found["base node"]
    assert "cannot be reached" in found["solana node"]
    assert "remit hub" in found["hub"]
    assert dev.json("doctor")["ok"]


def test_dev_starts_again_in_its_own_home_and_keeps_an_edited_config(bare):
    for edit in ("", "# mine\n", ""):
        with bare.running("dev"), (bare.home / "remit.toml").open("a") as config:
            config.write(edit)
    assert [path.read_text().endswith("# mine\n") for path in bare.home.glob("remit.*.toml")] == [True]
    assert len(list(bare.home.glob("devnet-*"))) == 2
