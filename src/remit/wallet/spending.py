"""What counts against today's budgets, kept as running totals so that its cost does not grow with volume.

Each total is the sum of its token's charges. A charge that is a day old leaves both on the next write.
"""

from collections import Counter

from remit.storage import Row, Tx
from remit.wallet.lifecycle import DAY_S
from remit.wallet.payments import WATCHED, Payment
from remit.wallet.policy import Spent

_UNTIL_SETTLED = 1e18
_CHARGES = "SELECT chain, token, units FROM wallet_charges"


def spent(tx: Tx, now: float) -> Spent:
    totals = _summed(tx.all("SELECT chain, token, units FROM wallet_totals"))
    totals.subtract(_summed(tx.all(f"{_CHARGES} WHERE counts_until <= ?", now)))
    return totals


def update(tx: Tx, old: Payment | None, new: Payment, now: float) -> None:
    """Charge a payment at its worst while it can land, and then at what it cost, for a day."""
    assert new.receipt
    is_open, charge = _charge(new)
    if old and old.receipt and _charge(old) == (is_open, charge):
        return
    until = _UNTIL_SETTLED if is_open else (new.receipt.paid_at or now) + DAY_S
    chain, attempt, change = new.receipt.chain, len(new.earlier), Counter[tuple[str, str]]()
    for condition, values in (("key = ? AND attempt = ?", (new.key, attempt)), ("counts_until <= ?", (now,))):
        if gone := tx.all(f"{_CHARGES} WHERE {condition}", *values):
            change.subtract(_summed(gone))
            tx.run(f"DELETE FROM wallet_charges WHERE {condition}", *values)
    for token, units in charge.items():
        sql = "INSERT INTO wallet_charges VALUES (?, ?, ?, ?, ?, ?)"
        tx.run(sql, new.key, attempt, chain, token, str(units), until)
        change[chain, token] += units
    for name, units in change.items():
        if units:
            _add(tx, *name, units)


def _charge(payment: Payment) -> tuple[bool, dict[str, int]]:
    is_open = payment.stage in WATCHED
    receipt = payment.receipt if is_open else payment.shown_receipt
    assert receipt
    return is_open, receipt.spending()


def _add(tx: Tx, chain: str, token: str, units: int) -> None:
    """Amounts are text, since they outgrow SQL's integers."""
    (total,) = tx.one("SELECT units FROM wallet_totals WHERE chain = ? AND token = ?", chain, token) or (0,)
    tx.run(
        "INSERT INTO wallet_totals VALUES (?, ?, ?) "
        "ON CONFLICT (chain, token) DO UPDATE SET units = excluded.units",
        *(chain, token, str(int(total) + units)),
    )


def _summed(rows: list[Row]) -> Counter[tuple[str, str]]:
    totals = Counter[tuple[str, str]]()
    for chain, token, units in rows:
        totals[chain, token] += int(units)
    return totals
