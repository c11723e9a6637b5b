"""What the owner says about a Solana cluster."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from remit.chains.config import Chain, Settings, Token
from remit.protocol import NATIVE, ConfigError, ProtocolError, parse_amount
from remit.protocol.formats import SOLANA_MAINNET, PublicKey, check_key, printable


class Program(Settings):
    """A program that the owner has listed.

    `jupiter` is a router whose instructions the wallet decodes. A `venue` may be reached through one.
    """

    kind: Literal["jupiter", "venue"]
    address: PublicKey


class SolanaChain(Chain):
    """A Solana cluster's settings.

    `id` is "solana:" and the first 32 characters of the genesis hash. `programs` go by any name.
    """

    native: Token = Token(symbol="SOL", address=NATIVE, decimals=9)
    programs: dict[str, Program] = Field(default_factory=dict)
    commitment: Literal["confirmed", "finalized"] = "finalized"
    """How sure the cluster must be of a block before a receipt in it is final."""
    max_network_fee: str = "0.002"
    """The most SOL that one transaction may pay, its priority fee included."""
    min_unit_price: Annotated[int, Field(ge=0)] = 0
    """The least priority fee that the ready-made agents offer, in micro-lamports for each compute unit."""
    max_rent: str = "0.01"
    """The most SOL that one transaction may deposit in the token accounts that it opens."""

    @field_validator("id")
    @classmethod
    def _is_solana(cls, value: str) -> str:
        if not value.startswith("solana:") or len(value) != len(SOLANA_MAINNET):
            raise ValueError('should be "solana:" and the first 32 characters of the genesis hash')
        return value

    @field_validator("max_network_fee", "max_rent")
    @classmethod
    def _is_sol(cls, value: str) -> str:
        try:
            parse_amount(value, 9)
        except ProtocolError as error:
            raise ValueError(error.problem) from None
        return value

    @property
    def max_fee_lamports(self) -> int:
        return parse_amount(self.max_network_fee, 9)

    @property
    def max_rent_lamports(self) -> int:
        return parse_amount(self.max_rent, 9)

    @property
    def most_costs(self) -> int:
        return self.max_fee_lamports + self.max_rent_lamports

    @property
    def cluster(self) -> Literal["mainnet", "devnet"]:
        """The name that a response's metadata uses: "mainnet", or "devnet" for any other."""
        return "mainnet" if self.id == SOLANA_MAINNET else "devnet"

    def lists(self, address: str) -> bool:
        """Whether the owner has named this program, as a router, a venue or a trusted target."""
        return address in self.trusted.values() or any(p.address == address for p in self.programs.values())

    def named(self, kind: str) -> dict[str, str]:
        """The owner's name for each program of a kind, by address."""
        return {program.address: name for name, program in self.programs.items() if program.kind == kind}

    def routers(self, dex: str | None) -> dict[str, str]:
        """The names, by address, of the routers that an intent's `dex` admits."""
        named = self.named("jupiter").items()
        return {address: name for address, name in named if dex is None or dex.casefold() == name.casefold()}


def require_solana_address(address: str) -> None:
    try:
        check_key(address)
    except ValueError:
        raise ConfigError(f"{printable(address, 60)} is not a Solana address") from None
