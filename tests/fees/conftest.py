import pytest

from remit.devnet.evm import EvmDevnet


@pytest.fixture
def evm():
    with EvmDevnet() as devnet:
        yield devnet
