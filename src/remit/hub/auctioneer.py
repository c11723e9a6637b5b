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
from remit.hub.jobs import Bid, Job
from remit.hub.settings import Limits, error_frame
from remit.protocol import ProtocolError
from remit.protocol.frames import AgentInfo, Call, Offer
from remit.storage import StorageError
from remit.support.tasks import Tasks, wake, within

_PRIORITIES = {"high": 0, "medium": 1, "low": 2}
_CALL_AGAIN_S = 1.0


@dataclass(slots=True)
class _Lot:
    job: Job
    resumed: bool
    watchers: list[Callable[[Bid], None]] = field(default_factory=list)
    auction: Auction | None = None
    """None while the lot is queued, and again once its quoting has closed."""
    closes_at: float = 0
    stir: asyncio.Future[None] | None = None

    def call(self) -> Call:
        left_s = round(self.closes_at - time.time(), 3)
        return {"type": "call", "intent": self.job.intent.token, "withinSeconds": left_s}


class Auctioneer:
    """Two replicas may run an auction for the same job. The first to `close` it decides its quotes."""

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
        self._lots: dict[str, _Lot] = {}
        self._queue: list[tuple[int, int, _Lot]] = []
        self._arrivals = itertools.count()

    @property
    def queued(self) -> int:
        return len(self._queue)

    @property
    def running(self) -> int:
        return len(self._lots) - len(self._queue)

    def is_queued(self, intent_id: str) -> bool:
        return intent_id in self._lots and not self._lots[intent_id].closes_at

    def hold(self, job: Job, *, resumed: bool, watcher: Callable[[Bid], None] | None = None) -> None:
        """See that the job has an auction here, now or when its turn comes."""
        if (lot := self._lots.get(job.id)) is None:
            lot = self._lots[job.id] = _Lot(job, resumed)
            priority = _PRIORITIES[job.intent.message.metadata.priority]
            heapq.heappush(self._queue, (priority, next(self._arrivals), lot))
            self._admit()
        if watcher and watcher not in lot.watchers:
            lot.watchers.append(watcher)

    def offer(self, agent_id: str, offer: Offer) -> bool:
        """Take an agent's answer to a call. False if that auction is not on this replica."""
        if not (lot := self._lots.get(offer["intentId"])):
            return False
        if auction := lot.auction:
            try:
                if "quote" not in offer:
                    auction.decline(agent_id, offer.get("reason"))
                elif bid := auction.bid(agent_id, offer["quote"], time.time()):
                    for watcher in lot.watchers:
                        watcher(bid)
            except ProtocolError as error:
                self._directory.send([agent_id], {**error_frame(error), "intentId": lot.job.id})
            self._review(lot)
        return True

    def arrived(self, agent: AgentInfo) -> None:
        for lot in self._lots.values():
            wanted = agent.serves(lot.job.intent.message) and lot.job.may_ask(agent.id)
            if wanted and lot.auction and lot.auction.invite(agent.id, agent.name):
                self._directory.send([agent.id], lot.call())

    def departed(self, agent_id: str) -> None:
        for lot in self._lots.values():
            if lot.auction and not self._directory.expected(agent_id):
                lot.auction.decline(agent_id, "disconnected")
            self._review(lot)

    async def stop(self) -> None:
        self._queue.clear()
        await self.tasks.stop()

    def _review(self, lot: _Lot) -> None:
        if lot.auction and lot.stir and lot.auction.complete(self._directory):
            wake(lot.stir)

    def _admit(self) -> None:
        while self._queue and self.running < self._limits.auctions:
            self.tasks.start(self._run(heapq.heappop(self._queue)[2]))

    async def _run(self, lot: _Lot) -> None:
        directory, deadline = self._directory, lot.job.intent.message.metadata.deadline
        lot.closes_at = min(time.time() + self._window_s, float("inf") if deadline is None else deadline)
        auction = lot.auction = Auction(lot.job, directory.capable(lot.job), resumed=lot.resumed)
        try:
            to_call = list(auction.waiting)
            while not auction.complete(directory) and (left_s := lot.closes_at - time.time()) > 0:
                directory.send(to_call, lot.call())
                lot.stir = asyncio.get_running_loop().create_future()
                await within(min(left_s, _CALL_AGAIN_S), lot.stir)
                to_call = [agent_id for agent_id in auction.waiting if agent_id not in directory.lines]
            lot.auction = None
            with suppress(StorageError):  # The job is still quoting on disk, so it will come round again.
                await self._close(auction)
        finally:
            del self._lots[lot.job.id]
            self._admit()
