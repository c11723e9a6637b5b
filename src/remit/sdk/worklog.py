"""An agent's record of the jobs that it has begun, so that none is executed twice."""

from remit.storage import Database, Schema, Tx

_SCHEMA = Schema(
    "agent",
    [
        """
        CREATE TABLE agent_jobs (
            agent_id TEXT NOT NULL, intent_digest TEXT NOT NULL,
            keep_until DOUBLE PRECISION NOT NULL, kind TEXT, token TEXT,
            PRIMARY KEY (agent_id, intent_digest));
        CREATE INDEX agent_jobs_by_age ON agent_jobs (keep_until)
        """
    ],
)
_TIDY_EVERY = 256

Answer = tuple[str, str]
"""A frame's type, `respond` or `fail`, and the signed message that it carries."""


class WorkLog:
    def __init__(self, db: Database, agent_id: str) -> None:
        self._db = db
        self._agent_id = agent_id
        self._begun = 0

    async def open(self) -> None:
        await self._db.migrate(_SCHEMA)

    async def begin(self, intent_digest: str, now: float, keep_until: float) -> bool:
        """Note that a job is about to run. False if it has been begun before."""
        tidy = self._begun % _TIDY_EVERY == 0
        self._begun += 1

        def work(tx: Tx) -> bool:
            if tidy:
                tx.run("DELETE FROM agent_jobs WHERE keep_until < ?", now)
            sql = "INSERT INTO agent_jobs VALUES (?, ?, ?, NULL, NULL) ON CONFLICT DO NOTHING"
            return tx.run(sql, self._agent_id, intent_digest, keep_until) == 1

        return await self._db.write(work)

    async def finish(self, intent_digest: str, answer: Answer) -> None:
        sql = "UPDATE agent_jobs SET kind = ?, token = ? WHERE agent_id = ? AND intent_digest = ?"
        await self._db.write(lambda tx: tx.run(sql, *answer, self._agent_id, intent_digest))

    async def answer(self, intent_digest: str) -> Answer | None:
        sql = "SELECT kind, token FROM agent_jobs WHERE agent_id = ? AND intent_digest = ?"
        row = await self._db.read(lambda tx: tx.one(sql, self._agent_id, intent_digest))
        return (row[0], row[1]) if row and row[1] else None
