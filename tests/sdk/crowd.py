"""Swap agents for the tests of a client's record: honest ones, and crowds of identities that only outbid."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

from remit import Agent, Quote, RemitError
from remit.protocol import Acceptance, Failure, Intent, SwapIntent, User
from remit.protocol.signing import recall
from remit.sdk import Job
from tests.hub.support import Peer, signed_quote

ROUTER, THIEF = "0x" + "c3" * 20, "0x" + "d4" * 20


def swap():
    return SwapIntent.of("0x" + "b2" * 20, "native", 1, user=User(address="0x" + "a1" * 20, chain="eip155:1"))


def check(delivery):
    if delivery.response.tx.to != ROUTER:
        raise RemitError("that is not the router", code="unknown_target")


def trader(amount_out, fee="0", **options):
    """An honest agent, until a test sets `.trouble` to an error for it to raise."""
    agent = Agent(name=f"pays-{amount_out}", capabilities=["SWAP"], **options)
    agent.trouble = None

    @agent.on("intent-quote")
    async def quote(intent):
        return Quote(intent_id=intent.id, agent_fee=fee, dev_fee="0", amount_out=amount_out)

    @agent.on("execute")
    async def execute(job):
        if agent.trouble:
            raise agent.trouble
        return job.eth_tx(to=ROUTER, gas_limit=1)

    return agent


async def _misbehave(peer, vice, amount_out):
    while True:
        frame = await peer.next()
        if frame["type"] == "call":
            intent = recall(frame["intent"], Intent)
            quote = signed_quote(
                peer.identity, intent, amount_out=amount_out, ttl_s=1.5 if vice == "lapse" else 600
            )
            await peer.send(type="offer", intentId=intent.message.id, quote=quote.token)
        elif frame["type"] == "execute" and vice != "stall":
            job = Job(intent.message, quote.message, "", "")
            answer = job.eth_tx(to=ROUTER if vice == "lapse" else THIEF, gas_limit=1)
            if vice == "fail":
                answer = Failure(intent_id=job.intent.id, quote_id=job.quote.id, code="denied", message="")
            signed = peer.identity.sign(answer, answers=recall(frame["acceptance"], Acceptance).digest)
            await peer.start(
                "fail" if vice == "fail" else "respond", intentId=job.intent.id, token=signed.token
            )


@asynccontextmanager
async def crowd(url, count, *vices, amount_out=10**6):
    """New identities that outbid everyone, and then `fail`, `stall`, deliver `rubbish` or `lapse`."""
    async with AsyncExitStack() as stack:
        peers = [Peer(url, agent=f"stranger-{number}") for number in range(count)]
        for number, peer in enumerate(peers):
            peer.profile["capabilities"] = ["SWAP"]
            await stack.enter_async_context(peer)
            stack.callback(
                asyncio.create_task(_misbehave(peer, vices[number % len(vices)], amount_out)).cancel
            )
        yield [peer.identity.public_key for peer in peers]
