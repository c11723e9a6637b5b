"""Honest swaps and transfers, from the check to the final receipt."""

import pytest

from remit.chains.evm.abi import APPROVE
from tests.evm.owners import SYMBOLS, roles, settle

APPROVED = [("approve", "confirmed"), ("action", "confirmed")]


@pytest.mark.parametrize(
    ("amount", "sold", "bought"),
    [
        ("50", "USDC", "WETH"),
        ("50", "USDC", "DAI"),
        ("0.1", "ETH", "USDC"),
        ("50", "USDC", "ETH"),
    ],
)
async def test_a_swap_does_what_its_preview_said(trader, amount, sold, bought):
    wallet, delivery = trader.wallet(), await trader.swap(amount, sold, bought)
    spent, got = delivery.intent.data.amount, delivery.quote.amount_out
    before = await wallet.balances("evm")

    verdict = await wallet.check(delivery)
    receipt = await settle(wallet, delivery)

    assert [(c.token.symbol, c.delta) for c in verdict.changes] == [(sold, -spent), (bought, got)]
    assert verdict.plan.least_out == got * 995 // 1000
    assert [a.amount for a in verdict.plan.allowances] == ([] if sold == "ETH" else [spent])
    assert not verdict.plan.warnings
    assert (receipt.status, receipt.received, receipt.detail) == ("confirmed", got, "")
    assert roles(receipt) == (APPROVED[1:] if sold == "ETH" else APPROVED)
    assert 0 < receipt.fee <= verdict.plan.network_fee
    before[sold] -= spent
    before[bought] += got
    before["ETH"] -= receipt.fee
    assert {symbol: trader.balance(symbol) for symbol in SYMBOLS} == before
    assert trader.allowance("USDC") == 0


async def test_ether_is_wrapped_and_unwrapped_one_for_one(owner):
    wallet = owner.wallet()
    wrapped = await settle(wallet, await owner.swap("2", "ETH", "WETH"))
    unwrapped = await settle(wallet, await owner.swap("0.5", "WETH", "ETH"))

    assert (wrapped.received, unwrapped.received) == (2 * 10**18, 5 * 10**17)
    assert roles(unwrapped) == [("action", "confirmed")]
    assert owner.balance("WETH") == 15 * 10**17


@pytest.mark.parametrize("symbol", ["ETH", "USDC", "USDT"])
async def test_a_transfer_arrives(owner, symbol):
    owner.world.fund(owner.address, USDT=10)
    delivery = owner.transfer("2.5", symbol)
    receipt = await settle(owner.wallet(), delivery)

    assert roles(receipt) == [("action", "confirmed")]
    assert owner.world.balance(owner.friend, symbol) == receipt.received == delivery.intent.data.amount


async def test_a_transfer_to_oneself_changes_nothing(owner):
    verdict = await owner.wallet().check(owner.transfer(to=owner.address))
    assert verdict.ok and not verdict.changes


async def test_a_usdt_style_allowance_goes_to_zero_first(trader):
    world = trader.world
    world.fund(trader.address, USDT=100)
    world.send(world.tokens["USDT"], APPROVE.encode(trader.router_address, 3 * 10**6), by=trader.account)

    receipt = await settle(trader.wallet(), await trader.swap("10", "USDT", "WETH"))

    assert roles(receipt) == [("approve", "confirmed"), *APPROVED]
    sent = [world.rpc("eth_getTransactionByHash", t.hash)["input"] for t in receipt.transactions[:2]]
    assert [int(data[-64:], 16) for data in sent] == [0, 10 * 10**6]
    assert (trader.balance("USDT"), trader.allowance("USDT")) == (90 * 10**6, 0)


@pytest.mark.parametrize(("standing", "approvals", "left"), [(3, 1, 0), (50, 0, 0), (80, 0, 30)])
async def test_the_owners_own_allowance_is_used_if_it_is_enough(owner, standing, approvals, left):
    grant = APPROVE.encode(owner.router_address, standing * 10**6)
    owner.world.send(owner.world.tokens["USDC"], grant, by=owner.account)

    receipt = await settle(owner.wallet(), await owner.swap("50"))

    assert roles(receipt) == APPROVED[1 - approvals :]
    assert owner.allowance("USDC") == left * 10**6
