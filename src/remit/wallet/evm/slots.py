"""A payment's transactions as slots, one for each nonce, and the rules that read them. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from remit.chains.evm.abi import APPROVE, Call, unhex
from remit.protocol import NATIVE
from remit.wallet.driver import Neighbours
from remit.wallet.plans import Order, Plan, Record
from remit.wallet.receipts import Receipt, ReceiptStatus, Transaction

WAITING = "waiting for a block"

_WHY = {
    "reverted": "reverted on the chain",
    "cancelled": "was cancelled",
    "replaced": "lost its nonce to a transaction from outside this wallet",
}


class Task(Record):
    """What `Plan.call` holds on EVM: the checked call, and what the wallet has decided about it since."""

    to: str
    data: str
    value: str
    spender: str | None = None
    queued: bool = False
    """It was stored without a transaction, behind another payment."""
    revocation: tuple[str, str] | None = None
    """The target and calldata that undo its approvals. Without it, the token's allowance is set to zero."""

    @classmethod
    def of(cls, receipt: Receipt) -> Self:
        return cls.model_validate(receipt.plan.call)

    def call(self, sender: str) -> Call:
        return Call(sender, self.to, unhex(self.data), int(self.value))


def revocation_of(receipt: Receipt) -> Call:
    task, order = Task.of(receipt), receipt.order
    if task.revocation:
        return Call(order.account, task.revocation[0], unhex(task.revocation[1]))
    return Call(order.account, order.token_in.address, APPROVE.encode(task.spender, 0))


def with_plan(receipt: Receipt, **fields: object) -> Receipt:
    return receipt.changed(plan=receipt.plan.changed(**fields))


def with_task(receipt: Receipt, **fields: object) -> Receipt:
    return with_plan(receipt, call=Task.of(receipt).changed(**fields).model_dump(mode="json"))


@dataclass(frozen=True, slots=True)
class Slot:
    """The transactions signed for one nonce, oldest first. At most one of them can land."""

    nonce: int
    variants: tuple[Transaction, ...]

    @property
    def role(self) -> str:
        return self.variants[0].role

    @property
    def final(self) -> bool:
        return self.variants[0].status != "pending"

    @property
    def mined(self) -> Transaction | None:
        return next((variant for variant in self.variants if variant.block is not None), None)

    @property
    def outcome(self) -> ReceiptStatus:
        """As the chain stands now. Until the slot is final, a reorganisation can change it."""
        if (mined := self.mined) is None:
            return "replaced" if self.final else "pending"
        if mined.role == "cancel":
            return "cancelled"
        return "reverted" if mined.succeeded is False or mined.status == "reverted" else "confirmed"

    @property
    def most_fee(self) -> int:
        if self.final:
            return sum(variant.fee or 0 for variant in self.variants)
        return max(variant.max_fee for variant in self.variants)

    def settled(self) -> "Slot":
        won = "reverted" if self.outcome == "reverted" else "confirmed"
        lost = "cancelled" if self.outcome == "cancelled" else "replaced"
        return Slot(
            self.nonce, tuple(v.changed(status=won if v is self.mined else lost) for v in self.variants)
        )


def slots_of(receipt: Receipt) -> list[Slot]:
    by_nonce = groupby(sorted(receipt.transactions, key=_nonce), _nonce)
    return [Slot(nonce, tuple(variants)) for nonce, variants in by_nonce]


def _nonce(transaction: Transaction) -> int:
    assert transaction.nonce is not None
    return transaction.nonce


def last(slots: Sequence[Slot], role: str) -> Slot | None:
    return next((slot for slot in reversed(slots) if slot.role == role), None)


def hanging(slots: Sequence[Slot]) -> list[Slot]:
    return [slot for slot in slots if slot.outcome == "pending"]


def to_cancel(receipt: Receipt, slots: Sequence[Slot]) -> list[Slot]:
    """The slots of a payment that is given up which still need an empty transaction to race them."""
    return [s for s in hanging(slots) if receipt.given_up and s.variants[-1].role in ("approve", "action")]


def ending(receipt: Receipt, slots: Sequence[Slot]) -> tuple[ReceiptStatus, str] | None:
    """How a payment with nothing in flight turns out, or None if its action is still to be signed."""
    if action := last(slots, "action"):
        why = _WHY.get(action.outcome)
        return action.outcome, f"the {receipt.order.kind} {why}" if why else ""
    if receipt.given_up:
        return receipt.given_up
    failed = next((s.outcome for s in slots if s.role == "approve" and s.outcome != "confirmed"), None)
    return (failed, f"the approval {_WHY[failed]}") if failed else None


def leaves_allowance(slots: Sequence[Slot]) -> bool:
    """Whether an approval of the wallet's own stands, unspent and unrevoked."""
    confirmed = {slot.role for slot in slots if slot.outcome == "confirmed"}
    return "approve" in confirmed and not confirmed & {"action", "revoke"}


def is_due(receipt: Receipt) -> bool:
    """Whether something is to be signed: a cancellation, the next step, or a revocation."""
    slots = slots_of(receipt)
    if hanging(slots):
        return bool(to_cancel(receipt, slots))
    return ending(receipt, slots) is None or (leaves_allowance(slots) and last(slots, "revoke") is None)


def concluded(receipt: Receipt, finality: str = "") -> Receipt:
    """A receipt with the status, detail and lane that its transactions call for."""
    slots = slots_of(receipt)
    if hanging(slots) or is_due(receipt):
        return receipt.changed(lane=lane_of(receipt.order, receipt.plan))
    end = ending(receipt, slots)
    assert end
    status, detail = end
    if leaves_allowance(slots):
        detail += f"; the allowance of {receipt.plan.via} could not be revoked, and still stands"
    if all(slot.final for slot in slots):
        if status == "confirmed" and receipt.order.destination:
            return receipt.changed(lane=None)  # Its destination decides the rest.
        return receipt.changed(status=status, detail=detail, lane=None)
    waiting = f"in a block, and waiting for finality{finality}"
    return receipt.changed(detail=f"{waiting}: {detail}" if detail else waiting, lane=None)


def lane_of(order: Order, plan: Plan) -> str | None:
    """Payments that need an allowance of the same token take turns at it."""
    return order.token_in.address if plan.call["spender"] else None


def is_behind(receipt: Receipt, other: Receipt) -> bool:
    """Whether `other`, in the same lane, has or comes first for the allowance that `receipt` needs."""
    mine = Task.of(receipt)
    if (mine.spender or "").lower() != (Task.of(other).spender or "").lower():
        return False
    is_older = (other.created_at, other.key) < (receipt.created_at, receipt.key)
    return bool(other.transactions) or (not other.given_up and (not mine.queued or is_older))


def owed(others: Neighbours, token: str, mined_count: int) -> int:
    """How much of a token may yet leave, by transactions that are not mined and by open authorizations."""
    return others.authorized[token] + sum(
        (each.units if each.token == token else 0) + (each.fee if token == NATIVE else 0)
        for each in others.unmined
        if each.nonce >= mined_count
    )
