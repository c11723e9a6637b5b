import asyncio
import base64
import time
from types import SimpleNamespace

import pytest
from aiohttp import web

from remit import Client, Desk, Policy, Wallet
from remit.devnet import Playground
from remit.wallet import Channel
from remit.wallet.notices import courier

FRIEND, STRANGER = "0x" + "11" * 20, "0x" + "22" * 20
SECRET = "whsec_" + base64.b64encode(b"s" * 32).decode()
POLICY = {"recipients": [FRIEND], "limits": {"USDC": {"per_day": "10"}, "ETH": {"per_day": "1"}}}


@pytest.fixture(scope="package")
def net(tmp_path_factory):
    with Playground(tmp_path_factory.mktemp("home")) as net:
        yield net


@pytest.fixture
def desk_with(net, tmp_path):
    """Makes desks that share a store, as processes do."""

    def make(*, store=tmp_path / "wallet.db", signer=net.evm_key, **channels):
        wallet = Wallet([net.evm.chain], [signer], Policy(**POLICY), store=store, notify=channels)
        return Desk(Client(net.hub_url), wallet)

    return make


@pytest.fixture
def clock(monkeypatch):
    """The courier's clock, which a test moves on by adding to `ahead_s`."""
    clock = SimpleNamespace(ahead_s=0, time=lambda: time.time() + clock.ahead_s)
    monkeypatch.setattr(courier, "time", clock)
    return clock


class Receiver:
    """Keeps each request. `answers` holds a coroutine function for each path that does not just say yes."""

    def __init__(self):
        self.requests, self.answers = [], {}
        self._arrived = asyncio.Condition()

    async def handle(self, request):
        got = SimpleNamespace(path=request.path, headers=request.headers, body=await request.read())
        async with self._arrived:
            self.requests.append(got)
            self._arrived.notify_all()
        return await self.answers[got.path]() if got.path in self.answers else web.json_response({})

    def at(self, path):
        return [each for each in self.requests if each.path == path]

    async def first_at(self, path):
        async with self._arrived:
            return (await self._arrived.wait_for(lambda: self.at(path)))[0]

    def answer(self, path, status, **headers):
        async def respond():
            return web.Response(status=status, headers=headers)

        self.answers[path] = respond

    def webhook(self, path="/hook", **settings):
        return Channel(webhook=f"http://{self.host}{path}", secret=SECRET, **settings)


@pytest.fixture
async def receiver():
    receiver = Receiver()
    runner = web.ServerRunner(web.Server(receiver.handle, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    receiver.host = f"127.0.0.1:{runner.addresses[0][1]}"
    yield receiver
    await runner.cleanup()


async def send(desk, amount, to, key, **values):
    return await desk.request("send", {"amount": amount, "token": "USDC", "to": to, **values}, key=key)


async def kept(desk):
    return [notice async for notice in desk.notices(after=0, follow=False)]
