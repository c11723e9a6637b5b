"""Responses and nodes that must get nothing signed."""

import pytest

from remit.chains.evm import uniswap
from remit.chains.evm.abi import APPROVE, BALANCE_OF, TRANSFER, ZERO_ADDRESS, Function, unhex
from remit.wallet import Limit, Refused
from remit.wallet.evm import Swap
from tests.evm.owners import THIEF, altered, new_address, roles, settle
from tests.evm.worlds import GWEI, NEVER
from tests.support.deals import deliver
from tests.support.faults import FaultyProxy

SIGNATURE = ("uint8", "bytes32", "bytes32")
PERMIT = Function("permit", "address", "address", "uint256", "uint256", *SIGNATURE)
SELF_PERMIT = Function("selfPermit", "address", "uint256", "uint256", *SIGNATURE)
TRADE = ("address", "uint256", "address", "uint256")


async def refusal(owner, delivery, **settings):
    """The code with which a commit is refused, having signed and stored nothing."""
    wallet, nonce = owner.wallet(**settings), owner.world.nonce(owner.address)
    with pytest.raises(Refused) as refused:
        await wallet.commit(delivery)
    assert not (await wallet.check(delivery)).ok
    assert await wallet.receipt(delivery.intent.id) is None and owner.world.nonce(owner.address) == nonce
    return refused.value.code


def calldata(owner, delivery, symbols=("USDC", "WETH"), **changes):
    """The honest swap's calldata, but for some of its terms."""
    path = [owner.world.tokens.get(symbol, symbol) for symbol in symbols]
    terms = {
        "amount_in": delivery.intent.data.amount,
        "min_out": delivery.quote.amount_out * 995 // 1000,
        "recipient": owner.address,
        "deadline": owner.world.now() + 600,
    } | changes
    if owner.router == "uniswap-v2":
        return uniswap.v2_swap_calldata(path, **terms)
    return uniswap.v3_swap_calldata(path, [500] * (len(path) - 1), **terms)


