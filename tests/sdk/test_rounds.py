import asyncio
import subprocess
import sys
import threading
import time

import pytest

from remit import Agent, Client, Quote
from remit.hub import Hub
from remit.protocol import (
    ConfigError,
    Delivery,
    Identity,
    Intent,
    RemitError,
    SwapIntent,
    TextIntent,
    TextResponse,
    TransferIntent,
    User,
)
from remit.sdk import HubError, IntentFailed
from tests.hub.support import agent_for, crash, hang, market, until
from tests.support.servers import free_port

ALICE, TOKEN = "0x" + "a1" * 20, "0x" + "b2" * 20
ON_BASE = User(address=ALICE, chain="eip155:8453")


async def failure_of(call):
    with pytest.raises(IntentFailed) as caught:
        await call
    return caught.value


def refusing(*contents):
    async def check(delivery):
        if delivery.response.content in contents:
            raise RemitError("that is rubbish", code="rubbish")

    return check


async def test_the_cheapest_agent_wins_and_the_delivery_proves_it():
    dear, cheap, events = agent_for("dear", "0.3"), agent_for("cheap", "0.1"), []
    async with market(dear, cheap) as (_, client):
        delivery = await client.submit(TextIntent.of("hi"), on_event=events.append)
        assert {(a.id, a.name) for a in await client.agents()} == {
            (a.public_key, a.name) for a in (dear, cheap)
        }
    assert (delivery.response.content, delivery.response.agent_id) == ("cheap", cheap.public_key)
    assert Delivery.from_json(delivery.to_json()) == delivery
    assert [event.kind for event in events] == ["submitted", "quote", "quote", "accepted", "delivered"]
    assert (events[-1].agent_name, events[-1].quote, dear.jobs) == ("cheap", delivery.quote, [])


async def test_only_the_winner_sees_the_context():
    winner, loser = agent_for("winner", "0.1"), agent_for("loser", "0.2")
    intent = TextIntent.of("and then?", history=["a secret"])
    async with market(winner, loser) as (_, client):
        delivery = await client.submit(intent)
    assert [seen.data.context for seen in winner.intents + loser.intents] == [None, None]
    assert winner.jobs[0].intent == delivery.intent == intent


async def test_swaps_rank_by_output_and_a_quote_keeps_its_route():
    def swapper(name, fee, amount_out, chain):
        agent = Agent(name=name, capabilities=["SWAP"], chains=[chain])
        terms = {"agent_fee": fee, "dev_fee": "0", "amount_out": amount_out, "route": (name, 0.3)}
        agent.on("intent-quote", lambda intent: Quote(intent_id=intent.id, **terms))
        agent.on(
            "execute", lambda job: job.eth_tx(to=TOKEN, data=job.quote.route[0].encode(), gas_limit=90_000)
        )
        return agent

    agents = [swapper("a", "0", 99, "eip155:8453"), swapper("b", "1", 100, "eip155:8453")]
    async with market(*agents, swapper("elsewhere", "0", 500, "eip155:1")) as (_, client):
        quotes = await client.quotes(SwapIntent.of("native", TOKEN, 10, user=ON_BASE))
        response = (await client.accept(quotes[0])).response
    assert [quote.amount_out for quote in quotes] == [100, 99]
    assert (response.tx.data, response.quote.route) == ("0x62", ["b", 0.3])
    assert response.metadata.to_dict() == {"chainId": 8453, "estimatedGas": "90000"}


async def test_a_solana_response_takes_solders_instructions():
    from solders.pubkey import Pubkey
    from solders.system_program import transfer

    payer, payee = Pubkey.new_unique(), Pubkey.new_unique()
    instruction = transfer({"from_pubkey": payer, "to_pubkey": payee, "lamports": 5})

    async def execute(job):
        return job.sol_tx([instruction], lookup_tables=[payee])

    user = User(address=str(payer), chain="solana:5eykt4UsFv8P8NJdTREpY1vzqKqZKvdp")
    async with market(agent_for(execute=execute, capabilities=["TRANSFER"])) as (_, client):
        response = (await client.submit(TransferIntent.of("native", 5, str(payee), user=user))).response
    assert (response.to_solders(), response.metadata.cluster) == ([instruction], "mainnet")


