"""Which of a quote's fees this wallet would pay, and whether its limits leave room for them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

from remit.chains.config import Chain, Token
from remit.protocol import FeeAsset, Intent, Quote
from remit.storage import Tx
from remit.wallet import permission, spending
from remit.wallet.kinds.fee import FEE
from remit.wallet.plans import AgentFee, Order, Plan
from remit.wallet.policy import Policy, Spent
from remit.wallet.refusals import Reason, RefusalCode


@dataclass(frozen=True)
class FeeRules:
    chains: Sequence[Chain]
    policy: Policy

    @cached_property
    def paid_in(self) -> tuple[Chain, Token] | None:
        return self.policy.fees.find_token(self.chains) if self.policy.fees else None

    @cached_property
    def asset(self) -> FeeAsset | None:
        """What this wallet's intents name."""
        return paid_in[0].fee_asset(paid_in[1]) if (paid_in := self.paid_in) else None

    def due(self, intent: Intent, quote: Quote) -> tuple[AgentFee, ...]:
        """The fees that would be paid. None are if the intent names another asset than the policy does."""
        named = intent.metadata.fee_asset
        if not (named and quote.fee_payees and (own := self.asset) and own.is_same_as(named)):
            return ()
        assert self.paid_in
        chain, token = self.paid_in
        return tuple(
            AgentFee(fee=fee, chain=chain.id, chain_name=chain.name, token=token, amount=units, payee=payee)
            for fee, payee, units in quote.fees_due(own)
        )

    def against_plan(
        self, tx: Tx, chain_id: str, order: Order, plan: Plan, grant: str | None, now: float, key: str | None
    ) -> list[Reason]:
        """What rules out a payment's fees, or the payment if it is a fee itself."""
        if order.kind == FEE:
            return list(self._over_budget(tx, order.amount, now))
        return (
            self.against(tx, plan.agent_fees, grant, now, (chain_id, order), key) if plan.agent_fees else []
        )

    def against(
        self,
        tx: Tx,
        fees: Sequence[AgentFee],
        grant: str | None,
        now: float,
        work: tuple[str, Order] | None,
        key: str | None,
    ) -> list[Reason]:
        """What would rule these fees out, once the `work` that earns them has been paid for on its chain."""
        assert self.paid_in
        (chain, token), allowed = self.paid_in, permission.read(tx, grant, now, key)
        order = as_order(fees, "")

        def with_work(spent: Spent) -> Spent:
            more = {(work[0], work[1].token_in.address): work[1].amount} if work else {}
            return Counter(spent) + Counter(more)

        allowed = replace(allowed, spent=with_work(allowed.spent))
        spent = with_work(spending.spent(tx, now, for_key=key))
        return [
            *allowed.against(self.chains, chain, order, 0),
            *self._over_budget(tx, order.amount, now),
            *self.policy.forbidden(chain, order, Decimal(0), None),
            *self.policy.over_limits(self.chains, chain, {token.address: order.amount}, spent),
        ]

    def _over_budget(self, tx: Tx, units: int, now: float) -> Iterator[Reason]:
        if not ((limits := self.policy.fees) and (paid_in := self.paid_in)):
            yield Reason(RefusalCode.NO_BUDGET, "the policy has no `fees`, so no agent is paid")
            return
        chain, token = paid_in
        spent = spending.spent(tx, now, spending.AGENT_FEES).get((chain.id, token.address), 0)
        most, budget = (token.units(f"{each:f}") for each in (limits.per_request, limits.per_day))
        if units > most:
            why = f"fees of {token.show(units)} are over the limit of {token.show(most)} per request"
            yield Reason(RefusalCode.OVER_TRANSACTION_LIMIT, why)
        elif units > (left := max(budget - spent, 0)):
            why = f"fees of {token.show(units)} are more than the {token.show(left)} left for fees today"
            yield Reason(RefusalCode.OVER_DAILY_LIMIT, why)


def as_order(fees: Sequence[AgentFee], account: str) -> Order:
    """A quote's fees as one transfer, for the checks that go by amount."""
    token, total = fees[0].token, sum(each.amount for each in fees)
    amounts = {"amount": total, "least_out": total}
    return Order(
        kind=FEE, account=account, token_in=token, token_out=token, recipient=fees[0].payee, **amounts
    )
