"""Every transition of a journal entry, as pure functions.

(new) -> needs_approval -> approved -> running -> done
  |            |              |         ^  |  \\-> failed      (may start over)
  |            +--> denied <--+         |  v
  +-------------------------------------+ unknown -> done | failed, by `reconcile` or a person

running -> waiting -> running     The action raised ActionWaiting, and is called again.
running -> under_way              It raised ActionUnderWay. It stays so while it is called again, since
under_way -> done | failed | waiting    such a call only asks how the work stands.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from remit.journal.entries import ActionFailed, ActionUnderWay, ActionWaiting, JournalError, Status
from remit.journal.records import Record
from remit.journal.results import encode_result
from remit.support.text import clean_text, describe_error, digest

ABANDONED = "abandoned"
"""The holder of a run whose thread outlived its journal. Nobody can tell when it ends."""
_ERASED_RESULT = "(erased)"
_ERASED_IN_DOUBT = "its details were erased before its outcome was known"


@dataclass(slots=True)
class ActionRequest:
    """A call of an action, as the journal needs to know it."""

    id: str
    """From `entry_id`."""
    action: str
    params: str
    arguments: Callable[[str | None], tuple[Any, ...]]
    """The arguments of the action's callbacks, given who approved it."""
    client_id: str | None = None
    key: str | None = None
    occasion: str | None = None
    """The id of the user's message. A failed or denied entry starts over only for another one."""
    may_begin: bool = True
    """Whether a new entry may be made. If not, only an existing one is carried on."""
    withdrawn: bool = False
    """The action is no longer on offer: an earlier run is still reported, but none is started."""
    postponed: bool = False
    """The caller cannot run the action just now. An entry that is approved, or waits, stays so."""
    may_differ: bool = False
    """What its callbacks read has changed since it was asked for, so an approved summary is checked again."""


class Snapshot(NamedTuple):
    """A request's own entry and its rival, as last read. `live` says whether their code may be running."""

    own: Record | None
    rival: Record | None
    live: bool


NOTHING = Snapshot(None, None, False)


class Decision(Enum):
    """What to do next with a request."""

    BEGIN = auto()  # Ask for approval, or run the action.
    REPORT = auto()  # Answer with the entry as it stands.
    WAIT = auto()  # Let a run that is in progress end, and look again.
    RECOVER = auto()  # Find out what became of a run that was cut off.
    CALL_AGAIN = auto()  # Call an action that waits, or is under way, elsewhere.
    HOLD = auto()  # Do not run it until its rival is settled.
    REFUSE = auto()  # Fail it, for the reason that `refusal` gives.


def decide(request: ActionRequest, seen: Snapshot) -> Decision:
    own, rival, live = seen
    if own is None:
        if not request.may_begin:
            return Decision.REFUSE
    elif request.postponed and own.status in ("approved", "waiting"):
        return Decision.REPORT
    elif own.in_doubt:
        if live:
            return Decision.WAIT if own.status == "running" else Decision.REPORT
        return (
            Decision.REPORT if own.holder == ABANDONED or own.params != request.params else Decision.RECOVER
        )
    elif own.is_elsewhere:
        return _decide_elsewhere(request, own, rival, live)
    elif own.status != "approved" and not _may_start_over(own, request):
        return Decision.REPORT
    if rival:
        if rival.status == "done" or rival.is_elsewhere:
            return Decision.REFUSE
        return Decision.WAIT if live and rival.status == "running" else Decision.HOLD
    if own and own.status == "approved":  # For these very parameters, and for this client.
        if own.client_id != request.client_id:
            return Decision.HOLD
        if own.params != request.params or request.withdrawn:
            return Decision.REFUSE
    return Decision.BEGIN


def _decide_elsewhere(request: ActionRequest, own: Record, rival: Record | None, live: bool) -> Decision:
    if request.withdrawn or own.params != request.params:
        return Decision.REPORT
    if own.status == "under_way":
        return Decision.REPORT if live else Decision.CALL_AGAIN
    # The next call of a waiting action may be the one that acts, so it is guarded like a first run.
    if rival:
        return Decision.WAIT if live and rival.status == "running" else Decision.REPORT
    return Decision.CALL_AGAIN if own.client_id == request.client_id else Decision.REPORT


def _may_start_over(own: Record, request: ActionRequest) -> bool:
    if not request.may_begin:
        return False
    if own.status == "failed" and own.occasion is None:
        return True
    is_new = (own.client_id, own.occasion) != (request.client_id, request.occasion)
    return is_new and own.status in ("failed", "denied")


def needs_validation(request: ActionRequest, seen: Snapshot, decision: Decision) -> bool:
    """Whether to validate the parameters: before a first run, and before showing another client's entry.

    A repeat is not validated, since after the effect a paid order would be called invalid.
    """
    known = seen.own or seen.rival
    return decision is Decision.BEGIN or bool(
        known and request.may_begin and known.client_id != request.client_id
    )


def refusal(seen: Snapshot) -> ActionFailed:
    """Why `decide` said REFUSE."""
    if seen.rival and seen.rival.status == "done":
        return ActionFailed("Not run: it was done before with other parameters.", code="key_conflict")
    if seen.rival and seen.rival.is_elsewhere:
        return ActionFailed(
            "Not run: it was begun with other parameters, and has not ended.", code="key_conflict"
        )
    if seen.own:
        return ActionFailed("Not run: the action is no longer as it was when it was approved.")
    return ActionFailed("Not run: the turn was interrupted before this began.")


