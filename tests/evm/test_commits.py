"""What happens after signing: nonces, blocks that come late or go away, and fees."""

import asyncio
import time

import pytest

from remit.chains.evm import EvmKey
from remit.chains.evm.abi import APPROVE, unhex
from remit.chains.evm.fees import GAS_PRICE_ORACLE, NODE_INTERFACE
from remit.chains.evm.key import CURVE_ORDER
from remit.protocol import RemitError, SwapIntent, User
from remit.wallet import Limit, Refused
from tests.evm.owners import roles, settle
from tests.evm.worlds import GWEI
from tests.support.faults import FaultyProxy

USDC = 10**6
APPROVED, ACTION, REVOKED = ("approve", "confirmed"), ("action", "confirmed"), ("revoke", "confirmed")


def paid(owner):
    return owner.world.balance(owner.friend, "USDC") // USDC


def answering(method, change):
    """A proxy's `rewrite` that changes the results of one method."""

    def rewrite(call, reply):
        if call["method"] == method:
            return {"id": call["id"]} | change(reply.get("result"))
        return None

    return rewrite


async def spoil_price(owner):
    """A transaction by the operator that moves USDC against its sellers by 4%. Returns what sends it."""
    world = owner.world
    world.fund(world.operator.address, USDC=40_000)
    world.send(world.tokens["USDC"], APPROVE.encode(owner.router_address, 40_000 * USDC))
    user = User(address=world.operator.address, chain=owner.user.chain)
    _, tx = await owner.offer(
        SwapIntent.of(world.tokens["USDC"], world.tokens["WETH"], 40_000 * USDC, user=user)
    )
    return lambda: world.submit(tx["to"], unhex(tx["data"]), maxPriorityFeePerGas=20 * GWEI)


async def mine_until_final(owner, wallet, receipt):
    for _ in range(10):
        owner.world.mine()
        if (receipt := await wallet.refresh(receipt)).status != "pending":
            break
    return receipt


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_dropped_broadcast_is_pending_and_only_the_same_bytes_go_again(owner, when):
    sent = []

    def record(call, reply):
        sent.extend(call["params"] if call["method"] == "eth_sendRawTransaction" else ())

    with FaultyProxy(owner.world.url, rewrite=record) as proxy:
        wallet = owner.wallet(rpc=proxy.url)
        proxy.drop("eth_sendRawTransaction", when)
        receipt = await wallet.commit(owner.transfer())
        assert receipt.status == "pending" and "sent again" in receipt.detail
        receipt = await wallet.wait(receipt)

    assert (roles(receipt), paid(owner)) == ([ACTION], 60)
    assert sent == ([receipt.transactions[0].raw] if when == "before" else [])


async def test_already_known_is_no_failure(owner):
    with FaultyProxy(
        owner.world.url, rewrite=answering("eth_getTransactionByHash", lambda _: {"result": None})
    ) as proxy:
        wallet = owner.wallet(rpc=proxy.url)
        owner.world.pause()
        receipt = await wallet.refresh(await wallet.commit(owner.transfer()))
        assert sum(step.methods == ("eth_sendRawTransaction",) for step in proxy.steps) == 4
        assert (receipt.status, receipt.detail) == ("pending", "waiting for a block")
        receipt = await mine_until_final(owner, wallet, receipt)
    assert (roles(receipt), paid(owner)) == ([ACTION], 60)


async def test_a_receipt_that_comes_late_and_without_logs_still_confirms(owner):
    def without_logs(receipt):
        return {"result": receipt and receipt | {"logs": []}}

    with FaultyProxy(owner.world.url, rewrite=answering("eth_getTransactionReceipt", without_logs)) as proxy:
        wallet, delivery = owner.wallet(rpc=proxy.url), owner.transfer()
        owner.world.pause()
        assert (await wallet.wait(await wallet.commit(delivery), timeout_s=0.1)).status == "pending"
        owner.world.resume()
        receipt = await settle(wallet, delivery)
    assert (roles(receipt), receipt.received, paid(owner)) == ([ACTION], None, 60)


async def test_a_node_that_has_lost_the_receipt_is_not_believed(owner):
    with FaultyProxy(
        owner.world.url, rewrite=answering("eth_getTransactionReceipt", lambda _: {"result": None})
    ) as proxy:
        wallet = owner.wallet(rpc=proxy.url)
        receipt = await wallet.commit(owner.transfer())
        owner.world.mined(receipt.transactions[0].hash)
        owner.world.mine(11)
        receipt = await wallet.refresh(receipt)
        assert receipt.status == "pending" and "not yet certain" in receipt.detail
        proxy.rewrite = None
        assert (await wallet.refresh(receipt)).status == "confirmed"


