"""Actions that wait for a decision in another system, or are under way there."""

import asyncio
import math
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from remit.chat import ActionFailed, ActionUnderWay, ActionWaiting, ChatAgent, FunctionModel, Limits, Swarm
from remit.journal import Journal, JournalError, OutcomeUnknown
from tests.chat.kit import Bot, outputs, pay, script, statuses

BOTH = pytest.mark.parametrize(
    ("signal", "status"), [(ActionWaiting, "needs_approval"), (ActionUnderWay, "under_way")]
)


class Remote:
    """Another system. Each call raises or returns what `state` is."""

    def __init__(self, state):
        self.state, self.keys = state, []

    async def pay(self, params, ctx):
        return self.call(ctx.idempotency_key)

    def call(self, key):
        self.keys.append(key)
        if isinstance(self.state, BaseException):
            raise self.state
        return self.state


@BOTH
async def test_it_is_called_again_with_one_key_until_it_returns(any_store, caplog, signal, status):
    remote, errors = Remote(signal("see the inbox")), []
    bot = Bot(any_store, execute_action=remote.pay, fallback=lambda error, ctx: errors.append(error))
    async with bot.swarm() as swarm:
        session = swarm.session("ann")
        turn = await session.complete("pay 5", message_id="m1")
        (action,) = turn.actions
        assert (turn.status, action.status) == (status, status)
        assert "see the inbox" in action.output and "Do not call it again" in action.output
        assert await swarm.pending() == []
        for decide in (
            swarm.approve(action.id, by="bob"),
            swarm.deny(action.id),
            swarm.resolve(action.id, happened=False),
        ):
            with pytest.raises(JournalError, match="decided elsewhere: see the inbox"):
                await decide
        assert await session.resume() is None
        remote.state = signal("still there")
        (again,) = (await session.complete("pay 5.0")).actions
        assert again.id == action.id and "still there" in again.output
        assert len(remote.keys) == 3
        remote.state = "paid"
        assert statuses(await session.resume()) == ["done"]
        assert statuses(await session.complete("pay 5", message_id="m1")) == ["done"]
        assert remote.keys == [action.id] * 4
    assert not caplog.records and not errors


@BOTH
async def test_other_parameters_go_ahead_up_to_max_waiting(store, signal, status):
    remote = Remote(signal("later"))
    bot = Bot(store, script([pay(1), pay(2), pay(3)]), Limits(max_waiting=2), execute_action=remote.pay)
    async with bot.swarm() as swarm:
        assert statuses(await swarm.session("ann").complete("go")) == [status, status, "failed"]
    remote.state = ActionFailed("denied in the inbox")
    async with bot.swarm() as swarm:
        assert statuses(await swarm.session("ann").resume()) == ["failed"] * 3
        assert outputs(bot.requests[-1])[-1] == "denied in the inbox"


async def test_asking_after_an_action_does_not_validate_or_approve_it_again(store):
    remote, checks = Remote(ActionWaiting("later")), []
    options = {"needs_approval": True, "validate_params": lambda params, ctx: checks.append(1)}
    async with Bot(store, execute_action=remote.pay, **options).swarm() as swarm:
        session = swarm.session("ann")
        await swarm.approve((await session.complete("pay 5")).actions[0].id, by="bob")
        told = await session.resume()
        assert "later" in told.actions[0].output
        remote.state = ActionUnderWay("sent")
        assert (await session.resume()).status == "under_way"
        remote.state = "paid"
        assert statuses(await session.resume()) == ["done"]
    assert len(checks) == 2


@BOTH
async def test_an_unknown_entry_of_an_idempotent_action_moves_on(store, signal, status):
    remote = Remote(OSError("no answer"))
    bot = Bot(store, execute_action=remote.pay, idempotent_for_s=math.inf)
    async with bot.swarm() as swarm:
        assert statuses(await swarm.session("ann").complete("pay 5")) == ["unknown"]
    remote.state = signal("later")
    async with bot.swarm() as swarm:
        assert statuses(await swarm.session("ann").resume()) == [status]
        assert await swarm.pending() == []
        assert statuses(await swarm.session("ann").complete("pay 6")) == [status]


@BOTH
async def test_an_unknown_entry_that_the_first_release_stored_moves_on(tmp_path, signal, status):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript((Path(__file__).parents[1] / "stores/v1.sql").read_text())
    swarm = Swarm([ChatAgent("support", model=FunctionModel(script()))], store=tmp_path / "old.db")
    remote = Remote(signal("later"))
    swarm.add_commit_action("refund", agent="support", execute_action=remote.pay, idempotent_for_s=math.inf)
    async with swarm:
        (lost,) = [entry for entry in await swarm.pending() if entry.status == "unknown"]
        assert statuses(await swarm.session("customer").resume()) == [status]
        assert [entry.key for entry in await swarm.pending()] == ["big"]
        remote.state = "refunded"
        assert statuses(await swarm.session("customer").resume()) == ["done"]
    assert remote.keys == [lost.id] * 2


@pytest.mark.parametrize("fault", [OSError("no answer"), asyncio.CancelledError()])
@pytest.mark.parametrize(("signal", "after"), [(ActionWaiting, "unknown"), (ActionUnderWay, "under_way")])
async def test_a_call_that_is_cut_off_is_unknown_only_if_it_might_have_acted(store, fault, signal, after):
    remote = Remote(signal("later"))
    async with Bot(store, execute_action=remote.pay).swarm() as swarm:
        (action,) = (await swarm.session("ann").complete("pay 5")).actions
        remote.state = fault
        await asyncio.gather(swarm.session("ann").resume(), return_exceptions=True)
        assert (await swarm.entry(action.id)).status == after
        remote.state = "paid"
        await swarm.session("ann").resume()
        assert (await swarm.entry(action.id)).status == ("done" if after == "under_way" else "unknown")


@pytest.mark.parametrize("signal", [ActionWaiting, ActionUnderWay])
def test_once_raises_it_again_and_keeps_the_key(store, signal):
    remote = Remote(signal("later"))

    def guarded(journal):
        @journal.once(key=lambda order: order)
        def send(order, amount, idempotency_key):
            return remote.call(idempotency_key)

        return send

    with Journal(store) as journal:
        with pytest.raises(signal, match="later") as caught:
            guarded(journal)("A", 5)
        assert not isinstance(caught.value, OutcomeUnknown)
        with pytest.raises(ActionFailed, match="other parameters"):
            guarded(journal)("A", 6)
    remote.state = "paid"
    with Journal(store) as journal:
        assert [guarded(journal)("A", 5), guarded(journal)("A", 5)] == ["paid", "paid"]
    assert remote.keys == [caught.value.entry.id] * 2
