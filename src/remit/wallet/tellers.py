"""The tellers of all a wallet's accounts, and what is asked of them by a payment's key."""

import asyncio
from collections.abc import Sequence

from remit.storage import Tx
from remit.wallet import events as on
from remit.wallet import records
from remit.wallet.accounts import Account, account_for
from remit.wallet.books import Books
from remit.wallet.payments import WATCHED, Payment, Stage
from remit.wallet.receipts import Receipt
from remit.wallet.teller import Teller
from remit.wallet.watcher import Seen


class Tellers:
    def __init__(self, accounts: Sequence[Account], books: Books) -> None:
        self._accounts = accounts
        self._books = books
        self._tellers = [Teller(account, books) for account in accounts]

    def at(self, chain_id: str, address: str) -> Teller:
        """Raises Refused if the wallet has no such account."""
        account = account_for(self._accounts, chain_id, address)
        return next(teller for teller in self._tellers if teller.account is account)

    def of(self, receipt: Receipt) -> Teller:
        return self.at(receipt.chain, receipt.order.account)

    async def settle(self) -> list[Payment]:
        """Refresh every pending payment, and return them as they now stand."""
        signed = f"stage = '{Stage.SIGNED}' ORDER BY seq"
        keys = await self._books.read(lambda tx: records.keys_where(tx, signed))
        await asyncio.gather(*(teller.settle() for teller in self._tellers))
        return await self._books.stored(keys)

    async def cancel(self, key: str, cancelled: on.Cancelled) -> Payment:
        """Stop a payment at any stage. What is not signed yet simply ends."""

        def cancel_unsigned(tx: Tx) -> tuple[Payment, Receipt | None]:
            payment = self._books.change(tx, key, [])
            if payment.stage in WATCHED:
                return payment, payment.receipt
            return self._books.change(tx, key, [(cancelled, None)]), None

        key = (await self._books.get(key)).key
        payment, signed = await self._books.write(cancel_unsigned)
        if signed is None:
            return payment
        teller = self.of(signed)

        def decide(seen: Seen) -> on.Event:
            if seen.payment.receipt and seen.payment.stage is Stage.SIGNED:
                teller.account.carrier(seen.payment.receipt.plan).check_cancel(seen.payment.receipt)
            return cancelled

        return await teller.stop(payment.key, decide)

    async def close(self) -> None:
        for teller in self._tellers:
            await teller.close()
