"""The only instructions that the wallet understands. Any other is refused here, by name if it has one."""

import struct
from dataclasses import dataclass

from solders.instruction import Instruction
from solders.pubkey import Pubkey

from remit.chains.solana import SolanaChain, programs
from remit.chains.solana.jupiter import Route
from remit.wallet.refusals import RefusalCode, Refused


@dataclass(frozen=True, slots=True)
class Move:
    """A transfer of SOL, by the System program, or of a token. `mint` is known if the transfer names it."""

    program: Pubkey
    source: Pubkey
    destination: Pubkey
    amount: int
    authorities: list[Pubkey]
    """The one who signs for it, and any accounts that follow: the members of a multisig, or a hook's."""
    mint: Pubkey | None = None


@dataclass(frozen=True, slots=True)
class Open:
    payer: Pubkey
    account: Pubkey
    owner: Pubkey


@dataclass(frozen=True, slots=True)
class Close:
    account: Pubkey
    refund_to: Pubkey


@dataclass(frozen=True, slots=True)
class Sync:
    """Counts the SOL in a wrapped-SOL account as its tokens."""

    account: Pubkey


@dataclass(frozen=True, slots=True)
class Budget:
    setting: int
    value: int


@dataclass(frozen=True, slots=True)
class Memo:
    pass


@dataclass(frozen=True, slots=True)
class Trusted:
    name: str


DecodedInstruction = Move | Open | Close | Sync | Budget | Memo | Route | Trusted

UNIT_LIMIT, UNIT_PRICE = 2, 3

_BUDGET_BYTES = {1: 4, UNIT_LIMIT: 4, UNIT_PRICE: 8, 4: 4}  # 1 is the heap's size, 4 that of loaded data.
_SYSTEM_NAMES = {0: "CreateAccount", 1: "Assign", 8: "Allocate", 10: "AssignWithSeed", 11: "TransferWithSeed"}
_TOKEN_NAMES = {4: "Approve", 5: "Revoke", 6: "SetAuthority", 7: "MintTo", 8: "Burn", 13: "ApproveChecked"}


def read_step(instruction: Instruction, chain: SolanaChain) -> DecodedInstruction:
    program, data = instruction.program_id, instruction.data
    keys = [meta.pubkey for meta in instruction.accounts]
    if program == programs.SYSTEM:
        return _system(data, keys)
    if program in programs.TOKEN_PROGRAMS:
        return _token(program, data, keys)
    if program == programs.ASSOCIATED_TOKEN:
        if data not in (b"", b"\x00", b"\x01") or len(keys) < 6:
            raise _forbidden("associated-account", None)
        return Open(*keys[:3])
    if program == programs.COMPUTE_BUDGET:
        if not data or _BUDGET_BYTES.get(data[0]) != len(data) - 1:
            raise _forbidden("compute-budget", None)
        return Budget(data[0], int.from_bytes(data[1:], "little"))
    if program == programs.MEMO:
        return Memo()
    for name, address in chain.trusted.items():
        if address == str(program):
            return Trusted(name)
    if router := chain.named("jupiter").get(str(program)):
        if route := Route.read(instruction):
            return route
        why = f"the call to {router} is neither route_v2 nor shared_accounts_route_v2"
        raise Refused(RefusalCode.UNDECODABLE, why)
    raise Refused(
        RefusalCode.UNKNOWN_TARGET, f"it calls {program}, which is not a router or a trusted program"
    )


def _system(data: bytes, keys: list[Pubkey]) -> DecodedInstruction:
    kind = int.from_bytes(data[:4], "little")
    if kind == 4:
        why = "it uses a durable nonce, so it could be held back and sent at any later time"
        raise Refused(RefusalCode.DURABLE_NONCE, why)
    if kind != 2 or len(data) != 12 or len(keys) < 2:
        raise _forbidden("System", _SYSTEM_NAMES.get(kind))
    return Move(programs.SYSTEM, keys[0], keys[1], struct.unpack_from("<Q", data, 4)[0], keys[:1])


def _token(program: Pubkey, data: bytes, keys: list[Pubkey]) -> DecodedInstruction:
    match [*data], keys:
        case [3, *amount], [source, destination, *signing] if len(amount) == 8 and signing:
            return Move(program, source, destination, int.from_bytes(amount, "little"), signing)
        case [12, *amount, _], [source, mint, destination, *signing] if len(amount) == 8 and signing:
            return Move(program, source, destination, int.from_bytes(amount, "little"), signing, mint)
        case [26, 1, *rest], [source, mint, destination, *signing] if len(rest) == 17 and signing:
            # TransferCheckedWithFee, which fails unless the fee that it states is the mint's own.
            return Move(program, source, destination, int.from_bytes(rest[:8], "little"), signing, mint)
        case [9], [account, refund_to, _]:
            return Close(account, refund_to)
        case [17], [account, *_]:
            return Sync(account)
    raise _forbidden("token", _TOKEN_NAMES.get(data[0]) if data else None)


def _forbidden(program: str, name: str | None) -> Refused:
    if name:
        return Refused(RefusalCode.FORBIDDEN_CALL, f"it holds the {program} instruction {name}")
    return Refused(RefusalCode.FORBIDDEN_CALL, f"it holds a {program} instruction that no payment needs")
