"""Takeover, the guard, bans, and conversations that carry on by themselves."""

import asyncio
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from remit.chat import (
    ActionUnderWay,
    ActionWaits,
    CarriedOn,
    ChatAgent,
    ChatError,
    FunctionModel,
    Limits,
    MessageWaits,
    OperatorWanted,
    Reply,
    Rewrite,
    Swarm,
    ToolCall,
)
from remit.journal import Journal
from tests.chat.kit import Bot, check_history, obedient, pay, script, statuses, until
from tests.stores.write import support_swarm

QUICK = Limits(poll_s=0.02)


async def code_of(call):
    with pytest.raises(ChatError) as caught:
        await call
    return caught.value.code


async def test_an_operator_takes_over_replies_and_hands_back(store):
    bot, notices = Bot(store), []
    async with bot.given(on_notice=notices.append).swarm() as swarm, Bot(store).swarm() as desk:
        await desk.pause("c", by="sam", reason="A complaint.")
        turn = await swarm.session("c").complete("pay 1", message_id="m1")
        assert (turn.status, turn.text, bot.requests) == ("paused", "", [])
        assert [(each.client_id, each.by) for each in await swarm.paused()] == [("c", "sam")]
        replies = [await desk.session("c").add("On its way.", by="sam", message_id="r1") for _ in range(2)]
        assert await code_of(desk.session("c").add("Other.", by="sam", message_id="r1")) == "conflict"
        await desk.unpause("c")
        assert await swarm.session("c").resume() is None
        assert (await swarm.session("c").complete("thanks")).text == "ok"
        history = await swarm.session("c").history()
        assert [m.id for m in await swarm.session("c").history(last=1)] == [history[-1].id]
    assert [m.content for m in bot.requests[0][1:]] == ["pay 1", "On its way.", "thanks"] and bot.paid == []
    assert [(m.id, m.by) for m in history[:2]] == [("m1", None), ("r1", "sam")]
    assert replies[0].at == replies[1].at and len({m.id for m in history}) == 4
    assert [m.at for m in history] == sorted(m.at for m in history)
    assert notices == [MessageWaits("c", history[0])]


async def test_the_model_sees_an_operator_who_wrote_first():
    bot = Bot(":memory:")
    async with bot.swarm() as swarm:
        await swarm.session("c").add("Shall I refund it?", by="sam")
        await swarm.session("c").complete("yes")
    assert [m.content for m in bot.requests[0][1:]] == ["Shall I refund it?", "yes"]


async def test_an_agent_asks_for_an_operator(any_store):
    ask = Reply(text="One moment.", tool_calls=[ToolCall("ask_for_operator", {"reason": "Angry."})])
    agent, notices = ChatAgent("a", model=FunctionModel(script(ask)), may_ask_operator=True), []
    async with Swarm([agent], store=any_store, on_notice=notices.append) as swarm:
        turn = await swarm.session("c").complete("A person, please.")
        assert (turn.status, turn.text) == ("paused", "One moment.")
        assert [(each.by, each.reason) for each in await swarm.paused()] == [("a", "Angry.")]
        await swarm.unpause("c")
        assert (await swarm.session("c").complete("Hello again.")).text == "ok"
        check_history(await swarm.session("c").history())
    assert notices == [OperatorWanted("c", "a", "Angry.")]


@pytest.mark.parametrize("halt", ["pause", "ban"])
@pytest.mark.parametrize("call", [pay(1), ToolCall("note")], ids=["action", "tool"])
async def test_nothing_starts_once_another_process_has_halted_a_turn(store, halt, call):
    async def model(messages, tools):
        await getattr(other, halt)("c")
        return call

    bot = Bot(store, model)
    swarm = bot.swarm()
    swarm.add_tool("note", agent="payments", execute=lambda *_: bot.paid.append("note"))
    async with swarm, Bot(store).swarm() as other:
        turn = await swarm.session("c").complete("go")
        assert (turn.status, bot.paid) == ({"pause": "paused", "ban": "interrupted"}[halt], [])
        assert "Not run" in check_history(await swarm.session("c").history())[-1].content
        assert len(bot.requests) == 1 and await swarm.pending() == []


async def test_a_pause_lets_a_running_action_end_and_drops_a_reply_being_written():
    async def pause(*_):
        await swarm.pause("c")
        return "said or paid"

    async with Bot(":memory:", script([pay(1), pay(2)]), execute_action=pause).swarm() as swarm:
        turn = await swarm.session("c").complete("go")
        assert (turn.status, statuses(turn)) == ("paused", ["done"])
    async with Bot(":memory:", pause).swarm() as swarm:
        assert (await swarm.session("c").complete("go")).status == "paused"
        assert len(await swarm.session("c").history()) == 1


