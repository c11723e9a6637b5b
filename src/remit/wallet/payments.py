"""The one record that the wallet keeps for each key. Runs, requests and receipts are views of it."""

from enum import StrEnum
from typing import Any, Literal

from remit.protocol import Intent, Quote
from remit.protocol.wire import Omittable
from remit.wallet.bundles.state import Bundle, Progress
from remit.wallet.kinds import kind_named
from remit.wallet.plans import Record
from remit.wallet.receipts import FUNDS_LEFT, Receipt
from remit.wallet.refusals import Problem
from remit.wallet.replies import Reply
from remit.wallet.verdicts import Request, Verdict

UNPLANNED = ("needs_clarification", "cannot_plan")
_SENTENCE_ENDS = (".", '."', '?"')
DAY_S = 24 * 3600

Status = Literal[
    "running", "waiting", "approved", "answered", "refused", "failed",
    "pending", "confirmed", "reverted", "expired", "cancelled", "replaced", "refund_due", "stopped",
]  # fmt: skip
"""What people are shown. docs/wallet.md explains each."""


class Stage(StrEnum):
    """Where a record is in its lifecycle. lifecycle.py says what may happen at each."""

    RUNNING = "running"
    """A process is gathering quotes, asking a person at its own prompt, or signing."""
    WAITING = "waiting"
    APPROVED = "approved"
    SIGNED = "signed"
    """Its budget is reserved, and the chain decides the rest."""
    UNDER_WAY = "under_way"
    """A plan or a batch whose budget is reserved. Its parts decide the rest."""
    RESOLVED = "resolved"
    """A person has said how it ended, and its bytes are still watched."""
    FAILED = "failed"
    """It ended with nothing signed. Asking again opens it again."""
    UNPAID = "unpaid"
    """It was cancelled, or the chain has finally shown that no funds left. Only `retry` opens it again."""
    CLOSED = "closed"
    """Paid, answered, denied, or resolved with nothing left to watch. Nothing opens it again."""


UNSIGNED = (Stage.RUNNING, Stage.WAITING, Stage.APPROVED)
WATCHED = (Stage.SIGNED, Stage.RESOLVED)
PAID_WITHOUT_CONTENT = "paid_without_content"


class Bid(Record):
    """One agent's quote, and what came of it. `agent_name` is the agent's own choice, and proves nothing."""

    agent_id: str
    agent_name: str
    quote: Quote
    fee: str
    fee_token: str | None = None
    """What the fee would be paid in. Without it, the fee is only recorded."""
    output: str | None = None
    """What a swap would yield, in words: "0.02 WETH"."""
    state: Literal["quoted", "accepted", "delivered", "failed", "refused"] = "quoted"
    problem: Problem | None = None
    record: str | None = None
    """What this wallet had seen of the agent when it quoted, in words: "served you 3 times"."""
    proven: bool = False


class Step(Record):
    """One line of the timeline. It may quote an agent, so show it as text."""

    at: float
    kind: str
    text: str


class Story(Record):
    """What is kept only to be shown. No decision reads it."""

    intent: dict[str, Any]
    """As it was last put to auction."""
    bids: tuple[Bid, ...] = ()
    response: dict[str, Any] | None = None
    verdict: Verdict | None = None
    timeline: tuple[Step, ...] = ()


class Candidate(Record):
    """The delivery or charge that would be signed, or was."""

    delivery: str
    """As its `to_json` wrote it."""
    expires_at: float
    intent_id: str | None = None
    """The id under which it was put to auction. It becomes a name of the payment."""
    to_report: bool = False
    """Whether a desk fetched it, and so owes the hub a word on how it ended."""
    is_unseen: bool = False
    """Whether it stands in for a seller's terms, which are not fetched until a person approves."""


class Report(Record):
    """How a delivery ended, until the hub has been told. It has a code, and none of the owner's figures."""

    delivery: str
    status: Literal["committed", "refused", "failed"]
    code: str | None = None
    transactions: tuple[str, ...] = ()


