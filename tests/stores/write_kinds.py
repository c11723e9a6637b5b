"""Writes a wallet's store with each kind of payment that version 2 added, as SQL.

python -m tests.stores.write_kinds > tests/stores/kinds-v2.sql
"""

import asyncio
import sqlite3
import tempfile

from remit.actions.granted import GrantDesk
from remit.devnet import Playground
from tests.stores.write import FRIEND, KEYS

ROWS = [{"id": name, "to": FRIEND, "amount": "1", "token": "USDC"} for name in ("first", "second")]
STEPS = [
    {"do": "bridge", "amount": "10", "token": "USDC", "to": "rollup"},
    {"do": "send", "share": "50%", "of": 1, "token": "USDC", "to": FRIEND, "chain": "rollup"},
]


async def fill(playground):
    async def approve(verdict):
        return verdict.approval("owner")

    async with playground.desk() as desk:
        await desk.fetch(playground.shop.url, max="1", key="purchase")
        await desk.do(STEPS, key="plan", confirm=approve)
        await desk.send_batch(ROWS, key="batch", confirm=approve)
        await desk.send_batch(ROWS, key="waiting batch")
        await desk.wallet.control.add_grant("assistant", by="owner", per_day={"USDC": "20"})
        swap = {"amount": "3", "sell": "USDC", "buy": "WETH"}
        await GrantDesk(desk, "assistant").request("swap", swap, key="swap")
        await desk.settle()
        await desk.wallet.control.freeze(by="owner")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        playground = Playground(home)
        playground.evm_key, playground.solana_key = KEYS
        with playground:
            asyncio.run(fill(playground))
        print(*sqlite3.connect(f"{home}/devnet/wallet.db").iterdump(), sep="\n")
