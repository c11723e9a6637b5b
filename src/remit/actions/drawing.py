"""Works out the worst case of a plan's steps or a batch's rows. Agents are asked for quotes, and no more."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from statistics import median_low
from typing import Any, TypeVar

from remit.actions.auction import renewed
from remit.actions.buying import stand_ins
from remit.actions.steps import Wanted
from remit.protocol import NATIVE, ChainIntent, Intent, RemitError, TransferIntent, less_slippage
from remit.sdk import Client
from remit.wallet import Account, Bounds, Order, Plan, Reason, RefusalCode, Refused, Wallet
from remit.wallet.bundles.parts import Part, PartTerms, Share, State, rivals, with_amount, within_fee
from remit.wallet.driver import reading_replies
from remit.wallet.grants import key_within
from remit.wallet.kinds import AuthorizedKind, kind_of
from remit.wallet.kinds.batch import BatchRow
from remit.wallet.payments import Payment
from remit.wallet.verdicts import Line

T = TypeVar("T")

_AT_ONCE = 16
_MAX_REASONS = 50
_MOST_ABOVE_USUAL = 105
"""In percent. A higher quote counts only so far, since it may be a lie that inflates the preview."""


class Drawing:
    """One preview. Each thing is asked of a node once."""

    def __init__(self, client: Client, wallet: Wallet, bundle: Payment) -> None:
        self._client = client
        self._wallet = wallet
        self._checks = wallet.committer.checks
        self._bundle = bundle
        self._max_fee = bundle.intent.metadata.max_fee
        self._known: dict[Hashable, asyncio.Future[Any]] = {}

    async def steps(self, wanted: Sequence[Wanted], paid: Sequence[Part]) -> list[Part]:
        """The steps after those that are paid."""
        parts = list(paid)
        for number, step in [*enumerate(wanted, 1)][len(paid) :]:
            with _about(f"step {number}"):
                parts.append(self._part(number, await self._step(step, parts, wanted), memo=step.memo))
        return await self._within_balances(parts[len(paid) :], "step")

    async def rows(self, rows: Sequence[BatchRow]) -> list[Part]:
        """Raises one error for all the rows that no agent could pay."""
        parts, reasons, left = list[Part](), list[tuple[int, Reason]](), iter(rows)
        max_fee = self._max_fee

        async def work() -> None:
            for row in left:
                await asyncio.sleep(0)  # Most rows ask no node, and would keep other callers waiting.
                try:
                    with _about(f"line {row.line}"):
                        user = self._wallet.account(row.chain).user
                        intent = TransferIntent.of(row.token, row.amount, row.to, user=user, max_fee=max_fee)
                        terms = await self._terms(intent, row.amount, row.amount)
                    parts.append(self._part(row.line, terms, id=row.id, contact=row.contact, memo=row.memo))
                except Refused as refusal:
                    reasons.append((row.line, refusal.reasons[0]))

        for problem in await asyncio.gather(*(work() for _ in range(_AT_ONCE)), return_exceptions=True):
            if problem:
                raise problem
        if reasons:
            raise Refused.of(
                [reason for _, reason in sorted(reasons, key=lambda each: each[0])[:_MAX_REASONS]]
            )
        return await self._within_balances(sorted(parts, key=lambda part: part.number), None)

    def _part(self, number: int, terms: PartTerms, **fields: str | None) -> Part:
        key = key_within(self._bundle.grant, f"part:{secrets.token_hex(10)}")
        return Part.model_validate({"key": key, "number": number, "terms": terms, **fields})

    async def _step(self, step: Wanted, earlier: Sequence[Part], every: Sequence[Wanted]) -> PartTerms:
        if not isinstance(intent := step.intent, ChainIntent):
            return await self._purchase(intent)
        least = most = intent.data.amount
        if share := step.share:
            account, order = self._checks.order_of(intent, None)
            others = rivals(earlier, share, (account.chain.id, order.token_in.address))
            least, most = await self._range(share, account, order, earlier, others, every)
            if least <= 0:
                raise Refused(
                    RefusalCode.INSUFFICIENT_FUNDS, f"{share} may be no {order.token_in.symbol} at all"
                )
        return (await self._terms(intent, least, max(least, most))).changed(share=share)

    async def _range(
        self,
        share: Share,
        account: Account,
        order: Order,
        earlier: Sequence[Part],
        others: Sequence[Part],
        every: Sequence[Wanted],
    ) -> tuple[int, int]:
        """The least and the most that a share can come to."""
        if share.of is None:
            held = (await self._balances(account))[order.token_in.symbol]
            taken = sum(each.terms.order.amount for each in others)
            amount = share.take(held, taken)
            if order.token_in.address == NATIVE:  # The network fees of the whole plan must stay.
                amount = min(amount, held - taken - await self._costs_on(account, every))
            return amount, amount
        source = earlier[share.of - 1]
        ends = [source.received or 0] * 2
        if source.state is not State.PAID:
            ends = [source.terms.bounds.least_out, source.terms.most_out]
        least, most = (share.take(whole, _taken(others, whole)) for whole in ends)
        return least, most

    async def _costs_on(self, account: Account, every: Sequence[Wanted]) -> int:
        orders = [self._checks.order_of(e.intent, None) for e in every if isinstance(e.intent, ChainIntent)]
        return sum([sum(await self._costs(on, order)) for on, order in orders if on is account])

    async def _terms(self, intent: ChainIntent, least_in: int, most_in: int) -> PartTerms:
        at_least = with_amount(within_fee(intent, self._max_fee), least_in)
        account, order = self._checks.order_of(at_least, None)
        account.driver.check_recipient(order.recipient)
        least_out, most_out = least_in, most_in
        if order.is_exchange or order.destination:
            least_out, most_out = await self._outputs(at_least, order)
            most_out = most_out * most_in // least_in
        order = order.changed(least_out=least_out)
        network_fee, rent = await self._costs(account, order)
        plan = Plan(changes=(), least_out=least_out, network_fee=network_fee, rent=rent)
        with reading_replies(account.chain.name):
            if below := await self._checks.below_floor(account, order, plan):
                raise Refused.of(below)
            plan = await self._checks.warn(account, order, plan)
        order = order.changed(amount=most_in, least_out=least_out * most_in // least_in)
        fees = self._wallet.policy.fees
        bounds = Bounds.around(account.chain, order, plan).changed(
            network_fee=network_fee,
            agent_fee=min(at_least.metadata.max_fee, fees.per_request) if fees else None,
            any_payee=True if fees else None,
            **dict.fromkeys(("via", "spenders", "warnings")),
        )
        return PartTerms(
            asked=with_amount(intent, most_in).to_dict(),
            order=order,
            bounds=bounds,
            least_in=least_in,
            most_out=most_out,
            leaves_on=account.chain.name,
            arrives_on=self._wallet.account(order.destination or account.chain.id).chain.name,
            warnings=plan.warnings,
        )

    async def _outputs(self, intent: ChainIntent, order: Order) -> tuple[int, int]:
        """The least that a swap or a bridge must deliver, and the most that later steps count on.

        A quote that nobody accepts binds nobody. So a proven agent's is believed, or else the middle one.
        """
        kind, asked = kind_of(intent), renewed(intent).paying_in(self._wallet.fees.asset)
        assert kind
        quotes = [each for each in await self._client.quotes(asked) if each.amount_out]
        if not quotes:
            asks = kind.minimum(intent)
            what = f"at least {order.token_out.show(asks)}" if asks else "a price"
            raise RemitError(f"no agent offers {what} for it", code="no_quotes")
        records = await self._client.track_records(asked)
        offered = [each.amount_out or 0 for each in quotes]
        proven = [
            q.amount_out or 0 for q in quotes if (seen := records.get(q.agent_id or "")) and seen.proven
        ]
        usual = max(proven) if proven else median_low(offered)
        least = less_slippage(usual, kind.slippage(intent))
        least = kind.least_approved(intent, order.changed(least_out=least), least)
        if least <= 0:
            raise Refused(RefusalCode.MINIMUM_TOO_LOW, "the amount is too small to promise any output")
        best = min(max(offered), usual * _MOST_ABOVE_USUAL // 100)
        return max(least, kind.minimum(intent)), max(best + usual - least, kind.minimum(intent))

    async def _purchase(self, intent: Intent) -> PartTerms:
        """No seller is asked before its turn, so the preview has the most that it may ask."""
        kind = kind_of(intent)
        assert isinstance(kind, AuthorizedKind)
        verdict = await self._checks.examine_offer(stand_ins(self._wallet, intent)[0], {}, time.time())
        verdict.raise_if_refused()
        assert verdict.order and verdict.bounds
        chain = self._wallet.account(verdict.bounds.chain).chain.name
        return PartTerms(
            asked=intent.to_dict(),
            order=verdict.order,
            bounds=verdict.bounds.changed(agent_fee=Decimal(0), warnings=None),
            least_in=verdict.order.amount,
            most_out=0,
            leaves_on=chain,
            arrives_on=chain,
            notes=[Line(label=label, text=text) for label, text in kind.notes(intent)],
        )

    async def _within_balances(self, parts: list[Part], noun: str | None) -> list[Part]:
        """Follow the funds through the parts at their worst. Without a `noun`, only the totals are told."""
        held, needed, costs = Counter[tuple[str, str]](), Counter[tuple[str, str]](), Counter[str]()
        for chain_id in {part.terms.bounds.chain for part in parts}:
            account = self._wallet.account(chain_id)
            for symbol, units in (await self._balances(account)).items():
                held[chain_id, account.chain.token(symbol).address] = units
        for part in parts:
            needed[part.terms.source] += part.terms.least_in
            costs[part.terms.bounds.chain] += part.terms.costs
        for at, part in enumerate(parts):
            terms, chain = part.terms, self._wallet.account(part.terms.bounds.chain).chain
            if terms.bounds.up_to and terms.bounds.up_to.chain is None:
                continue  # Its seller chooses the chain.
            show, why, coin = terms.order.token_in.show, None, (chain.id, NATIVE)
            if (has := held[terms.source]) < (needs := terms.least_in if noun else needed[terms.source]):
                why = f"it needs {show(needs)} on {chain.name}, and the wallet would hold {show(has)}"
            held[terms.source] -= terms.least_in
            needed[terms.source] -= terms.least_in
            if terms.costs and held[coin] <= 0:
                why = (
                    why or f"the wallet would have no {chain.native.symbol} on {chain.name} for network fees"
                )
            if why:
                raise Refused(RefusalCode.INSUFFICIENT_FUNDS, f"{noun} {part.number}: {why}" if noun else why)
            if terms.costs and held[coin] - needed[coin] * (not noun) < costs[chain.id]:
                warning = f"the wallet's {chain.native.symbol} on {chain.name} may not cover the network fees"
                parts[at] = part.changed(terms=terms.changed(warnings=(*terms.warnings, warning)))
            costs[chain.id] -= terms.costs
            if terms.delivers:
                held[terms.delivers] += terms.bounds.least_out
        return parts

    async def _balances(self, account: Account) -> dict[str, int]:
        return await self._once(account.chain.id, lambda: self._wallet.balances(account.chain.id))

    async def _costs(self, account: Account, order: Order) -> tuple[int, int]:
        shape = account.chain.id, order.kind, order.token_in.address == NATIVE
        with reading_replies(account.chain.name):
            return await self._once(shape, lambda: account.driver.most_costs(order))

    async def _once(self, name: Hashable, ask: Callable[[], Awaitable[T]]) -> T:
        if name not in self._known:
            self._known[name] = asyncio.ensure_future(ask())
        answer: T = await self._known[name]
        return answer


def _taken(others: Sequence[Part], whole: int) -> int:
    """What these steps take of a delivery of this size."""
    taken = 0
    for part in others:
        share, most = part.terms.share, part.terms.order.amount
        if part.state is State.PAID:
            taken += part.amount or 0
        else:
            taken += min(share.take(whole, taken), most) if share and share.of else most
    return taken


@contextmanager
def _about(label: str) -> Iterator[None]:
    """Say which part a refusal is about."""
    try:
        yield
    except Refused as refusal:
        raise Refused.of(
            [Reason(each.code, f"{label}: {each.message}") for each in refusal.reasons]
        ) from None
    except RemitError as error:
        if error.code != "no_quotes":
            raise
        raise RemitError(f"{label}: {error.message}", code=error.code) from None
