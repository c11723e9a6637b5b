"""Commits a stored delivery and waits for it, in a process that a test may kill."""

import asyncio
import json
import sys
from pathlib import Path

from remit.chains.solana import SolanaChain, SolanaKey
from remit.protocol import Delivery
from remit.wallet import Policy, Wallet


async def main(folder):
    settings = json.loads((folder / "settings.json").read_text())
    chain, key = SolanaChain(**settings["chain"]), SolanaKey.load(folder / "key.json")
    async with Wallet([chain], [key], Policy(**settings["policy"]), store=folder / "wallet.db") as wallet:
        await wallet.wait(await wallet.commit(Delivery.from_json(settings["delivery"])))


asyncio.run(main(Path(sys.argv[1])))
