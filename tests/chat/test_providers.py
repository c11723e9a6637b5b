"""Whole conversations, through the real SDKs, against a stand-in for each provider's rules."""

import json
import sqlite3
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

import pytest

from remit.actions.models import open_model
from remit.chat import (
    AnthropicModel,
    ChatAgent,
    Limits,
    Message,
    ModelError,
    OpenAIModel,
    OpenAIResponsesModel,
    Swarm,
    ToolCall,
)
from remit.protocol import ConfigError
from remit.wallet.config import read_config
from tests.chat import providers
from tests.chat.kit import Bot, Pay, statuses

# A stand-in, its adapter, a model's name, and how many refusals it takes to learn the server's quirks.
SERVICES = {
    "openai": (providers.Completions, OpenAIModel, "gpt-4.1", 0),
    "responses": (providers.OpenAI, OpenAIResponsesModel, "gpt-5.6", 0),
    "sent to responses": (providers.OpenAI, OpenAIModel, "gpt-5.6", 1),
    "anthropic": (providers.Anthropic, AnthropicModel, "claude", 0),
    "gemini": (providers.Gemini, OpenAIModel, "gemini-3-pro", 0),
    "gemini by another name": (providers.Gemini, OpenAIModel, "tiny", 1),
    "deepseek": (providers.DeepSeek, OpenAIModel, "deepseek-v4-pro", 1),
    "mistral": (providers.Mistral, OpenAIModel, "magistral-medium", 1),
    "mistral by another name": (providers.Mistral, OpenAIModel, "tiny", 3),
    "openrouter": (providers.OpenRouter, OpenAIModel, "anthropic/claude", 0),
    "vllm": (providers.Vllm, OpenAIModel, "gemma", 1),
    "ollama": (providers.Ollama, OpenAIModel, "qwen3", 0),
}


@asynccontextmanager
async def service(name, **options):
    provider, adapter, model_name, _ = SERVICES[name]
    async with provider().serving() as server:
        model = adapter(model_name, base_url=server.url, api_key="sk-test", max_retries=0, **options)
        try:
            yield server, model
        finally:
            await model.close()


def swarm_of(model, bot, **limits):
    agents = [
        ChatAgent("support", model=model, prompt="You pay.", handoffs=["sales"]),
        ChatAgent("sales", model=model, prompt="You sell."),
    ]
    swarm = Swarm(agents, store=bot.store, limits=Limits(**limits))
    swarm.add_commit_action(
        "pay",
        agent=["support", "sales"],
        params=Pay,
        execute_action=bot.pay,
        needs_approval=lambda params, ctx: params.amount > 50,
        success_message=lambda params, ctx: "Confirm it" if params.amount % 2 else "",
    )
    return swarm


async def say(session, text, stream=False):
    turn = [event async for event in session.stream(text)][-1] if stream else await session.complete(text)
    assert (turn.error, turn.text) == (None, "ok")
    return turn


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("name", SERVICES)
async def test_a_chat_outlasts_an_approval_a_handoff_and_a_sliding_window(name, stream):
    bot = Bot(":memory:")
    async with service(name) as (server, model), swarm_of(model, bot, window_messages=16) as swarm:
        session = swarm.session("ann")
        assert statuses(await say(session, "pay 1 2", stream)) == ["done", "done"]
        await swarm.approve((await say(session, "pay 100", stream)).actions[0].id, by="bob")
        assert (await session.resume()).status == "completed"
        assert (await say(session, "transfer", stream)).agent == "sales"
        await say(session, "pay 3", stream)
        assert (await swarm.execute_force("", "ann")).status == "completed"
        await say(session, "pay 4", stream)
    assert bot.paid == [1, 2, 100, 3, 4]
    assert len(server.refusals) <= SERVICES[name][3], server.refusals


@pytest.mark.parametrize(
    ("name", "field"),
    [("anthropic", "thinking"), ("openrouter", "reasoning.text"), ("responses", "reasoning")],
)
async def test_reasoning_goes_back_while_it_is_valid_even_after_a_restart(name, field, tmp_path):
    bot = Bot(str(tmp_path / "chat.db"))
    async with service(name) as (server, model):
        for text in ("pay 1", "pay 2"):
            async with swarm_of(model, bot) as swarm:
                await say(swarm.session("ann"), text)
    assert json.dumps(server.requests[-1]).count(f'"type": "{field}"') == 3 and not server.refusals


