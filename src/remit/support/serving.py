"""A uvicorn server to embed in a program, with the limits on time and size that uvicorn does not set."""

import asyncio
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

REQUEST_WITHIN_S: float = 10
MAX_HEAD_BYTES = 64 * 1024
_SPARE_FILES = 128


class BoundedServer(uvicorn.Server):
    """Serves an app on sockets that the caller has opened: `await server.serve([listener])`.

    A connection that brings no request head within REQUEST_WITHIN_S is closed. At `max_connections`, or
    near the limit on open files, the one that has waited longest is closed to make room. `options` are
    uvicorn.Config's; a TLS certificate that cannot be loaded raises OSError. Set `should_exit` to stop.
    """

    def __init__(self, app: ASGIApp, *, max_connections: int = 1024, **options: Any) -> None:
        defaults: dict[str, Any] = {
            "interface": "asgi3",
            "lifespan": "off",
            "ws": "none",
            "timeout_graceful_shutdown": 2,
            "proxy_headers": False,
            "server_header": False,
            "access_log": False,
            "log_config": None,
        }
        config = uvicorn.Config(app, limit_concurrency=max_connections, **defaults | options)
        config.load()
        super().__init__(config)
        self.listening = asyncio.Event()
        self._max_connections = max_connections

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals belong to the program that the server is part of.

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])  # uvicorn's own listeners would wait a minute for a TLS handshake.
        waiting: dict[_BoundedProtocol, asyncio.TimerHandle] = {}
        room = min(self._max_connections, _max_open_files() - _SPARE_FILES)

        def protocol() -> _BoundedProtocol:
            return _BoundedProtocol(waiting, room, self.config, self.server_state, self.lifespan.state)

        tls: dict[str, Any] = {"ssl": self.config.ssl, "ssl_handshake_timeout": REQUEST_WITHIN_S}
        for listener in sockets or ():
            server = await asyncio.get_running_loop().create_server(
                protocol, sock=listener, backlog=self.config.backlog, **tls if self.config.ssl else {}
            )
            self.servers.append(server)
        self.listening.set()


class _BoundedProtocol(HttpToolsProtocol):
    """`waiting` has the timers of the server's connections that owe a request, oldest first."""

    def __init__(self, waiting: dict["_BoundedProtocol", asyncio.TimerHandle], room: int, *rest: Any) -> None:
        super().__init__(*rest)
        self._waiting = waiting
        self._room = room
        self._head_bytes: int | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        while self._waiting and len(self.connections) >= self._room:
            next(iter(self._waiting))._drop()
        self._start_waiting()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self._drop()

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_waiting()
        super().on_headers_complete()
        if not self.parser.should_upgrade():  # Until its body has come, it can still be closed to make room.
            self._waiting[self] = self.loop.call_later(2 * REQUEST_WITHIN_S, self._drop)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if self.parser.should_upgrade() or not self.cycle.response_complete:
            self._stop_waiting()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.cycle.response_complete and self in self.connections:
            self._start_waiting()

    def _start_waiting(self) -> None:
        self._stop_waiting()
        unsent = self.transport.get_write_buffer_size()
        self._waiting[self] = self.loop.call_later(REQUEST_WITHIN_S, self._time_out, unsent)

    def _stop_waiting(self) -> None:
        if timer := self._waiting.pop(self, None):
            timer.cancel()

    def _time_out(self, unsent: int) -> None:
        if self.transport.get_write_buffer_size() < unsent:
            self._start_waiting()  # It is still reading the last response.
        else:
            self._drop()

    def _drop(self) -> None:
        self._stop_waiting()
        self.connections.discard(self)
        self.transport.abort()


class BodyRefused(Exception):
    """A request's body is `too_large`, or else came too slowly."""

    def __init__(self, message: str, *, too_large: bool) -> None:
        super().__init__(message)
        self.too_large = too_large


def limit_bodies(
    app: ASGIApp,
    max_bytes: int,
    refuse: Callable[[Exception], ASGIApp],
    check: Callable[[bytes], object] = len,
) -> ASGIApp:
    """Wrap an HTTP app so that it gets only whole bodies, within limits of size and time.

    `refuse` makes the response for a BodyRefused, or for a ValueError that `check` raises on a body.
    """

    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        try:
            unread = [request := await _read_request(receive, max_bytes)]
            if body := request.get("body"):
                check(body)
        except (BodyRefused, ValueError) as error:
            return await refuse(error)(scope, receive, send)

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await app(scope, replay, send)

    return limited


async def _read_request(receive: Receive, max_bytes: int) -> Message:
    body = bytearray()
    try:
        async with asyncio.timeout(REQUEST_WITHIN_S):
            while (part := await receive())["type"] == "http.request":
                body += part.get("body", b"")
                if len(body) > max_bytes:
                    raise BodyRefused(f"the body is larger than {max_bytes} bytes", too_large=True)
                if not part.get("more_body"):
                    return {"type": "http.request", "body": bytes(body)}
    except TimeoutError:
        raise BodyRefused(f"the body did not arrive within {REQUEST_WITHIN_S} s", too_large=False) from None
    return part


def _max_open_files() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if soft == resource.RLIM_INFINITY else max(soft, 2 * _SPARE_FILES)
