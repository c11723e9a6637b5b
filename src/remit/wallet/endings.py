"""How a record ends with nothing signed, and how it is opened again. Pure."""

from remit.protocol import Intent, RemitError
from remit.protocol.formats import printable
from remit.wallet.payments import Ending, Payment
from remit.wallet.refusals import Problem, Refused
from remit.wallet.retelling import owing_report, told
from remit.wallet.verdicts import Request, Verdict

INTERRUPTED = RemitError("it was interrupted", code="interrupted")


def ended(payment: Payment, status: str, error: RemitError, now: float) -> Payment:
    """End with nothing signed. The approval ends too, so nothing is paid later without a new decision."""
    payment = owing_report(
        payment, "refused", error.code if status != "failed" else INTERRUPTED.code
    ).changed(
        ending=Ending(status=status, at=now),
        problem=problem_of(error),
        request=ended_request(payment.request, now),
        candidate=None,
        runner=None,
        bundle=payment.bundle and payment.bundle.changed(start=None),
    )
    verdict = payment.story.verdict
    if isinstance(error, Refused) and not (verdict and verdict.reasons == error.reasons):
        verdict = Verdict(reasons=error.reasons)
    return told(payment, now, status, payment.outcome, verdict=verdict)


def ended_as(payment: Payment, code: str) -> bool:
    return payment.problem is not None and payment.problem.code == code


def ended_request(request: Request | None, now: float) -> Request | None:
    if request is None or request.status == "denied":
        return request
    return request.changed(status="ended", expires_at=min(request.expires_at, now))


def problem_of(error: RemitError) -> Problem:
    return Problem(code=error.code, message=printable(error.message, 2000))


def reopened(payment: Payment, runner: str, intent: Intent, *, is_retry: bool = False) -> Payment:
    """No earlier approval or delivery survives, so the policy or a person decides afresh."""
    cleared = dict.fromkeys(("candidate", "request", "receipt", "reply", "resolution", "ending", "problem"))
    bundle = payment.bundle and payment.bundle.changed(start=None, stopping=None, is_retry=is_retry)
    return payment.changed(
        runner=runner, asked=intent.to_dict(), cancelled_by_owner=False, bundle=bundle, **cleared
    )
