"""What the hub keeps on disk. Each change to a job is one transaction around one pure rule."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic_core import from_json, to_json

from remit.hub import outcomes
from remit.hub.jobs import Attempt, JobRecord
from remit.protocol import NO_FAULT_CODES, RemitError
from remit.protocol.amounts import add_fees
from remit.protocol.frames import AgentInfo
from remit.storage import Database, Row, Schema, Tx
from remit.support.recent import Recent

SCHEMA = Schema(
    "hub",
    [
        """
        CREATE TABLE hub_jobs (
            seq SERIAL_KEY, id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL, signed_at DOUBLE PRECISION NOT NULL,
            version INTEGER NOT NULL, state TEXT NOT NULL, code TEXT, agent_id TEXT,
            created_at DOUBLE PRECISION NOT NULL, updated_at DOUBLE PRECISION NOT NULL,
            due_at DOUBLE PRECISION, record TEXT NOT NULL);
        CREATE INDEX hub_jobs_by_owner ON hub_jobs (owner, seq);
        CREATE INDEX hub_jobs_open ON hub_jobs (owner) WHERE state IN ('quoting', 'quoted', 'executing');
        CREATE TABLE hub_meta (cluster TEXT, pruned_before DOUBLE PRECISION NOT NULL);
        INSERT INTO hub_meta VALUES (NULL, 0);
        CREATE TABLE hub_ledger (
            seq SERIAL_KEY, agent_id TEXT NOT NULL, name TEXT NOT NULL, kind TEXT NOT NULL,
            agent_fee TEXT NOT NULL, dev_fee TEXT NOT NULL);
        CREATE TABLE hub_totals (
            agent_id TEXT PRIMARY KEY, name TEXT NOT NULL, deliveries BIGINT NOT NULL,
            failures BIGINT NOT NULL, timeouts BIGINT NOT NULL, refusals BIGINT NOT NULL,
            agent_fees TEXT NOT NULL, dev_fees TEXT NOT NULL);
        CREATE TABLE hub_replicas (id TEXT PRIMARY KEY, seen_at DOUBLE PRECISION NOT NULL);
        CREATE TABLE hub_presence (agent_id TEXT PRIMARY KEY, replica TEXT NOT NULL, info TEXT NOT NULL);
        CREATE TABLE hub_bans (identity TEXT PRIMARY KEY)
        """
    ],
)
_OPEN = "state IN ('quoting', 'quoted', 'executing')"
_BATCH = 1000
_CACHE_CHARS = 4 * 2**20


@dataclass(frozen=True, slots=True)
class AgentRecord:
    """An agent's running totals. Fees are owed for its deliveries less its refusals.

    A delivery that its client drops with one of NO_FAULT_CODES is taken out of `deliveries` again.
    """

    agent_id: str
    name: str
    deliveries: int = 0
    failures: int = 0
    timeouts: int = 0
    refusals: int = 0
    agent_fees: Decimal = Decimal(0)
    dev_fees: Decimal = Decimal(0)

    def to_dict(self) -> dict[str, Any]:
        counts = {kind: getattr(self, kind) for kind in ("deliveries", "failures", "timeouts", "refusals")}
        fees = {"agentFees": f"{self.agent_fees:f}", "devFees": f"{self.dev_fees:f}"}
        return {"agentId": self.agent_id, "name": self.name, **counts, **fees}


class Records:
    """Reads and writes the hub's tables."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.outcomes = outcomes.Outcomes(db)
        # Saves parsing an open job again. An entry is used only while its version is the stored one.
        self._open_jobs: Recent[str, JobRecord] = Recent(_CACHE_CHARS)

    async def open(self, replica: str) -> str:
        """Make or upgrade the tables. Returns the cluster's name: the id of the first replica that it had."""
        await self.db.migrate(SCHEMA, outcomes.SCHEMA)
        await self._run("UPDATE hub_meta SET cluster = ? WHERE cluster IS NULL", replica)
        return str((await self._rows("SELECT cluster FROM hub_meta"))[0][0])

    async def change(
        self, intent_id: str, rule: Callable[[JobRecord | None], JobRecord], *, sync: bool = True
    ) -> tuple[JobRecord | None, JobRecord]:
        """Apply a rule. Returns the job before and after, once the change is on disk."""

        def work(tx: Tx) -> tuple[JobRecord | None, JobRecord, int]:
            old = self._load(tx, intent_id)
            if (new := rule(old)) is old:
                return old, new, 0
            new = new._replace(version=new.version + 1)
            return old, new, _store(tx, old, new)

        old, new, size = await self.db.write(work, sync=sync)
        if new.due_at is None:
            self._open_jobs.drop(intent_id)
        elif size:
            self._open_jobs.put(intent_id, new, size)
        return old, new

    async def job(self, intent_id: str) -> JobRecord | None:
        return await self.db.read(lambda tx: self._load(tx, intent_id))

    def _load(self, tx: Tx, intent_id: str) -> JobRecord | None:
        cached = self._open_jobs.get(intent_id)
        unless_cached = "CASE WHEN version <> ? OR created_at <> ? THEN record END"
        known = (cached.version, cached.created_at) if cached else (0, 0.0)
        if not (
            row := tx.one(f"SELECT version, {unless_cached} FROM hub_jobs WHERE id = ?", *known, intent_id)
        ):
            return None
        return cached if row[1] is None else JobRecord.from_record(from_json(row[1]), row[0])

    async def count_open(self, owner: str) -> int:
        rows = await self._rows(f"SELECT count(*) FROM hub_jobs WHERE owner = ? AND {_OPEN}", owner)
        return int(rows[0][0])

    async def due(self, now: float) -> list[str]:
        sql = f"SELECT id FROM hub_jobs WHERE {_OPEN} AND due_at <= ? ORDER BY due_at LIMIT {_BATCH}"
        return [intent_id for (intent_id,) in await self._rows(sql, now)]

    async def won_by(self, agent_id: str) -> list[JobRecord]:
        """The jobs that wait for this agent's response."""
        sql = f"SELECT record, version FROM hub_jobs WHERE {_OPEN} AND state = 'executing' AND agent_id = ?"
        return [
            JobRecord.from_record(from_json(text), version)
            for text, version in await self._rows(sql, agent_id)
        ]

    async def history(self, owner: str | None, before: int | None, limit: int) -> list[Row]:
        """List jobs, newest first: (seq, id, owner, state, code, agent_id, created_at, updated_at)."""
        whose, values = ("AND owner = ?", (owner,)) if owner else ("", ())
        return await self._rows(
            "SELECT seq, id, owner, state, code, agent_id, created_at, updated_at FROM hub_jobs "
            f"WHERE seq < ? {whose} ORDER BY seq DESC LIMIT ?",
            *(before or 2**62, *values, limit),
        )

    async def prune(self, before: int) -> int:
        """Delete the jobs that were signed and finished before a time.

        From then on no intent signed before that time is taken, so none of them can be played again.
        """

        def delete(first: int, last: int, tx: Tx) -> int:
            old = "due_at IS NULL AND updated_at < ? AND signed_at < ?"
            deleted = tx.run(
                f"DELETE FROM hub_jobs WHERE seq BETWEEN ? AND ? AND {old}", first, last, before, before
            )
            if deleted:
                tx.run("UPDATE hub_meta SET pruned_before = ? WHERE pruned_before < ?", before, before)
            return deleted

        # Jobs are numbered as they arrive, so only the old end of the table is read.
        total, last = 0, 0
        sql = f"SELECT seq, created_at FROM hub_jobs WHERE seq > ? ORDER BY seq LIMIT {_BATCH}"
        while (rows := await self._rows(sql, last)) and rows[0][1] < before:
            last = rows[-1][0]
            total += await self.db.write(partial(delete, rows[0][0], last))
            await asyncio.sleep(0)
        return total

    async def totals(self) -> list[AgentRecord]:
        def work(tx: Tx) -> list[AgentRecord]:
            totals = {row[0]: _read_total(row) for row in tx.all("SELECT * FROM hub_totals")}
            for entry in tx.all("SELECT * FROM hub_ledger ORDER BY seq"):
                totals[entry[1]] = _add_entry(totals.get(entry[1]), entry)
            return sorted(totals.values(), key=lambda total: (-total.deliveries, total.agent_id))

        return await self.db.read(work)

    async def fold_ledger(self) -> bool:
        """Add a batch of ledger entries to the totals, and return whether more are left.

        Rounds only append entries, so they never contend for the row of a total.
        """

        def work(tx: Tx) -> bool:
            entries = tx.all(f"SELECT * FROM hub_ledger ORDER BY seq LIMIT {_BATCH}")
            totals: dict[str, AgentRecord] = {}
            for entry in entries:
                if (total := totals.get(entry[1])) is None:
                    row = tx.one("DELETE FROM hub_totals WHERE agent_id = ? RETURNING *", entry[1])
                    total = _read_total(row) if row else None
                totals[entry[1]] = _add_entry(total, entry)
            for total in totals.values():
                tx.run("INSERT INTO hub_totals VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *total.to_dict().values())
            tx.run("DELETE FROM hub_ledger WHERE seq <= ?", entries[-1][0] if entries else 0)
            return len(entries) == _BATCH

        return bool(await self._rows("SELECT 1 FROM hub_ledger LIMIT 1")) and await self.db.write(work)

    async def arrive(self, agent: AgentInfo, replica: str) -> None:
        await self._run(
            "INSERT INTO hub_presence VALUES (?, ?, ?) "
            "ON CONFLICT (agent_id) DO UPDATE SET replica = excluded.replica, info = excluded.info",
            *(agent.id, replica, agent.to_json()),
        )

    async def depart(self, agent_id: str, replica: str) -> None:
        await self._run("DELETE FROM hub_presence WHERE agent_id = ? AND replica = ?", agent_id, replica)

    async def presence(self) -> list[Row]:
        """(agent_id, replica, info, when that replica was last seen) for each agent that has not left."""
        return await self._rows(
            "SELECT agent_id, replica, info, coalesce(seen_at, 0) FROM hub_presence "
            "LEFT JOIN hub_replicas ON id = replica"
        )

    async def heartbeat(self, replica: str, now: float) -> None:
        sql = (
            "INSERT INTO hub_replicas VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at"
        )
        await self._run(sql, replica, now)

    async def forget_replicas(self, before: float) -> None:
        def work(tx: Tx) -> None:
            tx.run("DELETE FROM hub_replicas WHERE seen_at < ?", before)
            tx.run("DELETE FROM hub_presence WHERE replica NOT IN (SELECT id FROM hub_replicas)")

        await self.db.write(work)

    async def bans(self) -> frozenset[str]:
        return frozenset(identity for (identity,) in await self._rows("SELECT identity FROM hub_bans"))

    async def set_banned(self, identity: str, banned: bool) -> None:
        add = "INSERT INTO hub_bans VALUES (?) ON CONFLICT DO NOTHING"
        await self._run(add if banned else "DELETE FROM hub_bans WHERE identity = ?", identity)

    async def _rows(self, sql: str, *values: object) -> list[Row]:
        return await self.db.read(lambda tx: tx.all(sql, *values))

    async def _run(self, sql: str, *values: object) -> None:
        await self.db.write(lambda tx: tx.run(sql, *values))


def _store(tx: Tx, old: JobRecord | None, job: JobRecord) -> int:
    record = to_json(job.to_record()).decode()
    winner = job.attempts[-1].bid.agent_id if job.attempts else None
    values = (job.version, job.state, job.code, winner, job.updated_at, job.due_at, record, job.id)
    if old is None:
        signed_at = float(job.intent.message.metadata.timestamp)
        if not tx.run(
            "INSERT INTO hub_jobs (version, state, code, agent_id, updated_at, due_at, record, id, owner, "
            "created_at, signed_at) SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? "
            "FROM hub_meta WHERE pruned_before <= ?",
            *(*values, job.intent.signer, job.created_at, signed_at, signed_at),
        ):
            raise RemitError("the intent is older than the history that this hub keeps", code="too_old")
        return len(record)
    tx.run(
        "UPDATE hub_jobs SET version = ?, state = ?, code = ?, agent_id = ?, updated_at = ?, due_at = ?, "
        "record = ? WHERE id = ?",
        *values,
    )
    outcomes.enqueue(tx, old, job)
    for before, after in zip(old.attempts, job.attempts, strict=False):
        for kind in _ledger_entries(before, after):
            bid, quote = after.bid, after.bid.quote.message
            tx.run(
                "INSERT INTO hub_ledger (agent_id, name, kind, agent_fee, dev_fee) VALUES (?, ?, ?, ?, ?)",
                *(bid.agent_id, bid.agent_name, kind, str(quote.agent_fee), str(quote.dev_fee)),
            )
    return len(record)


def _ledger_entries(before: Attempt, after: Attempt) -> Iterator[str]:
    """The ledger entries for a change: a count of AgentRecord to add one to, or `dropped`."""
    if after.response and not before.response:
        yield "deliveries"
    if after.code and not before.code:
        # Only the client can excuse an agent: the code of a Failure is the agent's own word.
        if after.outcome and after.code in NO_FAULT_CODES:
            if after.response:
                yield "dropped"
        elif after.response:
            yield "refusals"
        else:
            yield "timeouts" if after.code in ("timeout", "agent_gone") else "failures"


def _read_total(row: Row) -> AgentRecord:
    return AgentRecord(row[0], row[1], row[2], row[3], row[4], row[5], Decimal(row[6]), Decimal(row[7]))


def _add_entry(total: AgentRecord | None, entry: Row) -> AgentRecord:
    _, agent_id, name, kind, agent_fee, dev_fee = entry
    total = total or AgentRecord(agent_id, name)
    count, step = ("deliveries", -1) if kind == "dropped" else (kind, 1)
    changes = {"name": name, count: getattr(total, count) + step}
    if kind in ("deliveries", "refusals", "dropped"):
        sign = "" if kind == "deliveries" else "-"
        changes["agent_fees"] = add_fees(total.agent_fees, Decimal(sign + agent_fee))
        changes["dev_fees"] = add_fees(total.dev_fees, Decimal(sign + dev_fee))
    return replace(total, **changes)
