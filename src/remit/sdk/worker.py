"""The part of an agent that executes jobs. It records each before it begins, so none is executed twice."""

import asyncio
import logging
import time
from dataclasses import dataclass
from functools import partial
from typing import Literal

from remit.protocol import (
    Acceptance,
    BaseResponse,
    Failure,
    Identity,
    Intent,
    ProtocolError,
    Quote,
    RemitError,
    Signed,
)
from remit.protocol.delivery import check_response
from remit.protocol.frames import Finish
from remit.protocol.intents import WordsIntent
from remit.protocol.updates import Update
from remit.sdk.handlers import Handler, call, describe
from remit.sdk.job import Job
from remit.sdk.link import HubError, Link
from remit.sdk.updates import UpdateWriter
from remit.storage import Database, Schema, StorageError, Tx
from remit.support.tasks import Tasks

log = logging.getLogger("remit.sdk")

SCHEMA = Schema(
    "agent",
    [
        """
        CREATE TABLE agent_jobs (
            agent_id TEXT NOT NULL, intent_digest TEXT NOT NULL, keep_until DOUBLE PRECISION NOT NULL,
            kind TEXT, token TEXT, PRIMARY KEY (agent_id, intent_digest));
        CREATE INDEX agent_jobs_by_age ON agent_jobs (keep_until)
        """
    ],
)
LATE_S = 120
"""How long after its quote has expired a job is still begun. Its record is kept for longer than that."""
_TIDY_EVERY_S = 1
_THIS_JOB = "agent_id = ? AND intent_digest = ?"

Answer = tuple[Literal["respond", "fail"], str]
"""A frame's type, and the signed message that it carries."""


@dataclass(slots=True)
class Work:
    """A deal whose signatures and links have been verified."""

    intent: Signed[Intent]
    quote: Signed[Quote]
    acceptance: Signed[Acceptance]
    takes_updates: bool = False
    updates: UpdateWriter | None = None
    answer: Answer | None = None
    responded: BaseResponse | None = None

    def job(self) -> Job:
        intent, context = self.intent.message, self.acceptance.message.context
        if context and isinstance(intent, WordsIntent):
            intent = intent.with_context(context)
        return Job(intent, self.quote.message, self.intent.digest, self.intent.signer, self.updates)

    def frame(self, answer: Answer) -> Finish:
        return {"type": answer[0], "id": 0, "intentId": self.intent.message.id, "token": answer[1]}


