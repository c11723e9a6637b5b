"""Follows a swap's funds through a router on paper, to find what it takes and what it must pay. Pure."""

from dataclasses import dataclass, field

from remit.chains.evm.abi import Call
from remit.chains.evm.uniswap import THE_CALLER, THE_ROUTER
from remit.protocol import NATIVE
from remit.wallet.refusals import RefusalCode, Refused


@dataclass(frozen=True, slots=True)
class Amount:
    """At least so many units, as the router's own code enforces. A swap's output is never `exact`."""

    least: int = 0
    exact: bool = True

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.least + other.least, self.exact and other.exact)

    def __bool__(self) -> bool:
        return self.least != 0 or not self.exact

    def at_least(self, units: int) -> "Amount":
        """After the router has checked it against a minimum."""
        if self.exact and units > self.least:
            raise ValueError("it counts on funds that this swap did not put in the router")
        return Amount(max(self.least, units), self.exact)


@dataclass(slots=True)
class RouterFunds:
    """Where the funds of one call are, by token. Whatever else the router holds counts for nothing."""

    call: Call
    pulled: dict[str, int] = field(default_factory=dict)
    """From the caller, by allowance or as the transaction's value."""
    held: dict[str, Amount] = field(default_factory=dict)
    """By the router."""
    paid: dict[tuple[str, str], Amount] = field(default_factory=dict)
    """By recipient and token. A refund of what should be nothing stands here as nothing."""

    def __post_init__(self) -> None:
        if self.call.value:
            self.held[NATIVE] = self.pull(NATIVE, self.call.value)

    def pull(self, token: str, units: int) -> Amount:
        if not 0 < units < 2**160 - self.pulled.get(token, 0):
            raise ValueError("it takes an amount from the wallet that is not a plain number")
        self.pulled[token] = self.pulled.get(token, 0) + units
        return Amount(units)

    def draw(self, token: str, units: int) -> Amount:
        """Take so much out of the router."""
        held = self.held.get(token, Amount())
        if not units or (held.exact and held.least < units):
            raise ValueError("it spends funds that this swap did not put in the router")
        self.held[token] = Amount(max(held.least - units, 0), held.exact)
        return Amount(units)

    def draw_all(self, token: str) -> Amount:
        return self.held.pop(token, Amount())

    def pay(self, recipient: str, token: str, amount: Amount) -> None:
        if recipient in (THE_ROUTER, self.call.to.lower()):
            self.held[token] = self.held.get(token, Amount()) + amount
            return
        key = (self.call.sender.lower() if recipient == THE_CALLER else recipient, token)
        self.paid[key] = self.paid.get(key, Amount()) + amount

    def close(self) -> tuple[str, int, str, int, str]:
        """The token and amount that go in, the token and least amount that come out, and who gets them."""
        if any(self.held.values()):
            raise ValueError("it leaves funds in the router, where anyone can take them")
        recipients = sorted({recipient for recipient, _ in self.paid})
        if len(recipients) > 1:
            raise Refused(
                RefusalCode.WRONG_RECIPIENT, f"it pays more than one address: {' and '.join(recipients)}"
            )
        outputs = [(token, amount.least) for (_, token), amount in self.paid.items() if amount]
        if len(self.pulled) > 1 or len(outputs) > 1:
            raise Refused(RefusalCode.WRONG_TOKEN, "the swap sells or buys more than one token")
        if not self.pulled or not outputs:
            raise ValueError("it swaps nothing")
        return *next(iter(self.pulled.items())), *outputs[0], recipients[0]
