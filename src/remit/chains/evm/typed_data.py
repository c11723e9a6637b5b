"""EIP-712 typed data, as far as structs without arrays or other structs in them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from eth_abi.abi import encode
from eth_utils.crypto import keccak

TypedData = dict[str, Any]
"""As `eth_signTypedData_v4` takes it: `types`, `primaryType`, `domain` and `message`."""
_FORMS = ("string", "bytes32", "uint256", "address")


def signing_bytes(data: TypedData) -> bytes:
    """The bytes whose Keccak-256 hash is signed."""
    parts = (("EIP712Domain", data["domain"]), (data["primaryType"], data["message"]))
    return b"\x19\x01" + b"".join(struct_hash(name, data["types"][name], values) for name, values in parts)


def struct_hash(name: str, fields: Sequence[Mapping[str, str]], values: Mapping[str, Any]) -> bytes:
    if others := [field["type"] for field in fields if field["type"] not in _FORMS]:
        raise ValueError(f"typed data with a field of the type {others[0]} is not supported")
    members = ",".join(f"{field['type']} {field['name']}" for field in fields)
    words = (_word(field["type"], values[field["name"]]) for field in fields)
    return keccak(_word("string", f"{name}({members})") + b"".join(words))


@lru_cache(maxsize=256)  # Domains, types and payers come again and again.
def _word(form: str, value: Any) -> bytes:
    if form == "string":
        return keccak(text=value)
    if form == "bytes32":
        return encode([form], [bytes.fromhex(value[2:])])
    return encode([form], [int(value) if form == "uint256" else value])
