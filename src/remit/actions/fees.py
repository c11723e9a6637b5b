"""Agents' fees at a desk: which it could pay, what they weigh, and paying them once the work is done."""

import time
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from remit.chains.config import Chain, Token
from remit.protocol import ChainIntent, Delivery, FeeAuthorization, Intent, Quote, RemitError
from remit.protocol.intents import OutputIntent
from remit.wallet import RefusalCode, Refused, Wallet, neighbours, permission
from remit.wallet.authorizing import authorize, payload_of
from remit.wallet.charges import MAX_LIFE_S
from remit.wallet.driver import reading_replies
from remit.wallet.fees import as_order
from remit.wallet.grants import key_within
from remit.wallet.kinds import kind_named, kind_of
from remit.wallet.kinds.fee import FeeKind
from remit.wallet.payments import DAY_S, Payment
from remit.wallet.plans import AgentFee, Order

_KIND = FeeKind()
_LONGEST_PAUSE_S = 60
_LEAST_SLIPPAGE = Decimal("0.1")


class Paid(NamedTuple):
    """The authorizations that an outcome carries. `is_ready` is false while it should wait for more."""

    authorizations: list[FeeAuthorization]
    is_ready: bool = True


@dataclass(frozen=True)
class Bidding:
    """The fees in one auction. `intent` names the wallet's own fee asset, or none."""

    wallet: Wallet
    intent: Intent
    grant: str | None = None
    key: str | None = None

    async def screen(self, quote: Quote) -> None:
        """Rule out a quote whose fees could not be paid. The error has none of the owner's figures."""
        if fees := self.wallet.fees.due(self.intent, quote):
            try:
                await self._check(quote, fees)
            except Refused as refusal:
                asked = fees[0].token.show(sum(each.amount for each in fees))
                why = f"this wallet cannot pay its fee of {asked} ({refusal.code.replace('_', ' ')})"
                raise RemitError(why, code=refusal.code) from None

    def value(self, quote: Quote) -> int:
        """What a quote's fees are worth, in base units of a swap's or a bridge's output."""
        fees, limits = self.wallet.fees.due(self.intent, quote), self.wallet.policy.fees
        if not (fees and limits and isinstance(self.intent, OutputIntent) and (work := self._work())):
            return 0
        chain, order, token = self.wallet.account(work[0]).chain, work[1], fees[0].token
        whole, out = Fraction(sum(each.amount for each in fees), 10**token.decimals), quote.amount_out or 0
        prices = (self._price(chain, token, each) for each in (order.token_out, order.token_in))
        (in_output, is_exact), (in_input, input_is_exact) = prices
        if in_input is not None and (in_output is None or (input_is_exact and not is_exact)):
            return ceil(whole * in_input * order.token_in.units("1") * Fraction(out, order.amount))
        if in_output is not None:
            return ceil(whole * in_output * order.token_out.units("1"))
        # With no price, the highest fee that the policy allows weighs as much as the swap's slippage.
        share = Fraction(max(kind_named(order.kind).slippage(self.intent), _LEAST_SLIPPAGE)) / 100
        return ceil(whole / Fraction(limits.per_request) * share * out)

    def _price(self, chain: Chain, fee_token: Token, token: Token) -> tuple[Fraction | None, bool]:
        """How many of a token one fee token is worth, by the owner's price floors, and whether exactly."""
        if token.symbol.casefold() == fee_token.symbol.casefold():
            return Fraction(1), True
        floor = self.wallet.policy.floor_for(chain, fee_token.symbol, token.symbol)
        if floor and floor.price:
            return Fraction(floor.price), False
        floor = self.wallet.policy.floor_for(chain, token.symbol, fee_token.symbol)
        return 1 / Fraction(floor.price) if floor and floor.price else None, False

    def _work(self) -> tuple[str, Order] | None:
        """The payment that the fees are for, with its chain."""
        intent, kind = self.intent, kind_of(self.intent)
        if not (kind and isinstance(intent, ChainIntent)):
            return None
        return intent.user.chain, self.wallet.committer.checks.order_of(intent, None)[1]

    async def _check(self, quote: Quote, fees: tuple[AgentFee, ...]) -> None:
        wallet, policy, work = self.wallet, self.wallet.policy, self._work()
        account = wallet.account(fees[0].chain)
        if policy.ask == "always" and work is None:
            raise Refused(RefusalCode.APPROVAL_REQUIRED, "no person sees a question's fee beforehand")
        if policy.agents is not None and quote.agent_id not in policy.agents:
            raise Refused(RefusalCode.AGENT_NOT_ALLOWED, "it is not among the policy's agents")
        if not account.signs_typed_data:
            raise Refused(RefusalCode.WRONG_ACCOUNT, "its signer cannot sign an authorization")
        for each in fees:
            account.driver.check_recipient(each.payee)
        if against := await wallet.books.read(
            lambda tx: wallet.fees.against(tx, fees, self.grant, time.time(), work, self.key)
        ):
            raise Refused.of(against)

        order = as_order(fees, account.address)
        if work and account.is_(work[0], work[1].account) and work[1].token_in == order.token_in:
            order = order.changed(amount=order.amount + work[1].amount)
        asked = _KIND.intent(account.user, order.token_in.address, order.amount, order.recipient, MAX_LIFE_S)

        async def examine() -> None:
            name = neighbours.account_id(account.chain.id, account.address)
            others = await wallet.books.read(lambda tx: neighbours.read(tx, name, ()))
            needed = order.changed(amount=order.amount + others.authorized[order.token_in.address])
            with reading_replies(account.chain.name):
                await account.driver.authorizer.examine(needed, _KIND.charge(asked, time.time()))

        try:
            await examine()
        except Refused as refusal:
            teller = wallet.tellers.at(account.chain.id, account.address)
            if refusal.code != RefusalCode.INSUFFICIENT_FUNDS or not await teller.frees_funds():
                raise
            await examine()


