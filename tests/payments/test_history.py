"""The history shows every request as it stands, and can be searched and exported."""

import asyncio
import csv
import io
import json
import os
import sys
import time
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from remit import Agent
from remit.hub import Hub
from tests.payments.kit import DAY, console_client, yes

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
