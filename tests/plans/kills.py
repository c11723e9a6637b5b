"""Kills a plan of three steps on two chains at each boundary in turn, and runs it again. The chains judge.

    python -m tests.plans.kills ["after broadcast" ...]

Each trial has a new store. The sweep of a place ends at the first count that the process never reaches.
"""

import asyncio
import itertools
import multiprocessing
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

from remit import Agent, Desk
from remit.agents.planners.rules import plan_by_rules
from remit.chains.evm import EvmKey
from remit.chains.evm.abi import TRANSFER_TOPIC
from remit.devnet import Playground
from remit.protocol import ReasoningIntent
from tests.payments.kit import rpc
from tests.plans import crashing

_WORDS = "swap 0.01 WETH for USDC, bridge it to rollup and send half of it to {}"
_SOLD = 10**16
_PATIENCE_S = 300


class Trial:
    def __init__(self, market, home, heard):
        self._market, self._home, self._heard = market, home, heard
        self._wallet, self._friend = market.evm_key.address.lower(), EvmKey.generate().address
        self._words = _WORDS.format(self._friend)
        self._began = {each: rpc(each.url, "eth_blockNumber") for each in (market.evm, market.rollup)}
        self._held = market.rollup.balance(self._wallet, "USDC")
        shutil.copytree(market.home, home, ignore=shutil.ignore_patterns("hub.db*"))

    def play(self, boundary):
        """Whether it was killed, and all that is wrong in the end."""
        was_killed = self._live(boundary) == -signal.SIGKILL
        was_planned = self._read(self._has_plan)
        asked = self._heard[self._words]
        ended = self._live(None)
        wrong = [*self._on_the_chains(), *self._read(self._in_the_books)]
        if ended != 0:
            wrong.append(f"the second run ended with {ended}")
        if (again := self._heard[self._words] - asked) != (0 if was_planned else 1):
            wrong.append(f"planners were asked {again} times more, with {'a' if was_planned else 'no'} plan")
        return was_killed, wrong

    def _live(self, boundary):
        forks = multiprocessing.get_context("forkserver")
        forks.set_forkserver_preload([crashing.__name__, rpc.__module__, Playground.__module__])
        process = forks.Process(target=crashing.carry_out, args=(self._home, self._words, boundary))
        process.start()
        process.join(_PATIENCE_S)
        process.terminate()
        process.join()
        return process.exitcode

    def _read(self, look):
        """On a copy, so that the second run finds the store as the kill left it."""

        async def read(home):
            async with Desk.from_config(home / "remit.toml") as desk:
                return await look(desk)

        with tempfile.TemporaryDirectory() as copy:
            return asyncio.run(read(shutil.copytree(self._home, Path(copy, "home"))))

    async def _has_plan(self, desk):
        plan = await desk.wallet.books.find(crashing.KEY)
        return bool(plan and plan.bundle.steps)

    def _on_the_chains(self):
        evm, rollup = self._market.evm, self._market.rollup
        sold = [units for _, units in self._transfers(evm, "WETH", sender=self._wallet)]
        bought = [units for _, units in self._transfers(evm, "USDC", recipient=self._wallet)]
        arrived = sum(bought) * 999 // 1000
        pool = evm.chain.bridges["ferry"].address.lower()
        for name, found, due in (
            ("swaps", (sold, len(bought)), ([_SOLD], 1)),
            ("deposits", self._transfers(evm, "USDC", sender=self._wallet), [(pool, sum(bought))]),
            (
                "sends",
                self._transfers(rollup, "USDC", sender=self._wallet),
                [(self._friend.lower(), arrived // 2)],
            ),
            ("what stays", rollup.balance(self._wallet, "USDC") - self._held, arrived - arrived // 2),
        ):
            if found != due:
                yield f"{name}: {found}, and not {due}"

    def _transfers(self, devnet, symbol, sender=None, recipient=None):
        topics = [TRANSFER_TOPIC, *(each and f"0x{each[2:]:0>64}" for each in (sender, recipient))]
        wanted = {"fromBlock": self._began[devnet], "address": devnet.chain.token(symbol).address}
        return [
            ("0x" + log["topics"][2][-40:], int(log["data"], 16))
            for log in rpc(devnet.url, "eth_getLogs", wanted | {"topics": topics})
            if log["blockNumber"] != self._began[devnet]
        ]

    async def _in_the_books(self, desk):
        def reserved(tx):
            tables = ("wallet_charges", "wallet_totals")
            return [
                tx.all(f"SELECT * FROM {t} WHERE scope LIKE 'reserved %' AND units != '0'") for t in tables
            ]

        run, decisions = await desk.get(crashing.KEY), await desk.wallet.control.decisions()
        checks = {
            run.outcome: [run.status, *(step.status for step in run.steps)] == ["confirmed"] * 4,
            "a reservation is left": not any(await desk.wallet.books.read(reserved)),
            "something is pending": not await desk.pending(),
            "it was not approved exactly once": [each.action for each in decisions] == ["approve"],
        }
        return [what for what, holds in checks.items() if not holds]


def sweep(folder, counts):
    """For each place, kill at the given counts. Yields each boundary, whether it came, and what is wrong."""
    heard, bystander = Counter(), Agent(name="bystander", capabilities=[ReasoningIntent.capability])

    @bystander.on("intent-quote")
    async def hear(intent):
        heard[intent.data.raw_intent] += 1

    bystander.on("execute", hear)  # It never bids.
    plan_by_rules(_WORDS.format("bob"))  # It compiles its grammar now, and not while bidding is open.
    with Playground(folder / "market", more_agents=lambda _: [bystander]) as market:
        for place in counts:
            for count in counts[place]:
                was_killed, wrong = Trial(market, folder / f"{place} {count}", heard).play((place, count))
                yield f"{place} {count}", was_killed, wrong
                if not was_killed:
                    break


def main(*places):
    kills, failed = 0, []
    with tempfile.TemporaryDirectory() as folder:
        counts = {place: itertools.count() for place in places or crashing.PLACES}
        for boundary, was_killed, wrong in sweep(Path(folder), counts):
            print(boundary, "killed" if was_killed else "never reached", *wrong, sep=": ", flush=True)
            kills += was_killed
            failed += [boundary] if wrong else []
    print(f"{kills} kills; {len(failed)} went wrong", *failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
