"""Run a side effect at most once, ask a person first if need be, and settle what a crash left open."""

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
from remit.journal.standalone import Journal

__all__ = [
    "ActionFailed",
    "ActionUnderWay",
    "ActionWaiting",
    "ApprovalNeeded",
    "Entry",
    "Happened",
    "Journal",
    "JournalError",
    "OutcomeUnknown",
]
