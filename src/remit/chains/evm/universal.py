"""The commands of Uniswap's Universal Router, for agents to write and the wallet to read."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from remit.chains.evm.abi import Function

EXECUTE = Function("execute", "bytes", "bytes[]")
EXECUTE_BY = Function("execute", "bytes", "bytes[]", "uint256")

ALLOW_REVERT = 0x80
# As an amount: all that the router holds. And in V4: all that is owed to the pools, or by them.
ROUTER_BALANCE = 2**255
OPEN_DELTA = 0


class Command(IntEnum):
    """The commands that a swap of an exact input can need."""

    V3_SWAP_EXACT_IN = 0x00
    PERMIT2_TRANSFER_FROM = 0x02
    SWEEP = 0x04
    V2_SWAP_EXACT_IN = 0x08
    WRAP_ETH = 0x0B
    UNWRAP_WETH = 0x0C
    V4_SWAP = 0x10


class Action(IntEnum):
    """The same for the actions inside V4_SWAP."""

    SWAP_EXACT_IN_SINGLE = 0x06
    SWAP_EXACT_IN = 0x07
    SETTLE = 0x0B
    SETTLE_ALL = 0x0C
    TAKE = 0x0E
    TAKE_ALL = 0x0F


POOL_KEY = "(address,address,uint24,int24,address)"
_PATH_KEYS = "(address,uint24,int24,address,bytes)[]"

# By name, since a command and an action can share a number.
_FIELDS = {
    "V3_SWAP_EXACT_IN": ("address", "uint256", "uint256", "bytes", "bool"),
    "V2_SWAP_EXACT_IN": ("address", "uint256", "uint256", "address[]", "bool"),
    "PERMIT2_TRANSFER_FROM": ("address", "address", "uint160"),
    "SWEEP": ("address", "address", "uint160"),
    "WRAP_ETH": ("address", "uint256"),
    "UNWRAP_WETH": ("address", "uint256"),
    "V4_SWAP": ("bytes", "bytes[]"),
    "SWAP_EXACT_IN_SINGLE": (POOL_KEY, "bool", "uint128", "uint128", "bytes"),
    "SWAP_EXACT_IN": ("address", _PATH_KEYS, "uint128", "uint128"),
    "SETTLE": ("address", "uint256", "bool"),
    "SETTLE_ALL": ("address", "uint256"),
    "TAKE": ("address", "address", "uint256"),
    "TAKE_ALL": ("address", "uint256"),
}
_STRUCTS = ("SWAP_EXACT_IN_SINGLE", "SWAP_EXACT_IN")
# From version 2.1.1 on, a swap also carries the least price of each hop: its position, type and empty value.
_HOP_PRICES: dict[str, tuple[int, str, object]] = {
    "V3_SWAP_EXACT_IN": (5, "uint256[]", ()),
    "V2_SWAP_EXACT_IN": (5, "uint256[]", ()),
    "SWAP_EXACT_IN_SINGLE": (4, "uint256", 0),
    "SWAP_EXACT_IN": (2, "uint256[]", ()),
}


class Encoding:
    """How one version of the router lays out the inputs of commands and actions.

    Callers see the fields of version 2.0. Hop prices can only make a swap revert, so they are left out.
    """

    def __init__(self, version: str | None) -> None:
        self._hop_prices = {} if version == "2.0" else _HOP_PRICES

    def encode(self, step: Command | Action, *fields: object) -> bytes:
        values = list(fields)
        if extra := self._hop_prices.get(step.name):
            values.insert(extra[0], extra[2])
        return self._layout(step).encode(*([values] if step.name in _STRUCTS else values))[4:]

    def decode(self, step: Command | Action, data: bytes) -> list[Any]:
        """The fields, or ValueError for anything but their canonical encoding."""
        layout = self._layout(step)
        decoded = layout.decode(layout.selector + data)
        values = list(decoded[0] if step.name in _STRUCTS else decoded)
        if extra := self._hop_prices.get(step.name):
            del values[extra[0]]
        return values

    def pack(self, steps: Sequence[Sequence[Any]]) -> tuple[bytes, list[bytes]]:
        """Commands or actions, each followed by its fields, as the two arguments that carry them."""
        return bytes(step[0] for step in steps), [self.encode(*step) for step in steps]

    def _layout(self, step: Command | Action) -> Function:
        types = list(_FIELDS[step.name])
        if extra := self._hop_prices.get(step.name):
            types.insert(extra[0], extra[1])
        return Function(step.name, *([f"({','.join(types)})"] if step.name in _STRUCTS else types))
