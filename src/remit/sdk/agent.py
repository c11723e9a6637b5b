"""The Agent: it quotes for intents, and executes those that it wins, once."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self, TypeVar, overload
from uuid import uuid4

from remit.protocol import (
    Acceptance,
    BaseResponse,
    ConfigError,
    Failure,
    Identity,
    Intent,
    ProtocolError,
    Quote,
    RemitError,
    Signed,
    TextIntent,
    verify,
)
from remit.protocol.delivery import check_acceptance, check_quote, check_response
from remit.protocol.formats import printable
from remit.protocol.frames import MAX_QUOTE_CHARS, AgentProfile, Call, Execute
from remit.protocol.signing import digest_of, recall
from remit.sdk.handlers import Handler, call, describe
from remit.sdk.identities import OwnIdentity
from remit.sdk.job import Job
from remit.sdk.link import HubError, Link
from remit.sdk.worklog import Answer, WorkLog
from remit.storage import MEMORY, StorageError, Store, open_database
from remit.storage.recent import Recent
from remit.storage.tasks import Tasks

if TYPE_CHECKING:
    from ssl import SSLContext

log = logging.getLogger("remit.sdk")

H = TypeVar("H", bound=Handler)
EventName = Literal["intent-quote", "execute", "close"]

_LATE_S = 120
"""How long after its quote has expired a job is still begun. Its record is kept for longer than that."""
_MAX_QUOTING_S = 60
_DRAIN_S = 5
_RECENT_QUOTES_CHARS = 2 * 2**20


@dataclass(slots=True)
class _Bidding:
    intent: Signed[Intent]
    answered: bool = False


@dataclass(slots=True)
class _Work:
    intent: Signed[Intent]
    quote: Signed[Quote]
    acceptance: Signed[Acceptance]
    answer: Answer | None = None


class Agent:
    """Sells a skill through a hub. docs/agents.md shows how to write one, and explains each setting."""

    def __init__(
        self,
        *,
        name: str,
        capabilities: Iterable[str],
        chains: Iterable[str] = (),
        identity: Identity | None = None,
        store: Store = MEMORY,
        quote_ttl_s: float = 60,
        execute_timeout_s: float = 55,
        max_jobs: int = 4096,
        ssl: "SSLContext | None" = None,
    ) -> None:
        if min(quote_ttl_s, execute_timeout_s, max_jobs) <= 0:
            raise ConfigError("quote_ttl_s, execute_timeout_s and max_jobs should be above zero")
        self._profile = AgentProfile(name=name, capabilities=capabilities, chains=chains)
        self._own = OwnIdentity(identity, store, f"agent {name}")
        self._db = open_database(store)
        self._quote_ttl_s = quote_ttl_s
        self._execute_timeout_s = execute_timeout_s
        self._max_jobs = max_jobs
        self._ssl = ssl
        self._handlers: dict[str, Handler] = {}
        self._closers: list[Handler] = []
        self._tasks = Tasks()
        self._bidding: dict[str, _Bidding] = {}
        self._working: dict[str, _Work] = {}
        self._quoted: Recent[str, Signed[Quote]] = Recent(_RECENT_QUOTES_CHARS)
        self._running = False
        self._taking_work = False
        self._link: Link
        self._log: WorkLog

    @property
    def name(self) -> str:
        return self._profile.name

    @property
    def public_key(self) -> str:
        """The agent's id. One that is kept in a `store` is known once the agent has connected."""
        return self._own.identity.public_key

    @overload
    def on(self, event: EventName) -> Callable[[H], H]: ...
    @overload
    def on(self, event: EventName, handler: H) -> H: ...
    def on(self, event: EventName, handler: H | None = None) -> H | Callable[[H], H]:
        """Set the handler for `intent-quote` (intent) or `execute` (job), or add one for `close` ()."""
        if event not in ("intent-quote", "execute", "close"):
            raise ConfigError(f"an agent's events are intent-quote, execute and close, not {event!r}")

        def add(handler: H) -> H:
            if event == "close":
                self._closers.append(handler)
            else:
                self._handlers[event] = handler
            return handler

        return add if handler is None else add(handler)

    async def run(self, url: str) -> None:
        """Serve until cancelled. A hub that is not up yet is waited for."""
        async with self._serving(url, keep_trying=True):
            await self._link.wait_closed()

    @asynccontextmanager
    async def connected(self, url: str) -> AsyncIterator[Self]:
        """Serve during an `async with` block, which is entered once the hub has registered the agent."""
        async with self._serving(url, keep_trying=False):
            yield self

    async def respond_with_quote(self, quote: Quote) -> None:
        """Bid from inside the `intent-quote` handler, in place of returning the quote."""
        if not isinstance(quote, Quote):
            raise ProtocolError(
                f"the intent-quote handler should return a Quote or None, not {type(quote).__name__}"
            )
        if (bidding := self._bidding.get(quote.intent_id)) is None or bidding.answered:
            raise ProtocolError(
                "this agent is not being asked for a quote on it", field="quote.intentId", code="not_bound"
            )
        own = {
            "id": quote.id or str(uuid4()),
            "agent_id": quote.agent_id or self.public_key,
            "expires_at": round(time.time() + self._quote_ttl_s, 3)
            if quote.expires_at is None
            else quote.expires_at,
        }
        quote = quote.model_copy(update=own)
        if quote.model_extra or quote.metadata:  # The job must see these fields as the client does: as JSON.
            quote = Quote.from_json(quote.to_json())
        digest = bidding.intent.digest
        signed = self._own.identity.sign(quote, answers=digest)
        check_quote(bidding.intent, signed)
        if len(signed.token) > MAX_QUOTE_CHARS:
            raise ProtocolError(f"a signed quote has at most {MAX_QUOTE_CHARS} characters", code="too_large")
        bidding.answered = True
        self._quoted.put(digest, signed, len(signed.token))
        self._link.send({"type": "offer", "intentId": quote.intent_id, "quote": signed.token})

    async def respond(self, response: BaseResponse) -> None:
        """Answer from inside the `execute` handler, in place of returning the response."""
        if not isinstance(response, BaseResponse):
            raise ProtocolError(
                f"the execute handler should return job.text(...) or the like, not {type(response).__name__}"
            )
        if (work := self._working.get(response.intent_id)) is None or work.answer:
            raise ProtocolError("this agent has no unanswered job for it", field="intentId", code="not_bound")
        signed = self._own.identity.sign(response, answers=work.acceptance.digest)
        check_response(work.intent.message, work.quote, work.acceptance, signed)
        await self._answer(work, ("respond", signed.token))

    @asynccontextmanager
    async def _serving(self, url: str, *, keep_trying: bool) -> AsyncIterator[None]:
        if missing := {"intent-quote", "execute"} - self._handlers.keys():
            raise ConfigError(f"the agent {self.name} has no handler for {' or '.join(sorted(missing))}")
        if self._running:
            raise ConfigError(f"the agent {self.name} is running already")
        async with AsyncExitStack() as stack:
            self._running = True
            stack.callback(setattr, self, "_running", False)
            for closer in self._closers:
                stack.push_async_callback(call, closer)
            await stack.enter_async_context(self._db)
            await self._own.load(self._db)
            self._log = WorkLog(self._db, self.public_key)
            await self._log.open()
            self._link = Link(
                url,
                self._own.identity,
                ssl=self._ssl,
                patience_s=_LATE_S,
                profile=self._profile,
                on_work=self._take,
            )
            stack.push_async_callback(self._stop)
            self._taking_work = True
            await self._link.open(keep_trying=keep_trying)
            yield

    async def _stop(self) -> None:
        """Take no more work, and give the jobs under way a moment to be answered."""
        self._taking_work = False
        try:
            await self._tasks.stop(wait_s=_DRAIN_S if self._working and self._link.connected else 0)
        finally:
            await self._link.close()

    def _take(self, frame: Call | Execute) -> None:
        try:
            if frame["type"] == "call":
                self._take_call(frame)
            else:
                self._take_job(frame)
        except ProtocolError as error:
            log.warning("ignored a %s from the hub: %s", frame["type"], printable(error.message))

    def _take_call(self, frame: Call) -> None:
        # A quote binds the agent to nothing but this digest, so the signature is left until the job is won.
        intent = recall(frame["intent"], Intent)
        intent_id, earlier = intent.message.id, self._quoted.get(intent.digest)
        if earlier and not earlier.message.expired(time.time()):
            self._link.send({"type": "offer", "intentId": intent_id, "quote": earlier.token})
        elif not self._taking_work or len(self._bidding) + len(self._working) >= self._max_jobs:
            self._link.send({"type": "offer", "intentId": intent_id, "reason": "busy"})
        elif intent_id not in self._bidding and self._profile.serves(intent.message):
            bidding = self._bidding[intent_id] = _Bidding(intent)
            self._tasks.start(self._bid(bidding, min(frame["withinSeconds"], _MAX_QUOTING_S)))

    async def _bid(self, bidding: _Bidding, within_s: float) -> None:
        intent, reason = bidding.intent.message, "declined"
        try:
            async with asyncio.timeout(within_s) as limit:
                if (quote := await call(self._handlers["intent-quote"], intent)) is not None:
                    await self.respond_with_quote(quote)
        except Exception as error:
            reason = "the quote took too long" if limit.expired() else describe(error)[1]
            meant = isinstance(error, RemitError) or limit.expired()
            level = logging.INFO if meant and not isinstance(error, ProtocolError) else logging.WARNING
            if isinstance(error, ProtocolError) and error.code in ("fee_too_high", "output_too_low"):
                level = logging.DEBUG
            log.log(level, "%s made no quote for %s: %s", self.name, intent.id, reason, exc_info=not meant)
        finally:
            del self._bidding[intent.id]
            if not bidding.answered:
                self._link.send({"type": "offer", "intentId": intent.id, "reason": reason})

    def _take_job(self, frame: Execute) -> None:
        intent, acceptance = verify(frame["intent"], Intent), verify(frame["acceptance"], Acceptance)
        quote = self._quoted.get(digest_of(frame["intent"]))
        if quote is None or quote.token != frame["quote"]:
            quote = verify(frame["quote"], Quote)
        if quote.signer != self.public_key:
            raise ProtocolError("the quote is another agent's", field="quote", code="not_bound")
        check_quote(intent, quote)
        check_acceptance(intent, quote, acceptance)
        if self._taking_work and intent.message.id not in self._working:
            work = self._working[intent.message.id] = _Work(intent, quote, acceptance)
            self._tasks.start(self._work(work, min(frame["withinSeconds"], self._execute_timeout_s)))

    async def _work(self, work: _Work, within_s: float) -> None:
        digest, now, quote = work.intent.digest, time.time(), work.quote.message
        last_start = (quote.expires_at or 0) + _LATE_S
        try:
            if not await self._log.begin(digest, now, max(last_start, now + within_s) + _LATE_S):
                await self._send(work, await self._log.answer(digest) or self._cut_off(work))
            elif now > last_start or quote.expired(work.acceptance.message.timestamp):
                await self._answer(work, self._failure(work, "quote_expired", "the quote has expired"))
            else:
                await self._execute(work, within_s)
        except StorageError as error:
            log.error("%s", error)
            await self._send(
                work, work.answer or self._failure(work, error.code, "the agent cannot keep its record")
            )
        finally:
            del self._working[work.intent.message.id]

    async def _execute(self, work: _Work, within_s: float) -> None:
        intent, context = work.intent.message, work.acceptance.message.context
        if context and isinstance(intent, TextIntent):
            intent = intent.with_context(context)
        job = Job(intent, work.quote.message, work.intent.digest, work.intent.signer)
        try:
            async with asyncio.timeout(within_s) as limit:
                if within_s <= 0:
                    await asyncio.sleep(1)  # Too late to begin: let the limit strike first.
                response = await call(self._handlers["execute"], job)
            if not work.answer:
                await self.respond(response)
        except Exception as error:
            code, why = (
                ("timeout", f"the handler took more than {within_s:.3g} s")
                if limit.expired()
                else describe(error)
            )
            meant = isinstance(error, RemitError) or limit.expired()
            log.warning("%s failed at %s: %s", self.name, intent.id, why, exc_info=not meant)
            await self._answer(work, work.answer or self._failure(work, code, why))
        except asyncio.CancelledError:
            if not work.answer:  # The agent is stopping. This spares the client a wait, if it gets through.
                self._link.send(
                    {"type": "fail", "id": 0, "intentId": intent.id, "token": self._cut_off(work)[1]}
                )
            raise

    def _cut_off(self, work: _Work) -> Answer:
        return self._failure(work, "interrupted", "the agent was stopped during this job")

    def _failure(self, work: _Work, code: str, why: str) -> Answer:
        failure = Failure(
            intent_id=work.intent.message.id, quote_id=work.quote.message.id, code=code, message=why
        )
        return "fail", self._own.identity.sign(failure, answers=work.acceptance.digest).token

    async def _answer(self, work: _Work, answer: Answer) -> None:
        work.answer = answer
        await self._log.finish(work.intent.digest, answer)
        await self._send(work, answer)

    async def _send(self, work: _Work, answer: Answer) -> None:
        intent_id = work.intent.message.id
        try:
            await self._link.request(
                {"type": answer[0], "intentId": intent_id, "token": answer[1]}, timeout_s=_LATE_S
            )
        except HubError as error:
            late = answer[0] == "fail" and error.code == "too_late"
            log.log(
                logging.DEBUG if late else logging.WARNING,
                "the hub did not take the answer to %s: %s",
                intent_id,
                error,
            )
