"""The errand of a plan or a batch: one preview, one decision, and then an ordinary errand for each part."""

import asyncio
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress

from remit.actions.drawing import Drawing
from remit.actions.errand import Decider, Errand
from remit.actions.planning import Planning
from remit.actions.reports import send_reports
from remit.actions.steps import Wanted, read_steps
from remit.protocol import Delivery, RemitError
from remit.sdk import Client
from remit.storage import StorageError, Tx
from remit.wallet import Refused, Wallet, permission
from remit.wallet import events as on
from remit.wallet.books import Claim
from remit.wallet.bundles import rows, store
from remit.wallet.bundles.parts import BINDING, PAID, Part, State
from remit.wallet.bundles.state import PLAN
from remit.wallet.endings import INTERRUPTED
from remit.wallet.kinds.batch import rows_of
from remit.wallet.kinds.plan import PlanData
from remit.wallet.payments import Payment, Stage

_AT_ONCE = 16
_WAVE = 64
"""So many rows are sent between two looks at the chain."""
_COUNT_EVERY_S = 1


class BundleErrand(Errand):
    def __init__(
        self, client: Client, wallet: Wallet, claim: Claim, confirm: Decider, wait_s: float | None
    ) -> None:
        super().__init__(client, wallet, claim, confirm, wait_s)
        self._deliveries: dict[str, Delivery] = {}
        """Those of its signed parts that the hub is still to hear about, by key."""
        self._reading, self._reporting = asyncio.Semaphore(_WAVE), asyncio.Semaphore(_AT_ONCE)

    # Before it starts

    async def _auction(self) -> None:
        claim, books = self._claim, self._wallet.books

        def read(tx: Tx) -> list[Part]:
            allowed = permission.read(tx, claim.payment.grant, time.time())
            if reasons := [allowed.freeze.reason] if allowed.freeze else [*allowed.against_kind(PLAN)]:
                raise Refused.of(reasons)
            return store.parts_of(tx, claim.payment.key)

        draw = self._draw_steps if claim.payment.kind == PLAN else self._draw_rows
        drawn, replaced = await draw(
            Drawing(self._client, self._wallet, claim.payment), await books.read(read)
        )
        await self._wallet.starter.keep(claim, drawn, replaced)
        if claim.may_be_runner:
            await self._judge_stored()
            claim.note(
                on.Narrated(claim.runner, "checked", "Worked out the worst case", {"verdict": self._verdict})
            )
            if not drawn:  # With nothing left to pay, there is nothing to ask.
                await self._commit()

    async def _draw_steps(self, drawing: Drawing, parts: list[Part]) -> tuple[list[Part], list[Part]]:
        """Once a step is paid, the rest keep the addresses and amounts that they were first resolved to."""
        bundle, paid = self._claim.payment, [part for part in parts if part.state in BINDING]
        assert bundle.bundle
        if any(part.state is not State.PAID or part.number != n for n, part in enumerate(paid, 1)):
            raise RemitError("an earlier step is neither paid nor proved unpaid", code="cannot_retry")
        if paid:
            wanted = [_as_resolved(part) for part in parts]
        else:
            asked = PlanData.from_dict(bundle.intent.data)
            steps = asked.steps or bundle.bundle.steps
            planning = Planning(self._client, self._wallet, self._claim)
            wanted = read_steps(self._wallet, steps or await planning.steps_for(asked.words or ""))
        return await drawing.steps(wanted, paid), parts[len(paid) :]

    async def _draw_rows(self, drawing: Drawing, parts: list[Part]) -> tuple[list[Part], list[Part]]:
        bundle = self._claim.payment
        assert bundle.bundle
        standing = BINDING if bundle.bundle.is_retry else (*BINDING, State.UNPAID)
        settled = {rows.name_of(part) for part in parts if part.state in standing}
        listed = rows_of(bundle.intent)
        rows.refuse_sent_elsewhere(parts, listed)
        drawn = await drawing.rows([row for row in listed if row.name not in settled])
        return drawn, [part for part in parts if part.state not in standing]

    async def _judge_stored(self) -> None:
        verdict, _ = await self._wallet.starter.judge(self._claim.payment, None)
        verdict.raise_if_refused()
        self._verdict = verdict

    async def _hold(self) -> None:
        verdict, _ = await self._wallet.starter.judge(self._claim.payment, None)
        await self._wallet.committer.hold(self._claim, verdict)

    async def _commit(self) -> None:
        await self._wallet.starter.start(self._claim, self.caller.approval)

    # Under way. Any number of processes may do this at once, since each part has a claim of its own.

    async def _follow(self) -> None:
        await send_reports(self._client, self._wallet, self._claim.payment, may_sign=True)  # A planner's fee.
        counting = asyncio.create_task(self._keep_counting())
        try:
            await (self._in_turn() if self._claim.payment.kind == PLAN else self._all_at_once())
        finally:
            counting.cancel()
            await asyncio.wait([counting])
        await self._count()

    async def _in_turn(self) -> None:
        deadline = None if self._wait_s is None else time.monotonic() + self._wait_s
        while True:
            wait_s = None if deadline is None else max(deadline - time.monotonic(), 0)
            payment = await self._carry(next((part.key for part in await self._live()), None), wait_s)
            if payment is None and not await self._live():
                return
            if payment and payment.status not in PAID:
                return  # It has failed, it is held up, or the time to wait is over.
            await self._count()

    async def _all_at_once(self) -> None:
        """Sign and send every row before waiting for any block.

        After each wave, the one before it is looked up. So rows are shown as paid while others are still
        being sent, and a row is not weighed against a thousand that have long been mined.
        """
        unsigned = iter([part.key for part in await self._live() if part.transaction is None])

        async def finish() -> None:
            for key in unsigned:
                await self._carry(key, 0, follow=False)

        await _all(*(finish() for _ in range(_AT_ONCE)))
        before = list[Payment]()
        while wave := await self._send_wave():
            await _all(*(self._carry(each.key, 0) for each in before if each.receipt))
            before = wave
        live = [part.key for part in await self._live() if part.transaction or not _has_met_outage(part)]
        await _all(*(self._carry(key, self._wait_s) for key in dict.fromkeys((*live, *self._deliveries))))

    async def _send_wave(self) -> list[Payment] | None:
        """The next rows' payments, or None if no wave should follow these."""
        places, wave = iter(range(_WAVE)), list[Payment]()

        async def work() -> bool:
            for _ in places:
                payment = await self._carry(None, 0, follow=False)
                # A row that stays unsigned has met an outage, which the next would meet too.
                if payment is None or payment.stage is Stage.APPROVED:
                    return False
                wave.append(payment)
            return True

        return wave if any(await _all(*(work() for _ in range(_AT_ONCE)))) else None

    async def _carry(self, key: str | None, wait_s: float | None, *, follow: bool = True) -> Payment | None:
        """Take the part with this key as far as it goes, or else the next one whose turn has come."""
        async with self._wallet.books.claiming() as claim:
            if key:
                async with self._reading:  # Or a thousand rows are parsed before any other task runs.
                    await asyncio.sleep(0)
                    claim.see(await self._wallet.books.get(key))
            elif not await self._wallet.starter.open_next(claim, self._claim.payment):
                return None
            await (errand := self._errand_for(claim, wait_s)).run(follow=follow)
        if errand.delivery and claim.payment.receipt:
            self._deliveries[claim.payment.key] = errand.delivery
        if claim.payment.reports:
            async with self._reporting:  # One look can end a thousand rows.
                known = self._deliveries.pop(claim.payment.key, None)
                await send_reports(self._client, self._wallet, claim.payment, may_sign=True, known=known)
        return claim.payment

    def _errand_for(self, claim: Claim, wait_s: float | None) -> Errand:
        if wait_s is None:
            wait_s = max(chain.usual_wait_s for chain in self._wallet.chains)
        errand = Errand(self._client, self._wallet, claim, None, wait_s)
        errand.caller.may_join = not claim.may_be_runner
        return errand

    async def _live(self) -> Sequence[Part]:
        return await self._wallet.books.read(
            lambda tx: store.parts_of(tx, self._claim.payment.key, State.LIVE)
        )

    async def _count(self) -> None:
        self._claim.see(await self._wallet.starter.review(self._claim.payment.key))

    async def _keep_counting(self) -> None:
        while True:
            await asyncio.sleep(_COUNT_EVERY_S)
            with suppress(StorageError):
                await self._count()


def _has_met_outage(part: Part) -> bool:
    """Such a row waits for the next call. One that another process has merely left need not."""
    return part.problem is not None and part.problem.code != INTERRUPTED.code


def _as_resolved(part: Part) -> Wanted:
    share = part.terms.share
    return Wanted(part.terms.intent, share if share and share.of else None, part.memo)


async def _all(*work: Awaitable[object]) -> list[object]:
    """Let all of it end before an error is raised, so that nothing is left running."""
    results: list[object] = await asyncio.gather(*work, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results
