"""What a wallet holds and may still spend, in whole tokens."""

from remit.wallet.plans import Record


class Holding(Record):
    symbol: str
    balance: str | None
    """None if the node did not say."""
    budget: str | None
    budget_left: str | None


class Holdings(Record):
    chain: str
    chain_id: str
    address: str
    tokens: tuple[Holding, ...]
    problem: str | None = None
