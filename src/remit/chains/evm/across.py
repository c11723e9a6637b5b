"""Across's SpokePool as bytes: a deposit, the log that it leaves, and the hash under which it is filled."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from eth_abi.abi import encode
from eth_utils.crypto import keccak

from remit.chains.evm.abi import Function, unhex, words

_TERMS = ("uint256", "uint256", "uint256")
_TIMES = ("uint32", "uint32", "uint32")
DEPOSIT = Function("deposit", *["bytes32"] * 4, *_TERMS, "bytes32", *_TIMES, "bytes")
DEPOSIT_V3 = Function("depositV3", *["address"] * 4, *_TERMS, "address", *_TIMES, "bytes")
_RELAY = f"({'bytes32,' * 5}{'uint256,' * 4}uint32,uint32,bytes)"
FILL_RELAY = Function("fillRelay", _RELAY, "uint256", "bytes32")
FILL_STATUSES = Function("fillStatuses", "bytes32")
FILLED = 2
_DEPOSITED = (
    "bytes32,bytes32,uint256,uint256,uint256,uint256,uint32,uint32,uint32,bytes32,bytes32,bytes32,bytes"
)
DEPOSITED_TOPIC = "0x" + keccak(text=f"FundsDeposited({_DEPOSITED})").hex()
MAX_EXCLUSIVITY_PERIOD_S = 31_536_000
"""Up to this, a deposit's `exclusivity` counts from its block. Above, it is a Unix time."""

_BYTES = 4 + 13 * 32
_TAGS = re.compile(rb"(\x1d\xc0\xde..)?(\x73\xc0\xde)?", re.DOTALL)
"""After the arguments: an integrator's id, and the mark of Across's Swap API. No code reads them."""


class Deposit(NamedTuple):
    """The arguments of a deposit that has no message."""

    depositor: str
    recipient: str
    input_token: str
    output_token: str
    input_amount: int
    output_amount: int
    destination: int
    exclusive_relayer: str
    quoted_at: int
    fill_deadline: int
    exclusivity: int

    def encode(self, integrator_id: bytes = b"") -> bytes:
        # An address is encoded as its bytes32 is, so the two functions differ only in their selectors.
        tag = b"\x1d\xc0\xde" + integrator_id if integrator_id else b""
        return DEPOSIT.selector + DEPOSIT_V3.encode(*self, b"")[4:] + tag

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Account for every byte, or raise ValueError. An address with high bytes set is malformed."""
        if not (DEPOSIT.matches(data) or DEPOSIT_V3.matches(data)):
            raise ValueError(f"0x{data[:4].hex()} is not a deposit")
        if any(data[_BYTES - 32 : _BYTES]):
            raise ValueError("the deposit has a message")
        if not _TAGS.fullmatch(data[_BYTES:]):
            raise ValueError("the deposit has stray bytes")
        *arguments, _ = DEPOSIT_V3.decode(DEPOSIT_V3.selector + data[4:_BYTES])
        return cls(*arguments)


class Relay(NamedTuple):
    """A deposit as the destination knows it. Every field goes into its hash, addresses as whole words."""

    depositor: int
    recipient: int
    exclusive_relayer: int
    input_token: int
    output_token: int
    input_amount: int
    output_amount: int
    origin: int
    deposit_id: int
    fill_deadline: int
    exclusivity_deadline: int

    @classmethod
    def read(cls, log: Mapping[str, Any], origin: int) -> tuple[Self, int] | None:
        """The relay in a log, and its destination. None unless it tells of a deposit without a message."""
        topics, data = log["topics"], words(unhex(log["data"]))
        if len(topics) != 4 or topics[0] != DEPOSITED_TOPIC or len(data) != 11:
            return None
        destination, deposit_id, depositor = (int(topic, 16) for topic in topics[1:])
        sent, filled, amount_in, amount_out, _, deadline, exclusive_until, recipient, relayer, _, _ = data
        terms = (sent, filled, amount_in, amount_out, origin, deposit_id, deadline, exclusive_until)
        return cls(depositor, recipient, relayer, *terms), destination

    def struct(self) -> tuple[object, ...]:
        return (*(word.to_bytes(32) for word in self[:5]), *self[5:], b"")

    def hash(self, destination: int) -> bytes:
        return keccak(encode([_RELAY, "uint256"], [self.struct(), destination]))

    def is_of(self, deposit: Deposit) -> bool:
        named = (deposit.depositor, deposit.recipient, deposit.exclusive_relayer, *deposit[2:4])
        terms = (*(int(each, 16) for each in named), deposit.input_amount, deposit.output_amount)
        return self[:7] == terms and self.fill_deadline == deposit.fill_deadline
