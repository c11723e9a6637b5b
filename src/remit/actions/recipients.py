"""Reads a recipient as people type or paste it: a contact, an address, or an address behind a prefix."""

import re
from collections.abc import Sequence

from remit.chains.config import Chain
from remit.protocol import ProtocolError
from remit.protocol.formats import check_evm_address, check_key, printable
from remit.support.text import visible
from remit.wallet.directory import Directory

# The short names of EIP-3770, which Safe puts before an address that exists on that chain alone.
_SHORT_NAMES = {
    "eth": "eip155:1",
    "oeth": "eip155:10",
    "base": "eip155:8453",
    "arb1": "eip155:42161",
    "sep": "eip155:11155111",
}
_SCHEMES = {"ethereum": "eip155:", "solana": "solana:"}  # EIP-681 and Solana Pay
_WRAPPING = "\"'`“”‘’<>,; \t\r\n"  # noqa: RUF001
_BASE58 = "[1-9A-HJ-NP-Za-km-z]"


def read_recipient(wallet: Directory, typed: str, chain: str | None) -> dict[str, str]:
    """The recipient's address on each chain that it could mean, by the chain's name. Never empty."""
    chains = [wallet.account(chain).chain] if chain is not None else wallet.chains
    text = visible(typed).strip(_WRAPPING)
    if text in wallet.contacts:
        found = {on.name: address for on in chains if (address := wallet.contacts.address(text, on))}
        if not found:
            raise _mistake(f"the contact {text} has no address on {_names(chains)}")
        return found
    if ":" in text and re.search("[?/]", text):
        raise _mistake("the recipient is a link, which may hold other terms; give the address alone")
    prefix, _, rest = text.rpartition(":")
    rest, _, number = rest.removeprefix("pay-").partition("@") if prefix else (rest, "", "")
    address = _address(rest.strip().removesuffix("."), text)
    family = "eip155:" if address.startswith("0x") else "solana:"
    if not (fitting := [on for on in chains if on.id.startswith(family)]):
        kind = "an Ethereum" if family == "eip155:" else "a Solana"
        raise _mistake(f"the recipient is {kind} address, which cannot be paid on {_names(chains)}")
    if prefix:
        fitting = _marked(wallet, fitting, prefix.strip(), number)
    return {on.name: address for on in fitting}


def _marked(wallet: Directory, chains: Sequence[Chain], prefix: str, number: str) -> list[Chain]:
    """The chains that a prefix admits. An address that is marked for one chain is never paid on another."""
    name = prefix.casefold()
    if name in _SCHEMES and not number and chains[0].id.startswith(_SCHEMES[name]):
        # A scheme names no chain. But where a chain has that name too, the default must not pick another.
        named = [on.name for on in chains if on.name.casefold() == name]
        if named and wallet.default_chain in {on.name for on in chains} - set(named):
            raise _mistake(f"{name}: before the recipient may or may not mean that chain; say which chain")
        return list(chains)
    if name == "ethereum" and number:
        name = f"eip155:{number}"
    elif number:
        raise _mistake("the recipient has an @ that is not understood; give the address alone")
    wanted = _SHORT_NAMES.get(name, name)
    if fitting := [on for on in chains if name == on.name.casefold() or wanted == on.id.casefold()]:
        return fitting
    raise _mistake(
        f"the recipient is marked for the chain {printable(name, 60)}, not for {_names(chains)}; "
        "if it can be paid there too, give the address alone"
    )


def _address(text: str, whole: str) -> str:
    joined = "".join(text.split())  # Some wallets show hex in groups.
    if re.fullmatch(f"(?:0[xX])?[0-9a-fA-F]{{64}}|{_BASE58}{{80,90}}", joined):
        raise _mistake("the recipient is as long as a private key or a transaction's id, not an address")
    is_hex = re.fullmatch(r"(?:0[xX])?([0-9a-fA-F]{40})", joined)
    try:
        check_key(text)
    except ValueError:
        pass
    else:
        if is_hex:
            raise _mistake("the recipient reads as a Solana address, and as hex; for hex, begin it with 0x")
        return text
    shown = printable(whole, 100)
    if is_hex:
        try:
            return check_evm_address("0x" + is_hex[1])
        except ValueError as error:
            raise _mistake(f"the recipient {shown} {error}") from None
    if text[:2].lower() == "0x":
        raise _mistake(
            f"the recipient {shown} is not a whole Ethereum address, which is 0x and 40 hex digits"
        )
    if re.fullmatch(r"[\w.-]+\.(eth|sol|id|xyz|crypto)", text, re.IGNORECASE):
        raise _mistake(
            f"{shown} is not a contact, and names are not looked up; add its address to [contacts]"
        )
    if not shown:
        raise _mistake("the recipient is missing")
    raise _mistake(f"{shown} is neither a contact nor an address; give the address, or add it to [contacts]")


def _names(chains: Sequence[Chain]) -> str:
    return " or ".join(chain.name for chain in chains) or "any configured chain"


def _mistake(message: str) -> ProtocolError:
    """`field` lets a form mark the recipient, while the message stays in plain words."""
    error = ProtocolError(message)
    error.field = "data.to"
    return error
