"""A payout on anvil that is killed, sorted, added to and run again: `python -m tests.evm.payout 1000`."""

import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomlkit

from remit.chains.evm import EvmKey
from remit.chains.evm.abi import BALANCE_OF
from tests.evm.worlds import anvil_world
from tests.support.servers import wait_until


class Payout:
    def __init__(self, world, home, seed=0):
        self.world, self.home, self.random = world, home, random.Random(seed)
        self.rows, key = [], EvmKey.generate()
        self.address = key.address
        world.fund(key.address, ETH=100, USDC=10_000_000)
        key.save(home / "key.json", "", weak=True)
        (home / "password").write_text("")
        tokens = {"USDC": {"address": world.tokens["USDC"], "decimals": 6}}
        chain = {"id": world.chain.id, "rpc": world.url, "finality": 1, "tokens": tokens}
        chain |= {"key": "key.json", "password_file": "password"}
        settings = {"hub": "embedded", "environment": False, "chains": {"evm": chain}}
        (home / "remit.toml").write_text(tomlkit.dumps(settings))

    def add(self, many):
        for _ in range(many):
            self.rows.append((f"0x{self.random.getrandbits(160):040x}", self.random.randrange(1, 1000)))

    def start(self):
        """Save the rows in a new order, and run the command on them."""
        self.random.shuffle(self.rows)
        with (self.home / "payroll.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("to", "amount", "token"), *((*row, "USDC") for row in self.rows)])
        command = [sys.executable, "-m", "remit", "send", "--csv", self.home / "payroll.csv", "--key", "k"]
        return subprocess.Popen(
            [*command, "--yes", "--json", "--home", self.home],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def sent(self):
        return int(self.world.rpc("eth_getTransactionCount", self.address, "pending"), 16)

    def kill_after(self, rows):
        with self.start() as process:
            try:
                wait_until(lambda: self.sent() >= rows or process.poll() is not None, "rows", timeout_s=900)
                assert process.poll() is None, "it ended before it could be killed"
            finally:
                process.kill()

    def finish(self):
        with self.start() as process:
            return json.loads(process.communicate()[0])

    def wrongly_paid(self):
        calls = [BALANCE_OF.eth_call(self.world.tokens["USDC"], to) for to, _ in self.rows]
        held = [int(reply, 16) for reply in self.world.batch(calls)]
        return [row for row, units in zip(self.rows, held, strict=True) if units != row[1] * 10**6]


def run(world, home, rows):
    """It is killed twice. The second run has the same rows, and the third a twentieth more."""
    payout = Payout(world, home)
    payout.add(rows)
    payout.kill_after(rows // 4)
    payout.kill_after(rows // 2)
    payout.add(rows // 20)
    result = payout.finish()
    assert (result["status"], payout.wrongly_paid()) == ("confirmed", []), result["outcome"]
    assert payout.sent() == len(payout.rows) == len({step["transaction"] for step in result["steps"]})
    return result["outcome"]


if __name__ == "__main__":
    with anvil_world() as anvil, tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        print(run(anvil, Path(folder), int(sys.argv[1])), f"Each once, in {time.monotonic() - began:.0f} s.")
