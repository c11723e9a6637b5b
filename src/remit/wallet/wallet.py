"""The wallet: checks a response against its intent, and carries it out once."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Self

from remit.chains.config import Chain
from remit.protocol import (
    ChainIntent,
    ConfigError,
    Delivery,
    Intent,
    RemitError,
    Response,
    SwapIntent,
    TransferIntent,
)
from remit.protocol.formats import printable
from remit.storage import Store, Tx, open_database
from remit.wallet import records
from remit.wallet.accounts import Account, Signers, account_for, open_accounts
from remit.wallet.checks import Checks
from remit.wallet.contacts import Contacts, WrittenContacts
from remit.wallet.driver import Book, Driver
from remit.wallet.ledger import Entry, Ledger
from remit.wallet.policy import Policy, Spent
from remit.wallet.receipts import Receipt
from remit.wallet.refusals import Reason, RefusalCode, Refused
from remit.wallet.verdicts import Approval, ApprovalRequired, Request, Verdict

if TYPE_CHECKING:
    from remit.wallet.evm import Decoder

SIGNING_WINDOW_S = 600
MAX_KEY_CHARS = 200


class Wallet:
    """Trusts its own settings and its nodes, and nothing that an agent or a model says.

    `store` is what makes a commit happen once, so `:memory:` is for tests only. With no `policy`,
    nothing is signed without a person's approval.
    """

    def __init__(
        self,
        chains: Sequence[Chain],
        signers: Signers,
        policy: Policy | None = None,
        *,
        store: Store,
        decoders: Sequence["Decoder"] = (),
        default_chain: str | None = None,
        contacts: WrittenContacts | None = None,
    ) -> None:
        self.chains = tuple(chains)
        self.contacts = Contacts(contacts or {}, self.chains)
        self.policy = policy or Policy()
        self.policy.verify_names(self.chains)
        self.accounts = open_accounts(self.chains, signers, decoders)
        self.default_chain = default_chain and self.account(default_chain).chain.name
        self._checks = Checks(self.chains, self.accounts, self.policy)
        self._ledger = Ledger(open_database(store))

    @classmethod
    def from_config(
        cls,
        path: str | os.PathLike[str],
        *,
        password: str | Callable[[], str] | None = None,
        decoders: Sequence["Decoder"] = (),
    ) -> Self:
        """The wallet that a remit.toml describes. A keystore's password is first needed to sign."""
        from remit.wallet.config import read_config

        config = read_config(path)
        return cls(
            config.open_chains(),
            config.signers(password),
            config.policy,
            store=config.store_for("wallet"),
            decoders=[*decoders, *config.open_decoders()],
            default_chain=config.default_chain,
            contacts=config.contacts,
        )

    async def __aenter__(self) -> Self:
        await self._ledger.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        for account in self.accounts:
            await account.driver.close()
        await self._ledger.close()

    def account(self, chain: str) -> Account:
        """The first account on the chain with this name or id."""
        for account in self.accounts:
            if chain == account.chain.id or chain.casefold() == account.chain.name.casefold():
                return account
        known = ", ".join(chain.name for chain in self.chains) or "none"
        raise ConfigError(
            f"no chain is called {printable(chain, 60)}; this wallet has {known}", code="unknown_chain"
        )

    async def balances(self, chain: str) -> dict[str, int]:
        """Base units of each listed token on a chain, by symbol."""
        return await self.account(chain).driver.balances()

    async def budget(self, chain: str) -> dict[str, int]:
        """Base units left today of each token on a chain that has a budget, by symbol."""
        on, spent = self.account(chain).chain, await self._spent()
        left = {t.symbol: self.policy.left_today(self.chains, on, t, spent) for t in (on.native, *on.tokens)}
        return {symbol: units for symbol, units in left.items() if units is not None}

    # Checking

    async def screen(self, intent: SwapIntent | TransferIntent) -> None:
        """Raise Refused if no response to this intent could pass, so that no agent need be asked."""
        account, order = self._checks.screen(intent, None, None, await self._spent())
        token = order.token_in
        if (held := (await account.driver.balances())[token.symbol]) < order.amount:
            why = f"the wallet holds {token.show(held)}, less than {token.show(order.amount)}"
            raise Refused(RefusalCode.INSUFFICIENT_FUNDS, why)

    async def inspect(self, intent: Intent, response: Response) -> Verdict:
        """Judge an unsigned response: all but who sent it, and whether a person must be asked."""
        return await self._checks.examine(intent, response, await self._spent(), time.time())

    async def check(
        self, delivery: Delivery, *, key: str | None = None, approval: Approval | None = None
    ) -> Verdict:
        """Run all four checks, as `commit` would with these arguments. Nothing is signed or stored."""
        return (await self._judge(delivery, _key_for(delivery, key), approval))[0]

    async def _judge(
        self, delivery: Delivery, key: str, approval: Approval | None
    ) -> tuple[Verdict, Approval | None]:
        request = await self.request(key)
        if request and request.status == "denied":
            return Verdict(reasons=[Reason(RefusalCode.DENIED, f"{request.decided_by} denied this")]), None
        if request and approval is None:
            approval = request.approval(time.time())
        return self._checks.allow(await self.inspect(delivery.intent, delivery.response), approval), approval

    # Committing

    async def commit(
        self, delivery: Delivery, *, key: str | None = None, approval: Approval | None = None
    ) -> Receipt:
        """Check, sign, store and broadcast, once for each key and each intent; later calls get that receipt.

        Raises Refused, or ApprovalRequired, if nothing was signed. It does not wait for blocks, and
        a swap that follows an ERC-20 approval is only sent by a later call, so follow it with `wait`.
        """
        intent, key = delivery.intent, _key_for(delivery, key)

        def find(tx: Tx) -> Receipt | None:
            return records.find(tx, key, intent.id)

        if known := await self._ledger.read(find):
            return await self.refresh(known)
        if not isinstance(intent, ChainIntent):
            raise RemitError("a text response has nothing to commit", code="nothing_to_commit")
        account = account_for(self.accounts, intent.user.chain, intent.user.address)
        async with self._ledger.writing(account) as writer:
            await writer.advance_all()
            if known := await self._ledger.read(find):
                return known
            verdict, approval = await self._judge(delivery, key, approval)
            verdict.raise_if_refused()
            if verdict.needs_approval:
                raise ApprovalRequired(await self._ask(key, verdict, delivery))
            now = time.time()
            receipt = Receipt(
                key=key,
                intent_id=intent.id,
                agent_id=delivery.response.agent_id,
                chain=account.chain.id,
                coin=account.chain.native,
                order=verdict.order,
                plan=verdict.plan,
                created_at=now,
                sign_by=min(now + SIGNING_WINDOW_S, intent.metadata.deadline or float("inf")),
                approved_by=approval and approval.by,
            )

            def admit(tx: Tx, receipt: Receipt) -> None:
                # Again, in the transaction that reserves it: another account may share this budget.
                spent = records.spent(tx, time.time())
                if over := list(
                    self.policy.over_limits(self.chains, account.chain, receipt.spending(), spent)
                ):
                    raise Refused.of(over)
                records.begin(tx, receipt, delivery.to_json(), now)

            entry = Entry(writer, receipt, admit)
            await entry.save(await writer.drive(entry, account.driver.advance))
            return entry.receipt

    async def refresh(self, receipt: Receipt) -> Receipt:
        """Look at the chain once, and carry the commit as far as it goes without waiting."""
        if receipt.status != "pending":
            return receipt
        async with self._ledger.writing(self._account_of(receipt)) as writer:
            await writer.advance_all()
        return await self._stored(receipt.key)

    async def wait(
        self,
        receipt: Receipt,
        *,
        timeout_s: float = 600,
        on_change: Callable[[Receipt], object] | None = None,
    ) -> Receipt:
        """Carry a commit on until it is final. When the time is up, it is returned still pending."""
        deadline, pause_s = time.monotonic() + timeout_s, 0.05
        while True:
            before, receipt = receipt, await self.refresh(receipt)
            if on_change and receipt != before:
                on_change(receipt)
            if receipt.status != "pending" or (left_s := deadline - time.monotonic()) <= 0:
                return receipt
            await asyncio.sleep(min(pause_s := min(1.5 * pause_s, 2), left_s))

    async def settle(self) -> list[Receipt]:
        """Refresh every pending commit, as after a restart, and return them as they now stand."""
        receipts = await self.unsettled()
        for account in self.accounts:
            if any(account.is_(receipt.chain, receipt.order.account) for receipt in receipts):
                async with self._ledger.writing(account) as writer:
                    await writer.advance_all()
        return [await self._stored(receipt.key) for receipt in receipts]

    async def speed_up(self, receipt: Receipt) -> Receipt:
        """Sign the step that hangs again, on the same nonce, with a higher fee."""
        return await self._intervene(receipt, lambda driver, book: driver.speed_up(book))

    async def cancel(self, receipt: Receipt) -> Receipt:
        """Race the step that hangs with an empty transaction on its nonce. Either may win."""
        return await self._intervene(receipt, lambda driver, book: driver.cancel(book))

    async def resolve(self, id: str, *, happened: bool, by: str) -> Receipt:
        """End a pending commit, named by its key, on a person's word. For when no node can tell any more."""

        def close(_: Driver, book: Book) -> Awaitable[None]:
            status = "confirmed" if happened else "cancelled"
            return book.save(book.receipt.changed(status=status, detail=f"resolved by {by}"))

        return await self._intervene(await self._stored(id), close)

    async def _intervene(self, receipt: Receipt, step: Callable[[Driver, Book], Awaitable[None]]) -> Receipt:
        account = self._account_of(receipt)
        async with self._ledger.writing(account) as writer:
            await writer.advance_all()
            entry = Entry(writer, await self._stored(receipt.key))
            if entry.receipt.status == "pending":
                await step(account.driver, entry)
            return entry.receipt

    # Asking a person

    async def hold(self, delivery: Delivery, *, key: str | None = None) -> Request:
        """Put a delivery before a person even if the policy covers it, or raise Refused."""
        verdict = await self.check(delivery, key=key)
        verdict.approval("")  # Raises unless a person could approve it.
        return await self._ask(_key_for(delivery, key), verdict, delivery)

    async def pending(self) -> list[Request]:
        """Requests that wait for a person, or are approved and not yet committed. Oldest first."""
        return await self._ledger.read(lambda tx: records.open_requests(tx, time.time()))

    async def request(self, key: str) -> Request | None:
        """The latest request for approval under this key."""
        return await self._ledger.read(lambda tx: records.request_for(tx, key))

    async def approve(self, id: str, *, by: str) -> Request:
        """Let a commit under the request's key, and within its bounds, be signed in the next hour."""
        return await self._ledger.write(lambda tx: records.decide(tx, id, True, by, time.time()))

    async def deny(self, id: str, *, by: str = "the owner") -> Request:
        """Refuse every commit under the request's key."""
        return await self._ledger.write(lambda tx: records.decide(tx, id, False, by, time.time()))

    async def _ask(self, key: str, verdict: Verdict, delivery: Delivery) -> Request:
        return await self._ledger.write(
            lambda tx: records.ask(tx, key, verdict, delivery.to_json(), time.time())
        )

    # Looking back

    async def receipt(self, key: str) -> Receipt | None:
        """The stored receipt under a key or an intent's id. No node is asked."""
        return await self._ledger.read(lambda tx: records.find(tx, key))

    async def delivery(self, receipt: Receipt) -> Delivery:
        """The signed messages that led to a commit."""
        return Delivery.from_json(await self._ledger.read(lambda tx: records.delivery_of(tx, receipt.key)))

    async def unsettled(self) -> list[Receipt]:
        """The commits that were pending when last looked at, oldest first."""
        return await self._ledger.read(records.unsettled)

    async def history(self, *, limit: int = 50, offset: int = 0) -> list[Receipt]:
        """Stored receipts, newest first."""
        return await self._ledger.read(lambda tx: records.history(tx, limit, offset))

    async def _stored(self, key: str) -> Receipt:
        if (receipt := await self.receipt(key)) is None:
            raise RemitError(f"this wallet has no commit under the key {printable(key)}", code="not_found")
        return receipt

    async def _spent(self) -> Spent:
        return await self._ledger.read(lambda tx: records.spent(tx, time.time()))

    def _account_of(self, receipt: Receipt) -> Account:
        return account_for(self.accounts, receipt.chain, receipt.order.account)


def valid_key(key: str) -> str:
    if not 0 < len(key) <= MAX_KEY_CHARS or not key.isprintable():
        raise ConfigError(f"a key is 1 to {MAX_KEY_CHARS} printable characters", code="invalid_key")
    return key


def _key_for(delivery: Delivery, key: str | None) -> str:
    return delivery.intent.id if key is None else valid_key(key)
