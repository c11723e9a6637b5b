"""A payment's record as people and front ends see it."""

import base64
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from pydantic_core import to_jsonable_python

from remit.protocol import format_amount
from remit.protocol.formats import same_address
from remit.wallet import Receipt, Verdict
from remit.wallet.bundles.parts import Part
from remit.wallet.bundles.preview import summary_of
from remit.wallet.bundles.state import BATCH, Progress
from remit.wallet.directory import Directory
from remit.wallet.kinds import kind_named
from remit.wallet.kinds.fee import FEE
from remit.wallet.payments import Bid, Payment, Stage, Status, Step, describe_outcome, describe_progress
from remit.wallet.plans import Record
from remit.wallet.refusals import Problem
from remit.wallet.replies import Reply
from remit.wallet.verdicts import POLICY

OFFLINE = "offline"


class RunPart(Record):
    """A step of a plan, or a row of a batch."""

    number: int
    """A step's place in its plan, or a row's line in its file."""
    kind: str
    summary: str
    """At its worst case, as it was previewed."""
    status: Status | Literal["planned", "skipped"]
    key: str | None
    """Its own run's, once it has begun."""
    chain: str
    token: str
    amount: str | None
    """In whole tokens. None until a share, or a seller's price, is known."""
    to: str
    id: str | None = None
    contact: str | None = None
    memo: str | None = None
    transaction: str | None = None
    network_fee: str | None = None
    problem: Problem | None = None
    is_gone: bool = False
    """Whether it is a row that was paid, and that the batch no longer lists."""

    @classmethod
    def of(cls, wallet: Directory, part: Part, *, has_ended: bool) -> Self:
        terms, order = part.terms, part.terms.order
        is_exact = terms.least_in == order.amount and not terms.bounds.up_to
        units = order.amount if part.amount is None and is_exact else part.amount
        return cls(
            kind=kind_named(order.kind).verb,
            summary=summary_of(wallet, terms),
            status="skipped" if has_ended and part.status == "planned" else part.status,
            key=None if part.status == "planned" else part.key,
            chain=terms.leaves_on,
            token=order.token_in.symbol,
            amount=None if units is None else format_amount(units, order.token_in.decimals),
            to=order.url or order.recipient,
            contact=part.contact if _is_contact(wallet, part) else None,
            **{name: getattr(part, name) for name in _AS_IN_PART},
        )


_AS_IN_PART = ("number", "id", "memo", "transaction", "network_fee", "problem", "is_gone")


def _is_contact(wallet: Directory, part: Part) -> bool:
    """A row brings its name with it, and a requester can write any."""
    chains = (on for on in wallet.chains if on.id == part.terms.bounds.chain)
    known = (wallet.contacts.address(part.contact or "", on) for on in chains)
    return any(address and same_address(address, part.terms.order.recipient) for address in known)


class Run(Record):
    key: str
    kind: str
    """`ask`, `task`, or a kind of payment: `swap`, `send`, `bridge`, `pay`, `plan` or `batch`."""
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
    progress: Progress | None = None
    """For a plan or a batch: how many of its parts stand where."""
    steps: tuple[RunPart, ...] = ()
    """A plan's steps, or a batch's rows. Listings and updates leave them out, and `get` has them."""
    part_of: str | None = None
    """The key of the plan or batch that it belongs to."""
    reply: Reply | None = None
    """For a paid request: the seller's status and headers."""
    awaits_reply: bool = False
    """Whether a call is waiting for the seller's answer right now."""
    content: Annotated[bytes | None, Field(exclude=True, repr=False)] = None
    """What a seller sent. It is untrusted. Listings leave it out, and `get` has it."""

    @model_validator(mode="before")
    @classmethod
    def _read_content(cls, fields: Any) -> Any:
        """From the two forms in which `to_dict` writes it."""
        if isinstance(fields, dict) and (body := fields.get("body")) is not None:
            exact = fields.get("bodyBase64")
            return fields | {"content": base64.b64decode(exact) if exact else body.encode()}
        return fields

    @classmethod
    def of(cls, payment: Payment) -> Self:
        receipt, request = payment.shown_receipt, payment.request
        fields: dict[str, Any] = {name: getattr(payment, name) for name in _AS_RECORDED} | dict(payment.story)
        # Copies, since a caller may edit them, and the record is shared by all who read it.
        fields |= to_jsonable_python({name: fields[name] for name in ("intent", "response")})
        if request and request.status == "approved" and request.decided_by != POLICY:
            fields["approved_by"] = request.decided_by
        if payment.bundle and (start := payment.bundle.start):
            fields |= {"approved_by": start.by, "expires_at": payment.lapses_at}
        if request and payment.stage in (Stage.WAITING, Stage.APPROVED):
            fields |= {"request_id": request.id, "expires_at": request.expires_at, "verdict": request.verdict}
        if receipt:
            fields |= {"receipt": receipt, "approved_by": receipt.approved_by, "paid_at": receipt.paid_at}
        fields |= {"problem": payment.shown_problem, "awaits_reply": bool(receipt and payment.runner)}
        fields["earlier"] = tuple(past.receipt for past in payment.earlier)
        return cls(
            **fields,
            part_of=payment.part_of and payment.part_of.key,
            can_retry=payment.moves_funds
            and not (payment.kind == FEE or payment.part_of)
            and payment.stage in (Stage.FAILED, Stage.UNPAID),
        )

    @property
    def answer(self) -> str | None:
        """The winning agent's text. It is untrusted."""
        return self.response.get("content") if self.response and self.status == "answered" else None

    @property
    def is_settling(self) -> bool:
        """Whether a seller has been dealt with, so that only the chain is left to wait for."""
        return self.status == "pending" and self.reply is not None and not self.awaits_reply

    @property
    def is_out_of_date(self) -> bool:
        """Whether the wallet's service stopped answering, so that this is only the last that it said."""
        return any(step.kind == OFFLINE for step in self.timeline)

    @property
    def body(self) -> str | None:
        """`content` as UTF-8 text."""
        return None if self.content is None else self.content.decode(errors="replace")

    @property
    def outcome(self) -> str:
        """Where it stands, in a sentence."""
        if self.progress:
            return describe_progress(self.status, self.progress, self.problem, self.request_id)
        return describe_outcome(self.kind, self.status, self.receipt, self.problem, self.request_id)

    def brief(self) -> Self:
        """A batch without its rows and the lines of its preview. Any other run is left whole."""
        if self.kind != BATCH:
            return self
        return self.changed(steps=(), verdict=self.verdict and self.verdict.changed(lines=()))

    def to_dict(self) -> dict[str, Any]:
        body: dict[str, Any] = {"body": self.body}
        if self.content and self.content != body["body"].encode():
            body["bodyBase64"] = base64.b64encode(self.content).decode()
        return (
            super().to_dict()
            | body
            | {
                "quotes": [bid.quote.to_dict() for bid in self.bids],
                "verdict": self.verdict and self.verdict.to_dict(),
                "receipt": self.receipt and self.receipt.to_dict(),
                "earlier": [receipt.to_dict() for receipt in self.earlier],
                "outcome": self.outcome,
            }
        )


_AS_RECORDED = (
    "key", "kind", "summary", "created_at", "status", "reply", "chain", "requester", "grant", "memo",
    "dated_at", "progress",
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
