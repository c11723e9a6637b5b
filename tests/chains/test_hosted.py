"""Whole payments on both chains, with the wallet and the agents behind the habits of hosted nodes."""

import tomllib
from contextlib import AsyncExitStack

import pytest
import tomlkit

from remit import Desk
from remit.actions import send_intent, swap_intent
from remit.agents.evm_transfer import evm_transfer_agent
from remit.agents.market_maker import market_maker_agent
from remit.agents.solana_transfer import solana_transfer_agent
from remit.agents.uniswap import uniswap_agent
from remit.chains import rpc
from remit.chains.evm import EvmKey
from remit.chains.solana import SolanaKey
from remit.hub import Hub
from tests.support.faults import FaultyProxy, HostedNode
from tests.support.servers import free_port


async def approve(verdict):
    return verdict.approval("a test")


@pytest.mark.parametrize(
    ("name", "bought", "limit", "refusal", "failover"),
    [
        ("evm", "WETH", 10, "one error", False),
        ("evm", "WETH", 3, "each id", True),
        ("solana", "GOLD", 0, "paid plans", False),
        ("solana", "GOLD", 3, "truncated", True),
    ],
)
async def test_a_swap_and_a_send_are_each_paid_once(
    remit_devnet, monkeypatch, name, bought, limit, refusal, failover
):
    monkeypatch.setattr(rpc, "_FIRST_PAUSE_S", 0.005)
    net, owner = getattr(remit_devnet, name), getattr(remit_devnet, f"{name}_key").address
    friend = (EvmKey if name == "evm" else SolanaKey).generate().address
    habits = HostedNode(limit, batch_limit=limit, refusal=refusal, fault_rate=0.25)
    usdc, had = net.balance(owner, "USDC"), net.balance(owner, bought)

    async with AsyncExitStack() as stack:
        urls = stack.enter_context(FaultyProxy(net.url, hosted=habits)).url
        urls = [f"http://127.0.0.1:{free_port()}", urls] if failover else urls
        chain = type(net.chain)(**dict(net.chain) | {"rpc": urls})
        hub = await stack.enter_async_context(Hub(quote_window_s=60, drain_s=0))
        if name == "evm":
            agents = uniswap_agent(chain, next(iter(chain.routers))), evm_transfer_agent(chain)
        else:
            agents = market_maker_agent(chain, net.maker, net.prices), solana_transfer_agent(chain)
        for agent in agents:
            await stack.enter_async_context(agent.connected(hub.url))
        settings = tomllib.loads(remit_devnet.config_path.read_text())
        settings |= {"hub": hub.url, "default_chain": name}
        settings["chains"][name]["rpc"] = urls
        remit_devnet.config_path.write_text(tomlkit.dumps(settings))
        desk = await stack.enter_async_context(Desk.from_config(remit_devnet.config_path))

        swap = await desk.run(swap_intent(desk.wallet, "50", "USDC", bought, chain=name))
        send = await desk.run(send_intent(desk.wallet, "7", "USDC", friend, chain=name), confirm=approve)

    assert (swap.status, send.status) == ("confirmed", "confirmed"), (swap.problem, send.problem)
    assert (net.balance(owner, "USDC"), net.balance(friend, "USDC")) == (usdc - 57 * 10**6, 7 * 10**6)
    assert net.balance(owner, bought) - had == swap.receipt.received > 0
    assert habits.seen.total() > habits.seen[refusal]
