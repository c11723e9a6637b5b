"""HTTP calls to a wallet's service, with its errors raised as Remit's own."""

import asyncio
import io
import ipaddress
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from remit.protocol import ConfigError, ProtocolError, RemitError
from remit.protocol.formats import printable

_PATIENCE_S = 5
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=90)
_MAX_LINE_BYTES = 4 * 2**20


class ServiceUnavailable(RemitError):
    """No answer came. The service may have acted on the request all the same."""

    code = "service_unavailable"


class _TryAgain(RemitError):
    """The service has turned the request away for now, without acting on it."""


class ServiceLink:
    def __init__(self, url: str, token: str) -> None:
        self.url, token = _checked(url), token.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ConfigError("the token is empty or malformed; `remit grant add` prints one")
        self._headers = {"Authorization": f"Bearer {token}"}
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            session, self._session = self._session, None
            await session.close()

    async def get(self, path: str, **query: Any) -> Any:
        return await self._call("GET", path, True, params=query)

    async def post(self, path: str, body: dict[str, Any], *, repeat: bool = True) -> Any:
        """`repeat` is whether it is safe to send again after a lost reply."""
        text = json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace")
        return await self._call("POST", path, repeat, text)

    async def lines(self, path: str, **query: Any) -> AsyncIterator[bytes]:
        async with self._exchange("GET", path, params=query, read_bufsize=_MAX_LINE_BYTES) as reply:
            async for line in reply.content:
                yield line

    async def _call(self, method: str, path: str, repeat: bool, body: bytes = b"", **request: Any) -> Any:
        """Once a POST may have been acted on, no later error is passed off as its answer."""
        deadline, pause_s, in_doubt = time.monotonic() + _PATIENCE_S, 0.1, False
        while True:
            if body:
                request["data"] = aiohttp.BytesIOPayload(io.BytesIO(body), content_type="application/json")
            try:
                async with self._exchange(method, path, **request) as reply:
                    return await reply.json()
            except RemitError as error:
                is_lost = isinstance(error, ServiceUnavailable)
                in_doubt |= is_lost and method == "POST"
                may_repeat = isinstance(error, _TryAgain) or (is_lost and repeat)
                if not may_repeat or time.monotonic() + pause_s > deadline:
                    if in_doubt and not is_lost:
                        raise ServiceUnavailable(f"an answer was lost, and then: {error.message}") from None
                    raise
            await asyncio.sleep(pause_s)
            pause_s *= 2

    @asynccontextmanager
    async def _exchange(
        self, method: str, path: str, **request: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        self._session = self._session or aiohttp.ClientSession(timeout=_TIMEOUT, headers=self._headers)
        try:
            async with self._session.request(
                method, f"{self.url}/v1/{path}", allow_redirects=False, **request
            ) as reply:
                if reply.status != 200:
                    raise await _error_in(reply)
                yield reply
        except aiohttp.ClientSSLError:
            raise ConfigError(
                f"the certificate of {self.url} is not trusted; SSL_CERT_FILE can name it"
            ) from None
        except (aiohttp.ClientError, TimeoutError):
            raise ServiceUnavailable(f"the wallet's service at {self.url} does not answer") from None


async def _error_in(reply: aiohttp.ClientResponse) -> RemitError:
    try:
        error = (await reply.json())["error"]
        code, message = str(error["code"]), printable(error["message"], 2000)
    except (aiohttp.ContentTypeError, LookupError, TypeError, ValueError):
        return ServiceUnavailable(f"{reply.url.origin()} answered HTTP {reply.status}, and not as Remit does")
    if reply.status >= 500 and reply.method == "POST":
        return ServiceUnavailable(message)
    if code == ProtocolError.code:
        return ProtocolError(message)
    kinds: dict[int, type[RemitError]] = {
        400: ConfigError,
        404: ConfigError,
        409: ConfigError,
        429: _TryAgain,
    }
    return kinds.get(reply.status, RemitError)(message, code=code)


def _checked(url: str) -> str:
    """A token is money, so it goes in clear to this machine only."""
    try:
        parts = urlsplit(url := url.strip().rstrip("/"))
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname or set(url) & set("#?@"):
        raise ConfigError(
            "the service's URL is the one that `remit serve` prints, like http://127.0.0.1:8720"
        )
    is_local = parts.hostname == "localhost"
    with suppress(ValueError):
        is_local = ipaddress.ip_address(parts.hostname).is_loopback
    if parts.scheme == "http" and not is_local:
        raise ConfigError(f"{parts.hostname} is another machine, so its URL must begin with https://")
    return url