async def pay(wallet: Wallet, payment: Payment, delivery: Delivery) -> Paid:
    """Authorize the fees for a delivery that a payment has committed to, or find their authorizations.

    A key commits to one delivery at most, and that delivery names each fee's own key. So each is paid once.
    """
    paid, is_ready, now = [], True, time.time()
    for fee in wallet.fees.due(delivery.intent, delivery.quote):
        key = f"{fee.fee}:{delivery.signed_response.digest[:22]}"
        record = await wallet.books.find(key_within(payment.grant, key))
        is_owed = now < payment.dated_at + DAY_S
        if is_owed and _is_undecided(record) and not (record and _is_resting(record, now)):
            own_key = payment.key.removeprefix(key_within(payment.grant, ""))
            record = await authorize(
                wallet,
                _KIND,
                key=key,
                chain=fee.chain,
                token=fee.token.address,
                payee=fee.payee,
                amount=fee.amount,
                grant=payment.grant,
                requester=payment.requester,
                memo=f"For {own_key}",
            )
        is_ready = is_ready and not (is_owed and _is_undecided(record))
        if record and (authorization := _live_authorization(fee, record, now)):
            paid.append(authorization)
    if paid:
        allowed = await wallet.books.read(lambda tx: permission.read(tx, payment.grant, now))
        if allowed.grant and allowed.grant.ended(now):
            return Paid([])
        if allowed.freeze:
            return Paid(paid, False)
    # A fee that cannot be signed yet does not hold the other up until that lapses.
    return Paid(paid, is_ready or any(each.valid_before < now + MAX_LIFE_S / 2 for each in paid))


def _is_undecided(record: Payment | None) -> bool:
    """Whether it is neither signed nor refused. `failed` means that a node, signer or store was down."""
    return record is None or record.status in ("running", "failed")


def _is_resting(record: Payment, now: float) -> bool:
    """The pause after a failure grows with the time for which the fee has been failing."""
    failed_at = record.ending.at if record.ending else 0
    return now < failed_at + min((failed_at - record.created_at) / 4, _LONGEST_PAUSE_S)


def _live_authorization(fee: AgentFee, record: Payment, now: float) -> FeeAuthorization | None:
    if record.kind != _KIND.verb or (payload := payload_of(record)) is None:
        return None
    terms = dict(payload["authorization"])
    parties = {"payer": terms.pop("from"), "payee": terms.pop("to")}
    signed = FeeAuthorization.from_dict(terms | parties | {"fee": fee.fee, "signature": payload["signature"]})
    return signed if now < signed.valid_before else None
