"""The round on a2a-sdk: three quotes asked for side by side, then one task. Nothing is signed."""

import asyncio
import itertools
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import uvloop
from a2a.client import ClientConfig, create_client
from a2a.helpers.proto_helpers import get_artifact_text, get_message_text, new_text_message
from a2a.types import Role, SendMessageRequest, TaskState

from benchmarks.peers.a2a_agent import card
from benchmarks.worker import PATIENCE_S, child, expect, main, versions

PRICES = (2, 1, 3)


async def ask(client, text):
    request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
    return [reply async for reply in client.send_message(request)][-1]


@asynccontextmanager
async def workload(folder, store="disk"):
    numbers, idle = itertools.count(), []
    async with AsyncExitStack() as stack:
        ports = []
        for price in PRICES:
            where = [folder / f"{price}.db"] if store == "disk" else []
            ports.append(
                await stack.enter_async_context(child("-m", "benchmarks.peers.a2a_agent", price, *where))
            )

        async def connect():
            # A small pool for each round under way: httpx spends much more CPU on one large pool.
            limits = httpx.Limits(keepalive_expiry=None)
            http = httpx.AsyncClient(trust_env=False, timeout=PATIENCE_S, limits=limits)
            config = ClientConfig(streaming=False, httpx_client=await stack.enter_async_context(http))
            return [await create_client(card(port), config) for port in ports]

        async def one_round():
            clients, text = idle.pop() if idle else await connect(), f"job {next(numbers)}"
            quotes = await asyncio.gather(*(ask(client, f"quote {text}") for client in clients))
            prices = [int(get_message_text(quote.message)) for quote in quotes]
            task = (await ask(clients[prices.index(min(prices))], text)).task
            expect(task.status.state, TaskState.TASK_STATE_COMPLETED, "the task's state")
            expect(get_artifact_text(task.artifacts[0]), f"{text} done for 1", "the winner's answer")
            idle.append(clients)

        yield {"round": one_round}, versions("a2a-sdk")


if __name__ == "__main__":
    main(workload, uvloop.run)
