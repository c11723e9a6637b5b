"""One writer at a time for a named thing, across tasks, processes and machines.

A lease lasts as long as its holder. A holder shows that it lives by a heartbeat in the database, and by
a lock file that the kernel releases when the process dies. So a restart on the same machine carries on
at once, and only a holder that is frozen or on another machine has to be waited out.
"""

import asyncio
import itertools
import logging
import math
import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar
from weakref import WeakValueDictionary

from remit.protocol import RemitError
from remit.storage.base import Database, Schema, StorageError, Tx
from remit.storage.sqlite import MemoryDatabase

if TYPE_CHECKING:
    from filelock import BaseFileLock

log = logging.getLogger(__name__)

DEFAULT_TTL_S = 30.0
_SCHEMA = Schema(
    "leases",
    [
        """
        CREATE TABLE lease_holders (id TEXT PRIMARY KEY, expires_at DOUBLE PRECISION NOT NULL);
        CREATE TABLE leases (name TEXT PRIMARY KEY, holder TEXT NOT NULL, fence BIGINT NOT NULL)
        """
    ],
)


class LeaseLost(RemitError):
    """Another process has taken over a lease, because this one did not renew it in time."""

    code = "lease_lost"


class LeaseBusy(RemitError):
    """The wait for a lease was given up while someone else still held it."""

    code = "busy"


@dataclass(frozen=True, slots=True)
class Lease:
    """The right to write one named thing. `fence` tells it from the holder's earlier leases of that name."""

    name: str
    holder: str
    fence: int

    STANDS: ClassVar[str] = "EXISTS (SELECT 1 FROM leases WHERE name = ? AND holder = ? AND fence = ?)"
    """SQL, for a statement that checks the lease on its way. It takes `name`, `holder` and `fence`."""

    def check(self, tx: Tx) -> None:
        """Raise LeaseLost unless the lease still stands. Call it in each transaction that it protects."""
        if tx.one("SELECT holder, fence FROM leases WHERE name = ?", self.name) != (self.holder, self.fence):
            raise LeaseLost(f"another process has taken over {self.name}")


