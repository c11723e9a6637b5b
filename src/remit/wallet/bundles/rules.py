"""The transitions that only a plan or a batch has. lifecycle.py holds their place in the table. Pure."""

from remit.protocol import RemitError
from remit.wallet import events as on
from remit.wallet.bundles.state import Bundle
from remit.wallet.endings import ended_as, ended_request, problem_of, reopened
from remit.wallet.kinds.batch import payments_in
from remit.wallet.payments import DAY_S, Candidate, Ending, Payment, Stage
from remit.wallet.refusals import RefusalCode, Refused
from remit.wallet.retelling import owing_report, told


def revise(payment: Payment, event: on.Asked, now: float) -> Payment:
    """A batch's key names the payout, and not its rows. Other rows need a new decision, at any stage."""
    asked = event.intent.to_dict()
    if asked["data"] == payment.asked["data"]:
        return payment
    if payments_in(event.intent) == payments_in(payment.intent):
        return payment.changed(asked=asked)
    if event.grant and (payment.cancelled_by_owner or ended_as(payment, RefusalCode.DENIED)):
        raise RemitError("the owner stopped this, so only the owner can retry it", code="cannot_retry")
    return told(reopened(payment, event.runner, event.intent), now, "revised", "Asked for with other rows")


def keep_plan(payment: Payment, event: on.Planned, now: float) -> Payment:
    payment = payment.changed(bundle=_of(payment).changed(steps=event.steps, planner=event.planner))
    if event.earns:
        earned = Candidate(delivery=event.earns.to_json(), expires_at=now, to_report=True)
        payment = owing_report(payment, "committed", None, earned)
    return payment


def draw(payment: Payment, event: on.Drawn, now: float) -> Payment:
    """The preview holds as long as a request can wait, since each part gets quotes of its own."""
    return payment.changed(candidate=Candidate(delivery=event.seal, expires_at=now + 2 * DAY_S))


def start(payment: Payment, event: on.Started, now: float) -> Payment:
    if payment.candidate is None:
        return payment
    request = payment.request if payment.stage is Stage.APPROVED else ended_request(payment.request, now)
    bundle = _of(payment).changed(start=event.start)
    payment = payment.changed(bundle=bundle, request=request, runner=None, problem=None)
    return told(payment, now, "started", "Reserved the budget", verdict=event.verdict)


def tally(payment: Payment, event: on.Tallied, now: float) -> Payment:
    """Once it has started, its parts decide where it stands."""
    bundle, progress = _of(payment), event.progress
    after = payment.changed(
        bundle=bundle.changed(progress=progress),
        cancelled_by_owner=payment.cancelled_by_owner or (event.by_owner and bundle.start is not None),
    )
    # A batch that is asked for again may be refused or interrupted, though it has nothing left to pay.
    is_done = payment.ending and 0 < progress.paid == progress.total and not progress.pending
    if bundle.start is None and not is_done:
        return after
    why = bundle.stopping or event.problem
    if progress.pending or progress.to_come:
        after = after.changed(ending=None, problem=why)
    else:
        status = "cancelled" if why and why.code == RefusalCode.CANCELLED else "failed"
        if progress.paid == progress.total:
            status, why = "confirmed", None
        is_same = payment.ending and payment.ending.status == status
        after = after.changed(
            ending=payment.ending if is_same else Ending(status=status, at=now), problem=why
        )
    if after.outcome == payment.outcome:
        return after
    timeline = after.story.timeline
    if after.ending is None and timeline and timeline[-1].kind == "pending":  # Progress is one line.
        after = after.changed(story=after.story.changed(timeline=timeline[:-1]))
    return told(after, now, after.status, after.outcome)


def cancel(payment: Payment, event: on.Cancelled, now: float) -> Payment:
    payment = payment.changed(cancelled_by_owner=payment.cancelled_by_owner or event.by_owner)
    why = Refused(RefusalCode.CANCELLED, f"{event.by} cancelled this")
    if payment.ending:  # Only parts of an earlier request are left.
        payment = payment.changed(ending=Ending(status="cancelled", at=now), problem=problem_of(why))
    return payment.changed(bundle=_of(payment).changed(stopping=problem_of(why)))


def halt(payment: Payment, event: on.Halted, now: float) -> Payment:
    bundle = _of(payment)
    return payment.changed(bundle=bundle.changed(stopping=bundle.stopping or problem_of(event.why)))


def elapse(payment: Payment, event: on.Elapsed, now: float) -> Payment:
    if (lapses_at := payment.lapses_at) is None or now < lapses_at:
        return payment
    return halt(payment, on.Halted(RemitError("its deadline has passed", code="lapsed")), now)


def _of(payment: Payment) -> Bundle:
    assert payment.bundle
    return payment.bundle
