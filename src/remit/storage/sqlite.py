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
from pathlib import Path
from typing import Any

from remit.storage.base import Database, Row, StorageError, T, Tx

MEMORY = ":memory:"
_MAX_BATCH = 256
_LOCK_TIMEOUT_S = 30
_QUICK_SYNC_S = 0.002
"""While syncs are quicker than this, the hop to a thread and back would be much of their cost."""

_Write = tuple[Callable[[Tx], Any], bool, asyncio.Future[Any]]


class _Connection(sqlite3.Connection):
    synced = False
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

    def commit_timed(self) -> None:
        start = time.perf_counter()
        self.commit()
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
        self._waiting: list[_Write] = []
        self._flusher: asyncio.Task[None] | None = None

    async def write(self, work: Callable[[Tx], T], *, sync: bool = True) -> T:
        loop = asyncio.get_running_loop()
        done: asyncio.Future[T] = loop.create_future()
        self._waiting.append((work, sync, done))
        if self._flusher is None or self._flusher.done():
            self._flusher = loop.create_task(self._flush())
        return await done

    async def read(self, work: Callable[[Tx], T]) -> T:
        try:
            return self._connections()[1].attempt(work)
        except (sqlite3.OperationalError, OSError) as error:
            raise self._unavailable(error) from error

    async def close(self) -> None:
        while self._flusher and not self._flusher.done():
            await asyncio.wait([self._flusher])
        if self._open:
            (writer, reader, thread), self._open = self._open, None
            thread.shutdown()
            reader.close()
            writer.close()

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

    async def _flush(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_MAX_BATCH], self._waiting[_MAX_BATCH:]
            try:
                results = await self._commit(batch)
            except Exception as error:
                results = [(None, self._unavailable(error))] * len(batch)
            for (_, _, done), (value, failure) in zip(batch, results, strict=True):
                if done.cancelled():
                    continue
                if failure is None:
                    done.set_result(value)
                else:
                    done.set_exception(failure)

    async def _commit(self, batch: list[_Write]) -> list[tuple[Any, Exception | None]]:
        writer, _, thread = self._connections()
        loop = asyncio.get_running_loop()
        if (sync := any(sync for _, sync, _ in batch)) != writer.synced:
            writer.execute(f"PRAGMA synchronous={'FULL' if sync else 'NORMAL'}")
            writer.synced = sync
        try:
            writer.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            await loop.run_in_executor(thread, writer.insist, "BEGIN IMMEDIATE")
        results: list[tuple[Any, Exception | None]] = []
        alone = len(batch) == 1  # The transaction is then the write's own, which saves it a savepoint.
        try:
            for work, _sync, _done in batch:
                try:
                    results.append((work(writer) if alone else writer.attempt(work), None))
                except Exception as error:
                    if not writer.in_transaction:
                        raise
                    if alone:
                        writer.rollback()
                    results.append((None, error))
            if not sync:
                writer.commit()
            elif writer.sync_s < _QUICK_SYNC_S:
                writer.commit_timed()
            else:
                await loop.run_in_executor(thread, writer.commit_timed)
        except Exception:
            writer.rollback()
            raise
        return results

    def _unavailable(self, error: Exception) -> StorageError:
        return StorageError(f"cannot use the database {self._path}: {error}")
