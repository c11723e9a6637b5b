"""Serving something that can spend money to this machine's owner, and to nobody else."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from remit.protocol import ConfigError

MAX_BODY_BYTES = 64 * 1024


@dataclass(frozen=True)
class _Guard:
    """Host stops DNS rebinding, Origin stops other sites' pages, and the token stops other local users."""

    app: ASGIApp
    port: int
    token: str
    guarded: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        if refusal:
            status, code, message = refusal
            return await JSONResponse({"error": {"code": code, "message": message}}, status)(
                scope, receive, send
            )
        return await self.app(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str, str] | None:
        headers = Headers(scope=scope)
        if (host := headers.get("host")) not in (f"127.0.0.1:{self.port}", f"localhost:{self.port}"):
            return 403, "wrong_host", "this server answers on its loopback address only"
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "wrong_origin", "requests from other sites are refused"
        offered, expected = headers.get("authorization", "").encode(), f"Bearer {self.token}".encode()
        if scope["path"].startswith(self.guarded) and not secrets.compare_digest(offered, expected):
            return 401, "unauthorized", "the token is missing or wrong"
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, "too_large", f"a request states its length, of at most {MAX_BODY_BYTES} bytes"
        return None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals are the command's business.


@asynccontextmanager
async def serve_locally(app: ASGIApp, *, port: int, token: str, guarded: str = "/") -> AsyncIterator[str]:
    """Serve on loopback, and yield the URL. Paths under `guarded` need the token. Port 0 is any free one."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise ConfigError(
            f"cannot listen on port {port}: {error.strerror}; choose another with --port"
        ) from None
    port = listener.getsockname()[1]
    guard = _Guard(app, port, token, guarded)
    server = _Server(
        uvicorn.Config(guard, ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=2)
    )
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        server.should_exit = True
        await serving
