"""Every transition of a job, as a pure function of the job, a verified message and the time.

    quoting -> quoted -> executing -> delivered -> committed
       ^          ^          |            |
       +----------+----------+------------+   an attempt came to nothing: on to the next quote
                                              (and to `failed`, from any of these, when none is left)

A rule returns the job itself when a message is repeated, and raises when it is refused.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from remit.hub.errors import not_found
from remit.hub.jobs import Attempt, Bid, JobRecord
from remit.protocol import (
    Acceptance,
    BaseResponse,
    Failure,
    Intent,
    Outcome,
    ProtocolError,
    RemitError,
    Signed,
)
from remit.protocol.delivery import check_acceptance, check_response
from remit.protocol.frames import State
from remit.protocol.intents import WordsIntent
from remit.protocol.ranking import falls_back, rank, time_for
from remit.protocol.signing import is_genuine

MAX_BIDS = 100
MAX_CLOCK_LEAD_S = 300
MAX_CHOOSING_S = 600
"""How long quotes wait for an acceptance, however far off they expire."""


def shortlist(job: JobRecord, bids: Iterable[Bid], now: float) -> tuple[list[Bid], list[Bid]]:
    """The bids worth keeping, in order, and the forgeries that were found on the way.

    The best are kept, and those that the owner asked for. Of two that rank alike, the earlier comes first.
    A signature is checked where the hub relies on it: on the first bid, and on all that push others out.
    """
    ranked = sorted(_usable_bids(job, bids, now), key=lambda bid: rank(job.intent.message, bid.quote.message))
    kept: list[Bid] = []
    forged: list[Bid] = []
    for bid in ranked:
        if len(kept) < MAX_BIDS or bid.agent_id in job.kept_agents:
            is_relied_on = not kept or len(ranked) > MAX_BIDS
            (forged if is_relied_on and not is_genuine(bid.quote) else kept).append(bid)
    return kept, forged


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The transitions, under one hub's timeouts."""

    quote_window_s: float
    execute_timeout_s: float
    max_attempts: int
    max_job_s: float = 0

    def submit(
        self,
        job: JobRecord | None,
        intent: Signed[Intent],
        only_agents: tuple[str, ...] | None,
        now: float,
        kept_agents: tuple[str, ...] = (),
    ) -> JobRecord:
        if job:
            if (job.intent.signer, job.intent.message) != (intent.signer, intent.message):
                raise RemitError("another intent has this id already", code="id_conflict")
            if job.intent.token != intent.token:  # Its quotes would answer a digest that the sender lacks.
                raise RemitError("this intent was first sent as other bytes; send those", code="id_conflict")
            return job
        request = intent.message
        if isinstance(request, WordsIntent) and request.data.context is not None:
            raise ProtocolError("belongs in the acceptance, past the other bidders", field="data.context")
        if request.metadata.timestamp > now + MAX_CLOCK_LEAD_S:
            raise ProtocolError(
                "is ahead of the hub's clock; check yours", field="metadata.timestamp", code="clock_skew"
            )
        job = JobRecord(intent, "quoting", now, now, None, only_agents, kept_agents=kept_agents)
        return self._enter(job, "quoting", now, now + self.quote_window_s)

    def close(self, job: JobRecord, bids: Iterable[Bid], code: str, why: str, now: float) -> JobRecord:
        """End the quoting. `code` and `why` are the job's if no bid stands."""
        if job.state != "quoting":
            return job
        standing, _ = shortlist(job, bids, now)
        if standing:
            return self._offer(job._replace(bids=tuple(standing)), now)
        return _fail(job, "all_failed" if job.attempts else code, why, now)

    def accept(
        self, job: JobRecord, acceptance: Signed[Acceptance], now: float, within_s: float = 0
    ) -> JobRecord:
        """Start an attempt. It runs past the usual time only if both the quote and the client allow it."""
        if acceptance.signer != job.intent.signer:
            raise not_found()
        bids = (*(attempt.bid for attempt in job.attempts), *job.bids)
        bid = next((bid for bid in bids if bid.agent_id == acceptance.message.agent_id), None)
        if bid is None:
            raise ProtocolError("is not a quote for this intent", field="quoteId", code="not_bound")
        check_acceptance(job.intent, bid.quote, acceptance)
        if not job.may_ask(bid.agent_id):
            return job
        if not is_genuine(bid.quote):
            raise ProtocolError("is not signed by its agent", field="quoteId", code="not_bound")
        if job.state in ("executing", "delivered", "committed"):
            raise RemitError("another quote has been accepted, and stands", code="already_accepted")
        if _past_deadline(job, now):
            raise RemitError("the intent's deadline has passed", code="deadline")
        if bid.quote.message.expired(now):
            raise RemitError("the quote has expired", code="quote_expired")
        if job.state != "quoted":
            raise RemitError(f"the intent is {job.state}, and takes no acceptance", code="intent_closed")
        job = job._replace(attempts=(*job.attempts, Attempt(bid, acceptance)))
        extended_s = min(time_for(job.intent.message, bid.quote.message, 0), within_s, self.max_job_s)
        return self._enter(job, "executing", now, now + max(self.execute_timeout_s, extended_s))

    def respond(self, job: JobRecord, response: Signed[BaseResponse], now: float) -> JobRecord:
        attempt = _attempt_answered_by(job, response)
        check_response(job.intent.message, attempt.bid.quote, attempt.acceptance, response)
        if attempt.response and attempt.response.token == response.token:
            return job
        _require_running(job, attempt, now)
        return _finish(_replace_attempt(job, attempt._replace(response=response)), "delivered", now)

    def fail(self, job: JobRecord, failure: Signed[Failure], now: float) -> JobRecord:
        attempt = _attempt_answered_by(job, failure)
        if failure.signer != attempt.bid.agent_id:
            raise ProtocolError("is not the accepted agent", field="kid", code="not_bound")
        if attempt.failure and attempt.failure.token == failure.token:
            return job
        _require_running(job, attempt, now)
        why = failure.message
        return self._move_on(job, attempt._replace(failure=failure, code=why.code, message=why.message), now)

    def report(self, job: JobRecord, outcome: Signed[Outcome], now: float) -> JobRecord:
        if outcome.signer != job.intent.signer:
            raise not_found()
        attempt, said = _attempt_answered_by(job, outcome), outcome.message
        if attempt.outcome:
            if (before := attempt.outcome.message.status) != said.status:
                raise RemitError(f"this was reported as {before} already", code="outcome_conflict")
            return job
        attempt = attempt._replace(outcome=outcome)
        if said.status == "committed":
            if attempt.response is None:
                raise RemitError("there is no response to commit", code="outcome_conflict")
            return _finish(_replace_attempt(job, attempt), "committed", now)
        if attempt.code:
            return _replace_attempt(job, attempt)
        return self._move_on(
            job, attempt._replace(code=said.code or said.status, message=said.message or ""), now
        )

    def abandon(self, job: JobRecord, agent_id: str, code: str, why: str, now: float) -> JobRecord:
        """Stop waiting for this agent, if the job is waiting for it."""
        if job.state != "executing" or (attempt := job.attempts[-1]).bid.agent_id != agent_id:
            return job
        return self._move_on(job, attempt._replace(code=code, message=why), now)

    def expire(self, job: JobRecord, now: float) -> JobRecord:
        """Fire the job's timer, if it is due. Quoting is ended by `close`, or else by the deadline."""
        if job.due_at is None or now < job.due_at:
            return job
        if job.state == "executing":
            return self.abandon(
                job, job.attempts[-1].bid.agent_id, "timeout", "no response came in time", now
            )
        if job.state == "quoted" or _past_deadline(job, now):
            return _fail(job, "expired", "no quote was accepted in time", now)
        return job

    def _move_on(self, job: JobRecord, ended: Attempt, now: float) -> JobRecord:
        job = _replace_attempt(job, ended)
        if len(job.attempts) < self.max_attempts:
            usable = any(is_genuine(bid.quote) for bid in _usable_bids(job, job.bids, now))
            lapsed = (bid for bid in job.bids if job.may_ask(bid.agent_id) and bid.quote.message.expired(now))
            needed = (bid for bid in lapsed if not usable or bid.agent_id in job.kept_agents)
            if falls_back(job.intent.message) and any(is_genuine(bid.quote) for bid in needed):
                # Quotes that are needed ran out during the attempt, so the agents are asked again.
                return self._enter(job, "quoting", now, now + self.quote_window_s)
            if usable:
                return self._offer(job, now)
        return _fail(job, "all_failed", "every quote that was accepted came to nothing", now)

    def _offer(self, job: JobRecord, now: float) -> JobRecord:
        last_expiry = max(bid.quote.message.expires_at or 0 for bid in _usable_bids(job, job.bids, now))
        return self._enter(job, "quoted", now, min(last_expiry, now + MAX_CHOOSING_S))

    def _enter(self, job: JobRecord, state: State, now: float, due_at: float) -> JobRecord:
        if _past_deadline(job, now):
            return _fail(job, "deadline", "", now)
        deadline = job.intent.message.metadata.deadline
        return job._replace(state=state, updated_at=now, due_at=min(due_at, deadline or due_at))


