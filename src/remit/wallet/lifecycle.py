"""Every transition of a payment. Pure, given the time.

             +--------- Asked, Retried ---------- FAILED <--+-- Failed, Elapsed
             v                                              |
(new) --> RUNNING --Held--> WAITING --Approved--> APPROVED -+-- Denied, Answered --> CLOSED
             ^  |              |                     |      +-- Cancelled ---------> UNPAID
             |  +--------------+-------Signed--------+
             |                          v
             +--Retried-- UNPAID <-- SIGNED --> CLOSED          the chain decides, by Progressed
                             ^        |  ^        ^
                             +------ RESOLVED ----+

A plan or a batch is never signed. It is Started instead, and is then UNDER_WAY until its parts have ended.
"""

from collections.abc import Callable, Iterable
from typing import Any

from remit.protocol import ConfigError, RemitError
from remit.wallet import events as on
from remit.wallet.bundles import rules as bundles
from remit.wallet.bundles.state import BATCH
from remit.wallet.charges import Charge, expiry_of
from remit.wallet.driver import Finding
from remit.wallet.endings import INTERRUPTED, ended, ended_as, ended_request, problem_of, reopened
from remit.wallet.kinds.fee import FEE
from remit.wallet.payments import (
    DAY_S,
    UNSIGNED,
    WATCHED,
    Candidate,
    Ending,
    PastAttempt,
    Payment,
    Resolution,
    Stage,
)
from remit.wallet.receipts import Receipt
from remit.wallet.refusals import RefusalCode, Refused
from remit.wallet.retelling import owing_report, told, told_progress
from remit.wallet.terms import is_same_request, is_tighter
from remit.wallet.verdicts import APPROVAL_TTL_S, Request

MAX_RETRIES = 20


def apply(payment: Payment, event: on.Event, now: float) -> Payment:
    """The record after an event. It raises RemitError for a decision that cannot be taken at this stage."""
    if isinstance(event, on.RunnerEvent) and event.runner != payment.runner:
        return _overtaken(payment, event)
    if isinstance(event, on.Asked) and payment.kind == BATCH:
        payment = bundles.revise(_check_key(payment, event, now), event, now)
    rules = TRANSITIONS[type(event)]
    rule = rules.get(payment.stage) or rules.get(None)
    return rule(payment, event, now) if rule else payment


# A caller takes the payment on


def _check_key(payment: Payment, event: on.Asked, now: float) -> Payment:
    if event.grant != payment.grant:
        raise ConfigError("that key, or that intent's id, is another's", code="key_conflict")
    if payment.part_of or not is_same_request(event.intent, payment.intent):
        why = f"the key {payment.key} already names another request: {payment.summary}"
        raise ConfigError(why, code="key_conflict")
    return payment


def _ask_unsigned(payment: Payment, event: on.Asked, now: float) -> Payment:
    """The newest bounds are in force. What was fetched or shown under looser ones is dropped."""
    payment = _check_key(payment, event, now)
    if is_tighter(event.intent, payment.intent):
        payment = owing_report(payment, "refused", "superseded").changed(candidate=None)
        if payment.stage is Stage.WAITING:
            payment = payment.changed(request=None)
    payment = _as_asked(payment, event)
    if payment.runner or (payment.stage is Stage.WAITING and not event.decides):
        return payment
    return payment.changed(runner=event.runner)


def _ask_failed(payment: Payment, event: on.Asked, now: float) -> Payment:
    payment = _check_key(payment, event, now)
    if ended_as(payment, RefusalCode.DENIED) and not event.decides:
        return payment  # A no at a prompt is not the policy's to overrule.
    # An interruption that this very event has brought to light has been shown to nobody.
    is_unseen = ended_as(payment, INTERRUPTED.code) and payment.dated_at == now
    if not (event.reopens or is_unseen):
        return payment
    return _as_asked(reopened(payment, event.runner, event.intent), event)


def _as_asked(payment: Payment, event: on.Asked) -> Payment:
    summary = event.summary or payment.summary
    return payment.changed(asked=event.intent.to_dict(), from_owner=event.from_owner, summary=summary)


