"""The whole path for a request: quotes, response, check, approval, commit, receipt."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Self, TypedDict, Unpack

from remit.actions.arguments import arguments_for
from remit.actions.auction import bid_for
from remit.actions.balances import holdings
from remit.actions.bundles import BundleErrand
from remit.actions.errand import Decider, Errand, join_s
from remit.actions.fees import Bidding
from remit.actions.held import Holdings
from remit.actions.reports import send_reports
from remit.actions.requests import REQUESTS, SWAP, Values
from remit.actions.runs import OnUpdate, Run, RunPart, step_by_step
from remit.actions.shorthands import Shorthands
from remit.protocol import ConfigError, Intent, RemitError
from remit.protocol.formats import printable
from remit.sdk import Client, TrackRecord
from remit.storage import MEMORY, Store
from remit.support.pieces import one_by_one
from remit.support.tasks import Tasks
from remit.wallet import Wallet, history, records, replies, terms, upgrade
from remit.wallet import events as on
from remit.wallet.books import Claim
from remit.wallet.bundles.parts import State
from remit.wallet.bundles.state import BATCH
from remit.wallet.bundles.store import parts_of
from remit.wallet.kinds import kind_of
from remit.wallet.notices import pages
from remit.wallet.notices.notice import Notice
from remit.wallet.payments import Bid, Payment, Stage

if TYPE_CHECKING:
    from remit.actions.remote import RemoteDesk

log = logging.getLogger(__name__)

_REPORTS_AT_ONCE = 50


class RunOptions(TypedDict, total=False):
    """As `Desk.run` takes them."""

    key: str | None
    confirm: Decider
    wait_s: float | None
    on_update: OnUpdate | None
    requester: str | None
    reopen: bool
    from_owner: bool
    grant: str | None


class Filters(TypedDict, total=False):
    """Each word of `search` must occur in the key, request, memo, a name or a hash. `until` is left out."""

    search: str | None
    status: str | Collection[str] | None
    since: datetime | float | None
    until: datetime | float | None
    grant: str | None


class Desk(Shorthands):
    """Runs requests through a Client and a Wallet. It opens and closes both.

    Every record is in the wallet's store. `store` only names where the first release kept its history.
    """

    wallet: Wallet
    grant: str | None = None
    """The grant that a desk acts by. The owner's has none."""
    loop: asyncio.AbstractEventLoop | None = None
    """The event loop that it is open on, within `async with`."""

    def __init__(self, client: Client, wallet: Wallet, *, store: Store = MEMORY) -> None:
        self.client = client
        self.wallet = wallet
        self._books = wallet.books
        wallet.books.upgrades.append(partial(upgrade.move_history, wallet.chains, store))

    @classmethod
    def from_config(
        cls, path: str | os.PathLike[str], *, password: str | Callable[[], str] | None = None
    ) -> Self:
        """The hub, identity and wallet that a remit.toml describes."""
        from remit.actions.embedded import open_client
        from remit.wallet.config import read_config

        return cls(open_client(read_config(path)), Wallet.from_config(path, password=password))

    @staticmethod
    def connect(url: str, token: str) -> "RemoteDesk":
        """The desk that `remit serve` holds, as far as a grant's token opens it. Use it in `async with`."""
        from remit.actions.remote import RemoteDesk

        return RemoteDesk(url, token)

    async def __aenter__(self) -> Self:
        try:
            await self._books.open()
        except BaseException:
            await self.close()
            raise
        self.loop = asyncio.get_running_loop()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self.loop = None
        await self.client.close()
        await self.wallet.close()

    # Asking

    async def run(
        self,
        intent: Intent,
        *,
        key: str | None = None,
        confirm: Decider = None,
        wait_s: float | None = None,
        on_update: OnUpdate | None = None,
        memo: str | None = None,
        requester: str | None = None,
        reopen: bool = True,
        grant: str | None = None,
        from_owner: bool = False,
    ) -> Run:
        """Carry an intent out, or on from where its key left off. Refusals and failures are in the Run.

        Without `confirm`, what the policy does not cover ends as `waiting`, for `approve` or `deny`. With
        "later", everything does. A key that ended unsigned is decided afresh, unless `reopen` is false.
        Unless it is `from_owner`, a paid request reaches no unlisted host before a person approves.
        """
        now = time.time()
        draft = terms.draft(
            intent, self.wallet.chains, now, key=key, memo=memo, requester=requester, grant=grant
        ).changed(from_owner=from_owner and grant is None)
        if draft.moves_funds and not (draft.bundle or draft.kind in REQUESTS):
            raise ConfigError(f"only the wallet itself makes a payment of the kind `{draft.kind}`")
        async with self._claiming(on_update, now) as claim:
            asked = on.Asked(
                claim.runner, intent, callable(confirm), reopen, grant, draft.from_owner, draft.summary
            )
            await claim.ask(draft, asked, join_s(wait_s))
            return await self._carry_out(claim, confirm, wait_s, insist=reopen)

    async def request(self, name: str, values: Values, **options: Unpack[RunOptions]) -> Run:
        """`run` for typed values: `request("send", {"amount": "5", "token": "USDC", "to": "bob"})`."""
        values = arguments_for(name).read(values).model_dump()
        return await self.run(REQUESTS[name].intent(self.wallet, values), memo=values.get("memo"), **options)

    async def quotes(self, values: Values) -> list[Bid]:
        """What agents offer for a swap, best first. Nothing is accepted, signed or stored."""
        intent = SWAP.intent(self.wallet, arguments_for(SWAP.name).read(values).model_dump())
        intent = intent.paying_in(self.wallet.fees.asset)
        quotes = await self.client.quotes(intent, fee_value=Bidding(self.wallet, intent).value)
        records = await self.client.track_records(intent)
        return [
            bid_for(intent, q, "", self.wallet, records.get(q.agent_id or "", TrackRecord())) for q in quotes
        ]

    async def holdings(self) -> list[Holdings]:
        """What the wallet holds on each chain, and the budget left today."""
        return await holdings(self.wallet)

    async def resume(
        self,
        key: str,
        *,
        wait_s: float | None = None,
        on_update: OnUpdate | None = None,
        ask_again: bool = False,
    ) -> Run:
        """Carry on what is signed or approved under this key. Anything else is only reported.

        With `ask_again`, a seller that has given no content is sent the same authorization once more.
        """
        return await self._resume(key, wait_s, on_update, time.time(), ask_again)

    async def retry(
        self,
        key: str,
        *,
        by: str,
        confirm: Decider = None,
        min_out: str | None = None,
        wait_s: float | None = None,
        on_update: OnUpdate | None = None,
        by_owner: bool = True,
    ) -> Run:
        """Try a payment again under its key, once it is certain that no funds left and none can.

        The policy or a person decides afresh. `min_out` is a new least output, in whole tokens.
        """
        async with self._claiming(on_update, time.time()) as claim:
            claim.payment = payment = await self._observed(await self._books.get(key))
            intent = None if min_out is None else self._with_min_out(payment, min_out)
            await claim.record(on.Retried(claim.runner, printable(by, 200), by_owner, intent))
            return await self._carry_out(claim, confirm, wait_s)

    # Deciding

    async def approve(
        self, id: str, *, by: str, wait_s: float | None = None, on_update: OnUpdate | None = None
    ) -> Run:
        """Approve a request that waits, and carry it out."""
        since = time.time()
        return await self._resume((await self.wallet.approve(id, by=by)).key, wait_s, on_update, since)

    async def deny(self, id: str, *, by: str) -> Run:
        """Refuse a request for good, or withdraw an approval that has not been carried out."""
        return await self._reported(await self._books.get((await self.wallet.deny(id, by=by)).key))

    async def cancel(self, key: str, *, by: str, by_owner: bool = True) -> Run:
        """Stop a payment. What is unsigned ends, and a transaction that hangs is raced with an empty one."""
        payment = await self.wallet.tellers.cancel(
            key, on.Cancelled(printable(by, terms.MAX_KEY_CHARS), by_owner)
        )
        if payment.bundle:
            for part in await self._books.read(lambda tx: parts_of(tx, payment.key, State.LIVE)):
                with suppress(RemitError):  # One that can no longer be stopped stays pending, and shows so.
                    await self.cancel(part.key, by=by, by_owner=by_owner)
            payment = await self.wallet.starter.review(payment.key)
        return await self._reported(payment, may_sign=False)

    async def speed_up(self, key: str, *, by_owner: bool = True) -> Run:
        """Offer a higher fee for a transaction that hangs, or for each that does in a plan or a batch."""
        payment = await self._books.get(key)
        live = await self._books.read(lambda tx: parts_of(tx, payment.key, State.LIVE))
        signed = [payment, *[await self._books.get(part.key) for part in live]]
        if not (receipts := [each.receipt for each in signed if each.receipt]):
            why = "hangs" if payment.bundle else "is signed"
            raise RemitError(f"nothing {why} under {printable(key)}", code="nothing_to_speed_up")
        failures = []
        for receipt in receipts:
            try:
                await self.wallet.speed_up(receipt, by_owner=by_owner)
            except RemitError as error:
                failures.append(error)
        if len(failures) == len(receipts):
            raise failures[0]
        return await self._reported(await self._books.get(key))

    async def resolve(self, key: str, *, happened: bool, by: str) -> Run:
        """End a pending payment on a person's word. It is refused while a node can tell."""
        if (payment := await self._books.get(key)).receipt is None:
            why = f"nothing is signed under {printable(key)}; deny or cancel it"
            if payment.bundle:
                why = f"a {payment.kind} ends as its parts do; resolve the part that hangs, by its own key"
            raise RemitError(why, code="cannot_resolve")
        await self.wallet.resolve(key, happened=happened, by=by)
        return await self._reported(await self._books.get(key), may_sign=False)

    # Carrying on

    async def settle(self) -> list[Run]:
        """Carry on every pending and every approved payment, without waiting. Call it after a restart."""
        return [*await self._settle_signed(), *await self._settle_approved(), *await self._settle_bundles()]

    @asynccontextmanager
    async def settling(self, every_s: float = 5) -> AsyncIterator[None]:
        """For servers: `settle` now and then, so that no payment waits on a caller, and deliver notices."""

        async def repeat(part: Callable[[], Awaitable[object]]) -> None:
            while True:
                try:
                    await part()
                except RemitError as error:
                    log.warning("could not settle pending payments: %s", error)
                await asyncio.sleep(every_s)

        tasks = Tasks()
        # Each has its own loop, so that a hub that is down, or a long batch, delays no signed payment.
        for part in (self._settle_signed, self._settle_approved, self._settle_bundles):
            tasks.start(repeat(part))
        try:
            async with self.wallet.courier.delivering():
                yield
        finally:
            await tasks.stop()

    # Looking back. Neither the hub nor a node is asked.

    async def get(self, key: str, *, brief: bool = False) -> Run | None:
        """With `brief`, a batch comes without its rows and its preview, which can be megabytes."""
        payment = await self._books.find(key)
        if payment and brief and payment.kind == BATCH:
            return Run.of(payment).brief()
        return await self._whole(payment) if payment else None

    async def pending(self, *, grant: str | None = None) -> list[Run]:
        """What waits for a person, is approved and not sent, or is signed and not final. Oldest first."""
        stages = Stage.WAITING, Stage.APPROVED, Stage.SIGNED, Stage.UNDER_WAY
        return [*map(Run.of, await self._books.at_stage(*stages, grant=grant))]

    async def history(self, *, limit: int = 50, offset: int = 0, **filters: Unpack[Filters]) -> list[Run]:
        """Newest first."""
        return [*map(Run.of, await history.page(self._books, history.Query(**filters), limit, offset))]

    async def export(self, **filters: Unpack[Filters]) -> AsyncIterator[Run]:
        """Every run that `history` would find, without holding them all in memory."""
        async for payment in history.stream(self._books, history.Query(**filters)):
            yield Run.of(payment)

    def notices(self, *, after: int | None = None, follow: bool = True) -> AsyncIterator[Notice]:
        """What happens to payments and budgets, in any process: from now on, or after a notice's `seq`.

        Without `follow`, it ends at the newest.
        """
        return pages.stream(self.notice_page, after, follow)

    async def notice_page(self, after: int | None) -> pages.NoticePage:
        return await self.wallet.outbox.page(after)

    @asynccontextmanager
    async def _claiming(self, on_update: OnUpdate | None, since: float) -> AsyncIterator[Claim]:
        async with self._books.claiming() as claim:
            claim.on_change = step_by_step(on_update, since)
            yield claim

    async def _resume(
        self, key: str, wait_s: float | None, on_update: OnUpdate | None, since: float, insist: bool = False
    ) -> Run:
        async with self._claiming(on_update, since) as claim:
            claim.see(await self._observed(await self._books.get(key)))
            join = claim.payment.stage is Stage.APPROVED
            return await self._carry_out(claim, "later", wait_s, join=join, insist=insist)

    async def _carry_out(
        self,
        claim: Claim,
        confirm: Decider,
        wait_s: float | None,
        *,
        join: bool = False,
        insist: bool = False,
    ) -> Run:
        errand = (BundleErrand if claim.payment.bundle else Errand)(
            self.client, self.wallet, claim, confirm, wait_s
        )
        errand.caller.may_join = join
        errand.caller.presents = "again" if insist else "first"
        await errand.run()
        if errand.unkept:
            reply, content = errand.unkept
            return Run.of(claim.payment.changed(reply=reply, runner=None)).changed(content=content)
        await send_reports(self.client, self.wallet, claim.payment, may_sign=True, known=errand.delivery)
        return await self._whole(claim.payment)

    async def _observed(self, payment: Payment) -> Payment:
        """Look a resolved payment up again, since the chain may have had the last word by now."""
        if payment.receipt and payment.stage is Stage.RESOLVED:
            return (await self.wallet.tellers.of(payment.receipt).refresh(payment.key))[0]
        return payment

    async def _settle_signed(self) -> list[Run]:
        runs = [Run.of(each) async for each in one_by_one(await self.wallet.tellers.settle())]
        # At random, since some may be kept for long.
        unreported = f"unreported = 1 ORDER BY random() LIMIT {_REPORTS_AT_ONCE}"
        await asyncio.gather(
            *map(self._reported, await self._books.read(lambda tx: records.where(tx, unreported)))
        )
        return runs

    async def _settle_approved(self) -> list[Run]:
        idle = [each.key for each in await self._books.at_stage(Stage.APPROVED) if each.runner is None]
        return await asyncio.gather(*(self.resume(key, wait_s=0) for key in idle))

    async def _settle_bundles(self) -> list[Run]:
        under_way = await self._books.at_stage(Stage.UNDER_WAY)
        return await asyncio.gather(*(self.resume(each.key, wait_s=0) for each in under_way))

    def _with_min_out(self, payment: Payment, min_out: str) -> Intent:
        intent, kind = payment.intent, kind_of(payment.intent)
        if not (kind and kind.bounds and intent.user):
            raise ConfigError(f"{payment.key} is no swap or bridge, so it has no least output")
        account = self.wallet.account(intent.user.chain)
        bought = kind.order(intent, None, account.chain, account.address, self.wallet.accounts).token_out
        with_minimum: Intent = kind.with_minimum(intent, bought.units(min_out))
        return with_minimum

    async def _reported(self, payment: Payment, *, may_sign: bool = True) -> Run:
        await send_reports(self.client, self.wallet, payment, may_sign=may_sign)
        return await self._whole(payment)

    async def _whole(self, payment: Payment) -> Run:
        """A run with its parts, or with the content that it has bought."""
        if payment.bundle:
            parts = await self._books.read(lambda tx: parts_of(tx, payment.key))
            steps = (RunPart.of(self.wallet, part, has_ended=payment.ending is not None) for part in parts)
            return Run.of(payment).changed(steps=await asyncio.to_thread(tuple, steps))
        if not payment.has_content:
            return Run.of(payment)
        return Run.of(payment).changed(
            content=await self._books.read(lambda tx: replies.kept(tx, payment.key))
        )
