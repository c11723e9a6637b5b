"""The steps of a paid request that face its seller: asking its terms, and handing over the authorization."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from remit.actions import x402
from remit.actions.sellers import Fetched, NoReply, fetch
from remit.chains.rpc_replies import RpcUnavailable
from remit.protocol import Intent, RemitError
from remit.protocol.formats import printable
from remit.storage import StorageError, Tx
from remit.wallet import Account, Approval, RefusalCode, Refused, Wallet, hosts, permission, replies
from remit.wallet import events as on
from remit.wallet.authorizing import payload_of
from remit.wallet.books import Claim
from remit.wallet.charges import CHARGE_TTL_S, Charge
from remit.wallet.committing import Examined
from remit.wallet.kinds.pay import PayKind, Purchase
from remit.wallet.payments import Payment
from remit.wallet.replies import Reply
from remit.wallet.verdicts import APPROVAL_TTL_S

_MAX_WAYS = 8
_TRIES = 3
"""How often one call sends the same authorization if the connection is lost, or tries to store a reply."""


def _accounts(wallet: Wallet, asked: Purchase) -> Iterator[Account]:
    """Those that could pay, the default chain's first."""
    for chain in sorted(wallet.chains, key=lambda chain: chain.name != wallet.default_chain):
        if asked.chain in (None, chain.id) and chain.has_token(asked.token):
            yield wallet.account(chain.id)


def stand_ins(wallet: Wallet, intent: Intent) -> list[Charge]:
    """The most that a seller could ask on each chain, for a person to approve before it is asked."""
    asked = Purchase.from_dict(intent.data)
    return [
        Charge(
            asked=intent.to_dict(),
            user=account.user,
            token=(token := account.chain.token(asked.token)).address,
            amount=PayKind().ceiling(intent).units(token),
            payee=None,
            life_s=x402.MAX_LIFE_S,
            expires_at=time.time() + CHARGE_TTL_S,
        )
        for account in _accounts(wallet, asked)
    ]