def _ask_signed(payment: Payment, event: on.Asked, now: float) -> Payment:
    """An action that still waits for its allowance is not signed against bounds that have been tightened."""
    receipt = _check_key(payment, event, now).receipt
    assert receipt
    if receipt.action or not is_tighter(event.intent, payment.intent):
        return payment
    return _given_up(payment, "expired", "tighter bounds were asked for").changed(
        asked=event.intent.to_dict()
    )


def _resume(payment: Payment, event: on.Resumed | on.Presenting, now: float) -> Payment:
    return payment if payment.runner else payment.changed(runner=event.runner)


def _retry(payment: Payment, event: on.Retried, now: float) -> Payment:
    if payment.part_of:
        why = f"it is part of the {payment.part_of.kind} {payment.part_of.key}; retry that"
        raise RemitError(why, code="cannot_retry")
    if payment.kind == FEE:
        raise RemitError("a fee travels in its job's one outcome, so it is not retried", code="cannot_retry")
    if (payment.cancelled_by_owner or ended_as(payment, RefusalCode.DENIED)) and not event.by_owner:
        raise RemitError("the owner stopped this, so only the owner can retry it", code="cannot_retry")
    if len(payment.earlier) >= MAX_RETRIES:
        raise RemitError(f"a payment is retried at most {MAX_RETRIES} times", code="cannot_retry")
    if payment.receipt:
        past = PastAttempt(receipt=payment.receipt, delivery=payment.candidate and payment.candidate.delivery)
        payment = payment.changed(earlier=(*payment.earlier, past))
    payment = reopened(payment, event.runner, event.intent or payment.intent, is_retry=True)
    return told(payment, now, "retried", f"Retried by {event.by}")


def _refuse_retry(payment: Payment, event: on.Retried, now: float) -> Payment:
    if payment.is_denied:
        why = "a denial is final"
    elif payment.stage in (*UNSIGNED, Stage.UNDER_WAY):
        why = "it has not ended"
    elif payment.receipt and payment.receipt.deposit and payment.status != "confirmed":
        why = "its funds have left"
    elif payment.status == "stopped":
        why = "nothing proves that no funds left by the parts that failed"
    elif payment.stage is Stage.SIGNED:
        why = "it may still land; wait for it, or cancel it first"
    elif payment.receipt and payment.receipt.status == "pending":
        why = "it was resolved on a person's word, and the chain has not proved that no funds left"
    else:
        why = f"it is {payment.status}"
    raise RemitError(f"{payment.key} cannot be retried: {why}", code="cannot_retry")


# The runner reports


def _narrate(payment: Payment, event: on.Narrated, now: float) -> Payment:
    return told(payment, now, event.kind, event.text, **event.story)


def _deliver(payment: Payment, event: on.Delivered, now: float) -> Payment:
    candidate = _candidate(event)
    if is_tighter(payment.intent, event.delivery.intent):
        return _overtaken(payment, event)
    if payment.candidate and payment.candidate.delivery == candidate.delivery:
        return payment
    offer = event.delivery
    story = payment.story.changed(response=None if isinstance(offer, Charge) else offer.response.to_dict())
    return owing_report(payment, "refused", "superseded").changed(
        candidate=candidate, story=story, chain=event.chain or payment.chain
    )


def _overtaken(payment: Payment, event: on.RunnerEvent) -> Payment:
    """Ignore a runner whose work no longer counts. Its agent is still owed a word."""
    if not isinstance(event, on.Delivered):
        return payment
    if payment.candidate and payment.candidate.delivery == _candidate(event).delivery:
        return payment  # Its write was stored, though it raised. The delivery is not superseded.
    return owing_report(payment, "refused", "superseded", _candidate(event))


def _candidate(event: on.Delivered) -> Candidate:
    delivery = event.delivery
    return Candidate(
        delivery=delivery.to_json(),
        expires_at=expiry_of(delivery),
        is_unseen=isinstance(delivery, Charge) and delivery.payee is None,
        to_report=event.to_report,
        intent_id=delivery.intent.id,
    )


def _drop_stale(payment: Payment, event: on.WentStale, now: float) -> Payment:
    payment = owing_report(payment, "refused", "superseded").changed(candidate=None)
    return told(payment, now, "stale", f"That quote no longer holds: {event.error.message}")


