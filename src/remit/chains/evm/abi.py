"""Contract calls as bytes, and the functions of tokens."""

import re
from dataclasses import dataclass
from typing import Any

from eth_abi.abi import decode, encode
from eth_abi.exceptions import DecodingError
from eth_utils.crypto import keccak

from remit.chains.rpc import RpcError, RpcUnavailable

ZERO_ADDRESS = "0x" + "00" * 20
TRANSFER_TOPIC = "0x" + keccak(b"Transfer(address,address,uint256)").hex()
WITHDRAWAL_TOPIC = "0x" + keccak(b"Withdrawal(address,uint256)").hex()

_HEX = re.compile(r"0x([0-9a-fA-F]{2})*")


@dataclass(frozen=True, slots=True)
class Call:
    """What a transaction does, apart from its nonce and fees."""

    sender: str
    to: str
    data: bytes = b""
    value: int = 0

    def to_rpc(self) -> dict[str, str]:
        return {"from": self.sender, "to": self.to, "data": "0x" + self.data.hex(), "value": hex(self.value)}


class Function:
    """A contract's function: `Function("transfer", "address", "uint256")`."""

    def __init__(self, name: str, *types: str) -> None:
        self.name = name
        self.types = types
        self.selector = keccak(text=f"{name}({','.join(types)})")[:4]

    def matches(self, data: bytes) -> bool:
        return data[:4] == self.selector

    def encode(self, *arguments: object) -> bytes:
        return self.selector + encode(self.types, arguments)

    def decode(self, data: bytes) -> tuple[Any, ...]:
        """The arguments, or ValueError. Only the canonical encoding passes: it has just one reading."""
        try:
            arguments = decode(self.types, data[4:])
        except (DecodingError, OverflowError):
            raise ValueError(f"the arguments of {self.name} are malformed") from None
        if self.encode(*arguments) != data:
            raise ValueError(f"the call of {self.name} has stray bytes, or an unusual encoding")
        return arguments

    def eth_call(self, to: str, *arguments: object) -> tuple[str, list[Any]]:
        """The JSON-RPC call that reads this function at the newest block."""
        return "eth_call", [{"to": to, "data": "0x" + self.encode(*arguments).hex()}, "latest"]


def unhex(text: str) -> bytes:
    return bytes.fromhex(text[2:])


def words(data: bytes) -> list[int]:
    return [int.from_bytes(data[at : at + 32]) for at in range(0, len(data), 32)]


def returned(reply: object) -> list[int]:
    """The words that an eth_call returned: none if it reverted or met no code. A node's fault is raised."""
    if isinstance(reply, RpcError):
        if reply.is_revert:
            return []
        raise reply
    if not isinstance(reply, str) or not _HEX.fullmatch(reply):
        raise RpcUnavailable("the node's answer to eth_call is not hex")
    return words(unhex(reply))


BALANCE_OF = Function("balanceOf", "address")
DECIMALS = Function("decimals")
APPROVE = Function("approve", "address", "uint256")
PERMIT2_APPROVE = Function("approve", "address", "address", "uint160", "uint48")
TRANSFER = Function("transfer", "address", "uint256")
DEPOSIT = Function("deposit")
WITHDRAW = Function("withdraw", "uint256")
ERROR = Function("Error", "string")
