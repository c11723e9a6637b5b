"""The kinds of payment. A new kind is a new file here, and a line in KINDS."""

from typing import Any

from remit.protocol import Intent
from remit.wallet.kinds.authorized import AuthorizedKind as AuthorizedKind
from remit.wallet.kinds.base import Kind
from remit.wallet.kinds.batch import BatchKind
from remit.wallet.kinds.bridge import BridgeKind
from remit.wallet.kinds.fee import FeeKind
from remit.wallet.kinds.pay import PayKind
from remit.wallet.kinds.plan import PlanKind
from remit.wallet.kinds.swap import SwapKind
from remit.wallet.kinds.transfer import TransferKind
from remit.wallet.refusals import RefusalCode, Refused

KINDS: tuple[Kind[Any], ...] = (
    SwapKind(),
    TransferKind(),
    BridgeKind(),
    PayKind(),
    FeeKind(),
    PlanKind(),
    BatchKind(),
)
UNGRANTED = (FeeKind.verb, PlanKind.verb, BatchKind.verb)
"""A grant does not name these. A fee follows from the work, and each part of a bundle has its own kind."""


def kind_of(intent: Intent) -> Kind[Any] | None:
    """The kind of payment that an intent asks for. None for a question or a task, which move no funds."""
    return next((kind for kind in KINDS if kind.is_asked_by(intent)), None)


def kind_named(name: str) -> Kind[Any]:
    """The kind that an order or a record names. One that this wallet does not know is refused."""
    for kind in KINDS:
        if name in (kind.name, kind.verb):
            return kind
    raise Refused(RefusalCode.UNKNOWN_KIND, f"this wallet knows no kind of payment called {name}")
