"""The journal on its own, around sync and async functions."""

import asyncio
import contextvars
import inspect
import math
import signal
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from http import HTTPStatus
from uuid import UUID

import pytest
from pydantic import BaseModel, Field

from remit.journal import ActionFailed, ApprovalNeeded, Happened, Journal, OutcomeUnknown
from remit.protocol import ConfigError
from remit.storage import StorageError


@pytest.fixture
def journal(store):
    with Journal(store) as journal:
        yield journal


@pytest.fixture(params=["sync", "async"])
def once(request, journal):
    """Decorates a function as a sync or as an async tool. Either way, the result is awaited."""

    def decorate(function, **options):
        options = {"key": lambda order: order, "name": "pay"} | options
        if request.param == "sync":
            tool = journal.once(**options)(function)
            return lambda *args, **kwargs: asyncio.to_thread(tool, *args, **kwargs)

        async def wrapper(*args, **kwargs):
            await asyncio.sleep(0)
            return function(*args, **kwargs)

        wrapper.__signature__ = inspect.signature(function)
        return journal.once(**options)(wrapper)

    return decorate


async def test_a_key_runs_once_and_a_repeat_gets_the_stored_result(once):
    paid = []
    pay = once(lambda order, amount=Decimal(5): paid.append(order) or {"paid": amount})
    assert await pay(7) == {"paid": Decimal(5)}
    assert await pay(amount=Decimal("5.00"), order=7) == {"paid": Decimal(5)}
    with pytest.raises(ActionFailed) as caught:
        await pay(7, Decimal(6))
    await pay(8)
    assert (paid, caught.value.code) == ([7, 8], "key_conflict")


async def test_an_exception_holds_the_key_until_a_person_resolves_it(once, journal):
    errors = [OSError("reset"), ActionFailed("declined")]

    def pay(order):
        if errors:
            raise errors.pop(0)
        return "paid"

    pay = once(pay)
    for _ in range(2):
        with pytest.raises(OutcomeUnknown, match="reset") as caught:
            await pay("A")
    assert await journal.pending() == [caught.value.entry]
    await journal.resolve(caught.value.entry.id, happened=False)
    with pytest.raises(ActionFailed, match="declined"):
        await pay("A")
    assert await pay("A") == "paid"


async def test_the_function_and_reconcile_share_the_idempotency_key(once):
    keys = []

    def pay(order, *, idempotency_key):
        keys.append(idempotency_key)
        raise OSError("reset")

    async def reconcile(idempotency_key):
        return Happened("found") if keys == [idempotency_key] else None

    assert await once(pay, reconcile=reconcile)("A") == "found"
    with pytest.raises(OutcomeUnknown):
        await once(pay, idempotent_for_s=math.inf)("B")
    assert keys[0] != keys[1] == keys[2]


async def test_an_approval_runs_only_its_own_arguments_and_a_denial_gives_its_reason(once, journal):
    pay = once(lambda order, amount: "paid", needs_approval=lambda amount: amount > 10 and f"Pay {amount}?")
    assert await pay("A", 1) == "paid"
    for order in "BBC":
        with pytest.raises(ApprovalNeeded):
            await pay(order, 50)
    first, second = await journal.pending()
    assert (first.summary, first.to_dict()["params"]) == ("Pay 50?", {"order": "B", "amount": 50})
    await journal.approve(first.id, by="ann")
    await journal.deny(second.id, reason="fraud")
    with pytest.raises(ApprovalNeeded):
        await pay("B", 5000)
    assert await pay("B", 50) == "paid"
    with pytest.raises(ActionFailed, match="fraud"):
        await pay("C", 50)


async def test_the_callers_context_reaches_the_function(once):
    user = contextvars.ContextVar("user")
    user.set("ann")
    assert await once(lambda order, runtime: user.get(), ignore=["runtime"])("A", object()) == "ann"


def test_threads_loops_and_journals_race_for_one_key(store):
    paid = []

    async def pay(order):
        await asyncio.sleep(0.02)
        paid.append(order)
        return len(paid)

    with Journal(store) as one, Journal(store) as two, ThreadPoolExecutor(8) as pool:
        tools = [journal.once(key=lambda order: order)(pay) for journal in (one, two)] * 4
        assert list(pool.map(lambda tool: asyncio.run(tool("A")), tools)) == [1] * 8
    assert paid == ["A"]


async def test_a_run_that_ends_while_it_is_looked_at_is_not_taken_for_a_crash(journal):
    @journal.once(key=lambda order: order)
    async def pay(order):
        await asyncio.sleep(order % 10 / 1000)
        return order

    async def watch(payments):
        while not payments.done():
            assert await journal.pending() == []

    for start in range(0, 300, 10):
        orders = [*range(start, start + 10)] * 3
        payments = asyncio.gather(*map(pay, orders))
        await asyncio.gather(*(watch(payments) for _ in range(4)))
        assert await payments == orders


async def test_an_async_function_runs_on_its_caller_s_loop_and_is_cancelled_there(journal):
    inside, ended = asyncio.Event(), []

    @journal.once(key=lambda: "A")
    async def pay():
        inside.set()
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(0.01)
            ended.append(asyncio.get_running_loop())

    task = asyncio.create_task(pay())
    await inside.wait()
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and ended == [asyncio.get_running_loop()]
    assert [entry.status for entry in await journal.pending()] == ["unknown"]


