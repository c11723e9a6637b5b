"""The devnet, as people with web3.py and a signer of their own meet it."""

import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from remit.agents.evm_transfer import transfer_transaction
from remit.chains.evm.abi import BALANCE_OF, TRANSFER, TRANSFER_TOPIC
from remit.chains.evm.imports import keeping_recursion_limit
from remit.devnet.evm import EvmDevnet
from remit.protocol import ConfigError, TransferIntent, User
from tests.evm.owners import new_address
from tests.support.deals import respond

with keeping_recursion_limit():
    from eth_account import Account
    from web3 import Web3
    from web3.exceptions import ContractLogicError, Web3RPCError
    from web3.middleware import SignAndSendRawMiddlewareBuilder


@pytest.fixture
def devnet():
    with EvmDevnet() as devnet:
        yield devnet


@pytest.fixture
def w3(devnet):
    w3 = Web3(Web3.HTTPProvider(devnet.url))
    w3.me = Account.create()
    w3.eth.default_account = w3.me.address
    w3.middleware_onion.inject(SignAndSendRawMiddlewareBuilder.build(w3.me), layer=0)
    devnet.fund(w3.me.address, ETH="1", usdc="100")
    return w3


def signed(w3, **changes):
    fields = {"to": w3.me.address, "gas": 21_000, "gasPrice": 2 * 10**9, "nonce": 0, "chainId": 31337}
    return w3.me.sign_transaction(fields | changes).raw_transaction


def test_web3_signs_and_sends_a_response(devnet, w3):
    usdc, friend = devnet.chain.token("USDC").address, new_address()
    intent = TransferIntent.of(
        usdc, 2_500_000, friend, user=User(address=w3.me.address, chain=devnet.chain.id)
    )
    metadata = {"chainId": 31337, "estimatedGas": "60000"}
    response = respond(intent, tx=transfer_transaction(intent), metadata=metadata)

    receipt = w3.eth.wait_for_transaction_receipt(w3.eth.send_transaction(response.to_web3()))

    assert (receipt.status, devnet.balance(friend, "USDC")) == (1, 2_500_000)
    assert w3.eth.get_balance(w3.me.address) == 10**18 - receipt.gasUsed * receipt.effectiveGasPrice
    assert w3.eth.get_block("latest", True).transactions == [w3.eth.get_transaction(receipt.transactionHash)]
    assert w3.eth.get_logs({"fromBlock": 0, "address": usdc, "topics": [TRANSFER_TOPIC]}) == receipt.logs
    assert w3.eth.get_logs({"fromBlock": 0, "topics": [None, "0x" + "00" * 32]}) == []
    assert w3.eth.fee_history(2, "latest", [50]).baseFeePerGas == [10**9] * 3


def test_calls_estimates_and_simulations_leave_no_trace(devnet, w3):
    usdc = devnet.chain.token("USDC").address
    pay = {"from": w3.me.address, "to": usdc, "data": TRANSFER.encode(usdc, 60 * 10**6)}
    read = {"to": usdc, "data": BALANCE_OF.encode(w3.me.address)}

    (block,) = w3.eth.simulate_v1({"blockStateCalls": [{"calls": [pay, pay, read]}]}, "latest")

    assert [call.status for call in block.calls] == [1, 0, 1]
    assert int.from_bytes(block.calls[2].returnData) == 40 * 10**6
    assert w3.eth.estimate_gas(pay) == block.calls[0].gasUsed
    assert int.from_bytes(w3.eth.call(read)) == 100 * 10**6
    with pytest.raises(ContractLogicError, match="the balance is too low"):
        w3.eth.call(pay | {"data": TRANSFER.encode(usdc, 10**12)})


def test_transactions_are_refused_as_a_real_node_refuses_them(devnet, w3):
    w3.eth.send_raw_transaction(signed(w3))
    devnet.pause_mining()
    w3.eth.send_raw_transaction(signed(w3, nonce=1))
    for message, changes in [
        ("invalid chain id", {"nonce": 2, "chainId": 1}),
        ("invalid chain id", {"nonce": 2, "chainId": None}),
        ("nonce too low", {}),
        ("already known", {"nonce": 1}),
        ("underpriced", {"nonce": 1, "value": 1}),
        ("insufficient funds", {"nonce": 2, "value": 10**18}),
        ("gas should be between", {"nonce": 2, "gas": 20_999}),
    ]:
        with pytest.raises(Web3RPCError, match=message):
            w3.eth.send_raw_transaction(signed(w3, **changes))
    with pytest.raises(Web3RPCError):
        w3.eth.send_raw_transaction(b"\x02rubbish")
    assert [w3.eth.get_transaction_count(w3.me.address, tag) for tag in ("latest", "pending")] == [1, 2]


def test_a_contract_that_recurses_for_ever_costs_only_its_own_transaction(devnet, w3):
    calls_itself = "5f5f5f5f5f305af100"
    creation = w3.eth.send_transaction({"data": f"0x68{calls_itself}5f5260096017f3"})
    contract = w3.eth.get_transaction_receipt(creation).contractAddress
    w3.eth.send_transaction({"to": contract, "gas": 30_000_000, "gasPrice": 10**9})
    assert w3.eth.get_transaction_receipt(w3.eth.send_transaction({"to": w3.me.address})).status == 1


def test_mistakes_in_steering_it_are_named(devnet):
    with pytest.raises(ConfigError, match="no token DOGE"):
        devnet.fund(new_address(), DOGE="1")
    with pytest.raises(ConfigError, match="40 hex digits"):
        devnet.fund("0x12", ETH="1")
    with pytest.raises(ConfigError, match="fewer than 5 blocks"):
        devnet.reorganise(5)


@pytest.mark.parametrize(
    ("package", "name", "output"),
    [
        *(
            ("remit.devnet.evm", f"contracts/{name}", "bytecode")
            for name in ("token", "usdc", "wrapped", "router", "bridge")
        ),
        ("remit.chains.evm", "probe", "bytecode_runtime"),
    ],
)
def test_the_bytecode_is_the_sources(package, name, output):
    from vyper.cli.vyper_compile import compile_files

    source = Path(str(files(package) / f"{name}.vy"))
    (compiled,) = compile_files([str(source)], [output], paths=[str(source.parent)]).values()
    assert compiled[output] == source.with_suffix(".hex").read_text().strip()


def test_imports_are_light_and_leave_the_recursion_limit_alone():
    script = """if True:
        import sys
        limit = sys.getrecursionlimit()
        import remit.chains.evm
        assert not [name for name in sys.modules if name.startswith("eth")]
        import remit.wallet.evm, remit.agents.uniswap, remit.devnet.evm
        assert "web3" not in sys.modules and sys.getrecursionlimit() == limit
    """
    subprocess.run([sys.executable, "-c", script], check=True)
