"""The standard programs, and the instructions that agents build for them."""

import struct

from solders import compute_budget, system_program
from solders.instruction import AccountMeta, Instruction
from solders.pubkey import Pubkey

SYSTEM = system_program.ID
COMPUTE_BUDGET = compute_budget.ID
TOKEN = Pubkey.from_string("TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA")
TOKEN_2022 = Pubkey.from_string("TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb")
ASSOCIATED_TOKEN = Pubkey.from_string("ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL")
MEMO = Pubkey.from_string("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr")
LOOKUP_TABLE = Pubkey.from_string("AddressLookupTab1e1111111111111111111111111")
WRAPPED_SOL = Pubkey.from_string("So11111111111111111111111111111111111111112")
"""The mint whose token accounts hold SOL itself, so that pools can treat it as a token."""

TOKEN_PROGRAMS = frozenset({TOKEN, TOKEN_2022})
STANDARD_PROGRAMS = TOKEN_PROGRAMS | {SYSTEM, COMPUTE_BUDGET, ASSOCIATED_TOKEN, MEMO}
LOADERS = frozenset(
    Pubkey.from_string(name.ljust(43, "1"))
    for name in ("BPFLoader", "BPFLoader2", "BPFLoaderUpgradeab1e", "LoaderV4", "NativeLoader")
)
"""The owners of programs."""

MAX_AMOUNT = 2**64 - 1
MAX_COMPUTE_UNITS = 1_400_000
SIGNATURE_LAMPORTS = 5000


def writable(key: Pubkey, *, signer: bool = False) -> AccountMeta:
    return AccountMeta(key, signer, True)


def readonly(key: Pubkey, *, signer: bool = False) -> AccountMeta:
    return AccountMeta(key, signer, False)


def associated(owner: Pubkey, mint: Pubkey, program: Pubkey) -> Pubkey:
    """The token account in which an owner keeps a mint, by convention."""
    return Pubkey.find_program_address([bytes(owner), bytes(program), bytes(mint)], ASSOCIATED_TOKEN)[0]


def open_associated(payer: Pubkey, owner: Pubkey, mint: Pubkey, program: Pubkey) -> Instruction:
    """Build CreateIdempotent, which does nothing and costs no rent if the account exists by then."""
    account = writable(associated(owner, mint, program))
    keys = [writable(payer, signer=True), account, *map(readonly, (owner, mint, SYSTEM, program))]
    return Instruction(ASSOCIATED_TOKEN, b"\x01", keys)


def transfer_sol(sender: Pubkey, receiver: Pubkey, lamports: int) -> Instruction:
    return system_program.transfer({"from_pubkey": sender, "to_pubkey": receiver, "lamports": lamports})


def transfer_checked(
    sender: Pubkey, receiver: Pubkey, amount: int, mint: Pubkey, decimals: int, program: Pubkey
) -> Instruction:
    """Build TransferChecked, from one owner's associated account to another's."""
    source, destination = (writable(associated(owner, mint, program)) for owner in (sender, receiver))
    keys = [source, readonly(mint), destination, readonly(sender, signer=True)]
    return Instruction(program, struct.pack("<BQB", 12, amount, decimals), keys)


def priority_lamports(units: int, price_micro_lamports: int) -> int:
    return -(-units * price_micro_lamports // 10**6)
