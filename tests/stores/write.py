"""Writes a store with every part's records, as SQL: `python -m tests.stores.write > tests/stores/v2.sql`.

Run it when a schema gains a step. A file that has been released is never written again.
"""

import asyncio
import sqlite3
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

from remit import (
    ChatAgent,
    Client,
    Desk,
    FunctionModel,
    Hub,
    Identity,
    Policy,
    Swarm,
    TextIntent,
    ToolCall,
    Wallet,
)
from remit.actions import send_intent, swap_intent
from remit.agents.balances import balance_agent
from remit.agents.evm_transfer import evm_transfer_agent
from remit.agents.market_maker import market_maker_agent
from remit.agents.uniswap import uniswap_agent
from remit.chains.evm import EvmKey
from remit.chains.solana import SolanaKey
from remit.devnet.evm import EvmDevnet
from remit.devnet.solana import SolanaDevnet

KEYS = [EvmKey(b"k" * 32), SolanaKey(b"k" * 32)]
CLIENT = Identity(b"c" * 32)
FRIEND = "0x" + "11" * 20


def support_swarm(store, paid, **options):
    """Each message is an order's id. Order `big` needs approval, and the outcome of `lost` is unknown."""

    def script(messages, tools):
        asking = messages[-1].role == "user" and not messages[-1].follow_up
        return ToolCall("refund", {"order": messages[-1].content}) if asking else "Noted."

    async def refund(params, ctx):
        paid.append(params["order"])
        if params["order"] == "lost":
            raise TimeoutError
        return "refunded"

    swarm = Swarm([ChatAgent("support", model=FunctionModel(script))], store=store, **options)
    swarm.add_commit_action(
        "refund",
        agent="support",
        execute_action=refund,
        key=lambda params, ctx: params["order"],
        needs_approval=lambda params, ctx: params["order"] == "big",
    )
    return swarm


async def fill(store, evm, solana):
    async def approve(verdict):
        return verdict.approval("owner")

    async with support_swarm(store, []) as swarm:
        for order in ("small", "big", "lost"):
            await swarm.session("customer").complete(order, message_id=order)
    evm.fund(KEYS[0].address, ETH="1", USDC="100")
    solana.fund(KEYS[1].address, SOL="1", USDC="100")
    agents = [
        uniswap_agent(evm.chain, "alpha"),
        evm_transfer_agent(evm.chain),
        market_maker_agent(solana.chain, solana.maker, solana.prices),
        balance_agent([evm.chain], store=store, identity=Identity(b"a" * 32)),
    ]
    wallet = Wallet([evm.chain, solana.chain], KEYS, Policy(), store=store)
    async with Hub(store) as hub, AsyncExitStack() as stack:
        for agent in agents:
            await stack.enter_async_context(agent.connected(hub.url))
        async with Desk(Client(hub.url, identity=CLIENT, store=store), wallet, store=store) as desk:
            await desk.client.submit(TextIntent.of("hello"), key="text")
            await desk.run(swap_intent(wallet, "50", "USDC", "WETH"), key="evm", confirm=approve)
            await desk.run(swap_intent(wallet, "50", "USDC", "GOLD"), key="solana", confirm=approve)
            await desk.run(send_intent(wallet, "1", "USDC", FRIEND), key="waiting")
            evm.pause_mining()
            await desk.run(send_intent(wallet, "2", "USDC", FRIEND), key="pending", confirm=approve, wait_s=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, EvmDevnet() as evm, SolanaDevnet() as solana:
        asyncio.run(fill(path := Path(folder, "store.db"), evm, solana))
        print(*sqlite3.connect(path).iterdump(), sep="\n")
