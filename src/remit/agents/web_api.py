"""An outside service's JSON API, as the ready-made agents ask it."""

from collections.abc import Callable, Mapping
from typing import Any

import aiohttp

from remit.protocol import RemitError
from remit.protocol.formats import printable
from remit.protocol.wire import load_json

_MAX_REPLY_BYTES = 2**20
_TIMEOUT_S = 10
_HINTS = {200: ", not with JSON", 401: "; check api_key", 429: "; it limits requests by api_key"}


async def read_body(reply: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    """The whole body, or enough of it to show that it is longer than `max_bytes`."""
    body = b""
    while len(body) <= max_bytes and (part := await reply.content.readany()):
        body += part
    return body


class WebApi:
    """`failed` makes an error from what went wrong. `reason` is the field in which a 400 says why."""

    def __init__(self, headers: Mapping[str, str], failed: Callable[[str], RemitError], reason: str) -> None:
        self._headers = headers
        self._failed = failed
        self._reason = reason
        self._session: aiohttp.ClientSession | None = None

    async def get(self, url: str, query: Mapping[str, str]) -> dict[str, Any]:
        self._session = self._session or aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT_S))
        request = self._session.get(url, params=query, headers=self._headers, allow_redirects=False)
        try:
            async with request as reply:
                body = await read_body(reply, _MAX_REPLY_BYTES)
        except (aiohttp.ClientError, TimeoutError):
            raise self._failed("cannot be reached") from None
        try:
            answer = load_json(body, max_bytes=_MAX_REPLY_BYTES)
        except ValueError:
            answer = None
        if reply.status == 200 and isinstance(answer, dict):
            return answer
        if reply.status == 400 and isinstance(answer, dict):
            raise self._failed(f"says: {printable(str(answer.get(self._reason)), 200)}")
        raise self._failed(f"answered HTTP {reply.status}{_HINTS.get(reply.status, '')}")

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()
