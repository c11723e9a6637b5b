"""The life of an intent on the hub: verify a message, apply its rule on disk, then tell whoever is waiting.

Every request may be repeated, on any replica. A request that waits also drives its job: it looks at the
database each second, so a lost note or a dead replica costs time and nothing else.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TypeVar

from remit.hub import outcomes
from remit.hub.access import Access
from remit.hub.auction import Auction
from remit.hub.auctioneer import Auctioneer
from remit.hub.bus import Note
from remit.hub.directory import AgentConnection, Directory
from remit.hub.errors import TryLater, not_found
from remit.hub.jobs import Attempt, Bid, JobRecord
from remit.hub.limits import Limits
from remit.hub.records import Records
from remit.hub.relay import Relay
from remit.hub.rules import Rules
from remit.hub.telemetry import Telemetry
from remit.protocol import (
    Acceptance,
    BaseResponse,
    Failure,
    Intent,
    Outcome,
    ProtocolError,
    RemitError,
    Signed,
    verify,
)
from remit.protocol.formats import printable
from remit.protocol.frames import AgentInfo, Execute, Offer, Tell
from remit.protocol.ranking import falls_back
from remit.protocol.wire import WireModel
from remit.support.tasks import wake, within

M = TypeVar("M", bound=WireModel)
Watcher = Callable[[Bid | None], None]

_POLL_S = 1.0


class Exchange:
    """Handles clients' and agents' requests, for both the WebSocket and the HTTP API."""

    def __init__(
        self,
        rules: Rules,
        limits: Limits,
        records: Records,
        directory: Directory,
        access: Access,
        telemetry: Telemetry,
    ) -> None:
        self.rules = rules
        self.limits = limits
        self.records = records
        self.directory = directory
        self.access = access
        self.telemetry = telemetry
        self.auctioneer = Auctioneer(directory, limits, rules.quote_window_s, self._close)
        self.draining = False
        self._relay = Relay()
        self._waiters: dict[str, list[asyncio.Future[JobRecord | None]]] = {}

    # What clients ask.

    async def submit(
        self,
        sender: str,
        token: str,
        only_agents: Sequence[str] | None = None,
        *,
        keep: Sequence[str] = (),
        wait: bool = True,
        watcher: Watcher | None = None,
    ) -> JobRecord:
        """Store an intent, or join its job, and wait until its quoting has closed."""
        intent = _verify_own(sender, token, Intent)
        only = None if only_agents is None else tuple(only_agents)
        # Unless it is acknowledged now, the intent can reach the disk together with its quotes.
        sync = watcher is not None or not wait
        async with self.access.opening(sender, self.records.count_open) as has_room:
            refusal = self._why_not_open(has_room)

            def rule(job: JobRecord | None) -> JobRecord:
                if job is None and refusal:
                    raise refusal
                job = self.rules.submit(job, intent, only, time.time(), tuple(keep))
                # A copy is written again, in case the first sending of this intent was not synced.
                return job._replace() if sync and job.state == "quoting" else job

            job = self._announce(*await self.records.change(intent.message.id, rule, sync=sync))
        if watcher:
            watcher(None)
        while wait and job.state == "quoting":
            self.auctioneer.hold(job, resumed=True, watcher=watcher)
            job = await self._next(job)
        return job

    def _why_not_open(self, has_room: bool) -> RemitError | None:
        if self.draining:
            return TryLater("the hub is shutting down", code="draining")
        if self.auctioneer.queued >= self.limits.queued_intents:
            return TryLater("the hub's queue of intents is full", code="overloaded")
        if not has_room:
            limit = self.limits.open_intents
            return RemitError(f"you have {limit} open intents, which is the limit", code="too_many_intents")
        return None

    async def accept(
        self,
        sender: str,
        token: str,
        *,
        wait: bool = True,
        within_s: float = 0,
        watcher: Callable[[str], None] | None = None,
    ) -> Attempt:
        """Send the job to the winner, and wait until it has responded or the attempt has come to nothing."""
        acceptance = _verify_own(sender, token, Acceptance)
        winner = acceptance.message.agent_id
        job = await self._apply(
            acceptance.message.intent_id, lambda j, now: self.rules.accept(j, acceptance, now, within_s)
        )
        with self._relay.watching(winner, job.id, watcher) if watcher else nullcontext():
            return await self._attend(job, winner, wait=wait)

    async def _attend(self, job: JobRecord, winner: str, *, wait: bool) -> Attempt:
        sent = False
        while (attempt := next(a for a in job.attempts if a.bid.agent_id == winner)).running:
            # An agent on this replica gets the job again when it reconnects. A note to another may be lost.
            if not sent or winner not in self.directory.local:
                self._dispatch(job)
                sent = True
            if not wait:
                break
            job = await self._next(job)
        return attempt

    async def report(self, sender: str, token: str) -> None:
        outcome = _verify_own(sender, token, Outcome)
        await self._apply(outcome.message.intent_id, lambda job, now: self.rules.report(job, outcome, now))

    # What agents say.

    async def arrive(self, agent: AgentInfo, connection: AgentConnection) -> None:
        """List an agent, and send it the calls, jobs and outcomes that it has missed."""
        self.directory.arrive(agent, connection)
        self.auctioneer.arrived(agent)
        for job in await self.records.won_by(agent.id):
            self._dispatch(job)
        if await self.records.outcomes.hasten(agent.id):
            await self._repeat_outcomes_to(agent.id)

    async def depart(self, agent_id: str, *, for_good: bool) -> None:
        self.directory.depart(agent_id, for_good=for_good)
        self.auctioneer.departed(agent_id)
        if not self.draining:  # Whoever starts next should expect these agents back.
            await self.records.depart(agent_id, self.directory.replica)

    def offer(self, agent_id: str, offer: Offer) -> None:
        if not self.auctioneer.offer(agent_id, offer):
            self.directory.tell({"note": "offer", "agentId": agent_id, "offer": offer})

    def update(self, agent_id: str, frame: Tell) -> None:
        intent_id, token = frame["intentId"], frame["token"]
        if self._relay.admits(agent_id, intent_id):
            self._relay.tell(agent_id, intent_id, token)
            self.directory.tell(
                {"note": "update", "agentId": agent_id, "intentId": intent_id, "token": token}
            )

    async def finish(self, agent_id: str, intent_id: str, token: str, *, failed: bool) -> None:
        try:
            if failed:
                failure = verify(token, Failure)
                await self._apply(intent_id, lambda job, now: self.rules.fail(job, failure, now))
            else:
                response = verify(token, BaseResponse)
                await self._apply(intent_id, lambda job, now: self.rules.respond(job, response, now))
        except ProtocolError as error:
            if error.code != "bad_signature":  # If the winner sent this rubbish, nothing better is coming.
                await self._abandon(intent_id, agent_id, "invalid_response", printable(error.message))
            raise

    # What other replicas say, and what the clock does.

    def handle_note(self, note: Note) -> None:
        match note["note"]:
            case "forward":
                self.directory.send([a for a in note["agents"] if a in self.directory.local], note["frame"])
            case "offer":
                self.auctioneer.offer(note["agentId"], note["offer"])
            case "update":
                self._relay.tell(note["agentId"], note["intentId"], note["token"])
            case "changed":
                self._wake(note["intentId"], None)
            case "arrived":
                self.directory.arrived(agent := AgentInfo.from_dict(note["agent"]), note["replica"])
                self.auctioneer.arrived(agent)
            case "departed":
                self.directory.departed(note["agentId"], note["replica"], for_good=note["forGood"])
                self.auctioneer.departed(note["agentId"])

    async def sweep(self) -> None:
        """Fire the timers of jobs that nobody is waiting on."""
        due = [
            intent_id for intent_id in await self.records.due(time.time()) if intent_id not in self._waiters
        ]
        for start in range(0, len(due), 64):
            for job in await asyncio.gather(*map(self._review, due[start : start + 64])):
                if job.state == "quoting":
                    self.auctioneer.hold(job, resumed=True)

    async def repeat_outcomes(self) -> None:
        """Send again what this replica's agents have not heard."""
        for agent_id in self.directory.local.keys() & await self.records.outcomes.waiting():
            await self._repeat_outcomes_to(agent_id)

    async def _repeat_outcomes_to(self, agent_id: str) -> None:
        for frame in await self.records.outcomes.take_due(agent_id):
            self.directory.send([agent_id], frame)

    async def _review(self, intent_id: str) -> JobRecord:
        """Load the job, and fire its timer if that is due."""
        if (job := await self.records.job(intent_id)) is None:
            raise not_found()
        if job.state == "executing":
            winner = job.attempts[-1].bid.agent_id
            if self.directory.reconnecting(job):
                return job  # The hub was down, and the winner may be holding the response.
            if falls_back(job.intent.message) and not self.directory.expected(winner):
                return await self._abandon(intent_id, winner, "agent_gone", "the agent has disconnected")
        if self.rules.expire(job, time.time()) is job:
            return job
        return await self._apply(intent_id, self.rules.expire)

    async def _close(self, auction: Auction) -> None:
        await self._apply(auction.job.id, lambda job, now: auction.close(self.rules, job, now))

    async def _abandon(self, intent_id: str, agent_id: str, code: str, why: str) -> JobRecord:
        return await self._apply(
            intent_id, lambda job, now: self.rules.abandon(job, agent_id, code, why, now)
        )

    # The one way in which a job changes, and the one way to wait for that.

    async def _apply(self, intent_id: str, rule: Callable[[JobRecord, float], JobRecord]) -> JobRecord:
        def checked(job: JobRecord | None) -> JobRecord:
            if job is None:
                raise not_found()
            return rule(job, time.time())

        return self._announce(*await self.records.change(intent_id, checked))

    def _announce(self, old: JobRecord | None, job: JobRecord) -> JobRecord:
        for agent_id, frame in outcomes.news(old, job):
            self.directory.send([agent_id], frame)
        if old is None or old.state != job.state:
            self.telemetry.moved(old, job)
            if job.state == "quoting":
                self.auctioneer.hold(job, resumed=False)
            if old and old.state in ("quoting", "executing") and not self._wake(job.id, job):
                self.directory.tell({"note": "changed", "intentId": job.id})
        return job

    def _dispatch(self, job: JobRecord) -> None:
        attempt = job.attempts[-1]
        order: Execute = {
            "type": "execute",
            "intent": job.intent.token,
            "quote": attempt.bid.quote.token,
            "acceptance": attempt.acceptance.token,
            "withinSeconds": round((job.due_at or 0) - time.time(), 3),
            "takesUpdates": True,
        }
        self.directory.send([attempt.bid.agent_id], order)

    def _wake(self, intent_id: str, job: JobRecord | None) -> bool:
        waiters = self._waiters.get(intent_id, ())
        for waiter in waiters:
            wake(waiter, job)
        return bool(waiters)

    async def _next(self, job: JobRecord) -> JobRecord:
        """Wait up to a second for the job to change, and return it."""
        left_s = (job.due_at or 0) - time.time()
        changed: asyncio.Future[JobRecord | None] = asyncio.get_running_loop().create_future()
        waiters = self._waiters.setdefault(job.id, [])
        waiters.append(changed)
        try:
            news: JobRecord | None = await within(
                min(left_s + 0.002, _POLL_S) if left_s > 0 else _POLL_S, changed
            )
        finally:
            waiters.remove(changed)
            if not waiters:
                del self._waiters[job.id]
        if not news and self.auctioneer.is_queued(job.id) and self.rules.expire(job, time.time()) is job:
            return job  # Under load, a look at the database for each queued job would add to the load.
        return news or await self._review(job.id)


def _verify_own(sender: str, token: str, model: type[M]) -> Signed[M]:
    """Verify a message, and that its sender signed it. Bidders hold copies, and could replay one."""
    signed = verify(token, model)
    if signed.signer != sender:
        raise RemitError("the message is signed by another key than yours", code="not_yours")
    return signed
