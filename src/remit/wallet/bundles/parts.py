"""One step of a plan or row of a batch: its worst case, and what has become of it. Pure."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction
from typing import Any, Literal, Self

from remit.protocol import Intent
from remit.wallet.bundles.state import PLAN, Start
from remit.wallet.kinds.base import Asked
from remit.wallet.payments import Payment, Stage, Status
from remit.wallet.plans import Order, Record, Units
from remit.wallet.refusals import Problem
from remit.wallet.verdicts import Bounds, Line


class Share(Record):
    """An amount that depends on what an earlier step delivers, or on the wallet's balance."""

    percent: Decimal | None
    """None for the rest."""
    of: int | None
    """The earlier step's number."""

    def take(self, whole: int, taken: int) -> int:
        """`taken` is what other steps have had of the whole."""
        if self.percent is None:
            return max(whole - taken, 0)
        return math.floor(whole * Fraction(self.percent) / 100)

    def __str__(self) -> str:
        much = "the rest" if self.percent is None else "all" if self.percent == 100 else f"{self.percent:f}%"
        return f"{much} of what step {self.of} delivers" if self.of else f"{much} of the balance"


class PartTerms(Record):
    """A part at its worst. With a share, the intent and the order have the most that can leave."""

    asked: dict[str, Any]
    order: Order
    bounds: Bounds
    """Its `least_out` is for `least_in`, and grows in proportion to the amount."""
    least_in: Units
    most_out: Units
    """The most that later steps count on. Anything above it stays in the wallet."""
    leaves_on: str
    arrives_on: str
    """Both are the owner's names for chains."""
    share: Share | None = None
    notes: tuple[Line, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def intent(self) -> Intent:
        return Intent.from_dict(self.asked)

    @property
    def costs(self) -> int:
        return self.bounds.network_fee + self.bounds.rent

    @property
    def source(self) -> tuple[str, str]:
        """The chain's id and the token's address of what leaves."""
        return self.bounds.chain, self.order.token_in.address

    @property
    def delivers(self) -> tuple[str, str] | None:
        """The same of what comes back to the wallet, if anything does."""
        arrives = self.order.destination or self.bounds.chain, self.order.token_out.address
        return None if arrives == self.source else arrives

    def at(self, amount: int) -> Self:
        """The terms once a share has become an amount."""
        return self.changed(
            asked=with_amount(self.intent, amount).to_dict(),
            order=self.order.changed(amount=amount),
            bounds=self.bounds.changed(
                most_in=amount, least_out=self.bounds.least_out * amount // self.least_in
            ),
        )


class State(StrEnum):
    DRAWN = "drawn"
    """It is in a preview, or was. Nothing allows it."""
    DUE = "due"
    """It is allowed, and its budget is reserved."""
    LIVE = "live"
    """Its payment has begun, and is not final."""
    PAID = "paid"
    FAILED = "failed"
    """Its payment ended with nothing signed."""
    UNPAID = "unpaid"
    """Its payment was cancelled, or the chain has finally shown that no funds left."""
    LOST = "lost"
    """It is not paid, and may never be tried again: it was denied, or nothing proves that no funds left."""


PAID = ("confirmed", "answered")
"""The statuses of a payment whose part is done. A URL may turn out to be free."""
BINDING = (State.LIVE, State.PAID, State.LOST)
"""A part in one of these states is never drawn again."""
MISSED = (State.FAILED, State.UNPAID, State.LOST)
_STATES = {
    Stage.FAILED: State.FAILED,
    Stage.UNPAID: State.UNPAID,
    Stage.RESOLVED: State.LOST,
    Stage.CLOSED: State.LOST,
}


class Part(Record):
    key: str
    """Its payment's. It is random, and each drawing gives a new one."""
    number: int
    """A step's place in its plan, or a row's line in its file."""
    terms: PartTerms
    id: str | None = None
    contact: str | None = None
    memo: str | None = None
    state: State = State.DRAWN
    is_gone: bool = False
    """Whether it is a row that the batch no longer lists."""
    start: Start | None = None

    # The rest is copied from its payment, in the transaction that changes that.
    status: Status | Literal["planned"] = "planned"
    amount: Units | None = None
    received: Units | None = None
    paid: str | None = None
    """What it did, in words."""
    transaction: str | None = None
    network_fee: str | None = None
    problem: Problem | None = None
    cancelled_by_owner: bool = False

    def following(self, payment: Payment, paid: str | None) -> Self:
        receipt, is_paid = payment.shown_receipt, payment.status in PAID
        state = State.PAID if is_paid else _STATES.get(payment.stage, State.LIVE)
        part = self.changed(
            state=state,
            status="running" if payment.status == "approved" and not payment.problem else payment.status,
            problem=payment.shown_problem,
            cancelled_by_owner=payment.cancelled_by_owner,
            paid=paid,
        )
        if receipt is None:
            return part.changed(amount=0) if is_paid else part
        landed = [each for each in receipt.transactions if each.role == "action" and each.block is not None]
        action = landed[-1] if landed else receipt.action
        why = f"it is {receipt.status}" + (f": {receipt.detail}" if receipt.detail else "")
        return part.changed(
            amount=receipt.order.amount,
            # Where the node does not tell what arrived, the least that the chain enforced has.
            received=(receipt.plan.least_out if receipt.received is None else receipt.received) * is_paid,
            transaction=action and action.hash,
            network_fee=None if state is State.LIVE else receipt.coin.show(receipt.fee + receipt.rent_paid),
            problem=Problem(code=receipt.status, message=why) if state in MISSED else part.problem,
        )


def with_amount(intent: Asked, units: int) -> Asked:
    return intent.model_copy(update={"data": intent.data.model_copy(update={"amount": units})})


def within_fee(intent: Asked, most: Decimal) -> Asked:
    metadata = intent.metadata.model_copy(update={"max_fee": min(intent.metadata.max_fee, most)})
    return intent.model_copy(update={"metadata": metadata})


def rivals(earlier: Sequence[Part], share: Share, source: tuple[str, str]) -> list[Part]:
    """Of the steps before one that takes a share, those that spend from the same whole."""
    return [
        part
        for part in earlier
        if part.number > (share.of or 0) and part.terms.source == source
        if (part.terms.share and part.terms.share.of) in (None, share.of)
    ]


def amount_of(part: Part, earlier: Sequence[Part]) -> int:
    """What a part pays, now that the steps before it are paid. It is never more than was shown."""
    share, most = part.terms.share, part.terms.order.amount
    if not (share and share.of):
        return most
    taken = sum(each.amount or 0 for each in rivals(earlier, share, part.terms.source))
    return min(share.take(earlier[share.of - 1].received or 0, taken), most)


def seal_of(parts: Iterable[Part]) -> str:
    """What an approval of these parts binds. A key is given to one drawing of one part, so it tells all."""
    return hashlib.sha256("\n".join(sorted(part.key for part in parts)).encode()).hexdigest()


def label_of(kind: str, part: Part) -> str:
    return f"{'step' if kind == PLAN else 'line'} {part.number}"
