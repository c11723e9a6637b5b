"""The part of an agent that hears how its jobs ended."""

import logging

from remit.protocol import Acceptance, Intent, Outcome, Signed, verify
from remit.protocol.delivery import check_acceptance, check_outcome
from remit.protocol.frames import Ended
from remit.sdk.bidder import Bidder
from remit.sdk.handlers import Handler, call, describe
from remit.sdk.link import Link
from remit.sdk.worker import Work
from remit.support.tasks import Tasks

log = logging.getLogger("remit.sdk")

_HANDLER_TIMEOUT_S = 60
_MAX_UNDER_WAY = 1024


class Listener:
    """Hands each genuine outcome to a handler. The hub sends it again until the handler has returned."""

    def __init__(self, link: Link, bidder: Bidder) -> None:
        self.tasks = Tasks()
        self._link = link
        self._bidder = bidder
        self._open: set[str] = set()

    def take(self, frame: Ended, handler: Handler | None) -> None:
        intent, acceptance = verify(frame["intent"], Intent), verify(frame["acceptance"], Acceptance)
        quote, outcome = self._bidder.own_quote(intent, frame["quote"]), verify(frame["outcome"], Outcome)
        check_acceptance(intent, quote, acceptance)
        check_outcome(acceptance, outcome)
        if outcome.digest not in self._open and len(self._open) < _MAX_UNDER_WAY:
            self._open.add(outcome.digest)
            self.tasks.start(self._hear(Work(intent, quote, acceptance), outcome, handler))

    async def _hear(self, work: Work, outcome: Signed[Outcome], handler: Handler | None) -> None:
        intent_id = work.intent.message.id
        try:
            if handler:
                await call(handler, work.job(), outcome.message, within_s=_HANDLER_TIMEOUT_S)
            self._link.send({"type": "heard", "id": 0, "intentId": intent_id})
        except Exception as error:
            log.warning("the outcome of %s will come again: %s", intent_id, describe(error)[1], exc_info=True)
        finally:
            self._open.remove(outcome.digest)