def _past_deadline(job: JobRecord, now: float) -> bool:
    deadline = job.intent.message.metadata.deadline
    return deadline is not None and now >= deadline


def _usable_bids(job: JobRecord, bids: Iterable[Bid], now: float) -> list[Bid]:
    return [bid for bid in bids if job.may_ask(bid.agent_id) and not bid.quote.message.expired(now)]


def _attempt_answered_by(job: JobRecord, signed: Signed[Any]) -> Attempt:
    for attempt in job.attempts:
        named = (signed.message.intent_id, signed.message.quote_id) == (job.id, attempt.bid.quote.message.id)
        if named and signed.answers == attempt.acceptance.digest:
            return attempt
    raise ProtocolError("answers no acceptance of this intent", field="re", code="not_bound")


def _require_running(job: JobRecord, attempt: Attempt, now: float) -> None:
    if attempt.response or attempt.failure:
        raise RemitError("this acceptance has another answer already", code="already_answered")
    if attempt.code or _past_deadline(job, now):
        raise RemitError("the hub has stopped waiting for this answer", code="too_late")


def _replace_attempt(job: JobRecord, changed: Attempt) -> JobRecord:
    attempts = (changed if old.bid.agent_id == changed.bid.agent_id else old for old in job.attempts)
    return job._replace(attempts=tuple(attempts))


def _finish(job: JobRecord, state: State, now: float) -> JobRecord:
    return job._replace(state=state, updated_at=now, due_at=None)


def _fail(job: JobRecord, code: str, why: str, now: float) -> JobRecord:
    if _past_deadline(job, now):
        code, why = "deadline", "the intent's deadline has passed"
    return _finish(job, "failed", now)._replace(code=code, message=why)
