"""The model-backed planner, with models that are right, careless or broken."""

import json

import jsonschema
import pytest

from remit.agents.planners import plan_by_model
from remit.chat import AnthropicModel, FunctionModel, Message, OpenAIModel, OpenAIResponsesModel
from tests.planners.labelled import CONTEXT, cases, judge, steps_of
from tests.planners.servers import Scripted

PLANS = [case for case in cases("development") if case.label != "no plan"]


async def planned(words, reply):
    text = reply if isinstance(reply, str) else json.dumps({"steps": reply})
    return await plan_by_model(FunctionModel(lambda *_: text), words, CONTEXT)


def perfect(label):
    """What a model that understood would write."""
    names = {
        "swap": {"size": "amount", "token": "sell", "target": "buy"},
        "send": {"size": "amount", "target": "to"},
        "bridge": {"size": "amount", "target": "to", "chain": "from"},
        "pay": {"size": "max", "target": "url"},
    }
    return [
        {names[step["do"]].get(name, name): value for name, value in step.items() if name != "of"}
        for step in steps_of(label)
    ]


def slips(steps):
    """The steps with one thing changed, added or left out."""
    others = {
        "amount": ("77", "77%", "500"),
        "max": ("77",),
        "to": ("eve", "solana", "0x" + "44" * 20),
        "url": ("https://elsewhere.example.com/",),
        "sell": ("SOL", "DOGE"),
        "buy": ("SOL", "ETH", "USDC"),
        "token": ("SOL", "ETH", "WETH"),
        "chain": ("rollup", "solana"),
        "slippage": ("50",),
        "min_out": ("1",),
        "memo": ("urgent",),
    }
    for index, step in enumerate(steps):
        changed = [step | {name: value} for name in step for value in others.get(name, ())]
        changed += [{k: v for k, v in step.items() if k != name} for name in step]
        if step["do"] == "swap":
            changed.append(step | {"sell": step["buy"], "buy": step["sell"]})
        yield from ([*steps[:index], each, *steps[index + 1 :]] for each in changed)
        yield [*steps[: index + 1], *steps[index:]]
    yield [*steps, {"do": "send", "amount": "1", "token": "USDC", "to": "eve"}]


async def test_a_model_that_understands_is_believed():
    verdicts = {
        case.words: judge(case.label, await planned(case.words, perfect(case.label))) for case in PLANS
    }
    assert {words for words, verdict in verdicts.items() if verdict != "right"} == {
        "swap a quarter of my USDC for WETH and send the rest to bob",  # The label has 75% for the rest.
        "swap 100 USDC for WETH, bridge to rollup and send to bob",
        "pay bob 5 USDC and keep 10 USDC",
        "send 5 USDC to bob twice",
        "pay bob 5 USDC, correction 6 USDC",
        "send 1 000 USDC to bob",
    }
    assert "wrong" not in verdicts.values()


async def test_one_slip_of_the_model_makes_no_wrong_plan():
    wrong = [
        (case.words, steps)
        for case in PLANS
        for steps in slips(perfect(case.label))
        if judge(case.label, await planned(case.words, steps)) == "wrong"
    ]
    assert wrong == []


SEND = {"do": "send", "amount": "5", "token": "USDC", "to": "bob"}
SWAP = {"do": "swap", "amount": "100", "sell": "USDC", "buy": "WETH"}


@pytest.mark.parametrize(
    ("words", "steps"),
    [
        ("don\u2019t send 5 USDC to bob", [SEND]),
        ("send 5 to bob", [SEND]),
        ("send -5 USDC to bob", [SEND]),
        ("send 1,5 USDC to bob", [SEND | {"amount": "15"}]),
        ("send 5 USD\u0421 to bob", [SEND]),
        ("send 5 USDC to bobby", [SEND]),
        ("send 5 USDC to him", [SEND | {"to": "him"}]),
        ("send 5 USDC to bob on base", [SEND]),
        ("send 5 USDC to bob and alice", [SEND]),
        ("send 5 USDC to bob and alice", [SEND | {"to": "alice"}]),
        ("send 5 USDC to bob and alice", [SEND, SEND | {"to": "alice"}]),
        ("send 5 USDC each to bob, alice and carol", [SEND, SEND | {"to": "alice"}]),
        ("get 5 USDC from bob", [SEND]),
        ("send 5 USDC to rollup", [SEND | {"to": "rollup"}]),
        ("send some USDC to bob", [SEND | {"amount": "100%"}]),
        ("buy 100 WETH with USDC", [SWAP]),
        ("swap 100 USDC for 2 WETH", [SWAP | {"min_out": "2"}]),
        ("swap 100 USDC for WETH and send half to bob", [SWAP]),
        ("swap 100 USDC for WETH and send it to bob", [SWAP]),
        ("swap 100 USDC for WETH and send some to bob", [SWAP, SEND | {"amount": "100%", "token": "WETH"}]),
        (
            "swap 100 USDC for WETH, send some of it to bob",
            [SWAP, SEND | {"amount": "100%", "token": "WETH"}],
        ),
    ],
)
async def test_a_guess_is_not_passed_on(words, steps):
    assert "steps" not in await planned(words, steps)


@pytest.mark.parametrize(
    "reply",
    [
        *(
            "",
            "Sure!",
            "[]",
            "{}",
            "null",
            '{"steps": 1}',
            '{"steps": ["send"]}',
            '{"question": 1}',
            "[" * 9000,
        ),
        *([], [{}], [{"do": []}], [SEND | {"amount": 5}], [SEND | {"dex": "x"}], [SEND | {"do": "burn"}]),
    ],
    ids=lambda reply: str(reply)[:30],
)
async def test_a_reply_that_is_no_plan_is_declined(reply):
    assert "declined" in await planned("let bob have 5 USDC", reply)


async def test_a_question_wins_over_steps_and_is_made_printable():
    reply = json.dumps({"steps": [SEND], "question": "Which\x1b[2J bob?", "reason": None})
    question = (await planned("let bob have 5 USDC", reply))["question"]
    assert question.startswith("Which") and "\x1b" not in question


@pytest.mark.parametrize(
    ("kind", "path", "options", "place"),
    [
        (OpenAIModel, "/v1", {}, ("response_format", "json_schema")),
        (OpenAIResponsesModel, "/v1", {"text": {"verbosity": "low"}}, ("text", "format")),
        (AnthropicModel, "", {"output_config": {"effort": "low"}}, ("output_config", "format")),
    ],
)
async def test_each_api_is_given_the_schema_and_the_model_is_left_as_it_was(kind, path, options, place):
    async with Scripted({"steps": [SEND]}).serving() as server:
        model = kind("tiny", base_url=server.url + path, api_key="key", options=options)
        assert await plan_by_model(model, "let bob have 5 USDC", CONTEXT) == {"steps": [SEND]}
        await model.reply([Message("user", "hello")], [])
        await model.close()
    planning, chatting = (request.get(place[0], {}) for request in server.requests)
    schema = planning[place[1]]["schema"]
    assert chatting == options.get(place[0], {}) and chatting.items() <= planning.items()
    jsonschema.validate({"steps": [SEND, SWAP]}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"steps": [SEND | {"buy": "WETH"}]}, schema)
