"""The fourth check, Allowed: the owner's limits, and what may be signed without asking. Pure."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from remit.chains.config import Chain, Settings, Token
from remit.protocol import NATIVE, ConfigError, ProtocolError
from remit.protocol.amounts import Fee, Percent
from remit.protocol.formats import PublicKey, printable, same_address
from remit.wallet.contacts import Contacts, check_any_address, is_contact_name
from remit.wallet.hosts import check_host, host_of, is_listed
from remit.wallet.kinds import kind_named
from remit.wallet.plans import Order
from remit.wallet.refusals import Reason, RefusalCode

Amount = Fee
"""Whole tokens, as a person writes them: "2.5"."""
Address = Annotated[str, AfterValidator(check_any_address)]
Recipient = Annotated[str, AfterValidator(lambda a: a if is_contact_name(a) else check_any_address(a))]
Spent = Mapping[tuple[str, str], int]
"""Base units that count against today's budget, by chain id and token address."""


class Limit(Settings):
    """Limits on one token. Those on a chain's own coin include network fees and rent."""

    per_transaction: Amount | None = None
    per_day: Amount | None = None
    """Over any 24 hours. A token without this has no budget, so a person is always asked."""
    ask_above: Amount | None = None


class PriceFloor(Settings):
    """The least output for one whole input token: a `price`, or a pool's average less `tolerance` percent."""

    price: Annotated[Amount, Field(gt=0)] | None = None
    pool: Address | None = None
    window_s: Annotated[int, Field(ge=60)] = 1800
    tolerance: Percent = Decimal(2)

    @model_validator(mode="before")
    @classmethod
    def _bare_price(cls, value: object) -> object:
        return value if isinstance(value, dict | PriceFloor) else {"price": value}

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.price is None and self.pool is None:
            raise ValueError("needs a price or a pool")
        return self

    def own_figure(self, order: Order) -> int:
        """The least that this order must yield at `price`, in base units."""
        whole = Fraction(order.amount, 10**order.token_in.decimals) * Fraction(self.price or 0)
        return math.ceil(whole * Fraction(10) ** order.token_out.decimals)


class Fees(Settings):
    """What agents may be paid, in one token that has `eip3009`: `base:USDC`, or `USDC` if only one fits."""

    token: str
    per_request: Annotated[Amount, Field(gt=0)]
    """For `agentFee` and `devFee` together."""
    per_day: Amount

    def find_token(self, chains: Sequence[Chain]) -> tuple[Chain, Token]:
        name = ":".join(part.strip() for part in self.token.split(":")).casefold()
        named = [
            (c, token) for c in chains for token in (c.native, *c.tokens) if name in _names(c, token.symbol)
        ]
        fitting = [
            (chain, token) for chain, token in named if token.eip3009 and chain.id.startswith("eip155:")
        ]
        if len(fitting) != 1:
            why = "has no `eip3009` setting on an EVM chain" if named else "no configured chain lists"
            if fitting:
                why = f"is on several chains; write one, like {fitting[0][0].name}:{fitting[0][1].symbol}"
            raise ConfigError(f"policy.fees.token names {printable(self.token, 60)}, which {why}")
        for setting in ("per_request", "per_day"):
            try:
                fitting[0][1].units(f"{getattr(self, setting):f}")
            except ProtocolError as error:
                raise ConfigError(f"policy.fees.{setting}: {error.problem}") from None
        return fitting[0]


