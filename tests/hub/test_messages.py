"""What a hub does with messages that are repeated, forged, late or someone else's."""

import asyncio
import time

import pytest

from remit import Client
from remit.hub import Hub
from remit.protocol import Quote, TextIntent
from remit.protocol.signing import _encode
from tests.hub.support import (
    Peer,
    agent_for,
    forged,
    signed_acceptance,
    signed_quote,
    signed_response,
    until,
)


@pytest.fixture
async def hub(store):
    async with Hub(store, quote_window_s=20, drain_s=0) as hub:
        yield hub


@pytest.fixture
async def peers(hub):
    async with (
        Peer(hub.url) as client,
        Peer(hub.url, agent="winner") as winner,
        Peer(hub.url, agent="loser") as loser,
    ):
        yield client, winner, loser


async def quoted(client, winner, loser, **terms):
    intent = client.intent()
    request = await client.start("submit", intent=intent.token)
    quotes = [await winner.bid(**terms), await loser.bid(agent_fee="0.2")]
    assert [bid["quote"] for bid in (await client.next(id=request))["job"]["quotes"]] == [
        q.token for q in quotes
    ]
    return intent, *quotes


async def executing(client, winner, loser):
    intent, quote, losing = await quoted(client, winner, loser)
    acceptance = signed_acceptance(client.identity, quote)
    request = await client.start("accept", acceptance=acceptance.token)
    assert (await winner.next(type="execute"))["acceptance"] == acceptance.token
    return intent, quote, losing, acceptance, request


async def test_the_same_intent_twice_is_one_job(hub):
    agent, intent = agent_for(), TextIntent.of("hi")
    async with agent.connected(hub.url), Client(hub.url) as client:
        deliveries = await asyncio.gather(client.submit(intent), client.submit(intent))
        assert deliveries[0] == deliveries[1] == await client.submit(intent)
    assert len(agent.jobs) == 1


async def test_an_id_belongs_to_its_first_body_and_its_owner(hub, peers):
    client = peers[0]
    intent, quote, _ = await quoted(*peers)
    other_body = client.identity.sign(TextIntent.of("bye", id=intent.message.id))
    assert (await client.ask("submit", intent=other_body.token))["code"] == "id_conflict"
    async with Peer(hub.url) as thief:
        copy, acceptance = thief.identity.sign(intent.message), signed_acceptance(thief.identity, quote)
        assert (await thief.ask("submit", intent=copy.token))["code"] == "id_conflict"
        assert (await thief.ask("submit", intent=intent.token))["code"] == "not_yours"
        assert (await thief.ask("accept", acceptance=acceptance.token))["code"] == "not_found"
    assert (await client.ask("submit", intent=intent.token))["job"]["state"] == "quoted"


async def test_only_the_winners_genuine_response_counts_and_only_once(hub, peers):
    client, winner, loser = peers
    intent, quote, losing, acceptance, request = await executing(*peers)
    real = signed_response(winner.identity, intent, quote, acceptance)
    header, _, signature = real.token.split(".")
    altered = _encode(real.message.model_copy(update={"content": "pay me"}).to_json().encode())

    async def respond(peer, token):
        return (await peer.ask("respond", intentId=intent.message.id, token=token)).get("code")

    assert await respond(winner, f"{header}.{altered}.{signature}") == "bad_signature"
    assert await respond(winner, real.message.to_json()) == "bad_signature"
    assert await respond(winner, forged(real.token)) == "bad_signature"
    assert (
        await respond(loser, signed_response(loser.identity, intent, losing, acceptance).token) == "not_bound"
    )
    assert (
        await respond(loser, signed_response(loser.identity, intent, quote, acceptance).token) == "not_bound"
    )
    assert [await respond(winner, real.token) for _ in range(2)] == [None, None]
    second = signed_response(winner.identity, intent, quote, acceptance, "on second thoughts")
    assert await respond(winner, second.token) == "already_answered"
    assert (await client.next(id=request))["attempt"]["response"] == real.token
    assert [(record.name, record.deliveries) for record in await hub.fees()] == [("winner", 1)]


async def test_a_response_with_a_different_quote_ends_the_attempt(peers):
    client, winner, _ = peers
    intent, quote, losing, acceptance, request = await executing(*peers)
    dearer = signed_quote(winner.identity, intent, id=quote.message.id, agent_fee="0.9")
    token = signed_response(winner.identity, intent, dearer, acceptance).token
    assert (await winner.ask("respond", intentId=intent.message.id, token=token))["code"] == "not_bound"
    assert (await client.next(id=request))["attempt"]["code"] == "invalid_response"
    await client.start("accept", acceptance=signed_acceptance(client.identity, losing).token)
    assert (await peers[2].next(type="execute"))["quote"] == losing.token


async def test_a_quote_cannot_be_accepted_once_it_has_expired(peers):
    _, quote, _ = await quoted(*peers, ttl_s=1.5)
    in_time = signed_acceptance(peers[0].identity, quote)
    await until(lambda: quote.message.expired(time.time()))
    assert (await peers[0].ask("accept", acceptance=in_time.token))["code"] == "quote_expired"


async def test_only_one_acceptance_stands(peers):
    _, _, losing, _, _ = await executing(*peers)
    second = signed_acceptance(peers[0].identity, losing)
    assert (await peers[0].ask("accept", acceptance=second.token))["code"] == "already_accepted"


async def test_bad_quotes_never_win():
    def negative(agent, intent):
        fields = signed_quote(agent, intent).message.__dict__ | {"agent_fee": -1}
        return agent.sign(Quote.model_construct(**fields), answers=intent.digest)

    cases = [
        (lambda agent, intent: signed_quote(agent, intent, agent_fee="0.6", dev_fee="0.5"), "fee_too_high"),
        (negative, "invalid_message"),
        (lambda agent, intent: signed_quote(agent, agent.sign(TextIntent.of("another"))), "not_bound"),
        (lambda agent, intent: signed_quote(agent, intent, ttl_s=-1), "quote_expired"),
    ]
    async with Hub(quote_window_s=20) as hub, Peer(hub.url) as client, Peer(hub.url, agent="a") as agent:
        for make, code in cases:
            intent = client.intent(max_fee="1")
            request = await client.start("submit", intent=intent.token)
            await agent.next(type="call")
            await agent.send(
                type="offer", intentId=intent.message.id, quote=make(agent.identity, intent).token
            )
            assert (await agent.next(type="error"))["code"] == code
            job = (await client.next(id=request))["job"]
            assert (job["state"], job["code"], job["quotes"]) == ("failed", "no_quotes", [])


async def test_intents_and_frames_that_break_the_rules_are_named():
    async with Hub() as hub, Peer(hub.url) as client:
        with_context = await client.ask("submit", intent=client.intent(history=["secret"]).token)
        assert with_context["message"].startswith("data.context")
        intent = client.intent().message
        early = intent.model_copy(update={"metadata": intent.metadata.model_copy(update={"timestamp": 4e9})})
        assert (await client.ask("submit", intent=client.identity.sign(early).token))["code"] == "clock_skew"
        assert (await client.ask("submit", intent=forged(client.intent().token)))["code"] == "bad_signature"
        assert "intent: is required" in (await client.ask("submit"))["message"]
        assert (await client.ask("dance"))["code"] == "invalid_message"
        assert (await client.ask(["submit"]))["code"] == "invalid_message"
        assert (await client.ask("respond", intentId=intent.id, token=""))["code"] == "forbidden"
