"""Between instructions and the message that is signed, legacy or version 0."""

import base64
import os
from collections.abc import Mapping, Sequence

from solders.address_lookup_table_account import AddressLookupTableAccount
from solders.hash import Hash
from solders.instruction import AccountMeta, Instruction
from solders.message import Message, MessageV0, from_bytes_versioned, to_bytes_versioned
from solders.pubkey import Pubkey
from solders.signature import Signature
from solders.transaction import VersionedTransaction

from remit.chains.solana.programs import readonly
from remit.protocol import ConfigError

AnyMessage = Message | MessageV0
Tables = Sequence[AddressLookupTableAccount]

MAX_TRANSACTION_BYTES = 1232
MAX_ACCOUNTS = 64


def compile_message(
    payer: Pubkey, instructions: Sequence[Instruction], tables: Tables, blockhash: Hash
) -> MessageV0:
    """Compile a message, made unique by a random unused key if there is room for one.

    The same payment twice under one blockhash would be the same bytes, which a cluster runs once. A random
    key that no instruction uses tells them apart. Unlike a memo, it costs no compute units.
    """
    marker = Instruction(instructions[0].program_id, b"", [readonly(Pubkey(os.urandom(32)))])
    marked = MessageV0.try_compile(payer, [*instructions, marker], tables, blockhash)
    message = MessageV0(
        marked.header, marked.account_keys, blockhash, marked.instructions[:-1], marked.address_table_lookups
    )
    if transaction_bytes(message) <= MAX_TRANSACTION_BYTES and len(accounts(message, tables)) <= MAX_ACCOUNTS:
        return message
    return MessageV0.try_compile(payer, instructions, tables, blockhash)


def parse_message(raw: bytes) -> AnyMessage:
    """Parse a message. Raises ValueError unless these bytes, all of them, are a well-formed one."""
    try:
        message = from_bytes_versioned(raw)
        blank = [Signature.default()] * message.header.num_required_signatures
        VersionedTransaction.populate(message, blank).sanitize()
    except Exception:  # solders raises several kinds, with no common base.
        raise ValueError("is malformed") from None
    if not isinstance(message, AnyMessage):
        raise ValueError("is neither legacy nor version 0")
    if to_bytes_versioned(message) != raw:
        raise ValueError("has bytes left over")
    return message


def checked_signature(signed: object, payload: bytes, signer: Pubkey) -> Signature:
    """What a Signer returned, if that is this key's signature of these bytes."""
    if (
        isinstance(signed, bytes)
        and len(signed) == 64
        and Signature.from_bytes(signed).verify(signer, payload)
    ):
        return Signature.from_bytes(signed)
    raise ConfigError(f"the signer did not return a signature by {signer}", code="bad_signer")


def signers(message: AnyMessage) -> list[Pubkey]:
    """Who must sign, the fee payer first."""
    return message.account_keys[: message.header.num_required_signatures]


def table_keys(message: AnyMessage) -> list[Pubkey]:
    lookups = message.address_table_lookups if isinstance(message, MessageV0) else []
    return [lookup.account_key for lookup in lookups]


def accounts(message: AnyMessage, tables: Tables) -> list[AccountMeta]:
    """Every account, in the order that instructions count them. LookupError if a table lacks an entry."""
    header, keys = message.header, message.account_keys
    signed = header.num_required_signatures
    writable_signed = signed - header.num_readonly_signed_accounts
    writable_unsigned = len(keys) - header.num_readonly_unsigned_accounts
    metas = [
        AccountMeta(key, n < signed, n < (writable_signed if n < signed else writable_unsigned))
        for n, key in enumerate(keys)
    ]
    entries = {table.key: table.addresses for table in tables}
    for is_writable in (True, False):
        for lookup in message.address_table_lookups if isinstance(message, MessageV0) else ():
            indexes = lookup.writable_indexes if is_writable else lookup.readonly_indexes
            metas += [AccountMeta(entries[lookup.account_key][n], False, is_writable) for n in indexes]
    return metas


def instructions(message: AnyMessage, tables: Tables) -> list[Instruction]:
    """What the message runs, with the rights that each account really has in it."""
    metas = accounts(message, tables)
    return [
        Instruction(metas[each.program_id_index].pubkey, each.data, [metas[n] for n in each.accounts])
        for each in message.instructions
    ]


def transaction_bytes(message: AnyMessage) -> int:
    return 1 + 64 * message.header.num_required_signatures + len(to_bytes_versioned(message))


def encode_message(message: AnyMessage) -> str:
    return base64.b64encode(to_bytes_versioned(message)).decode()


def encode_transaction(message: AnyMessage, signatures: Mapping[Pubkey, Signature]) -> str:
    """Encode a transaction in base64. A missing signature is left blank, which does for a simulation."""
    ordered = [signatures.get(key, Signature.default()) for key in signers(message)]
    return base64.b64encode(bytes(VersionedTransaction.populate(message, ordered))).decode()
