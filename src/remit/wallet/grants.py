"""A grant: what the holder of one token may ask for, inside the owner's policy. Pure."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from pydantic import Field

from remit.chains.config import Chain
from remit.protocol import ConfigError, format_amount
from remit.protocol.formats import printable, same_address
from remit.wallet.plans import Order, Record
from remit.wallet.policy import Limit, Policy, Spent
from remit.wallet.refusals import Reason, RefusalCode

USUAL_MAX_WAITING = 10

_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,39}")


class Grant(Record):
    """Tokens and coins are named as in the policy: `USDC`, or `base:USDC`."""

    name: str
    per_day: dict[str, Decimal]
    """Over any 24 hours. A token that is not named here cannot be spent."""
    network_fees: dict[str, Decimal] = Field(default_factory=dict)
    """For any 24 hours, with rent. A chain's default is the most that one payment may cost there."""
    allow: tuple[str, ...]
    recipients: dict[str, tuple[str, ...]] | None = None
    """Addresses by chain id. If given, a payment to any other waits for the owner."""
    max_waiting: int = USUAL_MAX_WAITING
    created_at: float
    created_by: str
    expires_at: float | None = None
    revoked_at: float | None = None

    def ended(self, now: float) -> str | None:
        """Why it no longer holds, if it does not."""
        if self.revoked_at is not None:
            return f"the grant {self.name} has been revoked"
        return f"the grant {self.name} has expired" if self.expires_at and now >= self.expires_at else None

    def budgets(self) -> Policy:
        return Policy(limits={name: Limit(per_day=most) for name, most in self.per_day.items()})

    def network_fee_budgets(self, chain: Chain) -> Policy:
        stated = Policy(limits={name: Limit(per_day=most) for name, most in self.network_fees.items()})
        if stated.limit(chain, chain.native).per_day is not None:
            return stated
        usual = Limit(per_day=format_amount(chain.most_costs, chain.native.decimals))
        return Policy(limits={f"{chain.name}:{chain.native.symbol}": usual})

    def over_limits(
        self, chains: Sequence[Chain], chain: Chain, order: Order, costs: int, spent: Spent, fees: Spent
    ) -> Iterator[Reason]:
        token, coin = order.token_in, chain.native
        if (left := self.budgets().left_today(chains, chain, token, spent)) is None:
            yield Reason(RefusalCode.NOT_GRANTED, f"the grant {self.name} has no budget for {token.symbol}")
        elif order.amount > left:
            why = f"{token.show(order.amount)} is more than the {token.show(left)} left of the grant's budget"
            yield Reason(RefusalCode.OVER_GRANT_LIMIT, why)
        if costs > (left := self.network_fee_budgets(chain).left_today(chains, chain, coin, fees) or 0):
            why = f"fees of up to {coin.show(costs)} are more than the {coin.show(left)} left to the grant"
            yield Reason(RefusalCode.OVER_GRANT_LIMIT, why)

    def uncovered(self, chain_id: str, order: Order) -> Iterator[Reason]:
        if self.recipients is not None:
            listed = (order.account, *self.recipients.get(chain_id, ()))
            if not any(same_address(order.recipient, each) for each in listed):
                yield Reason(RefusalCode.RECIPIENT_NOT_LISTED, f"the grant does not list {order.recipient}")


def grant_name(typed: str) -> str:
    if not _NAME.fullmatch(name := typed.strip().lower()):
        why = f"{printable(typed, 60)} is no name for a grant: use 1 to 40 letters, digits or any of . _ -"
        raise ConfigError(why)
    return name


def key_within(grant: str | None, key: str) -> str:
    """Where a grant's key lies in the wallet's store, so that it can meet nobody else's."""
    return key if grant is None else f"grant:{grant}:{key.strip()}"
