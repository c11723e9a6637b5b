"""Text formats that messages are made of: ids, keys, addresses, hex and base64."""

import base64
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Annotated
from urllib.parse import urlsplit

import base58
from pydantic import AfterValidator, StrictStr

from remit.protocol.errors import ConfigError

NATIVE = "native"
"""Stands for a chain's own coin (ETH, SOL) wherever a token address is expected."""
SOLANA_MAINNET = "solana:5eykt4UsFv8P8NJdTREpY1vzqKqZKvdp"

_EVM_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")
_BASE58 = re.compile(r"[1-9A-HJ-NP-Za-km-z]{32,88}")


def _base58(text: str, size: int, what: str) -> bytes:
    if not _BASE58.fullmatch(text) or len(raw := base58.b58decode(text)) != size:
        raise ValueError(f"should be {what}: {size} bytes in base58")
    return raw


@lru_cache(maxsize=4096)
def key_bytes(text: str) -> bytes:
    """The 32 bytes of an agent id or a Solana address."""
    return _base58(text, 32, "a public key")


def check_key(text: str) -> str:
    key_bytes(text)
    return text


@lru_cache(maxsize=4096)
def check_evm_address(text: str) -> str:
    """Accept an address in one letter case, or in mixed case if its EIP-55 checksum holds."""
    digits = _evm_digits(text)
    if digits not in (digits.lower(), digits.upper()) and text != with_checksum(text):
        raise ValueError("fails its checksum, so the address probably has a typo")
    return text


@lru_cache(maxsize=4096)
def with_checksum(address: str) -> str:
    """An Ethereum address in the mixed case of EIP-55."""
    from Crypto.Hash import keccak  # Loaded late: most agents never see an address.

    digits = _evm_digits(address).lower()
    mask = keccak.new(digest_bits=256, data=digits.encode()).hexdigest()
    return "0x" + "".join(c.upper() if m >= "8" else c for c, m in zip(digits, mask, strict=False))


def _evm_digits(address: str) -> str:
    if not _EVM_ADDRESS.fullmatch(address):
        raise ValueError("should be an Ethereum address: 0x and 40 hex digits")
    return address[2:]


def check_address(text: str, chain: str) -> str:
    """Check an address for its CAIP-2 chain. Families other than EVM and Solana pass unchecked."""
    if chain.startswith("eip155:"):
        return check_evm_address(text)
    return check_key(text) if chain.startswith("solana:") else text


def same_address(first: str, second: str) -> bool:
    """Compare two addresses. Letter case matters in base58, and not in hex."""
    return first == second or (first.startswith("0x") and first.lower() == second.lower())


def is_http_url(url: str) -> bool:
    """Whether it begins with http:// or https://, and names a host and no impossible port."""
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def printable(text: str, limit: int = 500) -> str:
    """Make untrusted text one bounded line, with control and direction characters escaped."""
    if not (shown := text[:limit]).isprintable():
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown)
    return shown + ("…" if len(text) > limit else "")


def key_set(keys: Iterable[str] | None, setting: str) -> frozenset[str] | None:
    """Validate a setting's list of identities, since a typo would silently shut its owner out."""
    if keys is None:
        return None
    listed = frozenset([keys] if isinstance(keys, str) else keys)
    for key in listed:
        try:
            check_key(key)
        except (ValueError, TypeError):
            raise ConfigError(f"{setting}: {printable(str(key), 60)} is not a public key in base58") from None
    return listed


def _check_signature(text: str) -> str:
    _base58(text, 64, "a signature")
    return text


def _check_base64(text: str) -> str:
    try:
        base64.b64decode(text, validate=True)
    except ValueError:
        raise ValueError("should be base64, with padding") from None
    return text


def _matching(pattern: str, what: str) -> Callable[[str], str]:
    matches = re.compile(pattern).fullmatch

    def check(text: str) -> str:
        if not matches(text):
            raise ValueError(f"should be {what}")
        return text

    return check


Uuid = Annotated[
    StrictStr, AfterValidator(_matching(r"[0-9a-fA-F]{8}-(?:[0-9a-fA-F]{4}-){3}[0-9a-fA-F]{12}", "a UUID"))
]
ChainId = Annotated[
    StrictStr,
    AfterValidator(_matching(r"[-a-z0-9]{3,8}:[-_a-zA-Z0-9]{1,32}", "a CAIP-2 chain id like eip155:1")),
]
Capability = Annotated[
    StrictStr, AfterValidator(_matching(r"[-\w.:/]{1,64}", "1 to 64 letters, digits or any of - _ . : /"))
]
HexData = Annotated[
    StrictStr, AfterValidator(_matching(r"0x(?:[0-9a-fA-F]{2})*+", "hex: 0x and an even number of digits"))
]
Base64 = Annotated[StrictStr, AfterValidator(_check_base64)]
PublicKey = Annotated[StrictStr, AfterValidator(check_key)]
SolanaSignature = Annotated[StrictStr, AfterValidator(_check_signature)]
EvmAddress = Annotated[StrictStr, AfterValidator(check_evm_address)]
