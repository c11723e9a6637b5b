"""Two replicas carry intents while a replica, an agent, NATS and PostgreSQL are each killed and restarted.

python -m tests.hub.chaos --intents 10000 --kills 12
"""

import argparse
import asyncio
import json
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

import psycopg

from remit import Client, TextIntent
from remit.hub import read_fees
from remit.protocol import Identity
from remit.sdk import HubError, IntentFailed
from tests.hub.support import HubProcess, Nats, Process, until
from tests.support.servers import Postgres

# Each execution is logged and each response is different, so that doing one twice cannot go unseen.
AGENT = """
import asyncio, logging, random, sys, uuid
from remit import Agent, Quote

url, folder, name = sys.argv[1:]
logging.disable(logging.WARNING)
agent = Agent(name=name, capabilities=["TEXT"], store=f"{folder}/{name}.db", quote_ttl_s=15)
log = open(f"{folder}/{name}.log", "a", buffering=1)

@agent.on("intent-quote")
async def quote(intent):
    return Quote(intent_id=intent.id, agent_fee=f"0.{random.randint(1, 9)}", dev_fee="0")

@agent.on("execute")
async def execute(job):
    log.write(f"{job.intent.id}\\n")
    await asyncio.sleep(random.random() / 20)
    return job.text(f"{job.intent.data.raw_intent} {uuid.uuid4()}")

asyncio.run(agent.run(url))
"""
AGENTS = 3
LANES = 16


class Load:
    """Clients that move to the other replica when theirs is down, as they would behind a load balancer."""

    def __init__(self, clients, total):
        self.clients, self.total = clients, total
        self.begun, self.harm_is_over = 0, False
        self.pairs = set()
        self.acknowledged, self.responses, self.endings = set(), {}, Counter()

    def note(self, event):
        if event.kind == "submitted":
            self.acknowledged.add(event.intent_id)

    async def lane(self, home):
        while self.begun < self.total or not self.harm_is_over:
            self.begun += 1
            intent, turn = TextIntent.of(key := str(self.begun)), home
            while not await self.submit(self.clients[turn % 2], intent, key):
                turn += 1

    async def submit(self, client, intent, key):
        try:
            delivery = await client.submit(intent, key=key, on_event=self.note)
        except IntentFailed as error:
            self.endings[error.code] += 1
        except HubError as error:
            assert error.code == "hub_unreachable", error
            await asyncio.sleep(0.1)
            return False
        else:
            assert delivery.response.content.split()[0] == key
            self.responses[intent.id] = delivery.signed_response.token
            self.endings["delivered"] += 1
            self.pairs.add((client, delivery.response.agent_id))
        return True


async def harm(load, victims, kills, rng):
    for number in range(kills):
        due = max(load.total * (number + 1) // (kills + 1), load.begun + LANES)
        await until(lambda due=due: load.begun >= due, timeout_s=600)
        victim = rng.choice(victims[number % len(victims)])
        await asyncio.to_thread(victim.kill)
        await asyncio.sleep(rng.uniform(0.2, 1.5))
        await asyncio.to_thread(victim.start)
        load.pairs.clear()
        await until(lambda: len(load.pairs) == 2 * AGENTS, timeout_s=120)  # Every route has mended.
    load.harm_is_over = True


async def judge(load, database, folder):
    def query(sql):
        with psycopg.connect(database) as connection:
            return connection.execute(sql).fetchall()

    await until(lambda: query("SELECT count(*) FROM hub_jobs WHERE due_at IS NOT NULL") == [(0,)], 120)
    jobs = {id: json.loads(record) for id, record in query("SELECT id, record FROM hub_jobs")}
    assert load.acknowledged <= jobs.keys(), "an acknowledged intent was lost"
    for id, job in jobs.items():
        standing = [attempt["response"] for attempt in job["attempts"] if "code" not in attempt]
        assert job["state"] == ("delivered" if id in load.responses else "failed"), job
        assert standing == ([load.responses[id]] if id in load.responses else []), job
    for log in folder.glob("*.log"):
        executed = log.read_text().split()
        assert len(executed) == len(set(executed)), "an agent executed a job twice"
    assert sum(record.deliveries - record.refusals for record in await read_fees(database)) == len(
        load.responses
    )
    return Counter(attempt.get("code", "delivered") for job in jobs.values() for attempt in job["attempts"])


async def run(folder, *, intents, kills, seed=0):
    with ExitStack() as programs:
        postgres, nats = programs.enter_context(Postgres()), programs.enter_context(Nats())
        database = postgres.new_database()
        hubs = [HubProcess(database, "--nats", nats.url) for _ in range(2)]
        agents = [
            programs.enter_context(
                Process(sys.executable, "-c", AGENT, hubs[n % 2].url, folder, f"agent-{n}")
            )
            for n in range(AGENTS)
        ]
        for hub in hubs:  # After the agents, which load meanwhile and wait for them.
            programs.enter_context(hub)
        options = {"identity": Identity.generate(), "store": folder / "client.db", "reconnect_s": 0.5}
        async with AsyncExitStack() as stack:
            clients = [await stack.enter_async_context(Client(hub.url, **options)) for hub in hubs]

            async def all_connected():
                return [len(await client.agents()) for client in clients] == [AGENTS] * 2

            await until(all_connected, 60)
            load, began = Load(clients, intents), time.monotonic()
            async with asyncio.TaskGroup() as group:
                group.create_task(harm(load, [hubs, agents, [nats], [postgres]], kills, random.Random(seed)))
                for turn in range(LANES):
                    group.create_task(load.lane(turn))
        took_s = round(time.monotonic() - began)
        attempts = await judge(load, database, folder)
    return {
        "intents": load.begun,
        "kills": kills,
        "seconds": took_s,
        "endings": load.endings,
        "attempts": attempts,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("--intents", 10_000), ("--kills", 12), ("--seed", 0)):
        parser.add_argument(name, type=int, default=default)
    with tempfile.TemporaryDirectory(prefix="remit-chaos-") as folder:
        print(json.dumps(asyncio.run(run(Path(folder), **vars(parser.parse_args())))))
