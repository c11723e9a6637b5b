"""Accounts and transactions as Solana's JSON-RPC writes them."""

import base64
from collections.abc import Callable
from typing import Any

import base58
from solders.account import Account
from solders.instruction import CompiledInstruction
from solders.message import MessageV0
from solders.pubkey import Pubkey
from solders.transaction import VersionedTransaction

from remit.chains.solana.accounts import Holding
from remit.chains.solana.programs import TOKEN, WRAPPED_SOL
from remit.devnet.solana.ledger import LandedTransaction
from remit.protocol import format_amount

Json = dict[str, Any]
Decimals = Callable[[Pubkey], int]


def binary(data: bytes, encoding: str) -> Any:
    if encoding in ("base58", "binary"):
        text = base58.b58encode(data).decode()
        return text if encoding == "binary" else [text, encoding]
    return [base64.b64encode(data).decode(), "base64"]


def amount(units: int, decimals: int) -> Json:
    shown = format_amount(units, decimals)
    return {"amount": str(units), "decimals": decimals, "uiAmount": float(shown), "uiAmountString": shown}


def account(value: Account | None, options: Json, decimals: Decimals) -> Json | None:
    if value is None or not value.lamports:
        return None
    data, encoding = value.data, options.get("encoding") or "base64"
    part = options.get("dataSlice") or {"offset": 0, "length": len(data)}
    shown = binary(data[part["offset"] :][: part["length"]], encoding)
    if encoding == "jsonParsed" and (holding := Holding.read(value)):
        info = {
            "isNative": holding.mint == WRAPPED_SOL,
            "mint": str(holding.mint),
            "owner": str(holding.owner),
            "state": "frozen" if holding.frozen else "initialized",
            "tokenAmount": amount(holding.amount, decimals(holding.mint)),
        }
        if holding.delegate:
            delegated = amount(holding.delegated, decimals(holding.mint))
            info |= {"delegate": str(holding.delegate), "delegatedAmount": delegated}
        if holding.close_authority:
            info["closeAuthority"] = str(holding.close_authority)
        program = "spl-token" if value.owner == TOKEN else "spl-token-2022"
        shown = {"program": program, "parsed": {"type": "account", "info": info}, "space": len(data)}
    return {
        "lamports": value.lamports,
        "data": shown,
        "owner": str(value.owner),
        "executable": value.executable,
        "rentEpoch": value.rent_epoch,
        "space": len(data),
    }


def status(error: Any) -> Json:
    return {"err": error, "status": {"Err": error} if error else {"Ok": None}}


def transaction(entry: LandedTransaction, encoding: str, decimals: Decimals) -> Json:
    signed = entry.transaction
    looked_up = entry.accounts[len(signed.message.account_keys) :]
    meta = {
        **status(entry.error),
        "fee": entry.meta.fee(),
        "preBalances": [each.lamports if each else 0 for each in entry.before],
        "postBalances": [each.lamports if each else 0 for each in entry.after],
        "preTokenBalances": _token_balances(entry.before, decimals),
        "postTokenBalances": _token_balances(entry.after, decimals),
        "innerInstructions": [
            {"index": n, "instructions": [_instruction(i.instruction(), i.stack_height()) for i in inner]}
            for n, inner in enumerate(entry.meta.inner_instructions())
            if inner
        ],
        "logMessages": entry.meta.logs(),
        "rewards": [],
        "loadedAddresses": {
            "writable": [str(each.pubkey) for each in looked_up if each.is_writable],
            "readonly": [str(each.pubkey) for each in looked_up if not each.is_writable],
        },
        "computeUnitsConsumed": entry.meta.compute_units_consumed(),
    }
    return {
        "slot": entry.slot,
        "blockTime": entry.time,
        "version": 0 if isinstance(signed.message, MessageV0) else "legacy",
        "transaction": _spelt_out(signed) if encoding == "json" else binary(bytes(signed), encoding),
        "meta": meta,
    }


def _token_balances(accounts: list[Account | None], decimals: Decimals) -> list[Json]:
    return [
        {
            "accountIndex": index,
            "mint": str(holding.mint),
            "owner": str(holding.owner),
            "programId": str(each.owner),
            "uiTokenAmount": amount(holding.amount, decimals(holding.mint)),
        }
        for index, each in enumerate(accounts)
        if each and (holding := Holding.read(each))
    ]


def _instruction(instruction: CompiledInstruction, stack_height: int | None = None) -> Json:
    return {
        "programIdIndex": instruction.program_id_index,
        "accounts": list(instruction.accounts),
        "data": binary(instruction.data, "binary"),
        "stackHeight": stack_height,
    }


def _spelt_out(signed: VersionedTransaction) -> Json:
    message, header = signed.message, signed.message.header
    shown: Json = {
        "header": {
            "numRequiredSignatures": header.num_required_signatures,
            "numReadonlySignedAccounts": header.num_readonly_signed_accounts,
            "numReadonlyUnsignedAccounts": header.num_readonly_unsigned_accounts,
        },
        "accountKeys": [*map(str, message.account_keys)],
        "recentBlockhash": str(message.recent_blockhash),
        "instructions": [*map(_instruction, message.instructions)],
    }
    if isinstance(message, MessageV0):
        shown["addressTableLookups"] = [
            {
                "accountKey": str(lookup.account_key),
                "writableIndexes": list(lookup.writable_indexes),
                "readonlyIndexes": list(lookup.readonly_indexes),
            }
            for lookup in message.address_table_lookups
        ]
    return {"signatures": [*map(str, signed.signatures)], "message": shown}
