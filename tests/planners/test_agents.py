"""The planners at auction."""

import json

import pytest

from remit.agents.planners import rule_planner
from remit.hub import Hub
from remit.protocol import ReasoningIntent
from remit.sdk import Client, IntentFailed
from tests.planners.labelled import CONTEXT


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
