"""The owner's names for addresses. A contact is a name, not a permission. Pure."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from os.path import commonprefix

from remit.chains.config import Chain
from remit.protocol import ConfigError
from remit.protocol.formats import check_address, check_evm_address, check_key, printable, same_address
from remit.support.text import visible

WrittenContacts = Mapping[str, str | Mapping[str, str]]
"""By name, an address for every chain of its family, or a table of addresses by chain name."""

# At most 31 characters and no leading 0x, so that no name can be taken for an address.
_NAME = re.compile(r"(?!0[xX])\w(?:[\w .@'-]{0,29}[\w.])?")
NAME_RULE = "a name is 1 to 31 letters, digits, spaces or any of . @ ' - _, and does not begin with 0x"


def is_contact_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def check_any_address(text: str) -> str:
    """Accept an address of either family."""
    return check_evm_address(text) if re.fullmatch("(?is)0x.*|[0-9a-f]{40}", text) else check_key(text)


def looks_like(address: str, known: str) -> bool:
    """Whether two different addresses share more of their ends than chance gives.

    People compare the ends, so that is what a forged address copies, and what a typo leaves alone.
    """
    is_hex = address.startswith("0x")
    if is_hex != known.startswith("0x") or same_address(address, known):
        return False
    pair = [each.removeprefix("0x").lower() for each in (address, known)]
    shared = len(commonprefix(pair)) + len(commonprefix([each[::-1] for each in pair]))  # noqa: RUF071
    return shared >= (5 if is_hex else 4)  # Either happens by chance to about one pair in 200,000.


class Contacts:
    """Names are matched in any letter case. An edit replaces a table, which a thread may be reading."""

    def __init__(self, written: WrittenContacts, chains: Sequence[Chain]) -> None:
        self._names: dict[str, str] = {}
        self._addresses: dict[str, dict[str, str]] = {chain.id: {} for chain in chains}
        self._chains = chains
        for name, entry in written.items():
            self.add(name, entry)

    def add(self, typed: str, entry: str | Mapping[str, str]) -> None:
        name = visible(typed).strip()
        where = f"contacts.{printable(name, 60)}"
        if not is_contact_name(name):
            raise ConfigError(f"{where}: {NAME_RULE}")
        if name in self:
            raise ConfigError(f"{where}: is named twice")
        for chain, address in list(_by_chain(entry, self._chains, where)):
            self._addresses[chain.id] = self._addresses[chain.id] | {name: address}
        self._names[name.casefold()] = name

    def remove(self, name: str) -> None:
        known = self._names.pop(name.casefold(), "")
        for chain_id, addresses in self._addresses.items():
            self._addresses[chain_id] = {each: at for each, at in addresses.items() if each != known}

    def __iter__(self) -> Iterator[str]:
        return iter(self._names.values())

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._names

    def on(self, chain: Chain) -> Mapping[str, str]:
        """The address of each contact that has one on this chain, by name."""
        return self._addresses.get(chain.id, {})

    def address(self, name: str, chain: Chain) -> str | None:
        return self.on(chain).get(self._names.get(name.casefold(), ""))

    def name_of(self, address: str, chain: Chain) -> str | None:
        return next((name for name, known in self.on(chain).items() if same_address(known, address)), None)

    def resolve(self, recipients: Iterable[str], chain: Chain) -> list[str]:
        """The addresses that a list of contacts and addresses stands for on this chain."""
        found = (self.address(each, chain) if is_contact_name(each) else each for each in recipients)
        return [address for address in found if address]

    def verify_names(self, recipients: Iterable[str]) -> None:
        """A misspelt name in the policy's recipients would silently list nobody, so it is an error."""
        for each in recipients:
            if is_contact_name(each) and each not in self:
                raise ConfigError(
                    f"policy.recipients names {each}, which is neither a contact nor an address"
                )


def _by_chain(
    entry: str | Mapping[str, str], chains: Sequence[Chain], where: str
) -> Iterator[tuple[Chain, str]]:
    try:
        if isinstance(entry, str):
            address = check_any_address(visible(entry).strip())
            for chain in chains:
                with suppress(ValueError):  # It is of the other family.
                    yield chain, check_address(address, chain.id)
            return
        named = {chain.name.casefold(): chain for chain in chains}
        for name, address in entry.items():
            if (on := named.get(name.casefold())) is None:
                raise ValueError(f"names {printable(name, 60)}, which is not a configured chain")
            yield on, check_address(visible(address).strip(), on.id)
    except ValueError as error:
        raise ConfigError(f"{where}: {error}") from None
