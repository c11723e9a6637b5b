"""Timeouts, restarts, cancellations and failures in mid-turn. Real kills are in test_crashes.py."""

import asyncio

import pytest

from remit.chat import ToolCall
from remit.journal import Journal
from tests.chat.kit import Bot, check_history, follow_ups, outputs, pay, script, statuses


async def test_a_read_timeout_after_the_effect_is_unknown_and_the_retry_is_held(any_store):
    bot, errors = Bot(any_store, failure_message="Say that it failed"), []

    async def pay_then_time_out(params, ctx):
        await bot.pay(params, ctx)
        raise TimeoutError("read timed out")

    async with bot.swarm(execute_action=pay_then_time_out, fallback=lambda e, ctx: errors.append(e)) as swarm:
        session = swarm.session("c")
        turns = [await session.complete(text) for text in ("pay 100", "pay 100", "pay 99")]
        history = check_history(await session.history())
        assert [turn.status for turn in turns] == ["unknown"] * 3
        assert [statuses(turn) for turn in turns] == [["unknown"], ["unknown"], ["held"]]
        assert [entry.id for entry in await swarm.pending()] == [turns[2].actions[0].held_by]
    assert bot.paid == [100]
    assert "unknown" in outputs(history)[0] and "read timed out" in outputs(history)[0]
    assert follow_ups(history) == []
    assert [str(error) for error in errors] == ["read timed out"]


async def test_an_approval_survives_a_restart_and_approving_twice_runs_once(store):
    bot, prompts = Bot(store), []
    bot.options["needs_approval"] = lambda params, ctx: prompts.append(params) or f"Pay {params.amount}?"
    async with bot.swarm() as swarm:
        turn = await swarm.session("c").complete("pay 100", message_id="m1")
    assert (turn.status, turn.actions[0].summary, bot.paid) == ("needs_approval", "Pay 100?", [])

    async with Journal(store) as journal:
        (entry,) = await journal.pending()
        assert (entry.params, entry.client_id) == ({"amount": "100", "order": "A"}, "c")
        await journal.approve(entry.id, by="ann")
        assert (await journal.approve(entry.id, by="bob")).approved_by == "ann"
        async with bot.swarm() as swarm:
            turn = await swarm.session("c").resume()
            assert (await swarm.approve(entry.id, by="ann")).status == "done"
            assert await swarm.session("c").resume() is None
            assert await swarm.session("c").complete("pay 100", message_id="m1") == turn
            check_history(await swarm.session("c").history())
        assert await journal.pending() == []
    assert (turn.message_id, turn.status, statuses(turn)) == ("m1", "completed", ["done"])
    assert (bot.paid, len(prompts)) == ([100], 1)


@pytest.mark.parametrize("kind", ["action", "tool", "fetch"])
async def test_after_a_cancelled_turn_every_call_has_one_result(any_store, kind):
    bot, inside = Bot(any_store, script([ToolCall("slow"), pay()])), asyncio.Event()

    async def slow(params, ctx):
        inside.set()
        await asyncio.Future()

    swarm = bot.swarm()
    {
        "action": lambda: swarm.add_commit_action("slow", agent="payments", execute_action=slow),
        "tool": lambda: swarm.add_tool("slow", agent="payments", execute=slow),
        "fetch": lambda: swarm.add_fetch_info("slow", agent="payments", fetch_content=slow),
    }[kind]()
    async with swarm:
        session = swarm.session("c")
        task = asyncio.create_task(session.complete("go", message_id="m1"))
        await inside.wait()
        task.cancel()
        await asyncio.wait([task])
        turn = await session.complete("never mind")
        first, second = outputs(check_history(await session.history()))
        assert (await session.complete("go", message_id="m1")).status == "interrupted"
    assert task.cancelled() and bot.paid == []
    assert ("Not run" if kind == "fetch" else "unknown") in first and "Not run" in second
    assert statuses(turn) == (["unknown"] if kind == "action" else [])


@pytest.mark.parametrize("retry", [{"message_id": "m1"}, {}], ids=["same id", "new message"])
async def test_a_payment_outlives_a_failing_provider(any_store, retry):
    bot = Bot(any_store, script(pay(), ConnectionError("502"), pay()))
    async with bot.swarm() as swarm:
        session = swarm.session("c")
        failed = await session.complete("go", message_id="m1")
        assert outputs(check_history(await session.history())) == ["paid 100"]
        again = await session.complete("go", **retry)
    assert (failed.status, failed.error, statuses(failed)) == ("error", "502", ["done"])
    assert (again.status, statuses(again), bot.paid) == ("completed", ["done"], [100])


@pytest.mark.parametrize("broken", ["success_message", "empty_content"])
async def test_a_payment_outlives_a_message_that_raises(any_store, broken):
    bot = Bot(any_store, execute_action=lambda params, ctx: None)
    async with bot.swarm(**{broken: lambda params, ctx: 1 / 0}) as swarm:
        turn = await swarm.session("c").complete("pay 100")
        assert outputs(check_history(await swarm.session("c").history())) == [turn.actions[0].output]
    assert (turn.status, statuses(turn)) == ("completed", ["done"])


async def test_the_agent_changes_while_an_action_runs(any_store):
    bot = Bot(any_store, script([pay(1), pay(2)]))

    async def pay_and_change(params, ctx):
        await swarm.change_agent(ctx.client_id, "sales")
        return await bot.pay(params, ctx)

    async with bot.swarm(execute_action=pay_and_change) as swarm:
        turn = await swarm.session("c").complete("go")
        first, second = outputs(check_history(await swarm.session("c").history()))
    assert (first, statuses(turn), turn.agent, bot.paid) == ("paid 1", ["done"], "sales", [1])
    assert "another agent" in second
