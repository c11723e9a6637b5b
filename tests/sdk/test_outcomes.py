import asyncio

import pytest

from remit import Client, RemitError
from remit.hub import Hub
from remit.protocol import Identity, Outcome, TextIntent
from remit.sdk import IntentFailed
from tests.hub.support import Peer, agent_for, crash, market, until


def listening(*arguments, **options):
    agent = agent_for(*arguments, **options)
    agent.heard = []

    @agent.on("outcome")
    async def hear(job, outcome):
        agent.heard.append((job, outcome))

    return agent


def outcome_of(delivery, **fields):
    return Outcome(intent_id=delivery.intent.id, quote_id=delivery.quote.id, status="committed", **fields)


async def test_each_accepted_agent_hears_its_own_outcome_with_unknown_fields():
    broken, good, loser = listening("broken", "0", crash), listening("good", "0.1"), listening("loser", "0.2")
    owner = Identity.generate()
    async with (
        market(broken, good, loser, client={"identity": owner}) as (hub, client),
        Peer(hub.url, identity=owner) as peer,
    ):
        delivery = await client.submit(TextIntent.of("hi"))
        said = outcome_of(delivery, tip={"amount": "5"})
        await peer.ask("report", outcome=owner.sign(said, answers=delivery.signed_acceptance.digest).token)
        await until(lambda: good.heard and broken.heard)
    ((job, outcome),) = good.heard
    assert (outcome, outcome.tip, job.quote, job.client_id) == (
        *(said, {"amount": "5"}),
        *(delivery.quote, client.public_key),
    )
    assert (broken.heard[0][1].code, loser.heard) == ("handler_error", [])


async def test_an_agent_that_was_away_hears_after_the_hub_restarts_until_its_handler_returns(store):
    agent, tries = listening(), []
    async with Hub(store, drain_s=0) as hub, Client(hub.url) as client:
        async with agent.connected(hub.url):
            delivery = await client.submit(TextIntent.of("hi"))
        await client.report(delivery, "committed")

    @agent.on("outcome")
    async def hear(job, outcome):
        tries.append(outcome.status)
        if len(tries) == 1:
            raise RuntimeError("the disk is full")

    async with Hub(store, drain_s=0) as hub:
        for count in (1, 2):
            async with agent.connected(hub.url):
                await until(lambda count=count: len(tries) == count)
                await asyncio.sleep(0.05)
        async with agent.connected(hub.url), Client(hub.url) as client:
            await client.submit(TextIntent.of("again"))
    assert tries == ["committed"] * 2


@pytest.mark.parametrize("lie", ["another signer", "another acceptance"])
async def test_an_outcome_that_is_not_the_clients_word_on_this_deal_is_ignored(lie):
    agent, owner = listening(), Identity.generate()
    async with market(agent, client={"identity": owner}) as (hub, client):
        delivery, other = [await client.submit(TextIntent.of("hi")) for _ in range(2)]
        signer = Identity.generate() if lie == "another signer" else owner
        answers = (other if lie == "another acceptance" else delivery).signed_acceptance.digest
        frame = {
            "type": "ended",
            "intent": delivery.signed_intent.token,
            "quote": delivery.signed_quote.token,
            "acceptance": delivery.signed_acceptance.token,
            "outcome": signer.sign(outcome_of(delivery), answers=answers).token,
        }
        next(peer for peer in hub._web.peers if peer.agent).send(frame)
        await client.report(other, "committed")
        await until(lambda: agent.heard)
    assert [job.intent.id for job, _ in agent.heard] == [other.intent.id]


async def test_a_quote_that_the_caller_rules_out_is_never_accepted():
    cheap, dear, events = agent_for("cheap", "0.1"), agent_for("dear", "0.2"), []

    async def not_cheap(quote):
        if quote.agent_id == cheap.public_key:
            raise RemitError("it names no payee", code="no_payee")

    def nobody(quote):
        raise RemitError("over the budget", code="no_budget")

    async with market(cheap, dear) as (_, client):
        delivery = await client.submit(TextIntent.of("hi"), screen=not_cheap, on_event=events.append)
        with pytest.raises(IntentFailed, match="cheap: over the budget") as failure:
            await client.submit(TextIntent.of("hi"), screen=nobody)
    assert (delivery.response.content, cheap.jobs, failure.value.code) == ("dear", [], "no_quotes")
    assert [(e.agent_name, e.code) for e in events if e.kind == "skipped"] == [("cheap", "no_payee")]
