import itertools
import time
from contextlib import AsyncExitStack

import pytest

from remit.devnet import Playground
from tests.payments.kit import GWEI, Owner, rpc


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    with Playground(tmp_path_factory.mktemp("market")) as playground:
        yield playground


@pytest.fixture
def skip_ahead(monkeypatch):
    """Put the clock forward by so many seconds, for wallets, the hub, its agents and the EVM chain."""

    def skip(seconds):
        monkeypatch.setattr(time, "time", lambda before=time.time: before() + seconds)

    return skip


@pytest.fixture
async def new_owner(market, tmp_path):
    """Afterwards the EVM chain is put back, with its prices, its base fee and its time."""
    evm, numbers = market.evm, itertools.count()
    start = int(rpc(evm.url, "eth_blockNumber"), 16)
    async with AsyncExitStack() as stack:
        yield lambda: Owner(market, tmp_path / f"home-{next(numbers)}", stack)
    evm.set_base_fee(GWEI)
    evm.resume_mining()
    evm.reorganise(int(rpc(evm.url, "eth_blockNumber"), 16) - start)


@pytest.fixture
def owner(new_owner, request):
    owner = new_owner()
    if "proxied" in request.fixturenames:
        owner.use_proxy()
    return owner


@pytest.fixture
def proxied():
    """Gives `owner` a proxy before its node, which costs too much for the tests that need none."""


@pytest.fixture
async def desk(owner):
    return await owner.desk()


@pytest.fixture
def move_price(new_owner):
    """Someone else buys so much WETH that it costs a twentieth more."""

    async def move():
        whale = new_owner()
        whale.evm.fund(whale.address, USDC="50000")
        assert (await whale.swap(await whale.desk(), "50000")).status == "confirmed"

    return move
