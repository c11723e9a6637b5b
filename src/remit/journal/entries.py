"""The journal's entries as people and programs see them, and its exceptions."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from remit.protocol import RemitError

Status = Literal[
    "needs_approval", "approved", "denied", "running", "waiting", "under_way", "unknown", "done", "failed"
]


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One action with one set of parameters. `id` covers both, and is the action's idempotency key."""

    id: str
    action: str
    status: Status
    params: dict[str, Any]
    client_id: str | None
    key: str | None
    summary: str | None
    """What `needs_approval` wrote for the person who decides."""
    result: Any
    error: str | None
    """Why it is not done. For `waiting` and `under_way`, the action's own message."""
    approved_by: str | None
    closed_by: str | None
    """Who denied or resolved it."""
    attempts: int
    created_at: float
    updated_at: float
    erased: bool = False
    """Its parameters, client, key and result are gone. It still keeps its action from running again."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Happened:
    """What `reconcile` returns in place of True, when it also knows the action's result."""

    result: Any = None


class ActionFailed(RemitError):
    """Raise this from an action to say that nothing happened. Any other exception leaves that open."""

    code = "action_failed"

    def __init__(self, message: str = "the action failed", *, code: str | None = None) -> None:
        super().__init__(message, code=code)


class JournalError(RemitError):
    """The journal cannot do as asked. `entry` is the one that stands in the way, if there is one."""

    code = "wrong_status"

    def __init__(self, message: str, entry: Entry | None = None, *, code: str | None = None) -> None:
        super().__init__(message, code=code)
        self.entry = entry


class ApprovalNeeded(JournalError):
    """The call waits for a person. Call again once `entry` is approved."""

    code = "needs_approval"


class OutcomeUnknown(JournalError):
    """`entry` may have taken effect, and the action is held until that is settled."""

    code = "outcome_unknown"


class ActionWaiting(JournalError):
    """Raise this from an action to say that nothing has happened, and a person must decide somewhere else.

    The action is called again later, with the same idempotency key, until it returns or fails.
    """

    code = "action_waiting"


class ActionUnderWay(JournalError):
    """Raise this from an action to say that it has begun somewhere else, where its end will be known.

    The action is called again later, with the same idempotency key, until it returns or fails.
    """

    code = "action_under_way"