class Leases:
    """This process as a holder of leases in one database, between `open` and `close`."""

    def __init__(self, db: Database, *, ttl_s: float = DEFAULT_TTL_S) -> None:
        self.holder = ""
        self._db = db
        self._ttl_s = ttl_s
        self._fences = itertools.count(1)
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._proof: BaseFileLock | None = None
        self._heart: asyncio.Task[None] | None = None

    async def open(self) -> None:
        await self._db.migrate(_SCHEMA)
        self.holder = secrets.token_hex(16)
        if not isinstance(self._db, MemoryDatabase):
            self._proof = _lock(self.holder)
            self._proof.acquire()
        await self._db.write(self._renew)
        for holder in await self._db.write(self._remove_dead_holders):
            _remove_lock_file(holder)
        self._heart = asyncio.create_task(self._keep_renewing())

    async def close(self) -> None:
        if self._heart is None:
            return
        heart, self._heart = self._heart, None
        heart.cancel()
        await asyncio.wait([heart])
        with suppress(StorageError):  # Then the leases run out by themselves.
            await self._db.write(lambda tx: _forget(tx, self.holder))
        if self._proof:
            self._proof.release()
            _remove_lock_file(self.holder)

    def alive(self, tx: Tx, holder: str) -> bool:
        """Whether that holder may still be at work."""
        if holder == self.holder:
            return True
        row = tx.one("SELECT expires_at FROM lease_holders WHERE id = ?", holder)
        return row is not None and row[0] > time.time() and not _died_here(holder)

    def queue(self, name: str) -> asyncio.Lock:
        """The lock on which this holder's own tasks wait their turn for `name`. Hold it around `take`."""
        return self._queues.setdefault(name, asyncio.Lock())

    def take(self, tx: Tx, name: str) -> Lease | None:
        """Try once to take a lease. Returns None while another holder has it."""
        row = (name, self.holder, next(self._fences))
        if not tx.run("INSERT INTO leases VALUES (?, ?, ?) ON CONFLICT DO NOTHING", *row):
            ((holder,),) = tx.all("SELECT holder FROM leases WHERE name = ?", name)
            if holder != self.holder and self.alive(tx, holder):
                return None
            tx.run("UPDATE leases SET holder = ?, fence = ? WHERE name = ?", *row[1:], name)
        return Lease(*row)

    @asynccontextmanager
    async def hold(
        self,
        name: str,
        *,
        timeout_s: float = math.inf,
        give_up: Callable[[], bool] = lambda: False,
        on_take: Callable[[Tx, Lease], None] | None = None,
        on_release: Callable[[Tx], None] | None = None,
    ) -> AsyncIterator[Lease]:
        """Wait for a lease, and release it afterwards. This process's tasks get it in the order they ask.

        Raises LeaseBusy after `timeout_s`, or when `give_up` says so. `on_take` and `on_release` join the
        writes that take and release it, which saves two transactions. Only the second is synced.
        """
        deadline = time.monotonic() + timeout_s

        def take(tx: Tx) -> Lease | None:
            if (lease := self.take(tx, name)) and on_take:
                on_take(tx, lease)
            return lease

        def release(tx: Tx) -> None:
            if on_release:
                on_release(tx)
            # By holder, not by fence: a task cancelled while it took the lease never saw its fence.
            tx.run("DELETE FROM leases WHERE name = ? AND holder = ?", name, self.holder)

        queue = await self._join_queue(name, timeout_s)
        try:
            pause_s = 0.005
            while (lease := await self._db.write(take, sync=False)) is None:
                if time.monotonic() > deadline or give_up():
                    raise LeaseBusy(f"another process still holds {name}")
                await asyncio.sleep(pause_s := min(2 * pause_s, 0.25))
            yield lease
        except BaseException:
            with suppress(StorageError, LeaseLost):
                await self._db.write(release, sync=bool(on_release))
            raise
        else:
            with nullcontext() if on_release else suppress(StorageError):
                await self._db.write(release, sync=bool(on_release))
        finally:
            queue.release()

    async def _join_queue(self, name: str, timeout_s: float) -> asyncio.Lock:
        """Wait for this holder's earlier tasks that want `name`. Returns a lock that the caller releases."""
        is_first = name not in self._queues
        queue = self.queue(name)
        if is_first:  # It cannot have to wait, so it needs no timer.
            await queue.acquire()
            return queue
        try:
            async with asyncio.timeout(None if timeout_s == math.inf else timeout_s):
                await queue.acquire()
        except TimeoutError:
            raise LeaseBusy(f"another task still holds {name}") from None
        return queue

    def _renew(self, tx: Tx) -> None:
        tx.run(
            "INSERT INTO lease_holders VALUES (?, ?) "
            "ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at",
            *(self.holder, time.time() + self._ttl_s),
        )

    def _remove_dead_holders(self, tx: Tx) -> list[str]:
        dead = [holder for (holder,) in tx.all("SELECT id FROM lease_holders") if not self.alive(tx, holder)]
        for holder in dead:
            _forget(tx, holder)
        return [holder for holder in dead if _died_here(holder)]

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(self._ttl_s / 4)
            try:
                await self._db.write(self._renew)
            except StorageError as error:
                log.warning("could not renew leases: %s", error)


def _forget(tx: Tx, holder: str) -> None:
    tx.run("DELETE FROM leases WHERE holder = ?", holder)
    tx.run("DELETE FROM lease_holders WHERE id = ?", holder)


def _lock_file(holder: str) -> Path:
    return Path(tempfile.gettempdir(), f"remit-{holder}.lock")


def _lock(holder: str) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(_lock_file(holder), blocking=False, thread_local=False, mode=0o600)


def _remove_lock_file(holder: str) -> None:
    with suppress(OSError):
        _lock_file(holder).unlink()


def _died_here(holder: str) -> bool:
    """Whether a holder is known to be dead: its lock file is on this machine, and nobody holds it."""
    if not _lock_file(holder).exists():
        return False
    try:
        with _lock(holder):
            return True
    except OSError:
        return False
