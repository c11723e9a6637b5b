"""What a notice says, and which changes to a payment cause one. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Literal

from remit.chains.config import Chain
from remit.protocol import format_amount
from remit.protocol.formats import printable
from remit.protocol.wire import Omittable
from remit.wallet.grants import key_within
from remit.wallet.payments import Payment, Stage, Status
from remit.wallet.plans import Record
from remit.wallet.policy import Policy, Spent
from remit.wallet.refusals import RefusalCode

Topic = Literal[
    "payment.waiting", "payment.unsent", "payment.failed", "payment.cancelled", "payment.confirmed",
    "budget.low",
]  # fmt: skip
"""The types of notice that a channel chooses from. docs/notifications.md explains each."""

LOW_AT = Fraction(80, 100)
_MAX_CODES = 8


class LowBudget(Record):
    """A daily budget, in whole tokens."""

    token: str
    per_day: str
    left: str
    for_network_fees: bool = False
    """Only a grant has such a budget."""


class Parts(Record):
    """How much of a plan or a batch is paid."""

    kind: str
    paid: int
    total: int


class Notice(Record):
    """Something that has happened. It has codes and no error's message, since those name paths and hosts."""

    type: Topic | Literal["channel.muted", "channel.test"]
    at: float
    id: str = ""
    """Unique, and the same each time that it is delivered."""
    seq: int = 0
    """Its place among the wallet's notices. Pass it as `after` to go on from here."""
    grant: str | None = None
    """The grant whose payment or budget it is about. None for the owner's own."""
    key: str | None = None
    status: Status | None = None
    summary: str | None = None
    chain: str | None = None
    requester: str | None = None
    memo: str | None = None
    """The requester's own words, which prove nothing."""
    codes: tuple[str, ...] = ()
    """Why it waits or was not paid, as docs/errors.md lists them."""
    request_id: str | None = None
    expires_at: float | None = None
    """When the request, or its approval, lapses."""
    parts: Omittable[Parts] = None
    budget: LowBudget | None = None
    muted: Topic | None = None
    """The type of which a channel gets no more from this grant until `expires_at`."""

    @property
    def own_key(self) -> str | None:
        """The key as its requester wrote it. A grant's has a prefix in the owner's records."""
        return self.key and self.key.removeprefix(key_within(self.grant, ""))


def about_payment(old: Payment, new: Payment, now: float) -> Notice | None:
    """The notice that a change to a payment causes, if any. A plan or a batch speaks for its parts."""
    if not new.moves_funds or new.part_of or (topic := _topic(new)) is None:
        return None
    if (topic, _occasion(new)) == (_topic(old), _occasion(old)) and not _has_lost_content(old, new):
        return None
    request = new.request if new.stage in (Stage.WAITING, Stage.APPROVED) else None
    if request and topic == "payment.waiting":
        codes = [str(reason.code) for reason in request.verdict.reasons]
    else:
        codes = [printable(problem.code, 64)] if (problem := new.shown_problem) else []
    return Notice(
        type=topic,
        at=now,
        grant=new.grant,
        key=new.key,
        status=new.status,
        summary=printable(new.summary, 300),
        chain=new.chain,
        requester=new.requester,
        memo=new.memo,
        codes=tuple(dict.fromkeys(codes))[:_MAX_CODES],
        request_id=request.id if request else None,
        expires_at=request.expires_at if request else None,
        parts=(counted := new.progress) and Parts(kind=new.kind, paid=counted.paid, total=counted.total),
    )


def _topic(payment: Payment) -> Topic | None:
    code = payment.problem.code if payment.problem else None
    if payment.stage is Stage.WAITING:
        return "payment.waiting"
    if payment.stage is Stage.APPROVED:
        return "payment.unsent" if code else None
    if payment.status == "confirmed":
        return "payment.confirmed"
    if payment.status == "cancelled" or (
        payment.ending and code in (RefusalCode.DENIED, RefusalCode.CANCELLED)
    ):
        return "payment.cancelled"
    if payment.status in ("running", "pending") or code == "retried":
        return None
    return "payment.failed"


def _has_lost_content(old: Payment, new: Payment) -> bool:
    """Whether a payment that was confirmed while its seller was still to answer has got no content."""
    return (
        new.status == "confirmed" and new.lacks_content and bool(old.runner) and not (new.runner or old.reply)
    )


def _occasion(payment: Payment) -> str | None:
    """What tells two notices of one type apart: new terms wait under a new request."""
    return payment.request.id if payment.request and payment.stage is Stage.WAITING else None


def crossings(
    policy: Policy, chains: Sequence[Chain], chain: Chain, charged: Mapping[str, int], spent: Spent
) -> Iterator[LowBudget]:
    """The budgets that a charge took from under 80% to 80% or more. `spent` includes the charge."""
    before = {
        (on, token): units - (charged.get(token, 0) if on == chain.id else 0)
        for (on, token), units in spent.items()
    }
    for token in filter(None, map(chain.find_token, charged)):
        whole, had, left = (
            policy.left_today(chains, chain, token, each) or 0 for each in ({}, before, spent)
        )
        if left <= whole * (1 - LOW_AT) < had:
            per_day, rest = (format_amount(units, token.decimals) for units in (whole, left))
            yield LowBudget(token=token.symbol, per_day=per_day, left=rest)