def _hold(payment: Payment, event: on.Held, now: float) -> Payment:
    """New terms get a new request, so that nobody approves what they have not seen."""
    if payment.candidate is None:
        return payment  # Its bounds were tightened meanwhile.
    if payment.request and payment.request.bounds.admit(event.verdict):
        return payment.changed(runner=None)
    request = Request(
        id=event.request_id,
        key=payment.key,
        status="waiting",
        verdict=event.verdict,
        delivery=payment.candidate.delivery,
        created_at=now,
        expires_at=now + DAY_S,
        requester=payment.requester,
        memo=payment.memo,
    )
    payment = payment.changed(request=request, runner=None, problem=None)
    return told(payment, now, "waiting", "Waiting for the owner's approval", verdict=event.verdict)


def _sign(payment: Payment, event: on.Signed, now: float) -> Payment:
    """The signer may have been slow. A denial, a cancellation or a lapse has removed the runner by now."""
    if payment.candidate is None:
        return payment
    if now >= event.receipt.sign_by:
        raise Refused(RefusalCode.DEADLINE_PASSED, "the time to send it passed while it was being signed")
    story = payment.story.changed(verdict=event.verdict)
    request = payment.request if payment.stage is Stage.APPROVED else ended_request(payment.request, now)
    signed = payment.changed(receipt=event.receipt, request=request, runner=None, problem=None, story=story)
    if signed.lacks_content:
        signed = signed.changed(runner=event.runner)
    return told_progress(payment, signed, now)


def _reply(payment: Payment, event: on.Replied, now: float) -> Payment:
    if payment.receipt is None:
        return payment.changed(reply=event.reply)
    payment, problem = payment.changed(reply=event.reply, runner=None), event.reply.problem
    return told(
        payment, now, "replied", f"No content: {problem}" if problem else f"Received {event.reply.size} bytes"
    )


def _release(payment: Payment, event: on.Failed | on.Elapsed, now: float) -> Payment:
    """A call that was waiting for a seller has gone. The chain still decides the payment."""
    has_gone = isinstance(event, on.Failed) or not event.runner_lives
    return payment.changed(runner=None) if has_gone else payment


def _answer(payment: Payment, event: on.Answered, now: float) -> Payment:
    payment = payment.changed(
        ending=Ending(status="answered", at=now), request=ended_request(payment.request, now), runner=None
    )
    if event.earns:
        payment = owing_report(payment, "committed", None, _candidate(on.Delivered("", event.earns, True)))
    return told(payment, now, "answered", "Answered", response=event.response)


def _fail(payment: Payment, event: on.Failed, now: float) -> Payment:
    error = event.error
    if event.final or payment.stage is Stage.RUNNING:
        return ended(payment, "refused" if isinstance(error, Refused) else "failed", error, now)
    if payment.stage is Stage.WAITING or payment.problem == problem_of(error):
        return payment.changed(runner=None)
    payment = payment.changed(runner=None, problem=problem_of(error))
    return told(payment, now, "approved", payment.outcome)


# A person decides


def _approve(payment: Payment, event: on.Approved, now: float) -> Payment:
    """Whoever approves carries it out, so a runner that is idling at a prompt of its own is let go."""
    request = _request(payment, event.request_id)
    request = request.changed(status="approved", decided_by=event.by, expires_at=now + APPROVAL_TTL_S)
    return told(payment.changed(request=request, runner=None), now, "approved", f"Approved by {event.by}")


def _deny(payment: Payment, event: on.Denied, now: float) -> Payment:
    request = _request(payment, event.request_id).changed(status="denied", decided_by=event.by)
    denial = Refused(RefusalCode.DENIED, f"{event.by} denied this")
    return ended(payment.changed(request=request), "refused", denial, now)


def _decided_already(payment: Payment, event: on.Approved | on.Denied, now: float) -> Payment:
    """Deciding the same way twice is deciding once."""
    request = _request(payment, event.request_id)
    if request.status == ("approved" if isinstance(event, on.Approved) else "denied"):
        return payment
    if request.status == "denied":
        why = f"{request.decided_by} has denied request {request.id}"
    elif payment.receipt:
        why = f"request {request.id} has been signed already"
    elif payment.bundle and payment.bundle.start:
        why = f"request {request.id} has been started already; what is left of it can be cancelled"
    else:
        why = f"request {request.id} has ended, so ask for it again. {payment.outcome}"
    raise RemitError(why, code="already_decided")


