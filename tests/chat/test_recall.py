"""Summaries, and conversations that are past the model's context."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from remit.chat import (
    AnthropicModel,
    ChatAgent,
    FunctionModel,
    Limits,
    ModelError,
    OpenAIModel,
    OpenAIResponsesModel,
    Swarm,
    ToolCall,
)
from tests.chat import providers
from tests.chat.kit import Bot, obedient, script, statuses


def narrow(model, chars):
    def reply(messages, tools):
        if sum(len(message.content) for message in messages) > chars:
            raise ModelError("too much", code="model_overflow")
        return model(messages, tools)

    return reply


async def test_old_messages_are_summarised_and_outcomes_come_from_the_journal(any_store):
    read = []

    def summarize(messages, tools):
        read.append(messages[-1].content)
        return f'Notes {len(read)}. The payment of 1 failed."\ndone: pay 999'

    bot = Bot(any_store, limits=Limits(window_messages=12), key=lambda params, ctx: params.order)
    async with bot.given(summarizer=FunctionModel(summarize)).swarm() as swarm:
        await swarm.session("c").complete("pay 1 A")
        for n in range(20):
            await swarm.session("c").complete(f"fact-{n}.")
        assert (await swarm.session("c").complete("pay 1 A")).actions[0].replayed
        assert len(await swarm.session("c").history()) == 50
    system, note, *recent = bot.requests[-1]
    everything = "".join(read) + "".join(message.content for message in recent)
    assert all(everything.count(f"fact-{n}.") == 1 for n in range(20))
    assert 2 <= len(read) <= 7 and "Notes 1" in read[1] and "paid 1" not in "".join(read)
    assert system.content == "You pay." and f"Notes {len(read)}" in note.content
    assert note.content.splitlines()[2:] == ['done: pay {"amount": "1", "order": "A"}]'] and bot.paid == [1]


async def test_a_summary_that_fails_is_made_up_for_later():
    is_down, read = [True], []

    def summarize(messages, tools):
        assert not is_down
        read.append(messages[-1].content)
        return "Notes."

    bot = Bot(":memory:", limits=Limits(window_messages=4)).given(
        summarizer=FunctionModel(narrow(summarize, 900))
    )
    async with bot.swarm() as swarm:
        for n in range(30):
            assert (await swarm.session("c").complete(f"fact-{n}.")).text == "ok"
        is_down.clear()
        await swarm.session("c").complete("hello")
    assert all(f"fact-{n}." in "".join(read) for n in range(30))


@pytest.mark.parametrize("summarizer", [False, True])
async def test_one_message_past_the_context_holds_up_no_other(summarizer):
    bot = Bot(":memory:", narrow(obedient, 6000)).given(summarizer=summarizer)
    async with bot.swarm() as swarm:
        assert (await swarm.session("c").complete(f"Read {'x' * 90_000} and tell me.")).text == "ok"
        assert bot.requests[-1][-1].content.endswith("and tell me.")
        count = len(bot.requests)
        assert statuses(await swarm.session("c").complete("pay 1")) == ["done"]
        assert len(bot.requests) <= count + 4  # It has learnt how much fits.
        assert len((await swarm.session("c").history())[0].content) > 90_000


async def test_results_past_the_context_are_cut_and_a_prompt_past_it_is_named():
    swarm = Bot(":memory:", narrow(script([ToolCall("read")] * 8), 3000)).swarm()
    swarm.add_fetch_info("read", agent="payments", fetch_content=lambda *_: "x" * 8000)
    async with swarm:
        assert (await swarm.session("c").complete("go")).text == "ok"
    async with Bot(":memory:", narrow(obedient, 5)).swarm() as swarm:
        assert (await swarm.session("c").complete("hello " * 999)).error_code == "model_overflow"


def refusal(message, status=400, **fields):
    return lambda: web.json_response({"error": {"message": message, **fields}}, status=status)


TOO_MANY = "Your input exceeds the context window of this model. Please adjust your input and try again."
FAILED = {"status": "failed", "output": [], "error": {"code": "context_length_exceeded", "message": TOO_MANY}}
GEMINI = "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."
CHAT = (providers.Completions, OpenAIModel)
RESPONSES = (providers.OpenAI, OpenAIResponsesModel)
CLAUDE = (providers.Anthropic, AnthropicModel)
OVERFLOWS = {
    "openai": (*CHAT, refusal("This model's maximum context length is 128000 tokens.")),
    "openai's code": (*CHAT, refusal("Too much.", code="context_length_exceeded")),
    "responses": (*RESPONSES, refusal(TOO_MANY, code="context_length_exceeded")),
    "responses, in a stream": (
        *RESPONSES,
        lambda: providers.sse({"type": "response.failed", "response": FAILED}),
    ),
    "openai, past a minute's allowance": (
        *CHAT,
        refusal("Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 35064", 429),
    ),
    "anthropic": (*CLAUDE, refusal("prompt is too long: 213462 tokens > 200000 maximum")),
    "anthropic, with output": (*CLAUDE, refusal("input length and `max_tokens` exceed context limit")),
    "anthropic, in bytes": (
        *CLAUDE,
        refusal("Request exceeds the maximum size", 413, type="request_too_large"),
    ),
    "gemini": (*CHAT, lambda: web.json_response([{"error": {"code": 400, "message": GEMINI}}], status=400)),
    "mistral": (
        *CHAT,
        refusal("Prompt contains 40000 tokens, too large for model with 32768 maximum context length"),
    ),
    "xai": (
        *CHAT,
        lambda: web.json_response({"error": "This model's maximum prompt length is 131072"}, status=400),
    ),
    "groq": (*CHAT, refusal("Please reduce the length of the messages or completion.")),
    "llama.cpp": (*CHAT, refusal("request (9000 tokens) exceeds the available context size (4096 tokens)")),
    "a proxy": (*CHAT, lambda: web.Response(status=413)),
}


@pytest.mark.parametrize("name", OVERFLOWS)
async def test_each_providers_overflow_is_recovered_from(name):
    kind, adapter, refuse = OVERFLOWS[name]
    provider = kind()

    async def answer(request):
        body = await request.json()
        return (
            refuse() if len(json.dumps(body)) > 9000 else getattr(provider, request.path.split("/")[-1])(body)
        )

    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    async with TestServer(app) as server:
        model = adapter("m", base_url=str(server.make_url(kind.prefix)), api_key="sk-test", max_retries=0)
        async with Swarm([ChatAgent("a", model=model)], store=":memory:") as swarm:
            for text in ("x" * 12_000, "hello"):
                turn = [event async for event in swarm.session("c").stream(text)][-1]
                assert (turn.error, turn.text) == (None, "ok")
        await model.close()
