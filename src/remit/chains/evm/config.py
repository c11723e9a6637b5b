"""What the owner says about an EVM chain."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, field_validator, model_validator

from remit.chains.config import Chain, Settings, Token
from remit.protocol import NATIVE, ConfigError, ProtocolError
from remit.protocol.formats import EvmAddress, printable

UNISWAP_V2 = "uniswap-v2"
UNISWAP_V3 = "uniswap-v3"
UNISWAP_UNIVERSAL = "uniswap-universal"
PERMIT2 = "0x000000000022D473030F116dDEE9F6B43aC78BA3"
MAX_TOKENS = 200

_UNIVERSAL_ONLY = ("version", "permit2", "hooks", "v2_factory", "v4_quoter")


class Router(Settings):
    """An exchange's contract. `kind` picks the decoder: one of Uniswap's three, or one of your own."""

    kind: str
    address: EvmAddress
    quoter: EvmAddress | None = None
    """QuoterV2, which a Uniswap agent asks for V3 prices. The wallet does not use it."""
    fee_tiers: tuple[Annotated[int, Field(gt=0, lt=1_000_000)], ...] = (100, 500, 3000, 10_000)
    """The V3 and V4 pools that a Uniswap agent tries, in millionths."""
    version: Literal["2.0", "2.1.1", "2.1.2", "2.2.0"] | None = None
    """Of a Universal Router. It decides how swaps are encoded."""
    permit2: EvmAddress | None = None
    """Only where Permit2 is not at its usual address."""
    hooks: tuple[EvmAddress, ...] = ()
    """The hooks contracts whose V4 pools a swap may use. Their code runs during the swap."""
    v2_factory: EvmAddress | None = None
    """Tells where the V2 pools are, for an agent's prices and for routes that pay a pool directly."""
    v4_quoter: EvmAddress | None = None
    """V4Quoter, which a Uniswap agent asks for V4 prices."""

    @field_validator("version", mode="before")
    @classmethod
    def _version_as_typed(cls, value: object) -> object:
        """Also take TOML's number 2.0, a leading v, and a last zero more or less."""
        if value is None:
            return None
        text = str(value).strip().lower().removeprefix("v")
        return {"2": "2.0", "2.0.0": "2.0", "2.2": "2.2.0"}.get(text, text)

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.kind == UNISWAP_UNIVERSAL and self.version is None:
            raise ValueError(f'a router of the kind {self.kind} needs `version`, such as "2.0"')
        stray = next((name for name in _UNIVERSAL_ONLY if getattr(self, name)), None)
        if stray and self.kind in (UNISWAP_V2, UNISWAP_V3):
            raise ValueError(f"`{stray}` is a setting of the kind {UNISWAP_UNIVERSAL}, not of {self.kind}")
        return self

    @property
    def permit2_address(self) -> str:
        return self.permit2 or PERMIT2

    def helpers(self) -> list[tuple[str, str]]:
        """The other contracts that swaps through this router involve: each one's address and role."""
        named = [
            (self.quoter, "quoter"),
            (self.v4_quoter, "V4 quoter"),
            (self.v2_factory, "V2 factory"),
            (self.permit2_address if self.kind == UNISWAP_UNIVERSAL else self.permit2, "Permit2"),
            *((address, "hooks") for address in self.hooks),
        ]
        return [(address, role) for address, role in named if address]


class Bridge(Settings):
    """A contract with the ABI of Across's SpokePool. Chains that list it under one name are joined by it."""

    address: EvmAddress
    tokens: Annotated[tuple[str, ...], Field(min_length=1)]
    """The symbols that it carries. With the wrapped coin, it also carries the chain's coin."""
    api: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    """Where the ready-made agent asks for fees. The wallet does not use it."""

    def carries(self, token: Token) -> bool:
        return token.symbol.casefold() in map(str.casefold, self.tokens)


class EvmChain(Chain):
    id: Annotated[str, Field(pattern=r"^eip155:[1-9][0-9]{0,17}$")]
    native: Token = Field(default_factory=lambda: Token(symbol="ETH", address=NATIVE, decimals=18))
    wrapped_native: EvmAddress | None = None
    routers: dict[str, Router] = Field(default_factory=dict)
    bridges: dict[str, Bridge] = Field(default_factory=dict)
    finality: Literal["finalized", "safe"] | Annotated[StrictInt, Field(ge=1)] = "finalized"
    """When a transaction counts as settled: at a block tag, or after so many blocks, its own included."""
    max_network_fee: str = "0.02"
    """The most that all the transactions of one commit may cost, in the chain's coin."""
    rollup: Literal["op-stack", "arbitrum"] | None = None
    """How the chain charges for posting a transaction's data to Ethereum."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        try:
            self.native.units(self.max_network_fee)
        except ProtocolError as error:
            raise ValueError(f"max_network_fee: {error.problem}") from None
        if len(self.tokens) > MAX_TOKENS:
            raise ValueError(f"a chain lists at most {MAX_TOKENS} tokens")
        for name, bridge in self.bridges.items():
            for symbol in bridge.tokens:
                if not self.has_token(symbol):
                    is_coin = symbol.casefold() == self.native.symbol.casefold()
                    why = "; the coin travels as its wrapped token, so name that" if is_coin else ""
                    raise ValueError(f"bridges.{name}: {printable(symbol, 60)} is not a listed token{why}")
        named = [*(token.address for token in self.tokens), *self.trusted.values()]
        addresses = [address.lower() for address in (*named, *(r.address for r in self.routers.values()))]
        if len(set(addresses)) < len(addresses):
            twice = max(addresses, key=addresses.count)
            raise ValueError(f"{twice} stands twice among the tokens, routers and trusted targets")
        return self

    @property
    def most_costs(self) -> int:
        return self.native.units(self.max_network_fee)

    @property
    def number(self) -> int:
        """The chain id as transactions carry it."""
        return int(self.id.removeprefix("eip155:"))

    def router(self, name: str) -> Router:
        if name not in self.routers:
            known = ", ".join(self.routers) or "none"
            raise ConfigError(f"{self.name} has no router {printable(name, 60)}; it lists {known}")
        return self.routers[name]

    def pooled(self, token: str) -> str:
        """A token's address as pools know it, in lower case: they hold the chain's coin wrapped."""
        if token != NATIVE:
            return token.lower()
        if self.wrapped_native is None:
            raise ConfigError(f"{self.name} needs `wrapped_native` to trade {self.native.symbol}")
        return self.wrapped_native.lower()


def is_dex(router_name: str, dex: str | None) -> bool:
    """Whether an intent's `dex` admits this router. `uniswap` admits `uniswap-v2` and `uniswap-v3`."""
    return dex is None or f"{router_name}-".casefold().startswith(f"{dex}-".casefold())
