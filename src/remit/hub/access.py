"""Who may use the hub, and how much of it."""

import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from starlette.types import Scope

from remit.hub.errors import TryLater, banned
from remit.hub.limits import Limits
from remit.protocol import ProtocolError, RemitError, Signed, verify
from remit.protocol.frames import Pass, Registration
from remit.support.rates import RateLimiter
from remit.support.recent import Recent

MAX_PASS_S = 600
_MAX_OWNERS = 50_000
_REQUEST_OVERHEAD_BYTES = 4096
_PRESSED_BACKLOG_BYTES = 64 * 1024


class Access:
    """Authenticates peers, and enforces bans, allow-lists and per-identity limits.

    `hosts` are the names that peers may sign for. With none, any name that they asked for will do.
    """

    def __init__(
        self,
        limits: Limits,
        *,
        hosts: Collection[str],
        agents: Collection[str] | None,
        clients: Collection[str] | None,
        operator_token: str | None,
    ) -> None:
        self.banned: frozenset[str] = frozenset()
        self.pending_bytes = 0
        self.unsent_bytes = 0
        self._limits = limits
        self._hosts = hosts
        self._agents = agents
        self._clients = clients
        self._operator_token = operator_token
        self._rates = RateLimiter(limits.requests_per_s)
        self._openings_left: Recent[str, int] = Recent(_MAX_OWNERS)
        self._opening: Counter[str] = Counter()
        self._pending: Counter[str] = Counter()

    def register(self, token: str, nonce: str, asked_host: str) -> Signed[Registration]:
        signed = verify(token, Registration)
        if signed.message.nonce != nonce:
            raise ProtocolError("is not this connection's", field="nonce", code="unauthorized")
        self._require_host(signed.message.hub, asked_host)
        self.admit(signed.signer, as_agent=signed.message.agent is not None)
        return signed

    def read_pass(self, token: str, asked_host: str) -> str:
        """The key that an HTTP bearer token stands for."""
        try:
            signed = verify(token, Pass)
        except ProtocolError as error:
            raise RemitError(f"the bearer token is not a signed pass: {error}", code="unauthorized") from None
        if not 0 < signed.message.expires_at - time.time() <= MAX_PASS_S:
            raise RemitError(f"a pass must expire within the next {MAX_PASS_S} seconds", code="unauthorized")
        self._require_host(signed.message.hub, asked_host)
        self._refuse_if_banned(signed.signer)
        return signed.signer

    def _require_host(self, signed_for: str, asked_host: str) -> None:
        """Refuse a proof signed for another host, which that hub could have relayed to pose as its peer."""
        if signed_for.lower() not in (self._hosts or [asked_host]):
            raise RemitError(
                "this hub does not go by the name in your URL; its operator can add it with --public-host",
                code="wrong_hub",
            )

    def _refuse_if_banned(self, identity: str) -> None:
        if identity in self.banned:
            raise banned(identity)

    def admit(self, identity: str, *, as_agent: bool) -> None:
        self._refuse_if_banned(identity)
        allowed, role = (self._agents, "agents") if as_agent else (self._clients, "clients")
        if allowed is not None and identity not in allowed:
            raise RemitError(f"{identity} is not on this hub's list of {role}", code="forbidden")

    def require_operator(self, token: str) -> None:
        if self._operator_token is None:
            raise RemitError("this hub was started without an operator token", code="unauthorized")
        if not secrets.compare_digest(token.encode(errors="replace"), self._operator_token.encode()):
            raise RemitError("this route needs the operator's token", code="unauthorized")

    def charge(self, identity: str) -> None:
        """Count one request against the identity's rate. A second's worth may come at once."""
        if wait_s := self._rates.take(identity):
            why = f"more than {self._limits.requests_per_s:g} requests a second"
            raise TryLater(why, code="rate_limited", after_s=wait_s)

    def reserve(self, identity: str, size_bytes: int) -> Callable[[], None]:
        """Count a request as under way, until the result is called. One identity gets a quarter of it all."""
        size_bytes += _REQUEST_OVERHEAD_BYTES
        limit = self._limits.pending_bytes
        if self.pending_bytes >= limit or self._pending[identity] >= limit / 4:
            raise TryLater("too many requests are under way", code="overloaded")
        self.pending_bytes += size_bytes
        self._pending[identity] += size_bytes

        def release() -> None:
            self.pending_bytes -= size_bytes
            _subtract(self._pending, identity, size_bytes)

        return release

    def backlog_limit(self) -> int:
        """What one connection may leave unread. It shrinks while all of them together have left too much."""
        limits = self._limits
        return limits.backlog_bytes if self.unsent_bytes < limits.pending_bytes else _PRESSED_BACKLOG_BYTES

    @asynccontextmanager
    async def opening(self, owner: str, count_open: Callable[[str], Awaitable[int]]) -> AsyncIterator[bool]:
        """Reserve a place for a new intent, and yield whether the owner is within `open_intents`.

        The database is asked only once the last count has been used up.
        """
        if (left := self._openings_left.get(owner) or 0) <= 0:
            stored = await count_open(owner)
            left = self._limits.open_intents - stored - self._opening[owner]
        self._openings_left.put(owner, left - 1)
        self._opening[owner] += 1
        try:
            yield left > 0
        finally:
            _subtract(self._opening, owner, 1)


def asked_host(scope: Scope) -> str:
    """The name in a request's Host header."""
    try:
        return urlsplit("//" + dict(scope["headers"]).get(b"host", b"").decode()).hostname or ""
    except ValueError:
        return ""


def _subtract(counter: Counter[str], key: str, amount: int) -> None:
    counter[key] -= amount
    if not counter[key]:
        del counter[key]