async def test_a_node_that_counts_a_nonce_as_spent_too_early_is_not_believed(owner):
    with FaultyProxy(owner.world.url) as proxy:
        wallet = owner.wallet(rpc=proxy.url)
        owner.world.send(owner.friend)
        head = owner.world.rpc("eth_blockNumber")
        owner.world.pause()
        receipt = await wallet.commit(owner.transfer())

        def ahead(call, reply):
            early = call["method"] == "eth_getTransactionCount" and call["params"][1] in ("latest", head)
            return reply | {"result": "0x1"} if early else None

        proxy.rewrite = ahead
        assert (await wallet.refresh(receipt)).status == "pending"


async def test_a_receipt_from_an_abandoned_block_is_not_believed(owner):
    def stale(receipt):
        return {"result": receipt and receipt | {"blockHash": "0x" + "11" * 32}}

    with FaultyProxy(owner.world.url, rewrite=answering("eth_getTransactionReceipt", stale)) as proxy:
        wallet = owner.wallet(rpc=proxy.url)
        receipt = await wallet.commit(owner.transfer())
        owner.world.mined(receipt.transactions[0].hash)
        assert (await wallet.refresh(receipt)).status == "pending"


async def test_a_landed_swap_is_committed_again_after_its_quote_expired(owner, monkeypatch):
    delivery = await owner.swap()
    receipt = await settle(owner.wallet(), delivery)
    monkeypatch.setattr(time, "time", lambda: delivery.quote.expires_at + 1)

    assert (await owner.wallet().check(delivery)).reasons[0].code == "quote_expired"
    assert await owner.wallet().commit(delivery) == receipt
    assert owner.balance("USDC") == 950 * USDC


async def hanging(owner, wallet, delivery):
    """Commit, and let the base fee leap before the transaction is mined."""
    owner.world.pause()
    receipt = await wallet.commit(delivery)
    owner.world.set_base_fee(20 * GWEI)
    owner.world.mine()
    receipt = await wallet.refresh(receipt)
    assert (receipt.status, receipt.transactions[-1].block) == ("pending", None)
    return receipt


async def test_an_underpriced_transaction_is_sped_up_on_its_nonce(owner):
    wallet = owner.wallet()
    receipt = await hanging(owner, wallet, owner.transfer())
    with pytest.raises(Refused, match="above max_network_fee"):
        await owner.wallet(max_network_fee="0.001").speed_up(receipt)
    receipt = await mine_until_final(owner, wallet, await wallet.speed_up(receipt))

    assert (roles(receipt), paid(owner)) == ([("action", "replaced"), ACTION], 60)
    assert [t.nonce for t in receipt.transactions] == [0, 0]
    assert receipt.fee == 10 * 10**18 - owner.balance("ETH") <= receipt.plan.network_fee


async def test_a_swap_whose_approval_was_sped_up_waits_for_gas_that_it_may_pay(owner):
    wallet = owner.wallet()
    receipt = await wallet.speed_up(await hanging(owner, wallet, await owner.swap()))
    owner.world.mine()
    owner.world.set_base_fee(200 * GWEI)
    receipt = await wallet.refresh(receipt)
    assert receipt.detail.startswith("waiting for cheaper gas")

    owner.world.set_base_fee(GWEI)
    receipt = await mine_until_final(owner, wallet, await wallet.refresh(receipt))
    assert roles(receipt) == [("approve", "replaced"), APPROVED, ACTION]


async def test_an_underpriced_transaction_is_cancelled_on_its_nonce(owner):
    wallet = owner.wallet()
    receipt = await wallet.cancel(await hanging(owner, wallet, owner.transfer()))
    receipt = await mine_until_final(owner, wallet, receipt)

    assert (receipt.status, paid(owner)) == ("cancelled", 0)
    assert roles(receipt) == [("action", "cancelled"), ("cancel", "confirmed")]
    assert (await wallet.budget("evm"))["USDC"] == 10**9 * USDC


@pytest.mark.parametrize("kind", ["transfer", "swap"])
async def test_a_cancel_can_lose_its_race(owner, kind):
    with FaultyProxy(owner.world.url) as proxy:
        wallet = owner.wallet(rpc=proxy.url)
        owner.world.pause()
        receipt = await wallet.commit(owner.transfer() if kind == "transfer" else await owner.swap())
        proxy.drop("eth_sendRawTransaction", "before")
        receipt = await mine_until_final(owner, wallet, await wallet.cancel(receipt))

    if kind == "transfer":
        assert (receipt.status, roles(receipt)) == ("confirmed", [ACTION, ("cancel", "replaced")])
    else:
        assert (receipt.status, roles(receipt)) == ("cancelled", [APPROVED, ("cancel", "replaced"), REVOKED])
        assert (owner.balance("USDC"), owner.allowance("USDC")) == (1000 * USDC, 0)


