"""One intent, from the client's side: quotes, an acceptance, a response, and on to the next quote if need be.

Nothing that the hub says is taken on trust. It can hide a quote or hold a response back, and no more.
"""

import asyncio
import inspect
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from remit.protocol import (
    NO_FAULT_CODES,
    Acceptance,
    BaseResponse,
    BridgeIntent,
    Delivery,
    Failure,
    Identity,
    Outcome,
    ProtocolError,
    Quote,
    RemitError,
    Signed,
    verify,
)
from remit.protocol.blame import PROVOKABLE_CODES, SILENCE_CODES
from remit.protocol.deals import plain_code, plain_reason
from remit.protocol.delivery import check_acceptance, check_quote
from remit.protocol.formats import printable
from remit.protocol.frames import AttemptView, Progress, Result
from remit.protocol.ranking import falls_back, time_for
from remit.protocol.signing import recall
from remit.sdk.choice import Choice, ReceivedQuote, choose
from remit.sdk.events import Event, EventKind, FailedAttempt, IntentFailed
from remit.sdk.link import HubError
from remit.sdk.offers import Offers
from remit.sdk.orders import Attempt, Order, Orders
from remit.sdk.track_records import Evidence, TrackRecords, skill_of
from remit.sdk.updates import UpdateReader
from remit.storage import StorageError

log = logging.getLogger("remit.sdk")

T = TypeVar("T")
Check = Callable[[Delivery], Awaitable[object] | None]
Screen = Callable[[Quote], Awaitable[object] | None]
OnEvent = Callable[[Event], object]

_USUAL_ATTEMPTS = 5
"""What a hub is taken to allow if it does not say."""
_TIME_TO_SIGN_S = 2
# With these the hub says that it has not passed an acceptance on.
_NOT_TAKEN = ("quote_expired", "deadline", "intent_closed", "not_found", "not_bound", "already_accepted")


@dataclass(frozen=True, slots=True)
class RoundContext:
    """What all the rounds of one client share."""

    identity: Identity
    orders: Orders
    records: TrackRecords
    ask: Callable[..., Awaitable[Result]]
    allowed_agents: frozenset[str] | None
    max_attempts: int
    patience_s: float


