"""A whole process that reads one account's coin and token balances from anvil, and prints them."""

import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.node import PAYER, anvil
from benchmarks.worker import expect, main, versions

WITH_WEB3 = """
import sys
from web3 import Web3

url, token, payer = sys.argv[1:]
w3 = Web3(Web3.HTTPProvider(url))
held = w3.eth.call({"to": w3.to_checksum_address(token), "data": f"0x70a08231{payer[2:]:0>64}"})
print(w3.from_wei(w3.eth.get_balance(payer), "ether"), int.from_bytes(held) // 10**6)
"""
HELD = {str(10**6), str(10**18)}


@asynccontextmanager
async def workload(folder, library="remit"):
    """`remit balances`, or a script. library=remit|web3."""
    with anvil(PAYER, []) as node:
        if library == "remit":
            from benchmarks.transfers import open_desk  # The peer's environment has no Remit.

            async with open_desk(home := folder / "home", node, []):
                command = [Path(sys.executable).with_name("remit"), "balances", "--home", home]
        else:
            command = [sys.executable, "-c", WITH_WEB3, node.url, node.token, PAYER]

        async def balances():
            printed = subprocess.check_output(command, cwd=folder, text=True)
            expect(HELD & set(printed.replace(",", "").split()), HELD, "the balances")

        yield {"balances": balances}, versions(library)


if __name__ == "__main__":
    main(workload)
