"""Checking a swap on anvil with Uniswap's own bytecode, beside the bare simulation of the same bundle."""

import json
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp

from benchmarks.worker import expect, main, versions
from tests.evm.owners import Owner
from tests.evm.worlds import anvil_world
from tests.support.faults import FaultyProxy


@asynccontextmanager
async def workload(folder, router="uniswap-v2"):
    """`wallet.check` of 50 USDC for WETH, approval included. router=uniswap-v2|uniswap-v3."""
    async with AsyncExitStack() as stack:
        world = stack.enter_context(anvil_world())
        owner = Owner(world, folder, router)
        stack.push_async_callback(owner.close)
        world.fund(owner.address, ETH=10, USDC=1000)
        delivery = await owner.swap("50", "USDC", "WETH")
        changes = [-delivery.intent.data.amount, delivery.quote.amount_out]

        async def check(wallet):
            verdict = await wallet.check(delivery)
            expect((verdict.ok, list(verdict.reasons)), (True, []), "the verdict")
            expect([change.delta for change in verdict.changes], changes, "the changes")

        # A new wallet's first check goes through a proxy, which counts its requests and keeps its bundle.
        calls = []
        with FaultyProxy(world.url, rewrite=lambda call, reply: calls.append((call, reply))) as proxy:
            await check(owner.wallet(rpc=proxy.url))
        round_trips = sum(step.when == "before" for step in proxy.steps)
        ((simulation, reply),) = [pair for pair in calls if pair[0]["method"] == "eth_simulateV1"]
        body, outputs = json.dumps(simulation).encode(), outputs_of(reply)
        http = aiohttp.ClientSession(headers={"Content-Type": "application/json"})
        await stack.enter_async_context(http)

        async def simulate():
            async with http.post(world.url, data=body) as answer:
                expect(outputs_of(await answer.json()), outputs, "the simulation")

        wallet = owner.wallet()
        facts = {"counts": {"HTTP requests in a check": round_trips}} | versions("remit")
        yield {"check": lambda: check(wallet), "simulate": simulate}, facts


def outputs_of(reply):
    return [(call["status"], call["returnData"]) for call in reply["result"][0]["calls"]]


if __name__ == "__main__":
    main(workload)
