"""A small payments bot for the tests, and the check that every history must pass."""

import asyncio
import socket
from contextlib import asynccontextmanager
from decimal import Decimal

from pydantic import BaseModel

from remit.chat import ChatAgent, FunctionModel, Swarm, ToolCall


class Pay(BaseModel):
    amount: Decimal
    order: str = "A"


def pay(amount=100, **more):
    return ToolCall("pay", {"amount": amount, **more})


def check_history(messages):
    """Every call is followed by exactly one result, no result lacks a call, and ids are distinct."""
    waiting, seen = [], set()
    for message in messages:
        if message.role == "tool":
            assert waiting and waiting.pop(0) == message.tool_call_id, messages
        else:
            assert not waiting, messages
            waiting = [call.id for call in message.tool_calls]
            assert all(waiting) and len(set(waiting) - seen) == len(waiting), messages
            seen.update(waiting)
    assert not waiting, messages
    return messages


def outputs(messages):
    return [message.content for message in messages if message.role == "tool"]


def follow_ups(messages):
    return [message.content for message in messages if message.follow_up]


def statuses(turn):
    return [action.status for action in turn.actions]


async def until(condition):
    async with asyncio.timeout(60):
        while not (value := await found if asyncio.iscoroutine(found := condition()) else found):
            await asyncio.sleep(0.005)
    return value


@asynccontextmanager
async def serving(app):
    import uvicorn

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        task = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await task


def obedient(messages, tools):
    """Pays when the user says `pay AMOUNT [ORDER]`, and otherwise says "ok"."""
    last = messages[-1]
    word, *rest = last.content.split() or [""]
    if last.role == "user" and word == "pay":
        return ToolCall("pay", dict(zip(("amount", "order"), rest, strict=False)))
    return "ok"


def script(*replies):
    """Gives these replies in turn, raising those that are exceptions, and then says "ok"."""
    left = list(replies)

    def reply(messages, tools):
        if left and isinstance(left[0], Exception):
            raise left.pop(0)
        return left.pop(0) if left else "ok"

    return reply


class Bot:
    """Remembers its payments and its model's requests across the swarms that it makes."""

    def __init__(self, store, model=obedient, limits=None, **options):
        self.store, self.model, self.limits, self.options = store, model, limits, options
        self.paid, self.requests, self.offered, self.setup = [], [], [], {}

    async def pay(self, params, ctx):
        self.paid.append(params.amount)
        return f"paid {params.amount}"

    def reply(self, messages, tools):
        self.requests.append(check_history(messages))
        self.offered.append([tool.name for tool in tools])
        return self.model(messages, tools)

    def given(self, **setup):
        """Set the arguments of `Swarm` itself."""
        self.setup = setup
        return self

    def swarm(self, **options):
        model = FunctionModel(self.reply)
        agents = [
            ChatAgent("payments", model=model, prompt="You pay.", handoffs=["sales"]),
            ChatAgent("sales", model=model, prompt=lambda ctx: f"You sell to {ctx.client_id}."),
        ]
        swarm = Swarm(agents, store=self.store, limits=self.limits, **self.setup)
        options = {"execute_action": self.pay, "success_message": "Confirm it", **self.options, **options}
        swarm.add_commit_action("pay", agent="payments", description="Pay.", params=Pay, **options)
        return swarm