async def test_a_stored_chat_of_the_first_release_goes_from_provider_to_provider(tmp_path):
    bot = Bot(str(tmp_path / "chat.db"))
    with closing(sqlite3.connect(bot.store)) as db:
        db.executescript((Path(__file__).parents[1] / "stores/v1.sql").read_text())
        old = ',"opaque":{"anthropic_thinking":[{"type":"thinking","thinking":"Hm.","signature":"old"}]}}'
        db.execute(
            "UPDATE chat_messages SET message = rtrim(message, '}') || ? WHERE position = 1",
            (old,),
        )
        db.commit()
    async with AsyncExitStack() as stack:  # All stay up, so that no two servers have one address.
        for amount, name in enumerate(SERVICES, 1):
            server, model = await stack.enter_async_context(service(name))
            async with swarm_of(model, bot) as swarm:
                await say(swarm.session("customer"), f"pay {amount}")
            assert len(server.refusals) <= SERVICES[name][3], (name, server.refusals)
    assert bot.paid == list(range(1, len(SERVICES) + 1))


async def test_thinking_that_the_server_refuses_is_left_out_from_then_on():
    async with service("anthropic") as (server, model), swarm_of(model, Bot(":memory:")) as swarm:
        await say(swarm.session("ann"), "pay 1")
        server.account = "second"
        await say(swarm.session("ann"), "pay 2")
        await say(swarm.session("ann"), "hello")
    assert len(server.refusals) == 1 and json.dumps(server.requests[-1]).count('"signature"') == 2


async def test_thinking_with_a_fixed_budget_outlasts_a_handoff():
    options = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    async with (
        service("anthropic", options=options) as (server, model),
        swarm_of(model, Bot(":memory:")) as swarm,
    ):
        await say(swarm.session("ann"), "transfer")
        await say(swarm.session("ann"), "pay 1")
    assert len(server.refusals) == 1 and server.requests[-1]["thinking"] == options["thinking"]


async def test_a_refusal_that_cannot_be_mended_is_reported_at_once():
    async with service("openai") as (server, model):
        with pytest.raises(ModelError, match="Not the same number"):
            await model.reply(
                [Message("assistant", tool_calls=(ToolCall("pay", id="a"),)), Message("user", "hi")], []
            )
    assert len(server.requests) == 1


def load(tmp_path, text):
    (tmp_path / "remit.toml").write_text(text)
    return read_config(tmp_path / "remit.toml")


async def test_gpt_5_6_needs_no_settings(tmp_path, monkeypatch):
    bot = Bot(":memory:")
    async with providers.OpenAI().serving() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        async with open_model(load(tmp_path, ""), "gpt-5.6", None) as model, swarm_of(model, bot) as swarm:
            await say(swarm.session("ann"), "pay 5")
    assert bot.paid == [5]


async def test_a_claude_model_needs_no_settings(tmp_path, monkeypatch):
    async with providers.Anthropic().serving() as server:
        monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-test")
        async with open_model(load(tmp_path, ""), "claude-sonnet-5-6", None) as model:
            assert (await model.reply([Message("user", "hi")], [])).text == "ok"


async def test_remit_toml_sets_the_provider_its_key_and_its_options(tmp_path, monkeypatch):
    async with providers.OpenAI().serving() as server:
        config = load(
            tmp_path,
            f'[model]\nname = "gpt-5.6"\nprovider = "openai-responses"\nbase_url = "{server.url}"\n'
            'api_key_env = "MY_KEY"\n[model.options]\nreasoning_effort = "low"\ntop_p = 0.5\n'
            'reasoning = { summary = "auto" }\nmetadata = { costCentre = "A" }\n',
        )
        with pytest.raises(ConfigError, match="api_key_env"):
            await open_model(config, None, None).__aenter__()
        monkeypatch.setenv("MY_KEY", "sk-mine")
        async with open_model(config, None, None) as model:
            await model.reply([Message("user", "hi")], [])
    (request,) = server.requests
    assert request["reasoning"] == {"effort": "low", "summary": "auto"}
    assert (request["top_p"], request["metadata"]) == (0.5, {"costCentre": "A"})
    assert server.headers["Authorization"] == "Bearer sk-mine"
