"""The owner's names for addresses. A contact is a name, not a permission. Pure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from remit.chains.config import Chain
from remit.protocol import ConfigError
from remit.protocol.formats import check_address, check_evm_address, check_key, printable, same_address

WrittenContacts = Mapping[str, str | Mapping[str, str]]
"""By name, an address for every chain of its family, or a table of addresses by chain name."""

# At most 31 characters and no leading 0x, so that no name can be taken for an address.
_NAME = re.compile(r"(?!0[xX])\w(?:[\w .@'-]{0,29}[\w.])?")


def is_contact_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


class Contacts:
    """Names are matched in any letter case."""

    def __init__(self, written: WrittenContacts, chains: Sequence[Chain]) -> None:
        self._names: dict[str, str] = {}
        self._addresses: dict[str, dict[str, str]] = {chain.id: {} for chain in chains}
        for name, entry in written.items():
            where = f"contacts.{printable(name, 60)}"
            if not is_contact_name(name):
                raise ConfigError(
                    f"{where}: a name is 1 to 31 letters, digits, spaces or any of . @ ' - _, "
                    "and does not begin with 0x"
                )
            if self._names.setdefault(name.casefold(), name) != name:
                raise ConfigError(f"{where}: is named twice")
            for chain, address in _by_chain(entry, chains, where):
                self._addresses[chain.id][name] = address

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


def _by_chain(
    entry: str | Mapping[str, str], chains: Sequence[Chain], where: str
) -> Iterator[tuple[Chain, str]]:
    try:
        if isinstance(entry, str):
            address = entry.strip()
            (check_evm_address if address.startswith("0x") else check_key)(address)
            for chain in chains:
                with suppress(ValueError):  # It is of the other family.
                    yield chain, check_address(address, chain.id)
            return
        named = {chain.name.casefold(): chain for chain in chains}
        for name, address in entry.items():
            if (on := named.get(name.casefold())) is None:
                raise ValueError(f"names {printable(name, 60)}, which is not a configured chain")
            yield on, check_address(address.strip(), on.id)
    except ValueError as error:
        raise ConfigError(f"{where}: {error}") from None
