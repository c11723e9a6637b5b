"""The part of an agent that answers calls for quotes."""

import logging
import time
from dataclasses import dataclass
from uuid import uuid4

from remit.protocol import Identity, Intent, ProtocolError, Quote, RemitError, Signed, verify
from remit.protocol.delivery import check_quote
from remit.protocol.frames import MAX_QUOTE_CHARS, AgentProfile, Call, Offer
from remit.protocol.signing import recall
from remit.sdk.cashier import Cashier
from remit.sdk.handlers import Handler, call, describe
from remit.sdk.link import Link
from remit.support.recent import Recent
from remit.support.tasks import Tasks

log = logging.getLogger("remit.sdk")

_MAX_QUOTING_S = 60
_RECENT_QUOTES_CHARS = 2 * 2**20


@dataclass(slots=True)
class _Bidding:
    intent: Signed[Intent]
    answered: bool = False


class Bidder:
    def __init__(
        self,
        link: Link,
        identity: Identity,
        profile: AgentProfile,
        ttl_s: float,
        cashier: Cashier | None,
        *,
        wants_outcomes: bool,
    ) -> None:
        self.tasks = Tasks()
        self._link = link
        self._identity = identity
        self._profile = profile
        self._ttl_s = ttl_s
        self._cashier = cashier
        self._wants_outcomes = wants_outcomes
        self._open: dict[str, _Bidding] = {}
        self._quoted: Recent[str, Signed[Quote]] = Recent(_RECENT_QUOTES_CHARS)

    def take(self, frame: Call, handler: Handler, *, busy: bool) -> None:
        # A quote binds the agent to nothing but this digest, so the signature is left until the job is won.
        intent = recall(frame["intent"], Intent)
        intent_id, earlier = intent.message.id, self._quoted.get(intent.digest)
        if earlier and not earlier.message.expired(time.time()):
            self._offer(earlier)
        elif busy:
            self._link.send({"type": "offer", "intentId": intent_id, "reason": "busy"})
        elif intent_id not in self._open and self._profile.serves(intent.message):
            bidding = self._open[intent_id] = _Bidding(intent)
            self.tasks.start(self._ask(handler, bidding, min(frame["withinSeconds"], _MAX_QUOTING_S)))

    def bid(self, quote: Quote) -> None:
        if not isinstance(quote, Quote):
            raise ProtocolError(f"the intent-quote handler should return a Quote, not {type(quote).__name__}")
        if (bidding := self._open.get(quote.intent_id)) is None or bidding.answered:
            raise ProtocolError("is not one that awaits a quote", field="quote.intentId", code="not_bound")
        own = {"id": str(uuid4()), "agent_id": self._identity.public_key}
        filled = own | {"expires_at": round(time.time() + self._ttl_s, 3)}
        quote = quote.model_copy(update={k: v for k, v in filled.items() if getattr(quote, k) is None})
        if self._cashier:
            quote = self._cashier.with_payees(bidding.intent.message, quote)
        if quote.model_extra or quote.metadata:  # The job must see these fields as the client does: as JSON.
            quote = Quote.from_json(quote.to_json())
        digest = bidding.intent.digest
        signed = self._identity.sign(quote, answers=digest)
        check_quote(bidding.intent, signed)
        if len(signed.token) > MAX_QUOTE_CHARS:
            raise ProtocolError(f"a signed quote has at most {MAX_QUOTE_CHARS} characters", code="too_large")
        bidding.answered = True
        self._quoted.put(digest, signed, len(signed.token))
        self._offer(signed)

    def _offer(self, quote: Signed[Quote]) -> None:
        offer: Offer = {"type": "offer", "intentId": quote.message.intent_id, "quote": quote.token}
        self._link.send({**offer, "wantsOutcome": True} if self._wants_outcomes else offer)

    def own_quote(self, intent: Signed[Intent], token: str) -> Signed[Quote]:
        """Read a quote that the hub says this agent made."""
        if (quote := self._quoted.get(intent.digest)) and quote.token == token:
            return quote
        if (quote := verify(token, Quote)).signer != self._identity.public_key:
            raise ProtocolError("is another agent's", field="quote", code="not_bound")
        check_quote(intent, quote)
        return quote

    async def _ask(self, handler: Handler, bidding: _Bidding, within_s: float) -> None:
        intent, reason = bidding.intent.message, "declined"
        try:
            if self._cashier:
                await self._cashier.admit(bidding.intent.signer)
            if (quote := await call(handler, intent, within_s=within_s)) is not None:
                self.bid(quote)
        except Exception as error:
            code, reason = describe(error)
            meant = isinstance(error, RemitError)
            mistake = not meant or code in ("invalid_message", "not_bound", "too_large")
            said = f"{self._profile.name} made no quote for {intent.id}: {reason}"
            log.log(logging.WARNING if mistake else logging.INFO, "%s", said, exc_info=not meant)
        finally:
            del self._open[intent.id]
            if not bidding.answered:
                self._link.send({"type": "offer", "intentId": intent.id, "reason": reason})
