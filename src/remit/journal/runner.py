"""Carries out the journal's rules: look, decide, write down, and only then act."""

import asyncio
import inspect
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from remit.journal import records, rules
from remit.journal.calls import TimedOut, call, check_seconds
from remit.journal.entries import ActionFailed, Happened
from remit.journal.records import Record
from remit.journal.rules import Request, Seen, Step
from remit.protocol import ConfigError
from remit.storage import Database, Leases, StorageError, Tx

log = logging.getLogger("remit.journal")

_CLOSE_GRACE_S = 5.0
_MAX_PAUSE_S = 0.25

OutcomeStatus = Literal["done", "failed", "invalid", "needs_approval", "denied", "unknown", "held"]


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
        check_seconds(self.timeout_s, "timeout_s")
        check_seconds(self.idempotent_for_s, "idempotent_for_s")
        if not (isinstance(self.needs_approval, bool) or callable(self.needs_approval)):
            raise ConfigError("needs_approval should be True, False or a function")
        if not callable(self.execute) or not callable(self.reconcile or self.execute):
            raise ConfigError("an action and its `reconcile` should be functions")


class Outcome(NamedTuple):
    status: OutcomeStatus
    record: Record | None
    """The request's own entry, if it has one."""
    rival: Record | None = None
    """The entry for whose sake it is held."""
    error: Exception | None = None
    """What was raised just now."""
    ran: bool = False
    value: Any = None


class Runner:
    """The journal of one process, on one event loop."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.leases = Leases(db)
        self._running: set[str] = set()
        self._stragglers: dict[asyncio.Task[None], Record] = {}

    async def open(self) -> None:
        await self.db.migrate(records.SCHEMA)
        await self.leases.open()

    async def close(self) -> None:
        if self._stragglers:
            await asyncio.wait(self._stragglers, timeout=_CLOSE_GRACE_S)
        for task, record in list(self._stragglers.items()):
            task.cancel()
            await asyncio.wait([task])
            with suppress(StorageError):
                await self._end(record._replace(holder=rules.ABANDONED) if record.holder else record)
        await self.leases.close()
        await self.db.close()

    def is_live(self, tx: Tx, record: Record | None) -> bool:
        """Whether the action's code may be running at this moment."""
        if record is None or record.holder is None:
            return False
        if record.holder == self.leases.holder:
            return record.id in self._running
        return self.leases.alive(tx, record.holder)

    async def run(
        self, request: Request, effect: Effect, alongside: Callable[[Tx], None] | None = None
    ) -> Outcome:
        """Take a request as far as it can go. `alongside` joins each write that comes before an effect."""
        scope = records.scope_of(request.action, request.client_id, request.key)
        async with self.leases.queue(f"journal:{scope}"):
            job = _Job(self, request, effect, scope, alongside)
            while (outcome := await job.advance()) is None:
                pass
            return outcome

    async def execute(self, claim: Callable[[Tx], bool], run: Record, job: "_Job") -> Outcome | None:
        """Store that the action is running, run it, and store how it ended. None if the claim is lost."""
        self._running.add(run.id)
        try:
            claimed = await self.db.write(claim)
        except BaseException as error:  # The claim may have been stored all the same.
            unrun = error if run.started_at < run.updated_at else ActionFailed("Not run: it was interrupted.")
            self._straggle(rules.ended_by(run, unrun, time.time())._replace(occasion=None))
            raise
        if not claimed:
            self._running.discard(run.id)
            return None
        threads: list[Future[Any]] = []
        effect = job.effect
        try:
            value = await call(
                effect.execute, job.request.arguments(run.approved_by), effect.timeout_s, threads
            )
        except BaseException as error:
            end = rules.ended_by(run, error, time.time())
            cut_off = threads and isinstance(error, TimedOut | asyncio.CancelledError)
            await self._finish(
                end._replace(holder=run.holder) if cut_off else end, threads[0] if cut_off else None
            )
            if not isinstance(error, Exception):
                raise
            return Outcome("failed" if end.status == "failed" else "unknown", end, error=error, ran=True)
        end = rules.done(run, value, time.time())
        await self._finish(end, None)
        return Outcome("done", end, ran=True, value=value)

    async def _finish(self, end: Record, thread: Future[Any] | None) -> None:
        try:
            await self._end(end)
        except BaseException:
            self._straggle(end, thread)
            raise
        if thread:
            self._straggle(end, thread)
        else:
            self._running.discard(end.id)

    async def _end(self, end: Record) -> None:
        def work(tx: Tx) -> Record | None:
            now = records.get(tx, end.id)
            if now and now.in_doubt and (now.attempts, now.holder) == (end.attempts, self.leases.holder):
                records.save(tx, end)
                return None
            return now

        if (other := await self.db.write(work)) and end.status == "done" != other.status:
            log.error(
                "%s %s took effect after it was given up, and is now %s", end.action, end.id, other.status
            )

    def _straggle(self, end: Record, thread: Future[Any] | None = None) -> None:
        task = asyncio.create_task(self._see_through(end, thread))
        self._stragglers[task] = end
        task.add_done_callback(self._stragglers.pop)

    async def _see_through(self, end: Record, thread: Future[Any] | None) -> None:
        """Keep a run counted as live until its thread has ended and the database knows how."""
        if thread:
            waiter = asyncio.wrap_future(thread)
            await asyncio.wait([waiter])
            if error := waiter.exception():
                end = rules.ended_by(end, error, time.time())
            elif inspect.isawaitable(thread.result()):  # The work itself was yet to come.
                end = end._replace(holder=None)
            else:
                end = rules.done(end, thread.result(), time.time())
        while True:
            try:
                await self._end(end)
                self._running.discard(end.id)
                return
            except StorageError as failure:
                log.warning("could not yet record how %s %s ended: %s", end.action, end.id, failure)
                await asyncio.sleep(1)


