"""The Hub: its settings, how it starts and drains, and its upkeep."""

import asyncio
import logging
import os
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Self

from starlette.types import ASGIApp

from remit.hub.access import Access
from remit.hub.bus import Bus
from remit.hub.directory import Directory
from remit.hub.errors import TryLater, banned
from remit.hub.exchange import Exchange
from remit.hub.limits import Limits, require_positive
from remit.hub.records import SCHEMA, AgentRecord, Records
from remit.hub.rules import Rules
from remit.hub.telemetry import Telemetry
from remit.hub.web import WebServer, listen
from remit.protocol import ConfigError
from remit.protocol.formats import key_set
from remit.storage import MEMORY, StorageError, Store, open_database
from remit.support.tasks import Tasks

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

log = logging.getLogger("remit.hub")

_LOOPBACK = frozenset({"127.0.0.1", "localhost", "::1"})
_MIN_TOKEN_CHARS = 16
_FORGET_REPLICA_S = 3600


class Hub:
    """A hub, or one replica of a cluster. It serves inside `async with`. docs/hub.md has each setting."""

    def __init__(
        self,
        database: Store = MEMORY,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        nats: str | None = None,
        quote_window_s: float = 3,
        execute_timeout_s: float = 60,
        max_job_s: float = 3600,
        max_attempts: int = 12,
        reconnect_grace_s: float = 5,
        drain_s: float = 10,
        retention_s: float | None = None,
        limits: Limits | None = None,
        public_hosts: Iterable[str] = (),
        tls_cert: str | os.PathLike[str] | None = None,
        tls_key: str | os.PathLike[str] | None = None,
        allowed_agents: Iterable[str] | None = None,
        allowed_clients: Iterable[str] | None = None,
        operator_token: str | None = None,
        tracer: "Tracer | None" = None,
    ) -> None:
        require_positive(
            quote_window_s=quote_window_s,
            execute_timeout_s=execute_timeout_s,
            max_job_s=max_job_s,
            max_attempts=max_attempts,
            reconnect_grace_s=reconnect_grace_s,
            retention_s=1 if retention_s is None else retention_s,
        )
        if nats and not os.fspath(database).startswith(("postgresql://", "postgres://")):
            raise ConfigError("replicas that route over NATS must share a postgresql:// database")
        if tls_key and not tls_cert:
            raise ConfigError("a TLS key needs its certificate")
        if operator_token is not None and len(operator_token) < _MIN_TOKEN_CHARS:
            raise ConfigError(f"the operator's token should have at least {_MIN_TOKEN_CHARS} characters")
        limits = limits or Limits()
        names = {name.lower() for name in ([public_hosts] if isinstance(public_hosts, str) else public_hosts)}
        self._access = Access(
            limits,
            hosts=names | _LOOPBACK if host in _LOOPBACK else names,
            agents=key_set(allowed_agents, "allowed_agents"),
            clients=key_set(allowed_clients, "allowed_clients"),
            operator_token=operator_token,
        )
        self._rules = Rules(
            quote_window_s=quote_window_s,
            execute_timeout_s=execute_timeout_s,
            max_attempts=max_attempts,
            max_job_s=max_job_s,
        )
        self._records = Records(open_database(database))
        self._host, self._port, self._nats, self._limits, self._tracer = host, port, nats, limits, tracer
        self._tls = tuple(os.fspath(path) if path else None for path in (tls_cert, tls_key))
        self._grace_s, self._drain_s, self._retention_s = reconnect_grace_s, drain_s, retention_s
        self._stack = AsyncExitStack()
        self._web: WebServer | None = None

    @property
    def url(self) -> str:
        """Where the hub listens. With `port=0`, that is known once it has started."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._host, self._host)
        return f"{'https' if self._tls[0] else 'http'}://{f'[{host}]' if ':' in host else host}:{self._port}"

    async def fees(self) -> list[AgentRecord]:
        """Each agent's deliveries, failures, timeouts, refusals and fees owed."""
        return await self._records.totals()

    async def ban(self, identity: str) -> None:
        """Disconnect an agent or a client, and keep it out of every replica."""
        await self._set_banned(identity, True)

    async def unban(self, identity: str) -> None:
        await self._set_banned(identity, False)

    async def prune(self, *, older_than_s: float) -> int:
        """Delete finished jobs, and count them. Totals stay, and intents that old are refused from now on."""
        return await self._records.prune(int(time.time() - max(older_than_s, 0)))

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            replica, records, upkeep = secrets.token_hex(8), self._records, Tasks()
            bus = Bus(self._nats, replica) if self._nats else None
            directory = Directory(records, bus, replica, self._grace_s)
            telemetry = Telemetry(self._tracer)
            exchange = Exchange(self._rules, self._limits, records, directory, self._access, telemetry)
            web = self._web = WebServer(exchange, lambda: self._api(exchange, bus), *self._tls)
            telemetry.gauge("connections", "WebSockets on this replica", lambda: len(web.peers))
            telemetry.gauge("agents", "Agents on this replica", lambda: len(directory.local))
            telemetry.gauge("auctions", "Auctions under way", lambda: exchange.auctioneer.running)
            telemetry.gauge(
                "queued_intents", "Intents that wait for an auction", lambda: exchange.auctioneer.queued
            )

            listener = stack.enter_context(listen(self._host, self._port))
            self._port = listener.getsockname()[1]
            await stack.enter_async_context(records.db)
            cluster = await records.open(replica)
            if bus:
                stack.push_async_callback(bus.close)
                await bus.open(cluster, exchange.handle_note)
                upkeep.start(bus.run())
            for stop in (exchange.auctioneer.stop, upkeep.stop, web.requests.stop):
                stack.push_async_callback(stop)
            await directory.refresh(starting=True)
            await self._enforce_bans()

            serving = asyncio.create_task(web.serve([listener]))
            stack.push_async_callback(self._drain, exchange, web, serving)
            await web.listening.wait()
            upkeep.start(_every(1, lambda: self._keep_directory(exchange)))
            upkeep.start(_every(1, exchange.sweep))
            upkeep.start(_every(1, exchange.repeat_outcomes))
            upkeep.start(_every(1, self._fold_ledger))
            upkeep.start(_every(60, lambda: self._forget(replica)))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def _api(self, exchange: Exchange, bus: Bus | None) -> ASGIApp:
        from remit.hub.api import make_api  # FastAPI is slow to load, and many a hub never serves HTTP.

        async def ready() -> None:
            if exchange.draining:
                raise TryLater("the hub is shutting down", code="draining")
            if bus and not bus.connected:
                raise TryLater("the hub cannot reach NATS", code="hub_unavailable")
            await self._records.bans()

        return make_api(self, exchange, ready)

    async def _drain(self, exchange: Exchange, web: WebServer, serving: asyncio.Task[None]) -> None:
        """Take no new intent, and let the rounds under way finish. The rest resume at the next start."""
        exchange.draining = True
        try:
            give_up_at, quiet = time.monotonic() + self._drain_s, 0
            # A client is silent for a moment between its quotes and its acceptance, so look a few times.
            while web.peers and quiet < 3 and time.monotonic() < give_up_at:
                quiet = 0 if self._access.pending_bytes else quiet + 1
                await asyncio.sleep(0.03)
        finally:
            web.should_exit = True
            await serving

    async def _set_banned(self, identity: str, is_banned: bool) -> None:
        key_set([identity], "identity")
        await self._records.set_banned(identity, is_banned)
        await self._enforce_bans()

    async def _enforce_bans(self) -> None:
        self._access.banned = bans = await self._records.bans()
        for peer in self._web.peers if self._web and bans else ():
            if peer.identity in bans:
                peer.hang_up(banned(peer.identity))

    async def _keep_directory(self, exchange: Exchange) -> None:
        for agent in await exchange.directory.refresh():
            exchange.auctioneer.arrived(agent)
        await self._enforce_bans()

    async def _fold_ledger(self) -> None:
        while await self._records.fold_ledger():
            await asyncio.sleep(0)

    async def _forget(self, replica: str) -> None:
        await self._records.heartbeat(replica, time.time())
        await self._records.forget_replicas(time.time() - _FORGET_REPLICA_S)
        await self._records.outcomes.forget_old()
        if self._retention_s is not None:
            await self.prune(older_than_s=self._retention_s)


async def _every(interval_s: float, chore: Callable[[], Awaitable[None]]) -> None:
    failing = False
    while True:
        try:
            await chore()
            failing = False
        except StorageError as error:
            log.log(logging.DEBUG if failing else logging.WARNING, "%s", error)
            failing = True
        except Exception:
            log.exception("the hub's upkeep failed")
        await asyncio.sleep(1 if failing else interval_s)


async def read_fees(database: Store) -> list[AgentRecord]:
    """`Hub.fees`, straight from a hub's database, whether or not the hub is running."""
    async with open_database(database) as db:
        await db.migrate(SCHEMA)
        return await Records(db).totals()
