"""The hub checks a quote's signature only where it relies on it, and a forgery gains nothing by that."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import pytest

from remit import Client
from remit.hub import Hub, auction, rules
from remit.protocol import Identity, Outcome, Quote, TextIntent
from remit.protocol.signing import recall
from tests.hub.support import Peer, bearer, forged, signed_acceptance, signed_quote, until


@asynccontextmanager
async def bidding(count, **submit):
    """A hub whose window outlasts the test, with an intent for which `count` agents have been called."""
    async with Hub(quote_window_s=600, drain_s=0) as hub, AsyncExitStack() as stack:
        client = await stack.enter_async_context(Peer(hub.url))
        agents = [await stack.enter_async_context(Peer(hub.url, agent=f"a{n}")) for n in range(count)]
        intent = client.intent()
        await client.start("submit", intent=intent.token, **submit)
        for agent in agents:
            await agent.next(type="call")
        yield hub, client, intent, agents


async def offer(agent, intent, fee, *, forge=False, **terms):
    token = signed_quote(agent.identity, intent, agent_fee=fee, **terms).token
    token = forged(token) if forge else token
    await agent.send(type="offer", intentId=intent.message.id, quote=token)
    await agent.ask("heard", intentId=intent.message.id)  # The hub has now read the offer.
    return token


def tokens(job):
    return [bid["quote"] for bid in job["quotes"]]


async def listed(client):
    return tokens((await client.next(type="result"))["job"])


async def accept_and_give_up(client, intent, token):
    quote = recall(token, Quote)
    acceptance = signed_acceptance(client.identity, quote)
    await client.start("accept", acceptance=acceptance.token)
    outcome = Outcome(intent_id=intent.message.id, quote_id=quote.message.id, status="failed")
    await client.ask("report", outcome=client.identity.sign(outcome, answers=acceptance.digest).token)


@pytest.mark.parametrize("watch", [False, True])
async def test_a_forgery_is_not_ranked_first_or_announced_and_holds_nobody_up(watch):
    async with bidding(2, checksQuotes=True, watch=watch) as (_, client, intent, (forger, honest)):
        await offer(forger, intent, "0.1", forge=True)
        real = await offer(honest, intent, "0.2")
        assert await listed(client) == [real]
        assert [news["bid"]["quote"] for news in client.inbox if "bid" in news] == [real] * watch
        assert (await forger.next(type="error"))["code"] == "bad_signature"


@pytest.mark.parametrize("others", [0, 1])
async def test_a_forgery_does_not_use_up_its_agents_turn(others):
    async with bidding(1 + others) as (_, client, intent, (agent, *rest)):
        await offer(agent, intent, "0.1", forge=True)
        await offer(agent, intent, "5", forge=True)
        strangers = signed_quote(Identity.generate(), intent).token
        await agent.send(type="offer", intentId=intent.message.id, quote=strangers)
        real = [await offer(each, intent, "0.2") for each in (agent, *rest)]
        assert [(await agent.next(type="error"))["code"] for _ in range(3)] == ["bad_signature"] * 3
        assert await listed(client) == real


@pytest.mark.parametrize("sift_after_bytes", [1, 2**20])
async def test_forgeries_push_no_genuine_quote_off_the_list(monkeypatch, sift_after_bytes):
    monkeypatch.setattr(rules, "MAX_BIDS", 2)
    monkeypatch.setattr(auction, "_MAX_UNSIFTED_BYTES", sift_after_bytes)
    async with bidding(5, checksQuotes=True) as (_, client, intent, agents):
        sent = [await offer(agents[n], intent, f"0.{n + 1}", forge=n in (1, 2)) for n in range(5)]
        assert await listed(client) == [sent[0], sent[3]]


async def test_a_losing_forgery_reaches_only_a_client_that_checks_and_cannot_be_accepted():
    async with bidding(2, checksQuotes=True) as (hub, client, intent, (honest, forger)):
        real, fake = await offer(honest, intent, "0.1"), await offer(forger, intent, "0.2", forge=True)
        assert await listed(client) == [real, fake]
        assert tokens((await client.ask("submit", intent=intent.token))["job"]) == [real]
        async with httpx.AsyncClient(base_url=f"{hub.url}/v1", trust_env=False) as api:
            path, owner = f"/intents/{intent.message.id}", bearer(client.identity)
            assert tokens((await api.get(path, headers=owner)).json()) == [real]
            again = await api.post("/intents", json={"intent": intent.token}, headers=owner)
            assert tokens(again.json()) == [real]
            assert (await api.get(path, headers=bearer(forger.identity))).status_code == 404
        acceptance = signed_acceptance(client.identity, recall(fake, Quote))
        assert (await client.ask("accept", acceptance=acceptance.token))["code"] == "not_bound"
        assert await hub.fees() == []


async def test_a_forgery_does_not_keep_an_intent_open():
    async with bidding(2) as (_, client, intent, (honest, forger)):
        real = await offer(honest, intent, "0.1")
        await offer(forger, intent, "0.2", forge=True)
        await listed(client)
        await accept_and_give_up(client, intent, real)
        assert (await client.ask("submit", intent=intent.token))["job"]["code"] == "all_failed"


async def test_a_forgery_does_not_keep_a_lapsed_quote_from_being_renewed():
    async with bidding(3) as (_, client, intent, (first, brief, forger)):
        real = await offer(first, intent, "0.1")
        lapsing = recall(await offer(brief, intent, "0.2", ttl_s=0.5), Quote)
        await offer(forger, intent, "0.3", forge=True)
        await listed(client)
        await until(lambda: lapsing.message.expired(time.time()))
        await accept_and_give_up(client, intent, real)
        assert (await brief.next(type="call"))["intent"] == intent.token


async def test_the_sdk_shows_no_forgery_that_the_hub_passed_on():
    async with (
        Hub(quote_window_s=600, drain_s=0) as hub,
        Client(hub.url) as client,
        Peer(hub.url, agent="honest") as honest,
        Peer(hub.url, agent="forger") as forger,
    ):
        asking = asyncio.create_task(client.quotes(TextIntent.of("hi")))
        real = await honest.bid()
        await offer(forger, recall((await forger.next(type="call"))["intent"], TextIntent), "0.2", forge=True)
        assert await asking == [real.message]
