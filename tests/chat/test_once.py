"""What "once" means, for each kind of action, and what a person can do about it."""

import asyncio
import math
import threading
from decimal import Decimal
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field

from remit.chat import ActionFailed, Happened, Limits, ToolCall
from remit.journal import JournalError, runs
from remit.protocol import ConfigError
from remit.storage import SqliteDatabase
from tests.chat.kit import Bot, check_history, follow_ups, outputs, pay, script, statuses, until


def by_order(params, ctx):
    return params.order


def failing(bot, *errors, effect=False):
    """An action that raises these errors in turn, and then works."""
    left, bot.keys = list(errors), []

    async def execute(params, ctx):
        bot.keys.append(ctx.idempotency_key)
        if left:
            if effect:
                await bot.pay(params, ctx)
            raise left.pop(0)
        return await bot.pay(params, ctx)

    return execute


async def test_a_message_id_replays_and_a_new_message_pays_again(any_store):
    bot = Bot(any_store)
    async with bot.swarm() as swarm:
        session = swarm.session("c")
        first = await session.complete("pay 100", message_id="m1")
        await session.complete("pay 100", message_id="m2")
        await swarm.session("d").complete("pay 100", message_id="m1")
        asked = len(bot.requests)
        assert await session.complete("pay 100", message_id="m1") == first
    assert (bot.paid, len(bot.requests)) == ([100] * 3, asked)


async def test_repeatable_runs_for_each_call(any_store):
    bot = Bot(any_store, script([pay(), pay()], pay()), repeatable=True)
    async with bot.swarm() as swarm:
        turn = await swarm.session("c").complete("go")
    assert bot.paid == [100] * 3 and len({action.id for action in turn.actions}) == 3


async def test_a_key_runs_once_across_messages_and_clients(any_store):
    bot = Bot(any_store, key=by_order)
    async with bot.swarm() as swarm:
        turns = await asyncio.gather(*(swarm.session(f"c{n}").complete("pay 100 A") for n in range(8)))
        other = await swarm.session("c0").complete("pay 5 A")
        await swarm.session("c0").complete("pay 7 B")
    assert bot.paid == [100, 7]
    assert sorted(turn.actions[0].replayed for turn in turns) == [False] + [True] * 7
    assert statuses(other) == ["failed"] and "other parameters" in other.actions[0].output


async def test_validation_guards_beginning_and_other_clients_but_not_a_replay(any_store):
    def validate(params, ctx):
        return "not your order" if ctx.client_id != "owner" else "already paid" if bot.paid else None

    bot = Bot(any_store, key=by_order, validate_params=validate)
    async with bot.swarm() as swarm:
        turns = [await swarm.session(client).complete("pay 100") for client in ("owner", "owner", "other")]
    assert [statuses(turn) for turn in turns] == [["done"], ["done"], ["invalid"]]
    assert turns[2].actions[0].output == "not your order"


@pytest.mark.parametrize("key", [None, by_order])
async def test_action_failed_holds_nothing_up(any_store, key):
    bot = Bot(any_store, script(pay(), pay(), "no", pay()), key=key, failure_message="Apologise")
    async with bot.swarm(execute_action=failing(bot, ActionFailed("card declined"))) as swarm:
        first = await swarm.session("c").complete("go")
        assert (statuses(first), len(bot.keys), await swarm.pending()) == (["failed"], 1, [])
        assert outputs(bot.requests[-1]) == ["card declined"] * 2
        assert follow_ups(bot.requests[-1]) == ["Apologise"] * 2
        assert statuses(await swarm.session("c").complete("go")) == ["done"]


@pytest.mark.parametrize("broken", ["key", "validate_params", "needs_approval"])
async def test_a_check_that_raises_runs_nothing(any_store, broken):
    bot = Bot(any_store, **{broken: lambda params, ctx: 1 / 0})
    async with bot.swarm() as swarm:
        turn = await swarm.session("c").complete("pay 100")
        assert (statuses(turn), turn.text, bot.paid, await swarm.pending()) == (["failed"], "ok", [], [])


@pytest.mark.parametrize("resumed", [False, True])
async def test_a_held_turn_is_no_longer_unknown_once_its_cause_is_resolved(any_store, resumed):
    bot = Bot(any_store)
    async with bot.swarm(execute_action=failing(bot, OSError("reset"))) as swarm:
        session = swarm.session("c")
        await session.complete("pay 100")
        (held,) = (await session.complete("pay 5", message_id="m2")).actions
        await swarm.resolve(held.held_by, happened=True)
        if resumed:
            await session.resume()
        assert (await session.complete("pay 5", message_id="m2")).status == "completed"
    assert bot.paid == []


