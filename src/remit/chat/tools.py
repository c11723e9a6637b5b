"""The three kinds of tool: one that reads, a plain one, and a commit action."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from remit.chat.commit import Callback, Context, Fallback, Wording
from remit.chat.messages import TOOL_NAME, ToolCall, ToolSpec
from remit.journal import (
    Effect,
)
from remit.protocol import ConfigError
from remit.support.calls import MaybeAsync

Available = Callable[[Context], MaybeAsync[bool]]
Params = type[BaseModel] | dict[str, Any] | None
"""A pydantic model, a JSON Schema, or None for a tool that declares no parameters."""

_MAX_COMPLAINTS = 5


class BadArguments(Exception):
    """The model's arguments do not fit. The text is written for the model."""


@dataclass(frozen=True, kw_only=True)
class Tool:
    spec: ToolSpec
    read: Callable[[dict[str, Any]], Any]
    available: Available | None

    def parse(self, call: ToolCall) -> Any:
        if isinstance(call.arguments, str):
            raise BadArguments("Not run: the arguments are not one whole JSON object.")
        return self.read(call.arguments)


@dataclass(frozen=True, kw_only=True)
class PlainTool(Tool):
    function: Callback[Any]
    timeout_s: float
    read_only: bool


@dataclass(frozen=True, kw_only=True)
class Action(Tool):
    effect: Effect
    wording: Wording[Any]
    fallback: Fallback | None
    key: Callback[Any] | None
    repeatable: bool


def signature(name: str, description: str, params: Params, available: Available | None) -> dict[str, Any]:
    """The fields that every kind of tool has."""
    if not isinstance(name, str) or not TOOL_NAME.fullmatch(name):
        raise ConfigError(f"a tool's name should be 1 to 64 letters, digits, - or _, not {name!r}")
    read: Callable[[dict[str, Any]], Any]
    if params is None:
        schema, read = {"type": "object", "properties": {}}, _read_as_is
    elif isinstance(params, dict):
        schema, read = params, _schema_reader(params)
    elif isinstance(params, type) and issubclass(params, BaseModel):
        schema, read = params.model_json_schema(), _model_reader(params)
    else:
        raise ConfigError(f"params of {name} should be a pydantic model class or a JSON Schema")
    return {"spec": ToolSpec(name, description, schema), "read": read, "available": available}


def _read_as_is(arguments: dict[str, Any]) -> Any:
    return from_json(to_json(arguments))  # A copy, so that no callback can change the history.


def _model_reader(model: type[BaseModel]) -> Callable[[dict[str, Any]], Any]:
    def read(arguments: dict[str, Any]) -> BaseModel:
        try:
            return model.model_validate_json(to_json(arguments))
        except ValidationError as error:
            raise _unfit([(problem["loc"], problem["msg"]) for problem in error.errors()]) from None

    return read


def _schema_reader(schema: dict[str, Any]) -> Callable[[dict[str, Any]], Any]:
    try:
        from jsonschema import Draft202012Validator, validators  # type: ignore[import-untyped]
        from referencing import Registry
    except ImportError as error:
        raise ConfigError("params given as a JSON Schema need Remit's `mcp` extra") from error
    # With an empty registry, a `$ref` in someone else's schema is never fetched.
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())

    def read(arguments: dict[str, Any]) -> Any:
        if problems := [
            (problem.absolute_path, problem.message) for problem in validator.iter_errors(arguments)
        ]:
            raise _unfit(problems)
        return _read_as_is(arguments)

    return read


def _unfit(problems: list[tuple[Any, str]]) -> BadArguments:
    lines = (
        f"{'.'.join(map(str, path)) or 'arguments'}: {text}" for path, text in problems[:_MAX_COMPLAINTS]
    )
    return BadArguments(f"Not run: invalid arguments. {'; '.join(lines)}")
