"""A payment's record as people and front ends see it."""

from collections.abc import Callable
from typing import Any, Self

from remit.wallet import Receipt, Verdict
from remit.wallet.kinds.fee import FEE
from remit.wallet.payments import Bid, Payment, Problem, Stage, Status, Step, describe_outcome
from remit.wallet.plans import Record


class Run(Record):
    key: str
    kind: str
    """`ask`, `task`, or a kind of payment: `swap` or `send`."""
    summary: str
    created_at: float
    status: Status = "running"
    intent: dict[str, Any]
    bids: tuple[Bid, ...] = ()
    response: dict[str, Any] | None = None
    verdict: Verdict | None = None
    request_id: str | None = None
    """What to approve or deny, while the run is `waiting` or `approved`."""
    receipt: Receipt | None = None
    problem: Problem | None = None
    timeline: tuple[Step, ...] = ()
    chain: str | None = None
    requester: str | None = None
    grant: str | None = None
    memo: str | None = None
    """The requester's own words, which prove nothing."""
    approved_by: str | None = None
    expires_at: float | None = None
    """When the request, or its approval, lapses."""
    paid_at: float | None = None
    dated_at: float = 0
    """Its place in the history: when it was paid, or else when it was signed, ended or asked for."""
    earlier: tuple[Receipt, ...] = ()
    """The attempts that ended unpaid before a retry. Their network fees were paid."""
    can_retry: bool = False

    @classmethod
    def of(cls, payment: Payment) -> Self:
        receipt, request = payment.shown_receipt, payment.request
        fields: dict[str, Any] = {name: getattr(payment, name) for name in _AS_RECORDED} | dict(payment.story)
        if request and request.status == "approved":
            fields["approved_by"] = request.decided_by
        if request and payment.stage in (Stage.WAITING, Stage.APPROVED):
            fields |= {"request_id": request.id, "expires_at": request.expires_at, "verdict": request.verdict}
        if receipt:
            fields |= {"receipt": receipt, "approved_by": receipt.approved_by, "paid_at": receipt.paid_at}
        fields["earlier"] = tuple(past.receipt for past in payment.earlier)
        return cls(
            **fields,
            can_retry=payment.moves_funds
            and payment.kind != FEE
            and payment.stage in (Stage.FAILED, Stage.UNPAID),
        )

    @property
    def answer(self) -> str | None:
        """The winning agent's text. It is untrusted."""
        return self.response.get("content") if self.response and self.status == "answered" else None

    @property
    def outcome(self) -> str:
        """Where it stands, in a sentence."""
        return describe_outcome(self.kind, self.status, self.receipt, self.problem, self.request_id)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "quotes": [bid.quote.to_dict() for bid in self.bids],
            "verdict": self.verdict and self.verdict.to_dict(),
            "receipt": self.receipt and self.receipt.to_dict(),
            "earlier": [receipt.to_dict() for receipt in self.earlier],
            "outcome": self.outcome,
        }


_AS_RECORDED = (
    "key", "kind", "summary", "created_at", "status", "problem", "chain", "requester", "grant", "memo",
    "dated_at",
)  # fmt: skip

OnUpdate = Callable[[Run], object]


def step_by_step(on_update: OnUpdate | None, since: float) -> Callable[[Payment], None]:
    """A listener to a record that calls `on_update` once for each line that its timeline gains."""
    told = set[Step]()

    def listen(payment: Payment) -> None:
        timeline = payment.story.timeline
        for count, step in enumerate(timeline, 1) if on_update else ():
            if on_update and step.at >= since and step not in told:
                told.add(step)
                on_update(Run.of(payment).changed(timeline=timeline[:count]))

    return listen