async def test_asking_again_after_a_turn_without_an_answer_is_a_retry(any_store):
    bot = Bot(any_store, limits=Limits(max_steps=1))
    async with bot.swarm() as swarm:
        turns = [await swarm.session("c").complete(f"pay {10**30}") for _ in range(2)]
    assert [(turn.status, turn.actions[0].replayed) for turn in turns] == [("limit", False), ("limit", True)]
    assert bot.paid == [10**30]


async def test_a_hold_is_for_one_client_or_one_key(any_store):
    for key, held, free in (
        (None, ("c", "pay 1 B"), ("d", "pay 1 A")),
        (by_order, ("d", "pay 1 A"), ("c", "pay 1 B")),
    ):
        bot, prefix = Bot(any_store, key=key), "keyed-" if key else ""
        async with bot.swarm(execute_action=failing(bot, OSError("reset"))) as swarm:
            await swarm.session(prefix + "c").complete("pay 100 A")
            assert statuses(await swarm.session(prefix + held[0]).complete(held[1])) == ["held"]
            assert statuses(await swarm.session(prefix + free[0]).complete(free[1])) == ["done"]


@pytest.mark.parametrize("happened", [True, False])
@pytest.mark.parametrize("key", [None, by_order])
async def test_resolving_lifts_the_hold_and_tells_the_model(any_store, happened, key):
    bot = Bot(any_store, key=key)
    async with bot.swarm(execute_action=failing(bot, OSError("reset"), effect=happened)) as swarm:
        session = swarm.session("c")
        (action,) = (await session.complete("pay 100")).actions
        for _ in range(2):
            entry = await swarm.resolve(action.id, happened=happened, result="receipt 9", by="ann")
        assert (entry.status, entry.closed_by) == ("done" if happened else "failed", "ann")
        with pytest.raises(JournalError, match="cannot be resolved"):
            await swarm.resolve(action.id, happened=not happened)
        retry = await session.complete("pay 100")
        assert ("receipt 9" if happened else "did not happen") in outputs(bot.requests[-1])[1]
        assert (statuses(retry)[-1], bot.paid) == ("done", [100])
        assert statuses(await session.complete("pay 7 B")) == ["done"]


@pytest.mark.parametrize("verdict", [True, Happened("receipt 9")])
async def test_reconcile_settles_at_once_what_happened(any_store, verdict):
    bot = Bot(any_store, reconcile=lambda params, ctx: verdict)
    async with bot.swarm(execute_action=failing(bot, OSError("reset"), effect=True)) as swarm:
        turn = await swarm.session("c").complete("pay 100")
    assert (statuses(turn), bot.paid) == (["done"], [100])
    assert verdict is True or turn.actions[0].output == "receipt 9"


async def test_reconcile_runs_it_again_only_on_did_not_and_not_in_the_same_turn(any_store):
    verdicts = script(False, None, OSError("down"), "did not", False)
    bot = Bot(any_store, script(pay(), pay()), reconcile=verdicts)
    async with bot.swarm(execute_action=failing(bot, OSError("reset"))) as swarm:
        turns = [await swarm.session("c").complete("go", message_id="m1") for _ in range(5)]
    assert [turn.status for turn in turns] == ["unknown"] * 4 + ["completed"]
    assert (bot.paid, len(bot.keys), len(set(bot.keys))) == ([100], 2, 1)


async def test_an_idempotent_action_is_repeated_with_one_key_in_every_callback(any_store):
    seen = []
    bot = Bot(
        any_store,
        idempotent_for_s=math.inf,
        validate_params=lambda params, ctx: seen.append(("validate", ctx.idempotency_key, ctx.approved_by)),
        needs_approval=lambda params, ctx: seen.append(("ask", ctx.idempotency_key, ctx.approved_by)) or True,
        reconcile=lambda params, ctx: seen.append(("reconcile", ctx.idempotency_key, ctx.approved_by)),
    )
    async with bot.swarm(execute_action=failing(bot, OSError(), OSError())) as swarm:
        session = swarm.session("c")
        key = (await session.complete("pay 100")).actions[0].id
        await swarm.approve(key, by="ann")
        assert statuses(await session.resume()) == ["unknown"]
        assert statuses(await session.complete("pay 100")) == ["done"]
    assert (bot.keys, bot.paid) == ([key] * 3, [100])
    before, after = [("validate", key, None), ("ask", key, None)], [("reconcile", key, "ann")] * 2
    assert seen == [*before, ("validate", key, "ann"), *after]


