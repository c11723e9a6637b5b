"""The official x402 server and facilitator on a node of their own. Remit and its peer each get one."""

import sys
from contextlib import asynccontextmanager

from benchmarks.node import anvil, payees
from benchmarks.worker import child

(PAYEE,) = payees(1)


class Shop:
    def __init__(self, node, url):
        self.node, self.url = node, url

    def next_order(self):
        """A URL that has a price of its own, and the content that it sells."""
        _, units = self.node.next_payment()
        return f"{self.url}/report/{units}", f"report {units}"


@asynccontextmanager
async def open_shop(payer, python=sys.executable):
    """`python` has the x402 package."""
    with anvil(payer, [PAYEE]) as node:
        async with child("-m", "benchmarks.peers.x402_seller", node.url, node.token, python=python) as url:
            yield Shop(node, url)
