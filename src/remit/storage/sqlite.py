"""SQLite with group commit: writes that arrive together share one transaction and one sync.

Statements run on the event loop. They take microseconds, and in a thread each would queue for the
interpreter lock. Only real waits leave the loop: for another process's lock, and for a slow disk.
"""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

from remit.storage.base import Database, Row, StorageError, T, Tx

MEMORY = ":memory:"
_MAX_BATCH = 256
_LOCK_TIMEOUT_S = 30
_QUICK_SYNC_S = 0.002
"""While syncs are quicker than this, the hop to a thread and back would be much of their cost."""


@dataclass(slots=True)
class _Write:
    work: Callable[[Tx], Any]
    sync: bool
    ended: asyncio.Future[None]
    value: Any = None
    error: Exception | None = None


_Batch = list[_Write]
_Step = Callable[[_Batch], None]


def _end(batch: _Batch) -> None:
    for write in batch:
        if not write.ended.done():
            write.ended.set_result(None)


class _Connection(sqlite3.Connection):
    synced = False
    """Whether the transaction that was begun last is synced as it commits."""
    sync_s = _QUICK_SYNC_S
    """A moving average of how long a synced commit takes."""

    def run(self, sql: str, *values: object) -> int:
        return self.execute(sql, values).rowcount

    def one(self, sql: str, *values: object) -> Row | None:
        row: Row | None = self.execute(sql, values).fetchone()
        return row

    def all(self, sql: str, *values: object) -> list[Row]:
        return self.execute(sql, values).fetchall()

    def attempt(self, work: Callable[[Tx], T]) -> T:
        """Run `work` whole or not at all: alone, or as one part of an open transaction."""
        self.execute("SAVEPOINT work")
        try:
            return work(self)
        except BaseException:
            if self.in_transaction:  # A full disk has rolled everything back already.
                self.execute("ROLLBACK TO work")
            raise
        finally:
            if self.in_transaction:
                self.execute("RELEASE work")

    def try_begin(self, sync: bool) -> bool:
        """Begin a transaction, unless another process holds the lock."""
        if sync != self.synced:
            self.execute(f"PRAGMA synchronous={'FULL' if sync else 'NORMAL'}")
            self.synced = sync
        try:
            self.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return False
        return True

    def apply(self, batch: _Batch) -> None:
        """Run each write in the open transaction. One that raises is undone, and spares the others."""
        alone = len(batch) == 1  # The transaction is then the write's own, which saves it a savepoint.
        for write in batch:
            try:
                write.value = write.work(self) if alone else self.attempt(write.work)
            except Exception as error:
                if not self.in_transaction:
                    raise
                if alone:
                    self.rollback()
                write.error = error

    def commit_timed(self) -> None:
        start = time.perf_counter()
        self.commit()
        if self.synced:
            self.sync_s += (time.perf_counter() - start - self.sync_s) / 16

    def insist(self, sql: str) -> None:
        """Execute a statement, waiting while another process holds the lock that it needs."""
        deadline = time.monotonic() + _LOCK_TIMEOUT_S
        while True:
            try:
                self.execute(sql)
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.002)


def _connect(path: str | Path, timeout_s: float) -> _Connection:
    return sqlite3.connect(
        path, timeout=timeout_s, isolation_level=None, check_same_thread=False, factory=_Connection
    )


class MemoryDatabase(Database):
    """Lives as long as this object does, so closing and opening it again loses nothing."""

    _serial_key = "INTEGER PRIMARY KEY AUTOINCREMENT"

    def __init__(self) -> None:
        self._connection = _connect(MEMORY, 0)

    async def write(self, work: Callable[[Tx], T], *, sync: bool = True) -> T:
        return self._connection.attempt(work)

    async def read(self, work: Callable[[Tx], T]) -> T:
        return self._connection.attempt(work)

    async def close(self) -> None:
        pass

    def __del__(self) -> None:
        self._connection.close()


