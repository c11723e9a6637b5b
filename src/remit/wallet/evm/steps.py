"""A commit as steps, each of which owns one nonce, and the rules that read them. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from remit.chains.evm.abi import Call, unhex
from remit.chains.evm.tracking import Sighting
from remit.protocol import NATIVE
from remit.wallet.plans import Record
from remit.wallet.receipts import Receipt, Status, Transaction

Ending = tuple[Status, str]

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
    """It was stored without a transaction, behind another commit."""
    given_up: Ending | None = None
    """Once set, the action is never signed."""

    @classmethod
    def of(cls, receipt: Receipt) -> Self:
        return cls.model_validate(receipt.plan.call)

    def call(self, sender: str) -> Call:
        return Call(sender, self.to, unhex(self.data), int(self.value))


def with_plan(receipt: Receipt, **fields: object) -> Receipt:
    return receipt.changed(plan=receipt.plan.model_copy(update=fields))


def with_task(receipt: Receipt, **fields: object) -> Receipt:
    return with_plan(receipt, call=Task.of(receipt).model_copy(update=fields).model_dump(mode="json"))


@dataclass(frozen=True, slots=True)
class Step:
    """The transactions signed for one nonce, oldest first. At most one of them can land."""

    nonce: int
    variants: tuple[Transaction, ...]
    reverted: bool = False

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
    def outcome(self) -> Status:
        """As the chain stands now. Until the step is final, a reorganisation can change it."""
        if self.mined is None:
            return "replaced" if self.final else "pending"
        return "cancelled" if self.mined.role == "cancel" else "reverted" if self.reverted else "confirmed"

    @property
    def most_fee(self) -> int:
        if self.final:
            return sum(variant.fee or 0 for variant in self.variants)
        return max(variant.max_fee for variant in self.variants)

    def as_seen(self, seen: Sighting) -> "Step":
        landing = next((seen.landed[v.hash] for v in self.variants if v.hash in seen.landed), None)
        variants = tuple(
            variant.changed(block=landing.block, fee=landing.fee_wei)
            if landing and variant.hash in seen.landed
            else variant.changed(block=None, fee=None)
            for variant in self.variants
        )
        step = Step(self.nonce, variants, reverted=bool(landing and not landing.succeeded))
        return step.settled() if landing and landing.block <= seen.settled else step

    def settled(self) -> "Step":
        won = "reverted" if self.reverted else "confirmed"
        lost = "cancelled" if self.outcome == "cancelled" else "replaced"
        variants = tuple(v.changed(status=won if v is self.mined else lost) for v in self.variants)
        return Step(self.nonce, variants, self.reverted)


def steps_of(receipt: Receipt) -> list[Step]:
    steps = []
    for nonce, group in groupby(sorted(receipt.transactions, key=_nonce), _nonce):
        variants = tuple(group)
        steps.append(Step(nonce, variants, any(variant.status == "reverted" for variant in variants)))
    return steps


def _nonce(transaction: Transaction) -> int:
    assert transaction.nonce is not None
    return transaction.nonce


def last(steps: Sequence[Step], role: str) -> Step | None:
    return next((step for step in reversed(steps) if step.role == role), None)


def ending(receipt: Receipt, steps: Sequence[Step]) -> Ending | None:
    """How a commit with no step in flight turns out, or None if its action is still to be signed."""
    if action := last(steps, "action"):
        why = _WHY.get(action.outcome)
        return action.outcome, f"the {receipt.order.kind} {why}" if why else ""
    if given_up := Task.of(receipt).given_up:
        return given_up
    failed = next((s.outcome for s in steps if s.role == "approve" and s.outcome != "confirmed"), None)
    return (failed, f"the approval {_WHY[failed]}") if failed else None


def leaves_allowance(steps: Sequence[Step]) -> bool:
    """Whether the wallet's own approval stands, unspent and unrevoked."""
    approval = last(steps, "approve")
    spent = any(step.outcome == "confirmed" for step in steps if step.role in ("action", "revoke"))
    return approval is not None and approval.outcome == "confirmed" and not spent


def is_behind(receipt: Receipt, other: Receipt) -> bool:
    """Whether `other` has, or comes first for, the allowance that `receipt` needs."""
    mine, theirs = Task.of(receipt), Task.of(other)
    if not mine.spender or (mine.spender, receipt.order.token_in) != (theirs.spender, other.order.token_in):
        return False
    if not (steps := steps_of(other)):
        return not mine.queued or (other.created_at, other.key) < (receipt.created_at, receipt.key)
    # An action that fails is saved together with its revocation, so one that is last and mined is done.
    return steps[-1].outcome == "pending" or (steps[-1].role == "approve" and not theirs.given_up)


def owed(others: Sequence[Receipt], token: str, next_nonce: int) -> int:
    """How much of a token may yet leave by transactions that are signed and not mined."""
    total = 0
    for other in others:
        for step in steps_of(other):
            if step.nonce >= next_nonce:
                spends = step.role == "action" and other.order.token_in.address == token
                total += (other.order.amount if spends else 0) + (step.most_fee if token == NATIVE else 0)
    return total
