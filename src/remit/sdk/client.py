"""The Client: it sends intents to a hub, and returns responses with the proof of who made them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from remit.protocol import (
    NO_FAULT_CODES,
    ConfigError,
    Delivery,
    FeeAuthorization,
    Identity,
    Intent,
    Outcome,
    ProtocolError,
    Quote,
    RemitError,
)
from remit.protocol.deals import plain_reason
from remit.protocol.formats import key_set
from remit.protocol.frames import AgentInfo, Progress, Result
from remit.sdk.events import IntentFailed
from remit.sdk.identities import OwnIdentity
from remit.sdk.link import HubError, Link, socket_url
from remit.sdk.offers import FeeValue, Offers
from remit.sdk.orders import Orders
from remit.sdk.round import Check, OnEvent, Round, RoundContext, Screen
from remit.sdk.track_records import TrackRecord, TrackRecords, skill_of
from remit.storage import MEMORY, Store, open_database
from remit.support.recent import Recent

if TYPE_CHECKING:
    from ssl import SSLContext

T = TypeVar("T")

_RECENT_ROUNDS_CHARS = 16 * 2**20
_DEADLINE_GRACE_S = 2
_TIMEOUT_S = 300
# With these the hub says that it has not taken an intent.
_NOT_STORED = ("id_conflict", "clock_skew", "invalid_message", "too_deep", "too_many_intents", "not_routed")


class Client:
    """Sends intents to a hub. It connects in `async with`, or on first use. See docs/clients.md."""

    def __init__(
        self,
        url: str,
        *,
        identity: Identity | None = None,
        store: Store = MEMORY,
        allowed_agents: Iterable[str] | None = None,
        known_agents: Iterable[str] | None = None,
        max_attempts: int = 12,
        patience_s: float = 5,
        reconnect_s: float = 30,
        timeout_s: float | None = None,
        ssl: "SSLContext | None" = None,
    ) -> None:
        socket_url(url)
        if min(max_attempts, patience_s, reconnect_s, 1 if timeout_s is None else timeout_s) <= 0:
            raise ConfigError("max_attempts, patience_s, reconnect_s and timeout_s should be above zero")
        self._url = url
        self._own = OwnIdentity(identity, store, "client")
        self._db = open_database(store)
        self._allowed_agents = key_set(allowed_agents, "allowed_agents")
        self._known_agents = key_set(known_agents, "known_agents") or self._allowed_agents or frozenset()
        self._max_attempts = max_attempts
        self._patience_s = patience_s
        self._reconnect_s = reconnect_s
        self._timeout_s = timeout_s
        self._ssl = ssl
        self._shared: RoundContext | None = None
        self._link: Link | None = None
        self._opening = asyncio.Lock()
        self._quoted: Recent[str, Round] = Recent(_RECENT_ROUNDS_CHARS)

    @property
    def public_key(self) -> str:
        """The client's id. One that is kept in a `store` is known once the client has been used."""
        return self._own.identity.public_key

    async def __aenter__(self) -> Self:
        try:
            await self._connect()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        link, self._link, self._opening = self._link, None, asyncio.Lock()
        if link:
            await link.close()
        if self._shared:
            await self._shared.records.flush()
        await self._db.close()

    async def submit(
        self,
        intent: Intent,
        *,
        key: str | None = None,
        check: Check | None = None,
        on_event: OnEvent | None = None,
        screen: Screen | None = None,
        fee_value: FeeValue | None = None,
    ) -> Delivery:
        """Take the best quote and return its response, or raise IntentFailed.

        A `key` names the request's purpose: the same key resumes the same intent, after any crash.
        `check` refuses a delivery by raising a RemitError, and then the next quote is taken.
        `screen` rules a quote out in the same way, before it is accepted.
        `fee_value` gives a quote's fee in base units of a swap's output, which the ranking subtracts.
        """
        return await self._place(intent, key, on_event, fee_value, lambda round: round.run(check, screen))

    async def quotes(
        self,
        intent: Intent,
        *,
        key: str | None = None,
        on_event: OnEvent | None = None,
        fee_value: FeeValue | None = None,
    ) -> list[Quote]:
        """The quotes that can be accepted, best first. If one stands accepted already, it comes first."""

        async def gather(round: Round) -> list[Quote]:
            await round.gather()
            order = round.order
            size = len(order.intent.token) + sum(len(offer.quote.token) for offer in round.offers.ranked)
            self._quoted.put(order.intent.message.id, round, size + (2**16 if order.context else 0))
            standing = [order.standing.quote.message] if order.standing else []
            return standing + [offer.quote.message for offer in round.offers.usable() if offer.is_genuine()]

        try:
            return await self._place(intent, key, on_event, fee_value, gather)
        except IntentFailed as error:
            if error.code in ("no_agents", "no_quotes"):
                return []
            raise

    async def accept(self, quote: Quote, *, check: Check | None = None) -> Delivery:
        """Accept one of `quotes`, and return its response. After IntentFailed, another may be accepted."""
        round = self._quoted.get(quote.intent_id)
        if round is None:
            raise RemitError("this client has no such quote; call quotes() first", code="unknown_quote")
        order = round.order
        await round.shared.orders.reload(order)
        if not order.standing and not order.has_tried(quote.agent_id or ""):
            offer = next((each for each in round.offers.ranked if each.quote.message == quote), None)
            if offer is None or not offer.is_genuine():
                raise RemitError("this is not one of the quotes that came", code="unknown_quote")
            if quote.expired(time.time()):
                raise RemitError("the quote has expired", code="quote_expired")
            await round.accept(offer)
        if order.standing and order.standing.quote.message != quote:
            raise RemitError("another quote has been accepted, and stands", code="already_accepted")
        if order.standing and (delivery := await round.collect(check)):
            return delivery
        raise round.failed("agent_failed", "the accepted quote came to nothing")

    async def report(
        self,
        delivery: Delivery,
        status: Literal["committed", "refused", "failed"],
        *,
        code: str | None = None,
        message: str | None = None,
        transactions: Sequence[str] = (),
        fee_authorizations: Sequence[FeeAuthorization] = (),
    ) -> None:
        """Sign how a delivery ended. After `refused` or `failed`, the intent goes on to its next quote."""
        shared, quote = await self._open(), delivery.quote
        if delivery.signed_intent.signer != self.public_key:
            raise RemitError("the delivery belongs to another identity than this client's", code="not_yours")
        outcome = Outcome(
            intent_id=quote.intent_id,
            quote_id=quote.id,
            status=status,
            code=code,
            message=plain_reason(message) if message else None,
            transactions=transactions or None,
            fee_authorizations=fee_authorizations or None,
        )
        signed = shared.identity.sign(outcome, answers=delivery.signed_acceptance.digest)
        token = await shared.orders.report(delivery, signed)
        if status != "committed":
            deal = (skill_of(delivery.intent), delivery.signed_quote.signer, delivery.signed_quote.digest)
            await shared.records.note(*deal, "dropped" if code in NO_FAULT_CODES else "spoiled")
        await self._ask({"type": "report", "outcome": token})
        round = self._quoted.get(quote.intent_id)
        for attempt in round.order.attempts if round else ():
            if attempt.quote.message == quote:
                attempt.outcome = attempt.outcome or signed

    async def track_records(self, intent: Intent) -> dict[str, TrackRecord]:
        """This client's own record of agents, by id, at the kind of work that the intent asks for."""
        return dict(await (await self._open()).records.of(skill_of(intent)))

    async def agents(self) -> list[AgentInfo]:
        """List the agents that the hub says are connected. The list is not verified."""
        return [
            AgentInfo.from_dict(agent) for agent in (await self._ask({"type": "agents"})).get("agents", [])
        ]

    async def _place(
        self,
        intent: Intent,
        key: str | None,
        on_event: OnEvent | None,
        fee_value: FeeValue | None,
        work: Callable[[Round], Awaitable[T]],
    ) -> T:
        if not isinstance(intent, Intent):
            raise ProtocolError(
                f"should be an intent, such as TextIntent.of(...), not {type(intent).__name__}"
            )
        shared = await self._open()
        while True:
            order = await shared.orders.place(intent, key)
            offers = Offers(order, await shared.records.of(skill_of(intent)), self._allowed_agents, fee_value)
            try:
                return await work(Round(shared, order, offers, on_event))
            except IntentFailed:
                # An intent from before a crash may simply have run out. Then the caller's is the one to try.
                if not (await shared.orders.release(order) and order.resumed):
                    raise
            except HubError as error:
                if error.code in _NOT_STORED:
                    await shared.orders.release(order)
                raise

    async def _ask(
        self,
        frame: dict[str, Any],
        *,
        deadline: float | None = None,
        job_s: float = 0,
        on_progress: Callable[[Progress], None] | None = None,
        needs: str | None = None,
    ) -> Result:
        link = self._link if self._link and self._link.alive else await self._connect()
        if needs and needs not in link.routes:
            raise HubError(
                f"this hub does not route {needs} intents; it needs a newer Remit", code="not_routed"
            )
        timeout_s = self._timeout_s or _TIMEOUT_S + job_s
        # The hub enforces the deadline. This is for a hub that does not.
        left_s = timeout_s if deadline is None else max(deadline - time.time(), 0) + _DEADLINE_GRACE_S
        try:
            return await link.request(frame, timeout_s=min(left_s, timeout_s), on_progress=on_progress)
        except HubError as error:
            if error.code == "timeout" and left_s < timeout_s:
                raise HubError("the intent's deadline has passed", code="deadline") from None
            raise

    async def _open(self) -> RoundContext:
        if self._shared is None:
            async with self._opening:
                await self._own.load(self._db)
                orders = Orders(self._db, self._own.identity)
                await orders.open()
                records = TrackRecords(self._db, self.public_key, self._known_agents)
                await records.open()
                self._shared = self._shared or RoundContext(
                    self._own.identity,
                    orders,
                    records,
                    self._ask,
                    self._allowed_agents,
                    self._max_attempts,
                    self._patience_s,
                )
        return self._shared

    async def _connect(self) -> Link:
        shared = await self._open()
        async with self._opening:
            if not (self._link and self._link.alive):
                self._link = Link(self._url, shared.identity, ssl=self._ssl, patience_s=self._reconnect_s)
                await self._link.open()
            return self._link