class Ending(Record):
    """How a request ended without a receipt."""

    status: Literal["answered", "refused", "failed", "expired", "cancelled", "confirmed"]
    at: float


class Resolution(Record):
    """A person's word on a payment that no node could tell about."""

    happened: bool
    by: str
    at: float
    watched: bool = True


class PastAttempt(Record):
    """An attempt that ended unpaid, before a retry."""

    receipt: Receipt
    delivery: str | None


class PartOf(Record):
    """The plan or batch that a payment is a step or a row of."""

    key: str
    kind: str


class Payment(Record):
    """What was asked under one key, by whom and for what, and all that came of it.

    Questions and tasks have such a record too, so that a key names one request of any sort.
    """

    key: str
    kind: str
    """`ask`, `task`, or the verb of a kind of payment."""
    summary: str
    asked: dict[str, Any]
    """The intent, with the bounds that are in force."""
    created_at: float
    chain: str | None = None
    """The owner's name for the chain."""
    requester: str | None = None
    grant: str | None = None
    """The name of the grant that asked, if one did."""
    from_owner: bool = False
    """Whether the owner typed it, and no model or grant. Only then is any host asked for its price."""
    memo: str | None = None
    runner: str | None = None
    """The call that is working on it, before anything is signed or while it waits for a seller's reply."""
    candidate: Candidate | None = None
    request: Request | None = None
    receipt: Receipt | None = None
    """As the chain shows it. `shown_receipt` adds a person's word."""
    reply: Omittable[Reply] = None
    resolution: Resolution | None = None
    ending: Ending | None = None
    problem: Problem | None = None
    cancelled_by_owner: bool = False
    earlier: tuple[PastAttempt, ...] = ()
    reports: tuple[Report, ...] = ()
    bundle: Omittable[Bundle] = None
    part_of: Omittable[PartOf] = None
    story: Story

    @property
    def intent(self) -> Intent:
        return Intent.from_dict(self.asked)

    @property
    def moves_funds(self) -> bool:
        return self.kind not in ("ask", "task")

    @property
    def has_content(self) -> bool:
        return self.reply is not None and self.reply.problem is None

    @property
    def lacks_content(self) -> bool:
        """Whether something is signed for content that has not come."""
        return bool(self.receipt and kind_named(self.kind).buys_content and not self.has_content)

    @property
    def shown_problem(self) -> Problem | None:
        if self.runner or not self.lacks_content:
            return self.problem
        why = (self.reply and self.reply.problem) or "the request was interrupted before any answer was kept"
        return Problem(code=PAID_WITHOUT_CONTENT if self.status == "confirmed" else "no_content", message=why)

    @property
    def is_denied(self) -> bool:
        return self.request is not None and self.request.status == "denied"

    @property
    def stage(self) -> Stage:
        if receipt := self.receipt:
            if receipt.status != "pending":
                return Stage.CLOSED if receipt.status in FUNDS_LEFT else Stage.UNPAID
            if self.resolution:
                return Stage.RESOLVED if self.resolution.watched else Stage.CLOSED
            return Stage.SIGNED
        if self.progress and self.progress.pending and self.ending:
            return Stage.UNDER_WAY  # Its last request has ended, and parts of an earlier one can still land.
        if self.ending:
            again = self.bundle.progress.again if self.bundle else "ask"
            if self.is_denied or self.ending.status in ("answered", "confirmed") or again == "never":
                return Stage.CLOSED
            return Stage.UNPAID if self.ending.status == "cancelled" or again == "retry" else Stage.FAILED
        if self.bundle and self.bundle.start:
            return Stage.UNDER_WAY
        return Stage(self.request.status) if self.request else Stage.RUNNING

    @property
    def lapses_at(self) -> float | None:
        """When what is not signed yet can be signed no more."""
        if self.stage is Stage.UNDER_WAY and self.bundle and self.bundle.start:
            return None if self.bundle.stopping else self.bundle.start.deadline
        return self.request.expires_at if self.request and self.stage in UNSIGNED else None

    @property
    def progress(self) -> Progress | None:
        return self.bundle.progress if self.bundle else None

    @property
    def status(self) -> Status:
        if receipt := self.shown_receipt:
            return receipt.status
        if self.stage is Stage.UNDER_WAY:
            return "pending"
        if self.ending:
            is_partial = self.progress and self.progress.has_moved_funds and self.ending.status != "confirmed"
            return "stopped" if is_partial else self.ending.status
        if self.stage is Stage.WAITING:
            return "waiting"
        return "running" if self.runner or self.stage is Stage.RUNNING else "approved"

    @property
    def shown_receipt(self) -> Receipt | None:
        """The receipt, with a person's word in place of "pending" until the chain has the last one."""
        receipt, word = self.receipt, self.resolution
        if not (receipt and word and receipt.status == "pending"):
            return receipt
        detail = f"resolved by {word.by}" + ("; the wallet still watches for it" if word.watched else "")
        if word.happened:
            return receipt.changed(status="confirmed", detail=detail, paid_at=word.at)
        if receipt.plan.allowances:
            detail += f"; the allowance of {receipt.plan.via} may still stand"
        return receipt.changed(status="cancelled", detail=detail)

    @property
    def dated_at(self) -> float:
        """Its place in the history: when it was paid, or else when it was signed, ended or asked for."""
        if receipt := self.shown_receipt:
            return receipt.paid_at or receipt.created_at
        return self.ending.at if self.ending else self.created_at

    @property
    def outcome(self) -> str:
        """Where it stands, in a sentence."""
        request_id = self.request.id if self.request else None
        if self.progress:
            return describe_progress(self.status, self.progress, self.problem, request_id)
        return describe_outcome(self.kind, self.status, self.shown_receipt, self.shown_problem, request_id)


