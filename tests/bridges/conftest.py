import pytest

from tests.bridges.worlds import Owner, crossing_world


@pytest.fixture(scope="session")
def world():
    with crossing_world() as world:
        yield world


@pytest.fixture
async def owner(world, tmp_path):
    with world.undone():
        owner = Owner(world, tmp_path)
        yield owner
        await owner.close()
