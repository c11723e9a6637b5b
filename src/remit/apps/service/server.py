"""Where the service listens, and what it turns away before any route sees it."""

import asyncio
import math
import socket
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from remit.actions import Desk
from remit.actions.granted import GrantDesk
from remit.actions.sheets import MAX_SHEET_BYTES
from remit.protocol import ConfigError, RemitError
from remit.protocol.wire import load_json
from remit.support.rates import RateLimiter
from remit.support.serving import BodyRefused, BoundedServer, limit_bodies

MAX_BODY_BYTES = 64 * 1024
MAX_OPEN = 64
"""For each grant."""
REQUESTS_PER_S = 100
"""For each grant, and for each address without a valid token."""
UPLOAD_BYTES_AT_ONCE, UPLOAD_BYTES_PER_S = 4 * MAX_SHEET_BYTES, 64 * 1024
"""For each grant, on the routes that take a batch."""

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_GUARDED = ("/v1/", "/api/", "/mcp")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True, kw_only=True)
class Address:
    """Loopback by default. Anywhere else needs TLS, or the name of a proxy in front that provides it."""

    host: str = "127.0.0.1"
    port: int = 0
    tls_cert: Path | None = None
    tls_key: Path | None = None
    proxy: str | None = None
    """The name by which callers reach the proxy, like `wallet.example.com`."""

    def __post_init__(self) -> None:
        if self.tls_key and not self.tls_cert:
            raise ConfigError("a TLS key needs its certificate, in --tls-cert")
        if self.host not in _LOOPBACK and not (self.tls_cert or self.proxy):
            why = (
                "tokens would travel in clear; pass --tls-cert and --tls-key, or name your proxy with --proxy"
            )
            raise ConfigError(f"{self.host} is not loopback, so {why}")
        if self.proxy is not None and (_host_in(self.proxy) is None or "/" in self.proxy):
            raise ConfigError("--proxy is a name like wallet.example.com, with a port if it needs one")

    def url(self, port: int) -> str:
        if self.proxy:
            return f"https://{self.proxy}"
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        return f"{'https' if self.tls_cert else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"

    def answers_to(self, host: str) -> bool:
        """This stops DNS rebinding. Over TLS the certificate does."""
        names = (*_LOOPBACK, _host_in(self.proxy)) if self.proxy else _LOOPBACK
        return self.tls_cert is not None or (_host_in(host) or "") in names


@dataclass(frozen=True)
class Caller:
    """Whom a token belongs to, and the desk that they get."""

    name: str
    desk: Desk | GrantDesk

    @property
    def is_owner(self) -> bool:
        return isinstance(self.desk, Desk)


Authenticate = Callable[[str], Awaitable[Caller | None]]
"""Raises RemitError for a token that is not accepted."""


def refusal(status: int, code: str, message: str, **more: object) -> Response:
    return JSONResponse({"error": {"code": code, "message": message, **more}}, status)


