"""Handling one request: read its entry, decide by the rules, store the decision, and only then act."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast

from remit.journal import records, rules
from remit.journal.entries import ActionFailed, ActionUnderWay, ActionWaiting, Entry, Happened
from remit.journal.records import Record
from remit.journal.rules import ActionRequest, Decision, Snapshot
from remit.journal.runs import IsLive, Join, Runs
from remit.protocol import ConfigError
from remit.storage import StorageError, Tx
from remit.support.calls import TimedOut, call, is_duration
from remit.support.text import clean_text, describe_error

log = logging.getLogger("remit.journal")

_MAX_PAUSE_S = 0.25
_CHANGED = "Not run: it is no longer what the person approved. It must be asked for again."

ActionStatus = Literal[
    "done", "failed", "invalid", "needs_approval", "denied", "under_way", "unknown", "held"
]


@dataclass(frozen=True, kw_only=True)
class Effect:
    """An action's callbacks. Each takes the request's arguments."""

    execute: Callable[..., Any]
    timeout_s: float | None
    validate: Callable[..., Any] | None = None
    needs_approval: bool | Callable[..., Any] = False
    reconcile: Callable[..., Any] | None = None
    idempotent_for_s: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("timeout_s", self.timeout_s), ("idempotent_for_s", self.idempotent_for_s)):
            if value is not None and not is_duration(value):
                raise ConfigError(f"{name} should be a number of seconds above zero")
        if not (isinstance(self.needs_approval, bool) or callable(self.needs_approval)):
            raise ConfigError("needs_approval should be True, False or a function")
        if not callable(self.execute) or not callable(self.reconcile or self.execute):
            raise ConfigError("an action and its `reconcile` should be functions")


class ActionReport(NamedTuple):
    """What became of a request."""

    status: ActionStatus
    entry: Entry | None
    """The request's own entry, if it has one."""
    held_by: Entry | None = None
    """For `held`, the entry that must be settled first."""
    error: Exception | None = None
    """What was raised just now."""
    ran: bool = False
    """Whether the action ran, or was found to have run, during this request."""
    value: Any = None
    """What the action returned just now, before it was stored as JSON."""


def _status_of(record: Record) -> ActionStatus:
    shown = {"running": "unknown", "waiting": "needs_approval", "approved": "needs_approval"}
    return cast(ActionStatus, shown.get(record.status, record.status))


