import secrets
from contextlib import AsyncExitStack

import aiohttp
import pytest

from remit import Client, Desk, Limit, Policy, Wallet
from remit.apps.service import open_service
from remit.chains.evm import EvmKey
from remit.devnet import Playground


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    with Playground(tmp_path_factory.mktemp("net")) as playground:
        yield playground


class Key:
    """A signer that a test can hold up."""

    def __init__(self):
        self.key, self.before_signing, self.signatures = EvmKey.generate(), None, 0
        self.address = self.key.address

    async def sign(self, payload):
        if self.before_signing:
            await self.before_signing()
        self.signatures += 1
        return await self.key.sign(payload)


class Owner:
    """A funded wallet with a service. Its policy covers swaps, and payments to bob."""

    def __init__(self, net, store, stack):
        self.net, self.store, self.stack, self.key = net, store, stack, Key()
        self.bob, self.stranger = ("0x" + secrets.token_hex(20) for _ in range(2))
        net.evm.fund(self.key.address, ETH="10", USDC="1000", WETH="1")

    async def start(self, **options):
        policy = Policy(
            limits={
                "USDC": Limit(per_day="777", per_transaction="333"),
                "ETH": Limit(per_day="5"),
                "WETH": Limit(per_day="5"),
            },
            recipients=["bob"],
            price_floors={"USDC/WETH": "0.0004"},
        )
        wallet = Wallet(
            [self.net.evm.chain], [self.key], policy, store=self.store, contacts={"bob": self.bob}
        )
        self.desk = await self.stack.enter_async_context(Desk(Client(self.net.hub_url), wallet))
        self.service = await self.stack.enter_async_context(
            open_service(self.desk, **{"mcp": False} | options)
        )
        self.control, self.url, self.token = (
            wallet.control,
            self.service.url,
            self.service.console.split("=")[1],
        )
        self.http = await self.stack.enter_async_context(aiohttp.ClientSession(self.url))
        return self

    async def grant(self, name="agent", **terms):
        return (await self.control.add_grant(name, by="owner", **{"per_day": {"USDC": "20"}} | terms))[1]

    async def agent(self, name="agent", **terms):
        return await self.stack.enter_async_context(Desk.connect(self.url, await self.grant(name, **terms)))

    async def call(self, method, path, token, **request):
        reply = await self.http.request(method, path, headers={"Authorization": f"Bearer {token}"}, **request)
        return reply.status, await (
            reply.json() if reply.content_type == "application/json" else reply.text()
        )

    def paid(self, address=None):
        return self.net.evm.balance(address or self.bob, "USDC") / 10**6


@pytest.fixture
async def unstarted(net, tmp_path):
    async with AsyncExitStack() as stack:
        yield Owner(net, tmp_path / "wallet.db", stack)
    net.evm.resume_mining()


@pytest.fixture
async def owner(unstarted):
    return await unstarted.start()