class _Guard:
    """Host stops DNS rebinding, Origin stops other sites' pages, and the token stops everyone else."""

    def __init__(self, app: ASGIApp, address: Address, authenticate: Authenticate) -> None:
        self._app = limit_bodies(app, MAX_BODY_BYTES, _refuse_body, load_json)
        as_json = limit_bodies(
            app, MAX_SHEET_BYTES, _refuse_body, partial(load_json, max_bytes=MAX_SHEET_BYTES)
        )
        self._for_batches = {
            "/v1/batches": as_json,
            "/v1/batches/intent": as_json,
            "/v1/batches/csv": limit_bodies(app, MAX_SHEET_BYTES, _refuse_body),
        }
        self._uploads = RateLimiter(UPLOAD_BYTES_PER_S, UPLOAD_BYTES_AT_ONCE)
        self._address = address
        self._authenticate = authenticate
        self._rates = RateLimiter(REQUESTS_PER_S)
        self._open = Counter[str]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if refused := await self._refusal(scope):
            return await refused(scope, receive, send_hardened)
        caller = scope.get("state", {}).get("caller")
        app = self._for_batches.get(scope["path"], self._app)
        if caller is None or caller.is_owner:
            return await app(scope, receive, send_hardened)
        if self._open[caller.name] >= MAX_OPEN:  # Or one grant could take every connection from the owner.
            refused = refusal(429, "too_many_requests", f"{MAX_OPEN} requests are open already")
            return await refused(scope, receive, send_hardened)
        self._open[caller.name] += 1
        try:
            return await app(scope, receive, send_hardened)
        finally:
            self._open[caller.name] -= 1

    async def _refusal(self, scope: Scope) -> Response | None:
        headers, proxy = Headers(scope=scope), self._address.proxy
        if not self._address.answers_to(host := headers.get("host", "")):
            return refusal(403, "wrong_host", "this service does not answer to that name")
        own = [f"{scope['scheme']}://{host}", *([f"https://{proxy}"] if proxy else [])]
        if headers.get("origin", own[0]) not in own:
            return refusal(403, "wrong_origin", "requests from other sites are refused")
        if not scope["path"].startswith(_GUARDED):
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        try:
            caller = await self._authenticate(token.strip() if scheme.lower() == "bearer" else "")
        except RemitError as error:
            if error.code != "unauthorized":
                return refusal(503, error.code, "the token cannot be checked at the moment")
            refused = refusal(401, error.code, error.message)
            refused.headers["WWW-Authenticate"] = 'Bearer error="invalid_token"' if token else "Bearer"
            return self._too_often(f"from {(scope.get('client') or [''])[0]}") or refused
        scope.setdefault("state", {})["caller"] = caller
        if caller is None or caller.is_owner:
            return None
        is_upload = scope["path"] in self._for_batches
        return self._too_often(caller.name) or (self._too_much(caller.name, headers) if is_upload else None)

    def _too_much(self, who: str, headers: Headers) -> Response | None:
        """A body that does not state its length counts as the largest."""
        size = min(int(headers.get("content-length", MAX_SHEET_BYTES)), MAX_SHEET_BYTES)
        if not (wait_s := math.ceil(self._uploads.take(who, size))):
            return None
        return _come_back(wait_s, f"this grant has sent too many rows; send these again in {wait_s} s")

    def _too_often(self, who: str) -> Response | None:
        if not (wait_s := self._rates.take(who)):
            return None
        return _come_back(math.ceil(wait_s), f"at most {REQUESTS_PER_S} requests a second are taken")


def _come_back(wait_s: int, why: str) -> Response:
    reply = refusal(429, "too_many_requests", why)
    reply.headers["Retry-After"] = str(wait_s)
    return reply


def _refuse_body(error: Exception) -> Response:
    if isinstance(error, BodyRefused):
        return (
            refusal(413, "too_large", str(error)) if error.too_large else refusal(408, "timeout", str(error))
        )
    return refusal(400, "invalid_message", str(error))


def _host_in(authority: str) -> str | None:
    try:
        return urlsplit(f"//{authority}").hostname
    except ValueError:
        return None


@asynccontextmanager
async def serve(app: ASGIApp, address: Address, authenticate: Authenticate) -> AsyncIterator[str]:
    """Serve an app behind the guard, and yield its URL."""
    try:
        guarded = _Guard(app, address, authenticate)
        server = BoundedServer(guarded, ssl_certfile=address.tls_cert, ssl_keyfile=address.tls_key)
    except OSError as error:
        raise ConfigError(f"cannot use the TLS certificate {address.tls_cert} and its key: {error}") from None
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        listener = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        why = f"cannot listen on port {address.port}: {error.strerror}; choose another with --port"
        raise ConfigError(why, code="cannot_listen") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield address.url(listener.getsockname()[1])
    finally:
        server.should_exit = True
        await serving
