"""The whole path for one request: quotes, response, check, approval, commit, receipt."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Literal, Self, TypeVar
from uuid import uuid4
from weakref import WeakValueDictionary

from remit.actions import runs
from remit.actions.runs import Run, same_request
from remit.actions.story import Story, begin
from remit.protocol import ConfigError, Delivery, Intent, RemitError, SwapIntent, TransferIntent
from remit.protocol.deals import MAX_REASON_CHARS
from remit.sdk import Client, IntentFailed
from remit.storage import MEMORY, StorageError, Store, open_database
from remit.support.tasks import Tasks
from remit.wallet import Approval, ApprovalRequired, Receipt, RefusalCode, Refused, Request, Verdict, Wallet
from remit.wallet.wallet import valid_key

log = logging.getLogger(__name__)

AnyIntent = TypeVar("AnyIntent", bound=Intent)

MAX_AUCTIONS = 3
_REPORT_TIMEOUT_S = 3

Confirm = Callable[[Verdict], Awaitable[Approval]]
"""Shows a person the preview, and returns their approval. For a no, it raises Refused."""
OnUpdate = Callable[[Run], object]


class Desk:
    """Runs requests through a Client and a Wallet, and keeps their history. It opens and closes both.

    Funds move once for each key because the wallet's store says so. The desk's own only tells the story.
    """

    def __init__(self, client: Client, wallet: Wallet, *, store: Store = MEMORY) -> None:
        self.client = client
        self.wallet = wallet
        self._db = open_database(store)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._live: dict[str, Story] = {}

    @classmethod
    def from_config(
        cls, path: str | os.PathLike[str], *, password: str | Callable[[], str] | None = None
    ) -> Self:
        """The hub, identity, wallet and history that a remit.toml describes."""
        from remit.actions.embedded import open_client
        from remit.wallet.config import read_config

        config = read_config(path)
        client = open_client(config)
        return cls(client, Wallet.from_config(path, password=password), store=config.store_for("history"))

    async def __aenter__(self) -> Self:
        await self._db.migrate(runs.SCHEMA)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.client.close()
        await self.wallet.close()
        await self._db.close()

    async def run(
        self,
        intent: Intent,
        *,
        key: str | None = None,
        confirm: Confirm | Literal["later"] | None = None,
        wait_s: float = 600,
        on_update: OnUpdate | None = None,
    ) -> Run:
        """Carry an intent out, or on from where its key left off. Refusals and failures are in the Run.

        Without `confirm`, what the policy does not cover ends as `waiting`, for `approve` or `deny`.
        With "later", everything does.
        """
        key = intent.id if key is None else valid_key(key)
        async with self._turns.setdefault(key, asyncio.Lock()):
            earlier = await self._db.read(lambda tx: runs.load(tx, key))
            if earlier and not same_request(intent, Intent.from_dict(earlier.intent)):
                raise ConfigError(
                    f"the key {key} already names another request: {earlier.summary}", code="key_conflict"
                )
            if earlier and earlier.status == "answered":
                return earlier
            story = Story(earlier or begin(key, intent, self.wallet.chains), self.wallet.chains, on_update)
            self._live[key] = story
            try:
                await self._save(story)
                if not isinstance(intent, SwapIntent | TransferIntent):
                    await self._ask(story, intent, again=earlier is not None)
                elif receipt := await self._pay(story, intent, confirm, again=earlier is not None):
                    await self._follow(story, receipt, wait_s)
            except StorageError:
                raise  # The wallet may have stored signed bytes, so this is no failure: run the key again.
            except RemitError as error:
                if receipt := await self.wallet.receipt(key):
                    story.receipt(receipt.changed(detail=receipt.detail or error.message))
                else:
                    story.error(error)
            except asyncio.CancelledError:
                if story.run.status == "running":
                    story.error(RemitError("it was interrupted", code="interrupted"))
                raise
            finally:
                del self._live[key]
                await self._save(story)
            return story.run

    async def resume(self, key: str, *, wait_s: float = 600, on_update: OnUpdate | None = None) -> Run:
        """Carry on what is signed or approved under this key. Anything else is only reported."""
        run, request = await self.get(key), await self.wallet.request(key)
        if receipt := await self.wallet.receipt(key):
            intent, key = (await self.wallet.delivery(receipt)).intent, receipt.key
        elif request and (request.status == "denied" or time.time() < request.expires_at):
            intent = Delivery.from_json(request.delivery).intent
        elif run:
            return run
        else:
            raise ConfigError(f"nothing has the key {key}", code="not_found")
        return await self.run(intent, key=key, confirm="later", wait_s=wait_s, on_update=on_update)

    async def approve(
        self, id: str, *, by: str, wait_s: float = 600, on_update: OnUpdate | None = None
    ) -> Run:
        """Approve a request that waits, and carry it out."""
        return await self.resume(
            (await self.wallet.approve(id, by=by)).key, wait_s=wait_s, on_update=on_update
        )

    async def deny(self, id: str, *, by: str) -> Run:
        return await self.resume((await self.wallet.deny(id, by=by)).key)

    async def settle(self) -> list[Run]:
        """Carry on every pending commit, without waiting. Call it after a restart."""
        receipts = await self.wallet.settle()
        return [
            await self.resume(receipt.key, wait_s=0) for receipt in receipts if receipt.key not in self._live
        ]

    @asynccontextmanager
    async def settling(self, every_s: float = 5) -> AsyncIterator[None]:
        """For servers: `settle` now and then, so that no commit depends on someone asking after it."""

        async def repeat() -> None:
            while True:
                try:
                    await self.settle()
                except RemitError as error:
                    log.warning("could not settle pending commits: %s", error)
                await asyncio.sleep(every_s)

        tasks = Tasks()
        tasks.start(repeat())
        try:
            yield
        finally:
            await tasks.stop()

    async def get(self, key: str) -> Run | None:
        run = await self._db.read(lambda tx: runs.load(tx, key))
        return run and await self._current(run)

    async def history(self, *, limit: int = 50, offset: int = 0) -> list[Run]:
        """Newest first. Neither the hub nor a node is asked."""
        return [
            await self._current(run) for run in await self._db.read(lambda tx: runs.latest(tx, limit, offset))
        ]

    async def _current(self, run: Run) -> Run:
        if live := self._live.get(run.key):
            return live.run
        story = Story(run, self.wallet.chains, None)
        if receipt := await self.wallet.receipt(run.key):
            story.receipt(receipt)
        return story.run

    async def _ask(self, story: Story, intent: Intent, *, again: bool) -> None:
        """Words may be asked for afresh. A free-form task is only joined, since its agent may have acted."""
        if again and story.run.kind == "ask":
            intent = _renewed(intent, None)
        story.auction(intent)
        key = story.run.key if story.run.kind == "task" else None
        delivery = await self.client.submit(intent, key=key, on_event=story.event)
        story.tell("answered", "Answered", status="answered", response=delivery.response.to_dict())

    async def _pay(
        self,
        story: Story,
        intent: SwapIntent | TransferIntent,
        confirm: Confirm | Literal["later"] | None,
        *,
        again: bool,
    ) -> Receipt | None:
        key, approval, delivery = story.run.key, None, None
        if receipt := await self.wallet.receipt(key):
            return receipt
        if request := await self.wallet.request(key):
            if request.status == "denied":
                raise Refused(RefusalCode.DENIED, f"{request.decided_by} denied this")
            if time.time() < request.expires_at:
                if approval := request.approval(time.time()):
                    story.tell("approved", f"Approved by {approval.by}", status="running", request_id=None)
                elif not callable(confirm):
                    return _wait_for(story, request)
                delivery = Delivery.from_json(request.delivery)
        for auctions_left in reversed(range(MAX_AUCTIONS)):
            if delivery is None or delivery.quote.expired(time.time()):
                delivery = await self._auction(
                    story, _renewed(intent, approval) if again else intent, approval
                )
            again, verdict = True, story.run.verdict
            if callable(confirm) and verdict and (approval is None or verdict.needs_approval):
                approval = await confirm(verdict)
                story.tell("approved", f"Approved by {approval.by}")
            try:
                if confirm == "later" and approval is None:
                    return _wait_for(story, await self.wallet.hold(delivery, key=key))
                return await self.wallet.commit(delivery, key=key, approval=approval)
            except ApprovalRequired as needed:
                return _wait_for(story, needed.request)
            except Refused as refusal:
                # It passed a moment ago, so time or the market has moved. Ask again, within the same bounds.
                if not auctions_left or refusal.code == RefusalCode.DENIED:
                    raise
                story.tell("stale", f"That quote no longer holds: {refusal.message}")
                delivery = None
        raise AssertionError("the last auction returns or raises")

    async def _auction(
        self, story: Story, intent: SwapIntent | TransferIntent, approval: Approval | None
    ) -> Delivery:
        refusals: list[Refused] = []

        async def vet(delivery: Delivery) -> None:
            verdict = await self.wallet.check(delivery, key=story.run.key, approval=approval)
            story.run = story.run.changed(verdict=verdict, response=delivery.response.to_dict())
            if not (verdict.ok or verdict.needs_approval):
                refusals.append(Refused.of(verdict.reasons))
                raise refusals[-1]

        await self.wallet.screen(intent)
        story.auction(intent)
        try:
            delivery = await self.client.submit(intent, check=vet, on_event=story.event)
        except IntentFailed:
            if refusals:
                raise refusals[-1] from None
            raise
        story.tell("checked", "The wallet decoded and simulated it: it does what was asked")
        return delivery

    async def _follow(self, story: Story, receipt: Receipt, wait_s: float) -> None:
        told = story.run.receipt is not None and story.run.receipt.status != "pending"
        story.receipt(receipt)
        await self._save(story)
        receipt = await self.wallet.wait(receipt, timeout_s=wait_s, on_change=story.receipt)
        if receipt.status != "pending" and not told:
            await self._report(receipt)

    async def _report(self, receipt: Receipt) -> None:
        """Tell the hub how it ended. That is bookkeeping, so a hub that is down changes nothing here."""
        done = receipt.status == "confirmed"
        try:
            async with asyncio.timeout(_REPORT_TIMEOUT_S):
                await self.client.report(
                    await self.wallet.delivery(receipt),
                    "committed" if done else "failed",
                    code=None if done else receipt.status,
                    message=None if done else receipt.detail[:MAX_REASON_CHARS],
                    transactions=[transaction.hash for transaction in receipt.transactions[-32:]],
                )
        except (RemitError, TimeoutError) as error:
            log.info("the hub was not told how intent %s ended: %s", receipt.intent_id, error)

    async def _save(self, story: Story) -> None:
        run = story.run
        await self._db.write(lambda tx: runs.store(tx, run))


def _wait_for(story: Story, request: Request) -> Receipt | None:
    """There is no receipt until a person decides."""
    if story.run.request_id != request.id:
        fields = {"status": "waiting", "request_id": request.id, "verdict": request.verdict, "problem": None}
        story.tell("waiting", "Waiting for the owner's approval", **fields)
    return None


def _renewed(intent: AnyIntent, approval: Approval | None) -> AnyIntent:
    """The same request as a new auction, which is harmless. A swap asks for no less than was approved."""
    data = intent.data
    if approval and isinstance(intent, SwapIntent):
        least = max(approval.bounds.least_out, data.min_amount_out or 0)
        data = data.model_copy(update={"min_amount_out": least})
    metadata = intent.metadata.model_copy(update={"timestamp": int(time.time())})
    return intent.model_copy(update={"id": str(uuid4()), "data": data, "metadata": metadata})
