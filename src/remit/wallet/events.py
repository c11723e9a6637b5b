"""Everything that can happen to a payment. lifecycle.py says what each event does at each stage."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from remit.protocol import Delivery, Intent, RemitError
from remit.wallet.bundles.state import Progress, Start
from remit.wallet.charges import Offer
from remit.wallet.driver import Finding
from remit.wallet.receipts import Receipt
from remit.wallet.refusals import Problem
from remit.wallet.replies import Reply
from remit.wallet.verdicts import Verdict


class Event:
    """Something that has happened, or that someone wants to."""


# A caller takes the payment on


@dataclass(frozen=True)
class Asked(Event):
    """A caller asks for the payment, for the first time or again."""

    runner: str
    intent: Intent
    decides: bool = False
    """The caller may bring an approval of its own, so it takes on a payment that waits for one, too."""
    reopens: bool = True
    """False leaves standing any failure that may have been shown."""
    grant: str | None = None
    from_owner: bool = False
    summary: str | None = None


@dataclass(frozen=True)
class Resumed(Event):
    """A caller offers to carry out an approval that stands."""

    runner: str


@dataclass(frozen=True)
class Presenting(Event):
    """A caller offers to hand the stored authorization to its seller. One does so at a time."""

    runner: str


@dataclass(frozen=True)
class Retried(Event):
    runner: str
    by: str
    by_owner: bool
    intent: Intent | None = None
    """The same request with other bounds."""


# The runner reports. These count only while it is still the payment's runner.


@dataclass(frozen=True)
class RunnerEvent(Event):
    runner: str


@dataclass(frozen=True)
class Narrated(RunnerEvent):
    """A line for the timeline, and changes to the rest of what is shown."""

    kind: str
    text: str
    story: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Delivered(RunnerEvent):
    delivery: Offer
    to_report: bool = False
    chain: str | None = None
    """The owner's name for its chain, where the intent left that open."""


@dataclass(frozen=True)
class WentStale(RunnerEvent):
    """The delivery passed its checks once, and no longer does."""

    error: RemitError


@dataclass(frozen=True)
class Held(RunnerEvent):
    """The delivery needs a person's approval."""

    verdict: Verdict
    request_id: str


@dataclass(frozen=True)
class Signed(RunnerEvent):
    """The delivery's first transaction is signed, or queued behind another payment. Nothing has been sent."""

    receipt: Receipt
    verdict: Verdict


@dataclass(frozen=True)
class Answered(RunnerEvent):
    response: dict[str, Any] | None
    earns: Delivery | None = None
    """The delivery, if its agent is to be paid."""


@dataclass(frozen=True)
class Replied(RunnerEvent):
    """A seller has answered, or could not be reached."""

    reply: Reply


@dataclass(frozen=True)
class Failed(RunnerEvent):
    error: RemitError
    final: bool
    """False leaves a request that waits, or its approval, standing."""


@dataclass(frozen=True)
class Planned(RunnerEvent):
    """A planner has answered a plan's words."""

    steps: tuple[dict[str, Any], ...] | None
    """None if it had a question, or a reason against."""
    planner: str
    earns: Delivery | None = None


@dataclass(frozen=True)
class Drawn(RunnerEvent):
    """The worst case of a bundle's unpaid parts is known."""

    seal: str


@dataclass(frozen=True)
class Started(RunnerEvent):
    """A bundle's drawn parts are allowed, and their budget is reserved."""

    start: Start
    verdict: Verdict


# A person decides


@dataclass(frozen=True)
class Approved(Event):
    request_id: str
    by: str


@dataclass(frozen=True)
class Denied(Event):
    request_id: str
    by: str


@dataclass(frozen=True)
class Cancelled(Event):
    by: str
    by_owner: bool = True


@dataclass(frozen=True)
class Resolved(Event):
    happened: bool
    by: str
    finding: Finding


@dataclass(frozen=True)
class Halted(Event):
    """The owner has frozen the wallet, or revoked the payment's grant."""

    why: RemitError


# The chain and the clock


@dataclass(frozen=True)
class Progressed(Event):
    """A driver has observed the chain, or signed a further step. It counts only if `before` still stands."""

    before: Receipt
    after: Receipt
    finding: Finding | None = None


@dataclass(frozen=True)
class Tallied(Event):
    """A bundle's parts have been counted."""

    progress: Progress
    problem: Problem | None
    """That of the first part which is held up, or has failed."""
    by_owner: bool
    """Whether the owner has cancelled one of them."""


@dataclass(frozen=True)
class Elapsed(Event):
    """Time has passed. It comes before every other event, and before a record is shown."""

    runner_lives: bool


@dataclass(frozen=True)
class Reported(Event):
    """The hub has been told about these deliveries."""

    deliveries: frozenset[str]
