"""The approvals that let a router take a swap's input, and the call that revokes them. Pure."""

from dataclasses import dataclass

from remit.chains.evm.abi import APPROVE, PERMIT2_APPROVE, Call
from remit.wallet.plans import Allowance, Order

PERMIT2_LIFETIME_S = 1800
_CLOCK_SKEW_S = 60


@dataclass(frozen=True, slots=True)
class Approvals:
    """Who takes a swap's input token. The wallet writes the approvals itself, for the exact amount.

    With `permit2` there are two: the token approves Permit2, and Permit2 approves `spender` for a short time.
    """

    spender: str
    permit2: str | None = None

    @property
    def token_spender(self) -> str:
        """The address that the token itself approves."""
        return self.permit2 or self.spender

    @property
    def count(self) -> int:
        return 2 if self.permit2 else 1


@dataclass(frozen=True, slots=True)
class ApprovalCalls:
    """The approvals to sign before a call, in order, with what they allow and the call that undoes them."""

    calls: tuple[Call, ...] = ()
    allowances: tuple[Allowance, ...] = ()
    revocation: Call | None = None

    @property
    def rehearsal(self) -> tuple[Call, ...]:
        """What to simulate before the action: the approvals, undone once to try the revocation too."""
        return (*self.calls, self.revocation, *self.calls) if self.calls and self.revocation else ()


def permit2_expiry(deadline: int | None, now: float, chain_time: int) -> int:
    """The swap's deadline, or half an hour from now if that is sooner. Only a chain far ahead sets "now"."""
    latest = int(chain_time if chain_time > now + _CLOCK_SKEW_S else now) + PERMIT2_LIFETIME_S
    return latest if deadline is None else min(deadline, latest)


def grant(
    order: Order, needed: Approvals, *, standing: int, through_zero: bool, expires_at: int
) -> ApprovalCalls:
    """What to sign, given the token's allowance that is left as it stands, or 0 if a new one is written."""
    token = order.token_in

    def on_token(amount: int) -> Call:
        return Call(order.account, token.address, APPROVE.encode(needed.token_spender, amount))

    def on_permit2(amount: int, until: int) -> Call:
        data = PERMIT2_APPROVE.encode(token.address, needed.spender, amount, until)
        return Call(order.account, needed.token_spender, data)

    calls, spenders, revocation = [], [], on_token(0)
    if not standing:
        calls += [on_token(0), on_token(order.amount)] if through_zero else [on_token(order.amount)]
        spenders.append(needed.token_spender)
    if needed.permit2:
        calls.append(on_permit2(order.amount, expires_at))
        spenders.append(needed.spender)
        if standing > order.amount:  # That allowance is the owner's own, so only Permit2's is undone.
            revocation = on_permit2(0, 0)
    allowances = tuple(Allowance(token=token, spender=spender, amount=order.amount) for spender in spenders)
    return ApprovalCalls(tuple(calls), allowances, revocation)
