"""What a client tells its caller: the steps of a request, and why it failed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from remit.protocol import Quote, RemitError
from remit.sdk.track_records import TrackRecord

EventKind = Literal[
    "submitted", "quote", "skipped", "accepted", "progress", "partial", "delivered", "failed", "refused"
]


@dataclass(frozen=True, slots=True)
class Event:
    """One step of a request. `agent_name` and `message` are other people's words: show them as text."""

    kind: EventKind
    intent_id: str
    agent_id: str | None = None
    agent_name: str | None = None
    quote: Quote | None = None
    code: str | None = None
    message: str | None = None
    record: TrackRecord | None = None
    """What this client has seen of the agent."""


@dataclass(frozen=True, slots=True)
class FailedAttempt:
    """An accepted quote with no usable response: its agent `failed`, or its response was `refused`."""

    agent_id: str
    agent_name: str
    status: Literal["failed", "refused"]
    code: str
    message: str


class IntentFailed(RemitError):
    """An intent ended without a usable response.

    The code is no_agents, no_quotes, all_failed, agent_failed, expired or deadline.
    """

    def __init__(
        self, message: str, *, code: str, intent_id: str, attempts: Sequence[FailedAttempt] = ()
    ) -> None:
        details = "; ".join(f"{attempt.agent_name}: {attempt.message}" for attempt in attempts)
        super().__init__(f"{message} ({details})" if details else message, code=code)
        self.intent_id = intent_id
        self.attempts = tuple(attempts)
