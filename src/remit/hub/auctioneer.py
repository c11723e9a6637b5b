"""Runs this replica's auctions: calls the agents, takes their offers, and queues intents under load."""

import asyncio
import heapq
import itertools
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from remit.hub.auction import Auction
from remit.hub.directory import Directory
from remit.hub.errors import error_frame
from remit.hub.jobs import Bid, JobRecord
from remit.hub.limits import Limits
from remit.protocol import ProtocolError
from remit.protocol.frames import AgentInfo, Call, Offer
from remit.protocol.signing import forgery
from remit.storage import StorageError
from remit.support.tasks import Tasks, wake, within

_PRIORITIES = {"high": 0, "medium": 1, "low": 2}
_CALL_AGAIN_S = 1.0


@dataclass(slots=True)
class _Listing:
    """A job's place in the queue, and then its auction."""

    job: JobRecord
    resumed: bool
    watchers: list[Callable[[Bid], None]] = field(default_factory=list)
    auction: Auction | None = None
    """None while the listing is queued, and again once its quoting has closed."""
    closes_at: float = 0
    wake_up: asyncio.Future[None] | None = None

    def call(self) -> Call:
        left_s = round(self.closes_at - time.time(), 3)
        return {"type": "call", "intent": self.job.intent.token, "withinSeconds": left_s}


class Auctioneer:
    """Runs auctions, at most `limits.auctions` at once, and queues the rest by priority.

    Two replicas may run an auction for the same job. The first to `close` it decides its quotes.
    """

    def __init__(
        self,
        directory: Directory,
        limits: Limits,
        window_s: float,
        close: Callable[[Auction], Awaitable[object]],
    ) -> None:
        self.tasks = Tasks()
        self._directory = directory
        self._limits = limits
        self._window_s = window_s
        self._close = close
        self._listings: dict[str, _Listing] = {}
        self._queue: list[tuple[int, int, _Listing]] = []
        self._arrivals = itertools.count()

    @property
    def queued(self) -> int:
        return len(self._queue)

    @property
    def running(self) -> int:
        return len(self._listings) - len(self._queue)

    def is_queued(self, intent_id: str) -> bool:
        return intent_id in self._listings and not self._listings[intent_id].closes_at

    def hold(self, job: JobRecord, *, resumed: bool, watcher: Callable[[Bid], None] | None = None) -> None:
        """Start or queue an auction for the job, unless this replica has one."""
        if (listing := self._listings.get(job.id)) is None:
            listing = self._listings[job.id] = _Listing(job, resumed)
            priority = _PRIORITIES[job.intent.message.metadata.priority]
            heapq.heappush(self._queue, (priority, next(self._arrivals), listing))
            self._admit()
        if watcher and watcher not in listing.watchers:
            listing.watchers.append(watcher)

    def offer(self, agent_id: str, offer: Offer) -> bool:
        """Take an agent's answer to a call. False if that auction is not on this replica."""
        if not (listing := self._listings.get(offer["intentId"])):
            return False
        if auction := listing.auction:
            try:
                if "quote" not in offer:
                    auction.decline(agent_id, offer.get("reason"))
                elif bid := auction.bid(
                    agent_id,
                    offer["quote"],
                    time.time(),
                    wants_outcome=offer.get("wantsOutcome", False),
                    watched=bool(listing.watchers),
                ):
                    for watcher in listing.watchers:
                        watcher(bid)
            except ProtocolError as error:
                self._refuse(listing, agent_id, error)
            self._wake_if_complete(listing)
        return True

    def arrived(self, agent: AgentInfo) -> None:
        for listing in self._listings.values():
            wanted = agent.serves(listing.job.intent.message) and listing.job.may_ask(agent.id)
            if wanted and listing.auction and listing.auction.invite(agent.id, agent.name):
                self._directory.send([agent.id], listing.call())

    def departed(self, agent_id: str) -> None:
        for listing in self._listings.values():
            if listing.auction and not self._directory.expected(agent_id):
                listing.auction.decline(agent_id, "disconnected")
            self._wake_if_complete(listing)

    async def stop(self) -> None:
        self._queue.clear()
        await self.tasks.stop()

    def _refuse(self, listing: _Listing, agent_id: str, error: ProtocolError) -> None:
        self._directory.send([agent_id], {**error_frame(error), "intentId": listing.job.id})

    def _wake_if_complete(self, listing: _Listing) -> None:
        if listing.auction and listing.wake_up and listing.auction.complete(self._directory, time.time()):
            wake(listing.wake_up)

    def _admit(self) -> None:
        while self._queue and self.running < self._limits.auctions:
            self.tasks.start(self._run(heapq.heappop(self._queue)[2]))

    async def _run(self, listing: _Listing) -> None:
        directory, deadline = self._directory, listing.job.intent.message.metadata.deadline
        listing.closes_at = min(time.time() + self._window_s, float("inf") if deadline is None else deadline)
        auction = listing.auction = Auction(
            listing.job,
            directory.capable(listing.job),
            resumed=listing.resumed,
            on_forgery=lambda agent_id: self._refuse(listing, agent_id, forgery()),
        )
        try:
            to_call = list(auction.waiting)
            while not auction.complete(directory, now := time.time()) and now < listing.closes_at:
                directory.send(to_call, listing.call())
                listing.wake_up = asyncio.get_running_loop().create_future()
                await within(min(listing.closes_at - now, _CALL_AGAIN_S), listing.wake_up)
                to_call = [agent_id for agent_id in auction.waiting if agent_id not in directory.local]
            auction.sift(time.time())  # So that signatures are not checked inside the transaction.
            listing.auction = None
            with suppress(StorageError):  # The job is still quoting on disk, so it will come round again.
                await self._close(auction)
        finally:
            del self._listings[listing.job.id]
            self._admit()
