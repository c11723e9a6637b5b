"""One HTTP request to a seller: no redirect, no proxy, no cookie, and caps on size and time."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from yarl import URL

from remit.protocol import RemitError
from remit.protocol.formats import printable
from remit.support.text import describe_network_error
from remit.wallet import RefusalCode, Refused, hosts
from remit.wallet.kinds.pay import Purchase

if TYPE_CHECKING:
    import aiohttp

MAX_CONTENT_BYTES = 8 * 1024 * 1024
TIMEOUT_S = 120
_MAX_HEADER_BYTES = 64 * 1024
_MAX_HEADERS = 64
_ERROR_BYTES, _ERROR_WAIT_S = 200, 2


class Fetched(NamedTuple):
    status_code: int
    headers: dict[str, str]
    """By their names in lower case."""
    content: bytes
    """Of an error, only the beginning."""

    @property
    def is_success(self) -> bool:
        return 200 <= self.status_code < 300


class NoReply(RemitError):
    """The connection failed. The seller may have acted on the request all the same."""

    code = "seller_unavailable"


async def fetch(asked: Purchase, more_headers: Mapping[str, str], listed: Sequence[str] | None) -> Fetched:
    """`listed` is the policy's hosts, which then decide the private addresses that it may reach."""
    import aiohttp  # Loaded late: a desk that only reads its history never needs it.

    host, refusals = hosts.host_of(asked.url), list[Refused]()

    def checked_socket(address_info: Any) -> socket.socket:
        """Judge the very address that is about to be connected to, whatever DNS said before."""
        family, kind, protocol, _, (address, *_) = address_info
        if refusal := _against(asked.url, address, listed):
            refusals.append(refusal)
            raise OSError(refusal.message)
        return socket.socket(family, kind, protocol)

    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(socket_factory=checked_socket),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"user-agent": "remit", "accept-encoding": "identity"},
        max_field_size=_MAX_HEADER_BYTES,
        max_headers=_MAX_HEADERS,
    )
    options: dict[str, Any] = {"headers": {**asked.headers, **more_headers}, "data": asked.content or None}
    try:
        async with (
            asyncio.timeout(TIMEOUT_S),
            session,
            session.request(
                asked.method, URL(asked.url, encoded=True), allow_redirects=False, **options
            ) as reply,
        ):
            headers = {
                printable(name.lower(), 200): printable(
                    ", ".join(reply.headers.getall(name)), _MAX_HEADER_BYTES
                )
                for name in reply.headers
            }
            fetched = Fetched(reply.status, headers, b"")
            if fetched.is_success:
                return fetched._replace(content=await _read(reply, host))
            with suppress(TimeoutError, aiohttp.ClientError):
                async with asyncio.timeout(_ERROR_WAIT_S):
                    return fetched._replace(content=await reply.content.read(_ERROR_BYTES))
            return fetched
    except TimeoutError:
        raise RemitError(f"{host} did not answer within {TIMEOUT_S} s", code=NoReply.code) from None
    except (aiohttp.ClientError, OSError, UnicodeError) as error:
        if refusals:
            raise refusals[0] from None
        cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
        raise NoReply(
            f"no answer came from {host}: {printable(describe_network_error(cause), 200)}"
        ) from None


def _against(url: str, address: str, listed: Sequence[str] | None) -> Refused | None:
    host = hosts.host_of(url)
    if hosts.is_public(address):
        why = f"{host} is on the Internet, where anyone could change an http:// answer; use https://"
        return Refused(RefusalCode.INSECURE_URL, why) if url.startswith("http:") else None
    if listed is None or hosts.lists_private(url, address, listed):
        return None
    return Refused(
        RefusalCode.PRIVATE_ADDRESS, f"{host} leads to a private address that `hosts` does not list"
    )


async def _read(reply: "aiohttp.ClientResponse", host: str) -> bytes:
    content = bytearray()
    async for chunk in reply.content.iter_chunked(2**16):
        content += chunk
        if len(content) > MAX_CONTENT_BYTES:
            raise RemitError(f"the answer of {host} is over {MAX_CONTENT_BYTES} bytes", code="too_large")
    return bytes(content)
