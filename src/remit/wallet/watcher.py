"""Looks one account's pending payments up, stores what the chain shows, and sends again what a node lacks.

Nothing here signs. Callers that look at the same moment share one look, so following any number of payments
takes a bounded number of round trips.
"""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from remit.protocol import RemitError
from remit.storage import StorageError, Tx
from remit.support.pieces import in_pieces
from remit.support.tasks import Tasks
from remit.wallet import events as on
from remit.wallet import permission, records
from remit.wallet.accounts import Account
from remit.wallet.books import Books
from remit.wallet.driver import Finding, Observation, reading_replies
from remit.wallet.neighbours import account_id
from remit.wallet.payments import WATCHED, Payment, Stage
from remit.wallet.receipts import Receipt, Transaction

_CATCH_UP = 2
"""Each look takes in this many of the oldest pending payments too, so that those nobody waits for settle."""


class Seen(NamedTuple):
    payment: Payment
    finding: Finding = Finding.AWAITED
    blocked: bool = False


class Watcher:
    def __init__(self, account: Account, books: Books) -> None:
        self.account_id = account_id(account.chain.id, account.address)
        self._account = account
        self._books = books
        self._tasks = Tasks()
        self._looking = asyncio.Lock()
        self._wanted: dict[asyncio.Future[dict[str, Seen]], str] = {}

    async def close(self) -> None:
        await self._tasks.stop()
        self._looking, self._wanted = asyncio.Lock(), {}

    async def look_at(self, key: str) -> dict[str, Seen]:
        """This payment, with those that may hold it up and a few others, by key."""
        if not self._wanted:
            self._tasks.start(self._look_for_all_who_wait())
        done: asyncio.Future[dict[str, Seen]] = asyncio.get_running_loop().create_future()
        self._wanted[done] = key
        return await done

    async def look_at_all(self) -> dict[str, Seen]:
        watched = f"{records.at_stage(WATCHED)} AND account = ? ORDER BY seq"
        keys = await self._books.read(lambda tx: records.keys_where(tx, watched, self.account_id))
        return await self.observe(await self._books.stored(keys))

    async def observe(self, payments: Sequence[Payment], *, resend: bool = True) -> dict[str, Seen]:
        """Not knowing is not failure: if the node gives no answer, the payments stay pending, and say why."""
        seen = {payment.key: Seen(payment) for payment in payments}
        receipts = [each.receipt for each in payments if each.receipt and each.stage in WATCHED]
        if not receipts:
            return seen
        receipts.sort(key=lambda each: each.plan.is_authorization)
        sorts = groupby(receipts, key=lambda each: each.plan.is_authorization)
        observed = [found for _, alike in sorts for found in await self._ask_node([*alike])]
        refusals = await self._broadcast([t for each in observed for t in each.unsent] if resend else [])
        async for some in in_pieces([*zip(receipts, observed, strict=True)]):
            events = {}
            for before, found in some:
                after, payment = _noting(found.receipt, refusals), seen[before.key].payment
                seen[before.key] = Seen(payment, found.finding, found.blocked)
                if after != before or payment.stage is Stage.RESOLVED:
                    events[before.key] = [on.Progressed(before, after, found.finding)]
            # What the chain shows can be seen again, so it need not wait for the disk.
            for payment in await self._books.apply_each(events, sync=False) if events else ():
                seen[payment.key] = seen[payment.key]._replace(payment=payment)
        return seen

    async def send(self, payment: Payment, transactions: Sequence[Transaction]) -> tuple[Payment, bool]:
        """Broadcast what has just been stored. Returns the payment, and whether the node took it all."""
        assert payment.receipt
        with suppress(StorageError):  # The bytes are stored, so the next look sends them.
            if not (refusals := await self._broadcast(transactions)):
                return payment, True
            event = on.Progressed(payment.receipt, _noting(payment.receipt, refusals))
            payment = await self._books.apply(payment.key, event)
        return payment, False

    async def _ask_node(self, alike: Sequence[Receipt]) -> list[Observation]:
        try:
            with reading_replies(self._account.chain.name):
                return await self._account.carrier(alike[0].plan).observe(alike, self._is_ours)
        except RemitError as error:
            return [Observation(each.changed(detail=error.message), Finding.NO_ANSWER) for each in alike]

    async def _is_ours(self, name: str) -> bool:
        return await self._books.read(lambda tx: records.owner_of(tx, "transaction", name)) is not None

    async def _broadcast(self, transactions: Sequence[Transaction]) -> Mapping[str, str]:
        """Returns why some were not taken. That ends nothing, since another node may hold the bytes."""
        transactions = [each for each in transactions if not each.authorization]  # Those go to their payees.
        if transactions and (freeze := await self._books.read(permission.frozen)):
            held = {each.hash: freeze.reason.message for each in transactions if not each.undoes}
            return held | dict(await self._send([each for each in transactions if each.undoes]))
        return await self._send(transactions)

    async def _send(self, transactions: Sequence[Transaction]) -> Mapping[str, str]:
        if not transactions:
            return {}
        try:
            with reading_replies(self._account.chain.name):
                return await self._account.driver.send(transactions)
        except RemitError as error:
            return {transaction.hash: error.message for transaction in transactions}

    async def _look_for_all_who_wait(self) -> None:
        async with self._looking:
            wanted, self._wanted = self._wanted, {}
            try:
                seen = await self._look_around(set(wanted.values()))
            except BaseException as error:
                for done in wanted:
                    if not done.done():
                        done.set_exception(error) if isinstance(error, Exception) else done.cancel()
                if not isinstance(error, Exception):
                    raise
            else:
                for done in wanted:
                    if not done.done():
                        done.set_result(seen)

    async def _look_around(self, keys: Collection[str]) -> dict[str, Seen]:
        wanted = await self._books.stored([*keys])

        def gather(tx: Tx) -> list[Payment]:
            lanes = {p.receipt.lane for p in wanted if p.receipt and not p.receipt.transactions}
            ahead = [payment for lane in lanes for payment in records.in_lane(tx, self.account_id, lane)]
            oldest = f"stage = '{Stage.SIGNED}' AND account = ? ORDER BY seq LIMIT {_CATCH_UP}"
            return list(
                {p.key: p for p in (*records.where(tx, oldest, self.account_id), *ahead, *wanted)}.values()
            )

        seen = await self.observe(await self._books.read(gather))
        if any(seen[key].blocked for key in keys):
            seen |= await self.look_at_all()
        return seen


def _noting(receipt: Receipt, refusals: Mapping[str, str]) -> Receipt:
    why = next((refusals[each.hash] for each in receipt.transactions if each.hash in refusals), None)
    return receipt.changed(detail=f"it will be sent again: {why}") if why else receipt
