"""The journal on its own, around sync and async functions."""

import asyncio
import contextvars
import inspect
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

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
    assert await pay(amount=Decimal("5.00"), order=7) == {"paid": "5"}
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


async def test_approval_and_denial(once, journal):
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


async def test_the_caller_s_context_reaches_the_function(once):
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