class SqliteDatabase(Database):
    """A file in WAL mode with `synchronous=FULL`, readable by its owner only. Processes may share it."""

    _serial_key = "INTEGER PRIMARY KEY AUTOINCREMENT"

    def __init__(self, path: Path) -> None:
        self._path = path.expanduser().absolute()
        self._open: tuple[_Connection, _Connection, ThreadPoolExecutor] | None = None
        self._waiting: _Batch = []
        self._in_thread: asyncio.Future[None] | None = None
        """The lock or the sync that a batch waits for. No other batch begins meanwhile."""

    async def write(self, work: Callable[[Tx], T], *, sync: bool = True) -> T:
        self._waiting.append(write := _Write(work, sync, asyncio.get_running_loop().create_future()))
        try:
            await asyncio.sleep(0)  # Other tasks add their writes, and the first to wake commits them all.
        finally:
            if not write.ended.done():
                self._flush()
        await write.ended
        if write.error is not None:
            raise write.error
        return cast(T, write.value)

    async def read(self, work: Callable[[Tx], T]) -> T:
        try:
            return self._connections()[1].attempt(work)
        except (sqlite3.OperationalError, OSError) as error:
            raise self._unavailable(error) from error

    async def close(self) -> None:
        self._flush()
        while self._in_thread:
            await asyncio.wait([self._in_thread])
        self._disconnect()

    async def scrub(self) -> None:
        """Write the file anew and empty its log. It takes time by the file's size, and writers wait."""

        def rewrite() -> None:
            with closing(_connect(self._path, 0)) as connection:
                connection.insist("VACUUM")  # `secure_delete` would miss what was deleted without it.
                deadline = time.monotonic() + _LOCK_TIMEOUT_S
                while connection.all("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                    if time.monotonic() > deadline:
                        raise sqlite3.OperationalError("a reader keeps deleted rows in its log")
                    time.sleep(0.002)

        try:
            self._connections()
            await asyncio.to_thread(rewrite)
        except (sqlite3.OperationalError, OSError) as error:
            raise self._unavailable(error) from error

    def _connections(self) -> tuple[_Connection, _Connection, ThreadPoolExecutor]:
        if self._open is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # O_EXCL, because closing a descriptor of a database in use would drop this process's locks.
            with suppress(FileExistsError):
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
            writer = _connect(self._path, 0)
            writer.insist("PRAGMA journal_mode=WAL")
            writer.insist("PRAGMA synchronous=NORMAL")
            writer.insist("PRAGMA fullfsync=ON")  # On macOS, a plain fsync stops at the drive's cache.
            self._open = writer, _connect(self._path, _LOCK_TIMEOUT_S), ThreadPoolExecutor(1, "remit-sqlite")
        return self._open

    def _disconnect(self) -> None:
        if self._open:
            (writer, reader, thread), self._open, self._in_thread = self._open, None, None
            thread.shutdown()
            reader.close()
            writer.close()

    def _flush(self) -> None:
        if self._in_thread and self._in_thread.get_loop().is_closed():
            self._disconnect()  # Nothing is left to carry that batch on, or to wait for it.
        while self._waiting and not self._in_thread:
            batch, self._waiting = self._waiting[:_MAX_BATCH], self._waiting[_MAX_BATCH:]
            self._take_step(self._commit, batch)

    def _commit(self, batch: _Batch) -> None:
        """Run a batch and commit it. After a wait for the lock it is called again, inside the transaction."""
        writer = self._connections()[0]
        if not (writer.in_transaction or writer.try_begin(any(write.sync for write in batch))):
            self._wait_in_thread(partial(writer.insist, "BEGIN IMMEDIATE"), self._commit, batch)
            return
        writer.apply(batch)
        if writer.synced and writer.sync_s >= _QUICK_SYNC_S:
            self._wait_in_thread(writer.commit_timed, _end, batch)
            return
        writer.commit_timed()
        _end(batch)

    def _wait_in_thread(self, wait: Callable[[], None], then: _Step, batch: _Batch) -> None:
        """Go on by a callback, not in a task: cancelling every task must not leave a transaction open."""

        def carry_on(waited: asyncio.Future[None]) -> None:
            self._in_thread = None
            if error := waited.exception():
                self._fail(batch, error)
            else:
                self._take_step(then, batch)
            self._flush()

        self._in_thread = asyncio.get_running_loop().run_in_executor(self._connections()[2], wait)
        self._in_thread.add_done_callback(carry_on)

    def _take_step(self, step: _Step, batch: _Batch) -> None:
        try:
            step(batch)
        except BaseException as error:
            self._fail(batch, error)
            if not isinstance(error, Exception):
                raise

    def _fail(self, batch: _Batch, error: BaseException) -> None:
        for write in batch:
            write.error = self._unavailable(error)
        _end(batch)
        if self._open:
            self._open[0].rollback()

    def _unavailable(self, error: BaseException) -> StorageError:
        return StorageError(f"cannot use the database {self._path}: {error}")
