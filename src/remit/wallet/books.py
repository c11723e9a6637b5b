"""The wallet's store. Every change to a payment is an event, applied by the lifecycle in one transaction."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from remit.protocol import ConfigError, RemitError
from remit.protocol.formats import printable
from remit.storage import Database, Leases, StorageError, Tx
from remit.storage.base import T
from remit.support.pieces import in_pieces
from remit.wallet import audit, lifecycle, records
from remit.wallet import events as on
from remit.wallet.bundles import keeping
from remit.wallet.charges import Offer
from remit.wallet.endings import INTERRUPTED
from remit.wallet.kinds import kind_named
from remit.wallet.notices.schema import SCHEMA as NOTICES
from remit.wallet.payments import UNSIGNED, Payment, Stage
from remit.wallet.schema import SCHEMA

Guard = Callable[[Tx, Payment, Payment], None]
"""Sees a record before and after its events, in their transaction, and raises to call them off."""
_Timed = tuple[on.Event, float | None]

_JOIN_PAUSE_S = 0.05
_SWEEP_PAUSE_S = 0.25


class Books:
    """Opens on first use.

    `marker` is a file that says that the store has been used, so that losing the store does not go unnoticed.
    """

    def __init__(self, db: Database) -> None:
        self.marker: Path | None = None
        self.upgrades: list[Callable[[Database], Awaitable[None]]] = []
        """Run once each, before the store is next used."""
        self.on_saved: Callable[[Tx, Payment, Payment, float], None] = lambda *_: None
        """Sees a record before and after each change that events make, in that change's transaction."""
        self._db = db
        self._leases = Leases(db)
        self._opening = asyncio.Lock()
        self._open = False
        self._claims: dict[str, Claim] = {}
        self._numbers = itertools.count(1)
        self._sweep_is_owed = False
        self._sweeper: asyncio.Task[None] | None = None

    async def open(self) -> None:
        if self._open and not self.upgrades:
            return
        async with self._opening:
            if not self._open:
                await self._db.migrate(SCHEMA, NOTICES)
            while self.upgrades:
                await self.upgrades[0](self._db)
                del self.upgrades[0]
            if not self._open:
                await self._check_marker()
                await self._leases.open()
                self._open = True

    async def close(self) -> None:
        self._open, self._opening = False, asyncio.Lock()
        if sweeper := self._sweeper:
            self._sweeper = None
            sweeper.cancel()
            await asyncio.wait([sweeper])
        await self._leases.close()
        await self._db.close()

    async def read(self, work: Callable[[Tx], T]) -> T:
        await self.open()
        return await self._db.read(work)

    async def write(self, work: Callable[[Tx], T], *, sync: bool = True) -> T:
        await self.open()
        return await self._db.write(work, sync=sync)

    # Reading. A lapse or an interruption is stored before it is shown, so that it cannot be taken back.

    async def find(self, name: str, sort: records.Sort = "key") -> Payment | None:
        def look(tx: Tx) -> tuple[Payment | None, bool]:
            typed = printable(name, len(name))
            payment = records.find(tx, typed, sort) or records.find(tx, typed.strip(), sort)
            return payment, payment is not None and self._elapsed(tx, payment, time.time()) is not payment

        payment, is_due = await self.read(look)
        if payment and is_due:
            return await self.apply(payment.key)
        claim = payment and self._claims.get(payment.runner or "")
        return claim.with_notes(payment) if payment and claim else payment

    async def get(self, name: str) -> Payment:
        if (payment := await self.find(name)) is None:
            raise ConfigError(f"nothing has the key {printable(name, 200)}", code="not_found")
        return payment

    async def stored(self, keys: Sequence[str]) -> list[Payment]:
        """The records under these keys as they are stored, read a few at a time."""
        found = list[Payment]()
        async for some in in_pieces(keys):
            found += await self.read(partial(records.with_keys, keys=some))
        return found

    async def at_stage(self, *stages: Stage, grant: str | None = None) -> list[Payment]:
        """The records that are at these stages now, oldest first. A plan or a batch stands for its parts."""
        await self.sweep()
        whose, values = (" AND grant_name = ?", [grant]) if grant else ("", [])
        condition = f"{records.at_stage(stages)}{whose} AND part_of IS NULL ORDER BY seq"
        return await self.read(lambda tx: records.where(tx, condition, *values))

    async def sweep(self) -> None:
        """Store every lapse and interruption that is due."""

        def due(tx: Tx) -> list[str]:
            rows = "SELECT key, runner, lapses_at FROM wallet_payments WHERE"
            sql = f"{rows} {records.at_stage((*UNSIGNED, Stage.UNDER_WAY))} UNION {rows} runner IS NOT NULL"
            return [
                key
                for key, runner, lapses_at in tx.all(sql)
                if (lapses_at and time.time() >= lapses_at) or (runner and not self._lives(tx, runner))
            ]

        if keys := await self.read(due):
            await self.apply_each(dict.fromkeys(keys, ()))

    # Writing

    async def apply(self, key: str, *events: on.Event, guard: Guard | None = None) -> Payment:
        return await self.write(lambda tx: self.change(tx, key, [(each, None) for each in events], guard))

    async def apply_each(
        self, events: Mapping[str, Sequence[on.Event]], *, sync: bool = True
    ) -> list[Payment]:
        """Change many payments in one transaction."""
        return await self.write(
            lambda tx: [self.change(tx, key, [(each, None) for each in events[key]]) for key in events],
            sync=sync,
        )

    def change(self, tx: Tx, key: str, events: Sequence[_Timed], guard: Guard | None = None) -> Payment:
        now, old = time.time(), records.find(tx, key)
        if old is None:
            raise ConfigError(f"nothing has the key {printable(key, 200)}", code="not_found")
        new = self._elapsed(tx, old, now)
        for event, at in events:
            before, new = new, lifecycle.apply(new, event, at or now)
            audit.note(tx, before, new, event, now)
        if guard:
            guard(tx, old, new)
        if new is not old and new != old:
            records.save(tx, old, new, now)
            self.on_saved(tx, old, new, now)
            if new.part_of:
                keeping.part_changed(tx, old, new, self.changing(tx))
            elif new.bundle:
                return keeping.bundle_changed(tx, old, new, self.changing(tx))
        return new

    def changing(self, tx: Tx) -> keeping.Apply:
        return lambda key, event: self.change(tx, key, [(event, None)])

    @asynccontextmanager
    async def claiming(self) -> AsyncIterator["Claim"]:
        """A caller's hold on one payment. Leaving in the middle is recorded as an interruption."""
        await self.open()
        claim = Claim(self, f"{self._leases.holder}:{next(self._numbers)}")
        self._claims[claim.runner] = claim
        try:
            yield claim
        except (StorageError, asyncio.CancelledError):
            self._sweep_soon()  # The write that made it the runner may have been stored all the same.
            raise
        finally:
            try:
                if claim.may_be_runner:
                    with suppress(RemitError):
                        await claim.record(on.Failed(claim.runner, INTERRUPTED, final=False))
            finally:
                del self._claims[claim.runner]
                if claim.may_be_runner:
                    self._sweep_soon()

    def _sweep_soon(self) -> None:
        """Record that a call has left, once the store works. While this process lives, no other can tell."""

        async def sweep_until_stored() -> None:
            while self._sweep_is_owed:
                await asyncio.sleep(_SWEEP_PAUSE_S)
                self._sweep_is_owed = False
                try:
                    await self.sweep()
                except StorageError:
                    self._sweep_is_owed = True

        self._sweep_is_owed = True
        if self._open and (self._sweeper is None or self._sweeper.done()):
            self._sweeper = asyncio.create_task(sweep_until_stored())

    def mark_used(self) -> None:
        if self.marker and not self.marker.exists():
            with suppress(OSError):  # A home that cannot be written may still have a database that can.
                self.marker.write_text(
                    "This home's wallet has records. Remit refuses to go on without them.\n"
                )

    async def _check_marker(self) -> None:
        was_used = self.marker is not None and self.marker.exists()
        if await self._db.read(lambda tx: tx.one("SELECT 1 FROM wallet_payments LIMIT 1")):
            self.mark_used()
        elif was_used:
            raise StorageError(
                "this home has been used, and its wallet's store is now empty or gone, so old keys would pay "
                "again. Restore the store; or, to start afresh and forget every key and budget, delete "
                f"{self.marker}",
                code="store_lost",
            )

    def _elapsed(self, tx: Tx, payment: Payment, now: float) -> Payment:
        lives = payment.runner is None or self._lives(tx, payment.runner)
        return lifecycle.apply(payment, on.Elapsed(lives), now)

    def _lives(self, tx: Tx, runner: str) -> bool:
        holder = runner.partition(":")[0]
        return runner in self._claims if holder == self._leases.holder else self._leases.alive(tx, holder)


