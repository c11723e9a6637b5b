"""The wallet: checks a response against its intent, and carries it out once."""

import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Self, cast

from remit.chains.config import Chain
from remit.protocol import ChainIntent, Delivery, Intent, RemitError, Response
from remit.protocol.formats import printable
from remit.storage import Store, Tx, open_database
from remit.wallet import events as on
from remit.wallet import history, permission, records, spending, terms, upgrade
from remit.wallet.accounts import Account, SignerFailed, Signers, open_accounts
from remit.wallet.books import Books, Claim
from remit.wallet.bundles.starting import Starter
from remit.wallet.checks import Checks
from remit.wallet.committing import Committer
from remit.wallet.contacts import Contacts, WrittenContacts
from remit.wallet.control import Control
from remit.wallet.directory import Directory
from remit.wallet.driver import reading_replies
from remit.wallet.fees import FeeRules
from remit.wallet.notices.channels import Channel
from remit.wallet.notices.courier import Courier
from remit.wallet.notices.outbox import Outbox
from remit.wallet.payments import PastAttempt, Payment, Stage
from remit.wallet.policy import Policy, Spent
from remit.wallet.receipts import Receipt
from remit.wallet.refusals import RefusalCode, Refused
from remit.wallet.tellers import Tellers
from remit.wallet.verdicts import Approval, ApprovalRequired, Request, Verdict

if TYPE_CHECKING:
    from remit.wallet.evm import Decoder

OWNER = "the owner"
_JOIN_S = 60


