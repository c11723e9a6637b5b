"""What the standard programs keep in their accounts: mints, token accounts and lookup tables."""

import struct
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

from solders.account import Account
from solders.address_lookup_table_account import AddressLookupTableAccount
from solders.instruction import Instruction
from solders.pubkey import Pubkey

from remit.chains.config import Token
from remit.chains.solana import programs
from remit.chains.solana.programs import LOOKUP_TABLE, TOKEN, TOKEN_2022, TOKEN_PROGRAMS, WRAPPED_SOL
from remit.protocol import NATIVE

_MINT_BYTES, _HOLDING_BYTES, _MULTISIG_BYTES, _TABLE_HEADER_BYTES = 82, 165, 355, 56
MAX_TABLE_BYTES = _TABLE_HEADER_BYTES + 256 * 32


class Extension(IntEnum):
    """The Token-2022 extensions that bear on a payment."""

    TRANSFER_FEE = 1
    WITHHELD_FEES = 2
    INTEREST = 10
    PERMANENT_DELEGATE = 12
    TRANSFER_HOOK = 14
    SCALED_AMOUNT = 25
    PAUSABLE = 26


def _extensions(account: Account, size: int, kind: int) -> dict[int, bytes] | None:
    """The extensions of a mint (kind 1) or a token account (kind 2), or None if it is no such thing."""
    data = account.data
    if account.owner in TOKEN_PROGRAMS and len(data) == size:
        return {}
    if account.owner != TOKEN_2022 or len(data) == _MULTISIG_BYTES or data[165:166] != bytes([kind]):
        return None
    found, at = {}, _HOLDING_BYTES + 1
    while at + 4 <= len(data):
        number, length = struct.unpack_from("<HH", data, at)
        if number == 0:
            break
        found[number] = data[at + 4 : at + 4 + length]
        at += 4 + length
    return found


def _optional_key(data: bytes, at: int) -> Pubkey | None:
    return Pubkey(data[at + 4 : at + 36]) if data[at] else None


@dataclass(frozen=True, slots=True)
class Holding:
    """A token account. Two are equal if they differ at most in what they hold."""

    mint: Pubkey
    owner: Pubkey
    amount: int = field(compare=False)
    delegate: Pubkey | None
    delegated: int
    frozen: bool
    close_authority: Pubkey | None
    extensions: dict[int, bytes]

    @classmethod
    def read(cls, account: Account | None) -> Self | None:
        if account is None or (extensions := _extensions(account, _HOLDING_BYTES, 2)) is None:
            return None
        data = account.data
        if data[108] == 0:  # Allocated, and not yet initialised.
            return None
        extensions.pop(Extension.WITHHELD_FEES, None)
        return cls(
            mint=Pubkey(data[:32]),
            owner=Pubkey(data[32:64]),
            amount=int.from_bytes(data[64:72], "little"),
            delegate=_optional_key(data, 72),
            delegated=int.from_bytes(data[121:129], "little"),
            frozen=data[108] == 2,
            close_authority=_optional_key(data, 129),
            extensions=extensions,
        )


@dataclass(frozen=True, slots=True)
class Asset:
    """A listed token as the chain has it. For SOL, `mint` and `program` are those of its wrapped form."""

    token: Token
    mint: Pubkey = WRAPPED_SOL
    program: Pubkey = TOKEN
    decimals: int = 9
    extensions: dict[int, bytes] = field(default_factory=dict)
    epoch: int = 0

    @classmethod
    def read(cls, token: Token, account: Account | None, epoch: int) -> Self | None:
        """Read a token's mint. Returns None if the account is not one."""
        if account is None or (extensions := _extensions(account, _MINT_BYTES, 1)) is None:
            return None
        decimals, initialised = account.data[44:46]
        mint = Pubkey.from_string(token.address)
        return cls(token, mint, account.owner, decimals, extensions, epoch) if initialised else None

    @property
    def native(self) -> bool:
        return self.token.address == NATIVE

    @property
    def wrapped(self) -> bool:
        """Whether this is wrapped SOL, listed as a token of its own."""
        return self.mint == WRAPPED_SOL and not self.native

    @property
    def permanent_delegate(self) -> Pubkey | None:
        return self._extension_key(Extension.PERMANENT_DELEGATE, 0)

    @property
    def transfer_hook(self) -> Pubkey | None:
        return self._extension_key(Extension.TRANSFER_HOOK, 32)

    def less_fee(self, amount: int) -> int:
        """The least that arrives of an amount sent now, which may land in the next epoch."""
        if (config := self.extensions.get(Extension.TRANSFER_FEE)) is None:
            return amount
        older, newer = (struct.unpack_from("<QQH", config, at) for at in (72, 90))
        rates = (newer if epoch >= newer[0] else older for epoch in (self.epoch, self.epoch + 1))
        fee: int = max(min(-(-amount * bps // 10_000), most) for _, most, bps in rates)
        return amount - fee

    def plus_fee(self, arriving: int) -> int:
        """The least to send so that this much arrives, or more than any account holds if nothing would do."""
        low, high = arriving, programs.MAX_AMOUNT + 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self.less_fee(middle) < arriving else (low, middle)
        return low

    def associated(self, owner: Pubkey) -> Pubkey:
        return programs.associated(owner, self.mint, self.program)

    def home(self, owner: Pubkey) -> Pubkey:
        """The account in which an owner keeps it."""
        return owner if self.native else self.associated(owner)

    def balance(self, owner: Pubkey, home: Account | None) -> int:
        if self.native:
            return home.lamports if home else 0
        holding = Holding.read(home)
        return holding.amount if holding and holding.owner == owner else 0

    def open(self, owner: Pubkey, *, payer: Pubkey) -> list[Instruction]:
        """The instructions that open an owner's account for this asset, if it needs one."""
        return [] if self.native else [programs.open_associated(payer, owner, self.mint, self.program)]

    def transfer(self, sender: Pubkey, receiver: Pubkey, amount: int) -> Instruction:
        if self.native:
            return programs.transfer_sol(sender, receiver, amount)
        return programs.transfer_checked(sender, receiver, amount, self.mint, self.decimals, self.program)

    def _extension_key(self, extension: Extension, at: int) -> Pubkey | None:
        key = self.extensions.get(extension, b"")[at : at + 32]
        return Pubkey(key) if any(key) else None


def read_table(key: Pubkey, account: Account | None) -> AddressLookupTableAccount | None:
    """Read a lookup table, or None if it is being closed. Its entries never change once added."""
    active = struct.pack("<IQ", 1, 2**64 - 1)
    if account is None or account.owner != LOOKUP_TABLE or not (data := account.data).startswith(active):
        return None
    entries = [Pubkey(data[at : at + 32]) for at in range(_TABLE_HEADER_BYTES, len(data), 32)]
    return AddressLookupTableAccount(key, entries)
