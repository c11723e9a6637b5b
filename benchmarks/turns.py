"""The write turn: a message, a scripted model calls `pay`, the action runs, and the model answers."""

from contextlib import asynccontextmanager, closing
from time import perf_counter
from uuid import uuid4

from pydantic import BaseModel

from benchmarks.worker import Till, amount_in, expect, main, versions
from remit import ChatAgent, FunctionModel, Swarm, ToolCall

# The user's message, the call, its result, the success message and the answer.
MESSAGES_PER_TURN = 5
SHORT = 100


class Payment(BaseModel):
    amount: int


async def script(messages, tools):
    if messages[-1].follow_up:
        return messages[-2].content
    return ToolCall("pay", {"amount": amount_in(messages[-1].content)})


@asynccontextmanager
async def workload(folder, store="disk", history=None):
    """Remit's write turn. store=disk|memory. history=N compares conversations of 100 and N messages."""
    till = Till()

    async def pay(params, ctx):
        return till.pay(params.amount)

    agent = ChatAgent("payments", model=FunctionModel(script))
    swarm = Swarm([agent], store={"disk": folder / "chat.db", "memory": ":memory:"}[store])
    swarm.add_commit_action(
        "pay",
        agent="payments",
        description="Pay an amount.",
        params=Payment,
        execute_action=pay,
        success_message="Tell the user.",
    )

    async def converse(text, client_id=None):
        turn = await swarm.session(client_id or uuid4().hex).complete(text, message_id=text)
        expect(turn.status, "completed", "the turn's status")
        return turn.text

    async def conversation_of(length):
        """An operation that adds a turn to a conversation of so many messages."""
        client_id = uuid4().hex
        turn = till.checked(lambda text: converse(text, client_id))
        for _ in range(length // MESSAGES_PER_TURN):
            await turn()
        expect(len(await swarm.session(client_id).history()), length, "the number of messages")
        return turn

    async def short():
        # Each turn makes its conversation longer, so each needs another one.
        turn = await conversation_of(SHORT - MESSAGES_PER_TURN)
        await turn()  # Counting the messages has cooled the caches.
        start = perf_counter()
        await turn()
        return perf_counter() - start

    with closing(till):
        async with swarm:
            if history:
                yield {"short": short, "long": await conversation_of(int(history))}, versions("remit")
            else:
                yield {"turn": till.checked(converse)}, versions("remit")


if __name__ == "__main__":
    main(workload)
