"""A wallet's chains, addresses, tokens and contacts: all that it takes to read a request as it was typed."""

from collections.abc import Sequence
from dataclasses import dataclass

from remit.chains.config import Chain
from remit.protocol import ConfigError, User
from remit.protocol.formats import printable, same_address
from remit.wallet.contacts import Contacts
from remit.wallet.policy import Policy


@dataclass(frozen=True)
class Holder:
    """One of the wallet's addresses, on one chain."""

    chain: Chain
    address: str

    @property
    def user(self) -> User:
        """What an intent's `user` says to spend from here."""
        return User(address=self.address, chain=self.chain.id)

    def is_(self, chain_id: str, address: str) -> bool:
        return self.chain.id == chain_id and same_address(self.address, address)


class Directory:
    """The base of Wallet, and of the keyless copy that a desk has of a wallet behind a service."""

    chains: tuple[Chain, ...]
    accounts: Sequence[Holder]
    contacts: Contacts
    default_chain: str | None
    policy: Policy

    def account(self, chain: str) -> Holder:
        """The first account on the chain with this name or id."""
        for account in self.accounts:
            if chain == account.chain.id or chain.casefold() == account.chain.name.casefold():
                return account
        known = ", ".join(chain.name for chain in self.chains) or "none"
        raise ConfigError(
            f"no chain is called {printable(chain, 60)}; this wallet has {known}", code="unknown_chain"
        )
