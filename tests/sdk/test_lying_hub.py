"""A hub can delay or hide a message. It cannot forge one, or make an agent act twice."""

import asyncio
import json
import time
from contextlib import asynccontextmanager

import pytest
from websockets.asyncio.server import serve

from remit import Client
from remit.protocol import Acceptance, Failure, Identity, Intent, Quote, TextIntent, verify
from remit.protocol.signing import recall
from remit.sdk import HubError, IntentFailed
from tests.hub.support import agent_for, forged, hang, signed_acceptance, signed_quote, signed_response, until
from tests.sdk.crowd import swap


class Script:
    """The hub's end of one connection, in the test's hands."""

    def __init__(self):
        self.frames = asyncio.Queue()

    async def serve(self, socket):
        self.socket = socket
        await self.send(type="challenge", nonce="n")
        await socket.recv()
        await self.send(type="welcome")
        await self.send(type="something-from-a-newer-hub")
        async for message in socket:
            for frame in json.loads(message):
                if frame["type"] in ("report", "respond", "fail"):
                    await self.send(type="result", id=frame["id"])
                self.frames.put_nowait(frame)

    async def send(self, **frame):
        await self.socket.send(json.dumps([frame]))

    async def next(self, type):
        async with asyncio.timeout(30):
            while (frame := await self.frames.get())["type"] != type:
                pass
        return frame

    async def quote(self, make_tokens):
        frame = await self.next("submit")
        intent = verify(frame["intent"], Intent)
        quotes = [{"quote": token, "agentName": "\x1b[2J"} for token in make_tokens(intent)]
        await self.send(
            type="result", id=frame["id"], job={"state": "quoted", "quotes": quotes, "attempts": []}
        )
        return intent

    async def execute(self, intent, quote, acceptance):
        await self.send(type="execute", intent=intent, quote=quote, acceptance=acceptance, withinSeconds=30)


@asynccontextmanager
async def lying_hub():
    script = Script()
    async with serve(script.serve, "127.0.0.1", 0) as server:
        yield script, f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def test_the_client_judges_and_ranks_quotes_itself():
    friend, rival, stranger = (Identity.generate() for _ in range(3))

    def tokens(intent):
        return [
            signed_quote(rival, intent, agent_fee="0.5").token,
            signed_quote(friend, intent, agent_fee="0.4").token,
            forged(signed_quote(friend, intent, agent_fee="0").token),
            signed_quote(stranger, intent, agent_fee="0").token,
            signed_quote(stranger, intent, agent_fee="0", agent_id=friend.public_key).token,
            signed_quote(friend, intent, agent_fee="0.9", dev_fee="0.2").token,
            signed_quote(friend, intent, ttl_s=-1).token,
            signed_quote(friend, stranger.sign(intent.message)).token,
            "rubbish",
        ]

    allowed, events = [friend.public_key, rival.public_key], []
    async with lying_hub() as (hub, url), Client(url, allowed_agents=allowed) as client:
        quotes, _ = await asyncio.gather(
            client.quotes(TextIntent.of("hi"), on_event=events.append), hub.quote(tokens)
        )
    assert [str(quote.agent_fee) for quote in quotes] == ["0.4", "0.5"]
    assert {event.agent_name for event in events if event.kind == "quote"} == {r"\x1b[2J"}


@pytest.mark.parametrize("lie", ["altered", "another agent's", "another quote", "a forged failure"])
async def test_the_client_refuses_a_response_that_is_not_the_winners(lie):
    winner, other = Identity.generate(), Identity.generate()
    async with lying_hub() as (hub, url), Client(url, max_attempts=1) as client:
        asking = asyncio.create_task(client.submit(TextIntent.of("hi")))
        quotes = []
        intent = await hub.quote(
            lambda intent: quotes.append(signed_quote(winner, intent)) or [quotes[0].token]
        )
        frame, (quote,) = await hub.next("accept"), quotes
        acceptance = recall(frame["acceptance"], Acceptance)
        failure = Failure(intent_id=intent.message.id, quote_id=quote.message.id, code="x", message="")
        answer = {
            "altered": {"response": forged(signed_response(winner, intent, quote, acceptance).token)},
            "another agent's": {"response": signed_response(other, intent, quote, acceptance).token},
            "another quote": {
                "response": signed_response(winner, intent, signed_quote(winner, intent), acceptance).token
            },
            "a forged failure": {
                "failure": other.sign(failure, answers=acceptance.digest).token,
                "code": "x",
            },
        }[lie]
        attempt = {"quote": quote.token, "agentName": "a", "acceptance": acceptance.token}
        await hub.send(type="result", id=frame["id"], attempt=attempt | answer)
        with pytest.raises(IntentFailed) as caught:
            await asking
    assert [(each.status, each.code) for each in caught.value.attempts] == [("refused", "invalid_response")]


