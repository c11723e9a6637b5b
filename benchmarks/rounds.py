"""The round: three agent processes quote, the cheapest executes, and the client gets its text."""

import itertools
import json
from contextlib import AsyncExitStack, asynccontextmanager

import uvloop

from benchmarks.worker import child, expect, main, versions
from remit import Client, TextIntent

PROCESSES = 3


@asynccontextmanager
async def workload(folder, bidders="3", stores="default"):
    """Remit's round, through a hub on disk. bidders=N. stores=default|disk is for the client and agents."""
    # The cheapest bidder is neither the first to be asked nor the last.
    prices = [*range(2, int(bidders) + 1)]
    prices.insert(1, 1)
    on_disk = {"default": False, "disk": True}[stores]
    numbers = itertools.count()

    async with AsyncExitStack() as stack:
        log = stack.enter_context((folder / "hub.log").open("w"))
        hub = child("-m", "remit", "hub", "--home", folder, "--port", 0, "--json", stderr=log)
        try:
            url = json.loads(await stack.enter_async_context(hub))["hub"]
        except RuntimeError as error:
            error.add_note((folder / "hub.log").read_text())
            raise
        for number in range(PROCESSES):
            where = ["--folder", folder] if on_disk else []
            agents = child("-m", "benchmarks.bidders", url, *prices[number::PROCESSES], *where)
            await stack.enter_async_context(agents)
        client = Client(url, store=folder / "client.db") if on_disk else Client(url)
        await stack.enter_async_context(client)
        expect(len(await client.agents()), len(prices), "the number of agents")

        async def one_round():
            text = f"job {next(numbers)}"
            delivery = await client.submit(TextIntent.of(text))
            expect(delivery.response.content, f"{text} done for 1", "the winner's answer")

        yield {"round": one_round}, versions("remit")


if __name__ == "__main__":
    main(workload, uvloop.run)
