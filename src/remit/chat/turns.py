"""What the app is told: how a turn ended, and what happens while it runs."""

from dataclasses import dataclass
from typing import Any, Literal

from remit.chat.messages import ToolCall, Usage
from remit.journal import (
    ActionStatus,
)
from remit.protocol import RemitError

TurnStatus = Literal["completed", "needs_approval", "under_way", "unknown", "limit", "error", "interrupted"]


class ChatError(RemitError):
    """A message was refused, and its conversation is unchanged."""

    code = "invalid_message"


@dataclass(frozen=True, slots=True)
class ActionResult:
    """What became of a commit action, however often the model asked for it."""

    id: str
    """Its idempotency key, and the id of its journal entry if it came so far. Empty for bad arguments."""
    name: str
    status: ActionStatus
    params: dict[str, Any]
    output: str
    """What the model was told."""
    summary: str | None = None
    replayed: bool = False
    """It is `done`, but by an earlier run: nothing new happened."""
    held_by: str | None = None
    """For `held`, the entry that must be settled first."""


@dataclass(frozen=True, slots=True)
class Turn:
    """The answer to one message."""

    message_id: str
    status: TurnStatus
    text: str
    agent: str
    actions: tuple[ActionResult, ...]
    usage: Usage
    error: str | None = None
    error_code: str | None = None


@dataclass(frozen=True, slots=True)
class TextDelta:
    text: str


@dataclass(frozen=True, slots=True)
class ToolResult:
    call: ToolCall
    content: str
    action: ActionResult | None = None


@dataclass(frozen=True, slots=True)
class Handoff:
    agent: str


Event = TextDelta | ToolCall | ToolResult | Handoff | Turn
"""A `ToolCall` comes as its tool starts. The `Turn` comes last."""
