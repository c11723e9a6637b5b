"""A program written against the first release. test_upgrade.py runs it on that release's own code.

Each line of input is a command, as a JSON list, and is answered by a line of JSON.
"""

import asyncio
import json
import sys
from contextlib import AsyncExitStack

import remit
from remit import ChatAgent, Desk, FunctionModel, Swarm, ToolCall
from remit.actions import add_wallet_actions, send_intent, swap_intent
from remit.agents.evm_transfer import evm_transfer_agent
from remit.hub import Hub
from remit.wallet.config import read_config


async def yes(verdict):
    return verdict.approval("ann")


class Program:
    def __init__(self, stack):
        self.stack = stack

    async def source(self):
        return remit.__file__

    async def open(self, config):
        self.desk = await self.stack.enter_async_context(Desk.from_config(config))
        await self.desk.wallet.pending()

    async def close(self):
        await self.stack.aclose()

    async def send(self, key, amount, token, to, decider=None):
        intent = send_intent(self.desk.wallet, amount, token, to)
        return await self._run(intent, key, decider)

    async def swap(self, key, decider=None):
        return await self._run(swap_intent(self.desk.wallet, "50", "USDC", "WETH", dex="alpha"), key, decider)

    async def _run(self, intent, key, decider):
        run = await self.desk.run(intent, key=key, confirm=yes if decider == "yes" else decider, wait_s=0)
        return run.status

    async def ask(self, key):
        return (await self.desk.run(remit.TextIntent.of("hello"), key=key)).status

    async def resume(self, key):
        return (await self.desk.resume(key, wait_s=0)).status

    async def commit(self, key, amount, to):
        """By the wallet alone, so that the history does not know of it."""
        wallet = self.desk.wallet
        delivery = await self.desk.client.submit(send_intent(wallet, amount, "USDC", to))
        receipt = await wallet.commit(delivery, key=key, approval=await yes(await wallet.check(delivery)))
        return (await wallet.wait(receipt)).status

    async def decide(self, key, decision, by_desk):
        decider = self.desk if by_desk else self.desk.wallet
        return (await getattr(decider, decision)((await self.desk.wallet.request(key)).id, by="ann")).status

    async def resolve(self, key):
        return (await self.desk.wallet.resolve(key, happened=False, by="ann")).status

    async def budgets(self):
        return {chain.name: await self.desk.wallet.budget(chain.name) for chain in self.desk.wallet.chains}

    async def chat(self, store, amount, to):
        script = iter([ToolCall("send", {"amount": amount, "token": "USDC", "to": to})])
        swarm = Swarm([ChatAgent("a", model=FunctionModel(lambda *_: next(script, "Noted.")))], store=store)
        add_wallet_actions(swarm, self.desk, agent="a")
        async with swarm:
            return [action.status for action in (await swarm.session("ann").complete("Pay.")).actions]

    async def hub(self):
        return (await self.stack.enter_async_context(Hub(drain_s=0))).url

    async def agent(self, hub, config):
        agent = evm_transfer_agent(read_config(config).open_chains()[0])
        await self.stack.enter_async_context(agent.connected(hub))


async def main():
    async with AsyncExitStack() as stack:
        program = Program(stack)
        while line := await asyncio.to_thread(sys.stdin.readline):
            name, *arguments = json.loads(line)
            try:
                answer = await getattr(program, name)(*arguments)
            except Exception as error:
                answer = f"error: {error}"
            print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