def asked(request: ActionRequest, before: Record | None, now: float) -> Record:
    """A new entry, or one that starts over. If it needs no approval, it is stored only once `started`."""
    return Record(
        *(request.id, request.action, request.client_id, request.key, request.params, request.occasion),
        *("needs_approval", now, now, 0.0, before.attempts if before else 0),
    )


def started(record: Record, holder: str, now: float) -> Record:
    if record.status == "under_way":
        return record._replace(holder=holder, attempts=record.attempts + 1, updated_at=now)
    since = record.started_at if record.in_doubt else now
    return record._replace(
        status="running", holder=holder, attempts=record.attempts + 1, started_at=since, updated_at=now
    )


def done(record: Record, result: object, now: float) -> Record:
    return record._replace(
        status="done", holder=None, result=encode_result(result), error=None, updated_at=now
    )


def ended_by(record: Record, error: BaseException, now: float) -> Record:
    """Record what a run raised. An exception that is not one of the journal's leaves the outcome open."""
    status: Status
    if isinstance(error, ActionFailed):
        status = "failed"
    elif isinstance(error, ActionWaiting):
        status = "waiting"
    elif isinstance(error, ActionUnderWay):
        status = "under_way"
    elif record.status == "under_way":
        return record._replace(holder=None, updated_at=now)
    else:
        status = "unknown"
    return record._replace(status=status, holder=None, error=describe_error(error), updated_at=now)


def never_called(run: Record, before: Record, now: float) -> Record:
    """End a run that was interrupted as it was being stored, before the action's code was called."""
    if before.is_elsewhere:
        return run._replace(status=before.status, holder=None)
    error = InterruptedError() if before.in_doubt else ActionFailed("Not run: it was interrupted.")
    return ended_by(run, error, now)._replace(occasion=None)


def abandoned(run: Record) -> Record:
    """End a run whose thread outlives its journal."""
    if run.status == "under_way":
        return run._replace(holder=None)
    cause = run.error or "the process closed its journal while the action ran"
    return run._replace(status="unknown", holder=ABANDONED, error=cause)


def may_repeat(record: Record, idempotent_for_s: float | None, now: float) -> bool:
    return idempotent_for_s is not None and now - record.started_at < idempotent_for_s


def as_known(record: Record, live: bool) -> Record:
    """Show a `running` entry as `unknown` if its process is gone."""
    if record.status == "running" and not live:
        return record._replace(status="unknown", error="the process stopped while the action ran")
    return record


def approved(record: Record, by: str, now: float) -> Record:
    if record.status == "needs_approval":
        return record._replace(status="approved", approved_by=by, updated_at=now)
    if record.approved_by is None or record.status == "denied" or record.is_elsewhere:
        raise _wrong_status(record, "approved")
    return record


def denied(record: Record, by: str | None, reason: str | None, now: float) -> Record:
    if record.status == "denied":
        return record
    if record.status not in ("needs_approval", "approved"):
        raise _wrong_status(record, "denied")
    return record._replace(status="denied", closed_by=by, error=reason and clean_text(reason), updated_at=now)


def resolved(
    record: Record, live: bool, happened: bool, result: object, by: str | None, now: float
) -> Record:
    if record.status == ("done" if happened else "failed"):
        return record
    if not record.in_doubt:
        raise _wrong_status(record, "resolved")
    if live and (record.status == "running" or not happened):
        raise JournalError(f"{record.id} is still running", record.entry(), code="still_running")
    if happened:
        return done(record, result, now)._replace(closed_by=by)
    verdict = ActionFailed("A person checked: it did not happen, and may be tried again.")
    return ended_by(record, verdict, now)._replace(closed_by=by, occasion=None)


def erased(record: Record) -> Record | None:
    """What is left of an entry: hashes, if its action has run or may have, and otherwise nothing.

    Nobody can ask again after work that is elsewhere, so that becomes `unknown`.
    """
    if record.status in ("needs_approval", "approved", "denied", "failed"):
        return None
    if not record.erased:
        # Without a key, several of a client's may be elsewhere at once, and none holds the others up.
        scope = record.id if record.is_elsewhere and record.key is None else digest(record.scope)
        client_id, key = (scope, None) if record.key is None else (None, scope)
        record = record._replace(client_id=client_id, key=key, params="", occasion=None, summary=None)
    if record.status == "done":
        return record._replace(result=encode_result(_ERASED_RESULT), error=None)
    status = "unknown" if record.is_elsewhere else record.status
    return record._replace(status=status, result=None, error=_ERASED_IN_DOUBT)


def erased_end(stored: Record, end: Record) -> Record:
    """An erased entry, once the run that was still going at the erasure has ended."""
    return stored._replace(status=end.status, holder=end.holder, updated_at=end.updated_at)


def is_old(record: Record, before: float) -> bool:
    """Whether retention may erase an entry. It never touches one that is open."""
    return record.status in ("done", "failed", "denied") and record.updated_at < before and not record.erased


def _wrong_status(record: Record, verb: str) -> JournalError:
    why = (
        f"it is decided elsewhere: {record.error}"
        if record.is_elsewhere
        else f"its status is {record.status}"
    )
    return JournalError(f"{record.id} cannot be {verb}: {why}", record.entry())
