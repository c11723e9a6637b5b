"""Commits under way: one writer for each account, and nothing broadcast before it is stored."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from remit.chains.rpc import RpcError, RpcUnavailable
from remit.storage import Database, Lease, Leases, Tx
from remit.storage.base import T
from remit.wallet import records
from remit.wallet.accounts import Account
from remit.wallet.receipts import Receipt


class Ledger:
    """The wallet's database, opened on first use."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._leases = Leases(db)
        self._opening = asyncio.Lock()
        self._open = False

    async def read(self, work: Callable[[Tx], T]) -> T:
        await self.open()
        return await self._db.read(work)

    async def write(self, work: Callable[[Tx], T]) -> T:
        await self.open()
        return await self._db.write(work)

    async def open(self) -> None:
        if self._open:
            return
        async with self._opening:
            if not self._open:
                await self._db.migrate(records.SCHEMA)
                await self._leases.open()
                self._open = True

    async def close(self) -> None:
        self._open = False
        await self._leases.close()
        await self._db.close()

    @asynccontextmanager
    async def writing(self, account: Account) -> AsyncIterator["Writer"]:
        await self.open()
        async with self._leases.hold(f"wallet:{account.chain.id}:{account.address.lower()}") as lease:
            mine = [r for r in await self.read(records.unsettled) if account.is_(r.chain, r.order.account)]
            yield Writer(self, lease, account, {receipt.key: receipt for receipt in mine})


@dataclass
class Writer:
    """An account's pending commits, oldest first, in the hands of the one who holds its lease."""

    ledger: Ledger
    lease: Lease
    account: Account
    receipts: dict[str, Receipt]

    async def advance_all(self) -> None:
        """All of them, since a transaction that hangs holds up those behind it."""
        for receipt in list(self.receipts.values()):
            await self.drive(Entry(self, receipt), self.account.driver.advance)

    async def drive(self, entry: "Entry", step: Callable[["Entry"], Awaitable[None]]) -> Receipt:
        try:
            await step(entry)
        except (RpcError, RpcUnavailable) as error:
            if entry.admit:
                raise
            if entry.receipt.status == "pending" and entry.receipt.detail != error.message:
                await entry.save(entry.receipt.changed(detail=error.message))  # Not knowing is not failure.
        return entry.receipt


@dataclass
class Entry:
    """The Book that a driver writes in. `admit` is what a new commit's first save must do besides."""

    writer: Writer
    receipt: Receipt
    admit: Callable[[Tx, Receipt], None] | None = None

    @property
    def others(self) -> list[Receipt]:
        return [
            r for r in self.writer.receipts.values() if r.status == "pending" and r.key != self.receipt.key
        ]

    async def save(self, receipt: Receipt) -> None:
        def work(tx: Tx) -> None:
            self.writer.lease.check(tx)
            if self.admit:
                self.admit(tx, receipt)
            records.store(tx, receipt, time.time())

        if self.admit or receipt != self.receipt:
            await self.writer.ledger.write(work)
            self.admit = None
            self.receipt = self.writer.receipts[receipt.key] = receipt
