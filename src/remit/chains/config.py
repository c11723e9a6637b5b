"""What the owner says about a chain. Names, addresses and decimals come from here, never from an agent."""

import re
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from remit.protocol import NATIVE, ConfigError, FeeAsset, format_amount, parse_amount
from remit.protocol.formats import ChainId, check_address, is_http_url, printable, same_address

MAX_NODE_URLS = 8


class NodeUrls(tuple[str, ...]):
    """Several URLs for one chain. It carries the chain's id, which `Rpc` checks each of them against."""

    chain: str | None = None

    @classmethod
    def read(cls, value: Any) -> Self:
        """From a list, or from one string with spaces or commas. An error never repeats a URL."""
        given = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(each, str) for each in given):
            raise ValueError("should be a node's URL, or a list of them")
        urls = cls(dict.fromkeys(filter(None, re.split(r",?\s+|,(?=https?://|$)", " ".join(given)))))
        if not 1 <= len(urls) <= MAX_NODE_URLS:
            raise ValueError(f"should give 1 to {MAX_NODE_URLS} URLs")
        for number, url in enumerate(urls, 1):
            if not is_http_url(url):
                which = f"URL {number} " if len(urls) > 1 else ""
                raise ValueError(f"{which}should start with http:// or https://, and name a host")
        return urls


class Settings(BaseModel):
    """Frozen configuration in which a misspelt name is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)


class Eip712Domain(Settings):
    """The name and version under which a token's contract checks signatures."""

    name: Annotated[str, Field(max_length=200)]
    version: Annotated[str, Field(max_length=200, coerce_numbers_to_str=True)]


class Token(Settings):
    symbol: Annotated[str, Field(pattern=r"^[\w.$-]{1,24}$")]
    address: str
    decimals: Annotated[int, Field(ge=0, le=77)]
    rounding: Annotated[int, Field(ge=0, le=100, exclude_if=lambda units: not units)] = 0
    """By how many base units an EVM token's transfer may miss its amount: 2 for stETH."""
    eip3009: Annotated[Eip712Domain | None, Field(exclude_if=lambda domain: not domain)] = None
    """Set for an EVM token that moves on signed authorizations, as USDC does."""

    def units(self, amount: str) -> int:
        """`USDC.units("2.5")` is 2500000."""
        return parse_amount(amount, self.decimals)

    def show(self, units: int) -> str:
        """`USDC.show(2500000)` is "2.5 USDC"."""
        return f"{format_amount(units, self.decimals)} {self.symbol}"


class Chain(Settings):
    """What EvmChain and SolanaChain share. `trusted` names targets that may be called without decoding."""

    id: ChainId
    name: str
    rpc: Annotated[str | tuple[str, ...], Field(repr=False)]
    """A node's URL, or several in order of preference: a list, or one string with spaces or commas."""
    native: Token
    tokens: tuple[Token, ...] = ()
    trusted: dict[str, str] = {}
    block_time_s: Annotated[float, Field(ge=0, le=600)] = 0
    """The usual time between blocks, which paces the polling. 0 is for a chain that mines at once."""
    finality_time_s: Annotated[float, Field(ge=0, le=86_400)] = 0
    """The usual time from a transaction's block to its finality, which sets how long a command waits."""

    @field_validator("rpc", mode="wrap")
    @classmethod
    def _read_urls(cls, value: Any, _: Any, info: ValidationInfo) -> str | NodeUrls:
        urls = NodeUrls.read(value)
        urls.chain = info.data.get("id")
        return urls if len(urls) > 1 else urls[0]

    @field_validator("tokens", mode="before")
    @classmethod
    def _tokens_by_symbol(cls, value: Any) -> Any:
        """Also take `{symbol: {address, decimals}}`, as TOML writes it."""
        if not isinstance(value, dict):
            return value
        return [{"symbol": key, **rest} if isinstance(rest, dict) else rest for key, rest in value.items()]

    @model_validator(mode="after")
    def _addresses_fit(self) -> Self:
        symbols = [token.symbol.casefold() for token in (self.native, *self.tokens)]
        if len(set(symbols)) < len(symbols):
            raise ValueError(f"two tokens share the symbol {max(symbols, key=symbols.count).upper()}")
        for name, address in [*((t.symbol, t.address) for t in self.tokens), *self.trusted.items()]:
            try:
                check_address(address, self.id)
            except ValueError as error:
                raise ValueError(f"the address of {name} {error}") from None
        for token in self.tokens:
            if (first := self.find_token(token.address)) and first is not token:
                raise ValueError(f"{first.symbol} and {token.symbol} have one address; list the token once")
        return self

    @property
    def usual_wait_s(self) -> float:
        """How long a payment is waited for, unless its caller says otherwise."""
        return max(600, 2 * self.finality_time_s)

    @property
    def most_costs(self) -> int:
        """The most that one payment may cost in fees and rent, in the chain's coin."""
        return 0

    def find_token(self, address: str) -> Token | None:
        """The listed token at this address, or the chain's own coin for `native`."""
        if address == NATIVE:
            return self.native
        return next((token for token in self.tokens if same_address(token.address, address)), None)

    def has_token(self, symbol: str) -> bool:
        return any(token.symbol.casefold() == symbol.casefold() for token in self.tokens)

    def token(self, name: str) -> Token:
        """The listed token with this symbol, in any letter case, or this address."""
        listed = (self.native, *self.tokens)
        wanted = name.strip()
        found = self.find_token(wanted) or next(
            (t for t in listed if t.symbol.casefold() == wanted.casefold()), None
        )
        if found is None:
            known = ", ".join(token.symbol for token in listed)
            raise ConfigError(
                f"{self.name} has no token {printable(name, 60)}; it lists {known}", code="unknown_token"
            )
        return found

    def fee_asset(self, token: Token) -> FeeAsset:
        """A token that has `eip3009`, as an intent names it."""
        assert token.eip3009
        domain = token.eip3009.model_dump()
        return FeeAsset(chain=self.id, token=token.address, decimals=token.decimals, **domain)

    def show(self, units: int, address: str) -> str:
        """An amount in words, also of a token that is not listed."""
        token = self.find_token(address)
        return token.show(units) if token else f"{units} base units of {address}"