async def test_a_mined_transaction_can_be_neither_sped_up_nor_cancelled(owner):
    wallet = owner.wallet(finality=5)
    receipt = await wallet.commit(owner.transfer())
    owner.world.mined(receipt.transactions[0].hash)
    for attempt, code in ((wallet.speed_up, "nothing_to_speed_up"), (wallet.cancel, "cannot_cancel")):
        with pytest.raises(RemitError) as error:
            await attempt(receipt)
        assert error.value.code == code


async def test_a_swap_that_is_reorganised_away_is_pending_again_and_sent_again(owner):
    wallet, world = owner.wallet(finality=4), owner.world
    delivery = await owner.swap()
    world.pause()
    receipt = await wallet.commit(delivery)
    for _ in range(2):  # The swap follows its approval at once, not after the approval's finality.
        world.mine()
        receipt = await wallet.refresh(receipt)
    assert receipt.status == "pending" and receipt.received and all(t.block for t in receipt.transactions)
    signed = [t.raw for t in receipt.transactions]

    world.reorganise(2)
    receipt = await wallet.refresh(receipt)
    assert (receipt.status, receipt.received, owner.balance("WETH")) == ("pending", None, 0)
    assert [t.block for t in receipt.transactions] == [None, None]

    receipt = await mine_until_final(owner, wallet, receipt)
    assert (receipt.status, [t.raw for t in receipt.transactions]) == ("confirmed", signed)
    assert int(world.rpc("eth_blockNumber"), 16) == receipt.transactions[-1].block + 3
    assert owner.balance("USDC") == 950 * USDC


@pytest.mark.parametrize("tag", ["safe", "finalized"])
async def test_a_payment_is_final_once_the_nodes_tag_reaches_its_block(owner, tag):
    wallet, world = owner.wallet(finality=tag), owner.world
    receipt = await wallet.commit(owner.transfer())
    block = int(world.mined(receipt.transactions[0].hash)["blockNumber"], 16)
    assert "waiting for finality" in (await wallet.refresh(receipt)).detail
    while int(world.rpc("eth_getBlockByNumber", tag, False)["number"], 16) < block:
        world.mine(2)
    assert (await wallet.refresh(receipt)).status == "confirmed"


async def test_a_payment_whose_nonce_is_taken_from_outside_the_wallet_is_replaced(owner):
    wallet, world = owner.wallet(finality=3), owner.world
    world.pause()
    receipt = await wallet.commit(owner.transfer())
    world.submit(owner.address, by=owner.account, nonce=0, maxPriorityFeePerGas=20 * GWEI)
    world.mine()
    assert (await wallet.refresh(receipt)).status == "pending"
    world.mine(12)
    receipt = await wallet.refresh(receipt)
    assert (receipt.status, receipt.fee, paid(owner)) == ("replaced", 0, 0)


async def test_unmined_commits_get_their_own_nonces_and_hold_back_their_funds(owner):
    wallets = owner.wallet(), owner.wallet()
    owner.world.pause()
    receipts = await asyncio.gather(*(wallet.commit(owner.transfer()) for wallet in wallets))
    assert sorted(receipt.transactions[0].nonce for receipt in receipts) == [0, 1]

    with pytest.raises(Refused, match="880 USDC to spare"):
        await wallets[0].commit(owner.transfer("900"))
    owner.world.resume()
    assert [(await wallets[0].wait(receipt)).status for receipt in receipts] == ["confirmed"] * 2
    assert paid(owner) == 120


async def test_swaps_of_one_token_take_turns_at_its_allowance(owner):
    wallet, world = owner.wallet(finality=2), owner.world
    deliveries = [await owner.swap(amount) for amount in ("50", "20", "30")]
    world.pause()
    first = await wallet.commit(deliveries[0])
    world.mine()
    # These two see the first one's allowance, and must not count on it.
    second, third = [await wallet.commit(delivery) for delivery in deliveries[1:]]
    assert (second.status, second.transactions) == ("pending", ())
    assert (await wallet.cancel(third)).status == "cancelled"

    second = await mine_until_final(owner, wallet, second)
    assert roles(await wallet.refresh(first)) == roles(second) == [APPROVED, ACTION]
    assert (owner.balance("USDC"), owner.allowance("USDC")) == (930 * USDC, 0)


