"""Run a side effect at most once, ask a person first if need be, and settle what a crash left open.

Most programs need only `Journal` and the exceptions. `EmbeddedJournal`, with the names that its `perform`
takes and returns, is for a component that keeps the journal in its own database, as `remit.chat` does.
"""

from remit.journal.embedded import EmbeddedJournal
from remit.journal.entries import (
    ActionFailed,
    ActionUnderWay,
    ActionWaiting,
    ApprovalNeeded,
    Entry,
    Happened,
    JournalError,
    OutcomeUnknown,
)
from remit.journal.handling import ActionReport, ActionStatus, Effect
from remit.journal.oversight import Oversight
from remit.journal.records import canonical_params, check_key, check_name, entry_id
from remit.journal.rules import ActionRequest
from remit.journal.standalone import Journal
from remit.journal.wrapped import Occasion

__all__ = [
    "ActionFailed",
    "ActionReport",
    "ActionRequest",
    "ActionStatus",
    "ActionUnderWay",
    "ActionWaiting",
    "ApprovalNeeded",
    "Effect",
    "EmbeddedJournal",
    "Entry",
    "Happened",
    "Journal",
    "JournalError",
    "Occasion",
    "OutcomeUnknown",
    "Oversight",
    "canonical_params",
    "check_key",
    "check_name",
    "entry_id",
]
