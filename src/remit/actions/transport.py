"""An httpx transport that pays for a 402 through a desk. It needs the package `httpx`."""

from decimal import Decimal
from typing import TYPE_CHECKING

import httpx

from remit.actions import x402
from remit.actions.runs import Run
from remit.protocol import RemitError
from remit.wallet.kinds.pay import OWN_HEADERS

if TYPE_CHECKING:
    from remit.actions.remote import AnyDesk

_SPENT_HEADERS = ("content-encoding", "content-length", "transfer-encoding")
"""They described the content on its way, and not as it is kept."""


class NoContent(RemitError):
    """A paid request has no content: it was refused, waits for the owner, or its seller failed. See `run`."""

    def __init__(self, run: Run) -> None:
        super().__init__(
            f"{run.outcome} Its key is {run.key}", code=run.problem.code if run.problem else run.status
        )
        self.run = run


class PayingTransport(httpx.AsyncBaseTransport):
    """`httpx.AsyncClient(transport=PayingTransport(desk, max="0.05"))`. The desk stays yours to close.

    A request's `Idempotency-Key` header is its key, so repeating it pays once. Without one, each call pays.
    A paid response has its run in `extensions["remit"]`.
    """

    def __init__(
        self,
        desk: "AnyDesk",
        *,
        max: str | Decimal,
        token: str | None = None,
        chain: str | None = None,
        inner: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self._desk = desk
        self._max, self._token, self._chain = max, token, chain
        self._inner = inner or httpx.AsyncHTTPTransport()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        content, key = await request.aread(), request.headers.get("idempotency-key")
        if key is None or await self._desk.get(key) is None:
            unpaid = await self._inner.handle_async_request(request)
            if unpaid.status_code != 402 or x402.REQUIRED not in unpaid.headers:
                return unpaid
            await unpaid.aclose()
        run = await self._desk.fetch(
            str(request.url),
            max=self._max,
            token=self._token,
            chain=self._chain,
            method=request.method,
            data=content,
            headers={name: value for name, value in request.headers.items() if name not in OWN_HEADERS},
            key=key,
        )
        if run.content is None or run.reply is None:
            raise NoContent(run)
        headers = [(n.encode(), v.encode()) for n, v in run.reply.headers.items() if n not in _SPENT_HEADERS]
        return httpx.Response(
            run.reply.status_code or 200, headers=headers, content=run.content, extensions={"remit": run}
        )

    async def aclose(self) -> None:
        await self._inner.aclose()
