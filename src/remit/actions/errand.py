"""The loop that takes one request as far as it can go, by the steps that `next_step` names."""

import time
from collections.abc import Awaitable, Callable
from typing import Literal

from remit.actions.auction import Auction
from remit.actions.buying import Buying
from remit.protocol import Delivery, Intent, RemitError
from remit.sdk import Client, IntentFailed
from remit.storage import StorageError
from remit.wallet import Approval, RefusalCode, Refused, Verdict, Wallet
from remit.wallet import events as on
from remit.wallet.books import Claim
from remit.wallet.committing import Examined
from remit.wallet.kinds import AuthorizedKind, kind_named
from remit.wallet.next_steps import Next, Stance, next_step
from remit.wallet.replies import Reply

MAX_AUCTIONS = 3
_FINAL_CODES = ("price_moved", "seller_error", "seller_unavailable", "unsupported_terms", "too_large")
"""A seller is not asked again unless a caller asks again, since it may act on each request."""
_LEAST_JOIN_S = 10
_USUAL_JOIN_S = 600

Confirm = Callable[[Verdict], Awaitable[Approval]]
"""Shows a person the preview, and returns their approval. For a no, it raises Refused.

With the code `plan_from_words` it says that no person is there, and the plan waits for one.
"""
Decider = Confirm | Literal["later"] | None


def join_s(wait_s: float | None) -> float:
    """How long a call waits for another that is working on the same key."""
    return _USUAL_JOIN_S if wait_s is None else max(wait_s, _LEAST_JOIN_S)


