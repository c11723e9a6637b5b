"""The three kinds of tool: one that reads, a plain one, and a commit action."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from remit.chat.arguments import BadArguments, Reader, model_reader, read_as_is, schema_reader
from remit.chat.commit import Callback, Context, Fallback, Wording
from remit.chat.messages import TOOL_NAME, ToolCall, ToolSpec
from remit.journal import Effect, Entry
from remit.protocol import ConfigError
from remit.support.calls import MaybeAsync, call_inline

log = logging.getLogger("remit.chat")

Available = Callable[[Context], MaybeAsync[bool]]
AboutEntry = Callable[[Entry], Any]
Params = type[BaseModel] | dict[str, Any] | None
"""A pydantic model, a JSON Schema, or None for a tool that declares no parameters."""


@dataclass(frozen=True, kw_only=True)
class Tool:
    spec: ToolSpec
    read: Reader
    available: Available | None

    def parse(self, call: ToolCall, *, refuse_unknown: bool = False) -> Any:
        """Read a call's arguments into the tool's `params`, or raise BadArguments."""
        if isinstance(call.arguments, str):
            raise BadArguments("Not run: the arguments are not one whole JSON object.")
        return self.read(call.arguments, refuse_unknown)

    async def is_offered(self, ctx: Context) -> bool | None:
        """Whether this client may use the tool. None if `available` raises."""
        if self.available is None:
            return True
        try:
            return bool(await call_inline(self.available, replace(ctx, tool_name=self.spec.name)))
        except Exception:
            log.exception("`available` of %s raised, so the tool is withheld", self.spec.name)
            return None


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
    is_ready: AboutEntry | None
    withdraw: AboutEntry | None


def common_fields(name: str, description: str, params: Params, available: Available | None) -> dict[str, Any]:
    """The fields that every kind of tool has."""
    if not isinstance(name, str) or not TOOL_NAME.fullmatch(name):
        raise ConfigError(f"a tool's name should be 1 to 64 letters, digits, - or _, not {name!r}")
    read: Reader
    if params is None:
        schema, read = {"type": "object", "properties": {}}, read_as_is
    elif isinstance(params, dict):
        schema, read = params, schema_reader(params)
    elif isinstance(params, type) and issubclass(params, BaseModel):
        schema, read = params.model_json_schema(), model_reader(params)
    else:
        raise ConfigError(f"params of {name} should be a pydantic model class or a JSON Schema")
    return {"spec": ToolSpec(name, description, schema), "read": read, "available": available}