class Wallet(Directory):
    """Trusts its own settings and its nodes, and nothing that an agent or a model says.

    `store` is what makes a commit happen once, so `:memory:` is for tests only. With no `policy`,
    nothing is signed without a person's approval.

    `books`, `tellers`, `committer`, `starter`, `outbox` and `courier` are Remit's own, and may change.
    """

    accounts: tuple[Account, ...]
    config_path: Path | None = None
    """The remit.toml that it was made from."""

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
        notify: Mapping[str, Channel] | None = None,
    ) -> None:
        self.chains = tuple(chains)
        self.contacts = Contacts(contacts or {}, self.chains)
        self.policy = policy or Policy()
        self.policy.verify_names(self.chains)
        self.contacts.verify_names(self.policy.recipients)
        self.accounts = open_accounts(self.chains, signers, decoders)
        self.default_chain = default_chain and self.account(default_chain).chain.name
        self.fees = FeeRules(self.chains, self.policy)
        self._checks = Checks(self.chains, self.accounts, self.policy, self.contacts, self.fees)
        self.books = Books(open_database(store))
        self.books.upgrades.append(partial(upgrade.move_wallet, self.chains))
        self.outbox = Outbox(self.books, self.chains, self.policy)
        self.courier = Courier(self.books, notify or {})
        self.books.on_saved = self.outbox.record
        self.books.upgrades.append(self.courier.introduce)
        self.tellers = Tellers(self.accounts, self.books)
        self.committer = Committer(self.books, self._checks, self.tellers)
        self.starter = Starter(self.books, self.committer, self)
        self.control = Control(self.books, self)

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
        wallet = cls(
            config.open_chains(),
            config.signers(password),
            config.policy,
            store=config.store_for("wallet"),
            decoders=[*decoders, *config.open_decoders()],
            default_chain=config.default_chain,
            contacts=config.contacts,
            notify=config.notify,
        )
        wallet.config_path = config.path_to(Path(path).name)
        wallet.books.marker = config.used_marker
        wallet.books.upgrades.append(
            partial(upgrade.move_history, wallet.chains, config.store_for("history"))
        )
        return wallet

    async def __aenter__(self) -> Self:
        await self.books.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.tellers.close()
        try:
            if self.outbox.has_news:
                self.outbox.has_news = False
                await self.courier.try_briefly()
        finally:
            await self.books.close()

    def account(self, chain: str) -> Account:
        """The first account on the chain with this name or id."""
        return cast(Account, super().account(chain))

    async def balances(self, chain: str) -> dict[str, int]:
        """Base units of each listed token on a chain, by symbol."""
        account = self.account(chain)
        with reading_replies(account.chain.name):
            return await account.reader.balances()

    async def budget(self, chain: str) -> dict[str, int]:
        """Base units left today of each token on a chain that has a budget, by symbol."""
        where, spent = self.account(chain).chain, await self._spent()
        left = {
            t.symbol: self.policy.left_today(self.chains, where, t, spent)
            for t in (where.native, *where.tokens)
        }
        return {symbol: units for symbol, units in left.items() if units is not None}

    # Checking

    async def screen(self, intent: ChainIntent, *, grant: str | None = None, key: str | None = None) -> None:
        """Raise Refused if no response to this intent could pass, so that no agent need be asked."""
        account, order = await self.committer.screen(intent, grant, key)
        await self.tellers.at(account.chain.id, account.address).require_funds(order, afresh=True)

    async def inspect(self, intent: Intent, response: Response) -> Verdict:
        """Judge an unsigned response: all but who sent it, and whether a person must be asked."""
        return await self._checks.examine(intent, response, await self._spent(), time.time())

    async def check(
        self, delivery: Delivery, *, key: str | None = None, approval: Approval | None = None
    ) -> Verdict:
        """Run all four checks, as `commit` would with these arguments. Nothing is signed or stored."""
        payment = await self.books.find(delivery.intent.id if key is None else terms.valid_key(key))
        return (await self.committer.judge(delivery, payment, approval))[0]

    # Committing

    async def commit(
        self,
        delivery: Delivery,
        *,
        key: str | None = None,
        approval: Approval | None = None,
        memo: str | None = None,
        requester: str | None = None,
    ) -> Receipt:
        """Check, sign, store and broadcast, once for each key and each intent; later calls get that receipt.

        Raises Refused, or ApprovalRequired, if nothing was signed. It does not wait for blocks, and
        a swap that follows an ERC-20 approval is only sent by a later call, so follow it with `wait`.
        """
        payment, was_mine = await self._offer(
            delivery, lambda claim: self.committer.commit(claim, approval), key, memo, requester
        )
        if (receipt := payment.shown_receipt) is None:
            _raise_why_unsigned(payment)
        return receipt if was_mine else await self.refresh(receipt)

    async def refresh(self, receipt: Receipt) -> Receipt:
        """Look at the chain once, and carry the payment as far as it goes without waiting."""
        if receipt.status != "pending":
            return receipt
        payment, _ = await self.tellers.of(receipt).refresh((await self._signed(receipt.key)).key)
        return _shown(payment, receipt)

    async def wait(
        self,
        receipt: Receipt,
        *,
        timeout_s: float | None = None,
        on_change: Callable[[Receipt], object] | None = None,
    ) -> Receipt:
        """Carry a payment on until it is final. When the time is up, it is returned still pending.

        The default is ten minutes, or twice the chain's usual time to finality if that is longer.
        """

        def tell(payment: Payment) -> None:
            nonlocal receipt
            before, receipt = receipt, _shown(payment, receipt)
            if on_change and receipt != before:
                on_change(receipt)

        if receipt.status == "pending":
            tell(await self.tellers.of(receipt).follow(await self._signed(receipt.key), timeout_s, tell))
        return receipt

    async def settle(self) -> list[Receipt]:
        """Refresh every pending payment, as after a restart, and return them as they now stand."""
        return [receipt for each in await self.tellers.settle() if (receipt := each.shown_receipt)]

    # Stepping in

    async def speed_up(self, receipt: Receipt, *, by_owner: bool = True) -> Receipt:
        """Sign the step that hangs again, on the same nonce, with a higher fee."""
        teller = self.tellers.of(receipt)

        def within_limits(tx: Tx, old: Payment, new: Payment) -> None:
            if new.receipt and not (by_owner and new.receipt.given_up):  # The owner may always undo.
                grant = None if by_owner else new.grant
                self.committer.check_limits(tx, teller, new.receipt, grant, instead_of=old.receipt)
            if new.receipt and new.receipt.approved_by and not by_owner:
                approved = new.request.bounds.network_fee if new.request else 0
                if new.receipt.plan.network_fee > approved:
                    why = "that could cost more than was approved, so only the owner can speed it up"
                    raise Refused(RefusalCode.OUTSIDE_APPROVAL, why)

        payment = await self._signed(receipt.key)
        if past := _past(payment, receipt):
            return past.receipt
        if not (payment.receipt and payment.receipt.given_up) and (freeze := await self.control.frozen()):
            raise Refused.of([freeze.reason])
        return _shown(await teller.speed_up(payment.key, within_limits), receipt)

    async def cancel(self, receipt: Receipt, *, by: str = OWNER) -> Receipt:
        """Never sign the action, and race one that hangs with an empty transaction. Either may win."""
        if past := _past(await self._signed(receipt.key), receipt):
            return past.receipt
        return _shown(await self.tellers.cancel(receipt.key, on.Cancelled(_name(by), True)), receipt)

    async def resolve(self, id: str, *, happened: bool, by: str) -> Receipt:
        """End the pending payment under a key on a person's word. It is refused while a node can tell."""
        payment = await self._signed(id)
        if payment.receipt is None:
            raise RemitError(f"nothing is signed under {payment.key} now", code="cannot_resolve")
        resolved = await self.tellers.of(payment.receipt).stop(
            payment.key, lambda seen: on.Resolved(happened, _name(by), seen.finding)
        )
        return _shown(resolved, payment.receipt)

    async def retry(self, key: str, *, by: str) -> None:
        """Free a key whose payment has finally failed, so that `commit` takes a new delivery under it."""
        async with self.books.claiming() as claim:
            claim.payment = await self.books.get(key)
            freed = RemitError("it has been freed for a retry, and not committed again", code="retried")
            await claim.record(
                on.Retried(claim.runner, _name(by), True), on.Failed(claim.runner, freed, True)
            )

    # Asking a person

    async def hold(
        self,
        delivery: Delivery,
        *,
        key: str | None = None,
        memo: str | None = None,
        requester: str | None = None,
    ) -> Request:
        """Put a delivery before a person even if the policy covers it, or raise Refused."""
        payment, _ = await self._offer(delivery, self.committer.judge_and_hold, key, memo, requester)
        if payment.receipt:
            raise RemitError(f"{payment.key} has been signed already", code="already_decided")
        if payment.request is None or payment.ending:
            _raise_why_unsigned(payment)
        return payment.request

    async def pending(self) -> list[Request]:
        """Requests that wait for a person, or are approved and not yet signed. Oldest first."""
        payments = await self.books.at_stage(Stage.WAITING, Stage.APPROVED)
        return sorted((each.request for each in payments if each.request), key=lambda each: each.created_at)

    async def request(self, key: str) -> Request | None:
        """The latest request for approval under this key."""
        payment = await self.books.find(key)
        return payment.request if payment else None

    async def approve(self, id: str, *, by: str) -> Request:
        """Let one payment under the request's key, and within its bounds, be signed in the next hour."""
        return await self._decide(on.Approved(id, _name(by)))

    async def deny(self, id: str, *, by: str = OWNER) -> Request:
        """Refuse the request's key for good. This also withdraws an approval that has not been used."""
        return await self._decide(on.Denied(id, _name(by)))

    # Looking back

    async def receipt(self, key: str) -> Receipt | None:
        """The stored receipt under a key or an intent's id. No node is asked."""
        payment = await self.books.find(key)
        return payment.shown_receipt if payment else None

    async def delivery(self, receipt: Receipt) -> Delivery:
        """The signed messages that led to a receipt."""
        payment = await self.books.get(receipt.key)
        attempt = _past(payment, receipt) or payment.candidate
        if attempt is None or attempt.delivery is None or receipt.plan.is_authorization:
            raise RemitError(f"the delivery of {receipt.key} is not stored", code="not_found")
        return Delivery.from_json(attempt.delivery)

    async def unsettled(self) -> list[Receipt]:
        """The payments that were pending when last looked at, oldest first."""
        signed = await self.books.read(lambda tx: records.where(tx, f"stage = '{Stage.SIGNED}' ORDER BY seq"))
        return [each.receipt for each in signed if each.receipt]

    async def history(self, *, limit: int = 50, offset: int = 0) -> list[Receipt]:
        """Stored receipts, newest first."""
        payments = await history.page(self.books, history.Query(signed_only=True), limit, offset)
        return [receipt for each in payments if (receipt := each.shown_receipt)]

    async def _offer(
        self,
        delivery: Delivery,
        act: Callable[[Claim], Awaitable[None]],
        key: str | None,
        memo: str | None,
        requester: str | None,
    ) -> tuple[Payment, bool]:
        """Claim a key, and act on the delivery if nothing is signed under it. Tells whether it acted."""
        intent = delivery.intent
        if not isinstance(intent, ChainIntent):
            raise RemitError("a text response has nothing to commit", code="nothing_to_commit")
        draft = terms.draft(intent, self.chains, time.time(), key=key, memo=memo, requester=requester)
        async with self.books.claiming() as claim:
            await claim.ask(draft, on.Asked(claim.runner, intent, decides=True), _JOIN_S)
            if not claim.may_be_runner:
                return claim.payment, False
            claim.note(on.Delivered(claim.runner, delivery))
            try:
                await act(claim)
            except RemitError as error:
                # A request that stands outlives this delivery, since its caller may bring a better one.
                await claim.record(on.Failed(claim.runner, error, final=False))
                if claim.payment.receipt is None:
                    raise (error.__cause__ if isinstance(error, SignerFailed) else None) or error  # noqa: B904
        return claim.payment, True

    async def _decide(self, decision: on.Approved | on.Denied) -> Request:
        if (payment := await self.books.find(decision.request_id, "request")) is None:
            why = f"no request has the id {printable(decision.request_id, 60)}; `remit pending` lists them"
            raise RemitError(why, code="not_found")

        def unless_frozen(tx: Tx, old: Payment, new: Payment) -> None:
            if (
                old.stage is Stage.WAITING
                and new.stage is Stage.APPROVED
                and (freeze := permission.frozen(tx))
            ):
                raise Refused.of([freeze.reason])

        request = (await self.books.apply(payment.key, decision, guard=unless_frozen)).request
        assert request
        return request

    async def _signed(self, key: str) -> Payment:
        payment = await self.books.find(key)
        if payment is None or not (payment.receipt or payment.earlier):
            raise RemitError(
                f"this wallet has signed nothing under the key {printable(key)}", code="not_found"
            )
        return payment

    async def _spent(self) -> Spent:
        return await self.books.read(lambda tx: spending.spent(tx, time.time()))


def _name(by: str) -> str:
    return printable(by, terms.MAX_KEY_CHARS)


def _past(payment: Payment, like: Receipt) -> PastAttempt | None:
    """The attempt of this receipt, if a retry has followed it."""
    attempt = like.intent_id, like.created_at
    return next((p for p in payment.earlier if (p.receipt.intent_id, p.receipt.created_at) == attempt), None)


def _shown(payment: Payment, like: Receipt) -> Receipt:
    """The receipt of the same attempt as `like`, as it stands now."""
    return past.receipt if (past := _past(payment, like)) else payment.shown_receipt or like


def _raise_why_unsigned(payment: Payment) -> NoReturn:
    if payment.ending and (problem := payment.problem):
        if problem.code in list(RefusalCode):
            raise Refused(RefusalCode(problem.code), problem.message)
        raise RemitError(problem.message, code=problem.code)
    if payment.request and payment.runner is None:
        raise ApprovalRequired(payment.request)
    raise RemitError(f"another call is working on {payment.key}; commit it again later", code="account_busy")
