"""What a transition leaves to be told: lines of the timeline for people, and outcomes for the hub. Pure."""

from remit.wallet.payments import Candidate, Payment, Report, Step

MAX_TIMELINE_LINES = 200
MAX_REPORTS = 8
_MAX_REPORTED_HASHES = 32


def told(payment: Payment, now: float, kind: str, text: str, **story: object) -> Payment:
    """Add a line to the timeline, and change other parts of the story."""
    timeline = (*payment.story.timeline, Step(at=now, kind=kind, text=text))[-MAX_TIMELINE_LINES:]
    return payment.changed(story=payment.story.changed(timeline=timeline, **story))


def told_progress(before: Payment, after: Payment, now: float) -> Payment:
    """Add a line for each new transaction, and one for where the payment now stands."""
    assert after.receipt
    known = {each.name for each in before.receipt.transactions} if before.receipt else set()
    for transaction in after.receipt.transactions:
        if transaction.name not in known:
            what = after.receipt.order.kind if transaction.role == "action" else transaction.role
            what = "authorization" if transaction.authorization else f"{what} transaction"
            after = told(after, now, "signed", f"Signed the {what} {transaction.hash}")
    if after.outcome == before.outcome:
        return after
    timeline = after.story.timeline
    if after.status == "pending" and timeline and timeline[-1].kind == "pending":  # Progress is one line.
        after = after.changed(story=after.story.changed(timeline=timeline[:-1]))
    return told(after, now, after.status, after.outcome)


def owing_report(payment: Payment, status: str, code: str | None, about: Candidate | None = None) -> Payment:
    """Note that the hub is to be told how a delivery ended: the payment's own, unless another is given."""
    candidate = about or payment.candidate
    if candidate is None or not candidate.to_report:
        return payment
    signed = payment.receipt.transactions if payment.receipt and not about else ()
    hashes = [each.hash for each in signed[-_MAX_REPORTED_HASHES:]]
    report = Report(delivery=candidate.delivery, status=status, code=code, transactions=hashes)
    return payment.changed(reports=(*payment.reports, report)[-MAX_REPORTS:])
