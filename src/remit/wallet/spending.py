"""What counts against today's budgets, kept as running totals so that its cost does not grow with volume.

Each total is the sum of its token's charges. A charge that is a day old leaves both on the next write.
"""

from collections import Counter

from remit.protocol import NATIVE
from remit.storage import Row, Tx
from remit.wallet.kinds.fee import FEE
from remit.wallet.payments import DAY_S, WATCHED, Payment
from remit.wallet.policy import Spent

OWNER = ""
"""The scope of the policy's budgets, against which every payment counts."""
AGENT_FEES = "agent fees"
"""The scope of the policy's `fees`."""

_UNTIL_SETTLED = 1e18
_CHARGES = "SELECT scope, chain, token, units FROM wallet_charges"

_Sums = Counter[tuple[str, str, str]]
"""Base units by scope, chain id and token address."""


def scopes_of(grant: str) -> tuple[str, str]:
    """A grant's payments also count against its amounts, and apart from those against its network fees."""
    return f"amounts:{grant}", f"fees:{grant}"


def spent(tx: Tx, now: float, scope: str = OWNER) -> Spent:
    totals = _summed(tx.all("SELECT scope, chain, token, units FROM wallet_totals WHERE scope = ?", scope))
    totals.subtract(_summed(tx.all(f"{_CHARGES} WHERE counts_until <= ? AND scope = ?", now, scope)))
    return {(chain, token): units for (_, chain, token), units in totals.items()}


def update(tx: Tx, old: Payment | None, new: Payment, now: float) -> None:
    """Charge a payment at its worst while it can land, and then at what it cost, for a day."""
    assert new.receipt
    is_open, charges = _charges(new)
    if old and old.receipt and _charges(old) == (is_open, charges):
        return
    until = _UNTIL_SETTLED if is_open else (new.receipt.paid_at or now) + DAY_S
    attempt, change = len(new.earlier), _Sums(charges)
    for condition, values in (("key = ? AND attempt = ?", (new.key, attempt)), ("counts_until <= ?", (now,))):
        if gone := tx.all(f"{_CHARGES} WHERE {condition}", *values):
            change.subtract(_summed(gone))
            tx.run(f"DELETE FROM wallet_charges WHERE {condition}", *values)
    for name, units in charges.items():
        sql = "INSERT INTO wallet_charges VALUES (?, ?, ?, ?, ?, ?, ?)"
        tx.run(sql, new.key, attempt, *name, str(units), until)
    for name, units in change.items():
        if units:
            _add(tx, name, units)


def raised(old: Payment, new: Payment) -> dict[str, dict[str, int]]:
    """By how much a change raises a payment's charges, by scope and token address."""
    more: dict[str, dict[str, int]] = {}
    if new.receipt and new.receipt is not old.receipt:
        held = _Sums(_charges(old)[1] if old.receipt else {})
        for (scope, _, token), units in (_Sums(_charges(new)[1]) - held).items():
            more.setdefault(scope, {})[token] = units
    return more


def _charges(payment: Payment) -> tuple[bool, dict[tuple[str, str, str], int]]:
    is_open = payment.stage in WATCHED
    receipt = payment.receipt if is_open else payment.shown_receipt
    assert receipt
    charges = {(OWNER, receipt.chain, token): units for token, units in receipt.spending().items()}
    if payment.grant:
        amounts, fees = scopes_of(payment.grant)
        charges[amounts, receipt.chain, receipt.order.token_in.address] = receipt.amount_charged
        charges[fees, receipt.chain, NATIVE] = receipt.costs_charged
    if receipt.order.kind == FEE:
        charges[AGENT_FEES, receipt.chain, receipt.order.token_in.address] = receipt.amount_charged
    for fee in receipt.plan.agent_fees if is_open else ():  # Reserved until they are payments of their own.
        shared = (OWNER, scopes_of(payment.grant)[0]) if payment.grant else (OWNER,)
        for scope in (AGENT_FEES, *(shared if fee.chain == receipt.chain else ())):
            name = scope, fee.chain, fee.token.address
            charges[name] = charges.get(name, 0) + fee.amount
    return is_open, charges


def _add(tx: Tx, name: tuple[str, str, str], units: int) -> None:
    """Amounts are text, since they outgrow SQL's integers."""
    sql = "SELECT units FROM wallet_totals WHERE scope = ? AND chain = ? AND token = ?"
    (total,) = tx.one(sql, *name) or (0,)
    tx.run(
        "INSERT INTO wallet_totals VALUES (?, ?, ?, ?) "
        "ON CONFLICT (scope, chain, token) DO UPDATE SET units = excluded.units",
        *(*name, str(int(total) + units)),
    )


def _summed(rows: list[Row]) -> _Sums:
    totals = _Sums()
    for scope, chain, token, units in rows:
        totals[scope, chain, token] += int(units)
    return totals
