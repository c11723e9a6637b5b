"""One auction for a request, told line by line in its record."""

import time
from collections.abc import Awaitable, Callable
from uuid import uuid4

from remit.actions.fees import Bidding
from remit.protocol import ChainIntent, Delivery, Intent, Quote, RemitError
from remit.protocol.formats import printable
from remit.protocol.ranking import rank
from remit.sdk import Client, Event, IntentFailed, TrackRecord
from remit.wallet import Approval, Refused, Wallet, permission
from remit.wallet import events as on
from remit.wallet.books import Claim
from remit.wallet.committing import Examined
from remit.wallet.kinds import kind_of
from remit.wallet.payments import Bid
from remit.wallet.refusals import Problem
from remit.wallet.teller import Teller
from remit.wallet.terms import amounts_of

_LINES = {
    "skipped": "Passed over the quote of {name}: {why}",
    "accepted": "Accepted the quote of {name}",
    "delivered": "{name} responded",
    "failed": "{name} failed: {why}",
    "refused": "Refused the response of {name}: {why}",
}
_MAX_BIDS_SHOWN = 20
_FREE_UPDATES = 20
_UPDATE_EVERY_S = 30


class Auction:
    """`is_repeat` is whether the hub may have seen this request's intent already.

    `intent` is what is put to auction, if that is not the request itself.
    """

    def __init__(
        self, client: Client, wallet: Wallet, claim: Claim, *, is_repeat: bool, intent: Intent | None = None
    ) -> None:
        self._client = client
        self._wallet = wallet
        self._claim = claim
        self._intent = (intent or claim.payment.intent).paying_in(wallet.fees.asset)
        self._fees = Bidding(wallet, self._intent, claim.payment.grant, claim.payment.key)
        self._is_repeat = is_repeat
        self._refusals: dict[str, Refused] = {}
        self._updates = 0
        self._updated_at = 0.0
        self._unsaid = ""
        """Partial text that has come since the last line that showed some."""
        self._shown: dict[str, object] = {}
        """The latest refused response and its verdict, for the line that tells of them."""

    async def for_an_answer(self) -> Delivery:
        """Resume a task, since its agent may have acted, and a question whose agent may be owed a fee."""
        payment = self._claim.payment
        if payment.grant:
            await self._wallet.books.read(lambda tx: permission.require_kind(tx, payment.grant, payment.kind))
        key: str | None = payment.key
        if payment.kind == "ask":  # To a client, another `max_fee` makes another request.
            key = f"ask {self._intent.metadata.max_fee:f} {key}" if self._wallet.fees.asset else None
            self._intent = renewed(self._intent) if self._is_repeat else self._intent
        self._begin()
        return await self._client.submit(
            self._intent, key=key, on_event=self._tell_event, screen=self._fees.screen
        )

    async def for_a_plan(self, check: Callable[[Delivery], Awaitable[None]]) -> Delivery:
        self._tell("submitted", "Asking planners for quotes", bids=())
        return await self._client.submit(
            self._intent, check=check, on_event=self._tell_event, screen=self._fees.screen
        )

    async def for_a_payment(self, approval: Approval | None) -> Examined:
        """Note the best delivery that passes the wallet's checks, or lacks only an approval."""
        payment, asked = self._claim.payment, self._intent
        assert isinstance(asked, ChainIntent)
        account, order = await self._wallet.committer.screen(asked, payment.grant, payment.key)
        teller = self._wallet.tellers.at(account.chain.id, account.address)
        await teller.require_funds(order, afresh=False)
        try:
            delivery, examined = await self._best_delivery(asked, approval, teller)
        except RemitError:
            teller.forget_funds()  # They may have left, or the node may be down.
            raise
        self._claim.note(on.Delivered(self._claim.runner, delivery, to_report=True))
        line = "The wallet decoded and simulated it: it does what was asked"
        self._tell("checked", line, verdict=examined.verdict)
        return examined

    async def _best_delivery(
        self, asked: ChainIntent, approval: Approval | None, teller: Teller
    ) -> tuple[Delivery, Examined]:
        payment, kind, passed = self._claim.payment, kind_of(asked), list[Examined]()
        assert kind
        standing = approval or (payment.request and payment.request.approval(time.time()))
        if standing and standing.bounds.least_out > kind.minimum(asked):
            self._intent = kind.with_minimum(asked, standing.bounds.least_out)
        if self._is_repeat:
            self._intent = renewed(self._intent)

        async def vet(delivery: Delivery) -> None:
            examined = await self._wallet.committer.examine(delivery, self._claim.payment, approval, teller)
            if not ((verdict := examined.verdict).ok or verdict.needs_approval):
                refusal = self._refusals[delivery.response.agent_id] = Refused.of(verdict.reasons)
                self._shown = {"verdict": verdict, "response": delivery.response.to_dict()}
                # The agent is told the code, and never the owner's figures.
                raise RemitError("the wallet refused it", code=refusal.code)
            passed.append(examined)

        self._begin()
        try:
            delivery = await self._client.submit(
                self._intent,
                check=vet,
                on_event=self._tell_event,
                screen=self._fees.screen,
                fee_value=self._fees.value,
            )
        except IntentFailed as failure:
            if self._refusals:
                raise [*self._refusals.values()][-1] from None
            if standing and failure.code == "no_quotes" and kind.minimum(self._intent) > kind.minimum(asked):
                await self._explain_price(asked, standing)
            raise
        return delivery, passed[-1]

    async def _explain_price(self, asked: ChainIntent, approval: Approval) -> None:
        """If agents bid only below what was approved, raise an error with the old figure beside the new."""
        best = max((quote.amount_out or 0 for quote in await self._client.quotes(renewed(asked))), default=0)
        if 0 < best < approval.bounds.least_out:
            show = self._wallet.committer.checks.order_of(asked, None)[1].token_out.show
            least, now = show(approval.bounds.least_out), show(best)
            why = f"the price has moved: at least {least} was approved, and the best quote is now {now}"
            raise RemitError(why, code="price_moved") from None

    def _begin(self) -> None:
        fresh = {"intent": self._intent.to_dict(), "bids": (), "response": None, "verdict": None}
        self._tell("submitted", "Asking agents for quotes", **fresh)

    def _tell(self, kind: str, text: str, **story: object) -> None:
        self._claim.note(on.Narrated(self._claim.runner, kind, text, story))

    def _tell_event(self, event: Event) -> None:
        name = printable(event.agent_name or event.agent_id or "", 64)
        if event.kind == "quote" and event.agent_id and event.quote:
            self._tell_quote(event.agent_id, name, event.quote, event.record)
        elif event.kind in ("progress", "partial"):
            self._tell_update(event.kind, name, event.message or "")
        elif event.kind in _LINES:
            refusal = self._refusals.get(event.agent_id or "")
            why = printable(refusal.message if refusal else event.message or "")
            state = "refused" if event.kind == "skipped" else event.kind
            change = {"state": state, "problem": event.code and Problem(code=event.code, message=why)}
            bids = self._claim.payment.story.bids
            self._unsaid = ""
            if event.quote and all(bid.agent_id != event.agent_id for bid in bids):
                bids = (*bids, bid_for(self._intent, event.quote, name, self._wallet, event.record))
            bids = tuple(bid.changed(**change) if bid.agent_id == event.agent_id else bid for bid in bids)
            self._tell(event.kind, _LINES[event.kind].format(name=name, why=why), bids=bids, **self._shown)

    def _tell_update(self, kind: str, name: str, text: str) -> None:
        """Show the first updates as they come and then a few, so that they do not crowd the timeline."""
        if kind == "partial":
            text = self._unsaid = (self._unsaid + text)[:1000]
        if self._updates < _FREE_UPDATES or time.monotonic() - self._updated_at >= _UPDATE_EVERY_S:
            self._updates, self._updated_at, self._unsaid = self._updates + 1, time.monotonic(), ""
            self._tell(kind, f"{name} {'writes' if kind == 'partial' else 'says'}: {printable(text)}")

    def _tell_quote(self, agent_id: str, name: str, quote: Quote, record: TrackRecord | None) -> None:
        """Show a quote if it is among the best so far, or a proven agent's. A crowd may be bidding."""
        bid = bid_for(self._intent, quote, name, self._wallet, record)
        output = bid.output
        bids = [*(other for other in self._claim.payment.story.bids if other.agent_id != agent_id), bid]
        bids.sort(key=lambda each: rank(self._intent, each.quote, self._fees.value(each.quote)))
        bids[_MAX_BIDS_SHOWN:] = [b for b in bids[_MAX_BIDS_SHOWN:] if b.proven or b.state != "quoted"]
        if any(each is bid for each in bids):
            fee = f"{bid.fee} {bid.fee_token}" if bid.fee_token else bid.fee
            line = f"{name} offers {output or 'to do it'} for a fee of {fee} ({bid.record})"
            self._tell("quote", line, bids=tuple(bids))


def bid_for(
    intent: Intent, quote: Quote, agent_name: str, wallet: Wallet, record: TrackRecord | None = None
) -> Bid:
    kind = kind_of(intent)
    output = kind.offered(intent, quote, amounts_of(intent, wallet.chains)) if kind else None
    return Bid(
        agent_id=quote.agent_id,
        agent_name=agent_name,
        quote=quote,
        fee=f"{quote.total_fee:f}",
        fee_token=next((each.token.symbol for each in wallet.fees.due(intent, quote)), None),
        output=output,
        record=record and str(record),
        proven=bool(record and record.proven),
    )


def renewed(intent: Intent) -> Intent:
    """The same request under a new id, since a hub holds one auction for each."""
    metadata = intent.metadata.model_copy(update={"timestamp": int(time.time())})
    return intent.model_copy(update={"id": str(uuid4()), "metadata": metadata})
