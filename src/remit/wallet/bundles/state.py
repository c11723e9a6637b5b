"""What the record of a plan or a batch holds beside the usual. Its parts lie in a table of their own."""

from typing import Any, Literal

from remit.wallet.plans import Record
from remit.wallet.refusals import Problem

PLAN, BATCH = "plan", "batch"


class Start(Record):
    """The decision under which the unpaid parts are being carried out."""

    by: str | None
    """Who approved. None if the policy covers every part."""
    deadline: float


class Progress(Record):
    """How many of a plan's steps, or of a batch's rows, stand where."""

    total: int = 0
    paid: int = 0
    pending: int = 0
    """Begun, and not final."""
    to_come: int = 0
    """Approved and reserved for, and not begun."""
    failed: int = 0
    has_moved_funds: bool = False
    """Whether anything has left the wallet under this key, or still can."""
    again: Literal["ask", "retry", "never"] = "ask"
    """What takes up the parts that are not paid: asking again, only `retry`, or nothing."""
    text: str = ""
    """What has been paid and where the funds are, in sentences."""


class Bundle(Record):
    steps: tuple[dict[str, Any], ...] | None = None
    """What a planner made of the words. Once it is stored, no planner is asked again."""
    planner: str | None = None
    start: Start | None = None
    stopping: Problem | None = None
    """Why no further part is signed. Those that are signed already are still followed."""
    is_retry: bool = False
    progress: Progress = Progress()
