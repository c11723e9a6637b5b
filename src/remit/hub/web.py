"""The listening socket: uvicorn hands each WebSocket straight to a Connection, and the rest to the API."""

import socket
from collections.abc import Callable
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from remit.hub.connection import Connection
from remit.hub.exchange import Exchange
from remit.protocol import ConfigError
from remit.protocol.frames import MAX_BATCH_BYTES, SOCKET_PATH
from remit.support.serving import BoundedServer
from remit.support.tasks import Tasks
from remit.support.text import describe_network_error

_HTTP_CONNECTIONS = 1024


class _WebSocketProtocol(WebSocketsSansIOProtocol):
    def connection_made(self, transport: Any) -> None:
        # ASGI can only close politely, which never ends if the peer has stopped reading.
        self.app_state = {"transport": transport}
        super().connection_made(transport)

    def keepalive_timeout(self) -> None:
        self.transport.abort()


class WebServer(BoundedServer):
    """Serves the hub's port. The HTTP API is made when the first HTTP request comes."""

    def __init__(
        self, exchange: Exchange, make_api: Callable[[], ASGIApp], tls_cert: str | None, tls_key: str | None
    ) -> None:
        self.peers: set[Connection] = set()
        self.requests = Tasks()
        self._exchange = exchange
        self._make_api = make_api
        self._api: ASGIApp | None = None
        try:
            super().__init__(
                self._route,
                max_connections=exchange.limits.connections + _HTTP_CONNECTIONS,
                ws=_WebSocketProtocol,
                ws_max_size=MAX_BATCH_BYTES,
                ws_per_message_deflate=False,
                ssl_certfile=tls_cert,
                ssl_keyfile=tls_key,
            )
        except OSError as error:
            raise ConfigError(f"cannot use the TLS certificate {tls_cert} and its key: {error}") from None

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            self._api = self._api or self._make_api()
            return await self._api(scope, receive, send)
        if scope["path"] != SOCKET_PATH:
            return await send({"type": "websocket.close"})
        has_room = len(self.peers) < self._exchange.limits.connections
        peer = Connection(self._exchange, self.requests, scope, receive, send)
        if has_room:
            self.peers.add(peer)
        try:
            return await peer.serve(has_room=has_room)
        finally:
            self.peers.discard(peer)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        why = describe_network_error(error)
        raise ConfigError(f"cannot listen on {host} port {port}: {why}", code="cannot_listen") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Accepted sockets inherit it.
    return listener
