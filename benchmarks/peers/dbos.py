"""The write turn on DBOS: as three bare steps, async or in threads, and under pydantic-ai."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from uuid import uuid4

from dbos import DBOS

from benchmarks.worker import DURABILITY, Till, amount_in, expect_durable, in_wal_mode, main, versions


def call_for(text):
    return {"id": uuid4().hex, "name": "pay", "amount": amount_in(text)}


def async_steps(till):
    @DBOS.step()
    async def ask(text):
        return call_for(text)

    @DBOS.step()
    async def pay(call):
        return till.pay(call["amount"])

    @DBOS.step()
    async def answer(output):
        return output

    @DBOS.workflow()
    async def converse(text):
        return await answer(await pay(await ask(text)))

    return converse


def sync_steps(till):
    """DBOS's database calls block, so this form saves it a change of thread for each."""
    threads = ThreadPoolExecutor(64)

    @DBOS.step()
    def ask(text):
        return call_for(text)

    @DBOS.step()
    def pay(call):
        return till.pay(call["amount"])

    @DBOS.step()
    def answer(output):
        return output

    @DBOS.workflow()
    def converse(text):
        return answer(pay(ask(text)))

    return lambda text: asyncio.wrap_future(threads.submit(converse, text))


def pydantic_ai_agent(till):
    from pydantic_ai import Agent
    from pydantic_ai.durable_exec.dbos import DBOSDurability
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
    from pydantic_ai.models.function import FunctionModel

    async def script(messages, info):
        last = messages[-1].parts[-1]
        if isinstance(last, ToolReturnPart):
            return ModelResponse(parts=[TextPart(last.content)])
        return ModelResponse(parts=[ToolCallPart("pay", {"amount": amount_in(last.content)})])

    @DBOS.step()
    async def pay(amount: int) -> str:
        """Pay an amount."""
        return till.pay(amount)

    agent = Agent(FunctionModel(script), name="payments", tools=[pay], capabilities=[DBOSDurability()])

    @DBOS.workflow()
    async def converse(text):
        return (await agent.run(text)).output

    return converse


@asynccontextmanager
async def workload(folder, form="async"):
    with closing(Till()) as till:
        converse = {"async": async_steps, "sync": sync_steps, "pydantic-ai": pydantic_ai_agent}[form](till)
        config = {
            "name": "bench",
            "system_database_url": f"sqlite:///{in_wal_mode(folder / 'db')}",
            "application_version": "1",
            "enable_otlp": False,
            "log_level": "ERROR",
        }
        dbos = DBOS(config=config)
        DBOS.launch()
        try:
            with dbos._sys_db.engine.connect() as connection:
                expect_durable(connection.exec_driver_sql(DURABILITY).one())
            yield {"turn": till.checked(converse)}, versions("dbos", "pydantic-ai-slim")
        finally:
            DBOS.destroy()


if __name__ == "__main__":
    main(workload)
