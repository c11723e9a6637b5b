"""Agents, bare peers and hub processes for the tests of the hub and the SDK."""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager
from uuid import uuid4

from websockets.asyncio.client import connect

from remit import Agent, Client, Quote
from remit.hub import Hub
from remit.protocol import Acceptance, Identity, Intent, TextIntent, verify
from remit.protocol.frames import Pass, Registration
from remit.sdk import Job
from tests.support.servers import free_port, listening, program, wait_until

OPERATOR = "an-operator-token-for-tests"


def agent_for(name="echo", fee="0.1", execute=None, capabilities=("TEXT",), **options):
    """An agent that bids `fee` and answers with its name. `.jobs` has what it executed."""
    agent = Agent(name=name, capabilities=capabilities, **options)
    agent.jobs, agent.intents = [], []

    @agent.on("intent-quote")
    async def quote(intent):
        agent.intents.append(intent)
        return Quote(intent_id=intent.id, agent_fee=fee, dev_fee="0")

    @agent.on("execute")
    async def run(job):
        agent.jobs.append(job)
        return await execute(job) if execute else job.text(name)

    return agent


async def crash(job):
    raise RuntimeError("out of cheese")


async def hang(job):
    await asyncio.Event().wait()


@asynccontextmanager
async def market(*agents, client=None, **hub_options):
    """A hub with these agents connected, and a client."""
    async with Hub(**{"quote_window_s": 20, "drain_s": 0} | hub_options) as hub, AsyncExitStack() as stack:
        for agent in agents:
            await stack.enter_async_context(agent.connected(hub.url))
        yield hub, await stack.enter_async_context(Client(hub.url, **client or {}))


async def until(condition, timeout_s=30):
    async with asyncio.timeout(timeout_s):
        while True:
            value = condition()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.01)


def bearer(identity, *, hub="127.0.0.1", ttl_s=300):
    return {"Authorization": f"Bearer {identity.sign(Pass(hub=hub, expires_at=time.time() + ttl_s)).token}"}


def signed_quote(agent, intent, *, now=None, ttl_s=30, **fields):
    terms = {"id": str(uuid4()), "intent_id": intent.message.id, "agent_id": agent.public_key}
    terms |= {"agent_fee": "0.1", "dev_fee": "0", "expires_at": (now or time.time()) + ttl_s}
    return agent.sign(Quote(**terms | fields), answers=intent.digest)


def signed_acceptance(client, quote, *, now=None):
    offer = quote.message
    choice = Acceptance(
        intent_id=offer.intent_id, quote_id=offer.id, agent_id=quote.signer, timestamp=now or time.time()
    )
    return client.sign(choice, answers=quote.digest)


def signed_response(agent, intent, quote, acceptance, content="hello"):
    return agent.sign(Job(intent.message, quote.message, "", "").text(content), answers=acceptance.digest)


def forged(token):
    """The same message, with a signature that is well formed and wrong."""
    return token[:-10] + ("A" if token[-10] != "A" else "B") + token[-9:]


class Peer:
    """Speaks frames by hand, to say what the SDK never would."""

    def __init__(self, url, *, agent=None, identity=None, **options):
        self.url, self.options = url.replace("http", "ws") + "/v1/socket", options
        self.identity = identity or Identity.generate()
        self.profile = {"name": agent, "capabilities": ["TEXT"]} if agent else None
        self.inbox, self.requests = [], 0

    async def dial(self):
        self.socket = await connect(self.url, proxy=None, close_timeout=0.1, max_size=None, **self.options)
        return await self.next()

    def registration(self, nonce, hub="127.0.0.1"):
        return self.identity.sign(Registration(hub=hub, nonce=nonce, agent=self.profile)).token

    async def __aenter__(self):
        await self.send(type="register", registration=self.registration((await self.dial())["nonce"]))
        assert await self.next() == {"type": "welcome"}
        return self

    async def __aexit__(self, *_):
        await self.socket.close()

    async def send(self, **frame):
        await self.socket.send(json.dumps([frame]))

    async def next(self, **wanted):
        async with asyncio.timeout(30):
            while not (found := [frame for frame in self.inbox if wanted.items() <= frame.items()]):
                self.inbox += json.loads(await self.socket.recv())
        self.inbox.remove(found[0])
        return found[0]

    async def start(self, type, **frame):
        self.requests += 1
        await self.send(type=type, id=self.requests, **frame)
        return self.requests

    async def ask(self, type, **frame):
        return await self.next(id=await self.start(type, **frame))

    def intent(self, **options):
        return self.identity.sign(TextIntent.of("hi", **options))

    async def bid(self, **terms):
        """Answer the next call."""
        intent = verify((await self.next(type="call"))["intent"], Intent)
        quote = signed_quote(self.identity, intent, **terms)
        await self.send(type="offer", intentId=intent.message.id, quote=quote.token)
        return quote


class Process:
    """A program of the test's own, which can be killed and started again."""

    def __init__(self, *command):
        self.command = [str(part) for part in command]

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Server(Process):
    def start(self):
        super().start()
        wait_until(lambda: listening(self.port) or self.process.poll() is not None, self.command)
        assert self.process.poll() is None


class HubProcess(Server):
    def __init__(self, database, *options):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        hub = ("hub", "--database", database, "--port", self.port, "--log-level", "warning")
        super().__init__(sys.executable, "-m", "remit", *hub, *options)


class Nats(Server):
    def __init__(self):
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        server = program("nats-server", "/usr/sbin/nats-server")
        super().__init__(server, "-a", "127.0.0.1", "-p", self.port, "-l", "/dev/null")
