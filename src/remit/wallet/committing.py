"""A payment's first signature: judge the delivery, sign, and store that with its budget before it is sent."""

import math
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from remit.protocol import NATIVE, ChainIntent, RemitError
from remit.storage import StorageError, Tx
from remit.wallet import events as on
from remit.wallet import permission, records, spending
from remit.wallet.accounts import Account, account_for
from remit.wallet.books import Books, Claim
from remit.wallet.charges import Charge, Offer
from remit.wallet.checks import Checks
from remit.wallet.driver import Neighbours, reading_replies
from remit.wallet.kinds.fee import FEE
from remit.wallet.payments import Payment, Stage
from remit.wallet.permission import Permission
from remit.wallet.plans import Order
from remit.wallet.policy import Spent
from remit.wallet.receipts import Receipt
from remit.wallet.refusals import Reason, RefusalCode, Refused
from remit.wallet.teller import MAX_RACES, Raced, Teller, too_busy
from remit.wallet.tellers import Tellers
from remit.wallet.verdicts import Approval, Verdict

SIGNING_WINDOW_S = 600
MAX_WAITING = 100
_FRESH_S = 2
"""For so long after it began, an examination may be signed on without another."""


@dataclass(frozen=True)
class Examined:
    """What a call has found its own delivery to do, and when."""

    delivery: Offer
    verdict: Verdict
    approval: Approval | None
    began_at: float
    landings: int
    """`neighbours.landings` of its account, before the node was asked."""

    @property
    def is_fresh(self) -> bool:
        return 0 <= time.time() - self.began_at < _FRESH_S


