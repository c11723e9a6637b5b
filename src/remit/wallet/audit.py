"""The log of who decided what, and when. It is written in the transaction of the decision itself."""

from remit.protocol.formats import printable
from remit.storage import Tx
from remit.wallet import events as on
from remit.wallet.payments import Payment, Stage
from remit.wallet.plans import Record

_ACTIONS = {on.Approved: "approve", on.Denied: "deny", on.Cancelled: "cancel", on.Retried: "retry"}


class Decision(Record):
    at: float
    by: str
    action: str
    subject: str
    """A payment's key, or a grant's or a contact's name."""
    detail: str


def write(tx: Tx, at: float, by: str, action: str, subject: str = "", detail: str = "") -> None:
    sql = "INSERT INTO wallet_decisions (at, made_by, action, subject, detail) VALUES (?, ?, ?, ?, ?)"
    tx.run(sql, at, printable(by, 200), action, subject, detail)


def note(tx: Tx, before: Payment, after: Payment, event: on.Event, now: float) -> None:
    """Log an event if it is a person's decision, and has changed the record."""
    if isinstance(event, on.Approved | on.Denied | on.Cancelled | on.Retried) and after != before:
        write(tx, now, event.by, _ACTIONS[type(event)], after.key, after.summary)
    elif isinstance(event, on.Resolved) and after != before:
        word = "it happened" if event.happened else "it did not happen"
        write(tx, now, event.by, "resolve", after.key, f"{after.summary}: {word}")
    elif before.stage in (Stage.RUNNING, Stage.WAITING) and after.receipt and after.receipt.approved_by:
        write(tx, now, after.receipt.approved_by, "approve", after.key, after.summary)  # At a prompt.
    elif (
        isinstance(event, on.Started)
        and event.start.by
        and before.stage is not Stage.APPROVED
        and after != before
    ):
        write(tx, now, event.start.by, "approve", after.key, after.summary)


def latest(tx: Tx, limit: int, offset: int) -> list[Decision]:
    sql = (
        "SELECT at, made_by, action, subject, detail FROM wallet_decisions ORDER BY seq DESC LIMIT ? OFFSET ?"
    )
    return [
        Decision(**dict(zip(Decision.model_fields, row, strict=True))) for row in tx.all(sql, limit, offset)
    ]
