"""Serves an embedded chain as JSON-RPC on loopback, from threads of its own."""

import json
import logging
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from remit.chains.rpc import RpcError
from remit.protocol.wire import load_json

log = logging.getLogger(__name__)

_MAX_REQUEST_BYTES = 2 * 1024 * 1024


class RpcServer(ThreadingHTTPServer):
    """Calls `methods[name](*params)` under `lock`, one at a time. A method refuses by raising RpcError."""

    request_queue_size = 128

    def __init__(self, methods: Mapping[str, Callable[..., Any]], lock: "threading.RLock") -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.connections: set[socket.socket] = set()
        self._methods = methods
        self._lock = lock
        threading.Thread(target=self.serve_forever, args=(0.02,), name="remit-devnet", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def answer(self, request: Any) -> dict[str, Any]:
        reply = {"jsonrpc": "2.0", "id": request.get("id") if isinstance(request, dict) else None}
        try:
            return reply | {"result": self._call(request)}
        except RpcError as error:
            data = {} if error.data is None else {"data": error.data}
            return reply | {"error": {"code": error.number, "message": error.message} | data}

    def _call(self, request: Any) -> Any:
        if not isinstance(request, dict) or not isinstance(name := request.get("method"), str):
            raise RpcError(-32600, "not a JSON-RPC request")
        if name not in self._methods:
            raise RpcError(-32601, f"the method {name} does not exist")
        try:
            with self._lock:
                return self._methods[name](*request.get("params") or ())
        except RpcError:
            raise
        except Exception as error:
            log.debug("%s failed", name, exc_info=True)
            raise RpcError(-32602, f"invalid params for {name}: {error}") from error


class _Handler(BaseHTTPRequestHandler):
    server: RpcServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > _MAX_REQUEST_BYTES:
            return self.send_error(413, f"a request states its length, of at most {_MAX_REQUEST_BYTES} bytes")
        try:
            request = load_json(self.rfile.read(int(length)), max_bytes=_MAX_REQUEST_BYTES)
        except ValueError:
            request = None
        answer = self.server.answer
        body = json.dumps(
            [answer(each) for each in request] if isinstance(request, list) else answer(request)
        )
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())
        return None

    def log_message(self, format: str, *args: Any) -> None:
        pass
