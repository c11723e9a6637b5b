"""Running actions' code. A run is stored before it starts, and counts as live until its end is stored."""

import asyncio
import inspect
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from remit.journal import erasure, records, rules
from remit.journal.records import Record
from remit.journal.signals import signal_of
from remit.storage import Database, Leases, StorageError, Tx
from remit.support.calls import TimedOut, call

log = logging.getLogger("remit.journal")

_GRACE_S = 5.0

T = TypeVar("T")
IsLive = Callable[[Tx, Record | None], bool]
Join = Callable[[Tx], None]
"""The caller's own statements, which run inside one of the journal's writes."""


class RunEnd(NamedTuple):
    """The entry after a run, with what the function returned or raised."""

    record: Record
    value: Any = None
    error: Exception | None = None


class Runs:
    """Starts this process's runs, stores how they end, and tells whether any run is still live."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.leases = Leases(db)
        self._live: dict[str, Record] = {}
        self._finishing: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        await self.db.migrate(records.SCHEMA)
        await self.leases.open()

    async def close(self) -> None:
        """Close the database, after a short wait for live runs. Only a person can settle one that is left."""
        deadline = time.monotonic() + _GRACE_S
        while self._live and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        for task in self._finishing:
            task.cancel()
        await asyncio.gather(*self._finishing, return_exceptions=True)
        for record in list(self._live.values()):
            if record.holder:
                record = rules.abandoned(record)
            with suppress(StorageError):
                await self._store(record)
        self._live.clear()
        await self.leases.close()
        await self.db.close()

    def is_busy(self, entry_id: str) -> bool:
        """Whether this process has a run of that entry whose end is not yet stored."""
        return entry_id in self._live

    def is_live(self, tx: Tx, record: Record | None) -> bool:
        """Whether the action's code may be running at this moment."""
        if record is None or record.holder is None:
            return False
        if record.holder == self.leases.holder:
            return self.is_busy(record.id)
        return self.leases.alive(tx, record.holder)

    async def look(self, work: Callable[[Tx, IsLive], T]) -> T:
        """Read entries, and ask whether they are live.

        A run can end after the snapshot is taken and before it is asked about, which looks like a crash.
        So a run counts as dead only once a later snapshot shows it unchanged.
        """
        dead: set[Record] = set()

        def is_live(tx: Tx, record: Record | None) -> bool:
            live = self.is_live(tx, record)
            if record and record.holder and not live:
                dead.add(record)
            return live

        while True:
            known = len(dead)
            result = await self.db.read(lambda tx: work(tx, is_live))
            if len(dead) == known:
                return result

    async def run(
        self,
        record: Record,
        claim: Callable[[Tx, Record], bool],
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        timeout_s: float | None,
        on_done: Join | None = None,
    ) -> RunEnd | None:
        """Claim an entry, call its function, and store how that ended. None if the claim is refused.

        `on_done` joins the write of a result that comes in time.
        """
        assert not self.is_busy(record.id)
        self._live[record.id] = run = rules.started(record, self.leases.holder, time.time())
        try:
            claimed = await self.db.write(lambda tx: claim(tx, run))
        except BaseException:  # The claim may have been stored all the same.
            self._finish_later(rules.never_called(run, record, time.time()))
            raise
        if not claimed:
            del self._live[run.id]
            return None
        threads: list[Future[Any]] = []
        try:
            value = await call(function, arguments, timeout_s, threads)
        except BaseException as error:
            # A framework's signal says only that this run did nothing, and not that an earlier one did.
            signal = error.__cause__ if record.in_doubt and signal_of(error.__cause__) else None
            end = rules.ended_by(run, signal or error, time.time())
            if threads and isinstance(error, TimedOut | asyncio.CancelledError):
                await self._finish(end._replace(holder=run.holder), threads[0])
            else:
                await self._finish(end)
            if isinstance(error, Exception):
                return RunEnd(end, error=error)
            raise
        await self._finish(end := rules.done(run, value, time.time()), on_done=on_done)
        return RunEnd(end, value)

    async def _finish(
        self, end: Record, thread: Future[Any] | None = None, on_done: Join | None = None
    ) -> None:
        try:
            await self._store(end, on_done)
        except BaseException:
            self._finish_later(end, thread, on_done)
            raise
        if thread:
            self._finish_later(end, thread)
        else:
            self._live.pop(end.id, None)

    async def _store(self, end: Record, on_done: Join | None = None) -> None:
        def store(tx: Tx) -> Record | None:
            """Returns the entry as it stands if someone has settled it, erased it or taken it over."""
            if records.end_run(tx, end, self.leases.holder):
                return on_done(tx) if on_done else None
            other = records.get(tx, end.id)
            if (
                other
                and other.erased
                and (other.attempts, other.holder) == (end.attempts, self.leases.holder)
            ):
                return erasure.erase(tx, rules.erased_end(other, end))
            return other

        other = await self.db.write(store)
        if other and end.status == "done" and (other.status, other.attempts) != ("done", end.attempts):
            log.error("%s %s took effect after it had been given up", end.action, end.id)

    def _finish_later(
        self, end: Record, thread: Future[Any] | None = None, on_done: Join | None = None
    ) -> None:
        self._live[end.id] = end
        task = asyncio.create_task(self._record_end(end, thread, on_done))
        self._finishing.add(task)
        task.add_done_callback(self._finishing.remove)

    async def _record_end(self, end: Record, thread: Future[Any] | None, on_done: Join | None) -> None:
        """Store the end of a run whose caller has gone: wait for its thread, and retry the write."""
        if thread:
            waiter = asyncio.wrap_future(thread)
            await asyncio.wait([waiter])
            if error := waiter.exception():
                end = rules.ended_by(end, error, time.time())
            elif inspect.isawaitable(thread.result()):  # The work itself was yet to come.
                end = end._replace(holder=None)
            else:
                end = rules.done(end, thread.result(), time.time())
            self._live[end.id] = end
        while True:
            try:
                await self._store(end, on_done)
                del self._live[end.id]
                return
            except StorageError as failure:
                log.warning("could not yet record how %s %s ended: %s", end.action, end.id, failure)
                await asyncio.sleep(1)
