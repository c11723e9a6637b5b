"""What a conversation is made of, and which part of it a model is shown."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

from remit.protocol import ProtocolError
from remit.protocol.wire import JsonNumber, load_json
from remit.support.text import clean_text, digest

_encode = json.JSONEncoder(default=str).encode
_CALL_ID = re.compile(r"[-\w]{1,40}", re.ASCII)
TOOL_NAME = re.compile(r"[-\w]{1,64}", re.ASCII)
"""What every provider accepts."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's call of a tool. `arguments` may be JSON text; in a history, only text that is broken."""

    name: str
    arguments: dict[str, Any] | str = field(default_factory=dict)
    id: str = ""


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    agent: str | None = None
    """Who wrote an assistant message."""
    follow_up: bool = False
    """A success or failure message: in the user's role, but from the app."""
    opaque: dict[str, Any] | None = None
    """What the provider wants back with this message, such as signed reasoning."""
    by: str | None = None
    """The operator who wrote it, in the assistant's role."""
    id: str = field(default="", compare=False)
    """In a history: the `message_id` that it was sent with, or else one of Remit's."""
    at: float | None = field(default=None, compare=False)
    """When it was added, in Unix seconds. Messages that the first release stored have no time."""


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens)


def normalize_calls(
    calls: Sequence[ToolCall], history: Sequence[Message], position: int
) -> tuple[ToolCall, ...]:
    """A model's calls, fit to be stored and sent back: ids distinct, names legal, arguments parsed."""
    taken = {call.id for message in history for call in message.tool_calls}
    tidied = []
    for index, call in enumerate(calls):
        id = call.id if isinstance(call.id, str) and _CALL_ID.fullmatch(call.id) else ""
        while not id or id in taken:
            id, index = short_call_id(f"{position} {index}"), index + 1
        taken.add(id)
        name = call.name if isinstance(call.name, str) and TOOL_NAME.fullmatch(call.name) else "unnamed_tool"
        tidied.append(ToolCall(name, parse_arguments(call.arguments), id))
    return tuple(tidied)


def short_call_id(seed: str) -> str:
    """Make a call's id that every provider accepts. Mistral takes only nine letters and digits."""
    return digest(seed)[:9]


def parse_arguments(arguments: object) -> dict[str, Any] | str:
    """Read arguments without rounding a number. If they are not a JSON object, return their text."""
    text = arguments if isinstance(arguments, str) else _encode(arguments)
    try:
        value = load_json(text) if text.strip() else {}
    except ProtocolError:
        return clean_text(text, 1000)
    if isinstance(value, str) and value.startswith("{"):  # Some servers encode the object twice.
        return parse_arguments(value)
    if not isinstance(value, dict):
        return clean_text(text, 1000)
    return {key: _exact(item) for key, item in value.items()}


def _exact(value: Any) -> Any:
    """Turn JSON numbers into ints and floats. One that a float would round stays text, for a Decimal."""
    if isinstance(value, JsonNumber):
        if Decimal(value.digits) != Decimal(repr(float(value))):
            return value.digits
        return int(value) if value.is_integer() and abs(value) < 2**53 else float(value)  # 100.0 is 100.
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    return [_exact(item) for item in value] if isinstance(value, list) else value


def unanswered(history: Sequence[Message]) -> tuple[Message, Sequence[ToolCall]] | None:
    """The last reply and those of its calls that lack a result. Results are kept in the calls' order."""
    for answered, message in enumerate(reversed(history)):
        if message.role != "tool":
            return (message, calls) if (calls := message.tool_calls[answered:]) else None
    return None


def window(history: Sequence[Message], max_messages: int, max_chars: int) -> list[Message]:
    """The latest messages within both limits, cut only between a call's results and what follows.

    Two things are kept whatever their size: the user's last message, and the last reply with its results.
    """
    for start in range(max(len(history) - max_messages, 0), len(history)):  # Nearly always, whole turns fit.
        if _opens_turn(history[start]) and size_of(*history[start:]) <= max_chars:
            return list(history[start:])
        if _opens_turn(history[start]) or history[start].by:
            break
    backwards = range(len(history) - 1, -1, -1)
    asked = next((index for index in backwards if _opens_turn(history[index])), -1)
    kept = [history[asked]] if asked >= 0 else []
    count, chars, start = len(kept), size_of(*kept), len(history)
    for index in backwards:
        if index != asked:
            count, chars = count + 1, chars + size_of(history[index])
            if count > max_messages or chars > max_chars:
                break
        start = index
    if start <= asked:  # All of this turn fits, and so do some whole turns before it.
        while not (_opens_turn(history[start]) or history[start].by):
            start += 1
        return list(history[start:])
    last_reply = next((index for index in backwards if history[index].role == "assistant"), -1)
    start = min(start, max(last_reply, asked + 1))
    while start < len(history) and history[start].role == "tool":
        start += 1
    return [*kept, *history[start:]]


def _opens_turn(message: Message) -> bool:
    return message.role == "user" and not message.follow_up


def size_of(*messages: Message) -> int:
    size = 0
    for message in messages:
        size += len(message.content)
        for call in message.tool_calls:
            size += len(str(call.arguments))
    return size
