"""Typed bridges and reasoning, beside the free forms of those names and the first release's peers."""

import os
import subprocess
import sys

import pytest

from remit import (
    Agent,
    BridgeIntent,
    Client,
    Hub,
    Intent,
    ProtocolError,
    Quote,
    ReasoningIntent,
    RemitError,
    User,
)
from remit.protocol import parse_intent
from tests.fees.test_peers import ROOT, running, said

USER = User(address="0x" + "11" * 20, chain="eip155:1")
CONTEXT = {"chains": [{"name": "evm", "tokens": ["ETH", "USDC"]}], "default_chain": "evm", "rate": 1.5}
FIRST_RELEASE = """
import asyncio, sys
from remit import Agent, Client, Hub, Intent, Quote

agent = Agent(name="old", capabilities=["BRIDGE", "REASONING"])
agent.on("intent-quote", lambda intent: Quote(intent_id=intent.id, agent_fee="0", dev_fee="0"))
agent.on("execute", lambda job: job.text(job.intent.data["river"]))

async def main():
    async with Hub() as hub, agent.connected(sys.argv[1]), agent_of(hub), Client(sys.argv[1]) as client:
        print(hub.url, flush=True)
        await asyncio.to_thread(input)
        print((await client.submit(Intent.custom("BRIDGE", {"river": "Elbe"}))).response.content, flush=True)
        await asyncio.Event().wait()

def agent_of(hub):
    other = Agent(name="old", capabilities=["BRIDGE", "REASONING"])
    other.on("intent-quote", lambda intent: Quote(intent_id=intent.id, agent_fee="0", dev_fee="0"))
    other.on("execute", lambda job: job.text("free-form"))
    return other.connected(hub.url)

asyncio.run(main())
"""


def bridge(**options):
    return BridgeIntent.of("native", 100, "eip155:10", user=USER, **options)


def planner(seen):
    agent = Agent(name="planner", capabilities=[ReasoningIntent])

    @agent.on("intent-quote")
    def quote(intent):
        seen.append(intent.data.context)
        return Quote(intent_id=intent.id, agent_fee="0.1", dev_fee="0")

    @agent.on("execute")
    def execute(job):
        seen.append(job.intent.data.context)
        return job.text("plan")

    return agent


def bridger(out):
    agent = Agent(name=f"out-{out}", capabilities=[BridgeIntent])
    agent.on("intent-quote", lambda i: Quote(intent_id=i.id, agent_fee="0", dev_fee="0", amount_out=out))
    agent.on("execute", lambda job: job.eth_tx(to=USER.address, data="0x", value=0, gas_limit=21000))
    return agent


@pytest.mark.parametrize("name", ["BRIDGE", "REASONING"])
def test_the_bare_names_stay_free_form(name):
    intent = parse_intent(Intent.custom(name, {"rawIntent": 1, "context": "kept"}).to_json())
    assert (type(intent), intent.data) == (Intent, {"rawIntent": 1, "context": "kept"})


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("sourceChain", "eip155:5"),
        ("destinationChain", "eip155:1"),
        ("destinationChain", "solana:5eykt4UsFv8P8NJdTREpY1vzqKqZKvdp"),
        ("token", "USDC"),
        ("amount", "0"),
    ],
)
def test_a_bridge_that_makes_no_sense_is_refused(field, value):
    wire = bridge().to_dict()
    assert type(Intent.from_dict(wire)) is BridgeIntent
    with pytest.raises(ProtocolError, match=f"data.{field}"):
        Intent.from_dict(wire | {"data": wire["data"] | {field: value}})


async def test_bridges_are_ranked_by_what_arrives():
    async with Hub(drain_s=0) as hub, Client(hub.url) as client:
        a, b, c = (bridger(out).connected(hub.url) for out in (98, 99, 90))
        async with a, b, c:
            assert [q.amount_out for q in await client.quotes(bridge(min_amount_out=95))] == [99, 98]


async def test_the_first_releases_hub_client_and_agents_keep_the_free_forms(tmp_path):
    archive = subprocess.run(["git", "archive", "5826bb3", "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout does not have the first release's commit")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    env = os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    async with Hub(drain_s=0) as hub, running(sys.executable, "-c", FIRST_RELEASE, hub.url, env=env) as old:
        old_hub = await said(old)
        for url in (hub.url, old_hub):
            seen = []
            async with Client(url) as client, planner(seen).connected(url), bridger(99).connected(url):
                delivery = await client.submit(ReasoningIntent.of("pay bob", context=CONTEXT))
                assert (delivery.response.content, delivery.intent.data.context) == ("plan", CONTEXT)
                assert seen == [None, CONTEXT]
                if url == old_hub:
                    with pytest.raises(RemitError, match="does not route") as refusal:
                        await client.submit(bridge(), key="k")
                    assert refusal.value.code == "not_routed"
                else:
                    assert (await client.submit(bridge())).response.type == "eth_tx"
                    old.stdin.write(b"\n")
                    assert await said(old) == "Elbe"