class Worker:
    def __init__(self, link: Link, identity: Identity, name: str, db: Database) -> None:
        self.tasks = Tasks()
        self._link = link
        self._identity = identity
        self._name = name
        self._db = db
        self._open: dict[str, Work] = {}
        self._tidy_at = 0.0

    def take(self, work: Work, handler: Handler, within_s: float, resume: Handler | None = None) -> None:
        """Execute the job. If it was begun before and not answered, call `resume` or else fail it."""
        if work.intent.message.id not in self._open:
            self._open[work.intent.message.id] = work
            self.tasks.start(self._execute_and_answer(work, handler, within_s, resume))

    async def respond(self, response: BaseResponse) -> None:
        if not isinstance(response, BaseResponse):
            given = type(response).__name__
            raise ProtocolError(f"the execute handler should return job.text(...) or the like, not {given}")
        if (work := self._open.get(response.intent_id)) is None or work.answer:
            raise ProtocolError("is not one that awaits a response", field="intentId", code="not_bound")
        signed = self._identity.sign(response, answers=work.acceptance.digest)
        check_response(work.intent.message, work.quote, work.acceptance, signed)
        work.responded = response
        await self._answer(work, ("respond", signed.token))

    async def _execute_and_answer(
        self, work: Work, handler: Handler, within_s: float, resume: Handler | None
    ) -> None:
        now, quote = time.time(), work.quote.message
        last_start = (quote.expires_at or 0) + LATE_S
        try:
            is_new, earlier = await self._begin(work, now, max(last_start, now + within_s) + LATE_S)
            if not (is_new or earlier) and resume and within_s > 0:
                await self._execute(work, resume, within_s, resumable=True)
            elif not is_new:
                await self._send(work, earlier or self._interrupted(work))
            elif now > last_start or quote.expired(work.acceptance.message.timestamp):
                await self._answer(work, self._failure(work, "quote_expired", "the quote has expired"))
            elif within_s <= 0:
                await self._answer(work, self._failure(work, "timeout", "the job came too late to begin"))
            else:
                await self._execute(work, handler, within_s, resumable=resume is not None)
        except StorageError as error:
            log.error("%s", error)
            no_record = self._failure(work, error.code, "the agent cannot keep its record")
            await self._send(work, work.answer or no_record)
        finally:
            del self._open[work.intent.message.id]

    async def _execute(self, work: Work, handler: Handler, within_s: float, *, resumable: bool) -> None:
        if work.takes_updates:
            work.updates = UpdateWriter(partial(self._send_update, work))
        try:
            response = await call(handler, work.job(), within_s=within_s)
            if not work.answer:
                await self.respond(response)
            elif response is not None and response != work.responded:
                log.error(
                    "%s answered %s twice: the client has what went to respond(), and not what the handler "
                    "returned. A job has one response; use job.progress() for news before it",
                    *(self._name, work.intent.message.id),
                )
        except Exception as error:
            code, why = describe(error)
            meant = isinstance(error, RemitError)
            log.warning("%s failed at %s: %s", self._name, work.intent.message.id, why, exc_info=not meant)
            await self._answer(work, work.answer or self._failure(work, code, why))
        except asyncio.CancelledError:
            # The agent is stopping. This spares the client a wait, if it gets through.
            if work.answer or not resumable:
                self._link.send(work.frame(work.answer or self._interrupted(work)))
            raise

    def _send_update(self, work: Work, update: Update) -> None:
        token = self._identity.sign(update, answers=work.acceptance.digest).token
        self._link.send({"type": "update", "intentId": work.intent.message.id, "token": token})

    async def _begin(self, work: Work, now: float, keep_until: float) -> tuple[bool, Answer | None]:
        """Record that the job is about to run. Returns whether it is new, and any earlier answer."""
        key = (self._identity.public_key, work.intent.digest)
        if tidy := now >= self._tidy_at:
            self._tidy_at = now + _TIDY_EVERY_S

        def record(tx: Tx) -> tuple[bool, Answer | None]:
            if tidy:
                tx.run("DELETE FROM agent_jobs WHERE keep_until < ?", now)
            if tx.run(
                "INSERT INTO agent_jobs VALUES (?, ?, ?, NULL, NULL) ON CONFLICT DO NOTHING", *key, keep_until
            ):
                return True, None
            ((kind, token),) = tx.all(f"SELECT kind, token FROM agent_jobs WHERE {_THIS_JOB}", *key)
            return False, ((kind, token) if token else None)

        return await self._db.write(record)

    async def _answer(self, work: Work, answer: Answer) -> None:
        work.answer = answer
        if work.updates:
            work.updates.close()
        sql = f"UPDATE agent_jobs SET kind = ?, token = ? WHERE {_THIS_JOB}"
        await self._db.write(lambda tx: tx.run(sql, *answer, self._identity.public_key, work.intent.digest))
        await self._send(work, answer)

    async def _send(self, work: Work, answer: Answer) -> None:
        try:
            await self._link.request(dict(work.frame(answer)), timeout_s=LATE_S)
        except HubError as error:
            level = logging.DEBUG if (answer[0], error.code) == ("fail", "too_late") else logging.WARNING
            log.log(level, "the hub did not take the answer to %s: %s", work.intent.message.id, error)

    def _interrupted(self, work: Work) -> Answer:
        return self._failure(work, "interrupted", "the agent was stopped during this job")

    def _failure(self, work: Work, code: str, why: str) -> Answer:
        quote = work.quote.message
        failure = Failure(intent_id=quote.intent_id, quote_id=quote.id, code=code, message=why)
        return "fail", self._identity.sign(failure, answers=work.acceptance.digest).token
