import pytest

from tests.evm.owners import Owner
from tests.evm.universal_world import NAME, with_universal_router
from tests.evm.worlds import GWEI, anvil_world, devnet_world


@pytest.fixture(scope="session")
def devnet_chain():
    with devnet_world() as world:
        yield world


@pytest.fixture(scope="session")
def anvil_chain():
    with anvil_world() as world:
        yield world


@pytest.fixture(scope="session")
def universal_chain(anvil_chain):
    return with_universal_router(anvil_chain)


@pytest.fixture
async def universal_owner(universal_chain, tmp_path):
    owner = Owner(universal_chain, tmp_path, NAME)
    universal_chain.fund(owner.address, ETH=10, USDC=1000)
    yield owner
    await owner.close()


async def _owner(request, folder, setting):
    node, router = setting.split()
    world = request.getfixturevalue(f"{node}_chain")
    world.set_base_fee(GWEI)
    owner = Owner(world, folder, f"uniswap-{router}")
    world.fund(owner.address, ETH=10, USDC=1000)
    yield owner
    await owner.close()
    world.set_base_fee(GWEI)
    world.resume()


def _owner_fixture(*settings):
    @pytest.fixture(params=settings)
    async def fixture(request, tmp_path):
        async for owner in _owner(request, tmp_path, request.param):
            yield owner

    return fixture


# A new key with 10 ETH and 1,000 USDC: on every router, on every node, or on SwapRouter02 alone.
trader = _owner_fixture("devnet v2", "anvil v2", "anvil v3")
owner = _owner_fixture("devnet v2", "anvil v3")
v3_owner = _owner_fixture("anvil v3")
