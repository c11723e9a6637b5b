"""Hubs that are killed or restarted, and peers and notes that are lost, in the middle of a round."""

import asyncio
import json

import httpx
from nats.aio import client as nats_client

from remit import Client
from remit.hub import Hub
from remit.protocol import Identity, TextIntent
from tests.hub import chaos
from tests.hub.support import (
    HubProcess,
    Nats,
    Peer,
    agent_for,
    bearer,
    market,
    signed_acceptance,
    until,
)


async def test_a_round_survives_a_kill_while_quoting_and_another_while_executing(store):
    async def restart():
        hub.kill()
        await asyncio.to_thread(hub.start)

    restarts, slow, quick = [], agent_for("slow", "0.1"), agent_for("quick", "0.2")
    quote = slow._handlers["intent-quote"]

    @slow.on("intent-quote")
    async def quote_after_a_restart(intent):
        restarts.append(await restart())
        return await quote(intent)

    @slow.on("execute")
    async def execute_across_a_restart(job):
        restarts.append(await restart())
        return job.text("slow")

    with HubProcess(store, "--quote-window", "60") as hub:
        async with slow.connected(hub.url), quick.connected(hub.url), Client(hub.url) as client:
            delivery = await client.submit(TextIntent.of("hi"))
    assert (delivery.response.content, len(restarts), quick.jobs) == ("slow", 2, [])


async def test_timers_run_on_after_a_restart_with_nobody_waiting(store):
    hub = await Hub(store, quote_window_s=2, execute_timeout_s=2, drain_s=0).__aenter__()
    async with Peer(hub.url) as client, Peer(hub.url, agent="a") as agent:
        intents = quoted, executing, quoting = [client.intent() for _ in range(3)]
        for intent, ttl_s in ((quoted, 2), (executing, 30)):
            request = await client.start("submit", intent=intent.token)
            quote = await agent.bid(ttl_s=ttl_s)
            await client.next(id=request)
        await client.start("accept", acceptance=signed_acceptance(client.identity, quote).token)
        await agent.next(type="execute")
        await client.ask("submit", intent=quoting.token, watch=True)
        await hub.__aexit__()
    options = {"quote_window_s": 0.2, "reconnect_grace_s": 0.2}
    async with (
        Hub(store, **options) as hub,
        httpx.AsyncClient(headers=bearer(client.identity), trust_env=False) as api,
    ):

        async def codes():
            found = [
                (await api.get(f"{hub.url}/v1/intents/{i.message.id}")).json().get("code") for i in intents
            ]
            return all(found) and found

        assert await until(codes) in (["expired", "all_failed", code] for code in ("no_quotes", "no_agents"))


async def test_a_winner_that_vanishes_is_not_waited_for():
    async with market(agent_for("next", "0.2"), reconnect_grace_s=0.2) as (hub, client):
        async with Peer(hub.url, agent="vanishing") as winner:
            events = []
            asking = asyncio.create_task(client.submit(TextIntent.of("hi"), on_event=events.append))
            await winner.bid()
            await winner.next(type="execute")
            winner.socket.transport.abort()
        assert (await asking).response.content == "next"
    assert [event.code for event in events if event.kind == "failed"] == ["agent_gone"]


async def test_agents_and_clients_meet_across_replicas_though_notes_are_lost(postgres, monkeypatch):
    publish, lost = nats_client.Client.publish, set()

    async def lose_the_first_of_each_kind(self, subject, data):
        note = json.loads(data)
        if (kind := (note["note"], note.get("frame", {}).get("type"))) not in lost:
            lost.add(kind)
            raise RuntimeError("the socket has closed")
        await publish(self, subject, data)

    monkeypatch.setattr(nats_client.Client, "publish", lose_the_first_of_each_kind)
    database, far, near = postgres.new_database(), agent_for("far", "0.1"), agent_for("near", "0.2")
    with Nats() as nats:
        async with (
            market(far, database=database, nats=nats.url) as (first, _),
            market(near, database=database, nats=nats.url) as (_, client),
        ):
            assert (await client.submit(TextIntent.of("hi", history=["x"]))).response.content == "far"
            assert lost >= {("forward", "call"), ("offer", None), ("forward", "execute"), ("changed", None)}
            await first.ban(near.public_key)

            async def only_far():
                return [agent.name for agent in await client.agents()] == ["far"]

            await until(only_far)


async def test_a_cluster_loses_nothing_while_each_of_its_parts_is_killed(tmp_path):
    report = await chaos.run(tmp_path, intents=100, kills=4)
    assert report["endings"]["delivered"] >= 40


async def test_a_hub_with_a_retention_prunes_when_it_starts(tmp_path):
    me, intent = Identity.generate(), TextIntent.of("hi")
    async with market(agent_for(), database=tmp_path / "hub.db", client={"identity": me}) as (_, client):
        await client.submit(intent)
    await asyncio.sleep(1.1)  # Pruning goes by whole seconds.
    async with Hub(tmp_path / "hub.db", retention_s=0.01) as hub, Peer(hub.url, identity=me) as owner:

        async def refused():
            return (await owner.ask("submit", intent=me.sign(intent).token)).get("code") == "too_old"

        await until(refused)
