"""The table of parts."""

from collections import Counter
from collections.abc import Iterable

from remit.storage import Tx
from remit.wallet.bundles.parts import Part, State
from remit.wallet.codec import Codec

_CODEC = Codec(Part)


def parts_of(tx: Tx, bundle: str, *states: State, limit: int | None = None) -> list[Part]:
    """In their order, with the rows that have gone last."""
    among = f"AND state IN ({', '.join(repr(state.value) for state in states)})" if states else ""
    sql = f"SELECT record FROM wallet_parts WHERE bundle = ? {among} ORDER BY is_gone, number"
    rows = tx.all(sql if limit is None else f"{sql} LIMIT {limit}", bundle)
    return [_CODEC.read(record) for (record,) in rows]


def find(tx: Tx, key: str) -> Part | None:
    """The part that a payment carries out. None once the part has been drawn again."""
    row = tx.one("SELECT record FROM wallet_parts WHERE key = ?", key)
    return _CODEC.read(row[0]) if row else None


def has_open(tx: Tx, bundle: str) -> bool:
    sql = f"SELECT 1 FROM wallet_parts WHERE bundle = ? AND state IN ('{State.DUE}', '{State.LIVE}') LIMIT 1"
    return tx.one(sql, bundle) is not None


def count(tx: Tx, bundle: str) -> tuple[Counter[State], Counter[State]]:
    """How many parts are in each state: of those that are listed, and of those that have gone."""
    counts = Counter[State](), Counter[State]()
    sql = "SELECT is_gone, state, count(*) FROM wallet_parts WHERE bundle = ? GROUP BY is_gone, state"
    for is_gone, state, many in tx.all(sql, bundle):
        counts[is_gone][State(state)] = many
    return counts


def save(tx: Tx, bundle: str, parts: Iterable[Part]) -> None:
    for part in parts:
        tx.run(
            "INSERT INTO wallet_parts VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET "
            "state = excluded.state, is_gone = excluded.is_gone, number = excluded.number, "
            "record = excluded.record",
            *(part.key, bundle, part.state.value, int(part.is_gone), part.number, _CODEC.write(part)),
        )


def delete(tx: Tx, parts: Iterable[Part]) -> None:
    for part in parts:
        tx.run("DELETE FROM wallet_parts WHERE key = ?", part.key)
