"""The quotes that a client has received for one intent."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from remit.protocol import ProtocolError, Quote
from remit.protocol.delivery import check_quote
from remit.protocol.formats import printable
from remit.protocol.frames import MAX_KEPT_AGENTS, BidView
from remit.protocol.ranking import rank
from remit.protocol.signing import recall
from remit.sdk.choice import ReceivedQuote
from remit.sdk.orders import Order
from remit.sdk.track_records import NEWCOMER, TrackRecord

FeeValue = Callable[[Quote], int]

_MAX_WATCHED_BIDS = 1000


class Offers:
    """Reads and ranks the quotes that meet the intent's terms and come from agents that are allowed."""

    def __init__(
        self,
        order: Order,
        records: Mapping[str, TrackRecord],
        allowed_agents: frozenset[str] | None,
        fee_value: FeeValue | None,
    ) -> None:
        self.ranked: list[ReceivedQuote] = []
        """The last quotes that the hub listed, best first."""
        self.skipped: dict[str, str] = {}
        """Why the caller ruled a quote out, by its digest."""
        self._order = order
        self._records = records
        self._allowed = allowed_agents
        self._fee_value = fee_value or (lambda _: 0)
        self._seen: dict[str, ReceivedQuote | None] = {}

    def record_of(self, agent_id: str) -> TrackRecord:
        return self._records.get(agent_id, NEWCOMER)

    def agents_to_keep(self) -> list[str]:
        """The proven agents with the most credit, whose quotes the hub is asked to list however they rank."""
        proven = sorted((-record.credit, agent) for agent, record in self._records.items() if record.proven)
        return [agent_id for _, agent_id in proven[:MAX_KEPT_AGENTS]]

    def watch(self, view: BidView) -> list[ReceivedQuote]:
        """Take a quote that came while bidding was open. Returns it if it is new."""
        return self._read([view]) if len(self._seen) < _MAX_WATCHED_BIDS else []

    def replace(self, views: list[BidView]) -> list[ReceivedQuote]:
        """Take the hub's list. Returns the quotes that are new."""
        new, intent = self._read(views), self._order.intent.message
        listed = filter(None, (self._seen[view["quote"]] for view in views))
        self.ranked = sorted(
            listed, key=lambda o: rank(intent, o.quote.message, self._fee_value(o.quote.message))
        )
        return new

    def usable(self) -> list[ReceivedQuote]:
        now = time.time()
        return [
            offer
            for offer in self.ranked
            if offer.genuine is not False
            and offer.quote.digest not in self.skipped
            and not (offer.quote.message.expired(now) or self._order.has_tried(offer.quote.signer))
        ]

    def _read(self, views: Iterable[BidView]) -> list[ReceivedQuote]:
        new = []
        for view in views:
            if (token := view["quote"]) not in self._seen:
                self._seen[token] = None
                with suppress(ProtocolError):
                    quote, name = recall(token, Quote), printable(view["agentName"], 100)
                    check_quote(self._order.intent, quote)
                    if self._allowed is None or quote.signer in self._allowed:
                        new.append(ReceivedQuote(quote, name, self.record_of(quote.signer), time.time()))
                        self._seen[token] = new[-1]
        return new
