"""What `remit doctor` finds in a node and in a chain's settings."""

import pytest

from remit.chains.evm import EvmChain, EvmKey
from remit.chains.evm.fees import GAS_PRICE_ORACLE
from remit.wallet.evm import EvmDriver
from tests.support.faults import FaultyProxy, HostedNode
from tests.support.servers import free_port

NOWHERE = "0x" + "12" * 20


async def problems(world, **changes):
    driver = EvmDriver(EvmChain(**dict(world.chain) | changes), EvmKey.generate())
    try:
        return await driver.diagnose()
    finally:
        await driver.close()


async def test_a_router_is_compared_with_its_settings(anvil_chain, universal_chain):
    v2, v3, universal = map(
        dict, (*anvil_chain.chain.routers.values(), *universal_chain.chain.routers.values())
    )
    assert await problems(universal_chain) == []
    for router, expected in [
        (v2 | {"kind": "uniswap-v3"}, "mend `kind` or `address`"),
        (v3 | {"kind": "uniswap-v2"}, "mend `kind` or `address`"),
        (universal | {"address": v3["address"]}, "mend `kind` or `address`"),
        (universal | {"version": "2.1.1"}, "mend `version`"),
        (v3 | {"quoter": NOWHERE}, "the quoter of mine has no code"),
        (v3 | {"quoter": v2["address"]}, "mend `quoter`"),
        (universal | {"v4_quoter": v3["quoter"]}, "mend `v4_quoter`"),
        (universal | {"permit2": NOWHERE}, "the Permit2 of mine has no code"),
        (universal | {"hooks": [NOWHERE]}, "the hooks of mine has no code"),
    ]:
        (problem,) = await problems(anvil_chain, routers={"mine": router})
        assert expected in problem
    (problem,) = await problems(anvil_chain, routers={"mine": v2}, wrapped_native=anvil_chain.tokens["DAI"])
    assert "mend `wrapped_native`" in problem


async def test_a_rollup_that_the_settings_do_not_name_is_found(anvil_chain):
    with anvil_chain.undone():
        anvil_chain.rpc("anvil_setCode", GAS_PRICE_ORACLE, "0x00")
        (problem,) = await problems(anvil_chain)
    assert 'set `rollup` to "op-stack"' in problem


@pytest.mark.parametrize("limit", [0, 3])
async def test_a_cap_on_batches_neither_is_a_problem_nor_hides_one(anvil_chain, limit):
    tokens = [token.model_copy(update={"decimals": 6}) for token in anvil_chain.chain.tokens[:2]]
    with FaultyProxy(anvil_chain.url, hosted=HostedNode(batch_limit=limit, fault_rate=0)) as proxy:
        found = await problems(anvil_chain, rpc=proxy.url, tokens=tokens)
    assert found == ["WETH has 18 decimals, not 6; mend `decimals`"]


async def test_a_fallback_node_that_is_down_is_named(anvil_chain):
    (problem,) = await problems(anvil_chain, rpc=[anvil_chain.url, f"http://127.0.0.1:{free_port()}"])
    assert "cannot be reached" in problem


def failing(method, when=lambda params: True):
    error = {"code": -32000, "message": "not on this plan"}
    return lambda call, _: (
        {"id": call["id"], "error": error} if call["method"] == method and when(call["params"]) else None
    )


def simulating(**fields):
    """A node whose simulated calls all have these fields, when it is asked about a numbered block."""

    def rewrite(call, reply):
        if call["method"] == "eth_simulateV1" and call["params"][1] != "latest":
            for result in reply["result"][0]["calls"]:
                result.update(fields)
        return reply

    return rewrite


def aged(tag, seconds):
    def rewrite(call, reply):
        if call["method"] == "eth_getBlockByNumber" and call["params"][0] == tag:
            reply["result"]["timestamp"] = hex(int(reply["result"]["timestamp"], 16) - seconds)
        return reply

    return rewrite


@pytest.mark.parametrize(
    ("rewrite", "expected"),
    [
        (failing("eth_call"), "not on this plan"),
        (failing("eth_maxPriorityFeePerGas"), "not on this plan"),
        (failing("eth_getTransactionReceipt"), "fails eth_getTransactionReceipt"),
        (failing("eth_getBlockByNumber", lambda params: params[0] == "finalized"), "has no finalized block"),
        (failing("eth_simulateV1", lambda params: params[1] != "latest"), "fails at a numbered block"),
        (simulating(returnData=f"0x{1:064x}"), "does not carry state"),
        (simulating(logs=[]), "returns no logs"),
        (simulating(status="0x1"), "ignores a call's gas limit"),
        (aged("latest", 10**6), "one that keeps up"),
        (aged("finalized", 10**6), "would stay pending"),
    ],
)
async def test_what_a_node_lacks_is_named(anvil_chain, rewrite, expected):
    anvil_chain.rpc("evm_setNextBlockTimestamp", anvil_chain.now() + 1)  # Undoing blocks also undoes time.
    anvil_chain.mine(65)
    with FaultyProxy(anvil_chain.url, rewrite=rewrite) as proxy:
        (problem,) = await problems(
            anvil_chain, rpc=proxy.url, finality="finalized", block_time_s=12, finality_time_s=86_400
        )
    assert expected in problem
