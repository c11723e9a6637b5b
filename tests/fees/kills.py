"""Kills two clients and their agent, and loses their replies, while fees are paid. The chain is the judge.

    python -m tests.fees.kills FAULTS [SEED]

The seed decides at which of its steps each process fails. The system decides how they interleave.
"""

import asyncio
import itertools
import multiprocessing
import signal
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from remit import Hub
from remit.chains.evm.abi import TRANSFER_TOPIC
from remit.chains.rpc import Rpc
from remit.devnet.evm import EvmDevnet
from tests.fees import lives
from tests.fees.support import sums
from tests.hub.support import until


async def torment(world, faults, seed, rate):
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload([lives.__name__])
    roles, running, numbers = (lives.agent, lives.client, lives.client), {}, itertools.count()
    try:
        while len(world.notes("fault")) < faults:
            for place, role in enumerate(roles):
                if place not in running or not running[place].is_alive():
                    assert place not in running or running[place].exitcode in (0, -signal.SIGKILL)
                    life = (role, world, f"{seed}:{next(numbers)}", rate)
                    running[place] = forks.Process(target=lives.live, args=life)
                    await asyncio.to_thread(running[place].start)
            await asyncio.sleep(0.05)
    finally:
        for process in running.values():
            if process.pid:
                process.kill()
                process.join()


async def recover(world, requests):
    """Finish every request undisturbed. Returns what the wallet's books say was paid, in base units."""
    async with world.agent().connected(world.hub_url), world.desk() as desk:
        for number in range(requests):
            await lives.finish(desk, number)

        async def is_settled():
            await desk.settle()
            unreported = await desk.wallet.books.read(
                lambda tx: tx.one("SELECT 1 FROM wallet_payments WHERE unreported = 1")
            )
            is_collected = (await sums(world.folder / "agent.db"))[1] == "0"
            return is_collected and not (unreported or await desk.pending())

        with suppress(TimeoutError):  # What is left over then shows as unpaid.
            await until(is_settled, 40)
        fees = [run async for run in desk.export(status="confirmed") if run.kind == "fee"]
        return sum(run.receipt.order.amount for run in fees)


async def play(evm, folder, faults, seed, rate=0.03):
    evm.fund(lives.OWNER.address, ETH="10", USDC="10000")
    evm.fund(lives.GAS.address, ETH="10")
    (folder / "log").touch()
    async with Hub(drain_s=0) as hub, Rpc(evm.url) as node:
        world = lives.World(folder, evm.chain.model_dump(), hub.url)
        await torment(world, faults, seed, rate)
        requests = 1 + max((int(number) for (number,) in world.notes("asked")), default=0)
        booked = await recover(world, requests)
        topics = [TRANSFER_TOPIC, f"0x{lives.OWNER.address[2:].lower():0>64}"]
        wanted = {"fromBlock": "0x0", "address": evm.chain.token("USDC").address, "topics": topics}
        logs = await node.call("eth_getLogs", wanted)

    paid = Counter(("0x" + log["topics"][2][-40:], int(log["data"], 16)) for log in logs)
    due = {(payee, lives.FEE_UNITS + n) for payee in lives.PAYEES.values() for n in range(requests)}
    fees = sum(units * count for (payee, units), count in paid.items() if payee in lives.PAYEES.values())
    collected = Decimal((await sums(folder / "agent.db"))[0]) * 10**6
    return {
        "faults": dict(Counter(f"{role} {fault}" for role, fault, _ in world.notes("fault"))),
        "requests": requests,
        "fees paid": sum(paid[each] for each in due),
        "wrong": {
            "doubled": sum(count - 1 for count in paid.values()),
            "unpaid": len(due - paid.keys()),
            "not due": sum(payee in lives.PAYEES.values() for payee, _ in paid.keys() - due),
            "wallet's books are off by": booked - fees,
            "agent's books are off by": int(collected - fees),
        },
    }


if __name__ == "__main__":
    with EvmDevnet() as devnet, tempfile.TemporaryDirectory() as home:
        counts = asyncio.run(play(devnet, Path(home), int(sys.argv[1]), (*sys.argv[2:], "1")[0]))
    print(counts)
    sys.exit(any(counts["wrong"].values()))
