"""Requests to one HTTP server, over kept-alive connections. It follows no redirect and uses no proxy.

It is for short commands, where loading aiohttp would be a third of all the work.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import h11

_CONNECT_S, _READ_S = 10, 90
_IDLE_S = 3
"""Less than servers wait before they close a connection, so that no request meets one that is closing."""


class NoAnswer(Exception):
    """The connection failed, or the server does not speak HTTP. It may have acted on the request."""


class Untrusted(NoAnswer):
    """The server's certificate is not trusted, so nothing was sent."""


class _Connection(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    http: h11.Connection

    async def next_event(self) -> Any:
        with _failures():
            while (event := self.http.next_event()) is h11.NEED_DATA:
                async with asyncio.timeout(_READ_S):
                    self.http.receive_data(await self.reader.read(2**18))
        return event


class Reply(NamedTuple):
    """Give it to `Origin.release` when it has been read, or is not wanted."""

    status: int
    connection: _Connection

    async def chunks(self) -> AsyncIterator[bytes]:
        """The body. One that is cut short raises NoAnswer."""
        while isinstance(event := await self.connection.next_event(), h11.Data):
            yield bytes(event.data)


class Origin:
    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._tls = ssl.create_default_context() if self._url.scheme == "https" else None
        self._idle: list[tuple[float, _Connection]] = []

    async def request(self, method: str, target: str, headers: Mapping[str, str], body: bytes = b"") -> Reply:
        """`target` is added to the URL's own path."""
        _, writer, http = connection = self._reuse() or await self._connect()
        try:
            with _failures():
                host = ":".join(part.encode("idna").decode() for part in self._url.netloc.split(":"))
                own = {"Host": host, "Content-Length": str(len(body))}
                path = quote(self._url.path, safe="/%") + target
                head = h11.Request(method=method, target=path, headers=[*own.items(), *headers.items()])
                writer.write(http.send(head) + http.send(h11.Data(body)) + http.send(h11.EndOfMessage()))
            while isinstance(event := await connection.next_event(), h11.InformationalResponse):
                pass
        except BaseException:
            writer.transport.abort()
            raise
        return Reply(event.status_code, connection)

    def release(self, reply: Reply) -> None:
        """Keep its connection if it was read to the end.

        An async context manager would not do: a closing loop may end it before the generator that uses it.
        """
        _, writer, http = reply.connection
        if http.our_state is http.their_state is h11.DONE:
            http.start_next_cycle()
            self._idle.append((time.monotonic(), reply.connection))
        else:
            writer.transport.abort()

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].writer.transport.abort()

    def _reuse(self) -> _Connection | None:
        while self._idle:
            since, connection = self._idle.pop()
            is_open = not (connection.reader.at_eof() or connection.writer.is_closing())
            if is_open and time.monotonic() - since < _IDLE_S:
                return connection
            connection.writer.transport.abort()
        return None

    async def _connect(self) -> _Connection:
        with _failures():
            port = self._url.port or (443 if self._tls else 80)
            async with asyncio.timeout(_CONNECT_S):
                streams = await asyncio.open_connection(self._url.hostname, port, ssl=self._tls)
        return _Connection(*streams, h11.Connection(h11.CLIENT))


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise Untrusted from error
    except (OSError, ValueError, h11.ProtocolError) as error:
        raise NoAnswer from error
