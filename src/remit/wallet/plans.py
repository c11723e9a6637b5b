"""What the owner asked for, and what a checked response would do about it."""

from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer
from pydantic.alias_generators import to_camel

from remit.chains.config import Token
from remit.chains.evm.bridges import at_par
from remit.protocol import NATIVE
from remit.protocol.fees import FeeName
from remit.protocol.formats import same_address
from remit.protocol.wire import Omittable

Units = Annotated[int, PlainSerializer(str, when_used="json")]
"""Base units. JSON carries them as strings, since most of its readers round large numbers."""
ANYONE = "whoever the seller names"
"""The recipient of an order that is put before a person before its seller has been asked."""


class Record(BaseModel):
    """A frozen value that the wallet stores. A field added after a release needs a default."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)

    def to_dict(self) -> dict[str, Any]:
        """As JSON for people and their programs, without the bytes that only a driver reads."""
        hidden: Any = dict.fromkeys(("delivery", "lane", "given_up"), True)
        hidden |= {"plan": {"call"}, "transactions": {"__all__": {"raw"}}}
        return self.model_dump(mode="json", exclude=hidden)


class Order(Record):
    """An intent and its quote in the wallet's own terms. In a transfer, both tokens are the same.

    `least_out` is the least that `recipient` must get: for a swap, the greater of the intent's minimum
    and the quote less slippage; for a transfer, the amount; for a bridge, the greater of the minimum and
    the quote.
    """

    kind: str
    account: str
    token_in: Token
    amount: Units
    token_out: Token
    least_out: Units
    recipient: str
    dex: str | None = None
    url: Omittable[str] = None
    """What is bought, in a paid request."""
    destination: Omittable[str] = None
    """In a bridge, the id of the chain on which `token_out` arrives. `dex` then names the bridge."""
    destination_name: Omittable[str] = None

    @property
    def is_exchange(self) -> bool:
        """Whether one token leaves and another arrives. Drivers go by this shape, not by the kind's name."""
        return self.destination is None and self.token_in != self.token_out

    @property
    def bridge_fee(self) -> int:
        """The most that a bridge keeps, in base units of `token_out`."""
        return max(at_par(self.amount, self.token_in, self.token_out) - self.least_out, 0)

    def misdirected(self, payee: object) -> str:
        """Why a transaction that pays `payee` is refused, saying whose address is whose."""
        meant = "this wallet" if same_address(self.recipient, self.account) else "the recipient"
        return f"it pays another address, {payee}, and not {meant}, {self.recipient}"

    def spending(self, costs: int) -> dict[str, int]:
        """What leaves the account, by token address, given these costs in the chain's coin."""
        spent = {NATIVE: costs}
        spent[self.token_in.address] = spent.get(self.token_in.address, 0) + self.amount
        return spent


class Ceiling(Record):
    """The most that a seller may ask: in a token of this symbol, on one chain or on any."""

    most: Decimal
    """In whole tokens."""
    symbol: str
    chain: str | None

    def units(self, token: Token) -> int:
        return int(Fraction(self.most) * 10**token.decimals)

    def admits(self, chain_id: str, token: Token) -> bool:
        return self.chain in (None, chain_id) and token.symbol.casefold() == self.symbol.casefold()


class Change(Record):
    """How one balance moved in the simulation, network fee and rent apart."""

    account: str
    token: Token
    delta: Units


class Allowance(Record):
    """An ERC-20 approval that the wallet would write itself."""

    token: Token
    spender: str
    amount: Units


class AgentFee(Record):
    """One of a quote's fees, which the wallet pays by an authorization once the work is done."""

    fee: FeeName
    chain: str
    chain_name: str
    token: Token
    amount: Units
    payee: str

    def __str__(self) -> str:
        return f"{self.token.show(self.amount)} on {self.chain_name}, to {self.payee}"

    def is_within(self, approved: "AgentFee") -> bool:
        is_same = (self.fee, self.chain, self.token) == (approved.fee, approved.chain, approved.token)
        return is_same and same_address(self.payee, approved.payee) and self.amount <= approved.amount


AgentFees = Annotated[tuple[AgentFee, ...], Field(exclude_if=lambda fees: not fees)]


class Plan(Record):
    """A response that decoded and simulated well, and all that it can cost."""

    changes: tuple[Change, ...]
    least_out: Units
    """The least that arrives, as the chain itself enforces it, after any fee that the token takes."""
    network_fee: Units
    """The most that all its transactions may cost, in the chain's coin. Never exceeded unasked."""
    rent: Units = 0
    """What it pays to open accounts, in the chain's coin."""
    allowances: tuple[Allowance, ...] = ()
    via: str = ""
    """The owner's name for the router, program or trusted target. Empty for a plain transfer."""
    decoded: bool = True
    """False when it calls a target that the owner trusts by name, so that only the simulation vouches."""
    warnings: tuple[str, ...] = ()
    """What else a person should know, such as a mint's permanent delegate."""
    agent_fees: AgentFees = ()
    call: dict[str, Any] = Field(default_factory=dict)
    """What the driver needs to sign it later, as JSON. The driver alone reads it."""
    life_s: Omittable[int] = None
    """For an authorization, which its payee submits: how long it can be used."""

    @property
    def is_authorization(self) -> bool:
        return self.life_s is not None