async def test_only_one_of_two_spends_at_once_fits_a_budget(owner):
    policy = owner.policy(limits={"USDC": Limit(per_day="100"), "ETH": Limit(per_day="1")})
    wallets = [owner.wallet(policy=policy) for _ in range(2)]
    owner.world.pause()
    results = await asyncio.gather(*(w.commit(owner.transfer()) for w in wallets), return_exceptions=True)
    assert [result.code for result in results if isinstance(result, Refused)] == ["over_daily_limit"]

    await owner.close()
    restarted = owner.wallet(policy=policy)
    with pytest.raises(Refused, match="40 USDC left"):
        await restarted.commit(owner.transfer())
    owner.world.mine()
    assert ([receipt.status for receipt in await restarted.settle()], paid(owner)) == (["confirmed"], 60)


@pytest.mark.parametrize("moment", ["before the swap is signed", "before it is mined"])
async def test_the_allowance_is_revoked_if_the_price_moves(owner, moment):
    wallet, world = owner.wallet(), owner.world
    with world.undone():
        spoil = await spoil_price(owner)
        delivery = await owner.swap()
        with FaultyProxy(world.url) as proxy:
            wallet = owner.wallet(rpc=proxy.url)
            world.pause()
            receipt = await wallet.commit(delivery)
            if moment == "before it is mined":
                world.mine()
                proxy.drop("eth_sendRawTransaction", "before")
                await wallet.refresh(receipt)
            spoil()
            receipt = await mine_until_final(owner, wallet, receipt)

        if moment == "before it is mined":
            assert (receipt.status, roles(receipt)) == (
                "reverted",
                [APPROVED, ("action", "reverted"), REVOKED],
            )
        else:
            assert (receipt.status, roles(receipt)) == ("expired", [APPROVED, REVOKED])
            assert "reverts in simulation" in receipt.detail
        assert (owner.balance("USDC"), owner.allowance("USDC")) == (1000 * USDC, 0)
        assert receipt.fee <= receipt.plan.network_fee


async def test_a_swap_is_not_signed_once_its_time_has_passed(owner, monkeypatch):
    wallet = owner.wallet()
    receipt = await wallet.commit(await owner.swap())
    monkeypatch.setattr(time, "time", lambda: receipt.sign_by)
    receipt = await wallet.wait(receipt)
    assert (receipt.status, roles(receipt), owner.allowance("USDC")) == ("expired", [APPROVED, REVOKED], 0)


@pytest.mark.parametrize("rollup", ["op-stack", "arbitrum"])
async def test_a_rollups_fee_for_data_is_reserved(v3_owner, rollup):
    """The oracle is a stand-in that answers every call with one number."""
    owner, world = v3_owner, v3_owner.world
    oracle, answer = (GAS_PRICE_ORACLE, 10**15) if rollup == "op-stack" else (NODE_INTERFACE, 50_000)
    (problem,) = await owner.wallet(rollup=rollup).account("evm").driver.diagnose()
    assert "mend `rollup`" in problem

    def with_l1_fee(receipt):
        return {"result": receipt and receipt | ({"l1Fee": hex(answer)} if rollup == "op-stack" else {})}

    with (
        world.undone(),
        FaultyProxy(world.url, rewrite=answering("eth_getTransactionReceipt", with_l1_fee)) as proxy,
    ):
        world.rpc("anvil_setCode", oracle, f"0x7f{answer:064x}60005260206000f3")
        plain = await owner.wallet().check(owner.transfer("1", "ETH"))
        receipt = await settle(owner.wallet(rollup=rollup, rpc=proxy.url), owner.transfer("1", "ETH"))
        gas = int(world.rpc("eth_getTransactionByHash", receipt.transactions[0].hash)["gas"], 16)
        for_gas = 9 * 10**18 - owner.balance("ETH")

    if rollup == "op-stack":
        assert (receipt.plan.network_fee, receipt.fee) == (
            plain.plan.network_fee + 2 * answer,
            for_gas + answer,
        )
    else:
        assert (gas, receipt.plan.network_fee) == (121_000, plain.plan.network_fee // 21_000 * 121_000)


async def test_a_signer_may_return_either_s_but_not_another_keys_signature(owner):
    class Cloud:
        address, key = owner.address, EvmKey.generate()

        async def sign(self, payload):
            low = await self.key.sign(payload)
            return low[:32] + (CURVE_ORDER - int.from_bytes(low[32:64])).to_bytes(32) + bytes([low[64] ^ 1])

    wallet = owner.wallet(signer=Cloud())
    with pytest.raises(RemitError) as error:
        await wallet.commit(owner.transfer())
    assert error.value.code == "bad_signer" and not await wallet.history()

    Cloud.key = owner.key
    assert (await settle(wallet, owner.transfer())).status == "confirmed"
