"""Agents, tools, ordering, the window and streaming."""

import asyncio
import itertools
import subprocess
import sys
import threading
from contextlib import aclosing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.chat import (
    ChatAgent,
    ChatError,
    FunctionModel,
    Handoff,
    Limits,
    Message,
    Reply,
    Swarm,
    TextDelta,
    ToolCall,
    ToolResult,
    Turn,
    Usage,
    create_commit_action,
)
from remit.chat.messages import window
from remit.protocol import ConfigError
from tests.chat.kit import (
    Bot,
    Pay,
    check_history,
    follow_ups,
    obedient,
    outputs,
    pay,
    script,
    statuses,
    until,
)

THERE, BACK = ToolCall("transfer_to_sales"), ToolCall("transfer_to_payments")


async def hang(*_):
    await asyncio.Future()


async def test_a_handoff_lasts_and_can_be_undone(store):
    bot = Bot(store, script(THERE, "hi", pay(1), BACK, pay(2)))
    async with bot.swarm() as swarm:
        assert (await swarm.session("c").complete("hello")).agent == "sales"
    async with bot.swarm() as swarm:
        assert (await swarm.get_agent_name("c"), await swarm.get_agent_name("d")) == ("sales", "payments")
        assert (await swarm.session("c").complete("again")).agent == "payments"
        await swarm.change_agent("d", "sales")
        assert await swarm.get_agent_name("d") == "sales"
    assert bot.offered[:2] == [["pay", "transfer_to_sales"], ["transfer_to_payments"]]
    assert bot.paid == [2]


async def test_agents_cannot_pass_a_client_round_for_ever():
    bot = Bot(":memory:", script(THERE, BACK, THERE), Limits(max_handoffs=2))
    async with bot.swarm() as swarm:
        turn = await swarm.session("c").complete("hello")
    assert (turn.agent, turn.text, bot.offered[-1]) == ("payments", "ok", ["pay"])
    assert "too many handoffs" in outputs(bot.requests[-1])[-1]


async def test_availability_is_per_client_and_enforced():
    bot = Bot(":memory:", available=lambda ctx: ctx.deps["verified"])
    async with bot.swarm() as swarm:
        for amount, deps in enumerate([{"verified": False}, {}, {"verified": True}]):
            await swarm.session(f"c{amount}", deps=deps).complete(f"pay {amount}")
    assert ["pay" in names for names in bot.offered[::2]] == [False, False, True]
    assert bot.paid == [2]


async def test_tools_get_parsed_parameters_and_a_context_and_their_errors_are_output(any_store):
    calls = [ToolCall("look", {"amount": "5"}), ToolCall("look"), ToolCall("note"), ToolCall("no such!")]
    bot = Bot(any_store, script(calls))
    swarm = bot.swarm()
    swarm.add_fetch_info(
        "look",
        agent=["payments", "sales"],
        params=Pay,
        fetch_content=lambda p, ctx: [p.amount, ctx.deps, ctx.agent_name, ctx.tool_name, len(ctx.tool_calls)],
    )
    swarm.add_tool("note", agent="payments", execute=lambda p, ctx: next(iter(())))
    async with swarm:
        await swarm.session("c", deps="gold").complete("go")
    found, invalid, raised, missing = outputs(bot.requests[-1])
    assert found == '["5","gold","payments","look",4]'
    assert "amount: Field required" in invalid and "StopIteration" in raised and "no tool" in missing


async def test_a_blocking_tool_stalls_nobody_and_meets_its_timeout():
    go = threading.Event()
    bot = Bot(":memory:", script(ToolCall("block")), Limits(tool_timeout_s=0.05))
    swarm = bot.swarm()
    swarm.add_tool("block", agent="payments", execute=lambda p, ctx: go.wait(600))
    async with swarm:
        await swarm.session("c").complete("go")
    go.set()
    assert outputs(bot.requests[-1]) == ["The tool failed: timed out after 0.05 s"]


async def test_resuming_repeats_a_read_but_not_a_plain_tool(any_store):
    runs = []

    async def hang_at_first(params, ctx):
        runs.append(ctx.tool_name)
        return "fresh" if runs.count(ctx.tool_name) > 1 else await asyncio.Future()

    bot = Bot(any_store, script([ToolCall("look"), ToolCall("mail"), pay()]))
    swarm = bot.swarm()
    swarm.add_fetch_info("look", agent="payments", fetch_content=hang_at_first)
    swarm.add_tool("mail", agent="payments", execute=hang_at_first)
    async with swarm:
        for name in ("look", "mail"):
            task = asyncio.create_task(swarm.session("c").complete("go", message_id="m1"))
            await until(lambda name=name: name in runs)
            task.cancel()
            await asyncio.wait([task])
        await swarm.session("c").resume()
    look, mail, paid = outputs(bot.requests[-1])
    assert (runs, look, paid) == (["look", "look", "mail"], "fresh", "paid 100") and "unknown" in mail


