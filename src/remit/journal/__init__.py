"""Run a side effect at most once, ask a person first if need be, and settle what a crash left open."""

from remit.journal.entries import ActionFailed, ApprovalNeeded, Entry, Happened, JournalError, OutcomeUnknown
from remit.journal.standalone import Journal

__all__ = ["ActionFailed", "ApprovalNeeded", "Entry", "Happened", "Journal", "JournalError", "OutcomeUnknown"]
