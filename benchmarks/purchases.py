"""Paid calls by x402 through the whole path: the price, the checks, the commit, the content and the chain."""

from contextlib import asynccontextmanager

from benchmarks.driver import python_for
from benchmarks.node import PAYER
from benchmarks.shop import open_shop
from benchmarks.transfers import open_desk
from benchmarks.worker import expect, main, versions


@asynccontextmanager
async def workload(folder, python=None):
    """One paid call. python=PATH runs the seller there, instead of in the peer's environment."""
    async with (
        open_shop(PAYER, python or python_for("x402")) as shop,
        open_desk(folder / "home", shop.node, []) as desk,
    ):

        async def call():
            url, content = shop.next_order()
            run = await desk.fetch(url, max="1")
            expect((run.status, run.body), ("confirmed", content), run.outcome)

        yield {"call": call}, versions("remit")


if __name__ == "__main__":
    main(workload)
