"""The transfer agent and the market maker, through a hub, to a receipt."""

import base64
import struct

import pytest
from solders.account import Account
from solders.message import from_bytes_versioned
from solders.pubkey import Pubkey

from remit.agents.market_maker import market_maker_agent
from remit.agents.solana_transfer import solana_transfer_agent
from remit.protocol import ConfigError, SwapIntent, User
from remit.sdk import IntentFailed
from tests.solana.kit import RENT, SOL, USDC, commit, serving
from tests.support.deals import deliver
from tests.support.faults import FaultyProxy


def maker(net, prices=None, **options):
    return serving(market_maker_agent(net.chain, net.maker, prices or net.prices, **options))


@pytest.mark.parametrize(("symbol", "amount"), [("SOL", SOL), ("USDC", 25 * USDC), ("NEW", 700)])
async def test_a_transfer_arrives(world, net, symbol, amount):
    net.add_token("NEW", decimals=2, token_2022=True)
    world.fund(world.user, NEW="10")
    async with serving(solana_transfer_agent(net.chain)) as client:
        delivery = await client.submit(world.transfer_intent(symbol, amount))
    receipt = await commit(world.wallet(), delivery)
    assert (receipt.status, receipt.received) == ("confirmed", amount)
    assert world.balance(world.friend, symbol) == amount
    assert receipt.fee == delivery.response.metadata.estimated_fee * SOL == 5000


async def test_an_agent_pays_the_going_priority_fee_up_to_the_cap(world, net):
    def crowded(call, reply):
        if call["method"] == "getRecentPrioritizationFees":
            if prices is None:
                return {"id": call["id"], "error": {"code": -32601, "message": "Method not found"}}
            return reply | {
                "result": [{"slot": n, "prioritizationFee": price} for n, price in enumerate(prices)]
            }
        return None

    with FaultyProxy(net.url, rewrite=crowded) as proxy:
        chain = net.chain.model_copy(update={"rpc": proxy.url, "min_unit_price": 1000})
        async with serving(solana_transfer_agent(chain)) as client:
            for prices, fee in [  # noqa: B007
                ([0, 10_000, 10**12], 6000),
                ([10**12], 2_000_000),
                ([0] * 110 + [10_000] * 20 + [50_000] * 20, 10_000),  # Most blocks held a free transaction.
                ([0] * 149 + [10**12], 5100),
                ([], 5100),
                (None, 5100),
            ]:
                receipt = await commit(world.wallet(), await client.submit(world.transfer_intent("USDC", 1)))
                assert (receipt.status, receipt.fee) == ("confirmed", fee)


@pytest.mark.parametrize(
    ("sold", "amount", "bought", "out"),
    [
        ("USDC", 50 * USDC, "GOLD", 1_994_000_000),
        ("SOL", SOL, "USDC", 149_550_000),
        ("USDC", 150 * USDC, "SOL", 997_000_000),
    ],
)
async def test_a_swap_gets_the_quote(world, net, sold, amount, bought, out):
    async with maker(net) as client:
        delivery = await client.submit(world.swap_intent(sold, amount, bought))
    before = {symbol: world.balance(world.user, symbol) for symbol in ("SOL", "USDC", "GOLD")}
    receipt = await commit(world.wallet(), delivery)
    assert (receipt.status, receipt.received, delivery.quote.amount_out) == ("confirmed", out, out)
    assert (receipt.fee, receipt.plan.rent) == (10_000, RENT if bought == "GOLD" else 0)
    before["SOL"] -= receipt.fee + receipt.plan.rent
    moved = {symbol: world.balance(world.user, symbol) - held for symbol, held in before.items()}
    assert moved == dict.fromkeys(before, 0) | {sold: -amount, bought: out}


async def test_the_maker_counts_a_transfer_fee_both_ways(world, net):
    net.add_token("FEE", decimals=6, transfer_fee_bps=100)
    net.fund(net.maker.address, FEE="1000")
    async with maker(net, {"FEE": "1", "USDC": "1"}, spread="0") as client:
        bought = await commit(
            world.wallet(), await client.submit(world.swap_intent("USDC", 100 * USDC, "FEE"))
        )
        sold = await commit(world.wallet(), await client.submit(world.swap_intent("FEE", 50 * USDC, "USDC")))
    assert (bought.received, bought.plan.least_out, sold.received) == (99 * USDC, 99 * USDC, 49_500_000)


