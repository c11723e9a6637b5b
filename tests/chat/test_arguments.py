"""How a commit action reads the arguments that a model wrote."""

import json
from decimal import Decimal

import pytest
from pydantic import BaseModel, ConfigDict, Field, model_validator

from remit.chat import ToolCall
from tests.chat.kit import Bot, script


class Line(BaseModel):
    price: Decimal


class Order(BaseModel):
    order: str = Field("A", alias="orderId")
    lines: list[Line] = []
    count: int = 1


class Lenient(Order):
    model_config = ConfigDict(extra="ignore")


class Strict(Order):
    model_config = ConfigDict(strict=True)


class Renaming(Order):
    @model_validator(mode="before")
    @classmethod
    def rename(cls, given):
        return {**given, "count": given["number"]}


async def call(params, arguments):
    ran, swarm = [], Bot(":memory:", script(ToolCall("order", arguments))).swarm()
    swarm.add_commit_action(
        "order", agent="payments", params=params, execute_action=lambda p, _: ran.append(p)
    )
    async with swarm:
        (action,) = (await swarm.session("c").complete("go")).actions
    return ran[0] if ran else action.output


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"dry_run": True}, "dry_run"),
        ({"order": "B"}, "order"),
        ({"lines": [{"price": 1, "currency": "EUR"}]}, "lines.0.currency"),
        ({"lines": '[{"price": 1, "currency": "EUR"}]'}, "lines.0.currency"),
    ],
)
async def test_an_unknown_argument_is_named_and_nothing_runs(arguments, name):
    assert await call(Order, arguments) == f"Not run: invalid arguments. {name}: there is no such argument"


@pytest.mark.parametrize("params", [Lenient, Renaming, None, {"type": "object", "properties": {}}])
async def test_params_with_their_own_rule_for_unknown_arguments_keep_it(params):
    assert not isinstance(await call(params, {"number": 2}), str)


@pytest.mark.parametrize(
    ("arguments", "read"),
    [
        ('{"orderId": 1042, "count": null}', {"orderId": "1042"}),
        ('{"orderId": 0.0000001}', {"orderId": "0.0000001"}),
        ('{"orderId": 123456789012345678901234567890}', {"orderId": "123456789012345678901234567890"}),
        (
            {"lines": '[{"price": 0.123456789012345678901}]'},
            {"lines": [{"price": "0.123456789012345678901"}]},
        ),
        (json.dumps('{"count": "3"}'), {"count": 3}),
    ],
)
async def test_arguments_are_read_as_models_write_them(arguments, read):
    assert await call(Order, arguments) == Order(**read)


@pytest.mark.parametrize(
    ("params", "arguments"),
    [
        (Strict, {"orderId": 1}),
        (Order, {"orderId": True}),
        (Order, {"lines": "none"}),
        (Line, {"price": None}),
    ],
)
async def test_an_argument_without_one_clear_meaning_is_refused(params, arguments):
    assert (await call(params, arguments)).startswith(
        f"Not run: invalid arguments. {next(iter(arguments))}: "
    )
