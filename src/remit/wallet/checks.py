"""The four checks in order: Bound, Decoded, Simulated, Allowed."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from remit.chains.config import Chain
from remit.protocol import NATIVE, ChainIntent, Intent, Quote, Response, less_slippage
from remit.wallet.accounts import Account, account_for
from remit.wallet.binding import check_bound
from remit.wallet.charges import MAX_LIFE_S, Charge, Offer
from remit.wallet.contacts import Contacts
from remit.wallet.driver import reading_replies
from remit.wallet.fees import FeeRules
from remit.wallet.kinds import AuthorizedKind, kind_named, kind_of
from remit.wallet.payees import warn_of_recipient
from remit.wallet.plans import ANYONE, Order, Plan
from remit.wallet.policy import Policy, Spent
from remit.wallet.refusals import Reason, RefusalCode, Refused
from remit.wallet.verdicts import Approval, Bounds, Line, Verdict, describe


@dataclass(frozen=True)
class Checks:
    chains: Sequence[Chain]
    accounts: Sequence[Account]
    policy: Policy
    contacts: Contacts
    fees: FeeRules

    def order_of(self, intent: ChainIntent, quote: Quote | None) -> tuple[Account, Order]:
        account = account_for(self.accounts, intent.user.chain, intent.user.address)
        kind = kind_of(intent) or kind_named(type(intent).__name__)
        return account, kind.order(intent, quote, account.chain, account.address, self.accounts)

    def screen(
        self, intent: ChainIntent, quote: Quote | None, agent_id: str | None, spent: Spent
    ) -> tuple[Account, Order]:
        """Refuse what the owner's limits rule out whatever the transaction is. This needs no node."""
        account, order = self.order_of(intent, quote)
        self._screen(account, order, kind_named(order.kind).slippage(intent), agent_id, spent)
        return account, order

    def _screen(
        self, account: Account, order: Order, slippage: Decimal, agent_id: str | None, spent: Spent
    ) -> None:
        if order.recipient != ANYONE:
            account.driver.check_recipient(order.recipient)
        reasons = [
            *self.policy.forbidden(account.chain, order, slippage, agent_id),
            *self.policy.over_limits(self.chains, account.chain, order.spending(0), spent),
        ]
        if reasons:
            raise Refused.of(reasons)

    async def examine_offer(
        self, offer: Offer, spent: Spent, now: float, shown: Bounds | None = None
    ) -> Verdict:
        if not isinstance(offer, Charge):
            return await self.examine(offer.intent, offer.response, spent, now, shown)
        try:
            return await self._examine_charge(offer, spent)
        except Refused as refusal:
            return Verdict(reasons=refusal.reasons)

    async def _examine_charge(self, charge: Charge, spent: Spent) -> Verdict:
        kind, account = (
            kind_of(charge.intent),
            account_for(self.accounts, charge.user.chain, charge.user.address),
        )
        assert isinstance(kind, AuthorizedKind)
        chain, order = account.chain, kind.order_for(charge, account.chain, account.address)
        self._screen(account, order, Decimal(0), None, spent)
        charge = charge.changed(life_s=max(1, min(charge.life_s, MAX_LIFE_S)))
        if charge.payee is None:
            plan = Plan(changes=(), least_out=order.amount, network_fee=0, life_s=charge.life_s)
        else:
            with reading_replies(chain.name):
                plan = await account.driver.authorizer.examine(order, charge)
        plan = plan.changed(via=kind.via(charge.intent))
        bounds = Bounds.around(chain, order, plan).changed(
            up_to=None if charge.payee else kind.ceiling(charge.intent)
        )
        lines = [
            *describe(chain, order, plan, bounds, Decimal(0), self.contacts.name_of(order.recipient, chain)),
            *(Line(label=label, text=text) for label, text in kind.notes(charge.intent)),
        ]
        return Verdict(order=order, plan=plan, bounds=bounds, lines=lines, coin=chain.native)

    async def examine(
        self, intent: Intent, response: Response, spent: Spent, now: float, shown: Bounds | None = None
    ) -> Verdict:
        """Every check but whether a person must be asked. `shown` is for a part: what its preview said."""
        try:
            check_bound(intent, response, now)
            if not isinstance(intent, ChainIntent):
                return Verdict()
            account, order = self.screen(intent, response.quote, response.agent_id, spent)
            with reading_replies(account.chain.name):
                plan = await account.driver.examine(order, response)
                if shown:  # Fees may have risen since. It then offers what is left, if that is enough.
                    plan = plan.changed(network_fee=min(plan.network_fee, shown.network_fee))
                else:
                    plan = await self.warn(account, order, plan)
                below_floor = await self.below_floor(account, order, plan)
            spending = order.spending(plan.network_fee + plan.rent)
            reasons = [*self.policy.over_limits(self.chains, account.chain, spending, spent), *below_floor]
        except Refused as refusal:
            return Verdict(reasons=refusal.reasons)
        plan = plan.changed(agent_fees=self.fees.due(intent, response.quote))
        bounds = Bounds.around(account.chain, order, plan, response.quote.total_fee)
        bounds = bounds.changed(
            least_out=kind_named(order.kind).least_approved(intent, order, bounds.least_out)
        )
        contact = self.contacts.name_of(order.recipient, account.chain)
        lines = describe(account.chain, order, plan, bounds, response.quote.total_fee, contact)
        return Verdict(
            reasons=reasons,
            order=order,
            plan=plan,
            bounds=bounds,
            lines=lines,
            coin=account.chain.native,
            minimum=kind_named(order.kind).minimum(intent) or None,
        )

    def allow(
        self, verdict: Verdict, approval: Approval | None, now: float, *, used: bool = False
    ) -> Verdict:
        """Let it pass by a person's approval or by the policy's cover, or else say what is lacking."""
        order, plan, bounds = verdict.order, verdict.plan, verdict.bounds
        if not (verdict.ok and order and plan and bounds):
            return verdict
        chain = account_for(self.accounts, bounds.chain, order.account).chain
        lacking: list[Reason] = []
        if not (approval and approval.person) or self.policy.ask == "never":
            spending = order.spending(plan.network_fee + plan.rent)
            if plan.is_authorization:
                del spending[NATIVE]  # Its payee pays the network.
            lacking += self.policy.uncovered(chain, order, spending, self.contacts)
        if approval and (why := _fault_of(approval, verdict, now, used)):
            lacking.append(Reason(RefusalCode.OUTSIDE_APPROVAL, why))
        return verdict.changed(
            reasons=tuple(lacking), needs_approval=bool(lacking) and self.policy.ask != "never"
        )

    async def warn(self, account: Account, order: Order, plan: Plan) -> Plan:
        return await warn_of_recipient(account, order, plan, self.contacts, self.policy.recipients)

    async def below_floor(self, account: Account, order: Order, plan: Plan) -> list[Reason]:
        if not order.is_exchange or (floor := self.policy.price_floor(account.chain, order)) is None:
            return []
        least = floor.own_figure(order)
        if floor.pool:
            average = await account.driver.average_output(order, floor.pool, floor.window_s)
            least = max(least, less_slippage(average, floor.tolerance))
        if plan.least_out >= least:
            return []
        show = order.token_out.show
        why = f"as little as {show(plan.least_out)} could arrive, and the price floor calls for {show(least)}"
        return [Reason(RefusalCode.BELOW_PRICE_FLOOR, why)]


def _fault_of(approval: Approval, verdict: Verdict, now: float, used: bool) -> str | None:
    if used or now >= approval.expires_at:
        return f"the approval by {approval.by} has {'been used' if used else 'lapsed'}"
    breaches = "; ".join(approval.bounds.breaches(verdict))
    return f"this is outside what {approval.by} approved: {breaches}" if breaches else None
