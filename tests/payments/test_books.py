"""What is shown is true: to the owner, in the budget, and to the hub."""

import asyncio
import csv
import io
import json
import os
import re
import sqlite3
import sys
import time
from contextlib import asynccontextmanager, closing
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from solders.account import Account
from solders.keypair import Keypair

from remit import Agent, ConfigError
from remit.agents.uniswap import uniswap_agent
from remit.hub import Hub
from remit.protocol import Outcome
from remit.protocol.signing import verify
from remit.storage.sqlite import SqliteDatabase
from tests.payments.kit import DAY, console_client, yes
from tests.solana.kit import RENT, SYSTEM, World

ROOT = Path(__file__).parents[2]


async def test_a_request_whose_console_is_killed_is_interrupted(owner, desk):
    ponderer = Agent(name="ponderer", capabilities=["TRANSFER"])
    asked, killed = asyncio.Event(), asyncio.Event()

    @ponderer.on("intent-quote")
    @ponderer.on("execute")
    async def ponder(intent):
        asked.set()
        await killed.wait()

    command = ("-m", "remit", "console", "--json", "--home", owner.home)
    async with Hub(quote_window_s=60, drain_s=0) as hub, ponderer.connected(hub.url):
        owner.configure(hub=hub.url)
        child = await asyncio.create_subprocess_exec(
            sys.executable,
            *command,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
        )
        try:
            async with console_client(json.loads(await child.stdout.readline())["console"]) as console:
                form = {"wait": 0, "key": "k", "amount": "5", "token": "USDC", "to": owner.friend}
                (await console.post("/v1/requests/send", json=form)).raise_for_status()
            await asked.wait()
            assert (await desk.get("k")).status == "running"
        finally:
            child.kill()
            await child.wait()
            killed.set()
    (run,) = await desk.history()
    assert (run.status, run.problem.code) == ("failed", "interrupted")
    assert (await owner.send(desk, key="k")).status == "confirmed"


async def test_a_commit_by_the_wallet_alone_is_in_the_history(owner, desk):
    wallet = desk.wallet
    await wallet.wait(await wallet.commit(owner.delivery(wallet), key="k", memo="by hand"))
    (listed,) = await owner.json("history")
    assert (listed["key"], listed["status"], listed["memo"]) == ("k", "confirmed", "by hand")
    assert "Confirmed: sent 5 USDC" in (await owner.cli("status", "k")).stdout


async def test_the_csv_has_every_row_and_dates_a_payment_when_it_was_paid(owner, desk, skip_ahead):
    paid = {"key": "late", "memo": '=SUM(1, "2")', "requester": "billing", "confirm": yes}
    assert (await owner.send(desk, "1001", owner.stranger, **paid)).status == "refused"
    for n in range(56):  # No node is asked about an address where funds are lost.
        await owner.send(desk, to="0x" + "00" * 20, key=f"lost-{n}")
    skip_ahead(3 * DAY)
    owner.evm.fund(owner.address, USDC="1")
    run = await owner.send(desk, "1001", owner.stranger, **paid)

    newest, *rest = csv.DictReader(io.StringIO((await owner.cli("history", "--csv")).stdout))
    assert [row["key"] for row in rest] == [f"lost-{n}" for n in reversed(range(56))]
    asked_at, paid_at = (datetime.fromisoformat(newest[name]) for name in ("requested_at", "paid_at"))
    assert (newest["time"], paid_at - asked_at >= timedelta(days=3, seconds=-1)) == (newest["paid_at"], True)
    assert Decimal(newest["network_fee"]) * 10**18 == 10**19 - owner.evm.balance(owner.address, "ETH")
    assert {
        name: newest[name] for name in ("key", "memo", "requester", "approver", "amount", "received")
    } == {
        "key": "late",
        "memo": '\'=SUM(1, "2")',
        "requester": "billing",
        "approver": "the tester",
        "amount": "1001",
        "received": "1001",
    }
    assert newest["transactions"] == run.receipt.action.hash
    assert "newest 50" in (await owner.cli("history")).stderr