async def test_a_guard_refuses_rewrites_counts_and_bans(store):
    seen = []

    async def screen(text, ctx):
        seen.append((text, ctx.deps))
        if "idiot" in text:
            ctx.state["strikes"] = ctx.state.get("strikes", 0) + 1
            if ctx.state["strikes"] == 2:
                await swarm.ban(ctx.client_id, reason="Abuse.")
            return "Please be polite."
        return {"card 4111": Rewrite("card ****"), "odd": 3}.get(text)

    bot = Bot(store).given(guard=screen, state=dict, deps=str.upper)
    async with bot.swarm() as swarm:
        session = swarm.session("c")
        for _ in range(2):
            await session.complete("card 4111", message_id="m1")
        codes = [await code_of(session.complete(text)) for text in ("odd", "idiot", "idiot", "hello")]
        assert codes == ["guard_failed", "message_refused", "message_refused", "banned"]
        assert [m.content for m in await session.history()] == ["card ****", "ok"]
    assert seen == [(text, "C") for text in ("card 4111", "odd", "idiot", "idiot")]
    assert len(bot.requests) == 1
    async with Bot(store).swarm() as swarm:
        assert await code_of(swarm.session("c").complete("hello")) == "banned"
        await swarm.unban("c")
        assert (await swarm.session("c").complete("hello")).text == "ok"


async def test_a_ban_for_a_time_ends(monkeypatch):
    async with Bot(":memory:").swarm() as swarm:
        await swarm.ban("c", for_s=60)
        assert await code_of(swarm.session("c").complete("hello")) == "banned"
        later = time.time() + 61
        monkeypatch.setattr(time, "time", lambda: later)
        assert statuses(await swarm.session("c").complete("pay 1")) == ["done"] and await swarm.banned() == []


async def test_a_slow_guard_keeps_a_clients_messages_in_order():
    async def screen(text, ctx):
        await asyncio.sleep(0.02 if text == "first" else 0)

    async with Bot(":memory:").given(guard=screen).swarm() as swarm:
        await asyncio.gather(*(swarm.session("c").complete(text) for text in ("first", "second")))
        assert [m.content for m in await swarm.session("c").history()][::2] == ["first", "second"]


async def test_an_approval_from_elsewhere_carries_on_once_with_fresh_deps(store):
    notices, customer, paid = [], {"tier": "old"}, []
    bot = Bot(store, limits=QUICK, needs_approval=True, execute_action=lambda p, ctx: paid.append(ctx.deps))
    bot.given(deps=lambda client_id: customer["tier"], on_notice=notices.append)
    async with bot.swarm() as swarm, bot.swarm(), Journal(store) as journal:
        await swarm.session("c").complete("pay 1")
        (waits,) = await until(lambda: notices)
        customer["tier"] = "new"
        await journal.approve(waits.action.id, by="ann")
        await until(lambda: len(notices) > 1)
    assert [type(each) for each in notices] == [ActionWaits, CarriedOn]
    assert (statuses(notices[1].turn), notices[1].turn.text, paid) == (["done"], "ok", ["new"])


async def test_carrying_on_waits_for_the_hand_back_and_outlasts_a_failing_model():
    notices = []
    bot = Bot(":memory:", script(pay(1), "wait", RuntimeError("down")), QUICK, needs_approval=True)
    async with bot.given(on_notice=notices.append).swarm() as swarm:
        (action,) = (await swarm.session("c").complete("go")).actions
        await swarm.pause("c")
        await swarm.approve(action.id, by="ann")
        await swarm.session("c").complete("Well?")
        assert (await swarm.session("c").resume(), bot.paid) == (None, [])
        await swarm.unpause("c")
        await until(lambda: len(notices) == 4)
    assert [each.turn.status for each in notices[2:]] == ["error", "completed"] and bot.paid == [1]


async def test_work_elsewhere_is_not_called_again_until_it_is_ready():
    looks, calls, notices = [], [], []

    async def ship(params, ctx):
        calls.append(len(looks))
        if len(looks) < 3:
            raise ActionUnderWay("Shipping.")

    bot = Bot(":memory:", obedient, QUICK, execute_action=ship).given(on_notice=notices.append)
    async with bot.swarm(is_ready=lambda entry: looks.append(entry.id) or len(looks) > 2) as swarm:
        await swarm.session("c").complete("pay 1")
        (carried,) = await until(lambda: notices)
    assert (statuses(carried.turn), calls) == (["done"], [0, 3])


async def test_a_conversation_of_the_first_release_has_ids_and_carries_on(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript((Path(__file__).parents[1] / "stores/v1.sql").read_text())
        (count,) = db.execute("SELECT count(*) FROM chat_messages WHERE client_id = 'customer'").fetchone()
    paid = []
    async with support_swarm(tmp_path / "old.db", paid, auto_resume=True) as swarm:
        history = await swarm.session("customer").history()
        assert len({m.id for m in history}) == count and {m.at for m in history} == {None}
        await swarm.approve((await swarm.pending())[0].id, by="owner")
        await until(lambda: paid)
    assert paid == ["big"]


async def test_a_turn_with_deps_of_its_own_is_not_carried_on_without_them(caplog):
    bot = Bot(":memory:", limits=QUICK, needs_approval=True).given(auto_resume=True)
    async with bot.swarm() as swarm:
        session = swarm.session("c", deps="ann")
        await swarm.deny((await session.complete("pay 1")).actions[0].id)
        await until(lambda: "needs deps" in caplog.text)
        assert len(bot.requests) == 2 and statuses(await session.resume()) == ["denied"]


async def test_another_processs_pause_stops_a_first_message_that_the_guard_is_checking(store):
    async with Bot(store).swarm() as other:
        bot = Bot(store).given(guard=lambda text, ctx: other.pause(ctx.client_id))
        async with bot.swarm() as swarm:
            turn = await swarm.session("c").complete("pay 100")
    assert (turn.status, bot.requests, bot.paid) == ("paused", [], [])
