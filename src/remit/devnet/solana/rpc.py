"""Solana's JSON-RPC methods over a SolanaLedger. Every commitment sees the latest accounts."""

import base64
from collections.abc import Callable
from functools import partial
from typing import Any

import base58
from solders.hash import Hash
from solders.pubkey import Pubkey
from solders.signature import Signature
from solders.transaction import VersionedTransaction

from remit.chains.rpc import RpcError
from remit.chains.solana import messages
from remit.chains.solana.accounts import Holding
from remit.chains.solana.programs import SIGNATURE_LAMPORTS, TOKEN_PROGRAMS
from remit.devnet.solana import shapes
from remit.devnet.solana.ledger import (
    BLOCKHASH_LIFE_BLOCKS,
    GENESIS,
    SLOTS_PER_EPOCH,
    LandedTransaction,
    Simulation,
    SolanaLedger,
)
from remit.devnet.solana.shapes import Json

_STATUS_CACHE_SLOTS = 300
_key = Pubkey.from_string


class SolanaRpc:
    """Implements the methods. Each takes its positional parameters, then its configuration object."""

    def __init__(self, ledger: SolanaLedger, airdrop: Callable[[Pubkey, int], Signature]) -> None:
        self.losing = False
        self._ledger = ledger
        self._airdrop = airdrop

    def methods(self) -> dict[str, Callable[..., Any]]:
        ledger = self._ledger
        table: dict[str, tuple[int, Callable[..., Any]]] = {
            "getAccountInfo": (1, lambda key, o: self._at(o, self._account(key, o))),
            "getBalance": (1, lambda key, o: self._at(o, ledger.svm.get_balance(_key(key)) or 0)),
            "getBlockHeight": (0, lambda o: ledger.height_at(_commitment(o))),
            "getEpochInfo": (0, self._epoch_info),
            "getFeeForMessage": (1, self._fee_for_message),
            "getFirstAvailableBlock": (0, lambda _: ledger.first_slot),
            "getGenesisHash": (0, lambda _: str(GENESIS)),
            "getHealth": (0, lambda _: "ok"),
            "getLatestBlockhash": (0, lambda o: self._at(o, self._blockhash(o))),
            "getMinimumBalanceForRentExemption": (
                1,
                lambda n, _: ledger.svm.minimum_balance_for_rent_exemption(n),
            ),
            "getMultipleAccounts": (1, self._accounts),
            "getRecentPrioritizationFees": (
                1,
                lambda *_: [{"slot": ledger.slot_at(), "prioritizationFee": 0}],
            ),
            "getSignatureStatuses": (1, self._statuses),
            "getSignaturesForAddress": (1, self._signatures_for_address),
            "getSlot": (0, lambda o: ledger.slot_at(_commitment(o))),
            "getTokenAccountBalance": (1, self._token_balance),
            "getTokenAccountsByOwner": (2, self._token_accounts),
            "getTransaction": (1, self._transaction),
            "getVersion": (0, lambda _: {"solana-core": "3.0.0", "feature-set": 0}),
            "isBlockhashValid": (1, lambda text, o: self._at(o, ledger.is_recent(Hash.from_string(text)))),
            "requestAirdrop": (2, lambda key, lamports, _: str(self._airdrop(_key(key), lamports))),
            "sendTransaction": (1, self._send),
            "simulateTransaction": (1, self._simulate),
        }
        return {name: partial(self._call, *entry) for name, entry in table.items()}

    def _call(self, count: int, method: Callable[..., Any], *params: Any) -> Any:
        self._ledger.tick()
        given = params[count] if len(params) > count else None
        options = {name: value for name, value in (given or {}).items() if value is not None}
        if options.get("minContextSlot", 0) > (slot := self._ledger.slot_at(_commitment(options))):
            raise RpcError(-32016, "Minimum context slot has not been reached", {"contextSlot": slot})
        return method(*params[:count], options)

    def _at(self, options: Json, value: Any) -> Json:
        return {"context": {"slot": self._ledger.slot_at(_commitment(options))}, "value": value}

    def _decimals(self, mint: Pubkey) -> int:
        account = self._ledger.account(mint)
        return account.data[44] if account else 0

    def _account(self, key: str, options: Json) -> Json | None:
        return shapes.account(self._ledger.account(_key(key)), options, self._decimals)

    def _accounts(self, keys: list[str], options: Json) -> Json:
        if len(keys) > 100:
            raise RpcError(-32602, "Too many inputs provided; max 100")
        return self._at(options, [self._account(key, options) for key in keys])

    def _token_balance(self, key: str, options: Json) -> Json:
        if (holding := Holding.read(self._ledger.account(_key(key)))) is None:
            raise RpcError(-32602, "Invalid param: could not find account")
        return self._at(options, shapes.amount(holding.amount, self._decimals(holding.mint)))

    def _token_accounts(self, owner: str, which: Json, options: Json) -> Json:
        found = [
            {"pubkey": str(key), "account": shapes.account(account, options, self._decimals)}
            for program in TOKEN_PROGRAMS
            for key, account in self._ledger.svm.get_program_accounts(program)
            if (holding := Holding.read(account)) and str(holding.owner) == owner
            if which.get("mint") == str(holding.mint) or which.get("programId") == str(program)
        ]
        return self._at(options, found)

    def _blockhash(self, options: Json) -> Json:
        commitment = _commitment(options)
        last = self._ledger.height_at(commitment) + BLOCKHASH_LIFE_BLOCKS
        return {"blockhash": str(self._ledger.blockhash(commitment)), "lastValidBlockHeight": last}

    def _epoch_info(self, options: Json) -> Json:
        slot = self._ledger.slot_at(_commitment(options))
        return {
            "absoluteSlot": slot,
            "blockHeight": self._ledger.height_at(_commitment(options)),
            "epoch": slot // SLOTS_PER_EPOCH,
            "slotIndex": slot % SLOTS_PER_EPOCH,
            "slotsInEpoch": SLOTS_PER_EPOCH,
            "transactionCount": len(self._ledger.history),
        }

    def _fee_for_message(self, text: str, options: Json) -> Json:
        message = messages.parse_message(base64.b64decode(text))
        blank = [Signature.default()] * message.header.num_required_signatures
        meta = self._ledger.simulate(VersionedTransaction.populate(message, blank)).meta
        return self._at(options, meta and (meta.fee() or SIGNATURE_LAMPORTS * len(blank)))

    def _simulate(self, text: str, options: Json) -> Json:
        transaction, replace = _decode(text, options), options.get("replaceRecentBlockhash", False)
        if options.get("sigVerify"):
            if replace:
                raise RpcError(-32602, "sigVerify may not be used with replaceRecentBlockhash")
            _verify(transaction)
        outcome = self._ledger.simulate(transaction, any_blockhash=replace)
        result = _simulation(outcome) | {
            "replacementBlockhash": self._blockhash(options) if replace else None
        }
        if wanted := options.get("accounts"):
            after = [
                outcome.after.get(key) or self._ledger.account(key) for key in map(_key, wanted["addresses"])
            ]
            result["accounts"] = [
                shapes.account(None if outcome.error else a, wanted, self._decimals) for a in after
            ]
        return self._at(options, result)

    def _send(self, text: str, options: Json) -> str:
        transaction = _decode(text, options)
        if not options.get("skipPreflight"):
            _verify(transaction)
            if (outcome := self._ledger.simulate(transaction)).error:
                raise RpcError(
                    -32002, f"Transaction simulation failed: {outcome.error}", _simulation(outcome)
                )
        if not self.losing:
            self._ledger.execute(transaction)
        return str(transaction.signatures[0])

    def _status(self, entry: LandedTransaction) -> Json:
        final = entry.slot <= self._ledger.slot_at("finalized")
        return shapes.status(entry.error) | {
            "slot": entry.slot,
            "confirmations": None if final else self._ledger.slot_at() - entry.slot,
            "confirmationStatus": "finalized" if final else "confirmed",
        }

    def _statuses(self, signatures: list[str], options: Json) -> Json:
        ledger = self._ledger
        oldest = (
            ledger.first_slot
            if options.get("searchTransactionHistory")
            else ledger.slot_at() - _STATUS_CACHE_SLOTS
        )
        entries = [ledger.history.get(Signature.from_string(text)) for text in signatures]
        found = [self._status(entry) if entry and entry.slot >= oldest else None for entry in entries]
        return self._at({"commitment": "processed"}, found)

    def _visible(self, entry: LandedTransaction, options: Json) -> bool:
        return self._ledger.first_slot <= entry.slot <= self._ledger.slot_at(_commitment(options))

    def _signatures_for_address(self, address: str, options: Json) -> list[Json]:
        key = _key(address)
        return [
            {"signature": str(signature), "memo": None, "blockTime": entry.time} | self._status(entry)
            for signature, entry in reversed(self._ledger.history.items())
            if self._visible(entry, options) and any(meta.pubkey == key for meta in entry.accounts)
        ][: options.get("limit", 1000)]

    def _transaction(self, signature: str, options: Json) -> Json | None:
        entry = self._ledger.history.get(Signature.from_string(signature))
        if entry is None or not self._visible(entry, options):
            return None
        if (encoding := options.get("encoding", "json")) == "jsonParsed":
            raise RpcError(-32602, "the devnet writes transactions as json, base58 or base64")
        shown = shapes.transaction(entry, encoding, self._decimals)
        if shown["version"] == 0 and "maxSupportedTransactionVersion" not in options:
            raise RpcError(-32015, "Transaction version (0) is not supported by the requesting client")
        return shown


def _commitment(options: Json) -> str:
    return str(options.get("commitment", "finalized"))


def _decode(text: str, options: Json) -> VersionedTransaction:
    if len(text) > 2 * messages.MAX_TRANSACTION_BYTES:
        raise RpcError(-32602, f"transaction too large (max: {messages.MAX_TRANSACTION_BYTES} bytes)")
    raw = base64.b64decode(text) if options.get("encoding") == "base64" else base58.b58decode(text)
    if len(raw) > messages.MAX_TRANSACTION_BYTES:
        raise RpcError(
            -32602, f"transaction too large: {len(raw)} bytes (max: {messages.MAX_TRANSACTION_BYTES})"
        )
    transaction = VersionedTransaction.from_bytes(raw)
    transaction.sanitize()
    return transaction


def _verify(transaction: VersionedTransaction) -> None:
    if not all(transaction.verify_with_results()):
        raise RpcError(-32003, "Transaction signature verification failure")


def _simulation(outcome: Simulation) -> Json:
    meta = outcome.meta
    return {
        "err": outcome.error,
        "logs": meta.logs() if meta else [],
        "accounts": None,
        "unitsConsumed": meta.compute_units_consumed() if meta else 0,
        "returnData": None,
        "innerInstructions": None,
    }
