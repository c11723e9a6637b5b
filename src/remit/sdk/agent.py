"""The Agent: it quotes for intents, and executes those that it wins, once."""

import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Literal, Self, TypeVar, get_args, overload

from remit.protocol import (
    Acceptance,
    BaseResponse,
    ConfigError,
    Identity,
    Intent,
    ProtocolError,
    Quote,
    verify,
)
from remit.protocol.delivery import check_acceptance
from remit.protocol.formats import printable
from remit.protocol.frames import AgentProfile, Call, Ended, Execute
from remit.protocol.ranking import time_for
from remit.sdk.bidder import Bidder
from remit.sdk.cashier import Cashier, Collects, FeeTerms
from remit.sdk.handlers import Handler, call
from remit.sdk.identities import OwnIdentity
from remit.sdk.link import Link
from remit.sdk.listener import Listener
from remit.sdk.worker import LATE_S, SCHEMA, Work, Worker
from remit.storage import MEMORY, Store, open_database

if TYPE_CHECKING:
    from ssl import SSLContext

log = logging.getLogger("remit.sdk")

H = TypeVar("H", bound=Handler)
EventName = Literal["intent-quote", "execute", "resume", "outcome", "close"]

_DRAIN_S = 5


class Agent:
    """Sells a skill through a hub. docs/agents.md shows how to write one, and explains each setting."""

    def __init__(
        self,
        *,
        name: str,
        capabilities: Iterable[str | type[Intent]],
        chains: Iterable[str] = (),
        identity: Identity | None = None,
        store: Store = MEMORY,
        quote_ttl_s: float = 60,
        execute_timeout_s: float = 55,
        max_jobs: int = 4096,
        ssl: "SSLContext | None" = None,
        pay_to: str | None = None,
        dev_pay_to: str | None = None,
        collector: Collects | None = None,
        max_unpaid: int | None = None,
    ) -> None:
        if min(quote_ttl_s, execute_timeout_s, max_jobs) <= 0:
            raise ConfigError("quote_ttl_s, execute_timeout_s and max_jobs should be above zero")
        if not isinstance(capabilities, str):
            capabilities = [getattr(each, "capability", each) for each in capabilities]
        self._profile = AgentProfile(name=name, capabilities=capabilities, chains=chains)
        self._own = OwnIdentity(identity, store, f"agent {name}")
        self._store, self._db = store, open_database(store)
        self._quote_ttl_s = quote_ttl_s
        self._execute_timeout_s = execute_timeout_s
        self._max_jobs = max_jobs
        self._ssl = ssl
        self._handlers: dict[str, Handler] = {}
        self._closers: list[Handler] = []
        self._running = False
        self._taking_work = False
        self._parts: tuple[Bidder, Worker, Listener] | None = None
        self._cashier: Cashier | None = None
        self.charge(pay_to=pay_to, dev_pay_to=dev_pay_to, collector=collector, max_unpaid=max_unpaid)

    @property
    def name(self) -> str:
        return self._profile.name

    @property
    def public_key(self) -> str:
        """The agent's id. One that is kept in a `store` is known once the agent has connected."""
        return self._own.identity.public_key

    def install(self, name: str, *, identity: Callable[[], Identity], store: Store) -> None:
        """Rename the agent before it runs, and give it a lasting identity and store where it has none."""
        self._profile = AgentProfile(**self._profile.model_dump(by_alias=False) | {"name": name})
        if self._store == MEMORY:
            self._own = self._own if self._own.was_given else OwnIdentity(identity(), store, f"agent {name}")
            self._store, self._db = store, open_database(store)

    @overload
    def on(self, event: EventName) -> Callable[[H], H]: ...
    @overload
    def on(self, event: EventName, handler: H) -> H: ...
    def on(self, event: EventName, handler: H | None = None) -> H | Callable[[H], H]:
        """Handle `intent-quote` (intent), `execute` or `resume` (job), `outcome` (job, outcome), `close`."""
        if event not in get_args(EventName):
            raise ConfigError(f"an agent's events are {', '.join(get_args(EventName))}, not {event!r}")

        def add(handler: H) -> H:
            if event == "close":
                self._closers.append(handler)
            else:
                self._handlers[event] = handler
            return handler

        return add if handler is None else add(handler)

    def charge(
        self,
        *,
        pay_to: str | None = None,
        dev_pay_to: str | None = None,
        collector: Collects | None = None,
        max_unpaid: int | None = None,
    ) -> None:
        """Change how the agent is paid, before it runs. What is not given stays. See docs/fees.md."""
        given = FeeTerms(pay_to, dev_pay_to, collector, max_unpaid)
        if given != FeeTerms():
            self._cashier = Cashier(given.over(self.fee_terms))

    @property
    def fee_terms(self) -> FeeTerms:
        return self._cashier.terms if self._cashier else FeeTerms()

    async def run(self, url: str) -> None:
        """Serve until cancelled. A hub that is not up yet is waited for."""
        async with self._serving(url, keep_trying=True) as link:
            await link.wait_closed()

    @asynccontextmanager
    async def connected(self, url: str) -> AsyncIterator[Self]:
        """Serve during an `async with` block, which is entered once the hub has registered the agent."""
        async with self._serving(url, keep_trying=False):
            yield self

    async def respond_with_quote(self, quote: Quote) -> None:
        """Bid from inside the `intent-quote` handler, in place of returning the quote."""
        self._at_work()[0].bid(quote)

    async def respond(self, response: BaseResponse) -> None:
        """Answer from inside the `execute` handler, in place of returning the response."""
        await self._at_work()[1].respond(response)

    def _at_work(self) -> tuple[Bidder, Worker, Listener]:
        if self._parts is None:
            raise ConfigError(f"the agent {self.name} has not been started")
        return self._parts

    @asynccontextmanager
    async def _serving(self, url: str, *, keep_trying: bool) -> AsyncIterator[Link]:
        if missing := {"intent-quote", "execute"} - self._handlers.keys():
            raise ConfigError(f"the agent {self.name} has no handler for {' or '.join(sorted(missing))}")
        if self._running:
            raise ConfigError(f"the agent {self.name} is running already")
        async with AsyncExitStack() as stack:
            self._running = True
            stack.callback(setattr, self, "_running", False)
            for closer in self._closers:
                stack.push_async_callback(call, closer)
            await stack.enter_async_context(self._db)
            await self._own.load(self._db)
            await self._db.migrate(SCHEMA)
            identity, profile = self._own.identity, self._profile
            link = Link(url, identity, ssl=self._ssl, patience_s=LATE_S, profile=profile, on_work=self._take)
            if cashier := self._cashier:
                await stack.enter_async_context(cashier.working(self._db, identity.public_key, self.name))
            listens = bool(cashier) or "outcome" in self._handlers
            bidder = Bidder(link, identity, profile, self._quote_ttl_s, cashier, wants_outcomes=listens)
            worker = Worker(link, identity, self.name, self._db)
            listener = Listener(link, bidder)
            self._parts, self._taking_work = (bidder, worker, listener), True
            stack.push_async_callback(link.close)
            try:
                await link.open(keep_trying=keep_trying)
                yield link
            finally:
                self._taking_work = False
                stack.push_async_callback(worker.tasks.stop, wait_s=_DRAIN_S if link.connected else 0)
                stack.push_async_callback(listener.tasks.stop, wait_s=_DRAIN_S)
                stack.push_async_callback(bidder.tasks.stop)

    def _handler_of_jobs(self) -> Handler:
        handler = self._handlers["execute"]
        return partial(self._cashier.execute, handler) if self._cashier else handler

    def _handler_of_outcomes(self) -> Handler | None:
        handler = self._handlers.get("outcome")
        return partial(self._cashier.hear, handler) if self._cashier else handler

    def _take(self, frame: Call | Execute | Ended) -> None:
        bidder, worker, listener = self._at_work()
        try:
            if frame["type"] == "call":
                busy = not self._taking_work or len(bidder.tasks) + len(worker.tasks) >= self._max_jobs
                bidder.take(frame, self._handlers["intent-quote"], busy=busy)
            elif frame["type"] == "ended":
                if self._taking_work:
                    listener.take(frame, self._handler_of_outcomes())
            elif self._taking_work:
                intent, acceptance = verify(frame["intent"], Intent), verify(frame["acceptance"], Acceptance)
                quote = bidder.own_quote(intent, frame["quote"])
                check_acceptance(intent, quote, acceptance)
                within_s = min(
                    frame["withinSeconds"], time_for(intent.message, quote.message, self._execute_timeout_s)
                )
                work = Work(intent, quote, acceptance, frame.get("takesUpdates", False))
                worker.take(work, self._handler_of_jobs(), within_s, self._handlers.get("resume"))
        except ProtocolError as error:
            log.warning("ignored a %s from the hub: %s", frame["type"], printable(error.message))
