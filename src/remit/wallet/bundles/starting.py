"""Judges a plan or a batch as a whole, reserves its budget, and makes a payment of each part in its turn."""

import asyncio
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from uuid import uuid4

from remit.protocol import NATIVE
from remit.storage import Tx
from remit.wallet import events as on
from remit.wallet import permission, records, spending, terms
from remit.wallet.books import Books, Claim
from remit.wallet.bundles import keeping, preview, store
from remit.wallet.bundles.parts import Part, State, amount_of, label_of, seal_of, within_fee
from remit.wallet.bundles.state import PLAN, Start
from remit.wallet.committing import Committer
from remit.wallet.directory import Directory
from remit.wallet.grants import Grant
from remit.wallet.kinds import kind_named
from remit.wallet.payments import PartOf, Payment
from remit.wallet.refusals import Reason, RefusalCode, Refused
from remit.wallet.verdicts import POLICY, Approval, Bounds, Request, Verdict

_MAX_REASONS = 50
_FROM_WORDS = Reason(RefusalCode.PLAN_FROM_WORDS, "a plan that came from words is always shown to a person")


@dataclass(frozen=True)
class Starter:
    books: Books
    committer: Committer
    wallet: Directory

    async def keep(self, claim: Claim, drawn: Sequence[Part], instead_of: Sequence[Part]) -> None:
        """Store the parts that a decision will be about."""

        def with_parts(tx: Tx, old: Payment, new: Payment) -> None:
            if new.runner == claim.runner:
                store.delete(tx, instead_of)
                store.save(tx, new.key, drawn)

        await claim.record(on.Drawn(claim.runner, seal_of(drawn)), guard=with_parts)

    async def judge(self, bundle: Payment, approval: Approval | None) -> tuple[Verdict, Approval | None]:
        """Without an approval of the caller's, the one that the record holds is used."""
        approval = approval or (bundle.request.approval(time.time()) if bundle.request else None)

        def read(tx: Tx) -> tuple[list[Part], Grant | None, list[Reason]]:
            parts = store.parts_of(tx, bundle.key)
            grant = permission.grant_named(tx, bundle.grant) if bundle.grant else None
            return parts, grant, self._over_budgets(tx, bundle, _drawn(parts))

        found = await self.books.read(read)
        # This is long work for a long batch, and would keep every other caller waiting.
        return await asyncio.to_thread(self._verdict, bundle, approval, *found), approval

    def _verdict(
        self,
        bundle: Payment,
        approval: Approval | None,
        parts: Sequence[Part],
        grant: Grant | None,
        over: Sequence[Reason],
    ) -> Verdict:
        assert bundle.bundle
        drawn, fees, policy = _drawn(parts), self.committer.checks.fees.paid_in, self.wallet.policy
        verdict = Verdict(
            lines=preview.describe(self.wallet, bundle, parts, fees[1].symbol if fees else None),
            bounds=Bounds.of_parts(seal_of(drawn)),
        )
        if against := [*self._forbidden(bundle, drawn), *over]:
            return verdict.changed(reasons=tuple(against[:_MAX_REASONS]))
        lacking = list[Reason]()
        if approval is None or policy.ask == "never":
            lacking += self._uncovered(bundle, drawn, None if approval else grant)
        if lacking and policy.ask == "never":
            return verdict.changed(reasons=tuple(lacking))
        if approval and not (approval.bounds.admit(verdict) and time.time() < approval.expires_at):
            why = f"the approval by {approval.by} has lapsed, or was for something else"
            lacking.append(Reason(RefusalCode.OUTSIDE_APPROVAL, why))
        if bundle.bundle.steps and (lacking or approval is None):
            lacking.insert(0, _FROM_WORDS)
        return verdict.changed(reasons=tuple(lacking), needs_approval=bool(lacking))

    async def start(self, claim: Claim, approval: Approval | None) -> None:
        """Reserve the budget of every drawn part and allow it, hold them all for a person, or raise."""
        bundle = claim.payment
        drawn = await self.books.read(lambda tx: store.parts_of(tx, bundle.key, State.DRAWN))
        verdict, approval = await self.judge(bundle, approval)
        if not verdict.ok:
            return await self.committer.hold(claim, verdict)
        deadline = time.time() + preview.life_s(bundle.kind, drawn)
        start = Start(
            by=approval and approval.by, deadline=min(deadline, bundle.intent.metadata.deadline or deadline)
        )

        def reserve(tx: Tx, old: Payment, new: Payment) -> None:
            if not (new.bundle and new.bundle.start == start):
                return  # It was stopped, or asked for with other rows, meanwhile.
            parts = store.parts_of(tx, new.key, State.DRAWN)
            is_spent = approval and not records.bind(tx, "approval", approval.id, new.key)
            if is_spent or verdict.bounds != Bounds.of_parts(seal_of(parts)):
                raise Refused(
                    RefusalCode.OUTSIDE_APPROVAL, "that decision is spent, or was about other parts"
                )
            if against := self._over_budgets(tx, new, parts):
                raise Refused.of(against)
            store.save(tx, new.key, [part.changed(state=State.DUE, start=start) for part in parts])
            worst = {
                part.key: (part.terms.bounds.chain, part.terms.order, part.terms.costs) for part in parts
            }
            spending.reserve(tx, worst, new.grant, start.deadline)

        return await claim.record(on.Started(claim.runner, start, verdict), guard=reserve)

    async def open_next(self, claim: Claim, bundle: Payment) -> bool:
        """Make the next part whose turn has come the claim's payment. False if there is none."""

        def work(tx: Tx) -> Payment | None:
            now, due = time.time(), store.parts_of(tx, bundle.key, State.DUE, limit=1)
            earlier = (
                store.parts_of(tx, bundle.key)[: due[0].number - 1] if due and bundle.kind == PLAN else []
            )
            if not (due and due[0].start and now < due[0].start.deadline):
                return None
            if any(each.state is not State.PAID for each in earlier):
                return None
            payment = self._payment_for(due[0], earlier, bundle, now).changed(runner=claim.runner)
            records.save(tx, None, payment, now)
            store.save(tx, bundle.key, [due[0].following(payment, None)])
            if bundle.kind == PLAN:
                self._review(tx, bundle.key)
            return payment

        # If this is lost, the part is still due. Its signature is synced, and this with it.
        if payment := await self.books.write(work, sync=False):
            claim.see(payment)
        return payment is not None

    async def review(self, key: str) -> Payment:
        """A bundle's record, with the newest count of its parts."""
        return await self.books.write(lambda tx: self._review(tx, key), sync=False)

    def _review(self, tx: Tx, key: str) -> Payment:
        return keeping.review(tx, self.books.change(tx, key, []), self.books.changing(tx))

    def _payment_for(self, part: Part, earlier: Sequence[Part], bundle: Payment, now: float) -> Payment:
        """It begins approved, within the part's own bounds, so that any process can carry it out."""
        assert part.start
        own = part.terms.at(max(amount_of(part, earlier), 1)) if part.terms.share else part.terms
        intent = own.intent.model_copy(update={"id": str(uuid4())})
        if bundle.kind == PLAN:  # A row was drawn with its batch's.
            intent = within_fee(intent, bundle.intent.metadata.max_fee)
        request = Request(
            id=secrets.token_hex(16),
            key=part.key,
            status="approved",
            verdict=Verdict(bounds=own.bounds),
            delivery="",
            created_at=now,
            expires_at=part.start.deadline,
            decided_by=part.start.by or POLICY,
        )
        return terms.draft(intent, self.wallet.chains, now).changed(
            key=part.key,
            memo=part.memo or bundle.memo,
            part_of=PartOf(key=bundle.key, kind=bundle.kind),
            request=request,
            requester=bundle.requester,
            grant=bundle.grant,
            from_owner=bundle.from_owner,
        )

    def _forbidden(self, bundle: Payment, drawn: Sequence[Part]) -> Iterator[Reason]:
        policy, chains = self.wallet.policy, self.wallet.chains
        for part in drawn:
            order, chain = part.terms.order, self.wallet.account(part.terms.bounds.chain).chain
            reasons = [
                *policy.forbidden(chain, order, kind_named(order.kind).slippage(part.terms.intent), None),
                *policy.over_limits(chains, chain, order.spending(part.terms.costs), {}),
            ]
            for each in reasons:
                if each.code != RefusalCode.OVER_DAILY_LIMIT:
                    yield Reason(each.code, f"{label_of(bundle.kind, part)}: {each.message}")

    def _over_budgets(self, tx: Tx, bundle: Payment, drawn: Sequence[Part]) -> list[Reason]:
        """The freeze switch, the grant and the daily budgets, against the parts' totals."""
        now, chains = time.time(), self.wallet.chains
        allowed, spent = permission.read(tx, bundle.grant, now), Counter(spending.spent(tx, now))
        verbs = dict.fromkeys(kind_named(part.terms.order.kind).verb for part in drawn)
        if reasons := [allowed.freeze.reason] if allowed.freeze else []:
            return reasons
        if reasons := [reason for verb in verbs for reason in allowed.against_kind(verb)]:
            return reasons[:1]
        by_token, wanted = defaultdict(list), Counter[tuple[str, str]]()
        for part in drawn:
            by_token[part.terms.source].append(part.terms)
            wanted.update({part.terms.source: part.terms.order.amount})
            wanted.update({(part.terms.bounds.chain, NATIVE): part.terms.costs})
        for (chain_id, token), alike in by_token.items():
            order = alike[0].order.changed(amount=sum(each.order.amount for each in alike))
            costs = sum(each.costs for each in alike)
            reasons += allowed.against(chains, self.wallet.account(chain_id).chain, order, costs)
            allowed = replace(
                allowed,
                spent=Counter(allowed.spent) + Counter({(chain_id, token): order.amount}),
                fees=Counter(allowed.fees) + Counter({(chain_id, NATIVE): costs}),
            )
        for (chain_id, token), units in wanted.items():
            chain = self.wallet.account(chain_id).chain
            reasons += self.wallet.policy.over_budget(chains, chain, chain.token(token), units, spent)
            spent[chain_id, token] += units
        return reasons

    def _uncovered(self, bundle: Payment, drawn: Sequence[Part], grant: Grant | None) -> Iterator[Reason]:
        """Each sort of reason once, in the words of the first part that has it."""
        found: dict[RefusalCode, tuple[str, list[Part]]] = {}
        for part in drawn:
            order, chain = part.terms.order, self.wallet.account(part.terms.bounds.chain).chain
            leaving = order.spending(part.terms.costs)
            if part.terms.bounds.life_s:
                del leaving[NATIVE]  # Its payee pays the network.
            reasons = [*self.wallet.policy.uncovered(chain, order, leaving, self.wallet.contacts)]
            reasons += grant.uncovered(chain.id, order) if grant else ()
            for code, message in {each.code: each.message for each in reasons}.items():
                found.setdefault(code, (message, []))[1].append(part)
        for code, (message, parts) in found.items():
            others = f" (likewise {preview.naming(bundle.kind, parts[1:])})" if parts[1:] else ""
            yield Reason(code, f"{label_of(bundle.kind, parts[0])}: {message}{others}")


def _drawn(parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if part.state is State.DRAWN]
