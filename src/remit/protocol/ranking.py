"""How quotes are ordered and when the next one may be taken. The hub and the client both apply this."""

from decimal import Decimal

from remit.protocol.deals import Quote
from remit.protocol.intents import Intent, SwapIntent


def rank(intent: Intent, quote: Quote, fee_value: int = 0) -> tuple[int, Decimal]:
    """A sort key, best first: swaps by output less `fee_value` and then by fee, the rest by fee."""
    return fee_value - (quote.amount_out or 0) if isinstance(intent, SwapIntent) else 0, quote.total_fee


def falls_back(intent: Intent) -> bool:
    """Whether the next quote may be taken when a winner goes silent.

    Text and unsigned transactions do nothing by themselves. Any other winner may have acted.
    """
    return intent.capability is not None