async def test_a_forged_rival_does_not_shorten_the_wait_for_the_only_bidder():
    def tokens(intent):
        real, fake = (signed_quote(Identity.generate(), intent, amount_out=out).token for out in (2, 1))
        return [real, forged(fake)]

    async with lying_hub() as (hub, url), Client(url, patience_s=0.001, timeout_s=0.1) as client:
        with pytest.raises(HubError) as caught:
            await asyncio.gather(client.submit(swap()), hub.quote(tokens))
        assert caught.value.code == "timeout"
        await hub.next("accept")
        assert hub.frames.empty(), "the client gave the agent up, and reported that"


async def test_a_silent_hub_is_given_up_on():
    async with lying_hub() as (_, url), Client(url, timeout_s=0.1) as client:
        with pytest.raises(HubError) as caught:
            await client.submit(TextIntent.of("hi"))
    assert caught.value.code == "timeout"


async def won(hub, owner):
    intent = owner.sign(TextIntent.of("hi"))
    await hub.send(type="call", intent=intent.token, withinSeconds=30)
    quote = verify((await hub.next("offer"))["quote"], Quote)
    return intent, quote, signed_acceptance(owner, quote)


async def test_an_agent_executes_only_what_the_owner_signed_and_accepted():
    agent, owner, liar = agent_for(), Identity.generate(), Identity.generate()
    async with lying_hub() as (hub, url), agent.connected(url):
        intent, quote, acceptance = await won(hub, owner)
        cheaper = signed_quote(liar, intent, agent_fee="0", agent_id=agent.public_key)
        for lie in [
            (forged(intent.token), quote.token, acceptance.token),
            (owner.sign(TextIntent.of("other", id=intent.message.id)).token, quote.token, acceptance.token),
            (intent.token, cheaper.token, signed_acceptance(owner, cheaper).token),
            (intent.token, quote.token, signed_acceptance(liar, quote).token),
            (intent.token, quote.token, forged(acceptance.token)),
        ]:
            await hub.execute(*lie)
        await won(hub, owner)
        assert agent.jobs == []
        await hub.execute(intent.token, quote.token, acceptance.token)
        await hub.next("respond")
    assert [job.client_id for job in agent.jobs] == [owner.public_key]


async def test_an_agent_refuses_a_quote_that_was_accepted_late():
    agent, owner = agent_for(), Identity.generate()
    async with lying_hub() as (hub, url), agent.connected(url):
        intent, quote, _ = await won(hub, owner)
        await hub.execute(
            intent.token, quote.token, signed_acceptance(owner, quote, now=time.time() + 61).token
        )
        assert verify((await hub.next("fail"))["token"], Failure).message.code == "quote_expired"
    assert agent.jobs == []


@pytest.mark.parametrize("finished", [True, False])
async def test_a_job_that_comes_again_after_a_restart_is_answered_from_the_record(
    store, finished, monkeypatch
):
    monkeypatch.setattr("remit.sdk.agent._DRAIN_S", 0.05)
    before, after = agent_for(store=store, execute=None if finished else hang), agent_for(store=store)
    async with lying_hub() as (hub, url), before.connected(url):
        job = [signed.token for signed in await won(hub, Identity.generate())]
        await hub.execute(*job)
        first = await (hub.next("respond") if finished else until(lambda: before.jobs))
    async with lying_hub() as (hub, url), after.connected(url):
        await hub.execute(*job)
        if finished:
            assert (await hub.next("respond"))["token"] == first["token"]
        else:
            assert verify((await hub.next("fail"))["token"], Failure).message.code == "interrupted"
    assert (after.public_key, after.jobs) == (before.public_key, [])
