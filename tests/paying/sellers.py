"""A seller on loopback that a test can make hostile."""

from pathlib import Path

from aiohttp import web

from remit.actions import x402
from remit.devnet.shop import Shop
from tests.support.servers import missing

PEER = Path(__file__).with_name("peer")


def official_python():
    """The interpreter that has the official x402 package."""
    python = PEER / ".venv/bin/python"
    return (
        python
        if python.exists()
        else missing(f"install {PEER}/requirements.txt in {PEER}/.venv, as .ci/run does")
    )


class Seller(Shop):
    """Honest until `terms` changes what it asks, or `on_payment` or `on_asking` takes over an answer."""

    def __init__(self, market):
        super().__init__(market.evm, market.solana)
        self.terms, self.networks = {}, ("eip155", "solana")
        self.on_asking = self.on_payment = None
        self.requests, self.payments = [], []

    def ways(self):
        return [way | self.terms for way in super().ways() if way["network"].startswith(self.networks)]

    async def handle(self, request):
        self.requests.append((request.method, request.headers, await request.read()))
        if header := request.headers.get(x402.SIGNATURE):
            self.payments.append(header)
        act = self.on_payment if header else self.on_asking
        return await (act or self.honestly)(request)

    async def honestly(self, request):
        return await super().handle(request)

    async def take_and_fail(self, request):
        await self.honestly(request)
        return web.Response(status=500)

    async def take_and_hang_up(self, request):
        await self.honestly(request)
        request.transport.abort()
        return web.Response()


def answering(**response):
    async def answer(_):
        return web.Response(**response)

    return answer
