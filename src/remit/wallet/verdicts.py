"""The wallet's answer about a response, and what a person approves when they say yes to it."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, Self

from pydantic import Field, computed_field

from remit.chains.config import Chain
from remit.protocol import RemitError
from remit.protocol.formats import same_address
from remit.wallet.plans import Change, Order, Plan, Record, Units
from remit.wallet.refusals import Reason, RefusalCode, Refused


class Bounds(Record):
    """What a person approves. Any quote within these may be signed, so theirs may expire as they read."""

    chain: str
    account: str
    token_in: str
    most_in: Units
    token_out: str
    least_out: Units
    recipient: str
    network_fee: Units
    rent: Units
    decoded: bool

    @classmethod
    def around(cls, chain: Chain, order: Order, plan: Plan) -> Self:
        return cls(
            chain=chain.id,
            account=order.account,
            token_in=order.token_in.address,
            most_in=order.amount,
            token_out=order.token_out.address,
            least_out=min(order.least_out, plan.least_out),  # A new quote may use the slippage too.
            recipient=order.recipient,
            network_fee=plan.network_fee * 3 // 2,  # Fees move while a person reads.
            rent=plan.rent,
            decoded=plan.decoded,
        )

    def admit(self, verdict: "Verdict") -> bool:
        order, plan = verdict.order, verdict.plan
        return bool(
            order
            and plan
            and verdict.bounds
            and self.chain == verdict.bounds.chain
            and same_address(self.account, order.account)
            and same_address(self.recipient, order.recipient)
            and same_address(self.token_in, order.token_in.address)
            and same_address(self.token_out, order.token_out.address)
            and order.amount <= self.most_in
            and plan.least_out >= self.least_out
            and plan.network_fee + plan.rent <= self.network_fee + self.rent
            and (plan.decoded or not self.decoded)
        )


class Approval(Record):
    """A person's yes. Only code that has really asked one should make it."""

    by: str
    bounds: Bounds


class Line(Record):
    """One fact of a preview. Its words come from the owner's settings and the chain, never from an agent."""

    label: str
    text: str


class Verdict(Record):
    """`ok` if there is no reason against signing. `plan` is there once decoding and simulation passed."""

    reasons: tuple[Reason, ...] = ()
    needs_approval: bool = False
    """Nothing but a person's approval is lacking."""
    order: Order | None = None
    plan: Plan | None = None
    bounds: Bounds | None = None
    lines: tuple[Line, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not self.reasons

    @computed_field  # type: ignore[prop-decorator]
    @property
    def changes(self) -> tuple[Change, ...]:
        return self.plan.changes if self.plan else ()

    @property
    def preview(self) -> str:
        """In plain words: what leaves, the least that arrives, who gets it, the approvals and the fees."""
        return "\n".join(f"{line.label}: {line.text}" for line in self.lines)

    def approval(self, by: str) -> Approval:
        """The approval of a person who has read this preview and agreed."""
        self.raise_if_refused()
        if self.bounds is None:
            raise RemitError("a text response has nothing to approve", code="nothing_to_commit")
        return Approval(by=by, bounds=self.bounds)

    def raise_if_refused(self) -> None:
        """Raise Refused unless it may be signed, with a person's approval at most."""
        if self.reasons and not self.needs_approval:
            raise Refused.of(self.reasons)


class Request(Record):
    """A commit that waits for a person. New bounds get a new id, so nobody approves what they did not see."""

    id: str
    key: str
    status: Literal["waiting", "approved", "denied"]
    verdict: Verdict
    delivery: str = Field(repr=False)
    """The delivery that was judged, as `Delivery.to_json` wrote it."""
    created_at: float
    expires_at: float
    decided_by: str | None = None

    @property
    def bounds(self) -> Bounds:
        assert self.verdict.bounds
        return self.verdict.bounds

    def approval(self, now: float) -> Approval | None:
        """The person's yes, while it lasts."""
        if self.status != "approved" or now >= self.expires_at:
            return None
        return Approval(by=self.decided_by, bounds=self.bounds)


class ApprovalRequired(Refused):
    """Nothing was signed. `request` waits in `Wallet.pending()`; once it is approved, commit again."""

    def __init__(self, request: Request) -> None:
        first, *more = request.verdict.reasons or [
            Reason(RefusalCode.APPROVAL_REQUIRED, "a person must approve")
        ]
        super().__init__(first.code, first.message, *more)
        self.request = request


def describe(chain: Chain, order: Order, plan: Plan, bounds: Bounds, agent_fee: Decimal) -> Sequence[Line]:
    own = same_address(order.recipient, order.account)
    arrives = f"at least {order.token_out.show(bounds.least_out)}"
    for change in plan.changes:
        if (
            change.delta > bounds.least_out
            and change.token == order.token_out
            and same_address(change.account, order.recipient)
        ):
            arrives += f" ({order.token_out.show(change.delta)} in simulation)"
    lines = [
        ("Leaves", f"{order.token_in.show(order.amount)} on {chain.name}, from {order.account}"),
        ("Arrives", arrives),
        ("Recipient", f"this wallet, {order.recipient}" if own else order.recipient),
    ]
    if plan.via:
        lines.append(("Through", plan.via))
    for allowance in plan.allowances:
        lines.append(
            ("Approval", f"{allowance.spender} may take exactly {allowance.token.show(allowance.amount)}")
        )
    lines.append(("Network fee", f"at most {chain.native.show(bounds.network_fee)}"))
    if plan.rent:
        lines.append(("Account rent", chain.native.show(plan.rent)))
    if agent_fee:
        lines.append(("Agent's fee", f"{agent_fee:f}, recorded by the hub and not paid by this transaction"))
    if not plan.decoded:
        lines.append(
            (
                "Warning",
                f"the call to {plan.via} is trusted by name, not decoded: only its simulation was checked",
            )
        )
    lines.extend(("Warning", warning) for warning in plan.warnings)
    return [Line(label=label, text=text) for label, text in lines]
