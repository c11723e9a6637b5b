"""What a client has seen of each agent, first hand. Identities are free, so nobody else's word counts."""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from remit.protocol import ChainIntent, Intent
from remit.storage import Database, Schema, StorageError, Tx
from remit.support.recent import Recent

log = logging.getLogger("remit.sdk")

_SCHEMA = Schema(
    "track_records",
    [
        """
        CREATE TABLE client_track_records (
            owner TEXT NOT NULL, skill TEXT NOT NULL, agent_id TEXT NOT NULL, served BIGINT NOT NULL,
            faults DOUBLE PRECISION NOT NULL, updated_at DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (owner, skill, agent_id))
        """
    ],
)
FAULT_HALF_LIFE_S = 86400
MAX_AGENTS = 1000
"""Rows are kept for this many agents that have served, and as many again that have not."""
_FAULTS_LEFT_BY_A_SERVICE = 0.8
_TOO_MANY_FAULTS = 2.5
_MAX_CREDIT = 10
_FRESH_S = 1.0
_MAX_SKILLS = 64
_MAX_NOTED = 4096

Evidence = Literal["served", "fault", "dropped", "spoiled"]
"""A delivery that was `served` may be taken back: `dropped` by its owner, or `spoiled` by a fault."""


@dataclass(frozen=True, slots=True)
class TrackRecord:
    """One client's record of one agent, at one kind of work on one chain.

    `served` counts deliveries that passed the client's checks. `faults` fade, so they are not whole.
    `named` is whether the client's owner has listed the agent.
    """

    served: int = 0
    faults: float = 0
    named: bool = False

    @property
    def proven(self) -> bool:
        return self.named or (self.served > 0 and self.faults < _TOO_MANY_FAULTS)

    @property
    def credit(self) -> float:
        """Orders proven agents. It is capped, so that no run of deliveries outweighs a few faults."""
        return min(self.served, _MAX_CREDIT) + _MAX_CREDIT * self.named - 3 * self.faults

    def after(self, evidence: Evidence) -> "TrackRecord":
        if evidence == "served":
            return replace(self, served=self.served + 1, faults=self.faults * _FAULTS_LEFT_BY_A_SERVICE)
        served = max(self.served - (evidence != "fault"), 0)
        return replace(self, served=served, faults=self.faults + (evidence != "dropped"))

    def __str__(self) -> str:
        faults = round(self.faults)
        parts = [
            "named by you" if self.named else "",
            f"served you {'once' if self.served == 1 else f'{self.served} times'}" if self.served else "",
            f"{faults} recent fault{'s' * (faults > 1)}" if faults else "",
        ]
        return ", ".join(filter(None, parts)) or "new to you"


NEWCOMER = TrackRecord()


def skill_of(intent: Intent) -> str:
    """What a record is about. Cheap answers to questions earn no standing at swaps."""
    chain = [intent.user.chain] if isinstance(intent, ChainIntent) else []
    return " ".join(sorted(intent.capabilities) + chain)


class TrackRecords:
    """Keeps the records in the client's store. They are advice, so a store that fails stops no round."""

    def __init__(self, db: Database, owner: str, named: Collection[str]) -> None:
        self._db = db
        self._owner = owner
        self._named = dict.fromkeys(sorted(named), TrackRecord(named=True))
        self._read: Recent[str, tuple[float, dict[str, TrackRecord]]] = Recent(_MAX_SKILLS)
        self._unwritten: list[tuple[str, str, Evidence]] = []
        self._noted: Recent[tuple[str, bool], bool] = Recent(_MAX_NOTED)

    async def open(self) -> None:
        await self._db.migrate(_SCHEMA)

    async def of(self, skill: str) -> Mapping[str, TrackRecord]:
        """The records by agent id. What another process has seen shows within a second or two."""
        read_at, records = self._read.get(skill) or (float("-inf"), dict(self._named))
        if time.monotonic() - read_at > _FRESH_S:
            if read_at > 0:  # Of a burst of rounds, one reads the store, and the rest go by the last reading.
                self._read.put(skill, (time.monotonic(), records))
            try:
                await self.flush()
                records = self._named | await self._load(skill)
                self._read.put(skill, (time.monotonic(), records))
            except StorageError as error:
                log.warning("the agents' records cannot be read: %s", error)
        return records

    async def note(self, skill: str, agent_id: str, deal: str, evidence: Evidence) -> None:
        """Add what came of a deal, once. An agent's further deliveries are written in batches."""
        if self._noted.get(once := (deal, evidence == "served")):
            return
        self._noted.put(once, True)
        _, records = self._read.get(skill) or (0, {})
        before = records.get(agent_id, NEWCOMER)
        records[agent_id] = before.after(evidence)
        self._unwritten.append((skill, agent_id, evidence))
        if evidence != "served" or not before.served:
            await self.flush()

    async def flush(self) -> None:
        batch, self._unwritten = self._unwritten, []
        try:
            if batch:
                await self._db.write(lambda tx: self._write(tx, batch), sync=False)
        except StorageError as error:
            log.warning("the agents' records cannot be written: %s", error)

    async def _load(self, skill: str) -> dict[str, TrackRecord]:
        sql = "SELECT agent_id, served, faults, updated_at FROM client_track_records"
        rows = await self._db.read(
            lambda tx: tx.all(f"{sql} WHERE owner = ? AND skill = ?", self._owner, skill)
        )
        return {row[0]: _faded(*row[1:], named=row[0] in self._named) for row in rows}

    def _write(self, tx: Tx, batch: list[tuple[str, str, Evidence]]) -> None:
        records: dict[tuple[str, str], TrackRecord] = {}
        has_grown = False
        for skill, agent_id, evidence in batch:
            if (record := records.get(key := (skill, agent_id))) is None:
                row = tx.one(
                    "DELETE FROM client_track_records WHERE owner = ? AND skill = ? AND agent_id = ? "
                    "RETURNING served, faults, updated_at",
                    *(self._owner, *key),
                )
                record = _faded(*row) if row else NEWCOMER
            records[key] = record.after(evidence)
            has_grown |= not (record.served and records[key].served)
        for key, record in records.items():
            values = (self._owner, *key, record.served, record.faults, time.time())
            tx.run("INSERT INTO client_track_records VALUES (?, ?, ?, ?, ?, ?)", *values)
        for group in ("served = 0", "served > 0") if has_grown else ():  # Strangers push out only strangers.
            rows = f"FROM client_track_records WHERE owner = ? AND {group}"
            kept = f"SELECT skill, agent_id {rows} ORDER BY updated_at DESC LIMIT {MAX_AGENTS}"
            tx.run(f"DELETE {rows} AND (skill, agent_id) NOT IN ({kept})", self._owner, self._owner)


def _faded(served: int, faults: float, updated_at: float, *, named: bool = False) -> TrackRecord:
    return TrackRecord(served, faults * 0.5 ** (max(time.time() - updated_at, 0) / FAULT_HALF_LIFE_S), named)