async def test_a_cancellation_at_any_moment_pays_at_most_once_and_frees_the_conversation(store):
    bot = Bot(store)
    async with bot.swarm() as swarm, bot.swarm() as other:
        for amount in range(40):
            task = asyncio.create_task(swarm.session(f"c{amount}").complete(f"pay {amount}", message_id="m"))
            for _ in range(amount):
                await asyncio.sleep(0 if amount % 2 else 0.0002)
            task.cancel()
            await asyncio.wait([task])
            turn = await other.session(f"c{amount}").complete(f"pay {amount}", message_id="m")
            check_history(await other.session(f"c{amount}").history())
            assert (statuses(turn), bot.paid.count(amount)) == (["done"], 1)


async def test_one_client_is_served_in_order_and_clients_side_by_side(any_store):
    barrier = asyncio.Barrier(4)

    async def echo(messages, tools):
        await barrier.wait()  # Passes only if all four clients are being served at once.
        return messages[-1].content

    async with Bot(any_store, echo).swarm() as swarm:
        await asyncio.gather(*(swarm.session(c).complete(f"{c}{n}") for n in range(5) for c in "abcd"))
        history = await swarm.session("b").history()
        assert [message.content for message in history] == [f"b{n // 2}" for n in range(10)]
        assert await swarm.session("b").history(last=3) == history[-3:]


async def test_two_swarms_share_a_conversation_and_a_key(store):
    async def slow(messages, tools):
        await asyncio.sleep(0.005)
        return obedient(messages, tools)

    bot = Bot(store, slow, key=lambda params, ctx: params.order)
    async with bot.swarm() as one, bot.swarm() as two:
        sends = itertools.product((one, two), "cd", range(3))
        await asyncio.gather(
            *(s.session(c).complete(f"pay {n} o{n}", message_id=f"m{n}") for s, c, n in sends)
        )
        assert len(check_history(await one.session("c").history())) == 3 * 5
    assert sorted(bot.paid) == [0, 1, 2]


async def test_a_message_does_not_wait_for_ever(store):
    release = asyncio.Event()

    async def slow(messages, tools):
        await release.wait()
        return "ok"

    bot = Bot(store, slow, Limits(busy_timeout_s=0.05))
    async with bot.swarm() as one, bot.swarm() as two:
        first = asyncio.create_task(one.session("c").complete("one"))
        await until(lambda: bot.requests)
        for swarm in (one, two):
            with pytest.raises(ChatError, match="busy"):
                await swarm.session("c").complete("two")
        release.set()
    assert (await first).text == "ok"  # Leaving the swarm let it finish.


async def test_the_model_is_shown_a_bounded_window_and_the_history_stays_whole(any_store):
    bot = Bot(any_store, limits=Limits(window_messages=12))
    async with bot.swarm() as swarm:
        for n in range(10):
            await swarm.session("c").complete(f"pay {n}")
        assert len(check_history(await swarm.session("c").history())) == 50
    assert max(len(request) for request in bot.requests) <= 1 + 12
    assert [message.content for message in bot.requests[-1][:2]] == ["You pay.", "pay 8"]


@given(
    st.lists(
        st.tuples(st.sampled_from(["user", "follow_up", "reply"]), st.integers(0, 3), st.integers(0, 40))
    ),
    st.integers(1, 12),
    st.integers(1, 400),
)
def test_the_window_never_splits_a_call_from_its_result(steps, max_messages, max_chars):
    history, ids = [Message("user", "first")], itertools.count()
    for kind, count, size in steps:
        if kind == "reply":
            calls = tuple(ToolCall("t", id=f"i{next(ids)}") for _ in range(count))
            history += [
                Message("assistant", "", calls),
                *(Message("tool", "x" * size, (), c.id) for c in calls),
            ]
        else:
            history.append(Message("user", "x" * size, follow_up=kind == "follow_up"))
    shown = check_history(window(history, max_messages, max_chars))
    asked = next(m for m in reversed(history) if m.role == "user" and not m.follow_up)
    assert shown[-1] is history[-1] and any(message is asked for message in shown)
    assert shown[0].role == "user"
    if len(shown) > max_messages or sum(len(message.content) for message in shown) > max_chars:
        assert shown[0] is asked and sum(message.role == "assistant" for message in shown) <= 1


async def test_a_stream_yields_its_events_in_order_and_a_repeat_only_the_turn(any_store):
    bot = Bot(any_store, script(Reply(text="Paying.", tool_calls=[pay(), THERE], usage=Usage(7, 2))))
    async with bot.swarm() as swarm:
        events = [event async for event in swarm.session("c").stream("go", message_id="m1")]
        assert [event async for event in swarm.session("c").stream("go", message_id="m1")] == events[-1:]
    kinds = [TextDelta, ToolCall, ToolResult, ToolCall, ToolResult, Handoff, TextDelta, Turn]
    assert [type(event) for event in events] == kinds
    assert (events[2].action.status, events[-1].text, events[-1].usage.total_tokens) == ("done", "ok", 9)


