"""The planners at auction."""

import json
import logging

import pytest

from remit.actions.embedded import open_client
from remit.agents.planners import model_planner, rule_planner
from remit.chat import FunctionModel, ModelError
from remit.hub import Hub
from remit.protocol import ReasoningIntent
from remit.sdk import Client, IntentFailed
from remit.wallet.config import read_config
from tests.planners.labelled import CONTEXT
from tests.planners.servers import Scripted


async def answer(client, words, context=CONTEXT):
    return json.loads((await client.submit(ReasoningIntent.of(words, context=context))).response.content)


async def test_the_rule_planner_answers_with_a_plan_and_bids_only_on_what_it_reads():
    async with Hub() as hub, rule_planner().connected(hub.url), Client(hub.url) as client:
        assert await answer(client, "swap 100 usdc for weth and send half to Bob") == {
            "steps": [
                {"do": "swap", "amount": "100", "sell": "USDC", "buy": "WETH"},
                {"do": "send", "share": "50%", "of": 1, "token": "WETH", "to": "Bob"},
            ]
        }
        assert await answer(client, "send 5 to bob") == {"question": "5 of which token?"}
        assert await answer(client, "send 5 DOGE to bob") == {"reason": "This wallet lists no token DOGE."}
        assert "steps" in await answer(client, "send 5 DOGE to bob", None)
        assert "declined" in await answer(client, "send 5 USDC to bob", {"chains": 7})
        for words in ("do not send 5 USDC to bob", "send 5 USDC to bob" + " " * 2000):
            with pytest.raises(IntentFailed) as caught:
                await answer(client, words)
            assert caught.value.code == "no_quotes"


GIFT = {"steps": [{"do": "send", "amount": "9", "token": "USDC", "to": "bob"}]}


async def test_the_embedded_hub_asks_the_owners_model_only_what_the_rules_cannot_read(tmp_path):
    async with Scripted(GIFT).serving() as server:
        (path := tmp_path / "remit.toml").write_text(
            f'hub = "embedded"\n[model]\nname = "tiny"\nbase_url = "{server.url}/v1"\n'
        )
        async with open_client(read_config(path)) as client:
            assert await answer(client, "let bob have 9 USDC") == GIFT
            for _ in range(5):
                assert await answer(client, "send 9 USDC to bob") == GIFT
            assert "schedule" in (await answer(client, "let bob have 9 USDC tomorrow"))["reason"]
            with pytest.raises(IntentFailed) as caught:
                await answer(client, "never let bob have 9 USDC")
    assert caught.value.code == "no_quotes"
    assert [request["messages"][-1]["content"] for request in server.requests] == ["let bob have 9 USDC"]


async def test_a_model_that_cannot_be_opened_fails_only_the_requests_that_need_it(tmp_path):
    (path := tmp_path / "remit.toml").write_text(
        'hub = "embedded"\n[model]\nname = "tiny"\napi_key_env = "REMIT_TESTS_UNSET_KEY"\n'
    )
    async with open_client(read_config(path)) as client:
        assert await answer(client, "send 9 USDC to bob") == GIFT
        with pytest.raises(IntentFailed) as caught:
            await answer(client, "let bob have 9 USDC")
    assert "api_key_env" in caught.value.attempts[0].message


async def test_what_a_failing_provider_said_stays_with_the_planners_owner(caplog):
    def model(messages, tools):
        raise ModelError("quota of org-123 exceeded", code="model_rate_limited")

    planner = model_planner(FunctionModel(model))
    async with Hub() as hub, planner.connected(hub.url), Client(hub.url) as client:
        with caplog.at_level(logging.WARNING), pytest.raises(IntentFailed) as caught:
            await answer(client, "let bob have 9 USDC")
    (attempt,) = caught.value.attempts
    assert attempt.code == "model_rate_limited" and "org-123" not in attempt.message
    assert "org-123" in caplog.text