class Buying:
    """A key does not bind headers, so those that were signed for, approved or `shown` are the ones sent."""

    def __init__(self, wallet: Wallet, claim: Claim, shown: Intent | None = None) -> None:
        self._wallet = wallet
        self._claim = claim
        latest, request = claim.payment.intent, claim.payment.request
        if claim.payment.receipt:
            shown = claim.delivery.intent
        elif request and request.status == "approved" and not claim.payment.part_of:
            shown = Charge.model_validate_json(request.delivery).intent
        headers = Purchase.from_dict((shown or latest).data).headers
        self._intent = latest.model_copy(update={"data": {**latest.data, "headers": headers}})
        self._asked = Purchase.from_dict(self._intent.data)
        self._host = hosts.host_of(self._asked.url)

    async def for_a_payment(self, approval: Approval | None) -> Examined | None:
        """Note the first of the seller's terms that pass, or lack only an approval. None if it is free."""
        await self._require_permission()
        if not self._may_fetch(approval):
            return await self._choose(stand_ins(self._wallet, self._intent), None)
        self._tell("submitted", f"Asking {self._host} for its price", verdict=None)
        fetched = await self._fetch({})
        if fetched.is_success:
            await self._keep(self._reply_of(fetched), fetched.content, on.Answered(self._claim.runner, None))
            return None
        if fetched.status_code != 402:
            raise RemitError(self._describe(fetched), code="seller_error")
        charges = self._charges_in(x402.read_demand(fetched.headers.get(x402.REQUIRED)))
        try:
            return await self._choose(charges, approval)
        except RpcUnavailable as error:  # If an approval stood, each `settle` would send the request again.
            await self._claim.record(on.Failed(self._claim.runner, error, final=True))
            return None

    async def present(self) -> tuple[Reply, bytes] | None:
        """Send the stored authorization, and keep the reply. Returns content that the store did not take."""
        reply, content = await self._send_paid()
        for _ in range(_TRIES):
            with suppress(StorageError):
                await self._keep(reply, content)
                return None
        return None if reply.problem else (reply, content)

    async def _send_paid(self, tries: int = _TRIES) -> tuple[Reply, bytes]:
        try:
            fetched = await self._fetch_paid()
        except RemitError as error:
            if isinstance(error, NoReply) and tries > 1:
                return await self._send_paid(tries - 1)
            return Reply(problem=error.message), b""
        return self._reply_of(fetched), fetched.content

    async def _fetch_paid(self) -> Fetched:
        await self._require_permission()
        payment, charge = await self._wallet.books.get(self._claim.payment.key), self._claim.delivery
        if (payload := payload_of(payment)) is None:
            raise Refused(RefusalCode.CANCELLED, "the authorization was stopped before it was sent")
        assert isinstance(charge, Charge) and payment.receipt
        if not self._is_open_to_it() and time.time() >= payment.receipt.created_at + APPROVAL_TTL_S:
            raise Refused(RefusalCode.APPROVAL_REQUIRED, f"the approval to reach {self._host} has lapsed")
        return await self._fetch({x402.SIGNATURE: x402.signature_header(charge, payload)})

    async def _fetch(self, headers: dict[str, str]) -> Fetched:
        listed = None if self._claim.payment.from_owner else self._wallet.policy.hosts
        return await fetch(self._asked, headers, listed)

    def _reply_of(self, fetched: Fetched) -> Reply:
        problem = None if fetched.is_success else self._describe(fetched)
        return Reply(
            status_code=fetched.status_code,
            headers=replies.worth_keeping(fetched.headers),
            size=0 if problem else len(fetched.content),
            problem=problem,
        )

    async def _keep(self, reply: Reply, content: bytes, *then: on.Event) -> None:
        def with_content(tx: Tx, old: Payment, new: Payment) -> None:
            if new.has_content and not old.has_content:
                replies.keep(tx, new.key, content)

        await self._claim.record(on.Replied(self._claim.runner, reply), *then, guard=with_content)

    async def _require_permission(self) -> None:
        payment = self._claim.payment
        allowed = await self._wallet.books.read(lambda tx: permission.read(tx, payment.grant, time.time()))
        if reasons := [allowed.freeze.reason] if allowed.freeze else [*allowed.against_kind(payment.kind)]:
            raise Refused.of(reasons)
        if allowed.grant and (chains := [account.chain for account in self._accounts()]):
            budgets, symbol = allowed.grant.budgets(), self._asked.token
            if all(budgets.limit(chain, chain.token(symbol)).per_day is None for chain in chains):
                raise Refused(
                    RefusalCode.NOT_GRANTED, f"the grant {payment.grant} has no budget for {symbol}"
                )

    def _is_open_to_it(self) -> bool:
        """Whether this request may reach its host without a person's approval."""
        return self._claim.payment.from_owner or hosts.is_listed(self._asked.url, self._wallet.policy.hosts)

    def _may_fetch(self, approval: Approval | None) -> bool:
        """For a model or a grant, the request itself could carry secrets out, or reach what it should not."""
        payment, now = self._claim.payment, time.time()
        if self._is_open_to_it():
            return True
        approval = approval or (payment.request.approval(now) if payment.request else None)
        return bool(
            approval
            and approval.person
            and now < approval.expires_at
            and approval.bounds.via == self._asked.line
        )

    def _accounts(self) -> Iterator[Account]:
        return _accounts(self._wallet, self._asked)

    def _charges_in(self, demand: dict[str, Any]) -> list[Charge]:
        """The seller's ways that this request can pay by, in the order to try them. There is at least one."""
        ways = [
            (way, account)
            for account in self._accounts()
            for way in sorted(demand["accepts"], key=lambda way: way.get("scheme") != "exact")
            if way.get("network") == account.chain.id
        ]
        if not ways:
            named = printable(", ".join(str(way.get("network")) for way in demand["accepts"]), 200)
            why = f"the seller takes payment on {named or 'no chain'}, where this request cannot pay"
            raise Refused(RefusalCode.WRONG_CHAIN, why)
        charges, problems = list[Charge](), list[RemitError]()
        for way, account in ways[:_MAX_WAYS]:
            try:
                charges.append(x402.charge_for(demand, way, self._intent, account.user, time.time()))
            except RemitError as error:
                problems.append(error)
        if not charges:
            raise problems[0]
        return charges

    async def _choose(self, charges: list[Charge], approval: Approval | None) -> Examined:
        claim, problems = self._claim, list[RemitError]()
        for charge in charges:
            teller = self._wallet.tellers.at(charge.user.chain, charge.user.address)
            try:
                examined = await self._wallet.committer.examine(charge, claim.payment, approval, teller)
                (verdict := examined.verdict).raise_if_refused()
            except RemitError as error:
                problems.append(error)
                continue
            assert verdict.order
            chain = teller.account.chain.name
            claim.note(on.Delivered(claim.runner, charge, chain=chain))
            price = f"{self._host} asks {verdict.order.token_in.show(charge.amount)} on {chain}"
            self._tell(
                "checked", price if charge.payee else f"{self._host} has not been asked yet", verdict=verdict
            )
            return examined
        raise (
            problems[0]
            if problems
            else Refused(RefusalCode.UNKNOWN_TOKEN, f"no chain lists {self._asked.token}")
        )

    def _describe(self, fetched: Fetched) -> str:
        said = f"{self._host} answered {fetched.status_code}"
        if 300 <= fetched.status_code < 400:
            where = printable(fetched.headers.get("location", "nowhere"), 1000)
            return f"{said}, a redirect to {where}, which is not followed"
        words = x402.complaint_in(fetched.headers)
        if not words and fetched.status_code != 402:
            words = printable(fetched.content.decode(errors="replace").strip(), 200)
        return f'{said}, saying "{words}"' if words else said

    def _tell(self, kind: str, text: str, **story: object) -> None:
        self._claim.note(on.Narrated(self._claim.runner, kind, text, story))