async def test_the_same_swap_twice_is_two_swaps(world, net):
    wallet = world.wallet()
    async with maker(net) as client:
        deliveries = [await client.submit(world.swap_intent("USDC", USDC, "GOLD")) for _ in range(2)]
    for delivery in deliveries:
        await commit(wallet, delivery)
    assert world.balance(world.user, "USDC") == 998 * USDC


async def test_the_maker_declines_what_it_cannot_or_should_not_fill(world, net):
    usdc, gold = (net.chain.token(symbol).address for symbol in ("USDC", "GOLD"))
    itself = User(address=net.maker.address, chain=net.chain.id)
    async with maker(net, {"usdc": "1", "gold": "25"}) as client:
        assert await client.quotes(world.swap_intent("USDC", USDC, "GOLD"))
        for intent in (
            world.swap_intent("USDC", 10**9 * USDC, "GOLD"),
            world.swap_intent("GOLD", 2**64, "USDC"),
            world.swap_intent("GOLD", 1, "USDC"),
            world.swap_intent("SOL", SOL, "USDC"),
            world.swap_intent("USDC", USDC, "GOLD", dex="jupiter"),
            SwapIntent.of(str(world.friend), gold, USDC, user=world.who()),
            SwapIntent.of(usdc, gold, USDC, user=itself),
        ):
            assert await client.quotes(intent) == []


async def test_the_maker_pays_nothing_for_its_client(world, net):
    async with maker(net) as client:
        delivery = await client.submit(world.swap_intent("USDC", USDC, "GOLD"))
    lamports = net.balance(net.maker.address, "SOL")
    message = from_bytes_versioned(base64.b64decode(delivery.response.tx.message))
    assert message.account_keys[:2] == [world.user, Pubkey.from_string(net.maker.address)]
    assert (await commit(world.wallet(), delivery)).status == "confirmed"
    assert net.balance(net.maker.address, "SOL") == lamports


async def test_the_maker_does_not_fill_a_quote_that_the_market_has_left(world, net):
    prices = dict(net.prices)

    async def feed():
        return prices

    async with maker(net, feed) as client:
        [quote] = await client.quotes(world.swap_intent("USDC", 50 * USDC, "GOLD"))
        prices["GOLD"] = "26"
        with pytest.raises(IntentFailed, match="has moved since the quote"):
            await client.accept(quote)


@pytest.mark.parametrize(
    ("prices", "spread", "problem"),
    [
        ({"USDC": 1.5}, "0", "float"),
        ({"USDC": "0"}, "0", "above zero"),
        ({"USCD": "1"}, "0", "no token USCD"),
        ({"USDC": "1"}, "100", "below 100"),
        ({"USDC": "1"}, "-1", "negative"),
    ],
)
def test_bad_prices_are_named_at_once(net, prices, spread, problem):
    with pytest.raises(ConfigError, match=problem):
        market_maker_agent(net.chain, net.maker, prices, spread=spread)


async def test_a_mint_with_a_hook_is_declined_by_agents_and_reported_by_the_wallet(world, net):
    net.add_token("NEW", decimals=6, permanent_delegate=str(world.friend))
    world.fund(world.user, NEW="5")
    mint, hook = world.account(world.mint("NEW")), world.new_key().pubkey()
    data = mint.data[:166] + struct.pack("<HH", 14, 64) + bytes(32) + bytes(hook)
    with net.svm() as svm:
        svm.set_account(world.mint("NEW"), Account(SOL, data, mint.owner))
    async with serving(solana_transfer_agent(net.chain)) as client:
        with pytest.raises(IntentFailed, match="has a transfer hook"):
            await client.submit(world.transfer_intent("NEW", 1))
    async with maker(net, {"NEW": "1", "USDC": "1"}) as client:
        assert await client.quotes(world.swap_intent("NEW", USDC, "USDC")) == []
    # A transfer to oneself is the one kind that does not call the hook.
    tx = world.tx([world.pay(world.user, world.user, 1, "NEW")])
    verdict = await world.inspect(deliver(world.transfer_intent("NEW", 1, world.user), tx=tx))
    assert f"runs the program {hook}" in verdict.preview
