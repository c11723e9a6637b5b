"""A key names a request's purpose, across calls, crashes and processes."""

import asyncio
import time

import pytest

from remit import Client
from remit.protocol import Identity, RemitError, TextIntent
from remit.sdk import IntentFailed
from tests.hub.support import agent_for, market, until


async def never(delivery):
    raise AssertionError("a delivery that the caller has had was judged again")


async def test_a_key_returns_its_delivery_after_a_restart_with_no_hub(store):
    async with market(agent_for(), client={"store": store}) as (hub, client):
        first = await client.submit(TextIntent.of("hi", history=["x"]), key="order\x007")
    restarted = Client(hub.url, store=store)
    assert await restarted.submit(TextIntent.of("hi", history=["x"]), key="order\x007", check=never) == first
    assert restarted.public_key == client.public_key
    await restarted.close()


@pytest.mark.parametrize("other", [{"text": "bye"}, {"history": ["y"]}, {"max_fee": "2"}])
async def test_a_key_cannot_be_used_for_another_request(other):
    async with market(agent_for()) as (_, client):
        await client.submit(TextIntent.of("hi"), key="k")
        await client.submit(TextIntent.of("hi", max_fee="1.0", deadline=2e9), key="k")
        with pytest.raises(RemitError) as caught:
            await client.submit(TextIntent.of(**{"text": "hi"} | other), key="k")
    assert caught.value.code == "key_conflict"


@pytest.mark.parametrize("step", ["submitted", "quote", "accepted", "executing", "checking"])
async def test_a_call_that_is_cut_off_at_any_step_resumes_the_same_intent(store, step):
    seen = []

    def reach(here):
        if here == step:
            first.cancel()

    async def execute(job):
        reach("executing")
        return job.text("done")

    async def check(delivery):
        reach("checking")
        await asyncio.sleep(0)

    agent, intent = agent_for(execute=execute), TextIntent.of("hi")
    async with market(agent, client={"store": store}) as (hub, client):
        first = asyncio.create_task(
            client.submit(intent, key="k", check=check, on_event=lambda e: reach(e.kind))
        )
        await asyncio.wait([first])
        async with Client(hub.url, store=store) as restarted:
            delivery = await restarted.submit(TextIntent.of("hi"), key="k", on_event=seen.append)
    assert first.cancelled() and delivery.intent.id == intent.id and len(agent.jobs) == 1
    assert seen[-1].kind == "delivered"


async def test_calls_that_race_on_one_key_share_one_execution(store):
    agents = [agent_for(), agent_for()]
    async with (
        market(*agents, client={"store": store}) as (hub, client),
        Client(hub.url, store=store) as other,
    ):
        calls = [each.submit(TextIntent.of("hi"), key="k") for each in (client, other) * 4]
        deliveries = await asyncio.gather(*calls)
    assert len({delivery.to_json() for delivery in deliveries}) == sum(len(a.jobs) for a in agents) == 1


async def test_a_node_that_is_down_is_not_the_agents_fault():
    async def node_down(delivery):
        raise RemitError("the node is down", code="rpc_unavailable")

    agents = [agent_for("best", "0.1"), agent_for("next", "0.2")]
    async with market(*agents) as (_, client):
        with pytest.raises(RemitError, match="node is down"):
            await client.submit(TextIntent.of("hi"), key="k", check=node_down)
        assert (await client.submit(TextIntent.of("hi"), key="k")).response.content == "best"
    assert [len(agent.jobs) for agent in agents] == [1, 0]


async def test_a_key_is_free_again_when_nothing_came_of_its_intent():
    async with market() as (hub, client):
        with pytest.raises(IntentFailed):
            await client.submit(TextIntent.of("hi"), key="k")
        async with agent_for().connected(hub.url):
            assert (await client.submit(TextIntent.of("hi"), key="k")).response.content == "echo"


async def test_an_intent_whose_quotes_ran_out_during_a_crash_gives_way_to_the_new_one():
    async with market(agent_for(quote_ttl_s=1)) as (_, client):
        (quote,) = await client.quotes(TextIntent.of("hi"), key="k")
        await until(lambda: quote.expired(time.time()))
        assert (await client.submit(fresh := TextIntent.of("hi"), key="k")).intent.id == fresh.id


async def test_a_report_is_idempotent_survives_a_restart_and_is_final(store):
    async with market(agent_for("a", "0.1"), agent_for("b", "0.2"), client={"store": store}) as (hub, client):
        first = await client.submit(TextIntent.of("hi"), key="k")
        async with Client(hub.url, store=store) as restarted:
            await restarted.report(first, "refused", code="denied", message="No, thanks")
            second = await restarted.submit(TextIntent.of("hi"), key="k")
            for _ in range(2):
                await restarted.report(second, "committed", transactions=["0xabc"])
        with pytest.raises(RemitError, match="reported as committed"):
            await client.report(second, "failed")
        assert await client.submit(TextIntent.of("hi"), key="k") == second
    assert (first.response.content, second.response.content) == ("a", "b")


async def test_a_key_stays_spent_once_its_delivery_has_been_tried():
    agent = agent_for()
    async with market(agent) as (_, client):
        await client.report(await client.submit(TextIntent.of("hi"), key="k"), "failed", code="reverted")
        for _ in range(2):
            with pytest.raises(IntentFailed) as caught:
                await client.submit(TextIntent.of("hi"), key="k")
            assert [attempt.code for attempt in caught.value.attempts] == ["reverted"]
    assert len(agent.jobs) == 1


async def test_a_client_that_has_lost_its_store_takes_up_what_the_hub_remembers():
    agent, intent, me = agent_for(), TextIntent.of("hi"), Identity.generate()
    async with (
        market(agent, client={"identity": me}) as (hub, client),
        Client(hub.url, identity=me) as forgetful,
    ):
        await client.report(first := await client.submit(intent, key="k"), "committed")
        for _ in range(2):
            assert await forgetful.submit(intent, key="k", check=never) == first
    assert len(agent.jobs) == 1
