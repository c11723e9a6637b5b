"""From a response to the one message that would be signed: its size, its payer and its other signers."""

import base64
from dataclasses import dataclass, replace

from solders.hash import Hash
from solders.instruction import Instruction
from solders.message import to_bytes_versioned
from solders.pubkey import Pubkey
from solders.signature import Signature

from remit.chains.solana import messages
from remit.chains.solana.messages import MAX_ACCOUNTS, MAX_TRANSACTION_BYTES, AnyMessage, Tables
from remit.protocol import SolTx
from remit.wallet.refusals import RefusalCode, Refused

_MAX_TABLES = 16


@dataclass(frozen=True, slots=True)
class Envelope:
    """The message that would be signed, with its instructions and other signatures."""

    message: AnyMessage
    signatures: dict[Pubkey, Signature]
    """Those of the other signers, verified."""
    instructions: list[Instruction]
    """Read back from the message, so that what is checked is what is signed."""
    written: list[Pubkey]
    fixed: bool
    """Whether the message came with the response, so that nothing can be added to it."""


@dataclass(frozen=True, slots=True)
class Draft:
    """A response's transaction, checked for size before a node is asked about it."""

    tx: SolTx
    user: Pubkey
    instructions: list[Instruction]
    message: AnyMessage | None
    keys: list[Pubkey]
    table_keys: list[Pubkey]

    @classmethod
    def read(cls, tx: SolTx, user: Pubkey) -> "Draft":
        at_least = sum(3 + len(each.keys) + len(each.data) // 4 * 3 - 2 for each in tx.instructions)
        _check_size(max(at_least, len(tx.message or "") // 4 * 3), "at least ")
        instructions = [instruction.to_solders() for instruction in tx.instructions]
        named = (key for each in instructions for key in (each.program_id, *_keys(each)))
        if len(keys := list(dict.fromkeys([user, *named]))) > MAX_ACCOUNTS:
            raise Refused(RefusalCode.TOO_LARGE, f"it names {len(keys)} accounts, and {MAX_ACCOUNTS} may be")
        message = None if tx.message is None else _parse(tx.message)
        tables = messages.table_keys(message) if message else map(Pubkey.from_string, tx.lookup_tables or ())
        if len(table_keys := list(dict.fromkeys(tables))) > _MAX_TABLES:
            raise Refused(RefusalCode.TOO_LARGE, f"it names more than {_MAX_TABLES} lookup tables")
        return cls(tx, user, instructions, message, keys, table_keys)

    def adding(self, index: int, instruction: Instruction) -> "Draft":
        earlier, later = self.instructions[:index], self.instructions[index:]
        return replace(self, instructions=[*earlier, instruction, *later])

    def seal(self, tables: Tables, blockhash: Hash) -> Envelope:
        """Check the counterparty's message if there is one, and otherwise compile one."""
        if missing := set(self.table_keys) - {table.key for table in tables}:
            why = f"{min(map(str, missing))} is not a finalised, active lookup table"
            raise Refused(RefusalCode.UNDECODABLE, why)
        message = self.message or messages.compile_message(self.user, self.instructions, tables, blockhash)
        _check_size(messages.transaction_bytes(message))
        try:
            accounts = messages.accounts(message, tables)
        except LookupError:
            raise Refused(RefusalCode.UNDECODABLE, "the message reads past a lookup table's end") from None
        if len({meta.pubkey for meta in accounts}) < len(accounts):
            raise Refused(RefusalCode.UNDECODABLE, "the message lists an account twice")
        instructions = messages.instructions(message, tables)
        if [*map(_comparable, instructions)] != [*map(_comparable, self.instructions)]:
            raise Refused(RefusalCode.MESSAGE_MISMATCH, "the message does not hold the listed instructions")
        if (payer := accounts[0].pubkey) != self.user:
            # The first signature is the transaction's name, by which the wallet finds it again.
            raise Refused(RefusalCode.WRONG_ACCOUNT, f"the fee payer is {payer}, and must be this wallet")
        written = [meta.pubkey for meta in accounts if meta.is_writable and meta.pubkey in self.keys]
        return Envelope(message, self._signatures(message), instructions, written, self.message is not None)

    def _signatures(self, message: AnyMessage) -> dict[Pubkey, Signature]:
        given = {each.pubkey: each.signature for each in self.tx.signatures or ()}
        signed, found = to_bytes_versioned(message), {}
        for key in messages.signers(message)[1:]:
            if str(key) not in given:
                raise Refused(RefusalCode.BAD_SIGNATURE, f"{key} must sign too, and has not")
            found[key] = Signature.from_string(given[str(key)])
            if not found[key].verify(key, signed):
                raise Refused(RefusalCode.BAD_SIGNATURE, f"the signature of {key} is not for this message")
        return found


def _parse(text: str) -> AnyMessage:
    try:
        return messages.parse_message(base64.b64decode(text))
    except ValueError as error:
        raise Refused(RefusalCode.UNDECODABLE, f"the message {error}") from None


def _check_size(size: int, about: str = "") -> None:
    if size > MAX_TRANSACTION_BYTES:
        why = f"the transaction takes {about}{size} bytes, and {MAX_TRANSACTION_BYTES} fit in a packet"
        raise Refused(RefusalCode.TOO_LARGE, why)


def _keys(instruction: Instruction) -> list[Pubkey]:
    return [meta.pubkey for meta in instruction.accounts]


def _comparable(instruction: Instruction) -> object:
    """An instruction without its accounts' rights, which a message merges across instructions."""
    return instruction.program_id, _keys(instruction), instruction.data