async def test_the_history_is_searched_and_filtered(owner, desk, skip_ahead):
    first_day = date.fromtimestamp(time.time())
    rent = await owner.send(desk, key="rent", memo="Miete für März, 100%")
    skip_ahead(2 * DAY)
    await owner.send(desk, to=owner.stranger, key="in_voice", requester="billing")
    await owner.send(desk, "1001", key="invoice")

    for search, keys in {
        "MÄRZ miete": ["rent"],
        "%": ["rent"],
        "_": ["in_voice"],
        rent.receipt.action.hash: ["rent"],
        owner.stranger.lower(): ["in_voice"],
        "billing": ["in_voice"],
        "' OR 1=1 --": [],
    }.items():
        assert [run.key for run in await desk.history(search=search)] == keys
    for options, keys in {
        ("voice", "--status", "Waiting,confirmed"): ["in_voice"],
        ("--until", first_day + timedelta(days=1)): ["rent"],
        ("--since", first_day + timedelta(days=1)): ["invoice", "in_voice"],
    }.items():
        assert [run["key"] for run in await owner.json("history", *options)] == keys
    assert len((await owner.cli("history", "--csv", "--status", "refused")).stdout.splitlines()) == 2
    assert "is not a status" in (await owner.cli("history", "--csv", "--status", "paid", code=2)).stderr


