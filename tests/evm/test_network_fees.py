"""What a receipt cost, and what is reserved on the OP Stack."""

import pytest

from remit.chains.evm.abi import Function
from remit.chains.evm.fees import GAS_PRICE_ORACLE, L1_BLOCK, fee_paid
from remit.chains.rpc import RpcUnavailable
from tests.support.faults import FaultyProxy

RECEIPT = {"gasUsed": hex(50_000), "effectiveGasPrice": hex(3)}
ISTHMUS = {"operatorFeeScalar": 2_000_000, "operatorFeeConstant": 7}
JOVIAN = ISTHMUS | {"daFootprintGasScalar": 400}


@pytest.mark.parametrize(
    ("fields", "extra"),
    [({}, 0), ({"l1Fee": 11}, 11), (ISTHMUS | {"l1Fee": 11}, 100_018), (JOVIAN, 10**13 + 7)],
)
def test_a_receipts_cost_includes_data_and_operator_fees(fields, extra):
    assert fee_paid(RECEIPT | {name: hex(n) for name, n in fields.items()}) == 150_000 + extra


@pytest.mark.parametrize("odd", [{"gasUsed": "0x1"}, RECEIPT | {"gasUsed": None}, RECEIPT | {"l1Fee": "x"}])
def test_a_receipt_without_its_cost_is_a_fault_of_the_node(odd):
    with pytest.raises(RpcUnavailable):
        fee_paid(odd)


@pytest.mark.parametrize(("getters", "extra"), [({}, 0), (ISTHMUS, 42_007), (JOVIAN, 42 * 10**11 + 7)])
async def test_the_operator_fee_is_reserved(v3_owner, getters, extra):
    """The predeploys are stand-ins. A getter that the fork lacks reverts."""
    answers = {"0x" + Function(name).selector.hex(): n for name, n in getters.items()}

    def predeploys(call, reply):
        asked = call["params"][0] if call["method"] == "eth_call" else {}
        if asked.get("to") == GAS_PRICE_ORACLE or asked.get("data") in answers:
            return {"id": call["id"], "result": f"0x{answers.get(asked['data'], 0):064x}"}
        if asked.get("to") == L1_BLOCK:
            return {"id": call["id"], "error": {"code": 3, "message": "execution reverted"}}
        return None

    v3_owner.world.fund(v3_owner.friend, ETH=1)
    transfer = v3_owner.transfer("1", "ETH")
    plain = await v3_owner.wallet().check(transfer)
    with FaultyProxy(v3_owner.world.url, rewrite=predeploys) as proxy:
        verdict = await v3_owner.wallet(rollup="op-stack", rpc=proxy.url).check(transfer)
    assert verdict.plan.network_fee == plain.plan.network_fee + extra