class _Job:
    """One request on its way. Each step is decided on a snapshot, and stored only if that still holds."""

    def __init__(
        self,
        runner: Runner,
        request: Request,
        effect: Effect,
        scope: str,
        alongside: Callable[[Tx], None] | None,
    ) -> None:
        self.request = request
        self.effect = effect
        self._runner = runner
        self._scope = scope
        self._alongside = alongside
        self._validated = effect.validate is None
        self._cut_off: Outcome | None = None
        self._waited_s = 0.0

    async def advance(self) -> Outcome | None:
        """Take one step. None means that there is another."""
        seen = await self._runner.db.read(self._look)
        own, rival, live = seen
        step = rules.next_step(self.request, seen)
        known = own or rival
        # Validation is about starting. Asked after the effect, it would call a paid order invalid. But
        # another client learns nothing of an entry without passing it.
        foreign = known and known.client_id != self.request.client_id and self.request.may_begin
        if (
            not self._validated
            and (step is Step.BEGIN or foreign)
            and (invalid := await self._validate(seen))
        ):
            return invalid
        if step is Step.BEGIN:
            return await self._begin(seen)
        if step is Step.RECOVER and own:
            return await self._recover(seen, own)
        if step is Step.REFUSE:
            return await self._refuse(seen, "failed", rules.refusal(seen))
        if step is Step.WAIT and self._waited_s < (self.effect.timeout_s or float("inf")):
            pause_s = min(self._waited_s + 0.005, _MAX_PAUSE_S)
            self._waited_s += pause_s
            await asyncio.sleep(pause_s)
            return None
        if own is None or own.status == "approved" or (rival and step is not Step.REPORT):
            return Outcome("held", own, rules.as_known(rival, live) if rival else own)
        return self._report(rules.as_known(own, live))

    def _look(self, tx: Tx) -> Seen:
        own, rival = records.get_with_rival(tx, self.request.id, self._scope)
        return Seen(own, rival, self._runner.is_live(tx, rival or own))

    def _swap(self, seen: Seen, new: Record) -> Callable[[Tx], bool]:
        def work(tx: Tx) -> bool:
            if records.get_with_rival(tx, self.request.id, self._scope) != seen[:2]:
                return False
            if self._alongside:
                self._alongside(tx)
            records.save(tx, new)
            return True

        return work

    def _report(self, record: Record) -> Outcome:
        status: Any = "unknown" if record.in_doubt else record.status
        if self._cut_off:
            return Outcome(status, record, error=self._cut_off.error if status != "done" else None, ran=True)
        return Outcome(status, record)

    async def _ask(self, callback: Callable[..., Any], own: Record | None) -> Any:
        approved_by = own.approved_by if own and own.status not in ("failed", "denied") else None
        return await call(callback, self.request.arguments(approved_by), self.effect.timeout_s)

    async def _validate(self, seen: Seen) -> Outcome | None:
        assert self.effect.validate
        self._validated = True
        try:
            complaint = await self._ask(self.effect.validate, seen.own)
        except Exception as error:
            return await self._refuse(seen, "failed", error)
        return await self._refuse(seen, "invalid", ActionFailed(str(complaint))) if complaint else None

    async def _refuse(self, seen: Seen, status: OutcomeStatus, error: Exception) -> Outcome:
        own = seen.own
        if own and own.status == "approved" and own.client_id == self.request.client_id:
            spent = rules.ended_by(own, ActionFailed(rules.describe(error)), time.time())
            await self._runner.db.write(self._swap(seen, spent))
        return Outcome(status, None, error=error)

    async def _begin(self, seen: Seen) -> Outcome | None:
        if seen.own and seen.own.status == "approved":
            return await self._execute(seen, seen.own)
        verdict = self.effect.needs_approval
        if callable(verdict):
            try:
                verdict = await self._ask(verdict, None)
            except Exception as error:
                return await self._refuse(seen, "failed", error)
        record = rules.asked(self.request, seen.own, time.time())
        if isinstance(verdict, str):
            record = record._replace(summary=records.clean(verdict))
        elif not verdict:
            return await self._execute(seen, record)
        return self._report(record) if await self._runner.db.write(self._swap(seen, record)) else None

    async def _execute(self, seen: Seen, record: Record) -> Outcome | None:
        run = rules.started(record, self._runner.leases.holder, time.time())
        outcome = await self._runner.execute(self._swap(seen, run), run, self)
        if outcome and outcome.status == "unknown" and self._cut_off is None:
            self._cut_off = outcome
            return None  # One try at settling it straight away.
        return outcome

    async def _recover(self, seen: Seen, own: Record) -> Outcome | None:
        verdict = None
        if self.effect.reconcile:
            try:
                verdict = await self._ask(self.effect.reconcile, own)
            except Exception:
                log.warning("could not reconcile %s %s", own.action, own.id, exc_info=True)
        if verdict is True or isinstance(verdict, Happened):
            record = rules.done(own, None if verdict is True else verdict.result, time.time())
            stored = await self._runner.db.write(self._swap(seen, record))
            return Outcome("done", record, ran=True) if stored else None
        if verdict is not None and verdict is not False:
            log.error("`reconcile` of %s should return True, False, None or Happened(...)", own.action)
        repeat = rules.may_repeat(own, self.effect.idempotent_for_s, time.time())
        if self._cut_off:
            # A request that was cut off a moment ago may still land, so "did not" is too early to trust.
            again = repeat and not isinstance(self._cut_off.error, TimedOut)
        else:
            again = repeat or verdict is False
        return await self._execute(seen, own) if again else self._report(rules.as_known(own, False))
