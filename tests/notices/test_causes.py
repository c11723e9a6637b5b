"""Which changes cause a notice, and what it holds."""

import asyncio
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from remit import Client, Desk, Wallet
from remit.apps.service import open_service
from remit.storage import StorageError
from remit.wallet import Notice, books, spending
from remit.wallet.notices import outbox
from remit.wallet.payments import DAY_S
from tests.notices.conftest import FRIEND, STRANGER, kept, send
from tests.stores.write import KEYS


async def test_each_turn_of_a_payment_is_told_once_and_in_order(desk_with, store):
    async with desk_with(store=store) as desk, desk_with(store=store) as other:
        for _ in range(2):
            run = await send(desk, "1", STRANGER, "rent", memo="for March")
        await desk.approve((waiting := (await kept(desk))[0]).request_id, by="owner")
        await send(desk, "1", STRANGER, "rent")
        await send(desk, "11", FRIEND, "big")
        await send(desk, "1", STRANGER, "gift")
        await desk.deny((await kept(desk))[-1].request_id, by="owner")
        await desk.request("ask", {"question": "balances"})
        notices = await kept(other)
        assert await anext(other.notices(after=notices[1].seq)) == notices[2]
    assert [(each.seq, each.type, each.key, each.codes) for each in notices] == [
        (1, "payment.waiting", "rent", ("recipient_not_listed",)),
        (2, "payment.confirmed", "rent", ()),
        (3, "payment.failed", "big", ("over_daily_limit",)),
        (4, "payment.waiting", "gift", ("recipient_not_listed",)),
        (5, "payment.cancelled", "gift", ("denied",)),
    ]
    assert (waiting.summary, waiting.memo, waiting.chain) == (run.summary, "for March", "evm")


async def test_a_listener_hears_only_what_happens_after_it_starts(desk_with):
    async with desk_with() as desk:
        await send(desk, "11", FRIEND, "before")
        listening = asyncio.ensure_future(anext(desk.notices()))
        await send(desk, "1", STRANGER, "after")
        assert (await listening).key == "after"


async def test_an_approval_that_cannot_be_sent_is_told_once_without_the_errors_words(net, desk_with):
    async def sign(_):
        raise OSError("cannot open /keys/evm.json")

    async with desk_with(signer=SimpleNamespace(address=net.evm_key.address, sign=sign)) as desk:
        await send(desk, "1", STRANGER, "rent")
        run = await desk.approve((await kept(desk))[0].request_id, by="owner")
        await desk.settle()
        _, unsent = await kept(desk)
    assert (unsent.type, unsent.codes) == ("payment.unsent", ("signer_failed",))
    assert "/keys" in run.outcome and "/keys" not in unsent.model_dump_json()


async def test_a_request_that_lapses_is_told(desk_with, monkeypatch):
    async with desk_with() as desk:
        await send(desk, "1", STRANGER, "rent")
        tomorrow = SimpleNamespace(time=lambda: time.time() + DAY_S + 1, monotonic=time.monotonic)
        monkeypatch.setattr(books, "time", tomorrow)
        await desk.settle()
        assert [(each.status, each.codes) for each in await kept(desk)][1:] == [("expired", ("lapsed",))]


async def test_a_budget_is_told_once_for_each_crossing(desk_with, monkeypatch):
    async def left_after(*amounts):
        for amount in amounts:
            assert (await send(desk, amount, FRIEND, f"{time.time()}")).status == "confirmed"
        return [each.budget.left for each in await kept(desk) if each.type == "budget.low"]

    async with desk_with() as desk:
        assert await left_after("7.999999") == []
        with monkeypatch.context() as patch:
            patch.setattr(spending, "DAY_S", 0)  # This charge leaves the day's total as soon as it is final.
            assert await left_after("0.000001") == ["2"]
        assert await left_after("1", "0.5") == ["2", "1.000001"]


async def test_a_grant_hears_only_of_its_own_payments_and_budgets(desk_with):
    async with desk_with() as desk, open_service(desk, mcp=False) as service:
        _, token = await desk.wallet.control.add_grant("bot", by="owner", per_day={"USDC": "9"})
        _, others = await desk.wallet.control.add_grant("other", by="owner", per_day={"USDC": "9"})
        await send(desk, "11", FRIEND, "the owner's")
        async with Desk.connect(service.url, token) as bot, Desk.connect(service.url, others) as other:
            await send(bot, "8", FRIEND, "rent")
            told, untold = await kept(bot), await kept(other)
        budgets = [(each.grant, each.budget.left) for each in await kept(desk) if each.budget]
        assert (await kept(desk))[-1].key == "grant:bot:rent"
    assert [(each.type, each.key, each.budget and each.budget.per_day) for each in told] == [
        ("budget.low", None, "9"),
        ("payment.confirmed", "rent", None),
    ]
    assert (untold, budgets) == ([], [(None, "2"), ("bot", "1")])


async def test_a_change_and_its_notice_are_stored_together_or_not_at_all(desk_with, monkeypatch):
    def add_then_fail(*arguments, add=outbox.add):
        add(*arguments)
        raise StorageError("the disk is full")

    async with desk_with() as desk:
        await send(desk, "1", STRANGER, "rent")
        (waiting,) = await kept(desk)
        monkeypatch.setattr(outbox, "add", add_then_fail)
        with pytest.raises(StorageError):
            await desk.deny(waiting.request_id, by="owner")
        assert ((await desk.get("rent")).status, await kept(desk)) == ("waiting", [waiting])


async def test_upgrading_a_store_of_the_first_release_causes_no_notice(net, tmp_path, monkeypatch):
    with closing(sqlite3.connect(old := tmp_path / "old.db")) as db:
        db.executescript((Path(__file__).parents[1] / "stores/v1.sql").read_text())
        (lapses_at,) = db.execute("SELECT max(open_until) FROM wallet_requests").fetchone()
    monkeypatch.setattr(time, "time", lambda: lapses_at - 60)  # A lapse is news, whenever it is noticed.
    async with Desk(Client(net.hub_url), Wallet([net.evm.chain], KEYS, store=old), store=old) as desk:
        assert (len(await desk.history()), await kept(desk)) == (4, [])


async def test_old_notices_are_pruned_and_a_flood_pushes_out_only_its_own(desk_with, store, monkeypatch):
    def write(tx):
        now = time.time()
        for key, at, grant in [
            ("old", now - 8 * DAY_S, None),
            ("mine", now, None),
            *[("spam", now, "bot")] * 198,
        ]:
            outbox.add(tx, Notice(type="payment.failed", at=at, grant=grant, key=key))

    monkeypatch.setattr(outbox, "KEEP_EACH", 3)
    async with desk_with(store=store) as desk:
        await desk.wallet.books.write(write)
        assert [each.seq for each in await kept(desk)] == [2, 198, 199, 200]
