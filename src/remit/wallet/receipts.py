"""What became of a commit: its signed transactions and their fate."""

from typing import Literal, Self

from pydantic import Field

from remit.wallet.plans import Order, Plan, Record

Status = Literal["pending", "confirmed", "reverted", "expired", "cancelled", "replaced"]
"""Not knowing is `pending`. Every other status is final, and only `confirmed` moved the funds."""


class Transaction(Record):
    """Bytes that the wallet has signed. On EVM, those that share a nonce are variants of one step."""

    role: Literal["approve", "action", "revoke", "cancel"]
    hash: str
    raw: str = Field(repr=False)
    """As the node takes it: hex on EVM, base64 on Solana."""
    max_fee: int
    status: Status = "pending"
    fee: int | None = None
    """What it paid, once it is in a block."""
    block: int | None = None
    nonce: int | None = None
    last_valid_height: int | None = None

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)


class Receipt(Record):
    """One commit, from the moment that its budget is reserved."""

    key: str
    intent_id: str
    agent_id: str
    chain: str
    order: Order
    plan: Plan
    created_at: float
    sign_by: float
    """The action is never first signed after this time: its price and approval have gone stale."""
    approved_by: str | None = None
    status: Status = "pending"
    detail: str = ""
    """Why it ended as it did, or what it is waiting for."""
    transactions: tuple[Transaction, ...] = ()
    received: int | None = None
    """What the recipient got, where the node's record of the transaction tells."""

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)
