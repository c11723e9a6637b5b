"""What a validator keeps and LiteSVM does not: blocks, the life of a blockhash, and history."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from solders.account import Account
from solders.clock import Clock
from solders.hash import Hash
from solders.instruction import AccountMeta
from solders.litesvm import LiteSVM
from solders.pubkey import Pubkey
from solders.signature import Signature
from solders.transaction import VersionedTransaction
from solders.transaction_metadata import FailedTransactionMetadata, TransactionMetadata

from remit.chains.solana import messages
from remit.chains.solana.accounts import read_table
from remit.support.tasks import start_thread

T = TypeVar("T")

GENESIS = Hash(hashlib.sha256(b"remit devnet").digest())
BLOCKHASH_LIFE_BLOCKS = 150
SLOTS_PER_EPOCH = 432_000

_BLOCK_S = 0.4
_MAX_HISTORY = 100_000


@dataclass(frozen=True, slots=True)
class Simulation:
    """How a transaction ran. `error` is as JSON-RPC writes it; `after` has the accounts that it wrote."""

    error: Any
    meta: TransactionMetadata | None
    after: dict[Pubkey, Account]


@dataclass(frozen=True, slots=True)
class LandedTransaction:
    """A transaction in a block, with its accounts before and after."""

    transaction: VersionedTransaction
    slot: int
    time: int
    error: Any
    meta: TransactionMetadata
    accounts: list[AccountMeta]
    before: list[Account | None]
    after: list[Account | None]


class SolanaLedger:
    """Makes a block every 0.4 s, counted when someone looks. A transaction joins the current block.

    It also starts a new slot, so that two answers from one slot show the same state, as on a real cluster.

    LiteSVM's own checks of signatures, blockhashes and duplicates are off: it knows one blockhash at a
    time, and would run a duplicate again once it has forgotten it. They are made here and in `rpc`.
    """

    def __init__(self) -> None:
        self.svm = LiteSVM().with_sigverify(False).with_blockhash_check(False).with_transaction_history(0)
        self.history: dict[Signature, LandedTransaction] = {}
        self.first_slot = 0
        self.finality_blocks = 0
        self.height = 0
        self._skipped_slots = self.svm.get_clock().slot
        self._blockhashes: dict[Hash, int] = {}
        self._ticked_at = time.monotonic()
        self.advance(2 * BLOCKHASH_LIFE_BLOCKS)

    def height_at(self, commitment: str) -> int:
        return self.height - (self.finality_blocks if commitment == "finalized" else 0)

    def slot_at(self, commitment: str = "processed") -> int:
        return self.height_at(commitment) + self._skipped_slots

    def tick(self) -> None:
        if blocks := int((time.monotonic() - self._ticked_at) / _BLOCK_S):
            self._ticked_at += blocks * _BLOCK_S
            self.advance(blocks)

    def advance(self, blocks: int) -> None:
        self.height += blocks
        self._blockhashes = {key: at for key, at in self._blockhashes.items() if self.is_recent(key)}
        slot, now = self.slot_at(), int(time.time())
        self.svm.set_clock(Clock(slot, now, slot // SLOTS_PER_EPOCH, slot // SLOTS_PER_EPOCH + 1, now))
        self.svm.set_slot_hashes([(slot - age, _hash(self.height - age)) for age in range(32)])

    def blockhash(self, commitment: str = "processed") -> Hash:
        height = self.height_at(commitment)
        self._blockhashes[_hash(height)] = height
        return _hash(height)

    def is_recent(self, blockhash: Hash) -> bool:
        made = self._blockhashes.get(blockhash)
        return made is not None and self.height <= made + BLOCKHASH_LIFE_BLOCKS

    def account(self, key: Pubkey) -> Account | None:
        account = self.svm.get_account(key)
        return account if account and account.lamports else None

    def simulate(self, transaction: VersionedTransaction, *, any_blockhash: bool = False) -> Simulation:
        if not any_blockhash and not self.is_recent(transaction.message.recent_blockhash):
            return Simulation("BlockhashNotFound", None, {})
        if transaction.signatures[0] in self.history:
            return Simulation("AlreadyProcessed", None, {})
        result = _run_in_thread(self.svm.simulate_transaction, transaction)
        if isinstance(result, FailedTransactionMetadata):
            return Simulation(_error(result), result.meta(), {})
        return Simulation(None, result.meta(), dict(result.post_accounts()))

    def execute(self, transaction: VersionedTransaction) -> LandedTransaction | None:
        """Run a transaction as a leader would: one that cannot even pay its fee leaves no trace."""
        message, signature = transaction.message, transaction.signatures[0]
        fresh = self.is_recent(message.recent_blockhash) and signature not in self.history
        if not fresh or not all(transaction.verify_with_results()) or not (metas := self._accounts(message)):
            return None
        self._skipped_slots += 1
        self.advance(0)
        before = self._snapshot(metas)
        result = _run_in_thread(self.svm.send_transaction, transaction)
        after = self._snapshot(metas)
        if isinstance(result, FailedTransactionMetadata):
            if before[0] == after[0]:
                return None
            error, meta = _error(result), result.meta()
        else:
            error, meta = None, result
        entry = LandedTransaction(
            transaction, self.slot_at(), int(time.time()), error, meta, metas, before, after
        )
        self.history[signature] = entry
        if len(self.history) > _MAX_HISTORY:
            self.first_slot = self.history.pop(next(iter(self.history))).slot + 1
        return entry

    def _accounts(self, message: object) -> list[AccountMeta]:
        if not isinstance(message, messages.AnyMessage):
            return []
        tables = [read_table(key, self.account(key)) for key in messages.table_keys(message)]
        try:
            return messages.accounts(message, [table for table in tables if table])
        except LookupError:
            return []

    def _snapshot(self, metas: list[AccountMeta]) -> list[Account | None]:
        """Copy accounts without programs' code, which history would otherwise hold for each transaction."""
        found = (self.account(meta.pubkey) for meta in metas)
        return [Account(a.lamports, b"", a.owner, True) if a and a.executable else a for a in found]


def _run_in_thread(run: Callable[[VersionedTransaction], T], transaction: VersionedTransaction) -> T:
    """Run programs in a thread that ends with them.

    On x86-64 the VM leaves its thread's x87 registers in MMX mode (anza-xyz/sbpf#197). The next `long double`
    there is NaN, and SQLite then compares numbers wrongly.
    """
    return start_thread(run, transaction).result()


def _hash(height: int) -> Hash:
    return Hash(hashlib.sha256(bytes(GENESIS) + height.to_bytes(8, "little")).digest())


def _error(result: FailedTransactionMetadata) -> Any:
    return json.loads(result.to_json())["err"]
