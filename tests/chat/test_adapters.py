"""Both adapters, through their real SDKs, against a loopback server that plays back replies."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from remit.chat import (
    AnthropicModel,
    ChatAgent,
    Message,
    ModelError,
    OpenAIModel,
    OpenAIResponsesModel,
    Swarm,
    TextDelta,
    Usage,
)
from remit.protocol import ConfigError
from tests.chat.kit import Bot, Pay, statuses
from tests.chat.providers import sse
from tests.support.servers import free_port

KEY = "sk-secret-123"
HELLO = [Message("user", "hello")]


@pytest.fixture
async def server():
    state = SimpleNamespace(replies=[], requests=[], headers=[])

    async def answer(request):
        state.requests.append(await request.json())
        state.headers.append(request.headers)
        reply = state.replies.pop(0)
        return await reply(request) if callable(reply) else reply

    app = web.Application()
    app.add_routes(
        [web.post(f"/v1/{path}", answer) for path in ("chat/completions", "responses", "messages")]
    )
    async with TestServer(app) as running:
        state.url = str(running.make_url(""))
        yield state


@pytest.fixture
async def connect(server):
    models = []

    def make(provider, url=None, **options):
        url = url or server.url
        kind = {"openai": OpenAIModel, "responses": OpenAIResponsesModel, "anthropic": AnthropicModel}[
            provider
        ]
        url += "" if provider == "anthropic" else "/v1"
        models.append(kind("tiny", base_url=url, api_key=KEY, **options))
        return models[-1]

    yield make
    for model in models:
        await model.close()


each_api = pytest.mark.parametrize("provider", ["openai", "responses", "anthropic"])


def completion(content=None, calls=None, finish="stop"):
    message = {"role": "assistant", "content": content, "tool_calls": calls}
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    usage = {"prompt_tokens": 10, "completion_tokens": 3}
    return web.json_response({"model": "tiny-1", "choices": choices, "usage": usage})


def chunks(*deltas, finish="stop"):
    events = [{"model": "tiny-1", "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    end = {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
    usage = {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 3}}
    return sse(*events, *([end, usage] if finish else []))


def part(arguments, name=None, **more):
    return {"function": {"name": name, "arguments": arguments}, **more}


def claude(*blocks, stop="end_turn"):
    usage = {"input_tokens": 6, "cache_read_input_tokens": 4, "output_tokens": 1}
    events = [{"type": "message_start", "message": {"model": "tiny-1", "content": [], "usage": usage}}]
    for index, (block, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events += [{"type": "ping"}, {"type": "content_block_stop", "index": index}]
    end = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 3}}
    return sse(*events, *([end, {"type": "message_stop"}] if stop else []))


def text_block(*pieces):
    return {"type": "text", "text": ""}, *({"type": "text_delta", "text": piece} for piece in pieces)


def pay_block(*pieces, id="toolu_1"):
    deltas = ({"type": "input_json_delta", "partial_json": piece} for piece in pieces)
    return {"type": "tool_use", "id": id, "name": "pay", "input": {}}, *deltas


def response(*output, deltas=(), status="completed", reason=None):
    usage, details = {"input_tokens": 10, "output_tokens": 3}, reason and {"reason": reason}
    body = {
        "model": "tiny-1",
        "status": status,
        "output": output,
        "usage": usage,
        "incomplete_details": details,
    }
    events = ({"type": "response.output_text.delta", "output_index": 0, "delta": delta} for delta in deltas)
    return sse(*events, *([{"type": f"response.{status}", "response": body}] if status else []))


def said(text, kind="output_text"):
    return {"type": "message", "content": [{"type": kind, "refusal" if kind == "refusal" else "text": text}]}


def streamed(provider, *pieces, whole=True):
    if provider == "responses":
        return response(said("".join(pieces)), deltas=pieces, status="completed" if whole else None)
    if provider == "openai":
        return chunks(*({"content": piece} for piece in pieces), finish="stop" if whole else None)
    return claude(text_block(*pieces), stop="end_turn" if whole else None)


def refusal(status, message="no"):
    body = {"type": "error", "error": {"type": "some_error", "message": message}}
    return web.json_response(body, status=status, headers={"retry-after-ms": "1"})


async def converse(model, stream):
    bot = Bot(None)
    swarm = Swarm([ChatAgent("payments", model=model, prompt="You pay.")], store=":memory:")
    swarm.add_commit_action(
        "pay",
        agent="payments",
        description="Pay.",
        params=Pay,
        execute_action=bot.pay,
        success_message="Confirm",
    )
    async with swarm:
        session = swarm.session("c")
        *events, turn = [e async for e in session.stream("go")] if stream else [await session.complete("go")]
    return turn, bot.paid, [event.text for event in events if isinstance(event, TextDelta)]


async def test_openai_runs_a_whole_turn(server, connect):
    server.replies += [completion(calls=[part('{"amount": 5}', "pay", id="c1")]), completion("Done.")]
    turn, paid, _ = await converse(connect("openai", options={"temperature": 0}), stream=False)
    assert (turn.text, turn.usage, paid) == ("Done.", Usage(20, 6), [5])
    request = server.requests[1]
    call = {"id": "c1", "type": "function", "function": {"name": "pay", "arguments": '{"amount": 5}'}}
    assert request["messages"] == [
        {"role": "system", "content": "You pay."},
        {"role": "user", "content": "go"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "paid 5", "tool_call_id": "c1"},
        {"role": "user", "content": "Confirm"},
    ]
    function = {"name": "pay", "description": "Pay.", "parameters": Pay.model_json_schema()}
    assert request["tools"] == [{"type": "function", "function": function}]
    assert (request["model"], request["temperature"]) == ("tiny", 0)
    assert server.headers[1]["Authorization"] == f"Bearer {KEY}"


ONE, TWO, OPEN = '{"amount": 1}', '{"amount": 2}', '{"amount": '
STREAMED_CALLS = {
    "interleaved": [
        part(OPEN, "pay", index=0, id="a"),
        part(OPEN, "pay", index=1, id="b"),
        part("1}", index=0),
        part("2}", index=1),
    ],
    "no ids": [part(OPEN, "pay", index=0), part("1}", index=0), part(TWO, "pay", index=1)],
    "all at index 0": [part(ONE, "pay", index=0, id="a"), part(TWO, "pay", index=0, id="b")],
    "no ids or indexes": [part(OPEN, "pay"), part("1}"), part(TWO, "pay")],
    "name in each piece": [part(OPEN, "pay", index=0), part("1}", "pay", index=0), part(TWO, "pay", index=1)],
    "objects": [part({"amount": 1}, "pay", index=0, id=""), part({"amount": 2}, "pay", index=1, id="")],
}


@pytest.mark.parametrize("style", [*STREAMED_CALLS, "whole"])
async def test_openai_calls_are_read_however_a_server_sends_them(server, connect, style):
    if style == "whole":
        server.replies += [completion(calls=STREAMED_CALLS["objects"]), completion("Done.")]
    else:
        deltas = ({"tool_calls": [piece]} for piece in STREAMED_CALLS[style])
        server.replies += [chunks(*deltas, finish="tool_calls"), streamed("openai", "Do", "ne.")]
    turn, paid, pieces = await converse(connect("openai"), stream=style != "whole")
    assert (turn.text, turn.usage, paid) == ("Done.", Usage(20, 6), [1, 2])
    assert pieces == ([] if style == "whole" else ["Do", "ne."])
    _, _, reply, *results, _ = server.requests[1]["messages"]
    ids = [call["id"] for call in reply["tool_calls"]]
    assert ids == [result["tool_call_id"] for result in results] and len(set(ids) - {""}) == 2


@pytest.mark.parametrize("stream", [False, True])
async def test_anthropic_runs_a_whole_turn(server, connect, stream):
    thinking = (
        {"type": "thinking", "thinking": "", "signature": ""},
        {"type": "thinking_delta", "thinking": "Hm."},
        {"type": "signature_delta", "signature": "sig"},
    )
    first = claude(
        thinking, text_block("Paying."), pay_block(OPEN, "1}"), pay_block(TWO, id="t2"), stop="tool_use"
    )
    server.replies += [first, streamed("anthropic", "Do", "ne.")]
    turn, paid, pieces = await converse(connect("anthropic"), stream)
    assert (turn.text, turn.usage, paid) == ("Done.", Usage(20, 6), [1, 2])
    assert pieces == (["Paying.", "Do", "ne."] if stream else [])
    request = server.requests[1]
    assert [message["role"] for message in request["messages"]] == ["user", "assistant", "user"]
    assert request["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "Hm.", "signature": "sig"},
        {"type": "text", "text": "Paying."},
        {"type": "tool_use", "id": "toolu_1", "name": "pay", "input": {"amount": 1}},
        {"type": "tool_use", "id": "t2", "name": "pay", "input": {"amount": 2}},
    ]
    assert request["messages"][2]["content"] == [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "paid 1"},
        {"type": "tool_result", "tool_use_id": "t2", "content": "paid 2"},
        {"type": "text", "text": "Confirm"},
    ]
    assert (request["system"], request["tools"][0]["input_schema"]) == ("You pay.", Pay.model_json_schema())
    assert server.headers[1]["Authorization"] == f"Bearer {KEY}"


async def test_anthropic_is_sent_no_empty_block_and_a_user_s_turn_at_each_end(server, connect):
    server.replies.append(streamed("anthropic", "ok"))
    messages = [
        Message("assistant", "a"),
        Message("user", "b"),
        Message("assistant", " "),
        Message("assistant", "c"),
    ]
    await connect("anthropic").reply(messages, [])
    sent = [(m["role"], [block["text"] for block in m["content"]]) for m in server.requests[0]["messages"]]
    filler = ("user", ["(continue)"])
    assert sent == [filler, ("assistant", ["a"]), ("user", ["b"]), ("assistant", ["c"]), filler]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize("arguments", ['{"amount": 10', '{"amount": 10}'], ids=["raw", "mended"])
async def test_a_call_cut_off_by_the_token_limit_is_not_run(server, connect, provider, arguments):
    if provider == "openai":
        server.replies.append(chunks({"tool_calls": [part(arguments, "pay", index=0)]}, finish="length"))
    else:
        server.replies.append(claude(pay_block(arguments), stop="max_tokens"))
    server.replies.append(streamed(provider, "Sorry."))
    turn, paid, _ = await converse(connect(provider), stream=True)
    assert (turn.text, statuses(turn), paid) == ("Sorry.", ["invalid"], [])
    reply = server.requests[1]["messages"][-2]
    sent = json.loads(reply["tool_calls"][0]["function"]["arguments"]) if provider == "openai" else None
    assert (reply["content"][0]["input"] if sent is None else sent) == {}


@each_api
async def test_rate_limits_and_server_errors_are_retried(server, connect, provider):
    server.replies += [refusal(429), refusal(503), streamed(provider, "ok")]
    reply = await connect(provider).reply(HELLO, [], on_text=print)
    assert (reply.text, reply.model, reply.usage, len(server.requests)) == ("ok", "tiny-1", Usage(10, 3), 3)


async def stall(request):
    await asyncio.sleep(600)


async def stall_in_mid_stream(request):
    await web.StreamResponse(headers={"content-type": "text/event-stream"}).prepare(request)
    await asyncio.sleep(600)


async def drop_in_mid_stream(request):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    await response.write(b"data: {")
    request.transport.close()
    return response


FAILURES = {
    "rate limit": (lambda _: refusal(429), "model_rate_limited", "429"),
    "bad key": (lambda _: refusal(401, f"Incorrect key {KEY}"), "model_error", "Incorrect key"),
    "no answer": (lambda _: stall, "model_timeout", "in time"),
    "stalled stream": (lambda _: stall_in_mid_stream, "model_timeout", "in time"),
    "dropped stream": (lambda _: drop_in_mid_stream, "model_error", "dropped"),
    "unfinished stream": (
        lambda provider: streamed(provider, "Half", whole=False),
        "model_error",
        "broke off",
    ),
    "error event": (
        lambda _: sse({"type": "error", "message": "Overloaded", "error": {"message": "Overloaded"}}),
        "model_error",
        "Overloaded",
    ),
    "a web page": (lambda _: web.Response(text="<html>", content_type="text/html"), "model_error", "reply"),
}


@each_api
@pytest.mark.parametrize("failure", FAILURES)
async def test_a_failure_is_a_model_error_that_shows_no_secret(server, connect, provider, failure):
    reply, code, words = FAILURES[failure]
    server.replies.append(reply(provider))
    model = connect(provider, max_retries=0, timeout_s=0.2 if code == "model_timeout" else 60)
    with pytest.raises(ModelError, match=words) as caught:
        await model.reply(HELLO, [], on_text=print)
    assert (
        caught.value.code == code and KEY not in caught.value.message and "127.0" not in caught.value.message
    )


@pytest.mark.parametrize("body", [{}, {"choices": []}, {"choices": [{"message": {"content": [1]}}]}, "text"])
async def test_openai_names_a_malformed_reply(server, connect, body):
    server.replies.append(web.json_response(body))
    with pytest.raises(ModelError, match="malformed"):
        await connect("openai").reply(HELLO, [])


@each_api
async def test_a_server_that_is_down_is_reported_as_unreachable(connect, provider):
    with pytest.raises(ModelError, match="cannot be reached"):
        await connect(provider, f"http://127.0.0.1:{free_port()}", max_retries=0).reply(HELLO, [])


@pytest.mark.parametrize("kind", [OpenAIModel, AnthropicModel])
def test_a_missing_key_is_named(kind, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(ConfigError, match="_API_KEY"):
        kind("tiny")


TWO_CALLS = {"tool_calls": [part(ONE, "pay", index=0), part(TWO, "pay", index=1)]}
CALL_ITEM = {"type": "function_call", "name": "pay", "arguments": ONE, "call_id": "c1"}
THINKING = ({"type": "thinking", "thinking": "Hm", "signature": ""},)
NO_ANSWER = {
    "refusal": ("openai", lambda: chunks({"refusal": "I cannot."}), "model_refused"),
    "filter": ("openai", lambda: chunks(TWO_CALLS, finish="content_filter"), "model_refused"),
    "Gemini's filter": (
        "openai",
        lambda: chunks(finish="content_filter: PROHIBITED_CONTENT"),
        "model_refused",
    ),
    "length": ("openai", lambda: chunks({"reasoning": "Hm"}, finish="length"), "model_cut_off"),
    "Mistral's length": ("openai", lambda: chunks(finish="model_length"), "model_cut_off"),
    "a fault": ("openai", lambda: chunks(TWO_CALLS, finish="error"), "model_error"),
    "Claude's refusal": (
        "anthropic",
        lambda: claude(pay_block(ONE), pay_block(TWO), stop="refusal"),
        "model_refused",
    ),
    "only thinking": ("anthropic", lambda: claude(THINKING, stop="max_tokens"), "model_cut_off"),
    "full context": ("anthropic", lambda: claude(stop="model_context_window_exceeded"), "model_cut_off"),
    "off schema": (
        "anthropic",
        lambda: claude(pay_block(ONE), stop="schema_enforcement_failed"),
        "model_error",
    ),
    "refusal item": ("responses", lambda: response(said("I cannot.", "refusal")), "model_refused"),
    "filtered item": (
        "responses",
        lambda: response(CALL_ITEM, status="incomplete", reason="content_filter"),
        "model_refused",
    ),
    "incomplete": (
        "responses",
        lambda: response(status="incomplete", reason="max_output_tokens"),
        "model_cut_off",
    ),
    "failed": ("responses", lambda: response(CALL_ITEM, status="failed"), "model_error"),
}


@pytest.mark.parametrize("case", NO_ANSWER)
async def test_a_reply_that_is_no_answer_says_so_and_runs_nothing(server, connect, case):
    provider, reply, code = NO_ANSWER[case]
    server.replies.append(reply())
    turn, paid, _ = await converse(connect(provider), stream=True)
    assert (turn.status, turn.error_code, paid) == ("error", code, [])
    assert turn.text == ("I cannot." if case.startswith("refusal") else "") and turn.text in turn.error


async def test_an_answer_that_was_cut_short_is_kept_and_marked(server, connect):
    server.replies.append(completion("Half an", finish="length"))
    turn, _, _ = await converse(connect("openai"), stream=False)
    assert (turn.status, turn.text, turn.error_code) == ("completed", "Half an", "model_cut_off")


async def test_responses_does_not_run_a_call_that_was_cut_off(server, connect):
    server.replies += [response(CALL_ITEM, status="incomplete"), streamed("responses", "Sorry.")]
    turn, paid, pieces = await converse(connect("responses"), stream=True)
    assert (turn.text, pieces, statuses(turn), paid) == ("Sorry.", ["Sorry."], ["invalid"], [])


async def test_an_error_inside_a_successful_answer_is_shown_without_the_key(server, connect):
    server.replies.append(web.json_response({"error": {"message": f"No credit on {KEY}"}}))
    with pytest.raises(ModelError, match=r"No credit on \*\*\*"):
        await connect("openai").reply(HELLO, [])


async def test_reasoning_that_cannot_be_stored_is_dropped(server, connect):
    server.replies.append(chunks({"reasoning_content": "\ud83d", "content": "ok"}))
    assert (await converse(connect("openai"), stream=True))[0].text == "ok"
