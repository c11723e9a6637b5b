"""One instruction as it was said, before it is joined to those around it."""

from dataclasses import dataclass
from typing import Literal

THERE = "there"
"""As a chain: where the step before ended."""


@dataclass(frozen=True, kw_only=True)
class Clause:
    """What the words leave out is None. Numbers are in digits, and names are as they were written."""

    do: str
    """swap, send, bridge or pay; or "move" or "transfer", whose meaning depends on where it goes."""
    amount: str | None = None
    """For pay, the most that it may cost."""
    share: str | None = None
    """A percentage like "50%", "rest", or "other half"."""
    of: Literal["balance", "result"] | None = None
    """What the share is of: "my USDC" is the balance, and "the USDC" or "it" an earlier step's result."""
    token: str | None = None
    """The token that leaves."""
    buy: str | None = None
    wanted: str | None = None
    """An exact amount to be bought."""
    to: str | None = None
    """A recipient, a bridge's destination, or a URL."""
    chain: str | None = None
    """Where the token leaves from."""
    slippage: str | None = None
    min_out: str | None = None
    memo: str | None = None