async def test_handlers_may_respond_by_themselves():
    agent = Agent(name="whole", capabilities=["TEXT"])

    @agent.on("intent-quote")
    async def quote(intent):
        return await agent.respond_with_quote(Quote(intent_id=intent.id, agent_fee="0.1", dev_fee="0.02"))

    @agent.on("execute")
    async def execute(job):
        ids = {"intent_id": job.intent.id, "agent_id": agent.public_key, "quote_id": job.quote.id}
        return await agent.respond(TextResponse(**ids, quote=job.quote, content="whole"))

    async with market(agent) as (_, client):
        assert (await client.submit(TextIntent.of("hi"))).response.content == "whole"


async def test_a_sync_handler_that_blocks_holds_up_no_other_job():
    agent, release = agent_for(), threading.Event()
    agent.on("execute", lambda job: job.text(str(job.intent.data.raw_intent == "go" or release.wait(30))))
    async with market(agent) as (_, client):
        stuck = [asyncio.create_task(client.submit(TextIntent.of("wait"))) for _ in range(40)]
        await client.submit(TextIntent.of("go"))
        assert not any(task.done() for task in stuck)
        release.set()
        assert {delivery.response.content for delivery in await asyncio.gather(*stuck)} == {"True"}


async def nothing(job):
    return None


async def wrong_type(job):
    return job.eth_tx(to=TOKEN, gas_limit=1)


async def leaky(job):
    raise RemitError("https://node.example/v2/SECRET is down", code="rpc_unavailable")


async def cancelled(job):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("execute", "code", "words"),
    [
        (crash, "handler_error", "RuntimeError: out of cheese"),
        (hang, "timeout", "more than 0.3 s"),
        (nothing, "invalid_message", "should return job.text"),
        (wrong_type, "not_bound", "should be text"),
        (leaky, "rpc_unavailable", "<url> is down"),
        (cancelled, "handler_error", "cancelled"),
    ],
)
async def test_a_bad_handler_costs_one_job_and_the_client_learns_why(execute, code, words):
    bad = agent_for("bad", "0.1", execute, execute_timeout_s=0.3)
    async with market(bad) as (hub, client):
        error = await failure_of(client.submit(TextIntent.of("hi")))
        (attempt,) = error.attempts
        assert (error.code, attempt.agent_name, attempt.code) == ("all_failed", "bad", code)
        assert words in attempt.message and words in str(error)
        async with agent_for("good", "0.2").connected(hub.url):
            assert (await client.submit(TextIntent.of("hi"))).response.content == "good"
    assert len(bad.jobs) == 2


async def test_the_reason_for_having_no_quote_is_given():
    async with market(agent_for("dear", "2")) as (_, client):
        error = await failure_of(client.submit(TextIntent.of("hi", max_fee="1")))
        assert error.code == "no_quotes" and "dear" in error.message and "maxFee" in error.message
        error = await failure_of(client.submit(Intent.custom("PAINT", {})))
        assert error.code == "no_agents" and "PAINT" in error.message
        assert await client.quotes(Intent.custom("PAINT", {})) == []


async def test_the_window_closes_on_an_agent_that_does_not_answer():
    slow = agent_for("slow", "0")
    slow.on("intent-quote", hang)
    async with market(slow, agent_for("quick"), quote_window_s=1) as (_, client):
        assert (await client.submit(TextIntent.of("hi"))).response.content == "quick"


async def test_the_best_bidder_delivers_rubbish_every_time():
    events = []
    async with market(agent_for("rubbish", "0.1"), agent_for("good", "0.2")) as (hub, client):
        for _ in range(3):
            delivery = await client.submit(
                TextIntent.of("hi"), check=refusing("rubbish"), on_event=events.append
            )
            assert delivery.response.content == "good"
        totals = {record.name: (record.refusals, str(record.agent_fees)) for record in await hub.fees()}
    assert [(e.agent_name, e.code) for e in events if e.kind == "refused"] == [("rubbish", "rubbish")] * 3
    assert totals == {"rubbish": (3, "0.0"), "good": (0, "0.6")}


@pytest.mark.parametrize("options", [{"max_attempts": 2}, {"client": {"max_attempts": 2}}])
async def test_fallback_is_bounded_by_the_hub_and_by_the_client(options):
    async with market(*(agent_for(execute=crash) for _ in range(4)), **options) as (_, client):
        error = await failure_of(client.submit(TextIntent.of("hi")))
    assert (error.code, len(error.attempts)) == ("all_failed", 2)


async def test_quotes_that_expire_during_an_attempt_are_asked_for_again():
    patient = agent_for("patient", "0.2", quote_ttl_s=1)

    async def outlast(job):
        await asyncio.sleep(1.1)
        raise RuntimeError

    async with market(agent_for("slow", "0.1", outlast), patient) as (_, client):
        assert (await client.submit(TextIntent.of("hi"))).response.content == "patient"
    assert len(patient.intents) == 2


