"""Which quote a client accepts next, and how long it waits for that agent. Pure.

Quotes are taken by price. A record matters only once attempts or time run short: then it keeps some of each
for the *anchor*, the proven bidder with the most credit, and sends the rest to agents that have not failed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from remit.protocol import ChainIntent, Intent, Quote, Signed
from remit.protocol.ranking import falls_back, quoted_time_s
from remit.protocol.signing import is_genuine
from remit.sdk.track_records import TrackRecord

_TRIALS = 3
"""Together, newcomers may hold an anchor up for this many times the client's patience."""
_SLOW_WORK = 12
"""Text may take this many times as long as a transaction."""
_LEAST_WAIT_S = 1
_SPARE_LIFE_S = 10


@dataclass(slots=True)
class ReceivedQuote:
    """A quote from the hub. Its signature is checked only when it is shown or relied on, as few are."""

    quote: Signed[Quote]
    agent_name: str
    record: TrackRecord
    received_at: float
    genuine: bool | None = None

    def is_genuine(self) -> bool:
        if self.genuine is None:
            self.genuine = is_genuine(self.quote)
        return self.genuine

    @property
    def accept_by(self) -> float:
        """The last time to accept that leaves some of the quote's life to answer, check and sign in."""
        expires_at = self.quote.message.expires_at or 0
        return expires_at - min(_SPARE_LIFE_S, (expires_at - self.received_at) / 2)


@dataclass(frozen=True, slots=True)
class Choice:
    offer: ReceivedQuote
    wait_s: float | None = None
    """When the client gives the agent up. None leaves that to the hub."""
    on_trial: bool = False
    """Whether this is an unproven agent, with an anchor behind it."""


def choose(
    intent: Intent,
    offers: Sequence[ReceivedQuote],
    *,
    tried: int,
    max_attempts: int,
    spent_s: float,
    patience_s: float,
    now: float,
) -> Choice:
    """Pick one of the untried `offers`, which come best first. `spent_s` has gone on `tried` attempts."""
    anchor = max((o for o in offers if o.record.proven), key=lambda o: o.record.credit, default=None)
    ahead, room, left_s = list(offers), max_attempts - tried, _TRIALS * patience_s
    if anchor:
        ahead = ahead[: next(place for place, offer in enumerate(offers) if offer is anchor)]
        room -= max(1, max_attempts // 4)
        left_s = min(left_s - spent_s, anchor.accept_by - now)
        if tried and (room <= 0 or left_s <= 0):
            can_wait = max_attempts - tried > 1 and anchor.accept_by > now
            ahead = [offer for offer in ahead if offer.record.proven and can_wait]
        if not ahead:
            return Choice(anchor)
    offer = ahead[0]
    if tried and (len(ahead) > room or spent_s >= patience_s):
        offer = min(ahead, key=lambda each: 0 if each.record.proven else round(each.record.faults))

    if offer.record.named or len(offers) == 1 or max_attempts - tried == 1 or not falls_back(intent):
        return Choice(offer)
    if not anchor or offer.record.proven:
        return Choice(offer, _TRIALS * patience_s if isinstance(intent, ChainIntent) else None)
    if isinstance(intent, ChainIntent):
        return Choice(offer, min(patience_s, max(left_s, _LEAST_WAIT_S)), on_trial=True)
    return Choice(offer, max(_SLOW_WORK * patience_s, 2 * quoted_time_s(intent, anchor.quote.message)))