def describe_progress(
    status: Status, progress: Progress, problem: Problem | None, request_id: str | None
) -> str:
    """Where a plan or a batch stands."""
    if status in ("waiting", "approved") and not progress.has_moved_funds:
        return describe_outcome("", status, None, problem, request_id)
    if problem and problem.code in UNPLANNED:  # A question or a reason is an answer, and no failure.
        said = problem.message[:1].upper() + problem.message[1:]
        return f"{said}{'' if said.endswith(_SENTENCE_ENDS) else '.'} Nothing was paid."
    head = status.capitalize() + (f": {problem.message.rstrip('.')}" if problem else "")
    if status == "waiting":
        head = f"Waiting for the owner to approve the rest, as request {request_id}"
    if status in ("running", "pending") or progress.has_moved_funds:
        return f"{head}. {progress.text}".strip()
    return f"{head}. Nothing was paid."


def describe_outcome(
    kind: str, status: Status, receipt: Receipt | None, problem: Problem | None, request_id: str | None
) -> str:
    why = f": {problem.message.rstrip('.')}" if problem else ""
    if receipt and problem and problem.code == PAID_WITHOUT_CONTENT:
        return f"Paid without content: {kind_named(kind).paid(receipt)}, but {problem.message}."
    if receipt and receipt.status == "confirmed":
        aside = f" ({receipt.detail})" if receipt.detail else ""
        return f"Confirmed: {kind_named(kind).paid(receipt)}{aside}."
    if receipt:
        shown = receipt.status.replace("_", " ").capitalize()
        return f"{shown}: {receipt.detail or 'waiting for the chain'}." + (why and f" No content{why}.")
    if status == "waiting":
        return f"Waiting for the owner to approve request {request_id}. Nothing has been signed."
    if status == "approved":
        return (
            f"Approved, and not sent yet{why}. It may still be sent, unless request {request_id} is denied."
        )
    return f"{status.capitalize()}{why}." + (
        " Nothing was signed." if why and kind not in ("ask", "task") else ""
    )