class Errand:
    def __init__(
        self, client: Client, wallet: Wallet, claim: Claim, confirm: Decider, wait_s: float | None
    ) -> None:
        self._client = client
        self._wallet = wallet
        self._claim = claim
        self._confirm = confirm
        self._wait_s = wait_s
        self.caller = Stance(
            claim.runner, "prompt" if callable(confirm) else "inbox" if confirm else "policy"
        )
        self.unkept: tuple[Reply, bytes] | None = None
        """Content that was paid for, and that the store did not take."""
        self.delivery: Delivery | None = None
        """The last that an agent has made for this call."""
        self._auctions = 0
        self._verdict: Verdict | None = None
        """Of the delivery that this call has fetched."""
        self._examined: Examined | None = None
        """What its last auction found, until a commit has had the use of that."""
        self._shown: Intent | None = None
        """Of the delivery that a person has approved at this call's prompt."""

    async def run(self, *, follow: bool = True) -> None:
        """Without `follow`, it stops once something is signed and sent, and does not look at the chain."""
        claim = self._claim
        steps = {
            Next.ANSWER: self._answer,
            Next.AUCTION: self._auction,
            Next.CONFIRM: self._ask_person,
            Next.HOLD: self._hold,
            Next.COMMIT: self._commit,
            Next.JOIN: self._join,
            Next.PRESENT: self._present,
        }
        while (step := next_step(claim.payment, self.caller, time.time())) in steps:
            try:
                await steps[step]()
            except RemitError as error:
                await self._fail(error)
        if step is Next.FOLLOW and follow:
            await self._follow()

    async def _hold(self) -> None:
        await self._unless_stale(self._wallet.committer.judge_and_hold(self._claim))

    async def _commit(self) -> None:
        approval = self.caller.approval
        examined = None if approval else self._examined  # The auction may have judged it without that.
        self._examined = None
        await self._unless_stale(self._wallet.committer.commit(self._claim, approval, examined))

    async def _follow(self) -> None:
        claim = self._claim
        if receipt := claim.payment.receipt:
            try:
                teller = self._wallet.tellers.of(receipt)
            except Refused as gone:  # Its chain or key has left the settings.
                return claim.see(claim.payment.changed(receipt=receipt.changed(detail=gone.message)))
            wait_s = self._wait_s
            if wait_s is None and kind_named(claim.payment.kind).buys_content:
                wait_s = 0  # Its caller wants the content, and finality can be minutes away.
            claim.see(await teller.follow(claim.payment, wait_s, claim.see))
        return None

    async def _answer(self) -> None:
        delivery = await self._new_auction().for_an_answer()
        earns = delivery if self._wallet.fees.due(delivery.intent, delivery.quote) else None
        await self._claim.record(on.Answered(self._claim.runner, delivery.response.to_dict(), earns))

    async def _auction(self) -> None:
        if self._auctions >= MAX_AUCTIONS:
            raise Refused(
                RefusalCode.QUOTE_EXPIRED, "each quote expired, or was overtaken, before it was signed"
            )
        claim, kind = self._claim, kind_named(self._claim.payment.kind)
        if not isinstance(kind, AuthorizedKind):
            self._examined = await self._new_auction().for_a_payment(self.caller.approval)
            assert isinstance(self._examined.delivery, Delivery)
            self._verdict, self.delivery = self._examined.verdict, self._examined.delivery
        elif kind.buys_content:
            self._auctions += 1
            buying = Buying(self._wallet, claim, self._shown)
            self._examined = await buying.for_a_payment(self.caller.approval)
            self._verdict = self._examined.verdict if self._examined else None
        else:
            self._auctions += 1
            claim.note(on.Delivered(claim.runner, kind.charge(claim.payment.intent, time.time())))
            await self._judge_stored()
        if self._verdict and self._verdict.needs_approval:
            self.caller.approval = None  # The new quote is outside it, so the person is asked again.

    def _new_auction(self) -> Auction:
        self._auctions += 1
        is_repeat = self._auctions > 1 or not self._claim.is_new
        return Auction(self._client, self._wallet, self._claim, is_repeat=is_repeat)

    async def _ask_person(self) -> None:
        claim, confirm = self._claim, self._confirm
        assert callable(confirm)
        if self._verdict is None:
            return await self._unless_stale(self._judge_stored())
        # A person may read for long, so other processes should see the quotes meanwhile.
        await claim.record()
        if claim.may_be_runner:
            buys = claim.payment.candidate and kind_named(claim.payment.kind).buys_content
            self._shown = claim.delivery.intent if buys else None
            try:
                approval = await confirm(self._verdict)
            except Refused as refusal:
                if refusal.code != RefusalCode.PLAN_FROM_WORDS:
                    raise
                self.caller.asks = "inbox"
                return None
            claim.note(on.Narrated(claim.runner, "approved", f"Approved by {approval.by}"))
            self.caller.approval, self.caller.may_join = approval, True
            if claim.payment.candidate and time.time() >= claim.payment.candidate.expires_at:
                claim.note(on.WentStale(claim.runner, RemitError("the quote has expired")))
        return None

    async def _judge_stored(self) -> None:
        verdict, _ = await self._wallet.committer.judge(self._claim.delivery, self._claim.payment, None)
        verdict.raise_if_refused()
        self._verdict = verdict

    async def _unless_stale(self, step: Awaitable[None]) -> None:
        """The delivery passed before, so a refusal means that time or the market has moved. Fetch another."""
        try:
            await step
        except Refused as refusal:
            if self._auctions >= MAX_AUCTIONS:
                raise
            self._claim.note(on.WentStale(self._claim.runner, refusal))
            self._verdict = self._examined = None

    async def _present(self) -> None:
        """If another call is handing the authorization over, its reply is this one's too."""
        claim, self.caller.presents = self._claim, "never"
        if not claim.may_be_runner:
            await claim.record(on.Presenting(claim.runner))
        if not claim.may_be_runner:
            await claim.outwait(time.monotonic() + join_s(self._wait_s))
        elif claim.payment.lacks_content:
            self.unkept = await Buying(self._wallet, claim).present()

    async def _join(self) -> None:
        self.caller.may_join = False
        if await self._claim.outwait(time.monotonic() + join_s(self._wait_s)):
            await self._claim.record(on.Resumed(self._claim.runner))

    async def _fail(self, error: RemitError) -> None:
        """Record an error. If a write raised and was stored all the same, the loop carries on from there."""
        self.caller.may_join = False
        try:
            await self._claim.record(on.Failed(self._claim.runner, error, final=_is_final(error)))
        except StorageError as failure:
            key = self._claim.payment.key
            why = f"{failure.message}. Once that is mended, ask for the status of {key}, which may be paid"
            raise StorageError(why, code=failure.code) from failure


def _is_final(error: RemitError) -> bool:
    """Whether the wallet or the market has said no. Otherwise something was down, and an approval stands."""
    if isinstance(error, Refused):
        return error.code != RefusalCode.APPROVAL_REQUIRED  # Nobody was there to ask.
    return error.code in _FINAL_CODES or (isinstance(error, IntentFailed) and error.code != "no_agents")
