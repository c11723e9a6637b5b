"""The devnet's blocks and its pool of waiting transactions."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from remit.chains.rpc import RpcError
from remit.devnet.evm.machine import (
    EMPTY_ROOT,
    GAS_LIMIT,
    Database,
    Execution,
    Machine,
    Signed,
    read_transaction,
    refusal,
)

_MAX_WAITING = 4096


@dataclass(frozen=True, slots=True)
class Block:
    """A mined block. Its hash is random, so a block that is mined again gets a new one."""

    number: int
    hash: bytes
    parent_hash: bytes
    timestamp: int
    base_fee_wei: int
    state_root: bytes
    transactions: tuple[tuple[Signed, Execution], ...] = ()


class EvmLedger:
    """One chain. It is not thread-safe: the server's lock guards it."""

    def __init__(self, chain_number: int) -> None:
        self.chain_number = chain_number
        self.listeners: list[Callable[[Block], object]] = []
        self.mining = True
        self.base_fee_wei = 10**9
        self.ahead_s = 0
        self.blocks = [Block(0, secrets.token_bytes(32), bytes(32), int(time.time()), 10**9, EMPTY_ROOT)]
        self.waiting: dict[tuple[bytes, int], Signed] = {}
        self.mined: dict[bytes, tuple[Block, int]] = {}
        self._db = Database()

    @property
    def head(self) -> Block:
        return self.blocks[-1]

    def now(self) -> int:
        return max(int(time.time()) + self.ahead_s, self.head.timestamp)

    def after(self, block: Block, *, base_fee_wei: int = 0) -> Machine:
        """A machine on this block's state, as the next block would see it."""
        timestamp = self.now() if block is self.head else block.timestamp
        return Machine(
            self._db,
            block.state_root,
            chain_number=self.chain_number,
            number=block.number + 1,
            timestamp=timestamp,
            base_fee_wei=base_fee_wei,
        )

    @contextmanager
    def editing(self) -> Iterator[Machine]:
        """Yield a machine whose direct changes to the state become a block of their own."""
        machine = self.after(self.head)
        yield machine
        self._seal(machine, [])

    def next_nonce(self, sender: bytes) -> int:
        nonce: int = self.after(self.head).state.get_nonce(sender)
        while (sender, nonce) in self.waiting:
            nonce += 1
        return nonce

    def submit(self, raw: bytes) -> bytes:
        """Admit a transaction by Geth's rules, and in its words, since clients match on them."""
        new = read_transaction(raw, self.chain_number)
        state = self.after(self.head).state
        if new.nonce < state.get_nonce(new.sender):
            raise refusal("nonce too low")
        if state.get_balance(new.sender) < new.gas * new.max_fee_per_gas + new.value:
            raise refusal("insufficient funds for gas * price + value")
        if old := self.waiting.get((new.sender, new.nonce)):
            if old.hash == new.hash:
                raise refusal("already known")
            if (
                new.max_fee_per_gas * 10 < old.max_fee_per_gas * 11
                or new.max_priority_fee_per_gas * 10 < old.max_priority_fee_per_gas * 11
            ):
                raise refusal("replacement transaction underpriced")
        elif len(self.waiting) >= _MAX_WAITING:
            raise refusal("txpool is full")
        self.waiting[new.sender, new.nonce] = new
        self.mine_if_due()
        return new.hash

    def mine_if_due(self) -> None:
        while self.mining and self._next_ready(self.after(self.head), GAS_LIMIT):
            self.mine()

    def mine(self) -> None:
        machine = self.after(self.head, base_fee_wei=self.base_fee_wei)
        included: list[tuple[Signed, Execution]] = []
        while ready := self._next_ready(machine, GAS_LIMIT - sum(ran.gas_used for _, ran in included)):
            del self.waiting[ready.sender, ready.nonce]
            try:
                included.append((ready, machine.apply(ready)))
            except RpcError:  # It is dropped, and the block is built again without whatever it half did.
                machine = self.after(self.head, base_fee_wei=self.base_fee_wei)
                included = [(earlier, machine.apply(earlier)) for earlier, _ in included]
        self._seal(machine, included)

    def rewind(self, blocks: int) -> None:
        """Forget the newest blocks and their transactions."""
        for _ in range(blocks):
            for transaction, _ in self.blocks.pop().transactions:
                del self.mined[transaction.hash]

    def _next_ready(self, machine: Machine, gas_left: int) -> Signed | None:
        for (sender, nonce), transaction in self.waiting.items():
            fits = transaction.max_fee_per_gas >= self.base_fee_wei and transaction.gas <= gas_left
            if fits and machine.state.get_nonce(sender) == nonce:
                return transaction
        return None

    def _seal(self, machine: Machine, included: list[tuple[Signed, Execution]]) -> None:
        block = Block(
            number=self.head.number + 1,
            hash=secrets.token_bytes(32),
            parent_hash=self.head.hash,
            timestamp=machine.state.timestamp,
            base_fee_wei=self.base_fee_wei,
            state_root=machine.persist(),
            transactions=tuple(included),
        )
        self.blocks.append(block)
        self.mined.update({transaction.hash: (block, at) for at, (transaction, _) in enumerate(included)})
        for listener in self.listeners:
            listener(block)