class Policy(Settings):
    """What the wallet may sign. A stated limit refuses; what is merely not covered asks a person.

    Tokens are named `USDC`, for every chain together, or `base:USDC`, whose settings take precedence there.
    Price floors are named `USDC/WETH` or `base:USDC/WETH`, input first.
    """

    limits: dict[str, Limit] = Field(default_factory=dict)
    price_floors: dict[str, PriceFloor] = Field(default_factory=dict)
    recipients: tuple[Recipient, ...] = ()
    """Addresses, and names of contacts."""
    hosts: tuple[Annotated[str, AfterValidator(check_host)], ...] = ()
    """Sellers that may be paid without asking."""
    tokens: tuple[str, ...] | None = None
    """If given, the only tokens that may be sent or bought."""
    agents: tuple[PublicKey, ...] | None = None
    """If given, the only agents whose transactions may be signed."""
    fees: Fees | None = None
    """Without this, no agent is paid."""
    max_slippage: Percent = Decimal(1)
    max_bridge_fee: Percent | None = None
    """What a bridge may keep of the amount, in percent. Above it, or without it, a person is asked."""
    ask: Literal["uncovered", "always", "never"] = "uncovered"

    def verify_names(self, chains: Sequence[Chain]) -> None:
        """A misspelt symbol would silently limit nothing, so it is an error."""
        if self.fees:
            self.fees.find_token(chains)
        tokens, pairs = set[str](), set[str]()
        for chain in chains:
            symbols = [token.symbol for token in (chain.native, *chain.tokens)]
            tokens.update(*(_names(chain, symbol) for symbol in symbols))
            pairs.update(*(_names(chain, f"{a}/{b}") for a in symbols for b in symbols))
        for setting, names, known in (
            ("limits", list(self.limits), tokens),
            ("tokens", list(self.tokens or ()), tokens),
            ("price_floors", list(self.price_floors), pairs),
        ):
            for n, name in enumerate(names):
                if name.casefold() not in known:
                    raise ConfigError(f"policy.{setting} names {name}, which no configured chain lists")
                if name.casefold() in map(str.casefold, names[:n]):
                    raise ConfigError(f"policy.{setting} names {name} twice")

    def limit(self, chain: Chain, token: Token) -> Limit:
        """A token's limits. What the chain's own entry leaves unsaid comes from the general one."""
        found = [self.limits[name] for name in _written_names(self.limits, chain, token.symbol)]
        if len(found) < 2:
            return found[0] if found else Limit()
        return found[1].model_copy(update={key: most for key, most in found[0] if most is not None})

    def price_floor(self, chain: Chain, order: Order) -> PriceFloor | None:
        return self.floor_for(chain, order.token_in.symbol, order.token_out.symbol)

    def floor_for(self, chain: Chain, sold: str, bought: str) -> PriceFloor | None:
        name = _best_name(self.price_floors, chain, f"{sold}/{bought}")
        return None if name is None else self.price_floors[name]

    def left_today(self, chains: Sequence[Chain], chain: Chain, token: Token, spent: Spent) -> int | None:
        """What remains of this token's budget in base units, or None if it has no budget."""
        budgets = {name: limit.per_day for name, limit in self.limits.items() if limit.per_day is not None}
        if (name := _best_name(budgets, chain, token.symbol)) is None:
            return None
        left = Fraction(budgets[name])
        for other in chains:
            for (chain_id, address), units in spent.items():
                same = other.find_token(address) if chain_id == other.id else None
                if same and _best_name(budgets, other, same.symbol) == name:
                    left -= Fraction(units, 10**same.decimals)
        return max(0, math.floor(left * 10**token.decimals))

    def over_limits(
        self, chains: Sequence[Chain], chain: Chain, spending: Mapping[str, int], spent: Spent
    ) -> Iterator[Reason]:
        for address, units in spending.items():
            token = chain.token(address)
            most = self.limit(chain, token).per_transaction
            if _exceeds(units, token, most):
                yield Reason(
                    RefusalCode.OVER_TRANSACTION_LIMIT,
                    f"{_leaving(token, units)} is over the limit of {most:f} {token.symbol} per transaction",
                )
            else:
                yield from self.over_budget(chains, chain, token, units, spent)

    def over_budget(
        self, chains: Sequence[Chain], chain: Chain, token: Token, units: int, spent: Spent
    ) -> Iterator[Reason]:
        if (left := self.left_today(chains, chain, token, spent)) is not None and units > left:
            why = f"{_leaving(token, units)} is more than the {token.show(left)} left of today's budget"
            yield Reason(RefusalCode.OVER_DAILY_LIMIT, why)

    def forbidden(
        self, chain: Chain, order: Order, slippage: Decimal, agent_id: str | None
    ) -> Iterator[Reason]:
        if slippage > self.max_slippage:
            yield Reason(
                RefusalCode.SLIPPAGE_TOO_HIGH,
                f"slippage of {slippage:f}% is over the limit of {self.max_slippage:f}%",
            )
        ends = (
            (chain.name, order.token_in.symbol),
            (order.destination_name or chain.name, order.token_out.symbol),
        )
        for where, symbol in dict.fromkeys(ends) if self.tokens is not None else ():
            if {symbol.casefold(), f"{where}:{symbol}".casefold()}.isdisjoint(
                map(str.casefold, self.tokens or ())
            ):
                yield Reason(RefusalCode.TOKEN_NOT_ALLOWED, f"{symbol} is not among the policy's tokens")
        if agent_id and self.agents is not None and agent_id not in self.agents:
            yield Reason(RefusalCode.AGENT_NOT_ALLOWED, f"{agent_id} is not among the policy's agents")

    def uncovered(
        self, chain: Chain, order: Order, spending: Mapping[str, int], contacts: Contacts | None = None
    ) -> Iterator[Reason]:
        """Why a person must be asked, if no limit is broken."""
        if self.ask == "always":
            yield Reason(RefusalCode.APPROVAL_REQUIRED, "the policy always asks a person")
        for address, units in spending.items():
            limit = self.limit(chain, token := chain.token(address))
            if limit.per_day is None:
                use = "" if address == order.token_in.address else ", which pays the network fee"
                yield Reason(RefusalCode.NO_BUDGET, f"the policy has no daily budget for {token.symbol}{use}")
            elif _exceeds(units, token, limit.ask_above):
                yield Reason(
                    RefusalCode.APPROVAL_REQUIRED,
                    f"the policy asks a person above {limit.ask_above:f} {token.symbol}",
                )
        recipients = contacts.resolve(self.recipients, chain) if contacts else self.recipients
        kind = kind_named(order.kind)
        is_known = any(same_address(order.recipient, listed) for listed in (order.account, *recipients))
        if kind.needs_listed_recipient and not is_known:
            yield Reason(RefusalCode.RECIPIENT_NOT_LISTED, f"{order.recipient} is not a listed recipient")
        if order.url and not is_listed(order.url, self.hosts):
            yield Reason(RefusalCode.HOST_NOT_LISTED, f"{host_of(order.url)} is not a listed host")
        if kind.needs_price_floor and self.price_floor(chain, order) is None:
            pair = f"{order.token_in.symbol}/{order.token_out.symbol}"
            yield Reason(RefusalCode.NO_PRICE_FLOOR, f"the policy has no price floor for {pair}")
        if order.destination and (why := self._uncovered_bridge_fee(order)):
            yield Reason(RefusalCode.BRIDGE_FEE_NOT_COVERED, why)

    def _uncovered_bridge_fee(self, order: Order) -> str | None:
        if self.max_bridge_fee is None:
            return "the policy has no max_bridge_fee"
        fee, whole = order.bridge_fee, order.bridge_fee + order.least_out
        if 100 * fee <= Fraction(self.max_bridge_fee) * whole:
            return None
        return f"the bridge's fee of {order.token_out.show(fee)} is above {self.max_bridge_fee:f}%"


def _leaving(token: Token, units: int) -> str:
    return token.show(units) + (", network fees included," if token.address == NATIVE else "")


def _exceeds(units: int, token: Token, most: Decimal | None) -> bool:
    return most is not None and units > Fraction(most) * 10**token.decimals


def _names(chain: Chain, subject: str) -> tuple[str, str]:
    """The names that a policy may give to a token or a pair on this chain, the more precise first."""
    return f"{chain.name}:{subject}".casefold(), subject.casefold()


def _written_names(written: Iterable[str], chain: Chain, subject: str) -> list[str]:
    spellings = {name.casefold(): name for name in written}
    return [spellings[name] for name in _names(chain, subject) if name in spellings]


def _best_name(written: Iterable[str], chain: Chain, subject: str) -> str | None:
    return next(iter(_written_names(written, chain, subject)), None)
