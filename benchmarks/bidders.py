"""One agent process of the round: an agent for each price."""

import argparse
import asyncio
from contextlib import AsyncExitStack
from pathlib import Path

import uvloop

from remit import Agent, Quote


def bidder(price, folder):
    options = {"store": folder / f"agent-{price}.db"} if folder else {}
    agent = Agent(name=f"agent-{price}", capabilities=["TEXT"], **options)

    @agent.on("intent-quote")
    async def quote(intent):
        return Quote(intent_id=intent.id, agent_fee=f"0.{price:05}", dev_fee="0")

    @agent.on("execute")
    async def execute(job):
        return job.text(f"{job.intent.data.raw_intent} done for {price}")

    return agent


async def serve(url, prices, folder):
    async with AsyncExitStack() as stack:
        for price in prices:
            await stack.enter_async_context(bidder(price, folder).connected(url))
        print("ready", flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("prices", type=int, nargs="+")
    parser.add_argument("--folder", type=Path, help="keep the agents' stores on disk, here")
    uvloop.run(serve(**vars(parser.parse_args())))
