"""How a hub holds up with many agents, many intents and a large database.

    python benchmarks/hub_scale.py [agents] [memory] [history] [--scale 0.1]

Each part starts a real `remit hub` on SQLite, and prints one JSON line. The agents and the client
share this process. `history` needs about 9 GB of disk under TMPDIR.
"""

import argparse
import asyncio
import json
import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from uuid import uuid4

import psutil
import uvloop

from remit import Agent, Client, Intent, Quote


class RunningHub:
    def __init__(self, url, pid):
        self.url, self.process = url, psutil.Process(pid)

    def memory_mb(self):
        return round(self.process.memory_info().rss / 1e6, 1)

    def cpu_s(self):
        return sum(self.process.cpu_times()[:2])


@asynccontextmanager
async def hub_on(database):
    command = [sys.executable, "-m", "remit", "hub", "--database", database, "--port", "0", "--json"]
    command += ["--quote-window", "60"]  # So that a pause on a shared machine does not end a long run.
    process = await asyncio.create_subprocess_exec(
        *command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    try:
        yield RunningHub(json.loads(await process.stdout.readline())["hub"], process.pid)
    finally:
        process.terminate()
        await process.wait()


def echo_agent(number, capability):
    agent = Agent(name=f"echo-{number}", capabilities=[capability])

    @agent.on("intent-quote")
    async def quote(intent):
        return Quote(intent_id=intent.id, agent_fee=f"0.{number + 1:05}", dev_fee="0")

    @agent.on("execute")
    async def execute(job):
        return job.text(job.intent.data["word"])

    return agent


@asynccontextmanager
async def market(database, agents=3):
    """A hub, a client, and agents in groups of three that share a capability."""
    async with hub_on(database) as hub, AsyncExitStack() as stack:
        for number in range(agents):
            await stack.enter_async_context(echo_agent(number, f"ECHO{number // 3}").connected(hub.url))
        yield hub, await stack.enter_async_context(Client(hub.url))


async def rounds(client, count, *, at_once, groups=1):
    """Run checked rounds, and return how long each took in milliseconds."""
    numbers, took_ms = iter(range(count)), []

    async def work():
        for number in numbers:
            began = time.perf_counter()
            delivery = await client.submit(Intent.custom(f"ECHO{number % groups}", {"word": str(number)}))
            took_ms.append(1000 * (time.perf_counter() - began))
            assert delivery.response.content == str(number)

    await asyncio.gather(*(work() for _ in range(at_once)))
    return took_ms


async def agents(folder, scale):
    count = int(2000 * scale)
    async with market(folder / "hub.db", count) as (hub, client):
        await rounds(client, count, at_once=32, groups=count // 3)
        assert len(await client.agents()) == count
        return {"agents": count, "hub_mb": hub.memory_mb()}


async def memory(folder, scale):
    step, samples = int(10_000 * scale), {}
    async with market(folder / "hub.db") as (hub, client):
        for number in range(1, 11):
            await rounds(client, step, at_once=32)
            samples[number * step] = hub.memory_mb()
            print(f"{number * step} intents: {samples[number * step]} MB", file=sys.stderr)
    return {"hub_mb_after_intents": samples}


def fill(database, total):
    """Copy the stored jobs under new random ids, until there are `total`."""
    columns = "owner, signed_at, version, state, code, agent_id, created_at, updated_at, due_at, record"
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.create_function("uuid", 0, lambda: str(uuid4()))
        while (missing := total - db.execute("SELECT count(*) FROM hub_jobs").fetchone()[0]) > 0:
            copy = f"INSERT INTO hub_jobs (id, {columns}) SELECT uuid(), {columns} FROM hub_jobs LIMIT ?"
            db.execute(copy, [min(missing, 50_000)])


async def history(folder, scale):
    """The two sizes take turns, so that a busy machine slows both alike."""
    sizes, turns, each = (1000, int(1_000_000 * scale)), 10, 100
    took_ms, cpu_s = {size: [] for size in sizes}, dict.fromkeys(sizes, 0)
    async with AsyncExitStack() as stack:
        markets = {}
        for size in sizes:
            async with market(folder / f"{size}.db") as (_, client):
                await rounds(client, 500, at_once=32)
            await asyncio.to_thread(fill, folder / f"{size}.db", size)
        for size in sizes:
            markets[size] = await stack.enter_async_context(market(folder / f"{size}.db"))
            await rounds(markets[size][1], 20, at_once=1)
        for _ in range(turns):
            for size, (hub, client) in markets.items():
                before = hub.cpu_s()
                took_ms[size] += await rounds(client, each, at_once=1)
                cpu_s[size] += hub.cpu_s() - before
    return {
        "median_round_ms": {size: round(statistics.median(took_ms[size]), 2) for size in sizes},
        "hub_cpu_ms_per_round": {size: round(1000 * cpu_s[size] / (turns * each), 2) for size in sizes},
    }


def main():
    parts = {part.__name__: part for part in (agents, memory, history)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--scale", type=float, default=1, help="shrink every size, for a quick look")
    options = parser.parse_args()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(8192, hard), hard))
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory(prefix="remit-hub-scale-") as folder:
            print(
                json.dumps({"part": name} | uvloop.run(parts[name](Path(folder), options.scale))), flush=True
            )


if __name__ == "__main__":
    main()