async def test_an_action_that_is_no_longer_available_is_not_run_again(any_store):
    bot = Bot(any_store, reconcile=lambda params, ctx: False, available=lambda ctx: ctx.deps)
    async with bot.swarm(execute_action=failing(bot, OSError())) as swarm:
        await swarm.session("c", deps=True).complete("pay 100")
        assert await swarm.session("c", deps=False).resume() is None
        assert statuses(await swarm.session("c", deps=True).resume()) == ["done"]


async def test_idempotence_runs_out(any_store):
    bot = Bot(any_store, idempotent_for_s=1e-9)
    async with bot.swarm(execute_action=failing(bot, OSError())) as swarm:
        await swarm.session("c").complete("pay 100")
        assert (await swarm.session("c").complete("pay 100")).status == "unknown"
    assert len(bot.keys) == 1


async def test_a_timeout_cancels_an_async_action(any_store):
    bot = Bot(any_store, execute_action=lambda params, ctx: asyncio.sleep(600), timeout_s=0.05)
    async with bot.swarm() as swarm:
        (action,) = (await swarm.session("c").complete("pay 100")).actions
    assert action.status == "unknown" and "timed out after 0.05 s" in action.output


def stuck(bot):
    bot.go, bot.started = threading.Event(), []

    def execute(params, ctx):
        bot.started.append(params)
        bot.go.wait(60)
        return "late receipt"

    return {"execute_action": execute, "timeout_s": 0.05, "idempotent_for_s": math.inf}


async def test_a_thread_that_timed_out_is_never_overtaken_and_its_result_is_kept(store):
    bot = Bot(store, reconcile=lambda params, ctx: False)
    options = stuck(bot)
    async with bot.swarm(**options) as swarm, bot.swarm(**options) as other:
        (action,) = (await swarm.session("c").complete("pay 100")).actions
        for each in (swarm, other):
            assert (await each.session("c").complete("pay 100")).status == "unknown"
            with pytest.raises(JournalError, match="still running"):
                await each.resolve(action.id, happened=False)
        bot.go.set()

        async def settled():
            return not await other.pending()

        await until(settled)
        assert "late receipt" in (await other.session("c").resume()).actions[0].output
    assert len(bot.started) == 1


async def test_a_thread_that_outlives_its_swarm_is_left_to_a_person(store, monkeypatch):
    monkeypatch.setattr(runs, "_GRACE_S", 0.01)
    bot = Bot(store)
    options = stuck(bot)
    for _ in range(2):
        async with bot.swarm(**options) as swarm:
            assert (await swarm.session("c").complete("pay 100")).status == "unknown"
    bot.go.set()
    async with bot.swarm(**options) as swarm:
        (entry,) = await swarm.pending()
        assert (await swarm.resolve(entry.id, happened=True)).status == "done"
    assert len(bot.started) == 1


@pytest.mark.parametrize("how", ["resume", "same id", "next message", "same words"])
async def test_each_way_to_carry_on_after_an_approval(any_store, how):
    bot = Bot(any_store, needs_approval=True)
    async with bot.swarm() as swarm:
        session = swarm.session("c")
        await session.complete("pay 100", message_id="m1")
        assert statuses(await session.complete("pay 100")) == ["needs_approval"]
        assert (await session.complete("hello")).status == "completed"
        assert await session.resume() is None
        (entry,) = await swarm.pending()
        await swarm.approve(entry.id, by="ann")
        turn = await {
            "resume": session.resume,
            "same id": lambda: session.complete("pay 100", message_id="m1"),
            "next message": lambda: session.complete("and now?"),
            "same words": lambda: session.complete("pay 100"),
        }[how]()
        replay = await session.complete("pay 100", message_id="m1")
        assert "paid 100" in outputs(check_history(await session.history()))
        assert await swarm.pending() == []
    assert (statuses(turn), statuses(replay), replay.status) == (["done"], ["done"], "completed")
    assert bot.paid == [100]


async def test_an_approval_binds_its_parameters_and_its_client(any_store):
    bot = Bot(any_store, needs_approval=True, key=by_order)
    async with bot.swarm() as swarm:
        (small,) = (await swarm.session("c").complete("pay 1")).actions
        (large,) = (await swarm.session("d").complete("pay 1000")).actions
        await swarm.approve(small.id, by="ann")
        assert await swarm.session("d").resume() is None
        assert statuses(await swarm.session("e").complete("pay 1")) == ["held"]
        assert statuses(await swarm.session("c").resume()) == ["done"]
        await swarm.approve(large.id, by="ann")
        assert statuses(await swarm.session("d").resume()) == ["failed"]
    assert bot.paid == [1]


