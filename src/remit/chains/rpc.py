"""JSON-RPC over HTTP. Providers put API keys in URLs, so no error or log shows more than the host."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from remit.protocol import RemitError
from remit.protocol.formats import printable

Call = tuple[str, Sequence[Any]]

_REVERT = re.compile(r"(?i)\brevert|invalid ?(fe)?opcode|bad instruction|invalid jump")


class RpcError(RemitError):
    """The node answered with an error. `number` and `data` are the JSON-RPC error's."""

    code = "rpc_error"

    def __init__(self, number: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.number = number
        self.data = data

    @property
    def is_revert(self) -> bool:
        """Whether an EVM contract ran and rejected the call. Any other error says nothing of the contract."""
        detail = self.data if isinstance(self.data, str) else ""
        return self.number == 3 or bool(_REVERT.search(f"{self.message} {detail[:80]}"))


class RpcUnavailable(RemitError):
    """No usable answer came. The node may have acted on the request all the same."""

    code = "rpc_unavailable"


class Rpc:
    """A node's endpoint, over kept-alive connections. It never repeats a request by itself."""

    def __init__(self, url: str, *, timeout_s: float = 20) -> None:
        self._url = url
        self._host = urlsplit(url).netloc.rpartition("@")[2]
        self._timeout_s = timeout_s
        self._session: aiohttp.ClientSession | None = None

    async def call(self, method: str, *params: Any) -> Any:
        result = self._result(
            await self._post({"jsonrpc": "2.0", "id": 0, "method": method, "params": params})
        )
        if isinstance(result, RpcError):
            raise result
        return result

    async def batch(self, *calls: Call) -> list[Any]:
        """Make several calls in one round trip. A call that fails has its RpcError in its place."""
        replies = await self._post(
            [
                {"jsonrpc": "2.0", "id": n, "method": name, "params": params}
                for n, (name, params) in enumerate(calls)
            ]
        )
        if not isinstance(replies, list):
            raise RpcUnavailable(
                f"the node at {self._host} refused a batch of calls: {self._result(replies)}"
            )
        by_id = {reply.get("id"): reply for reply in replies if isinstance(reply, dict)}
        return [self._result(by_id.get(n)) for n in range(len(calls))]

    async def gather(self, *calls: Call) -> list[Any]:
        """Like `batch`, but the first call that failed raises."""
        results = await self.batch(*calls)
        for result in results:
            if isinstance(result, RpcError):
                raise result
        return results

    async def close(self) -> None:
        if self._session:
            session, self._session = self._session, None
            await session.close()

    async def _post(self, body: object) -> Any:
        self._session = self._session or aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(self._timeout_s))
        try:
            async with self._session.post(self._url, json=body, allow_redirects=False) as reply:
                if reply.status == 200 or (reply.status == 400 and reply.content_type == "application/json"):
                    return await reply.json(content_type=None)
                why = f"answered HTTP {reply.status}"
        except TimeoutError:
            why = f"did not answer within {self._timeout_s:g} s"
        except aiohttp.ClientConnectorError:
            why = "cannot be reached"
        except aiohttp.ClientError:
            why = "dropped the connection"
        except ValueError:
            why = "did not answer with JSON"
        raise RpcUnavailable(f"the node at {self._host} {why}")

    def _result(self, reply: object) -> Any:
        if isinstance(reply, dict) and isinstance(error := reply.get("error"), dict):
            return RpcError(error.get("code", 0), printable(str(error.get("message"))), error.get("data"))
        if isinstance(reply, dict) and "result" in reply:
            return reply["result"]
        raise RpcUnavailable(f"the node at {self._host} did not answer with JSON-RPC")
