"""How quotes are ordered and when the next one may be taken. The hub and the client both apply this."""

from decimal import Decimal

from remit.protocol.deals import Quote
from remit.protocol.intents import ChainIntent, Intent, OutputIntent

MAX_JOB_S = 86400


def rank(intent: Intent, quote: Quote, fee_value: int = 0) -> tuple[int, Decimal]:
    """A sort key, best first: swaps and bridges by output less `fee_value`, then everything by fee."""
    return fee_value - (quote.amount_out or 0) if isinstance(intent, OutputIntent) else 0, quote.total_fee


def falls_back(intent: Intent) -> bool:
    """Whether the next quote may be taken when a winner goes silent.

    Text and unsigned transactions do nothing by themselves. Any other winner may have acted.
    """
    return intent.capability is not None


def quoted_time_s(intent: Intent, quote: Quote) -> float:
    """How long the quote says that its job takes, or 0. A transaction gets no extra time to be built in."""
    said = None if isinstance(intent, ChainIntent) or not quote.metadata else quote.metadata.estimated_time
    return min(max(said or 0, 0), MAX_JOB_S)


def time_for(intent: Intent, quote: Quote, usual_s: float) -> float:
    """How long a job may run: the usual time, or what its quote said and a second for the messages."""
    quoted_s = quoted_time_s(intent, quote)
    return max(usual_s, quoted_s + 1) if quoted_s else usual_s
