"""The ready-made agents, through a real hub."""

from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from remit.agents.evm_transfer import evm_transfer_agent
from remit.agents.uniswap import uniswap_agent
from remit.agents.uniswap_routes import Exchange
from remit.chains.rpc import Rpc, RpcError, RpcUnavailable
from remit.hub import Hub
from remit.protocol import ConfigError, SwapIntent
from remit.sdk import Client, IntentFailed
from tests.evm.owners import new_address, settle
from tests.support.faults import FaultyProxy


@asynccontextmanager
async def market(chain):
    agents = [evm_transfer_agent(chain), *(uniswap_agent(chain, name) for name in chain.routers)]
    async with AsyncExitStack() as stack:
        hub = await stack.enter_async_context(Hub(quote_window_s=30))
        for agent in agents:
            await stack.enter_async_context(agent.connected(hub.url))
        yield await stack.enter_async_context(Client(hub.url))


async def test_what_the_agents_deliver_is_confirmed(owner):
    wallet = owner.wallet()
    async with market(owner.world.chain) as client:
        swap = await client.submit(owner.swap_intent("50", "USDC", "DAI"))
        transfer = await client.submit(owner.transfer("1", "ETH").intent)

    assert swap.response.metadata.chain_id == 31337
    assert (await settle(wallet, swap)).received == swap.quote.amount_out == owner.balance("DAI")
    assert (await settle(wallet, transfer)).received == owner.world.balance(owner.friend, "ETH") == 10**18


async def test_the_agent_bids_through_the_universal_router(universal_owner):
    owner = universal_owner
    async with market(owner.world.chain) as client:
        swap = await client.submit(owner.swap_intent("50", "USDC", "DAI", dex="uniswap"))
    receipt = await settle(owner.wallet(), swap)

    assert (receipt.plan.via, receipt.received) == ("uniswap-universal", swap.quote.amount_out)


@pytest.mark.parametrize(("dex", "bids"), [(None, 2), ("Uniswap", 2), ("uniswap-v2", 1), ("uni", 0)])
async def test_an_agent_bids_only_for_its_own_dex(v3_owner, dex, bids):
    async with market(v3_owner.world.chain) as client:
        assert len(await client.quotes(v3_owner.swap_intent("50", "USDC", "WETH", dex=dex))) == bids


async def test_a_pair_without_a_pool_gets_no_bid_and_a_reason(owner):
    intent = SwapIntent.of(owner.world.tokens["USDC"], new_address(), 10**6, user=owner.user)
    async with market(owner.world.chain) as client:
        with pytest.raises(IntentFailed, match="has no route"):
            await client.submit(intent)


async def test_each_hop_takes_its_cheapest_pool(v3_owner):
    exchange = Exchange(v3_owner.world.chain, "uniswap-v3", v3_owner.rpc)
    route = await exchange.best_route(v3_owner.swap_intent("50", "USDC", "DAI"))
    assert route.fees == (500, 3000)


@pytest.mark.parametrize(
    "fault", [{"error": {"code": -32000, "message": "not on this plan"}}, {"result": None}]
)
async def test_a_fault_of_the_node_is_not_read_as_a_missing_pool(v3_owner, fault):
    def hide_the_best_pool(call, reply):
        return {"id": call["id"]} | fault if "0001f4" in str(call["params"]) else None

    with FaultyProxy(v3_owner.world.url, rewrite=hide_the_best_pool) as proxy:
        async with Rpc(proxy.url) as rpc:
            exchange = Exchange(v3_owner.world.chain, "uniswap-v3", rpc)
            with pytest.raises((RpcError, RpcUnavailable)):
                await exchange.best_route(v3_owner.swap_intent("1", "ETH", "USDC"))


async def test_two_hops_win_over_a_poor_direct_pool(v3_owner):
    world = v3_owner.world
    exchange = Exchange(world.chain, "uniswap-v3", v3_owner.rpc)
    with world.undone():
        world.add_v3_pool("DAI", 500, other="USDT", price=2)  # A USDT buys 2 DAI here, and 1 elsewhere.
        there = await exchange.best_route(v3_owner.swap_intent("5", "USDT", "DAI"))
        back = await exchange.best_route(v3_owner.swap_intent("5", "DAI", "USDT"))

    assert (len(there.fees), len(back.fees)) == (1, 2)


def test_a_router_that_the_agent_cannot_use_is_named(v3_owner):
    chain = v3_owner.chain(routers={"v3": {"kind": "uniswap-v3", "address": new_address()}})
    with pytest.raises(ConfigError, match="needs `quoter`"):
        uniswap_agent(chain, "v3")
    with pytest.raises(ConfigError, match="has no router v4; it lists v3"):
        uniswap_agent(chain, "v4")
