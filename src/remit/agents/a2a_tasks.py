"""Which A2A task each job has begun, so that none is begun twice."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from remit.protocol import TextIntent
from remit.sdk import Job
from remit.storage import Schema, Store, Tx, open_database
from remit.support.text import digest

_SCHEMA = Schema(
    "a2a",
    [
        """
        CREATE TABLE a2a_tasks (
            url TEXT NOT NULL, job TEXT NOT NULL, task_id TEXT NOT NULL, begun_at DOUBLE PRECISION NOT NULL,
            open_question TEXT, PRIMARY KEY (url, job));
        CREATE INDEX a2a_tasks_open ON a2a_tasks (open_question) WHERE open_question IS NOT NULL;
        CREATE INDEX a2a_tasks_by_age ON a2a_tasks (begun_at)
        """
    ],
)
_KEEP_S = 2 * 86400
_TAKE_OVER_S = 3600


class TaskIds:
    """Stores the id of each job's A2A task."""

    def __init__(self, url: str, store: Store) -> None:
        self._db = open_database(store)
        self._url = url
        self._attended: set[str] = set()

    async def open(self) -> None:
        await self._db.migrate(_SCHEMA)

    async def close(self) -> None:
        await self._db.close()

    @asynccontextmanager
    async def attending(self, job: Job) -> AsyncIterator[None]:
        """Work on a job. If that is cut off, by a timeout or a stop, its question stays open."""
        sql = "UPDATE a2a_tasks SET open_question = NULL WHERE url = ? AND job = ?"
        self._attended.add(key := job.idempotency_key)
        try:
            yield
        finally:
            try:
                if not isinstance(sys.exception(), asyncio.CancelledError):
                    await self._db.write(lambda tx: tx.run(sql, self._url, key))
            finally:
                self._attended.discard(key)

    async def add(self, job: Job, task_id: str) -> None:
        def work(tx: Tx) -> None:
            tx.run("DELETE FROM a2a_tasks WHERE begun_at < ?", time.time() - _KEEP_S)
            values = (self._url, job.idempotency_key, task_id, time.time(), _question(job))
            tx.run("INSERT INTO a2a_tasks VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *values)

        await self._db.write(work)

    async def find(self, job: Job) -> str | None:
        sql = "SELECT task_id FROM a2a_tasks WHERE url = ? AND job = ?"
        row = await self._db.read(lambda tx: tx.one(sql, self._url, job.idempotency_key))
        return row[0] if row else None

    async def take_over(self, job: Job) -> str | None:
        """Give this job the task of the same client's same question, if one was left unanswered lately."""

        def work(tx: Tx) -> str | None:
            sql = "SELECT job, task_id FROM a2a_tasks WHERE open_question = ? AND url = ? AND begun_at > ?"
            for earlier, task_id in tx.all(sql, question, self._url, time.time() - _TAKE_OVER_S):
                if earlier not in self._attended:
                    sql = "UPDATE a2a_tasks SET job = ? WHERE url = ? AND job = ?"
                    tx.run(sql, job.idempotency_key, self._url, earlier)
                    return str(task_id)
            return None

        return await self._db.write(work) if (question := _question(job)) else None


def _question(job: Job) -> str | None:
    """None for any other capability, where a new intent is always a new request."""
    return digest(job.client_id, job.intent.data.raw_intent) if isinstance(job.intent, TextIntent) else None