class Claim:
    """One call's work on a payment. `payment` is the record as that call last saw it.

    Notes change only what this process shows, until the next `record` stores them too.
    """

    payment: Payment

    def __init__(self, books: Books, runner: str) -> None:
        self.runner = runner
        self.on_change: Callable[[Payment], object] = lambda _: None
        self.is_new = False
        """Whether this call created the record."""
        self._books = books
        self._notes: list[_Timed] = []
        self._delivery: tuple[str, Offer] | None = None

    @property
    def may_be_runner(self) -> bool:
        return hasattr(self, "payment") and self.payment.runner == self.runner

    @property
    def delivery(self) -> Offer:
        """The payment's candidate, with any signatures verified."""
        assert self.payment.candidate
        text = self.payment.candidate.delivery
        if self._delivery is None or self._delivery[0] != text:
            self._delivery = text, kind_named(self.payment.kind).read_offer(text)
        return self._delivery[1]

    async def ask(self, draft: Payment, asked: on.Asked, patience_s: float) -> None:
        """Claim a key and an intent's id for a request, or join the record that has either.

        While another call is working on that record, this waits for it, for so long at most.
        """

        def work(tx: Tx) -> tuple[Payment, bool]:
            names = (draft.key, draft.key.strip(), asked.intent.id)  # Spaces around a key cannot be seen.
            as_typed, trimmed, by_id = (records.owner_of(tx, "key", name) for name in names)
            by_key = as_typed or trimmed
            if (key := by_key or by_id) is None:
                records.save(tx, None, payment := draft.changed(runner=self.runner), time.time())
            else:
                payment = self._books.change(tx, key, [(asked, None)])
            if by_id not in (None, payment.key) and payment.receipt is None:
                why = f"this intent belongs to the key {by_id}, and {draft.key} names another payment"
                raise ConfigError(why, code="key_conflict")
            for name in names:
                records.bind(tx, "key", name, payment.key)
            return payment, key is None

        deadline = time.monotonic() + patience_s
        while True:
            self.payment, self.is_new = await self._books.write(work)
            self._books.mark_used()
            if self.payment.runner in (None, self.runner) or not await self.outwait(deadline):
                return

    async def outwait(self, deadline: float) -> bool:
        """Wait until no other call is working on the payment. False if the monotonic deadline comes first."""
        while self.payment.runner not in (None, self.runner):
            if time.monotonic() >= deadline:
                return False
            await asyncio.sleep(_JOIN_PAUSE_S)
            self.payment = await self._books.get(self.payment.key)
        return True

    def note(self, event: on.RunnerEvent) -> None:
        if isinstance(event, on.Delivered):
            self._delivery = event.delivery.to_json(), event.delivery
        self._notes.append((event, now := time.time()))
        self.see(lifecycle.apply(self.payment, event, now))

    async def record(self, *events: on.Event, guard: Guard | None = None) -> None:
        timed = [*self._notes, *((event, None) for event in events)]
        payment = await self._books.write(lambda tx: self._books.change(tx, self.payment.key, timed, guard))
        self._notes = []
        self.see(payment)

    def see(self, payment: Payment) -> None:
        self.payment = payment
        self.on_change(payment)

    def with_notes(self, stored: Payment) -> Payment:
        for event, at in self._notes:
            stored = lifecycle.apply(stored, event, at or time.time())
        return stored
