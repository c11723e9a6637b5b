"""The wallet's answer about a response, and what a person approves when they say yes to it."""

import secrets
import time
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Literal, Self

from pydantic import Field, computed_field

from remit.chains.config import Chain, Token
from remit.protocol import RemitError
from remit.protocol.formats import same_address
from remit.protocol.wire import Omittable
from remit.wallet.kinds import kind_named
from remit.wallet.plans import AgentFees, Ceiling, Change, Order, Plan, Record, Units
from remit.wallet.refusals import Reason, RefusalCode, Refused

APPROVAL_TTL_S = 3600
POLICY = "the policy"
"""In place of a person's name, where a plan or a batch needed none. It bounds a part, and covers nothing."""


class Bounds(Record):
    """What a person approves: one bound for each line of the preview.

    Any quote within these may be signed, so theirs may expire as they read. None binds nothing.
    """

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
    via: str | None = None
    spenders: tuple[str, ...] | None = None
    agent_fee: Decimal | None = None
    warnings: tuple[str, ...] | None = None
    life_s: Omittable[int] = None
    agent_fees: AgentFees = ()
    destination: Omittable[str] = None
    up_to: Omittable[Ceiling] = None
    """For a seller that has not been asked. It may then name its payee, and its chain within this."""
    any_payee: Omittable[bool] = None
    """For a part of a bundle, whose agent is not known yet. `agent_fee` alone then bounds the fees."""
    parts: Omittable[str] = None
    """For a plan or a batch: the seal of its parts, which have the bounds."""

    @classmethod
    def of_parts(cls, seal: str) -> Self:
        """No single payment is within these."""
        names = dict.fromkeys(("chain", "account", "token_in", "token_out", "recipient"), "")
        amounts = dict.fromkeys(("most_in", "least_out", "network_fee", "rent"), 0)
        return cls.model_validate({**names, **amounts, "decoded": True, "parts": seal})

    @classmethod
    def around(cls, chain: Chain, order: Order, plan: Plan, agent_fee: Decimal | None = None) -> Self:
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
            via=plan.via,
            spenders=[allowance.spender.lower() for allowance in plan.allowances],
            agent_fee=agent_fee,
            warnings=plan.warnings,
            life_s=plan.life_s,
            agent_fees=plan.agent_fees,
            destination=order.destination,
        )

    def admit(self, verdict: "Verdict") -> bool:
        return not any(self.breaches(verdict))

    def breaches(self, verdict: "Verdict") -> Iterator[str]:
        """Each way in which a verdict is outside these bounds, with the old figure beside the new."""
        order, plan, new = verdict.order, verdict.plan, verdict.bounds
        if self.parts and new == self:
            return
        if not (order and plan and new and self._is_for(new, order)):
            yield "it is another payment"
            return
        sold, bought, coin = order.token_in.show, order.token_out.show, verdict.show_coin
        most_in = self.most_in if self.up_to is None else self.up_to.units(order.token_in)
        if order.amount > most_in:
            yield f"{sold(order.amount)} leaves, not {sold(most_in)}"
        if plan.least_out < self.least_out and not plan.is_authorization:  # A seller may lower its price.
            yield f"as little as {bought(plan.least_out)} may arrive, not {bought(self.least_out)}"
        if plan.network_fee > self.network_fee:
            yield f"the network fee may be {coin(new.network_fee)}, not {coin(self.network_fee)}"
        if plan.rent > self.rent:
            yield f"the account rent is {coin(plan.rent)}, not {coin(self.rent)}"
        if self.agent_fee is not None and (new.agent_fee or 0) > self.agent_fee:
            # A part's bound may be the owner's cap, which a grant is not told.
            shown = "more than was shown" if self.any_payee else f"not {self.agent_fee:f}"
            yield f"the agent's fee is {new.agent_fee:f}, {shown}"
        for fee in () if self.any_payee else plan.agent_fees:
            if not any(map(fee.is_within, self.agent_fees)):
                yield f"a fee of {fee} was not shown"
        if self.via not in (None, plan.via):
            yield f"it goes through {plan.via or 'no contract'}, not {self.via or 'directly'}"
        elif self.spenders is not None and not set(new.spenders or ()) <= set(self.spenders):
            yield "it needs an allowance that was not shown"
        if (plan.life_s or 0) > (self.life_s or 0):
            yield f"it is an authorization for {plan.life_s} s, not for {self.life_s or 0} s"
        if self.decoded and not plan.decoded:
            yield "it is not decoded"
        if self.warnings is not None:
            yield from (f"a warning is new: {text}" for text in plan.warnings if text not in self.warnings)

    def _is_for(self, other: "Bounds", order: Order) -> bool:
        if self.up_to:
            return other.via == self.via and self.up_to.admits(other.chain, order.token_in)
        names = ("chain", "account", "recipient", "token_in", "token_out")
        is_alike = all(same_address(getattr(self, name), getattr(other, name)) for name in names)
        return is_alike and self.destination == other.destination