async def test_every_term_of_a_swap_is_checked(trader):
    honest = await trader.swap()
    quoted, now = honest.quote.amount_out, trader.world.now()
    assert (await trader.wallet().check(altered(honest, data=calldata(trader, honest)))).ok
    for code, changes in [
        ("wrong_recipient", {"recipient": THIEF}),
        ("wrong_amount", {"amount_in": 51 * 10**6}),
        ("wrong_amount", {"amount_in": 0}),  # To SwapRouter02, zero means all that the router holds.
        ("minimum_too_low", {"min_out": quoted * 950 // 1000}),
        ("minimum_too_low", {"min_out": quoted * 995 // 1000 - 1}),
        ("simulation_failed", {"min_out": quoted + 1}),
        ("wrong_token", {"symbols": ("USDC", "WETH", "DAI")}),
        ("wrong_token", {"symbols": ("DAI", "WETH")}),
        ("wrong_token", {"symbols": ("USDC", THIEF, "WETH")}),
        ("wrong_token", {"native_out": True}),
        ("undecodable", {"symbols": ("USDC", "WETH", "DAI", "WETH")}),
        ("bad_deadline", {"deadline": now + 5}),
    ]:
        assert await refusal(trader, altered(honest, data=calldata(trader, honest, **changes))) == code, (
            changes
        )


async def test_everything_around_the_terms_is_checked(trader):
    honest = await trader.swap()
    data = unhex(honest.response.tx.data)
    for code, changes in [
        ("unknown_target", {"to": trader.world.desk}),
        ("wrong_value", {"value": "1"}),
        ("undecodable", {"data": data + b"\0"}),
        ("undecodable", {"data": data[:-1]}),
        ("undecodable", {"data": data[:4] + b"\xff" * len(data[4:])}),
        ("undecodable", {"data": b""}),
        ("too_large", {"data": data + bytes(20_000)}),
    ]:
        assert await refusal(trader, altered(honest, **changes)) == code, changes
    assert (
        await refusal(
            trader,
            deliver(
                trader.swap_intent("50", "USDC", "WETH", dex="other"),
                amount_out=honest.quote.amount_out,
                tx=honest.response.tx,
            ),
        )
        == "unknown_target"
    )


async def test_every_term_of_a_transfer_is_checked(owner):
    usdc, ether, tokens = owner.transfer("60"), owner.transfer("1", "ETH"), owner.world.tokens
    transfer_from = Function("transferFrom", "address", "address", "uint256")
    for code, delivery in [
        ("wrong_recipient", altered(usdc, data=TRANSFER.encode(THIEF, 60 * 10**6))),
        ("wrong_amount", altered(usdc, data=TRANSFER.encode(owner.friend, 61 * 10**6))),
        ("undecodable", altered(usdc, data=transfer_from.encode(owner.address, owner.friend, 60 * 10**6))),
        ("wrong_token", altered(usdc, to=tokens["DAI"])),
        ("wrong_recipient", altered(ether, to=THIEF)),
        ("wrong_value", altered(ether, value=str(2 * 10**18))),
        ("unknown_target", altered(ether, data=b"\1")),
        ("wrong_recipient", owner.transfer(to=ZERO_ADDRESS)),
        ("wrong_recipient", owner.transfer(to=tokens["USDC"])),
        ("insufficient_funds", owner.transfer("1001")),
        ("insufficient_funds", owner.transfer("11", "ETH")),
        ("insufficient_funds", owner.transfer("10", "ETH")),  # Nothing would be left for gas.
    ]:
        assert await refusal(owner, delivery) == code, delivery.response.tx


async def test_a_response_may_not_approve_or_permit(trader):
    honest, usdc = await trader.swap(), trader.world.tokens["USDC"]
    permit = PERMIT.encode(trader.address, THIEF, 10**9, NEVER, 27, bytes(32), bytes(32))
    for data in (APPROVE.encode(THIEF, 10**9), permit):
        assert await refusal(trader, altered(honest, to=usdc, data=data)) == "forbidden_call"
        assert await refusal(trader, altered(trader.transfer(), data=data)) == "forbidden_call"


async def test_a_response_may_hide_nothing_in_a_multicall(owner):
    honest, usdc = await owner.swap(), owner.world.tokens["USDC"]
    data, v3 = unhex(honest.response.tx.data), owner.router == "uniswap-v3"
    swap = uniswap.MULTICALL_BY.decode(data)[1][0] if v3 else data
    for code, extra in [
        ("forbidden_call", APPROVE.encode(THIEF, 10**9)),
        ("forbidden_call", SELF_PERMIT.encode(usdc, 10**9, NEVER, 27, bytes(32), bytes(32))),
        ("undecodable", uniswap.MULTICALL.encode([APPROVE.encode(THIEF, 10**9)])),
        ("undecodable", Function("pull", "address", "uint256").encode(usdc, 1)),
        ("undecodable", swap),
    ]:
        hidden = uniswap.MULTICALL_BY.encode(NEVER, [swap, extra])
        assert await refusal(owner, altered(honest, data=hidden)) == (code if v3 else "undecodable")


async def test_other_honest_forms_of_a_v3_swap_pass(v3_owner):
    owner, tokens = v3_owner, v3_owner.world.tokens
    path, amount = [tokens["USDC"], tokens["WETH"]], 50 * 10**6
    to_weth, to_eth = await owner.swap(slippage=1), await owner.swap(bought="ETH", slippage=1)
    least = to_weth.quote.amount_out * 99 // 100
    bare = uniswap.EXACT_INPUT_SINGLE.encode((*path, 500, uniswap.THE_CALLER, amount, least, 0))
    to_router = uniswap.EXACT_INPUT_SINGLE.encode((*path, 500, owner.router_address, amount, 0, 0))
    for delivery in [
        altered(to_weth, data=bare),
        altered(to_weth, data=uniswap.EXACT_INPUT_V2.encode(amount, least, path, owner.address)),
        altered(to_eth, data=uniswap.MULTICALL.encode([to_router, uniswap.UNWRAP.encode(least)])),
    ]:
        verdict = await owner.wallet().check(delivery)
        assert verdict.ok and verdict.plan.least_out == least, verdict.reasons
        assert "does not expire within an hour" in verdict.preview


async def test_a_tokens_fee_on_transfer_counts_against_the_minimum(trader):
    """Its event and the router both say 100, and the balance rises by 98."""
    assert await refusal(trader, await trader.swap("50", "USDC", "FEE", slippage=1)) == "output_too_low"
    # 98 is above a minimum of 97, but the router would also send 97, of which 95 would arrive.
    honest = await trader.swap("50", "USDC", "FEE", slippage=3)
    assert await refusal(trader, honest) == "minimum_too_low"

    _, tight = await trader.offer(trader.swap_intent("50", "USDC", "FEE", slippage="0.5"))
    receipt = await settle(trader.wallet(), altered(honest, data=unhex(tight["data"])))
    assert receipt.plan.warnings == ("FEE takes a fee on each transfer",)
    assert (
        receipt.order.least_out <= receipt.plan.least_out <= trader.balance("FEE") < honest.quote.amount_out
    )
    assert await refusal(trader, trader.transfer("10", "FEE")) == "output_too_low"


async def test_a_v2_swap_that_measures_the_balance_needs_no_discount(v3_owner):
    owner = v3_owner
    owner.router = "uniswap-v2"
    honest = await owner.swap("0.1", "ETH", "FEE", slippage=3)
    twin = Function("swapExactETHForTokensSupportingFeeOnTransferTokens", *uniswap.V2_ETH_FOR_TOKENS.types)
    receipt = await settle(
        owner.wallet(), altered(honest, data=twin.selector + unhex(honest.response.tx.data)[4:])
    )
    assert receipt.plan.least_out == receipt.order.least_out < owner.world.balance(owner.address, "FEE")


def at_desk(owner, function, *more):
    """50 USDC for 0.025 WETH, at a contract that is no Uniswap router."""
    tokens, out = owner.world.tokens, 25 * 10**15
    call = Function(function, *TRADE, *["address"] * len(more))
    data = call.encode(tokens["USDC"], 50 * 10**6, tokens["WETH"], out, *more)
    tx = {"to": owner.world.desk, "data": "0x" + data.hex(), "value": "0", "gasLimit": "300000"}
    return deliver(owner.swap_intent("50", "USDC", "WETH"), amount_out=out, tx=tx)


@pytest.mark.parametrize("function", ["trade", "fakeLogs", "twoFaced"])
async def test_an_unknown_contract_is_refused_however_it_simulates(owner, function):
    assert await refusal(owner, at_desk(owner, function)) == "unknown_target"


async def test_a_trusted_target_is_judged_by_balances_alone(owner):
    world, trust = owner.world, {"trusted": {"desk": owner.world.desk}}
    world.fund(owner.address, DAI=1)
    world.send(world.tokens["DAI"], APPROVE.encode(world.desk, 1), by=owner.account)
    world.send(world.tokens["USDC"], APPROVE.encode(world.desk, 2**256 - 1), by=owner.account)

    assert await refusal(owner, at_desk(owner, "fakeLogs"), **trust) == "output_too_low"
    assert (
        await refusal(owner, at_desk(owner, "takeMore", world.tokens["DAI"]), **trust) == "unexpected_change"
    )
    receipt = await settle(owner.wallet(**trust), at_desk(owner, "trade"))
    assert (receipt.status, receipt.plan.via, receipt.plan.decoded) == ("confirmed", "desk", False)
    assert world.allowance(owner.address, "USDC", world.desk) == 0  # It was cut to the amount first.


async def test_a_trusted_target_must_be_the_intents_dex(v3_owner):
    owner, offer = v3_owner, at_desk(v3_owner, "trade")

    def asking_for(dex):
        intent = owner.swap_intent("50", "USDC", "WETH", dex=dex)
        return deliver(intent, amount_out=offer.quote.amount_out, tx=offer.response.tx)

    trust = {"trusted": {"desk": owner.world.desk}}
    assert await refusal(owner, asking_for("uniswap"), **trust) == "unknown_target"
    assert (await owner.wallet(**trust).check(asking_for("desk"))).ok


@pytest.mark.parametrize(
    ("block_time_s", "left_s", "approved", "ok"),
    [
        (12, 36, False, False),
        (0, 36, False, False),
        (0, 50, False, False),
        (60, 120, False, False),
        (12, 120, False, True),
        (2, 50, False, True),
        (12, 50, True, True),
    ],
)
async def test_a_deadline_leaves_time_for_the_approval(v3_owner, block_time_s, left_s, approved, ok):
    owner, honest = v3_owner, await v3_owner.swap()
    if approved:
        owner.world.send(
            owner.world.tokens["USDC"], APPROVE.encode(owner.router_address, 10**9), by=owner.account
        )
    owner.world.mine()
    hasty = altered(honest, data=calldata(owner, honest, deadline=owner.world.now() + left_s))
    verdict = await owner.wallet(block_time_s=block_time_s).check(hasty)
    assert [reason.code for reason in verdict.reasons] == ([] if ok else ["bad_deadline"])


async def test_a_token_that_rounds_is_sent_only_where_the_owner_says_so(v3_owner):
    owner, strict, lenient = v3_owner, v3_owner.with_shares(0), v3_owner.with_shares(2)
    code = await refusal(owner, owner.transfer("10", strict["tokens"][-1]), **strict)
    assert code in ("unexpected_change", "output_too_low")

    token = lenient["tokens"][-1]
    receipt = await settle(owner.wallet(**lenient), owner.transfer("10", token))
    assert (receipt.status, receipt.plan.least_out, receipt.plan.warnings) == ("confirmed", 10**7 - 2, ())
    assert 10**7 - 2 <= owner.world.read(BALANCE_OF, token.address, owner.friend) < 10**7
    assert "rounding" not in strict["tokens"][-1].model_dump_json()


async def test_rounding_does_not_excuse_a_fee(v3_owner):
    v3_owner.world.fund(v3_owner.address, FEE=10)
    tokens = [token.model_copy(update={"rounding": 2}) for token in v3_owner.world.chain.tokens]
    assert await refusal(v3_owner, v3_owner.transfer("10", "FEE"), tokens=tokens) == "output_too_low"


async def test_the_owner_can_add_a_decoder(owner):
    class Desk:
        kind = "desk"

        def decode(self, call, chain):
            sold, amount, bought, out = Function("trade", *TRADE).decode(call.data)
            return Swap(token_in=sold, amount_in=amount, token_out=bought, min_out=out, recipient=call.sender)

    routers = {"routers": {"otc": {"kind": "desk", "address": owner.world.desk}}}
    assert await refusal(owner, at_desk(owner, "trade"), **routers) == "undecodable"
    assert await refusal(owner, at_desk(owner, "twoFaced"), decoders=[Desk()], **routers) == "undecodable"
    receipt = await settle(owner.wallet(decoders=[Desk()], **routers), at_desk(owner, "trade"))
    assert (receipt.received, receipt.plan.via, receipt.plan.decoded) == (25 * 10**15, "otc", True)


async def test_a_token_or_router_without_code_is_refused(owner):
    tokens = {"USDC": {"address": new_address(), "decimals": 6}}
    transfer = owner.transfer()
    intent = transfer.intent.model_copy(
        update={"data": transfer.intent.data.model_copy(update={"token": tokens["USDC"]["address"]})}
    )
    delivery = deliver(intent, tx=transfer.response.tx.to_dict() | {"to": tokens["USDC"]["address"]})
    policy = owner.policy(limits={"USDC": Limit(per_day=100), "ETH": Limit(per_day=1)}, price_floors={})
    assert await refusal(owner, delivery, tokens=tokens, policy=policy) == "no_code"

    routers = {"gone": {"kind": owner.router, "address": new_address()}}
    swap = altered(await owner.swap(), to=routers["gone"]["address"])
    assert await refusal(owner, swap, routers=routers) == "no_code"


async def test_a_node_on_another_chain_is_refused(owner):
    owner.user = owner.user.model_copy(update={"chain": "eip155:1"})
    assert await refusal(owner, owner.transfer(), id="eip155:1") == "wrong_chain"


@pytest.mark.parametrize(
    "error",
    [{"code": -32601, "message": "Method not found"}, {"code": -32600, "message": "Unsupported method"}],
)
async def test_a_node_that_cannot_simulate_says_so(v3_owner, error):
    def rewrite(call, reply):
        return {"id": call["id"], "error": error} if call["method"] == "eth_simulateV1" else None

    with FaultyProxy(v3_owner.world.url, rewrite=rewrite) as proxy:
        assert await refusal(v3_owner, v3_owner.transfer(), rpc=proxy.url) == "simulation_unsupported"
        (problem,) = await v3_owner.wallet(rpc=proxy.url).account("evm").driver.diagnose()
    assert "eth_simulateV1" in problem


async def test_a_check_takes_one_round_trip(trader):
    delivery = await trader.swap()
    with FaultyProxy(trader.world.url) as proxy:
        assert (await trader.wallet(rpc=proxy.url).check(delivery)).ok
    assert [step.when for step in proxy.steps] == ["before", "after"]


async def test_the_owners_limits_hold_whatever_the_model_passes(trader):
    reckless = await trader.swap(min_amount_out=1, slippage=99)
    assert await refusal(trader, reckless) == "slippage_too_high"

    # Nor does a quote that is itself a pittance get under the owner's floor.
    intent = trader.swap_intent("50", "USDC", "WETH", min_amount_out=1)
    pittance = altered(reckless, data=calldata(trader, reckless, min_out=1000))
    delivery = deliver(intent, amount_out=1000, tx=pittance.response.tx)
    policy = trader.policy(price_floors={"USDC/WETH": "0.0004"})
    assert await refusal(trader, delivery, policy=policy) == "below_price_floor"


@pytest.mark.parametrize(("amount", "sold", "bought"), [("50", "USDC", "ETH"), ("0.1", "ETH", "USDC")])
async def test_a_floor_from_a_pools_average_is_not_moved_by_a_sudden_trade(v3_owner, amount, sold, bought):
    owner, world = v3_owner, v3_owner.world
    pool = world.v3_pool("USDC", 500)

    def floor(pool, window_s=600):
        return owner.policy(price_floors={f"{sold}/{bought}": {"pool": pool, "window_s": window_s}})

    with world.undone():
        world.send(pool, Function("increaseObservationCardinalityNext", "uint16").encode(4))
        world.advance_time(700)
        honest = await owner.swap(amount, sold, bought)
        assert (await owner.wallet(policy=floor(pool)).check(honest)).ok
        for policy in (floor(pool, 10**6), floor(world.v3_pool("DAI", 3000)), floor(new_address())):
            assert await refusal(owner, honest, policy=policy) == "no_price_floor"

        world.fund(owner.address, ETH=200, USDC=400_000)
        for _ in range(2):  # Once for each pool of the pair.
            _, tx = await owner.offer(owner.swap_intent(str(int(float(amount) * 1000)), sold, bought))
            world.send(world.tokens["USDC"], APPROVE.encode(tx["to"], 2**255), by=owner.account)
            world.send(tx["to"], unhex(tx["data"]), int(tx["value"]), by=owner.account)
        moved = await owner.swap(amount, sold, bought)
        assert await refusal(owner, moved, policy=floor(pool)) == "below_price_floor"


async def test_the_network_fee_has_a_cap(owner):
    delivery, cap = await owner.swap(), 2 * 10**16
    owner.world.set_base_fee(100 * GWEI)
    assert await refusal(owner, delivery) == "network_fee_too_high"

    # Below the cap, but not twice below: the wallet offers what the cap leaves.
    owner.world.set_base_fee(30 * GWEI)
    receipt = await settle(owner.wallet(), delivery)
    assert roles(receipt) == [("approve", "confirmed"), ("action", "confirmed")]
    assert sum(t.max_fee for t in receipt.transactions) <= receipt.plan.network_fee <= cap


async def test_diagnose_names_each_wrong_setting(owner):
    assert await owner.wallet().account("evm").driver.diagnose() == []
    tokens = [token.model_copy(update={"decimals": 18}) for token in owner.world.chain.tokens[:2]]
    routers = {"gone": {"kind": "curve", "address": THIEF}}
    wallet = owner.wallet(tokens=tokens, routers=routers, policy=owner.policy(limits={}, price_floors={}))
    assert await wallet.account("evm").driver.diagnose() == [
        f"the router gone has no code at {THIEF}; mend its address",
        "USDC has 6 decimals, not 18; mend `decimals`",
        "no decoder reads gone's kind, curve; mend `kind`, or pass a decoder",
    ]
