"""Streams that outlive their readers, in Python and as AG-UI events over a real socket."""

import asyncio
from contextlib import aclosing

import aiohttp
import pytest
from ag_ui.core import Event as UiEvent
from fastapi import FastAPI
from pydantic import TypeAdapter

from remit.chat import ChatError, Limits, Reply, Snapshot, TextDelta, ToolCall, ToolResult, Turn, ag_ui
from tests.chat.kit import Bot, pay, script, serving, statuses, until

read_event = TypeAdapter(UiEvent).validate_json


def slow_bank(store=":memory:", **limits):
    async def execute(params, ctx):
        bot.paid.append(params.amount)
        await bot.release.wait()
        return "secret receipt"

    model = script(Reply(text="Paying.", tool_calls=[pay()]))
    bot = Bot(store, model, Limits(poll_s=0.02, **limits), execute_action=execute)
    bot.release = asyncio.Event()
    return bot


async def leave_in_mid_payment(bot, events):
    async with aclosing(events):
        await anext(events)
        await until(lambda: bot.paid)


@pytest.mark.parametrize("message_id", [None, "m1"])
async def test_a_turn_ends_after_its_reader_has_left(message_id):
    bot = slow_bank()
    async with bot.swarm() as swarm:
        await leave_in_mid_payment(bot, swarm.session("c").stream("go", message_id=message_id))
        bot.release.set()
        assert await swarm.session("c").resume() is None
        assert (await swarm.session("c").history())[-1].content == "ok" and await swarm.pending() == []


async def test_a_stream_is_joined_here_and_replayed_elsewhere(tmp_path):
    async def read(swarm, text="go", id="m1"):
        return [event async for event in swarm.session("c").stream(text, message_id=id)]

    bot = slow_bank(str(tmp_path / "chat.db"), max_streams=1)
    async with bot.swarm() as swarm, bot.swarm() as other:
        await leave_in_mid_payment(bot, swarm.session("c").stream("go", message_id="m1"))
        readers = asyncio.gather(read(swarm), read(other))
        for text, id, why in (("other", "m1", "another text"), ("go", "m2", "too many")):
            with pytest.raises(ChatError, match=why):
                await read(swarm, text, id)
        bot.release.set()
        here, elsewhere = await readers
        ids = [message.id for message in await swarm.session("c").history()]
    assert [type(event) for event in here] == [TextDelta, ToolCall, ToolResult, TextDelta, Turn]
    assert [here[n].message_id for n in (0, 2, 3)] == [ids[1], ids[2], ids[-1]]
    assert elsewhere == here[-1:] and statuses(here[-1]) == ["done"] and bot.paid == [100]


async def test_cancelling_a_stream_in_mid_payment_leaves_the_outcome_unknown():
    bot = slow_bank()
    async with bot.swarm() as swarm:
        await leave_in_mid_payment(bot, swarm.session("c").stream("go", message_id="m1"))
        await swarm.session("c").cancel()
        assert [entry.status for entry in await swarm.pending()] == ["unknown"]


async def test_a_cancelled_turn_does_not_carry_on_by_itself():
    bot = slow_bank().given(auto_resume=True)
    bot.model, bot.limits = script([pay(1), ToolCall("note")]), Limits(poll_s=0.005)
    swarm, notes = bot.swarm(), []
    swarm.add_tool("note", agent="payments", execute=lambda *_: notes.append(1))
    async with swarm:
        await leave_in_mid_payment(bot, swarm.session("c").stream("go", message_id="m1"))
        await swarm.session("c").cancel()
        await asyncio.sleep(0.2)
        assert (notes, (await swarm.session("c").snapshot()).unfinished) == ([], "m1")
        assert (await swarm.session("c").resume()).status == "unknown" and notes == [1]


async def test_a_follower_gets_the_rest_of_a_turn_and_another_processs_reply(store):
    bot = slow_bank(store)
    async with bot.swarm() as swarm, bot.swarm() as other, aclosing(swarm.session("c").follow()) as changes:
        await leave_in_mid_payment(bot, swarm.session("c").stream("go", message_id="m1"))
        assert (await anext(changes)).unfinished == "m1"
        asyncio.get_running_loop().call_later(0.2, bot.release.set)
        seen = []
        while not isinstance(change := await anext(changes), Snapshot) or change.unfinished:
            seen.append(change)
        assert TextDelta("Paying.") not in seen and change.messages[-1].content == "ok"
        await other.session("c").add("Hello.", by="sam")
        assert (await anext(changes)).messages[-1].by == "sam"


def run_input(content, id="m1"):
    return {"threadId": "t", "runId": "r", "messages": [{"id": id, "role": "user", "content": content}]}


async def events_of(request):
    async with request as response:
        return [read_event(line[6:]) for line in (await response.text()).split("\n") if line[:6] == "data: "]


async def test_a_browser_leaves_in_mid_payment_and_reads_the_run_again():
    bot, app = slow_bank(), FastAPI()
    swarm = bot.swarm()
    app.include_router(ag_ui.router(lambda: swarm.session("c"), follow_for_s=0.05), prefix="/chat")
    app.include_router(ag_ui.router(lambda: swarm.session("c"), ag_ui.View(tools=True)), prefix="/all")
    async with swarm, serving(app) as url, aiohttp.ClientSession(url) as http:
        gone = await http.post("/chat", json=run_input("go"))
        await until(lambda: bot.paid)
        gone.close()
        joined = await http.post("/all", json=run_input("go"))
        await joined.content.readuntil(b"TOOL_CALL_END")
        await joined.content.readline()
        bot.release.set()
        events = await events_of(joined)
        assert [event.type.value for event in events] == [
            *("TOOL_CALL_RESULT", "CUSTOM", "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END"),
            *("MESSAGES_SNAPSHOT", "CUSTOM", "RUN_FINISHED"),
        ]
        assert events[-1].result == {"status": "completed", "actions": [{"name": "pay", "status": "done"}]}

        followed = await events_of(http.get("/chat"))
        assert [message.content for message in followed[1].messages] == ["go", "Paying.", "ok"]
        assert followed[-1].type.value == "RUN_FINISHED" and "secret" not in repr(followed)

        await swarm.ban("c")
        for content, code in (("hello", "banned"), (" ", "invalid_message")):
            assert (await events_of(http.post("/chat", json=run_input(content, "m2"))))[-1].code == code
        assert (await events_of(http.post("/chat", json=run_input("hi", ""))))[-1].code == "invalid_message"
    assert bot.paid == [100]
