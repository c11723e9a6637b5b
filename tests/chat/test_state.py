"""Typed state, and `deps` that are loaded or missing."""

import asyncio
import threading
from decimal import Decimal

import pytest
from pydantic import BaseModel

from remit.chat import ActionFailed, ChatError, Happened, Limits, ToolCall
from remit.protocol import ConfigError
from tests.chat.kit import Bot, outputs, pay, script, statuses


class Cart(BaseModel):
    items: list[str] = []
    spent: Decimal = Decimal(0)


async def spend(params, ctx):
    ctx.state.spent += params.amount
    if params.order == "refused":
        raise ActionFailed
    if params.order == "lost":
        raise TimeoutError
    return "paid"


async def test_state_is_typed_for_each_client_and_lasts(store):
    def add(params, ctx):
        ctx.state.items.append(params["item"])
        assert params["item"] != "broken"

    calls = [ToolCall("add", {"item": item}) for item in ("tea", "broken", 7, "x" * 300)]
    bot = Bot(store, script([*calls, pay("0.1"), pay(5, order="refused")]), Limits(max_state_chars=200))
    swarm = bot.given(state=Cart).swarm(execute_action=spend)
    swarm.add_tool("add", agent="payments", execute=add)
    async with swarm:
        await swarm.session("ann").complete("go")
    assert ["failed" in output for output in outputs(bot.requests[-1])[:4]] == [False, True, True, True]
    async with bot.swarm() as swarm:
        assert await swarm.session("ann").state() == Cart(items=["tea"], spent=Decimal("0.1"))
        assert await swarm.session("bob").state() == Cart()
        await swarm.session("bob").change_state(lambda cart: cart.items.append("jam"))
        assert (await swarm.session("bob").snapshot()).state.items == ["jam"]


async def test_a_new_value_can_take_the_states_place():
    def checkout(params, ctx):
        ctx.state = Cart(spent=params.amount)

    def add(params, ctx):
        ctx.state = ctx.state.model_copy(update={"items": ["jam"]})

    swarm = (
        Bot(":memory:", script([pay(5), ToolCall("add")])).given(state=Cart).swarm(execute_action=checkout)
    )
    swarm.add_tool("add", agent="payments", execute=add)
    async with swarm:
        session = swarm.session("ann")
        assert statuses(await session.complete("go")) == ["done"]
        assert await session.state() == Cart(items=["jam"], spent=5)
        await session.change_state(lambda _: Cart())
        assert await session.state() == Cart()


@pytest.mark.parametrize(
    ("change", "status"), [({"items": ["tea", "gold"]}, "failed"), ({"spent": 1}, "done")]
)
async def test_an_approval_does_not_cover_a_cart_that_has_changed_since(change, status):
    bot = Bot(":memory:", needs_approval=lambda params, ctx: f"Buy {ctx.state.items}").given(state=Cart)
    async with bot.swarm() as swarm:
        session = swarm.session("ann")
        await session.change_state(lambda cart: cart.items.append("tea"))
        (asked,) = (await session.complete("pay 1")).actions
        await session.change_state(lambda cart: vars(cart).update(change))
        assert (await swarm.approve(asked.id, by="sam")).summary == "Buy ['tea']"
        assert (statuses(await session.resume()), len(bot.paid)) == ([status], status == "done")
        assert str((await session.state()).items) in (await session.complete("pay 1")).actions[0].summary


async def test_an_action_changes_state_once_whether_replayed_or_reconciled(any_store):
    def reconcile(params, ctx):
        ctx.state.spent += params.amount
        return Happened("paid")

    bot = Bot(any_store, execute_action=spend, key=lambda p, ctx: p.order, reconcile=reconcile)
    async with bot.given(state=Cart).swarm() as swarm:
        for text in ("pay 1 A", "pay 1 A", "pay 10 lost", "pay 10 lost"):
            assert statuses(await swarm.session("c").complete(text)) == ["done"]
        assert (await swarm.session("c").state()).spent == 11


async def test_state_and_outcome_agree_after_a_cancellation_at_any_moment(tmp_path):
    async with Bot(str(tmp_path / "chat.db"), execute_action=spend).given(state=Cart).swarm() as swarm:
        for steps in range(25):
            session = swarm.session(f"c{steps}")
            turn = asyncio.create_task(session.complete("pay 1", message_id="m"))
            for _ in range(steps):
                await asyncio.sleep(0)
            turn.cancel()
            await asyncio.gather(turn, return_exceptions=True)
            done = statuses(await session.complete("pay 1", message_id="m")) == ["done"]
            assert (await session.state()).spent == done


async def test_a_thread_that_outlives_its_timeout_changes_nothing():
    release, ended = threading.Event(), threading.Event()

    def late(params, ctx):
        release.wait(20)
        ctx.state.items.append("late")
        ended.set()

    swarm = Bot(":memory:", script(ToolCall("late"), "ok", pay(1))).given(state=Cart).swarm()
    swarm.add_tool("late", agent="payments", execute=late, timeout_s=0.01)
    async with swarm:
        await swarm.session("c").complete("go")
        release.set()
        ended.wait(20)
        await swarm.session("c").complete("again")
        assert await swarm.session("c").state() == Cart()


async def test_a_state_that_does_not_fit_is_refused_and_kept(tmp_path):
    class Other(BaseModel):
        items: int = 0

    class Needy(BaseModel):
        name: str

    bot = Bot(str(tmp_path / "chat.db"), execute_action=spend)
    with pytest.raises(ConfigError, match="defaults"):
        bot.given(state=Needy).swarm()
    async with bot.given(state=Cart).swarm() as swarm:
        await swarm.session("c").complete("pay 3")
    async with bot.given(state=Other).swarm() as swarm:
        with pytest.raises(ChatError, match="does not fit Other: items"):
            await swarm.session("c").complete("hello")
        assert (await swarm.export("c"))["state"]["spent"] == "3"


USES_DEPS = {
    "a check that complains": {"validate_params": lambda p, ctx: None if ctx.deps else "Not yours."},
    "a check that raises": {"validate_params": lambda p, ctx: ctx.deps["complaint"]},
    "available": {"available": lambda ctx: ctx.deps is not None},
    "the action": {"execute_action": lambda p, ctx: ctx.deps["complaint"]},
}


@pytest.mark.parametrize("where", USES_DEPS)
async def test_resuming_without_deps_loses_no_approval(where):
    async with Bot(":memory:", needs_approval=True).swarm(**USES_DEPS[where]) as swarm:
        session = swarm.session("c", deps={"complaint": None})
        (action,) = (await session.complete("pay 1", message_id="m")).actions
        await swarm.approve(action.id, by="ann")
        assert (await swarm.session("c").resume()).error_code == "deps_missing"
        await swarm.session("c").complete("pay 1", message_id="m")
        await swarm.session("c").complete("pay 1")
        assert [entry.status for entry in await swarm.pending()] == ["approved"]
        assert statuses(await session.resume()) == ["done"] and await swarm.pending() == []


@pytest.mark.parametrize("check", ["validate_params", "available"])
async def test_a_check_that_raises_loses_no_approval(check):
    answers = [check == "available"]
    async with Bot(":memory:", needs_approval=True).swarm(**{check: lambda *_: answers[0]}) as swarm:
        (action,) = (await swarm.session("c").complete("pay 1")).actions
        await swarm.approve(action.id, by="ann")
        answer = answers.pop()
        assert await swarm.session("c").resume() is None
        answers.append(answer)
        assert statuses(await swarm.session("c").resume()) == ["done"]
