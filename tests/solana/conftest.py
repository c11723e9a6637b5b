import pytest

from remit.devnet.solana import SolanaDevnet
from tests.solana.exchange import Exchange
from tests.solana.kit import World


@pytest.fixture
def net():
    with SolanaDevnet() as devnet:
        yield devnet


@pytest.fixture
async def world(net):
    world = World(net)
    yield world
    for wallet in world.wallets:
        await wallet.close()


@pytest.fixture
def exchange(world):
    return Exchange(world)
