"""One a2a-sdk agent process. A quote is a plain message, and only the winner's task is stored."""

import socket
import sys

import uvloop
from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import DatabaseTaskStore, InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.applications import Starlette
from uvicorn import Config, Server

from benchmarks.worker import DURABILITY, expect_durable, in_wal_mode


def card(port):
    url = f"http://127.0.0.1:{port}/"
    return AgentCard(
        name=f"agent-{port}",
        description="A bidder",
        version="1",
        supported_interfaces=[AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")],
        capabilities=AgentCapabilities(streaming=False),
        skills=[AgentSkill(id="job", name="job", description="Quote for a job, and do it", tags=["text"])],
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
    )


class Bidder(AgentExecutor):
    def __init__(self, price):
        self.price = price

    async def execute(self, context, queue):
        text = context.get_user_input()
        if text.startswith("quote "):
            await queue.enqueue_event(new_text_message(self.price))
            return
        task = new_task_from_user_message(context.message)
        await queue.enqueue_event(task)
        updater = TaskUpdater(queue, task.id, task.context_id)
        await updater.add_artifact([new_text_part(f"{text} done for {self.price}")])
        await updater.complete()

    async def cancel(self, context, queue):
        raise NotImplementedError


async def serve(price, database=None):
    store = InMemoryTaskStore()
    if database:
        engine = create_async_engine(f"sqlite+aiosqlite:///{in_wal_mode(database)}")
        async with engine.connect() as connection:
            expect_durable((await connection.exec_driver_sql(DURABILITY)).one())
        store = DatabaseTaskStore(engine)
        await store.initialize()
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    app = Starlette(
        routes=create_jsonrpc_routes(DefaultRequestHandler(Bidder(price), store, card(port)), "/")
    )
    print(port, flush=True)
    await Server(Config(app, http="httptools", log_level="error", timeout_keep_alive=3600)).serve([listener])


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