@dataclass(frozen=True)
class Committer:
    books: Books
    checks: Checks
    tellers: Tellers

    async def judge(
        self, delivery: Offer, payment: Payment | None, approval: Approval | None
    ) -> tuple[Verdict, Approval | None]:
        """All four checks. Without an approval of the caller's, the one that the record holds is used."""
        request = payment and payment.request
        if request and request.status == "denied":
            return Verdict(reasons=[Reason(RefusalCode.DENIED, f"{request.decided_by} denied this")]), None
        if request and approval is None:
            approval = request.approval(time.time())
        key = payment.key if payment else None
        shown = request.bounds if request and payment and payment.part_of else None

        def read(tx: Tx) -> tuple[Spent, bool, Permission]:
            used = approval is not None and records.owner_of(tx, "approval", approval.id) is not None
            now, grant = time.time(), payment.grant if payment else None
            return spending.spent(tx, now, for_key=key), used, permission.read(tx, grant, now, key)

        spent, used, allowed = await self.books.read(read)
        verdict = await self.checks.examine_offer(delivery, spent, time.time(), shown)
        if not (verdict.ok and (order := verdict.order) and verdict.plan and verdict.bounds):
            return verdict, approval
        chain = account_for(self.checks.accounts, verdict.bounds.chain, order.account).chain
        if against := allowed.against(
            self.checks.chains, chain, order, verdict.plan.network_fee + verdict.plan.rent
        ):
            return verdict.changed(reasons=tuple(against)), approval
        if order.kind == FEE or verdict.plan.agent_fees:
            plan, grant = verdict.plan, payment.grant if payment else None
            against = await self.books.read(
                lambda tx: self.checks.fees.against_plan(tx, chain.id, order, plan, grant, time.time(), key)
            )
            if against or order.kind == FEE:  # A fee needs no cover but the policy's `fees`.
                return verdict.changed(reasons=tuple(against)), approval
        verdict = self.checks.allow(verdict, approval, time.time(), used=used)
        if (
            not (approval and approval.person)
            and allowed.grant
            and (unlisted := tuple(allowed.grant.uncovered(chain.id, order)))
        ):
            asks = self.checks.policy.ask != "never"
            verdict = verdict.changed(reasons=(*verdict.reasons, *unlisted), needs_approval=asks)
        # A part never waits for a person. Its bundle stops, and can be tried again with a new preview.
        return verdict.changed(needs_approval=False) if shown else verdict, approval

    async def examine(
        self, delivery: Offer, payment: Payment, approval: Approval | None, teller: Teller
    ) -> Examined:
        """`judge`, for a caller that may commit the delivery straight away."""
        began_at, landings = time.time(), await self.books.read(teller.landings)
        return Examined(delivery, *await self.judge(delivery, payment, approval), began_at, landings)

    async def screen(self, intent: ChainIntent, grant: str | None, key: str | None) -> tuple[Account, Order]:
        """Raise Refused if no response to this intent could pass. No node is asked."""
        now = time.time()
        spent, allowed = await self.books.read(
            lambda tx: (spending.spent(tx, now, for_key=key), permission.read(tx, grant, now, key))
        )
        account, order = self.checks.order_of(intent, None)
        if against := allowed.against(self.checks.chains, account.chain, order, 0):
            raise Refused.of(against)
        return self.checks.screen(intent, None, None, spent)

    async def hold(self, claim: Claim, verdict: Verdict) -> None:
        """Put the claim's delivery before a person, or raise Refused if no approval could let it pass."""
        verdict.raise_if_refused()

        def check_room(tx: Tx, old: Payment, new: Payment) -> None:
            if new.request is None or (old.request and old.stage is not Stage.RUNNING):
                return
            asking = records.at_stage((Stage.WAITING, Stage.APPROVED))
            sql = (
                f"SELECT grant_name FROM wallet_payments WHERE {asking} AND part_of IS NULL AND lapses_at > ?"
            )
            whose = [grant for (grant,) in tx.all(sql, time.time())]
            most = permission.grant_named(tx, new.grant).max_waiting if new.grant else MAX_WAITING
            if whose.count(new.grant) >= most:  # Counted apart, so that no grant crowds out the owner.
                raise RemitError(f"{most} requests already wait for a person", code="too_many_requests")

        await claim.record(on.Held(claim.runner, verdict, secrets.token_hex(5)), guard=check_room)

    async def judge_and_hold(self, claim: Claim) -> None:
        """`hold`, even if the policy covers the delivery."""
        verdict, _ = await self.judge(claim.delivery, claim.payment, None)
        await self.hold(claim, verdict)

    async def commit(self, claim: Claim, approval: Approval | None, examined: Examined | None = None) -> None:
        """Sign the claim's delivery, hold it for a person, or raise. `claim.payment` tells which it was.

        `examined` is what this call has just found. It is signed on while it is fresh, unless another payment
        of the account has landed since. The limits are checked again in any case.
        """
        offer = claim.delivery
        user = offer.user if isinstance(offer, Charge) else offer.intent.user
        assert user
        teller = self.tellers.at(user.chain, user.address)
        if examined and not (teller.account.driver.simulates_to_sign and examined.delivery is offer):
            examined = None
        for race in range(MAX_RACES):
            async with teller.in_turn():
                with suppress(Raced):
                    return await self._try_commit(
                        claim, teller, approval, None if race else examined, look_first=race == 0
                    )
        raise too_busy()

    async def _try_commit(
        self,
        claim: Claim,
        teller: Teller,
        approval: Approval | None,
        examined: Examined | None,
        *,
        look_first: bool,
    ) -> None:
        delivery = claim.delivery
        turn = await self.books.read(teller.turn)
        assert claim.payment.candidate
        if not (examined and examined.is_fresh and time.time() < claim.payment.candidate.expires_at):
            examined = await self.examine(delivery, claim.payment, approval, teller)
        verdict, approval = examined.verdict, examined.approval
        if not verdict.ok:
            return await self.hold(claim, verdict)

        if verdict.bounds and verdict.bounds.up_to:
            raise Refused(RefusalCode.QUOTE_EXPIRED, "the seller has not been asked for its terms yet")
        receipt = _receipt(claim.payment.key, delivery, teller, verdict, approval)
        if name := claim.payment.grant:
            grant = await self.books.read(lambda tx: permission.grant_named(tx, name))
            receipt = receipt.changed(sign_by=min(receipt.sign_by, grant.expires_at or math.inf))

        def read(tx: Tx) -> tuple[Neighbours, list[Payment]]:
            others, in_lane = teller.neighbours_of(tx, receipt)
            self.check_limits(tx, teller, receipt, claim.payment.grant)  # So no signer is asked in vain.
            is_as_examined = examined.is_fresh and teller.landings(tx) == examined.landings
            return replace(others, is_as_examined=is_as_examined), in_lane

        others, in_lane = await self.books.read(read)
        if look_first and (unsure := [p for p in in_lane if p.receipt and _has_unmined(p.receipt)]):
            await teller.watcher.observe(unsure)  # They may have left the lane since anyone last looked.
            raise Raced
        driver = teller.account.carrier(receipt.plan)
        try:
            with reading_replies(teller.account.chain.name):
                receipt = await driver.proceed(receipt, others)
        except Refused as refusal:
            if refusal.code == RefusalCode.INSUFFICIENT_FUNDS and await teller.frees_funds():
                raise Raced from None
            raise

        def admit(tx: Tx, old: Payment, new: Payment) -> None:
            """Check again whatever allowed this, since the signer may have taken any time."""
            if old.receipt or not new.receipt:
                return  # It was stopped, or signed by another call, meanwhile.
            if teller.turn(tx) != turn or (
                approval and not records.bind(tx, "approval", approval.id, new.key)
            ):
                raise Raced
            self.check_limits(tx, teller, receipt, new.grant)

        await claim.record(on.Signed(claim.runner, receipt, verdict), guard=admit)
        if claim.payment.receipt != receipt:
            return None
        payment, was_taken = await teller.watcher.send(claim.payment, receipt.transactions)
        if was_taken and driver.confirms_at_once:
            with suppress(StorageError):
                payment = (await teller.watcher.observe([payment], resend=False))[payment.key].payment
        return claim.see(payment)

    def check_limits(
        self, tx: Tx, teller: Teller, receipt: Receipt, grant: str | None, instead_of: Receipt | None = None
    ) -> None:
        """Raise Refused unless the freeze switch, the grant and the limits pass a receipt at its worst."""
        now, chains, chain = time.time(), self.checks.chains, teller.account.chain
        spent, wanted = dict(spending.spent(tx, now, for_key=receipt.key)), receipt.spending()
        order, costs = receipt.order, receipt.costs_charged
        if instead_of:  # Only its fees have risen, and the rest is charged already.
            held = instead_of.spending()[NATIVE]
            spent[chain.id, NATIVE] -= held
            wanted = {NATIVE: wanted[NATIVE]} if wanted[NATIVE] > held else {}
            order, costs = order.changed(amount=0), costs - instead_of.costs_charged
        reasons = permission.read(tx, grant, now, receipt.key).against(chains, chain, order, costs)
        if not (reasons or instead_of):
            reasons = self.checks.fees.against_plan(
                tx, chain.id, order, receipt.plan, grant, now, receipt.key
            )
        if reasons := reasons or list(self.checks.policy.over_limits(chains, chain, wanted, spent)):
            raise Refused.of(reasons)


def _receipt(
    key: str, delivery: Offer, teller: Teller, verdict: Verdict, approval: Approval | None
) -> Receipt:
    assert verdict.order and verdict.plan
    now, chain = time.time(), teller.account.chain
    limits = (
        now + SIGNING_WINDOW_S,
        delivery.intent.metadata.deadline,
        approval.expires_at if approval else None,
    )
    return Receipt(
        key=key,
        intent_id=delivery.intent.id,
        agent_id="" if isinstance(delivery, Charge) else delivery.response.agent_id,
        chain=chain.id,
        coin=chain.native,
        order=verdict.order,
        plan=verdict.plan,
        created_at=now,
        sign_by=min(limit for limit in limits if limit is not None),
        approved_by=approval and approval.person,
        lane=teller.account.carrier(verdict.plan).lane(verdict.order, verdict.plan),
    )


def _has_unmined(receipt: Receipt) -> bool:
    return any(each.block is None and each.status == "pending" for each in receipt.transactions)
