"""What the app is told: how a turn ended, and what happens while it runs."""

from dataclasses import dataclass, field
from typing import Any, Literal

from remit.chat.halts import Halt
from remit.chat.messages import Message, ToolCall, Usage
from remit.journal import ActionStatus
from remit.protocol import RemitError

TurnStatus = Literal[
    "completed", "needs_approval", "under_way", "unknown", "limit", "error", "interrupted", "paused"
]


class ChatError(RemitError):
    """A message was refused, and its conversation is unchanged."""

    code = "invalid_message"


def reused_id(message_id: str) -> ChatError:
    return ChatError(f"message_id {message_id} was used for another text", code="conflict")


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
    message_id: str = field(default="", compare=False)
    """The id that the reply will have in the history."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    call: ToolCall
    content: str
    action: ActionResult | None = None
    message_id: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class Handoff:
    agent: str


Event = TextDelta | ToolCall | ToolResult | Handoff | Turn
"""A `ToolCall` comes as its tool starts. The `Turn` comes last."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A conversation as it is stored at one moment."""

    messages: list[Message]
    agent: str
    state: Any
    waiting: tuple[ActionResult, ...]
    """The actions that have not ended, as the model was last told of them."""
    unfinished: str | None
    """The `message_id` of a turn that is running, has failed or was cut off."""
    pause: Halt | None
    ban: Halt | None


@dataclass(frozen=True, slots=True)
class ActionWaits:
    """An action has come to need a person: an approval here or elsewhere, or a word on its outcome."""

    client_id: str
    action: ActionResult


@dataclass(frozen=True, slots=True)
class OperatorWanted:
    """An agent has paused its conversation. `reason` is the model's own text."""

    client_id: str
    agent: str
    reason: str


@dataclass(frozen=True, slots=True)
class MessageWaits:
    """A client has written to a conversation that is paused."""

    client_id: str
    message: Message


@dataclass(frozen=True, slots=True)
class CarriedOn:
    """A conversation has gone on by itself, and `turn` is for its client."""

    client_id: str
    turn: Turn


Notice = ActionWaits | OperatorWanted | MessageWaits | CarriedOn
"""What `on_notice` is given."""
