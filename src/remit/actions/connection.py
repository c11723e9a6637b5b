"""HTTP calls to a wallet's service, with its errors raised as Remit's own."""

import asyncio
import ipaddress
import json
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

from remit.protocol import ConfigError, ProtocolError, RemitError
from remit.protocol.formats import printable
from remit.support.http import NoAnswer, Origin, Reply, Untrusted

URL_ADVICE = "the service's URL is the one that `remit serve` prints, like http://127.0.0.1:8720"
_PATIENCE_S = 5
_MAX_REPLY_BYTES = 64 * 2**20
"""Of a JSON reply, or of one line of a stream."""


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
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._headers["Accept-Encoding"] = "identity"
        self._origin = Origin(self.url)

    async def close(self) -> None:
        self._origin.close()

    async def get(self, path: str, **query: Any) -> Any:
        return await self._call("GET", f"{path}?{urlencode(query)}", True)

    async def post(self, path: str, body: dict[str, Any], *, repeat: bool = True) -> Any:
        """`repeat` is whether it is safe to send again after a lost reply."""
        text = json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace")
        return await self._call("POST", path, repeat, text)

    async def lines(self, path: str, **query: Any) -> AsyncIterator[bytes]:
        rest = b""
        with self._reading(reply := await self._send("GET", f"{path}?{urlencode(query)}")):
            async for chunk in reply.chunks():
                *whole, rest = (rest + chunk).split(b"\n")
                if len(rest) > _MAX_REPLY_BYTES:
                    raise self._too_large()
                for line in whole:
                    yield line
        if rest:
            raise self._silent()

    async def _call(self, method: str, path: str, repeat: bool, body: bytes = b"") -> Any:
        """Once a POST may have been acted on, no later error is passed off as its answer."""
        deadline, pause_s, in_doubt = time.monotonic() + _PATIENCE_S, 0.1, False
        while True:
            try:
                with self._reading(reply := await self._send(method, path, body)):
                    return await self._json_in(reply)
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

    async def _send(self, method: str, path: str, body: bytes = b"") -> Reply:
        """A reply with the status 200, to be read within `_reading`. Any other is raised as its error."""
        try:
            reply = await self._origin.request(method, f"/v1/{path}", self._headers, body)
        except Untrusted:
            raise ConfigError(
                f"the certificate of {self.url} is not trusted; SSL_CERT_FILE can name it"
            ) from None
        except NoAnswer:
            raise self._silent() from None
        if reply.status != 200:
            with self._reading(reply):
                raise await self._error_in(reply, method)
        return reply

    @contextmanager
    def _reading(self, reply: Reply) -> Iterator[None]:
        try:
            yield
        except NoAnswer:
            raise self._silent() from None
        finally:
            self._origin.release(reply)

    async def _json_in(self, reply: Reply) -> Any:
        body = bytearray()
        async for chunk in reply.chunks():
            body += chunk
            if len(body) > _MAX_REPLY_BYTES:
                raise self._too_large()
        try:
            return json.loads(body)
        except ValueError:
            raise self._not_remit(reply) from None

    async def _error_in(self, reply: Reply, method: str) -> RemitError:
        try:
            error = (await self._json_in(reply))["error"]
            code, message = str(error["code"]), printable(error["message"], 2000)
        except (LookupError, TypeError):
            return self._not_remit(reply)
        if reply.status >= 500 and method == "POST":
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

    def _silent(self) -> RemitError:
        return ServiceUnavailable(f"the wallet's service at {self.url} does not answer")

    def _too_large(self) -> RemitError:
        return ServiceUnavailable(f"an answer of {self.url} is over {_MAX_REPLY_BYTES} bytes")

    def _not_remit(self, reply: Reply) -> RemitError:
        return ServiceUnavailable(f"{self.url} answered HTTP {reply.status}, and not as Remit does")


def _checked(url: str) -> str:
    """A token is money, so it goes in clear to this machine only."""
    try:
        parts = urlsplit(url := url.strip().rstrip("/"))
        _ = parts.port  # Reading it checks it.
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname or set(url) & set("#?@ "):
        raise ConfigError(URL_ADVICE)
    is_local = parts.hostname == "localhost"
    with suppress(ValueError):
        is_local = ipaddress.ip_address(parts.hostname).is_loopback
    if parts.scheme == "http" and not is_local:
        raise ConfigError(f"{parts.hostname} is another machine, so its URL must begin with https://")
    return url
