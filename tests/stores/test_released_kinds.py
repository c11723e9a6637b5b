"""Paid requests, plans, batches and grants that a release has stored open whole, and are not paid again."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from remit import Client, Desk, Wallet
from remit.actions.granted import GrantDesk
from remit.devnet.evm import EvmDevnet
from tests.stores.write import KEYS
from tests.stores.write_kinds import ROWS
from tests.support.servers import free_port


@pytest.fixture(params=sorted(Path(__file__).parent.glob("kinds-v*.sql")), ids=lambda path: path.stem)
async def desk(request, tmp_path, monkeypatch):
    """A desk on the stored records, a minute after they were written. No hub answers it."""
    with closing(sqlite3.connect(old := tmp_path / "old.db")) as db:
        db.executescript(request.param.read_text())
        (written_at,) = db.execute("SELECT max(dated_at) FROM wallet_payments").fetchone()
    monkeypatch.setattr(time, "time", lambda: written_at + 60)
    with EvmDevnet() as evm, EvmDevnet("rollup", 31338) as rollup:
        wallet = Wallet([evm.chain, rollup.chain], KEYS[:1], store=old)
        async with Desk(Client(f"http://127.0.0.1:{free_port()}"), wallet) as desk:
            yield desk


async def test_each_kind_of_payment_is_whole(desk):
    purchase, plan, waiting = [await desk.get(key) for key in ("purchase", "plan", "waiting batch")]
    assert (purchase.status, "WETH is 2,000 USDC" in purchase.body) == ("confirmed", True)
    assert [(step.kind, step.status, step.amount) for step in plan.steps] == [
        ("bridge", "confirmed", "10"),
        ("send", "confirmed", "4.995"),
    ]
    assert [run.request_id for run in await desk.pending()] == [waiting.request_id]
    assert {notice.key async for notice in desk.notices(after=0, follow=False)} >= {"purchase", "plan"}

    paid = await desk.get("batch")
    again = await desk.send_batch(ROWS[::-1], key="batch", chain="evm")
    assert again.status == "confirmed"
    assert {row.id: row.transaction for row in again.steps} == {row.id: row.transaction for row in paid.steps}


async def test_a_grant_keeps_its_spending_and_the_wallet_stays_frozen(desk):
    on_evm, _ = await GrantDesk(desk, "assistant").holdings()
    assert [(each.budget, each.budget_left) for each in on_evm.tokens if each.symbol == "USDC"] == [
        ("20", "17")
    ]
    assert (await desk.wallet.control.frozen()).by == "owner"
    assert [each.by for each in await desk.wallet.control.decisions()] == ["owner"] * 4
