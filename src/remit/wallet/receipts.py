"""What became of a commit: its signed transactions and their fate."""

from typing import Literal

from pydantic import Field

from remit.chains.config import Token
from remit.protocol import NATIVE
from remit.protocol.wire import Omittable
from remit.wallet.plans import Order, Plan, Record, Units

ReceiptStatus = Literal["pending", "confirmed", "reverted", "expired", "cancelled", "replaced", "refund_due"]
"""Not knowing is `pending`. Every other status is final, and funds moved only with those of `FUNDS_LEFT`."""
FUNDS_LEFT = ("confirmed", "refund_due")


class Transaction(Record):
    """Bytes that the wallet has signed. On EVM, those that share a nonce are variants of one step."""

    role: Literal["approve", "action", "revoke", "cancel"]
    hash: str
    raw: str = Field("", repr=False)
    """As the node takes it: hex on EVM, base64 on Solana. An authorization is JSON, for its payee."""
    max_fee: Units
    status: ReceiptStatus = "pending"
    fee: Units | None = None
    """What it paid, once it is in a block."""
    block: int | None = None
    succeeded: bool | None = None
    """Whether it ran without reverting, while it is in a block."""
    mined_at: float | None = None
    """Its block's own time, once that block is final."""
    nonce: int | None = None
    last_valid_height: int | None = None
    authorization: Omittable[str] = None
    """An authorization's id. `hash` repeats it, until it is that of the transaction that used it."""
    lapses_at: Omittable[float] = None
    """When an authorization can no longer be used. On Solana that is an estimate."""

    @property
    def name(self) -> str:
        """Its own name, which never changes. One transaction may use many authorizations."""
        return self.authorization or self.hash

    @property
    def undoes(self) -> bool:
        return self.role in ("revoke", "cancel")


class Crossing(Record):
    """A bridge's deposit, as a final block of its own chain shows it."""

    deposit_id: Units
    relay_hash: str
    """Under this, and nothing else, its destination records the fill."""
    amount_out: Units
    fill_deadline: int


class Receipt(Record):
    """One attempt at a payment on the chain, from the moment that its budget is reserved."""

    key: str
    intent_id: str
    agent_id: str
    """Empty for an authorization, which the wallet writes itself."""
    chain: str
    coin: Token
    """What its fees are paid in."""
    order: Order
    plan: Plan
    created_at: float
    sign_by: float
    """The action is never first signed after this time: its price and approval have gone stale."""
    approved_by: str | None = None
    status: ReceiptStatus = "pending"
    detail: str = ""
    """Why it ended as it did, or what it is waiting for."""
    transactions: tuple[Transaction, ...] = ()
    received: Units | None = None
    """What the recipient got, where the node's record of the transaction tells."""
    rent: Units | None = None
    """What it really paid to open accounts, once it is confirmed. None means as planned."""
    paid_at: float | None = None
    given_up: tuple[ReceiptStatus, str] | None = None
    """How it will end, and why, unless an action that is signed already lands. Once set, none is signed."""
    lane: str | None = None
    """What it takes turns at with the account's other payments, such as an allowance, while it needs that."""
    crossing: Omittable[Crossing] = None

    @property
    def action(self) -> Transaction | None:
        """The newest transaction that would move the funds, if one has been signed."""
        return next((each for each in reversed(self.transactions) if each.role == "action"), None)

    @property
    def deposit(self) -> Transaction | None:
        """For a bridge whose funds have left for good: the transaction by which they did."""
        actions = (each for each in self.transactions if each.role == "action" and self.order.destination)
        return next((each for each in actions if each.status == "confirmed"), None)

    @property
    def awaits_fill(self) -> bool:
        is_final = all(each.status != "pending" for each in self.transactions)
        return self.status == "pending" and self.deposit is not None and is_final

    @property
    def rent_paid(self) -> int:
        if self.status != "confirmed":
            return 0
        return self.plan.rent if self.rent is None else self.rent

    @property
    def fee(self) -> int:
        """What its transactions have paid the network so far."""
        return sum(transaction.fee or 0 for transaction in self.transactions)

    @property
    def amount_charged(self) -> int:
        """How much of the amount counts against a budget: all, until it is certain that none left."""
        return self.order.amount if self.status in ("pending", *FUNDS_LEFT) else 0

    @property
    def costs_charged(self) -> int:
        """Likewise its network fees and rent: the most while pending, and then what they really were."""
        if self.status != "pending":
            return self.fee + self.rent_paid
        by_cost = sorted(self.transactions, key=lambda transaction: transaction.max_fee)
        dearest_variants = {transaction.nonce: transaction.max_fee for transaction in by_cost}
        return max(self.plan.network_fee, sum(dearest_variants.values())) + self.plan.rent

    def spending(self) -> dict[str, int]:
        """What counts against the budget, by token."""
        return (
            self.order.spending(self.costs_charged) if self.amount_charged else {NATIVE: self.costs_charged}
        )