@dataclass(slots=True)
class Round:
    """Takes one order to its delivery. `Client.accept` calls the steps of `run` one at a time."""

    shared: RoundContext
    order: Order
    offers: Offers
    on_event: OnEvent | None
    _hub_attempts: int = _USUAL_ATTEMPTS
    _choice: Choice | None = None
    _began_at: float | None = None
    _submitted: bool = False

    async def run(self, check: Check | None, screen: Screen | None) -> Delivery:
        """Take the best quote, and then the next, until a response passes its checks."""
        order = self.order
        while True:
            if not order.standing:
                if order.attempts and not falls_back(order.intent.message):
                    raise self.failed("agent_failed", "the agent may have acted, so no other was tried")
                if len(order.attempts) >= self.shared.max_attempts:
                    raise self.failed("all_failed", "every quote that was accepted came to nothing")
                tried = len(order.attempts)
                await self.gather()
                if len(order.attempts) > tried:
                    continue
                self._choice = await self._choose(screen)
                await self.accept(self._choice.offer)
            elif delivery := await self.collect(check):
                return delivery

    async def _choose(self, screen: Screen | None) -> Choice:
        self._began_at = self._began_at or time.monotonic()
        while offers := self.offers.usable():
            choice = choose(
                self.order.intent.message,
                offers,
                tried=len(self.order.attempts),
                max_attempts=min(self.shared.max_attempts, self._hub_attempts),
                spent_s=time.monotonic() - self._began_at,
                patience_s=self.shared.patience_s,
                now=time.time(),
            )
            # The other quotes bear on a later choice, and on a wait, so a forgery among them would too.
            offer = choice.offer
            relied_on = offers if self.order.attempts or choice.wait_s else [offer]
            if not [each for each in relied_on if not each.is_genuine()]:
                if not (refusal := await _refusal(screen, offer.quote.message)):
                    return choice
                self.offers.skipped[offer.quote.digest] = f"{offer.agent_name}: {refusal.message}"
                self._emit("skipped", offer, refusal.code, refusal.message)
        why = "; ".join([*self.offers.skipped.values()][:5])
        raise self.failed("no_quotes", why or "each quote is expired by this machine's clock, or not allowed")

    async def gather(self) -> None:
        """Send the intent, or send it again, and learn where it stands. Raises if it has failed."""
        order, allowed = self.order, self.shared.allowed_agents
        if order.attempts and (outcome := order.attempts[-1].outcome):
            await self._send_outcome(outcome)
        frame: dict[str, Any] = {"type": "submit", "intent": order.intent.token, "checksQuotes": True}
        if self.on_event:
            frame["watch"] = True
        if allowed is not None and len(allowed) <= 1024:
            frame["agents"] = sorted(allowed)
        if keep := self.offers.agents_to_keep():
            frame["keep"] = keep
        # A hub that does not know bridges would refuse every transaction that answers one.
        needs = BridgeIntent.capability if isinstance(order.intent.message, BridgeIntent) else None
        try:
            result = await self._ask(frame, on_progress=self._progress, needs=needs)
        except HubError as error:
            if error.code in ("too_old", "deadline"):
                raise self.failed(
                    "expired" if error.code == "too_old" else "deadline", error.message
                ) from None
            raise
        if (job := result.get("job")) is None:
            raise HubError("the hub's answer has no job", code="invalid_message")
        self._acknowledged()
        self._hub_attempts = result.get("maxAttempts", _USUAL_ATTEMPTS)
        self._tell_quotes(self.offers.replace(job["quotes"]))
        for view in job["attempts"]:
            await self._adopt(view)
        if job["state"] == "failed" and not order.standing:
            raise self.failed(plain_code(job.get("code", "")), printable(job.get("message", ""), 1500))

    async def accept(self, offer: ReceivedQuote) -> None:
        quote, deadline = offer.quote, self.order.intent.message.metadata.deadline
        if deadline is not None and time.time() >= deadline:
            raise self.failed("deadline", "the intent's deadline has passed")
        acceptance = Acceptance(
            intent_id=quote.message.intent_id,
            quote_id=quote.message.id,
            agent_id=quote.signer,
            timestamp=int(time.time()),
            context=self.order.context,
        )
        signed = self.shared.identity.sign(acceptance, answers=quote.digest)
        await self.shared.orders.add(self.order, Attempt(offer.agent_name, quote, signed))

    async def collect(self, check: Check | None) -> Delivery | None:
        """Wait for the accepted quote's response, and check it. None if it failed or was refused."""
        order, attempt = self.order, self.order.attempts[-1]
        if attempt.response:
            # The caller has had this delivery, and may have acted on it. It is not judged again.
            self._emit("delivered", attempt)
            return Delivery(order.intent, attempt.quote, attempt.acceptance, attempt.response)
        self._emit("accepted", attempt)
        choice = self._choice if self._choice and self._choice.offer.quote == attempt.quote else None
        if not (delivery := await self._response(attempt, choice.wait_s if choice else None)):
            return None
        if refusal := await _refusal(check, delivery):
            if refusal.code not in NO_FAULT_CODES:
                await self._note(attempt, "fault")
            await self._end(attempt, "refused", refusal.code, refusal.message)
            return None
        if choice and choice.on_trial and delivery.quote.expired(time.time() + _TIME_TO_SIGN_S):
            # Or else a stranger could win every auction with a quote that lapses before it is signed.
            await self._end(attempt, "refused", "quote_expired", "the quote expires too soon to be signed")
            return None
        if not await self.shared.orders.hand_over(order, delivery):
            await self.shared.orders.reload(order)
            return None
        await self._note(attempt, "served")
        for earlier in order.attempts[:-1]:
            said = earlier.outcome and earlier.outcome.message
            if said and said.status == "refused" and said.code in PROVOKABLE_CODES and not earlier.response:
                await self._note(earlier, "fault")
        self._emit("delivered", attempt)
        return delivery

    def failed(self, code: str, why: str) -> IntentFailed:
        attempts = [
            FailedAttempt(
                each.quote.signer, each.agent_name, said.status, said.code or said.status, said.message or ""
            )
            for each in self.order.attempts
            if each.outcome and (said := each.outcome.message).status != "committed"
        ]
        if attempts and code == "no_quotes":
            code, why = "all_failed", "every quote that was accepted came to nothing"
        return IntentFailed(why, code=code, intent_id=self.order.intent.message.id, attempts=attempts)

    async def _response(self, attempt: Attempt, wait_s: float | None) -> Delivery | None:
        asked_at = time.monotonic()
        try:
            async with asyncio.timeout(wait_s):
                view = (await self._send_acceptance(attempt)).get("attempt")
        except TimeoutError:
            await self._note_silence(attempt, asked_at)
            await self._end(attempt, "failed", "timeout", f"no response came in {wait_s:.3g} s")
            return None
        except HubError as error:
            if error.code not in _NOT_TAKEN:
                raise
            await self._end(attempt, "failed", error.code, error.message)
            return None
        if view is None:
            raise HubError("the hub's answer has no attempt", code="invalid_message")
        try:
            if view["acceptance"] != attempt.acceptance.token:  # The same quote was accepted twice.
                first = verify(view["acceptance"], Acceptance)
                check_acceptance(self.order.intent, attempt.quote, first)
                attempt.acceptance = first
            if "response" in view and "code" not in view:
                response = verify(view["response"], BaseResponse)
                return Delivery(self.order.intent, attempt.quote, attempt.acceptance, response)
            code, why = view.get("code", "error"), view.get("message", "")
            if "failure" in view:
                failure = verify(view["failure"], Failure)
                if (failure.signer, failure.answers) != (attempt.quote.signer, attempt.acceptance.digest):
                    raise ProtocolError("the failure is not the accepted agent's")
                code, why = failure.message.code, failure.message.message
                await self._note(attempt, "fault")  # Whatever its code: no agent excuses itself.
            elif code in SILENCE_CODES:
                await self._note_silence(attempt, asked_at)
        except ProtocolError as error:
            await self._note_silence(attempt, asked_at)
            await self._end(attempt, "refused", "invalid_response", error.message)
        else:
            await self._end(attempt, "failed", code, why)
        return None

    async def _send_acceptance(self, attempt: Attempt) -> Result:
        frame: dict[str, Any] = {"type": "accept", "acceptance": attempt.acceptance.token}
        if job_s := time_for(self.order.intent.message, attempt.quote.message, 0):
            frame["withinSeconds"] = job_s
        if not self.on_event:
            return await self._ask(frame, job_s=job_s)
        updates = UpdateReader(attempt.quote.signer, attempt.acceptance.digest)

        def tell(news: Progress) -> None:
            if update := updates.read(news.get("update", "")):
                self._emit(update.type, attempt, None, update.text)

        return await self._ask(frame | {"watch": True}, job_s=job_s, on_progress=tell)

    async def _note(self, attempt: Attempt, evidence: Evidence) -> None:
        quote = attempt.quote
        await self.shared.records.note(
            skill_of(self.order.intent.message), quote.signer, quote.digest, evidence
        )

    async def _note_silence(self, attempt: Attempt, since: float) -> None:
        """A hub's word alone takes nothing from a proven agent. A wait on this client's own clock does."""
        has_waited = time.monotonic() - since >= self.shared.patience_s
        if has_waited or not self.offers.record_of(attempt.quote.signer).proven:
            await self._note(attempt, "fault")

    async def _end(self, attempt: Attempt, status: Literal["refused", "failed"], code: str, why: str) -> None:
        code, why, quote = plain_code(code), plain_reason(why), attempt.quote.message
        outcome = Outcome(intent_id=quote.intent_id, quote_id=quote.id, status=status, code=code, message=why)
        await self.shared.orders.end(
            self.order, self.shared.identity.sign(outcome, answers=attempt.acceptance.digest)
        )
        if (last := self.order.attempts[-1]).ended and last.outcome:
            self._emit(status, attempt, code, why)
            await self._send_outcome(last.outcome)

    async def _send_outcome(self, outcome: Signed[Outcome]) -> None:
        try:
            await self.shared.ask({"type": "report", "outcome": outcome.token})
        except HubError as error:
            if error.code not in ("not_found", "not_bound", "outcome_conflict"):
                raise

    async def _ask(self, frame: dict[str, Any], **options: Any) -> Result:
        return await self.shared.ask(frame, deadline=self.order.intent.message.metadata.deadline, **options)

    async def _adopt(self, view: AttemptView) -> None:
        """Take up an attempt that this identity signed in another call, and that only the hub remembers."""
        order = self.order
        with suppress(ProtocolError):
            if order.standing or order.has_tried(recall(view["quote"], Quote).signer):
                return
            quote, acceptance = verify(view["quote"], Quote), verify(view["acceptance"], Acceptance)
            check_quote(order.intent, quote)
            check_acceptance(order.intent, quote, acceptance)
            outcome = verify(view["outcome"], Outcome) if "outcome" in view else None
            if outcome and (outcome.signer, outcome.answers) != (order.intent.signer, acceptance.digest):
                outcome = None
            attempt = Attempt(printable(view["agentName"], 100), quote, acceptance, None, outcome)
            if outcome and ("response" in view or not attempt.ended):
                attempt.response = verify(view.get("response", ""), BaseResponse)
            await self.shared.orders.add(order, attempt)

    def _progress(self, frame: Progress) -> None:
        self._acknowledged()
        if "bid" in frame:
            self._tell_quotes(self.offers.watch(frame["bid"]))

    def _tell_quotes(self, offers: list[ReceivedQuote]) -> None:
        for offer in offers:
            if self.on_event and offer.is_genuine():
                self._emit("quote", offer)

    def _acknowledged(self) -> None:
        if not self._submitted:
            self._submitted = True
            self._emit("submitted")

    def _emit(
        self,
        kind: EventKind,
        about: ReceivedQuote | Attempt | None = None,
        code: str | None = None,
        why: str | None = None,
    ) -> None:
        if self.on_event:
            intent_id = self.order.intent.message.id
            event = Event(kind, intent_id)
            if about:
                agent_id, quote = about.quote.signer, about.quote.message
                record = self.offers.record_of(agent_id)
                event = Event(kind, intent_id, agent_id, about.agent_name, quote, code, why, record)
            try:
                self.on_event(event)
            except Exception:
                log.exception("on_event raised")


async def _refusal(judge: Callable[[T], Awaitable[object] | None] | None, subject: T) -> RemitError | None:
    """Run a caller's check, and return its refusal. Trouble with a store or a node is raised."""
    try:
        if judge and inspect.isawaitable(judging := judge(subject)):
            await judging
    except RemitError as error:
        if isinstance(error, StorageError) or error.code.startswith("rpc_"):
            raise
        return error
    return None