class Approval(Record):
    """A person's yes, good for one payment within an hour. Only code that has asked one should make it."""

    by: str
    bounds: Bounds
    id: str = Field(default_factory=lambda: secrets.token_hex(16))
    expires_at: float = Field(default_factory=lambda: time.time() + APPROVAL_TTL_S)

    @property
    def person(self) -> str | None:
        return None if self.by == POLICY else self.by


class Line(Record):
    """One fact of a preview. Its words come from the settings, the chain and the request, not an agent."""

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
    minimum: Units | None = None
    """The least output that the caller named, as opposed to one that follows from an agent's quote."""
    coin: Token | None = None
    """What its fees are paid in."""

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

    def show_coin(self, units: int) -> str:
        return self.coin.show(units) if self.coin else f"{units} base units"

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
    status: Literal["waiting", "approved", "denied", "ended"]
    """`ended` means that it lapsed, or that its payment failed or was cancelled."""
    verdict: Verdict
    delivery: str = Field(repr=False)
    """The delivery that was judged, as `Delivery.to_json` wrote it."""
    created_at: float
    expires_at: float
    decided_by: str | None = None
    requester: str | None = None
    memo: str | None = None
    """The requester's own words, which prove nothing."""

    @property
    def bounds(self) -> Bounds:
        assert self.verdict.bounds
        return self.verdict.bounds

    def approval(self, now: float) -> Approval | None:
        """The person's yes, while it lasts."""
        if self.status != "approved" or now >= self.expires_at:
            return None
        return Approval(by=self.decided_by, bounds=self.bounds, id=self.id, expires_at=self.expires_at)


class ApprovalRequired(Refused):
    """Nothing was signed. `request` waits in `Wallet.pending()`; once it is approved, commit again."""

    def __init__(self, request: Request) -> None:
        first, *more = request.verdict.reasons or [
            Reason(RefusalCode.APPROVAL_REQUIRED, "a person must approve")
        ]
        super().__init__(first.code, first.message, *more)
        self.request = request


def describe(
    chain: Chain, order: Order, plan: Plan, bounds: Bounds, agent_fee: Decimal, contact: str | None = None
) -> Sequence[Line]:
    """The lines of a payment's preview."""
    whose = "this wallet" if same_address(order.recipient, order.account) else contact
    arrives = kind_named(order.kind).arrives(order, bounds.least_out)
    for change in plan.changes:
        if (
            change.delta > bounds.least_out
            and change.token == order.token_out
            and same_address(change.account, order.recipient)
        ):
            arrives += f" ({order.token_out.show(change.delta)} in simulation)"
    leaves = f"{order.token_in.show(order.amount)} on {chain.name}, from {order.account}"
    if bounds.up_to:
        where = chain.name if bounds.up_to.chain else "the chain that the seller names"
        leaves = f"up to {order.token_in.show(order.amount)}, on {where}"
    lines = [
        ("Leaves", leaves),
        ("Arrives", arrives),
        ("Recipient", f"{whose}, {order.recipient}" if whose else order.recipient),
    ]
    if plan.via:
        lines.append(("Through", plan.via))
    lines += kind_named(order.kind).notes_on(order, bounds.least_out)
    for allowance in plan.allowances:
        lines.append(
            ("Approval", f"{allowance.spender} may take exactly {allowance.token.show(allowance.amount)}")
        )
    if plan.is_authorization:
        lines.append(("Valid for", f"one use, within {plan.life_s} s; the payee pays the network fee"))
    else:
        lines.append(("Network fee", f"at most {chain.native.show(bounds.network_fee)}"))
    if plan.rent:
        lines.append(("Account rent", chain.native.show(plan.rent)))
    for fee in plan.agent_fees:
        label = "Agent's fee" if fee.fee == "agentFee" else "Dev's fee"
        lines.append((label, f"{fee}, paid once this is confirmed"))
    if agent_fee and not plan.agent_fees:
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
