import pytest

from tests.paying.sellers import Seller
from tests.payments.conftest import market, new_owner, owner, proxied, skip_ahead  # noqa: F401


@pytest.fixture
async def seller(market, owner):  # noqa: F811
    """The owner's policy lists it."""
    async with Seller(market) as it:
        owner.configure(policy={"hosts": [it.url.split("/")[2]]})
        yield it


@pytest.fixture
async def desk(owner, seller):  # noqa: F811
    return await owner.desk()