@pytest.mark.parametrize("change", ["validation", "availability"])
async def test_an_approval_lapses_if_the_action_no_longer_passes(any_store, change):
    allowed = [True]
    bot = Bot(any_store, needs_approval=True)
    options = {"validate_params": lambda p, ctx: None if allowed else "closed"}
    async with bot.swarm(
        **options if change == "validation" else {"available": lambda ctx: allowed}
    ) as swarm:
        (action,) = (await swarm.session("c").complete("pay 1")).actions
        await swarm.approve(action.id, by="ann")
        allowed.clear()
        assert statuses(await swarm.session("c").resume()) in (["invalid"], ["failed"])
        assert ((await swarm.entry(action.id)).status, bot.paid) == ("failed", [])


async def test_a_denial_is_final_for_its_turn_and_reaches_the_model(any_store):
    bot = Bot(any_store, script(pay(), "wait", pay(), "no", pay()), needs_approval=True)
    async with bot.swarm() as swarm:
        (action,) = (await swarm.session("c").complete("go")).actions
        await swarm.deny(action.id, by="ann", reason="Too late.")
        with pytest.raises(JournalError, match="cannot be approved"):
            await swarm.approve(action.id, by="bob")
        assert statuses(await swarm.session("c").resume()) == ["denied"]
        assert "Too late." in outputs(bot.requests[-1])[-1] and await swarm.pending() == []
        assert statuses(await swarm.session("c").complete("please")) == ["needs_approval"]
    assert bot.paid == []


async def test_mistaken_decisions_are_refused(any_store):
    async with Bot(any_store).swarm() as swarm:
        (action,) = (await swarm.session("c").complete("pay 1")).actions
        for decide in (swarm.deny, lambda id: swarm.approve(id, by="ann")):
            for id, code in ((action.id, "wrong_status"), ("no\0such", "not_found")):
                with pytest.raises(JournalError) as caught:
                    await decide(id)
                assert caught.value.code == code
        with pytest.raises(ConfigError, match="happened"):
            await swarm.resolve(action.id, happened="no")


async def test_a_model_cannot_flood_the_people_who_approve(any_store):
    bot = Bot(any_store, script([pay(n) for n in range(3)]), Limits(max_waiting=2), needs_approval=True)
    async with bot.swarm() as swarm:
        assert statuses(await swarm.session("c").complete("go")) == ["needs_approval"] * 2 + ["failed"]


async def test_parameters_are_read_exactly_and_compared_by_value():
    class Transfer(BaseModel):
        amount: Decimal
        tags: set[str]
        notes: list[str] = Field(default_factory=list)
        nonce: UUID = Field(default_factory=uuid4)

    calls = [
        ToolCall("send", '{"amount": 1.000000000000000001, "tags": ["a", "b"]}'),
        ToolCall("send", '{"tags": ["b", "a"], "amount": "1.0000000000000000010", "notes": []}'),
        ToolCall("send", '{"tags": ["b", "a"], "amount": 1.000000000000000002}'),
    ]
    bot = Bot(":memory:", script(calls))
    swarm = bot.swarm()
    swarm.add_commit_action("send", agent="payments", params=Transfer, execute_action=bot.pay)
    async with swarm:
        await swarm.session("c").complete("go")
    assert bot.paid == [Decimal("1.000000000000000001"), Decimal("1.000000000000000002")]


async def test_replaying_an_interrupted_turn_still_settles_a_later_ones_action():
    async def lose_the_reply(params, ctx):
        raise TimeoutError

    bot = Bot(":memory:", script(RuntimeError("down"), pay()), needs_approval=True)
    async with bot.swarm(execute_action=lose_the_reply) as swarm:
        session = swarm.session("c")
        await session.complete("go", message_id="m1")
        await swarm.approve((await session.complete("go")).actions[0].id, by="ann")
        assert (await session.complete("go", message_id="m1")).status == "interrupted"
        assert "unknown" in outputs(await session.history())[-1]
        assert statuses(await session.resume()) == ["unknown"]


async def test_a_start_a_result_and_an_answer_are_each_synced_before_anyone_learns_of_them(
    tmp_path, monkeypatch
):
    write, steps = SqliteDatabase.write, []

    async def noted(db, work, *, sync=True):
        result = await write(db, work, sync=sync)
        steps.append("synced" if sync else "unsynced")
        return result

    bot = Bot(
        tmp_path / "chat.db",
        execute_action=lambda params, ctx: steps.append("action"),
        success_message=lambda params, ctx: steps.append("app told"),
    )
    async with bot.swarm() as swarm:
        monkeypatch.setattr(SqliteDatabase, "write", noted)
        assert statuses(await swarm.session("c").complete("pay 100")) == ["done"]
        assert steps == ["unsynced", "synced", "action", "synced", "app told", "synced"]