class RequestHandler:
    """Takes one request through the rules.

    Each step is decided on a snapshot, and is stored only if the snapshot still holds.
    """

    def __init__(
        self,
        runs: Runs,
        request: ActionRequest,
        effect: Effect,
        alongside: Join | None = None,
        on_done: Join | None = None,
    ) -> None:
        self._runs = runs
        self._request = request
        self._effect = effect
        self._alongside = alongside
        self._on_done = on_done
        self._scope = records.scope_of(request.action, request.client_id, request.key)
        self._validated = effect.validate is None
        self._cut_off: Exception | None = None
        self._waited_s = 0.0

    async def run(self) -> ActionReport:
        """Take the request as far as it can go."""
        outcome = None
        if self._request.may_begin and self._validated and self._effect.needs_approval is False:
            outcome = await self._begin(rules.NOTHING)  # Nearly always so, and it saves a look.
        while outcome is None:
            outcome = await self._step(await self._runs.look(self._look))
        return outcome

    async def _step(self, seen: Snapshot) -> ActionReport | None:
        """Take one step. Returns None if another must follow."""
        own, rival, live = seen
        decision = rules.decide(self._request, seen)
        if not self._validated and rules.needs_validation(self._request, seen, decision):
            self._validated = True
            if refusal := await self._validate(seen):
                return refusal
        if decision is Decision.BEGIN:
            return await self._begin(seen)
        if decision is Decision.RECOVER and own:
            return await self._recover(seen, own)
        if decision is Decision.CALL_AGAIN and own:
            return await self._execute(seen, own)
        if decision is Decision.REFUSE:
            return await self._refuse(seen, "failed", rules.refusal(seen))
        if decision is Decision.WAIT and await self._pause():
            return None
        if own and (decision is Decision.REPORT or own.in_doubt or own.is_elsewhere):
            return self._report(rules.as_known(own, live))
        holder = rules.as_known(rival, live) if rival else own
        return ActionReport("held", own.entry() if own else None, holder.entry() if holder else None)

    async def _validate(self, seen: Snapshot) -> ActionReport | None:
        assert self._effect.validate
        try:
            complaint = await self._ask(self._effect.validate, seen.own)
        except Exception as error:
            own = seen.own
            is_approved = own and own.status == "approved" and own.client_id == self._request.client_id
            if own and is_approved and not isinstance(error, ActionFailed):
                # The check gave no verdict, so the approval stands.
                log.warning(
                    "could not validate %s %s, which stays approved", own.action, own.id, exc_info=True
                )
                return self._report(own)
            return await self._refuse(seen, "failed", error)
        return await self._refuse(seen, "invalid", ActionFailed(str(complaint))) if complaint else None

    async def _refuse(self, seen: Snapshot, status: ActionStatus, error: Exception) -> ActionReport:
        own = seen.own
        if own and own.status == "approved" and own.client_id == self._request.client_id:
            await self._store(seen, rules.ended_by(own, ActionFailed(describe_error(error)), time.time()))
        return ActionReport(status, None, error=error)

    async def _begin(self, seen: Snapshot) -> ActionReport | None:
        if seen.own and seen.own.status == "approved":
            return await self._check_summary(seen, seen.own) or await self._execute(seen, seen.own)
        verdict = self._effect.needs_approval
        if callable(verdict):
            try:
                verdict = await self._ask(verdict, None)
            except Exception as error:
                return await self._refuse(seen, "failed", error)
        record = rules.asked(self._request, seen.own, time.time())
        if isinstance(verdict, str):
            record = record._replace(summary=clean_text(verdict))
        elif not verdict:
            return await self._execute(seen, record)
        return self._report(record) if await self._store(seen, record) else None

    async def _check_summary(self, seen: Snapshot, own: Record) -> ActionReport | None:
        """An approval covers what the person read. Returns a report if the action must not start."""
        summarize = self._effect.needs_approval
        if not (self._request.may_differ and own.summary and callable(summarize)):
            return None
        try:
            summary = await self._ask(summarize, None)
        except Exception:
            log.warning("could not check %s %s, which stays approved", own.action, own.id, exc_info=True)
            return self._report(own)
        if isinstance(summary, str) and clean_text(summary) == own.summary:
            return None
        return await self._refuse(seen, "failed", ActionFailed(_CHANGED))

    async def _execute(self, seen: Snapshot, record: Record) -> ActionReport | None:
        if self._runs.is_busy(record.id):
            if await self._pause():
                return None
            raise StorageError(f"the journal cannot yet record how the last try of {record.action} ended")
        ending = await self._runs.run(
            record,
            lambda tx, run: self._store_if_unchanged(tx, seen, run),
            self._effect.execute,
            self._request.arguments(record.approved_by),
            self._effect.timeout_s,
            self._on_done,
        )
        if ending is None:
            return None
        if ending.record.in_doubt and self._cut_off is None:
            self._cut_off = ending.error
            return None  # One try at settling it straight away.
        error = None if isinstance(ending.error, ActionWaiting | ActionUnderWay) else ending.error
        return ActionReport(_status_of(ending.record), ending.record.entry(), None, error, True, ending.value)

    async def _recover(self, seen: Snapshot, own: Record) -> ActionReport | None:
        verdict = None
        if self._effect.reconcile:
            try:
                verdict = await self._ask(self._effect.reconcile, own)
            except Exception:
                log.warning("could not reconcile %s %s", own.action, own.id, exc_info=True)
        if verdict is True or isinstance(verdict, Happened):
            record = rules.done(own, None if verdict is True else verdict.result, time.time())
            return ActionReport("done", record.entry(), ran=True) if await self._store(seen, record) else None
        if verdict is not None and verdict is not False:
            log.error("`reconcile` of %s should return True, False, None or Happened(...)", own.action)
        repeat = rules.may_repeat(own, self._effect.idempotent_for_s, time.time())
        if self._request.withdrawn:
            again = False
        elif self._cut_off:
            # A request that was cut off a moment ago may still land, so "did not" is too early to trust.
            again = repeat and not isinstance(self._cut_off, TimedOut)
        else:
            again = repeat or verdict is False
        return await self._execute(seen, own) if again else self._report(rules.as_known(own, False))

    async def _pause(self) -> bool:
        """Give another run time to end. False once it has had as long as this one would."""
        if self._waited_s >= (self._effect.timeout_s or math.inf):
            return False
        pause_s = min(self._waited_s + 0.005, _MAX_PAUSE_S)
        self._waited_s += pause_s
        await asyncio.sleep(pause_s)
        return True

    def _report(self, record: Record) -> ActionReport:
        status = _status_of(record)
        error = None if status == "done" or record.is_elsewhere else self._cut_off
        return ActionReport(status, record.entry(), error=error, ran=self._cut_off is not None)

    async def _ask(self, callback: Callable[..., Any], own: Record | None) -> Any:
        approved_by = own.approved_by if own and own.status not in ("failed", "denied") else None
        return await call(callback, self._request.arguments(approved_by), self._effect.timeout_s)

    def _look(self, tx: Tx, is_live: IsLive) -> Snapshot:
        own, rival = records.get_with_rival(tx, self._request.id, self._scope)
        return Snapshot(own, rival, is_live(tx, own if own and own.status == "under_way" else rival or own))

    async def _store(self, seen: Snapshot, new: Record) -> bool:
        return await self._runs.db.write(lambda tx: self._store_if_unchanged(tx, seen, new))

    def _store_if_unchanged(self, tx: Tx, seen: Snapshot, new: Record) -> bool:
        if seen.own is None:
            if not records.add(tx, new):
                return False
        elif records.get_with_rival(tx, new.id, self._scope) == (seen.own, seen.rival):
            records.update(tx, new)
        else:
            return False
        if self._alongside:
            self._alongside(tx)
        if self._on_done and new.status == "done":
            self._on_done(tx)
        return True
