"""Tells agents the outcomes that they asked for, at least once.

An outcome is queued in the transaction that stores it, and stays queued until its agent has `heard` it.
"""

import time
from collections.abc import Iterator
from functools import partial

from pydantic_core import from_json, to_json

from remit.hub.jobs import JobRecord
from remit.protocol.frames import Ended
from remit.storage import Database, Schema, Tx

SCHEMA = Schema(
    "hub_outcomes",
    [
        """
        CREATE TABLE hub_outcomes (
            agent_id TEXT NOT NULL, intent_id TEXT NOT NULL, queued_at DOUBLE PRECISION NOT NULL,
            due_at DOUBLE PRECISION NOT NULL, frame TEXT NOT NULL, PRIMARY KEY (agent_id, intent_id));
        CREATE INDEX hub_outcomes_due ON hub_outcomes (agent_id, due_at)
        """
    ],
)
KEEP_S = 7 * 86400
_FIRST_REPEAT_S = 2
_LONGEST_PAUSE_S = 600
_BATCH = 256
_BATCH_CHARS = 2 * 2**20


def news(old: JobRecord | None, job: JobRecord) -> Iterator[tuple[str, Ended]]:
    """The outcomes that a change to a job has added, each with the agent that asked to be told."""
    for before, after in zip(old.attempts if old else (), job.attempts, strict=False):
        if after.outcome and not before.outcome and after.bid.wants_outcome:
            yield (
                after.bid.agent_id,
                Ended(
                    type="ended",
                    intent=job.intent.token,
                    quote=after.bid.quote.token,
                    acceptance=after.acceptance.token,
                    outcome=after.outcome.token,
                ),
            )


def enqueue(tx: Tx, old: JobRecord, job: JobRecord) -> None:
    for agent_id, frame in news(old, job):
        now = time.time()
        tx.run(
            "INSERT INTO hub_outcomes VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            *(agent_id, job.id, now, now + _FIRST_REPEAT_S, to_json(frame).decode()),
        )


class Outcomes:
    """The queue of outcomes that their agents have not heard."""

    def __init__(self, db: Database) -> None:
        self._db = db

    async def waiting(self) -> list[str]:
        """The agents with an outcome that is due to be sent again."""
        sql, now = "SELECT DISTINCT agent_id FROM hub_outcomes WHERE due_at <= ?", time.time()
        return [agent_id for (agent_id,) in await self._db.read(lambda tx: tx.all(sql, now))]

    async def hasten(self, agent_id: str) -> bool:
        """Make all of an agent's outcomes due now, and return whether it has any."""
        sql = "SELECT 1 FROM hub_outcomes WHERE agent_id = ? LIMIT 1"
        if found := await self._db.read(lambda tx: tx.one(sql, agent_id)):
            update = "UPDATE hub_outcomes SET due_at = 0 WHERE agent_id = ? AND due_at > 0"
            await self._db.write(lambda tx: tx.run(update, agent_id), sync=False)
        return bool(found)

    async def take_due(self, agent_id: str) -> list[Ended]:
        """Return a batch to send. Each is due again after a pause that grows with its age."""
        return await self._db.write(partial(_take_due, agent_id, time.time()), sync=False)

    async def heard(self, agent_id: str, intent_id: str) -> None:
        sql = "DELETE FROM hub_outcomes WHERE agent_id = ? AND intent_id = ?"
        await self._db.write(lambda tx: tx.run(sql, agent_id, intent_id), sync=False)

    async def forget_old(self) -> None:
        sql, before = "DELETE FROM hub_outcomes WHERE queued_at < ?", time.time() - KEEP_S
        await self._db.write(lambda tx: tx.run(sql, before), sync=False)


def _take_due(agent_id: str, now: float, tx: Tx) -> list[Ended]:
    frames, room = [], _BATCH_CHARS
    sql = "SELECT intent_id, queued_at FROM hub_outcomes WHERE agent_id = ? AND due_at <= ? ORDER BY due_at"
    for intent_id, queued_at in tx.all(f"{sql} LIMIT {_BATCH}", agent_id, now):
        pause_s = min(max(now - queued_at, _FIRST_REPEAT_S), _LONGEST_PAUSE_S)
        ((frame,),) = tx.all(
            "UPDATE hub_outcomes SET due_at = ? WHERE agent_id = ? AND intent_id = ? RETURNING frame",
            *(now + pause_s, agent_id, intent_id),
        )
        frames.append(from_json(frame))
        if (room := room - len(frame)) < 0:
            break
    return frames
