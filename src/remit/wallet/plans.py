"""What the owner asked for, and what a checked response would do about it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from remit.chains.config import Token


class Record(BaseModel):
    """A frozen value that the wallet stores. A field added after a release needs a default."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Order(Record):
    """An intent and its quote in the wallet's own terms. In a transfer, both tokens are the same.

    `least_out` is the least that `recipient` must get: for a swap, the greater of the intent's minimum
    and the quote less slippage; for a transfer, the amount.
    """

    kind: Literal["swap", "transfer"]
    account: str
    token_in: Token
    amount: int
    token_out: Token
    least_out: int
    recipient: str
    dex: str | None = None


class Change(Record):
    """How one balance moved in the simulation, network fee and rent apart."""

    account: str
    token: Token
    delta: int


class Allowance(Record):
    """An ERC-20 approval that the wallet would write itself."""

    token: Token
    spender: str
    amount: int


class Plan(Record):
    """A response that decoded and simulated well, and all that it can cost."""

    changes: tuple[Change, ...]
    least_out: int
    """The least that arrives, as the chain itself enforces it, after any fee that the token takes."""
    network_fee: int
    """The most that all its transactions may cost, in the chain's coin. Never exceeded unasked."""
    rent: int = 0
    """What it pays to open accounts, in the chain's coin."""
    allowances: tuple[Allowance, ...] = ()
    via: str = ""
    """The owner's name for the router, program or trusted target. Empty for a plain transfer."""
    decoded: bool = True
    """False when it calls a target that the owner trusts by name, so that only the simulation vouches."""
    warnings: tuple[str, ...] = ()
    """What else a person should know, such as a mint's permanent delegate."""
    call: dict[str, Any]
    """What the driver needs to sign it later, as JSON. The driver alone reads it."""