async def test_a_disk_that_fills_after_the_broadcast_leaves_it_pending(owner, proxied, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    def fill_at_the_broadcast(step):
        if "eth_sendRawTransaction" in step.methods:
            monkeypatch.setattr(SqliteDatabase, "_commit", full)

    owner.proxy.fault = fill_at_the_broadcast
    done = await owner.cli("send", "5", "USDC", owner.friend, "--yes", "--json", code=4)
    run = json.loads(done.stdout)
    assert (run["status"], f"remit status {run['key']}" in done.stderr) == ("pending", True)
    monkeypatch.undo()
    await owner.cli("status", run["key"])
    assert owner.usdc(owner.friend) == 5


ODD_REPLIES = {
    "no block number": ("eth_blockNumber", lambda _: None),
    "no block": ("eth_getBlockByNumber", lambda _: None),
    "a receipt in no block": ("eth_getTransactionReceipt", lambda found: found | {"blockNumber": None}),
    "no gas price": ("eth_getTransactionReceipt", lambda found: found | {"effectiveGasPrice": None}),
    "no status": ("eth_getTransactionReceipt", lambda found: found | {"status": None}),
    "words for a receipt": ("eth_getTransactionReceipt", lambda _: "try later"),
}


async def test_an_odd_reply_after_the_broadcast_leaves_it_pending(owner, proxied, desk):
    def rewrite(call, reply):
        is_sent = any("eth_sendRawTransaction" in step.methods for step in owner.proxy.steps)
        return reply | {"result": odd(reply["result"])} if is_sent and call["method"] == method else None

    owner.proxy.rewrite = rewrite
    for name in ODD_REPLIES:
        method, odd = ODD_REPLIES[name]
        done = await owner.cli("send", "5", "USDC", owner.friend, "--yes", "--key", "k", "--wait", 0, code=4)
        assert "remit status k" in done.stderr, name
    owner.proxy.rewrite = None
    assert ((await desk.resume("k")).status, owner.usdc(owner.friend)) == ("confirmed", 5)


async def test_a_nonce_reply_that_is_a_block_old_does_not_cost_a_payment(owner, proxied, desk):
    await owner.send(desk, "1")
    owner.proxy.rewrite = lambda call, reply: (
        reply | {"result": "0x0"} if call["method"] == "eth_getTransactionCount" else None
    )
    run = await owner.send(desk, "10")
    assert (run.status, run.receipt.action.nonce, owner.usdc(owner.friend)) == ("confirmed", 1, 11)


async def test_rent_that_only_the_landing_called_for_is_counted(owner, desk):
    solana, friend = owner.market.solana, Keypair().pubkey()
    solana.fund(owner.solana_address, SOL="1", USDC="10")
    solana.fund(str(friend), USDC="0")
    budget = (await desk.wallet.budget("solana"))["SOL"]
    world = World(solana)
    with world.losing():
        await owner.send(desk, to=str(friend), key="k", confirm=yes, wait_s=0)
    with solana.svm() as svm:
        svm.set_account(world.ata(friend, "USDC"), Account(0, b"", SYSTEM))
    run = await desk.resume("k")
    cost = 10**9 - solana.balance(owner.solana_address, "SOL")
    assert (run.status, run.receipt.rent_paid, run.receipt.fee + RENT) == ("confirmed", RENT, cost)
    assert (await desk.wallet.budget("solana"))["SOL"] == budget - cost


async def test_a_chains_limit_leaves_the_limits_that_it_does_not_mention(owner):
    owner.configure(limits={"USDC": {"per_transaction": 100, "ask_above": 50}, "evm:USDC": {"per_day": 400}})
    desk = await owner.desk()
    assert (await owner.send(desk, "400", confirm=yes)).problem.code == "over_transaction_limit"
    assert (await owner.send(desk, "51")).status == "waiting"


async def test_one_mint_under_two_symbols_is_a_settings_error(owner):
    tokens = owner.settings["chains"]["solana"]["tokens"]
    tokens["DOLLAR"] = tokens["USDC"]
    owner.configure()
    with pytest.raises(ConfigError, match="have one address"):
        await owner.desk()


# What the hub and its agents are told


@asynccontextmanager
async def own_hub(owner, **options):
    agent = uniswap_agent(owner.evm.chain, "alpha", agent_fee="0.1", **options)
    async with Hub(owner.home / "hub.db", drain_s=0) as hub, agent.connected(hub.url):
        owner.configure(hub=hub.url)
        desk = await owner.desk()
        yield hub, desk
        await desk.client.close()


def outcomes(owner):
    """Each signed outcome that the hub holds."""
    with closing(sqlite3.connect(owner.home / "hub.db")) as db:
        records = "".join(record for (record,) in db.execute("SELECT record FROM hub_jobs ORDER BY seq"))
    return [verify(token, Outcome).message for token in re.findall(r'"outcome": ?"([^"]+)"', records)]


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"policy": {"price_floors": {"USDC/WETH": "0.00777"}}}, "below_price_floor"),
        ({"limits": {"ETH": {"per_day": "0.00000777"}}}, "over_daily_limit"),
    ],
)
async def test_a_refusal_tells_the_agent_its_code_and_none_of_the_owners_figures(owner, settings, code):
    owner.configure(**settings)
    async with own_hub(owner) as (hub, desk):
        run = await owner.swap(desk, "1")
        (record,) = await hub.fees()
    assert (run.problem.code, "777" in run.outcome) == (code, True)
    (outcome,) = outcomes(owner)
    assert (outcome.code, re.findall(r"\d", outcome.message or ""), record.refusals) == (code, [], 0)


async def test_only_a_delivery_that_was_paid_is_owed_and_none_counts_against_an_honest_agent(
    owner, skip_ahead
):
    async with own_hub(owner, quote_ttl_s=5) as (hub, desk):
        denied, requoted = [await owner.swap(desk, confirm="later") for _ in range(2)]
        await desk.deny(denied.request_id, by="ann")
        skip_ahead(6)
        assert (await desk.approve(requoted.request_id, by="ann")).status == "confirmed"
        lost = await owner.send(desk, to=owner.evm.chain.token("USDC").address, confirm=yes)
        (record,) = await hub.fees()
    assert (lost.problem.code, lost.bids) == ("wrong_recipient", ())
    assert [each.code or each.status for each in outcomes(owner)] == ["denied", "superseded", "committed"]
    assert (record.deliveries, record.agent_fees, record.refusals) == (1, Decimal("0.1"), 0)
