"""What the owner says about an EVM chain."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from remit.chains.config import Chain, Settings, Token
from remit.protocol import NATIVE, ConfigError, ProtocolError
from remit.protocol.formats import EvmAddress, printable

UNISWAP_V2 = "uniswap-v2"
UNISWAP_V3 = "uniswap-v3"
MAX_TOKENS = 200


class Router(Settings):
    """An exchange's contract. `kind` picks the decoder: `uniswap-v2`, `uniswap-v3`, or one of your own."""

    kind: str
    address: EvmAddress
    quoter: EvmAddress | None = None
    """QuoterV2, which a Uniswap V3 agent asks for prices. The wallet does not use it."""
    fee_tiers: tuple[Annotated[int, Field(gt=0, lt=1_000_000)], ...] = (100, 500, 3000, 10_000)
    """The pools that a Uniswap V3 agent tries, in millionths."""


class EvmChain(Chain):
    id: Annotated[str, Field(pattern=r"^eip155:[1-9][0-9]{0,17}$")]
    native: Token = Field(default_factory=lambda: Token(symbol="ETH", address=NATIVE, decimals=18))
    wrapped_native: EvmAddress | None = None
    routers: dict[str, Router] = Field(default_factory=dict)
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
        named = [*(token.address for token in self.tokens), *self.trusted.values()]
        addresses = [address.lower() for address in (*named, *(r.address for r in self.routers.values()))]
        if len(set(addresses)) < len(addresses):
            twice = max(addresses, key=addresses.count)
            raise ValueError(f"{twice} stands twice among the tokens, routers and trusted targets")
        return self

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
