"""An agent's own record of its fees: what each job earned, and the authorization that pays it.

owed --> held --> collected      a final block shows the transfer
  |        +----> unpaid         a final block shows that the authorization has lapsed, or gone elsewhere
  +-------------> unpaid         the outcome had no good authorization
  +-------------> dropped        the client got an answer, and did not commit to it
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from decimal import Decimal
from typing import Literal, Self

from remit.protocol import FeeAsset, FeeAuthorization
from remit.protocol.amounts import add_fees
from remit.protocol.fees import FeeName
from remit.protocol.formats import printable
from remit.storage import Database, Schema, Store, Tx, open_database

_SCHEMA = Schema(
    "earnings",
    [
        """
        CREATE TABLE agent_fees (
            seq SERIAL_KEY, agent_id TEXT NOT NULL, agent_name TEXT NOT NULL, client_id TEXT NOT NULL,
            intent_digest TEXT NOT NULL, fee TEXT NOT NULL, payee TEXT NOT NULL, amount TEXT NOT NULL,
            asset TEXT, earned_at DOUBLE PRECISION NOT NULL, state TEXT NOT NULL,
            signed TEXT, nonce_id TEXT UNIQUE, sent_at DOUBLE PRECISION, detail TEXT,
            sends INTEGER NOT NULL DEFAULT 0, UNIQUE (agent_id, intent_digest, fee));
        CREATE INDEX agent_fees_held ON agent_fees (seq) WHERE state = 'held';
        CREATE INDEX agent_fees_client ON agent_fees (agent_id, client_id, earned_at)
        """
    ],
)
_INSERT = (
    "INSERT INTO agent_fees (agent_id, agent_name, client_id, intent_digest, fee, payee, amount, asset, "
    "earned_at, state) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'owed') ON CONFLICT DO NOTHING"
)
_OWED = "agent_id = ? AND intent_digest = ? AND state = 'owed'"
_GRUDGE_S = 24 * 3600


@dataclass(frozen=True)
class Charge:
    """One fee for one job. `amount` is in whole tokens. `asset` is JSON, or None if none is paid in."""

    agent_id: str
    agent_name: str
    client_id: str
    intent_digest: str
    fee: FeeName
    payee: str
    amount: str
    asset: str | None


@dataclass(frozen=True)
class HeldFee:
    """An authorization that has passed its checks, and that no final block has settled yet."""

    id: int
    asset: FeeAsset
    authorization: FeeAuthorization
    earned_at: float
    sent_at: float | None
    sends: int
    trouble: str | None
    """Why the token would not honour it, when that was last tried."""


@dataclass(frozen=True)
class Total:
    """What one agent has earned for one payee in one asset, in whole tokens. No asset is no unit."""

    agent_id: str
    agent_name: str
    payee: str
    asset: FeeAsset | None
    collected: Decimal
    pending: Decimal
    unpaid: Decimal

    @property
    def earned(self) -> Decimal:
        return add_fees(add_fees(self.collected, self.pending), self.unpaid)


class Earnings:
    """The fees in an agent's store. Use it in `async with`; the agent may be running meanwhile."""

    def __init__(self, store: Store | Database) -> None:
        self._db = store if isinstance(store, Database) else open_database(store)

    async def open(self) -> None:
        await self._db.migrate(_SCHEMA)

    async def __aenter__(self) -> Self:
        try:
            await self.open()
        except BaseException:
            await self._db.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._db.close()

    async def totals(self) -> list[Total]:
        columns = "agent_id, agent_name, payee, asset, state, amount"
        sql = f"SELECT {columns}, COUNT(*) FROM agent_fees WHERE state != 'dropped' GROUP BY {columns}"
        sums: dict[tuple[str, str, str, str], defaultdict[str, Decimal]] = {}
        for agent_id, name, payee, asset, state, amount, count in await self._db.read(lambda tx: tx.all(sql)):
            by_state = sums.setdefault((name, agent_id, payee, asset or ""), defaultdict(Decimal))
            by_state["unpaid" if state == "owed" else state] += Decimal(amount) * count
        return [
            Total(
                *(agent_id, name, payee, FeeAsset.from_json(asset) if asset else None),
                *(by_state["collected"], by_state["held"], by_state["unpaid"]),
            )
            for (name, agent_id, payee, asset), by_state in sorted(sums.items())
        ]

    # As jobs come and go

    async def unpaid_jobs(self, agent_id: str, client_id: str) -> int:
        """How many of a client's jobs of the last day are under way, or have no good authorization."""
        return await self._db.read(lambda tx: _unpaid_jobs(tx, agent_id, client_id))

    async def charge(self, charges: Sequence[Charge], max_unpaid: int | None) -> bool:
        """Record a job's fees as owed. False, and nothing is recorded, if its client is at the limit."""

        def work(tx: Tx) -> bool:
            first = charges[0]
            if max_unpaid is not None and _unpaid_jobs(tx, first.agent_id, first.client_id) >= max_unpaid:
                return False
            for charge in charges:
                tx.run(_INSERT, *astuple(charge), time.time())
            return True

        return await self._db.write(work)

    async def waive(self, agent_id: str, intent_digest: str, *, remember: bool = False) -> None:
        """End a job's fees with nothing earned. With `remember`, the job still counts against its client."""
        change = "UPDATE agent_fees SET state = 'dropped'" if remember else "DELETE FROM agent_fees"
        await self._db.write(lambda tx: tx.run(f"{change} WHERE {_OWED}", agent_id, intent_digest))

    async def receive(self, charge: Charge, paid: FeeAuthorization | str) -> None:
        """Store a fee's authorization, or why it has none. Only the first word on a fee counts."""

        def work(tx: Tx) -> None:
            tx.run(_INSERT, *astuple(charge), time.time())
            values: tuple[str | None, ...]
            if isinstance(paid, str):
                values = "unpaid", None, None, paid
            elif tx.one("SELECT 1 FROM agent_fees WHERE nonce_id = ?", nonce := _nonce_id(charge, paid)):
                values = "unpaid", None, None, "its authorization is that of another fee"
            else:
                values = "held", paid.to_json(), nonce, None
            sql = f"UPDATE agent_fees SET state = ?, signed = ?, nonce_id = ?, detail = ? WHERE {_OWED}"
            tx.run(f"{sql} AND fee = ?", *values, charge.agent_id, charge.intent_digest, charge.fee)

        await self._db.write(work)

    # For a collector

    async def held(self) -> list[HeldFee]:
        """Oldest first."""
        columns = "seq, asset, signed, earned_at, sent_at, sends, detail"
        sql = f"SELECT {columns} FROM agent_fees WHERE state = 'held' ORDER BY seq"
        return [
            HeldFee(seq, FeeAsset.from_json(asset), FeeAuthorization.from_json(signed), *rest)
            for seq, asset, signed, *rest in await self._db.read(lambda tx: tx.all(sql))
        ]

    async def mark_sent(self, fee: HeldFee, *, trouble: str | None = None) -> bool:
        """Note a try at sending a fee. False if another collector has made one since the fee was read."""
        sql = (
            "UPDATE agent_fees SET sent_at = ?, sends = sends + ?, detail = ? "
            "WHERE seq = ? AND state = 'held' AND COALESCE(sent_at, 0) = ?"
        )
        values = (
            time.time(),
            int(not trouble),
            trouble and printable(trouble, 200),
            fee.id,
            fee.sent_at or 0.0,
        )
        return await self._db.write(lambda tx: tx.run(sql, *values)) == 1

    async def settle(self, fee: HeldFee, state: Literal["collected", "unpaid"], detail: str) -> None:
        """Record what a final block shows: the transaction that paid it, or why none ever will."""
        sql = "UPDATE agent_fees SET state = ?, detail = ? WHERE seq = ? AND state = 'held'"
        await self._db.write(lambda tx: tx.run(sql, state, detail, fee.id))


def _unpaid_jobs(tx: Tx, agent_id: str, client_id: str) -> int:
    sql = (
        "SELECT COUNT(DISTINCT intent_digest) FROM agent_fees WHERE agent_id = ? AND client_id = ? "
        "AND earned_at > ? AND state != 'collected' AND (state != 'held' OR detail IS NOT NULL)"
    )
    return int(tx.all(sql, agent_id, client_id, time.time() - _GRUDGE_S)[0][0])


def _nonce_id(charge: Charge, paid: FeeAuthorization) -> str:
    """A token uses each of a payer's nonces once."""
    asset = FeeAsset.from_json(charge.asset or "")
    return f"{asset.chain}/{asset.token}/{paid.payer}/{paid.nonce}".lower()