def test_a_sync_function_that_times_out_is_not_run_beside_itself(journal):
    go, runs = threading.Event(), []

    @journal.once(key=lambda: "A", timeout_s=0.05, idempotent_for_s=math.inf)
    def pay():
        runs.append(go)
        go.wait(60)

    for _ in range(2):
        with pytest.raises(OutcomeUnknown, match="timed out"):
            pay()
    go.set()
    journal.close()
    assert (pay(), len(runs)) == (None, 1)


def test_a_function_that_exits_does_not_take_the_journal_with_it(journal):
    pay = journal.once(key=lambda: "A", name="pay")(lambda: sys.exit(3))
    with pytest.raises(SystemExit):
        pay()
    with pytest.raises(OutcomeUnknown):
        pay()


def test_mistakes_are_named_before_anything_runs(tmp_path):
    def pay(order: str, idempotency_key: str, extra=None):
        raise AssertionError

    with Journal(":memory:") as journal:
        tool = journal.once(key=lambda order: order)(pay)
        assert list(inspect.signature(tool).parameters) == ["order", "extra"]
        assert list(tool.__annotations__) == ["order"]
        for cause, mistake in {
            "key": lambda: tool(None),
            "ignore": lambda: tool("A", object()),
            "ordr": lambda: journal.once(key=lambda ordr: ordr)(pay),
            "nope": lambda: journal.once(key=lambda: 1, ignore=["nope"])(pay),
            "generator": lambda: journal.once(key=lambda: 1)(lambda: (yield)),
        }.items():
            with pytest.raises(ConfigError, match=cause):
                mistake()
    with pytest.raises(StorageError):
        Journal(tmp_path).once(key=lambda order: order)(pay)("A")


def test_two_functions_of_one_name_are_refused_when_they_are_decorated(tmp_path):
    class Account:
        def refund(self, order):
            return type(self).__name__

    class Card(Account):
        pass

    class Points(Account):
        pass

    def refund(order):
        return "plain"

    by_order = {"key": lambda order: order}
    with Journal(tmp_path / "j.db") as journal, Journal(str(tmp_path / "j.db")) as other:
        assert journal.once(**by_order)(Card().refund)("A") == "Card"
        for function in (Points().refund, refund):
            for each in (journal, other):
                with pytest.raises(ConfigError, match=r"Card\.refund would both be 'refund'"):
                    each.once(**by_order)(function)
        assert journal.once(**by_order, name="refund_points")(Points().refund)("A") == "Points"
        assert journal.once(**by_order)(Card().refund)("A") == "Card"
        journal.once(**by_order)(lambda order: 1)
        with pytest.raises(ConfigError, match="lambda"):
            journal.once(**by_order)(lambda order: 2)


class Slip(BaseModel):
    total: Decimal = Field(alias="Total")


@dataclass
class Parcel:
    sent: date


@pytest.mark.parametrize(
    "result",
    [
        Decimal("1.50"),
        Slip(Total=Decimal(3)),
        Parcel(date(2027, 1, 2)),
        HTTPStatus.OK,
        ("line\nbreak", [Slip(Total=Decimal(1))], {UUID(int=7)}),
        {1: Decimal(2), "when": datetime(2027, 1, 2), "plain": [1, None]},
    ],
    ids=lambda result: type(result).__name__,
)
def test_a_repeat_returns_the_same_types_after_a_restart(tmp_path, result):
    for function in (lambda: result, lambda: None):
        with Journal(tmp_path / "j.db") as journal:
            assert repr(journal.once(key=lambda: "A", name="pay")(function)()) == repr(result)


def test_a_result_that_a_person_gave_is_read_by_the_return_annotation(journal):
    @journal.once(key=lambda order: order)
    def pay(order) -> Slip:
        raise OSError("reset")

    for order, typed, returned in [("A", {"Total": "2"}, Slip(Total=Decimal(2))), ("B", "paid", "paid")]:
        with pytest.raises(OutcomeUnknown):
            pay(order)
        (entry,) = journal.blocking.pending()
        assert journal.blocking.resolve(entry.id, happened=True, result=typed).result == typed
        assert pay(order) == returned


def test_a_sync_function_and_its_callbacks_run_on_the_callers_thread(journal):
    with closing(sqlite3.connect(":memory:")) as db:

        def one():
            return db.execute("SELECT 1").fetchone()[0]

        assert journal.once(key=one, needs_approval=lambda: not one())(one)() == 1


def test_ctrl_c_inside_a_sync_function_leaves_its_outcome_unknown(journal):
    pay = journal.once(key=lambda: "A", name="pay")(lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        pay()
    assert [entry.status for entry in journal.blocking.pending()] == ["unknown"]


async def test_the_blocking_decisions_work_inside_an_event_loop(journal):
    pay = journal.once(key=lambda order: order, name="pay", needs_approval=True)(lambda order: "paid")
    first, second = pay.request_approval("A"), pay.request_approval("B")
    assert journal.blocking.pending() == [first, second]
    assert journal.blocking.approve(first.id, by="ann").approved_by == "ann"
    assert journal.blocking.deny(second.id).status == "denied"
    assert pay.request_approval("A").status == "approved"
    assert (pay("A"), journal.blocking.entry(first.id).status) == ("paid", "done")
