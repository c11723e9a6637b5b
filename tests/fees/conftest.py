import pytest

from remit.devnet.evm import EvmDevnet


@pytest.fixture(scope="module")
def shared_evm():
    with EvmDevnet() as devnet:
        yield devnet


@pytest.fixture
def evm(shared_evm):
    """One chain for all these tests, unless the last has put its clock forward."""
    if shared_evm._ledger.ahead_s:
        shared_evm.close()
        shared_evm.__init__()
        shared_evm.start()
    shared_evm.set_base_fee(10**9)
    shared_evm.resume_mining()
    return shared_evm
