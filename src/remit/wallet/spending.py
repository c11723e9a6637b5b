"""What counts against today's budgets, kept as running totals so that its cost does not grow with volume.

Each total is the sum of its token's charges. A charge that is a day old leaves both on the next write.
What a plan or a batch has reserved for a part is a charge too, in a scope of its own, until that is signed.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from remit.protocol import NATIVE
from remit.storage import Row, Tx
from remit.wallet.kinds.fee import FEE
from remit.wallet.payments import DAY_S, WATCHED, Payment
from remit.wallet.plans import Order
from remit.wallet.policy import Spent

OWNER = ""
"""The scope of the policy's budgets, against which every payment counts."""
AGENT_FEES = "agent fees"
"""The scope of the policy's `fees`."""

_UNTIL_SETTLED = 1e18
_RESERVED = "reserved "
_RESERVATION = -1
"""In place of an attempt's number."""
_CHARGES = "SELECT scope, chain, token, units FROM wallet_charges"

_Sums = Counter[tuple[str, str, str]]
"""Base units by scope, chain id and token address."""
_Charges = dict[tuple[str, str, str], int]


def scopes_of(grant: str) -> tuple[str, str]:
    """A grant's payments also count against its amounts, and apart from those against its network fees."""
    return f"amounts:{grant}", f"fees:{grant}"


def spent(tx: Tx, now: float, scope: str = OWNER, *, for_key: str | None = None) -> Spent:
    """What is charged or reserved, as a payment sees it. What is reserved for that payment is its to use."""
    taken = Counter(charged(tx, now, scope))
    if reserved := +Counter(charged(tx, now, _RESERVED + scope)):
        own = f"{_CHARGES} WHERE key = ? AND scope = ? AND counts_until > ?"
        for _, chain, token, units in tx.all(own, for_key or "", _RESERVED + scope, now):
            reserved[chain, token] -= int(units)
        taken.update(reserved)
    return dict(taken)


def reserved(tx: Tx, now: float) -> Spent:
    return charged(tx, now, _RESERVED + OWNER)


def charged(tx: Tx, now: float, scope: str) -> Spent:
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
    attempt, change = len(new.earlier), _Sums()
    _delete(tx, change, "key = ? AND attempt = ?", new.key, attempt)
    _delete(tx, change, "counts_until <= ?", now)
    _insert(tx, change, new.key, attempt, charges, until)
    _add(tx, change)


def reserve(tx: Tx, parts: Mapping[str, tuple[str, Order, int]], grant: str | None, until: float) -> None:
    """Set budget aside for payments to come. Each key has its chain's id, its order and its most costs."""
    change = _Sums()
    for key, (chain, order, costs) in parts.items():
        charges = _by_scope(chain, order.token_in.address, order.amount, costs, grant)
        reserved = {(_RESERVED + scope, on, token): units for (scope, on, token), units in charges.items()}
        _insert(tx, change, key, _RESERVATION, reserved, until)
    _add(tx, change)


def release(tx: Tx, keys: Iterable[str]) -> None:
    change = _Sums()
    for key in keys:
        _delete(tx, change, "key = ? AND attempt = ?", key, _RESERVATION)
    _add(tx, change)


def raised(old: Payment, new: Payment) -> dict[str, dict[str, int]]:
    """By how much a change raises a payment's charges, by scope and token address."""
    more: dict[str, dict[str, int]] = {}
    if new.receipt and new.receipt is not old.receipt:
        held = _Sums(_charges(old)[1] if old.receipt else {})
        for (scope, _, token), units in (_Sums(_charges(new)[1]) - held).items():
            more.setdefault(scope, {})[token] = units
    return more


def _charges(payment: Payment) -> tuple[bool, _Charges]:
    is_open = payment.stage in WATCHED
    receipt = payment.receipt if is_open else payment.shown_receipt
    assert receipt
    token, amount = receipt.order.token_in.address, receipt.amount_charged
    charges = _by_scope(receipt.chain, token, amount, receipt.costs_charged, payment.grant)
    if receipt.order.kind == FEE:
        charges[AGENT_FEES, receipt.chain, token] = amount
    for fee in receipt.plan.agent_fees if is_open else ():  # Reserved until they are payments of their own.
        shared = (OWNER, scopes_of(payment.grant)[0]) if payment.grant else (OWNER,)
        for scope in (AGENT_FEES, *(shared if fee.chain == receipt.chain else ())):
            name = scope, fee.chain, fee.token.address
            charges[name] = charges.get(name, 0) + fee.amount
    return is_open, charges


def _by_scope(chain: str, token: str, amount: int, costs: int, grant: str | None) -> _Charges:
    charges = {(OWNER, chain, NATIVE): costs}
    if amount:
        charges[OWNER, chain, token] = charges.get((OWNER, chain, token), 0) + amount
    if grant:
        amounts, fees = scopes_of(grant)
        charges |= {(amounts, chain, token): amount, (fees, chain, NATIVE): costs}
    return charges


def _insert(tx: Tx, change: _Sums, key: str, attempt: int, charges: _Charges, until: float) -> None:
    change.update(charges)
    for name, units in charges.items():
        tx.run(
            "INSERT INTO wallet_charges VALUES (?, ?, ?, ?, ?, ?, ?)", key, attempt, *name, str(units), until
        )


def _delete(tx: Tx, change: _Sums, condition: str, *values: object) -> None:
    if gone := tx.all(f"{_CHARGES} WHERE {condition}", *values):
        change.subtract(_summed(gone))
        tx.run(f"DELETE FROM wallet_charges WHERE {condition}", *values)


def _add(tx: Tx, change: _Sums) -> None:
    """Amounts are text, since they outgrow SQL's integers."""
    for name, units in change.items():
        if units:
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
