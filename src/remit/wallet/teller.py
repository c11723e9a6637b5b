"""Carries one account's signed payments on: looks, signs the next step, stores it, and only then sends it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, nullcontext, suppress

from remit.protocol import ConfigError, RemitError
from remit.storage import StorageError, Tx
from remit.wallet import events as on
from remit.wallet import neighbours, records
from remit.wallet.accounts import Account
from remit.wallet.books import Books, Guard
from remit.wallet.driver import Finding, Neighbours, reading_replies
from remit.wallet.payments import WATCHED, Payment, Stage
from remit.wallet.plans import Order
from remit.wallet.receipts import Receipt
from remit.wallet.refusals import RefusalCode, Refused
from remit.wallet.watcher import Seen, Watcher

MAX_RACES = 100
"""How often a step is prepared afresh because another payment of the account was stored first."""
_LEAST_TURN_S, _MOST_TURN_S = 2, 60
_SIGNER_PATIENCE_S = 5
_LEAST_LOOK_S = 3
_LEAST_PAUSE_S = 1 / 256
"""A test chain mines a moment after the broadcast, which the first look may just miss."""

_Step = Callable[[Receipt, Neighbours], Awaitable[Receipt]]


class Raced(Exception):
    """Something that a signature was prepared on has changed. The signature is dropped unsent."""


class Teller:
    def __init__(self, account: Account, books: Books) -> None:
        self.account = account
        self.watcher = Watcher(account, books)
        self._books = books
        self._queue = asyncio.Lock()
        self._spare: dict[str, int] = {}
        """The balances that were last read, by symbol, less every order since."""
        self._turn_s: float = _LEAST_TURN_S
        self._signing: dict[tuple[str, bool], asyncio.Task[RemitError | None]] = {}

    async def close(self) -> None:
        for task in (tasks := list(self._signing.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.watcher.close()
        await self.account.close()
        self._queue = asyncio.Lock()

    @asynccontextmanager
    async def in_turn(self) -> AsyncIterator[None]:
        """Queue behind this process's other signings, to spare races.

        One that takes much longer than the last did loses its place, so that a signer which hangs holds up
        no other, and one that is always slow is not asked twice for the same payment.
        """
        queue = self._queue
        await queue.acquire()
        held, began = [queue], time.monotonic()

        def leave() -> None:
            if held:
                held.pop().release()

        timer = asyncio.get_running_loop().call_later(self._turn_s, leave)
        try:
            yield
        finally:
            self._turn_s = min(max(2 * (time.monotonic() - began), _LEAST_TURN_S), _MOST_TURN_S)
            timer.cancel()
            leave()

    def turn(self, tx: Tx) -> int:
        return neighbours.turn(tx, self.watcher.account_id)

    def landings(self, tx: Tx) -> int:
        return neighbours.landings(tx, self.watcher.account_id)

    async def require_funds(self, order: Order, *, afresh: bool) -> None:
        """Raise Refused if the account holds less than the amount. This only spares agents a futile auction.

        So unless it is `afresh`, the node is not asked while the last balances cover all the orders since.
        """
        token = order.token_in
        if afresh or self._spare.get(token.symbol, -1) < order.amount:
            self._spare = {}
            with reading_replies(self.account.chain.name):
                self._spare = await self.account.driver.balances()
        if (held := self._spare[token.symbol]) < order.amount:
            why = f"the wallet holds {token.show(held)}, less than {token.show(order.amount)}"
            raise Refused(RefusalCode.INSUFFICIENT_FUNDS, why)
        self._spare[token.symbol] -= order.amount

    def forget_funds(self) -> None:
        self._spare = {}

    def neighbours_of(self, tx: Tx, receipt: Receipt) -> tuple[Neighbours, list[Payment]]:
        """What a driver needs to sign a step, and the other payments in its lane."""
        account = self.watcher.account_id
        others = [each for each in records.in_lane(tx, account, receipt.lane) if each.key != receipt.key]
        return neighbours.read(tx, account, [each.receipt for each in others if each.receipt]), others

    async def frees_funds(self) -> bool:
        """Look open authorizations up. True if some have been used or have ended since anyone last looked."""

        def read(tx: Tx) -> list[Payment]:
            return records.open_authorizations(tx, self.watcher.account_id)

        await self.watcher.observe(before := await self._books.read(read))
        return bool({each.key for each in before} - {each.key for each in await self._books.read(read)})

    # Following

    async def refresh(self, key: str) -> tuple[Payment, RemitError | None]:
        """Look once, and sign what is due for this payment and for those that hold it up.

        Returns the payment, and why a step could not be signed.
        """
        seen = await self.watcher.look_at(key)
        own = seen[key]
        is_held_up = own.blocked or not (own.payment.receipt and own.payment.receipt.transactions)
        near = seen.values() if is_held_up else [own]  # A shared look may hold thousands.
        if not (due := self._due(each for each in near if _matters_to(own, each.payment))):
            return own.payment, None
        problems = [await asyncio.shield(self._start_signing(payment)) for payment in due]
        return await self._books.get(key), next(filter(None, problems), None)

    async def follow(
        self, payment: Payment, timeout_s: float | None, on_change: Callable[[Payment], object]
    ) -> Payment:
        """Refresh until the payment is final, time runs out, or a key needs a person's help."""
        chain = self.account.chain
        deadline = time.monotonic() + (chain.usual_wait_s if timeout_s is None else timeout_s)
        pause_s = max(chain.block_time_s / 4, 1 / 8) if chain.block_time_s else _LEAST_PAUSE_S
        longest_pause_s = max(chain.block_time_s / 2, 2)
        while payment.stage is Stage.SIGNED:
            before, problem = payment, None
            try:
                async with asyncio.timeout(max(deadline - time.monotonic(), _LEAST_LOOK_S)):
                    payment, problem = await self.refresh(payment.key)
            except TimeoutError:
                return payment
            except StorageError as error:
                assert payment.receipt
                return payment.changed(receipt=payment.receipt.changed(detail=error.message))
            if payment != before:
                on_change(payment)
            if isinstance(problem, ConfigError) or (left_s := deadline - time.monotonic()) <= 0:
                break
            if payment.stage is Stage.SIGNED and (chain.block_time_s or not _signed_more(before, payment)):
                # To the next multiple of the pause, so that those who wait wake together and share a look.
                await asyncio.sleep(min(pause_s - time.monotonic() % pause_s, left_s))
                pause_s = min(2 * pause_s, longest_pause_s)
        return payment

    async def settle(self) -> None:
        """Look at every pending payment, and sign what is due. A slow signer is left to finish by itself."""
        await self._sign_for_a_while(self._due((await self.watcher.look_at_all()).values()))

    # What the owner asks for

    async def stop(self, key: str, decide: Callable[[Seen], on.Event]) -> Payment:
        """Look without sending, store a decision to stop, and sign only what undoes."""
        (seen,) = (await self.watcher.observe([await self._books.get(key)], resend=False)).values()
        payment = await self._books.apply(key, decide(seen))
        if not (payment.stage in WATCHED and payment.receipt and payment.receipt.given_up):
            return payment
        await self._sign_for_a_while(self._due([seen._replace(payment=payment)]))
        return await self._books.get(key)

    async def speed_up(self, key: str, guard: Guard) -> Payment:
        (seen,) = (await self.watcher.observe([await self._books.get(key)], resend=False)).values()
        if seen.payment.receipt and seen.payment.stage in WATCHED:
            await self._take_step(key, self.account.carrier(seen.payment.receipt.plan).speed_up, guard)
        return await self._books.get(key)

    # Signing

    def _due(self, seen: Iterable[Seen]) -> list[Payment]:
        due = [
            (receipt.created_at, each.payment)
            for each in seen
            if (receipt := each.payment.receipt) and each.payment.stage in WATCHED
            if each.finding is not Finding.NO_ANSWER and self.account.carrier(receipt.plan).is_due(receipt)
        ]
        return [payment for _, payment in sorted(due, key=lambda pair: pair[0])]

    async def _sign_for_a_while(self, payments: list[Payment]) -> None:
        if tasks := [self._start_signing(payment) for payment in payments]:
            await asyncio.wait(tasks, timeout=_SIGNER_PATIENCE_S)

    def _start_signing(self, payment: Payment) -> asyncio.Task[RemitError | None]:
        """One task for each payment, which outlives its caller's patience. Undoing never waits for doing."""
        name = (payment.key, bool(payment.receipt and payment.receipt.given_up))
        if name not in self._signing:
            self._signing[name] = task = asyncio.create_task(self._proceed(payment.key))
            task.add_done_callback(lambda _: self._signing.pop(name))
        return self._signing[name]

    async def _proceed(self, key: str) -> RemitError | None:
        problems = list[RemitError]()

        async def step(receipt: Receipt, others: Neighbours) -> Receipt:
            driver = self.account.carrier(receipt.plan)
            try:
                with reading_replies(self.account.chain.name):
                    return await driver.proceed(receipt, others) if driver.is_due(receipt) else receipt
            except RemitError as error:
                problems.append(error)
                stopping = "not stopped yet: " if receipt.given_up else ""
                return receipt.changed(detail=stopping + error.message)

        try:
            if await self._take_step(key, step):
                await self._take_step(key, step)  # What has just been given up may have something to undo.
        except RemitError as error:
            problems.append(error)
        return problems[-1] if problems else None

    async def _take_step(self, key: str, step: _Step, guard: Guard | None = None) -> bool:
        """Prepare and sign a step, store it unless it has been raced, and send it. True if it gave up."""

        def read(tx: Tx) -> tuple[Receipt, int, Neighbours] | None:
            payment = records.find(tx, key)
            if not (payment and payment.receipt and payment.stage in WATCHED):
                return None
            return payment.receipt, self.turn(tx), self.neighbours_of(tx, payment.receipt)[0]

        async def attempt() -> bool:
            if (state := await self._books.read(read)) is None:
                return False
            before, turn, others = state
            if (after := await step(before, others)) == before:
                return False
            signed = after.transactions[len(before.transactions) :]

            def check(tx: Tx, old: Payment, new: Payment) -> None:
                if old.receipt != before or (signed and self.turn(tx) != turn):
                    raise Raced
                if guard:
                    guard(tx, old, new)

            payment = await self._books.apply(key, on.Progressed(before, after), guard=check)
            await self.watcher.send(payment, signed)
            return after.given_up != before.given_up

        state = await self._books.read(read)
        queued = nullcontext if state and state[0].given_up else self.in_turn  # Undoing never queues.
        for _ in range(MAX_RACES):
            async with queued():
                with suppress(Raced):
                    return await attempt()
        raise too_busy()


def too_busy() -> RemitError:
    return RemitError("other payments of this account kept getting in first; try again", code="account_busy")


def _matters_to(own: Seen, other: Payment) -> bool:
    """Whether following one payment may sign for another. Following one that is being stopped only undoes."""
    mine, theirs = own.payment.receipt, other.receipt
    if mine is None or theirs is None or other.key == own.payment.key:
        return other.key == own.payment.key
    if own.blocked and theirs.given_up:
        return True
    return not mine.transactions and not mine.given_up and mine.lane is not None and mine.lane == theirs.lane


def _signed_more(before: Payment, after: Payment) -> bool:
    assert before.receipt and after.receipt
    return len(after.receipt.transactions) > len(before.receipt.transactions)
