"""One URL of a node: sends calls in batches that it accepts, and keeps the URL's key out of every message."""

import asyncio
import base64
import json
import re
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import aiohttp

from remit.chains.rpc_replies import FEW_RETRIES, Fault, RpcError, read_reply, retry_after_s
from remit.protocol.formats import printable

RpcCall = tuple[str, Sequence[Any]]

MAX_BATCH = 100
MAX_REQUESTS_AT_ONCE = 4
_COMMON_LIMITS = (25, 10, 3, 1)
_LIMIT_LIFETIME_S = 600
_CONNECT_TIMEOUT_S = 5
_SHORTEST_SECRET = 5


class Endpoint:
    """A URL, and what has been learnt about the node behind it. Times are `time.monotonic()`."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._host = urlsplit(url).netloc.rpartition("@")[2]
        self._secrets = _secrets(url)
        self._limit, self._limit_until = MAX_BATCH, 0.0
        self.chain: str | None = None
        """The chain that it has said it is on, since its last fault."""
        self.avoid_until = 0.0
        self.quiet_until = 0.0

    @property
    def batch_limit(self) -> int:
        return self._limit if time.monotonic() < self._limit_until else MAX_BATCH

    def lower_limit(self, limit: int) -> None:
        if limit < self.batch_limit:
            self._limit, self._limit_until = limit, time.monotonic() + _LIMIT_LIFETIME_S

    async def ask(
        self,
        session: aiohttp.ClientSession,
        calls: Sequence[RpcCall],
        answers: dict[int, Any],
        timeout_s: float,
    ) -> Fault | None:
        """Add the missing answers to `answers`, by index. Stops at a fault, but for a batch too large."""
        limit = MAX_BATCH
        while missing := [n for n in range(len(calls)) if n not in answers]:
            limit = min(limit, self.batch_limit)
            wave = missing[: limit * MAX_REQUESTS_AT_ONCE]
            parts = [wave[at : at + limit] for at in range(0, len(wave), limit)]
            posts = [self._post(session, [calls[n] for n in part], timeout_s) for part in parts]
            replies = await asyncio.gather(*posts) if len(posts) > 1 else [await posts[0]]
            faults = []
            for part, reply in zip(parts, replies, strict=True):
                answered = {
                    n: item for n, item in zip(part, reply, strict=True) if not isinstance(item, Fault)
                }
                if answered:
                    answers |= answered
                    self.lower_limit(limit)  # Only now: a node that refuses everything has no batch limit.
                failed = [item for item in reply if isinstance(item, Fault)]
                if refusal := next((fault for fault in failed if fault.too_large), None):
                    limit = min(limit, _next_limit(len(part), len(answered), refusal.reason))
                faults += [fault for fault in failed if not fault.too_large]
            if faults:
                return max(faults, key=lambda fault: (not fault.retries, fault.wait_s))
        self.lower_limit(limit)
        return None

    def describe(self, fault: Fault) -> str:
        reason = f": {printable(self._redact(fault.reason), 300)}" if fault.reason else ""
        wait = f" (it asks for a wait of {fault.wait_s:.0f} s)" if fault.wait_s >= 1 else ""
        return f"the node at {self._host} {fault.what}{reason}{wait}"

    async def _post(
        self, session: aiohttp.ClientSession, calls: Sequence[RpcCall], timeout_s: float
    ) -> list[Any]:
        if session.closed:
            return [Fault("was not asked, since the client has been closed")] * len(calls)
        batch = [
            {"jsonrpc": "2.0", "id": n, "method": method, "params": params}
            for n, (method, params) in enumerate(calls)
        ]
        timeout = aiohttp.ClientTimeout(timeout_s, sock_connect=_CONNECT_TIMEOUT_S)
        try:
            async with session.post(
                self._url, json=batch if len(batch) > 1 else batch[0], allow_redirects=False, timeout=timeout
            ) as reply:
                body = await reply.read()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL):
            fault = Fault("cannot be reached")
        except TimeoutError:
            fault = Fault(f"did not answer within {timeout_s:g} s", retries=1)
        except aiohttp.ClientError:
            fault = Fault("dropped the connection", retries=FEW_RETRIES)
        else:
            wait_s = retry_after_s(reply.headers.get("Retry-After"), time.time())
            items = read_reply([method for method, _ in calls], reply.status, body, wait_s)
            return [self._clean(item) if isinstance(item, RpcError) else item for item in items]
        return [fault] * len(calls)

    def _clean(self, error: RpcError) -> RpcError:
        data = error.data
        if self._secrets and not error.is_revert and self._secrets.search(json.dumps(data)):
            data = None
        return RpcError(error.number, printable(self._redact(error.message)), data)

    def _redact(self, text: str) -> str:
        return self._secrets.sub("…", text) if self._secrets else text


def _next_limit(size: int, answered: int, reason: str) -> int:
    """The size to try after a refusal: the number answered, a figure in the reason, or a common limit."""
    named = [n for n in map(int, re.findall(r"(?<![\w.-])\d{1,4}\b", reason)) if 0 < n < size]
    return answered or max(named or [limit for limit in _COMMON_LIMITS if limit < size])


def _secrets(url: str) -> re.Pattern[str] | None:
    """Matches each part of the URL that could be a key, since nodes quote URLs in their errors."""
    parts = urlsplit(url)
    values = (pair.partition("=")[2] or pair for pair in parts.query.split("&"))
    pieces = [parts.username or "", parts.password or "", *parts.path.split("/"), *values]
    if parts.username or parts.password:
        pieces.append(base64.b64encode(unquote(f"{pieces[0]}:{pieces[1]}").encode()).decode())
    forms = {form for piece in pieces for form in (piece, unquote(piece), quote(piece, safe=""))}
    secrets = sorted((form for form in forms if len(form) >= _SHORTEST_SECRET), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, secrets)), re.IGNORECASE) if secrets else None