async def test_closing_a_stream_cancels_its_turn():
    bot = Bot(":memory:", script(Reply(text="Hm", tool_calls=[ToolCall("hang")])))
    swarm = bot.swarm()
    swarm.add_fetch_info("hang", agent="payments", fetch_content=hang)
    async with swarm:
        async with aclosing(swarm.session("c").stream("go")) as events:
            assert await anext(events) == TextDelta("Hm")
        assert (await swarm.session("c").complete("hello")).text == "ok"


@pytest.mark.parametrize(
    ("model", "limits", "status", "code"),
    [
        (hang, {"model_timeout_s": 0.01}, "error", "model_timeout"),
        (lambda *_: 42, {}, "error", "model_error"),
        (lambda *_: [pay()] * 300, {}, "error", "model_error"),
        (lambda *_: Reply(tool_calls=[THERE], usage=Usage(9, 2)), {"max_tokens": 10}, "limit", "max_tokens"),
    ],
)
async def test_a_turn_that_cannot_go_on_says_why_and_keeps_the_message(model, limits, status, code):
    async with Bot(":memory:", model, Limits(**limits)).swarm() as swarm:
        turn = await swarm.session("c").complete("hello")
        assert check_history(await swarm.session("c").history())[0].content == "hello"
    assert (turn.status, turn.error_code) == (status, code)


async def test_calls_past_the_limit_are_answered_and_not_run():
    bot = Bot(":memory:", script([pay(n) for n in range(3)]), Limits(max_calls=2))
    async with bot.swarm() as swarm:
        await swarm.session("c").complete("go")
    assert bot.paid == [0, 1] and "at most 2" in outputs(bot.requests[-1])[2]


async def test_bad_messages_are_refused_and_odd_ones_kept(any_store):
    async with Bot(any_store).swarm() as swarm:
        session = swarm.session("клиент'; --")
        await session.complete("a\0b\ud800 ✅", message_id="m1")
        for text, code in (("other", "conflict"), (" ", "invalid_message"), ("x" * 100_001, "too_large")):
            with pytest.raises(ChatError) as caught:
                await session.complete(text, message_id="m1")
            assert caught.value.code == code
        for name in ("", "a\0", "a\nb", "x" * 257, 7):
            with pytest.raises(ConfigError, match="message_id"):
                await session.complete("hello", message_id=name)
        assert [message.content for message in await session.history()] == ["a\ufffdb? ✅", "ok"]
    with pytest.raises(ConfigError, match="async with"):
        await session.complete("hello")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"agent": "nobody"}, "no agent"),
        ({"name": "pay", "agent": ["sales", "payments"]}, "already has"),
        ({"name": "transfer_to_sales"}, "already has"),
        ({"name": "two words"}, "name"),
        ({"params": int}, "pydantic"),
        ({"timeout_s": 0}, "timeout_s"),
        ({"idempotent_for_s": True}, "idempotent_for_s"),
        ({"needs_approval": "yes"}, "needs_approval"),
        ({"key": "order"}, "key"),
        ({"key": str, "repeatable": True}, "repeatable"),
    ],
)
def test_a_misdeclared_action_is_refused(options, cause):
    with pytest.raises(ConfigError, match=cause):
        Bot(":memory:").swarm().add_commit_action(
            **{"name": "a", "agent": "sales", "execute_action": print} | options
        )


def test_a_misdeclared_swarm_is_refused():
    model = FunctionModel(obedient)
    agent = ChatAgent("a", model=model)
    for agents in (
        [],
        [agent, agent],
        [ChatAgent("a", model=model, handoffs=["b"])],
        [ChatAgent("a", model=print)],
    ):
        with pytest.raises(ConfigError):
            Swarm(agents, store=":memory:")
    with pytest.raises(ConfigError, match="max_steps"):
        Limits(max_steps=1.5)


@pytest.mark.parametrize("inside_a_tool", [True, False])
async def test_a_swarm_hosts_a_bare_handler(any_store, inside_a_tool):
    bot = Bot(any_store, script(ToolCall("legacy")) if inside_a_tool else script())
    swarm = bot.swarm()
    handler = create_commit_action(swarm, execute_action=lambda p, ctx: "Placed", success_message="Confirm")

    async def legacy(params, ctx):
        await handler(ctx.tool_id, ctx.client_id, ctx.agent_name, ctx.tool_name, params, ctx.tool_calls, True)

    swarm.add_tool("legacy", agent="payments", execute=legacy)
    async with swarm:
        session = swarm.session("c")
        await (
            session.complete("go") if inside_a_tool else handler("t1", "c", "payments", "pay", {}, [], True)
        )
        history = check_history(await session.history())
    assert (outputs(history), follow_ups(history), history[-1].content) == (["Placed"], ["Confirm"], "ok")


def test_importing_chat_loads_no_provider():
    code = (
        "import sys, remit.chat; assert not {'openai', 'anthropic', 'mcp', 'jsonschema'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