def _request(payment: Payment, id: str) -> Request:
    if payment.request is None or payment.request.id != id:
        raise RemitError(f"a newer request has replaced {id}", code="not_found")
    return payment.request


def _cancel_unsigned(payment: Payment, event: on.Cancelled, now: float) -> Payment:
    if not payment.moves_funds:
        raise RemitError("only a payment can be cancelled", code="cannot_cancel")
    cancelled = Refused(RefusalCode.CANCELLED, f"{event.by} cancelled this")
    by_owner = event.by_owner or ended_as(payment, RefusalCode.DENIED)
    return ended(payment.changed(cancelled_by_owner=by_owner), "cancelled", cancelled, now)


def _cancel_signed(payment: Payment, event: on.Cancelled, now: float) -> Payment:
    stopped = _given_up(payment, "cancelled", f"{event.by} cancelled it")
    stopped = stopped.changed(cancelled_by_owner=payment.cancelled_by_owner or event.by_owner)
    return stopped if stopped == payment else told(stopped, now, "stopping", f"{event.by} asked to cancel it")


def _cancel_unpaid(payment: Payment, event: on.Cancelled, now: float) -> Payment:
    return payment.changed(cancelled_by_owner=payment.cancelled_by_owner or event.by_owner)


def _halt_unsigned(payment: Payment, event: on.Halted, now: float) -> Payment:
    return ended(payment, "refused", event.why, now)


def _halt_signed(payment: Payment, event: on.Halted, now: float) -> Payment:
    """An action that is signed has left the process. Whether to race it is for the owner to say."""
    assert payment.receipt
    if payment.receipt.action or payment.receipt.given_up:
        return payment
    return told(
        _given_up(payment, "cancelled", event.why.message), now, "stopping", f"Stopped: {event.why.message}"
    )


def _resolve(payment: Payment, event: on.Resolved, now: float) -> Payment:
    """Take a person's word only where no node can tell. An action that was never signed is just cancelled."""
    assert payment.receipt
    if payment.receipt.action is None and not event.happened:
        return _cancel_signed(payment, on.Cancelled(event.by), now)
    if payment.receipt.action is None or (event.happened and event.finding is Finding.ABSENT):
        raise RemitError(f"it has not happened. {payment.outcome}", code="cannot_resolve")
    if payment.receipt.deposit and not (event.happened and event.finding is Finding.NO_ANSWER):
        why = "its funds have left, and the destination tells whether they arrive or a refund is due"
        raise RemitError(why, code="cannot_resolve")
    if event.finding in (Finding.SEEN, Finding.AWAITED):
        why = (
            "the node can still tell how it ends; wait for that, or stop it with `remit status KEY --cancel`"
        )
        raise RemitError(why, code="cannot_resolve")
    resolved = payment.changed(resolution=Resolution(happened=event.happened, by=event.by, at=now))
    if not event.happened:
        resolved = _given_up(resolved, "cancelled", f"resolved by {event.by}").changed(
            cancelled_by_owner=True
        )
    return told_progress(payment, resolved, now)


def _refuse_resolve(payment: Payment, event: on.Resolved, now: float) -> Payment:
    raise RemitError(f"nothing is signed under {payment.key}; deny or cancel it", code="cannot_resolve")


def _given_up(payment: Payment, status: str, why: str) -> Payment:
    receipt = payment.receipt
    assert receipt
    return payment.changed(receipt=receipt.changed(given_up=receipt.given_up or (status, why)))


# The chain and the clock


def _progress(payment: Payment, event: on.Progressed, now: float) -> Payment:
    if payment.receipt != event.before:
        return payment
    receipt, word = _dated(event.after, now), payment.resolution
    if word and event.finding is (Finding.ABSENT if word.happened else Finding.SEEN):
        word = None  # The chain says otherwise, so it is pending again.
    elif word and receipt.deposit and not word.happened:
        word = None
    elif word and event.finding is Finding.UNTRACEABLE and now >= word.at + DAY_S:
        word = word.changed(watched=False)
    if word and event.finding is Finding.UNTRACEABLE:
        receipt = receipt.changed(lane=None)  # It can land no more, so it holds up no other.
    progressed = payment.changed(receipt=receipt, resolution=word)
    if receipt.status == "confirmed":
        progressed = owing_report(progressed, "committed", None)
    elif receipt.status != "pending":
        progressed = owing_report(progressed, "failed", receipt.status)
    return told_progress(payment, progressed, now)


