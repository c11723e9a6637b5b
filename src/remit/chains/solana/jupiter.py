"""The exact-input route instructions of Jupiter's aggregator, version 2, as its IDL lays them out.

Their amounts come before the route plan, so they read the same whatever venues Jupiter adds. In version 1
the amounts follow the plan, and bytes appended to an instruction could pose as them: it is not decoded.
"""

import hashlib
import struct
from dataclasses import dataclass
from typing import Self

from solders.instruction import Instruction
from solders.pubkey import Pubkey

_ROUTE = hashlib.sha256(b"global:route_v2").digest()[:8]
_SHARED_ROUTE = hashlib.sha256(b"global:shared_accounts_route_v2").digest()[:8]
_TERMS = struct.Struct("<QQHHH")
_WHOLE_BPS = 10_000


@dataclass(frozen=True, slots=True)
class Route:
    instruction: Instruction
    authority: Pubkey
    source: Pubkey
    destinations: frozenset[Pubkey]
    """Where the output goes, by way of any other account of the user's that the route names for it."""
    source_mint: Pubkey
    destination_mint: Pubkey
    in_amount: int
    quoted_out_amount: int
    slippage_bps: int
    platform_fee_bps: int
    positive_slippage_bps: int

    @classmethod
    def read(cls, instruction: Instruction) -> Self | None:
        """Decode a route. Returns None for any other instruction, and for one that is cut short."""
        keys, data = [meta.pubkey for meta in instruction.accounts], instruction.data
        if len(data) < _terms_at(data) + _TERMS.size:
            return None
        if data.startswith(_ROUTE) and len(keys) >= 10:
            authority, source, destination, source_mint, destination_mint = keys[:5]
            # Anchor writes the program's own address for an optional account that is left out.
            destinations = {destination} if keys[7] == instruction.program_id else {destination, keys[7]}
        elif data.startswith(_SHARED_ROUTE) and len(keys) >= 12:
            _, authority, source, _, _, destination, source_mint, destination_mint = keys[:8]
            destinations = {destination}
        else:
            return None
        ends = authority, source, frozenset(destinations), source_mint, destination_mint
        return cls(instruction, *ends, *_TERMS.unpack_from(data, _terms_at(data)))

    @property
    def shared(self) -> bool:
        """Whether the output is measured in Jupiter's own account, one transfer before it arrives."""
        return self.instruction.data.startswith(_SHARED_ROUTE)

    @property
    def least_out(self) -> int:
        """The output below which the program fails. It measures that wherever the route plan ends."""
        return self.quoted_out_amount * max(_WHOLE_BPS - self.slippage_bps, 0) // _WHOLE_BPS

    def with_floor(self, least_out: int) -> Instruction:
        """The instruction with its slippage narrowed to keep a floor, which is at most its quoted output."""
        room_bps = (self.quoted_out_amount - least_out) * _WHOLE_BPS // self.quoted_out_amount
        data = bytearray(self.instruction.data)
        struct.pack_into("<H", data, _terms_at(data) + 16, min(room_bps, self.slippage_bps))
        return Instruction(self.instruction.program_id, bytes(data), self.instruction.accounts)


def _terms_at(data: bytes | bytearray) -> int:
    return 9 if data.startswith(_SHARED_ROUTE) else 8