async def test_a_free_form_capability_falls_back_only_when_told_to():
    agents = [agent_for("first", "0.1", crash, ["MAIL"]), agent_for("second", "0.2", None, ["MAIL"])]
    intent = Intent.custom("MAIL", {"to": "bob"})
    async with market(*agents) as (_, client):
        for _ in range(2):
            assert (await failure_of(client.submit(intent, key="mail"))).code == "agent_failed"
        assert [len(agent.jobs) for agent in agents] == [1, 0]
        (left,) = await client.quotes(intent, key="mail")
        assert (await client.accept(left)).response.content == "second"


async def test_a_quote_can_be_accepted_by_hand():
    async with market(agent_for("a", "0.1"), agent_for("b", "0.2")) as (_, client):
        first, second = await client.quotes(TextIntent.of("hi"))
        delivery = await client.accept(second)
        assert await client.accept(second) == delivery
        with pytest.raises(RemitError, match="stands"):
            await client.accept(first)
        await client.report(delivery, "refused", code="no_thanks")
        with pytest.raises(RemitError, match="not one of the quotes"):
            await client.accept(first.model_copy(update={"agent_fee": 0}))
        assert (await client.accept(first)).response.content == "a"


async def test_a_deadline_ends_the_wait():
    async with market(agent_for(execute=hang)) as (_, client):
        for deadline in (time.time() - 1, time.time() + 0.5):
            assert (
                await failure_of(client.submit(TextIntent.of("hi", deadline=deadline)))
            ).code == "deadline"


async def test_other_agents_than_the_allowed_are_not_even_asked():
    stranger, friend = agent_for("stranger", "0"), agent_for("friend", "0.5")
    async with market(stranger, friend, client={"allowed_agents": [friend.public_key]}) as (_, client):
        assert (await client.submit(TextIntent.of("hi"))).response.content == "friend"
    assert stranger.intents == []


async def test_an_agent_that_is_stopped_tells_its_client_and_runs_its_closers(monkeypatch):
    monkeypatch.setattr("remit.sdk.agent._DRAIN_S", 0.05)
    agent, closed = agent_for(execute=hang), []
    agent.on("close", lambda: closed.append(True))
    async with market() as (hub, client):
        running = asyncio.create_task(agent.run(hub.url.replace("http", "ws")))
        await until(client.agents)
        asking = asyncio.create_task(failure_of(client.submit(TextIntent.of("hi"))))
        await until(lambda: agent.jobs)
        running.cancel()
        await asyncio.wait([running])
        assert ((await asking).attempts[0].code, closed) == ("interrupted", [True])


async def test_a_second_agent_with_the_same_identity_takes_over():
    identity = Identity.generate()
    async with market() as (hub, client):
        first = asyncio.create_task(agent_for("first", identity=identity).run(hub.url))
        await until(client.agents)
        async with agent_for("second", identity=identity).connected(hub.url):
            with pytest.raises(HubError, match="another agent"):
                await first
            assert (await client.submit(TextIntent.of("hi"))).response.content == "second"


async def test_a_client_fails_at_once_without_a_hub_and_works_when_one_starts():
    port = free_port()
    client = Client(f"http://user:hunter2@127.0.0.1:{port}")
    running = asyncio.create_task(agent_for().run(f"http://127.0.0.1:{port}"))
    with pytest.raises(HubError, match=f"cannot reach a hub at 127.0.0.1:{port}") as caught:
        await client.__aenter__()
    assert "hunter2" not in str(caught.value)
    async with Hub(port=port):
        await until(client.agents)
        assert (await client.submit(TextIntent.of("hi"))).response.content == "echo"
        await client.close()
        running.cancel()
        await asyncio.wait([running])


async def test_mistakes_in_setting_up_are_named():
    with pytest.raises(ConfigError, match="URL"):
        Client("localhost:8700")
    with pytest.raises(ConfigError, match="allowed_agents"):
        Client("http://localhost", allowed_agents=["echo"])
    with pytest.raises(ConfigError, match="intent-quote"):
        agent_for().on("quote")
    with pytest.raises(ConfigError, match="no handler for execute or intent-quote"):
        await Agent(name="idle", capabilities=["TEXT"]).run("http://localhost")
    with pytest.raises(RemitError, match="capabilities"):
        Agent(name="loose", capabilities="TEXT")


def test_the_sdk_loads_no_server():
    probe = "import sys, remit.sdk; assert not {'fastapi', 'uvicorn', 'websockets'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", probe], check=True)