def _dated(receipt: Receipt, now: float) -> Receipt:
    """A payment is dated by its block, as far as that lies between its signing and now."""
    if receipt.status != "confirmed":
        return receipt
    mined = (each.mined_at for each in receipt.transactions if each.role == "action" and each.mined_at)
    return receipt.changed(paid_at=min(max(next(mined, now), receipt.created_at), now))


def _elapse(payment: Payment, event: on.Elapsed, now: float) -> Payment:
    if payment.request and now >= payment.request.expires_at:
        approved = payment.stage is Stage.APPROVED
        why = "its approval lapsed after an hour" if approved else "nobody approved it within a day"
        why = f"the deadline of its {payment.part_of.kind} has passed" if payment.part_of else why
        return ended(payment, "expired", RemitError(why, code="lapsed"), payment.request.expires_at)
    if payment.runner and not event.runner_lives:
        return _fail(payment, on.Failed(payment.runner, INTERRUPTED, final=False), now)
    return payment


def _forget_reports(payment: Payment, event: on.Reported, now: float) -> Payment:
    return payment.changed(reports=tuple(r for r in payment.reports if r.delivery not in event.deliveries))


Rule = Callable[[Payment, Any, float], Payment]


def _at(stages: Iterable[Stage], rule: Rule) -> dict[Stage | None, Rule]:
    return dict.fromkeys(stages, rule)


TRANSITIONS: dict[type[on.Event], dict[Stage | None, Rule]] = {
    # None stands for every other stage. Without it, the event changes nothing there.
    on.Asked: {
        **_at(UNSIGNED, _ask_unsigned),
        Stage.FAILED: _ask_failed,
        Stage.SIGNED: _ask_signed,
        None: _check_key,
    },
    on.Resumed: {Stage.APPROVED: _resume},
    on.Presenting: _at((*WATCHED, Stage.CLOSED), _resume),
    on.Retried: {Stage.FAILED: _retry, Stage.UNPAID: _retry, None: _refuse_retry},
    on.Narrated: _at(UNSIGNED, _narrate),
    on.Delivered: _at(UNSIGNED, _deliver),
    on.WentStale: _at(UNSIGNED, _drop_stale),
    on.Held: _at(UNSIGNED, _hold),
    on.Signed: _at(UNSIGNED, _sign),
    on.Answered: _at(UNSIGNED, _answer),
    on.Planned: _at(UNSIGNED, bundles.keep_plan),
    on.Drawn: _at(UNSIGNED, bundles.draw),
    on.Started: _at(UNSIGNED, bundles.start),
    on.Tallied: {None: bundles.tally},
    on.Replied: {None: _reply},
    on.Failed: {**_at(UNSIGNED, _fail), None: _release},
    on.Approved: {Stage.WAITING: _approve, None: _decided_already},
    on.Denied: {**_at((Stage.WAITING, Stage.APPROVED, Stage.FAILED), _deny), None: _decided_already},
    on.Cancelled: {
        **_at((*UNSIGNED, Stage.FAILED), _cancel_unsigned),
        Stage.SIGNED: _cancel_signed,
        Stage.UNPAID: _cancel_unpaid,
        Stage.UNDER_WAY: bundles.cancel,
    },
    on.Halted: {**_at(UNSIGNED, _halt_unsigned), Stage.SIGNED: _halt_signed, Stage.UNDER_WAY: bundles.halt},
    on.Resolved: {Stage.SIGNED: _resolve, **_at(UNSIGNED, _refuse_resolve)},
    on.Progressed: _at(WATCHED, _progress),
    on.Elapsed: {**_at(UNSIGNED, _elapse), Stage.UNDER_WAY: bundles.elapse, None: _release},
    on.Reported: {None: _forget_reports},
}
