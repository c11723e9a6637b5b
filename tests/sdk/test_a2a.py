"""The A2A bidder, against a2a-sdk's own server."""

import asyncio
import socket
import sys
from contextlib import asynccontextmanager

import pytest
from a2a.helpers.proto_helpers import (
    get_data_parts,
    new_data_part,
    new_task_from_user_message,
    new_text_message,
    new_text_part,
)
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from starlette.applications import Starlette
from uvicorn import Config, Server

from remit import ConfigError, Intent, RemitError, TextIntent
from remit.agents.a2a import a2a_agent, check_card
from remit.sdk import IntentFailed
from tests.hub.support import Process, market, until
from tests.support.servers import free_port


class Poet(AgentExecutor):
    def __init__(self):
        self.runs, self.may_finish = 0, asyncio.Event()

    async def execute(self, context, queue):
        self.runs += 1
        if (text := context.get_user_input()) == "quickly":
            return await queue.enqueue_event(new_text_message("at once"))
        await queue.enqueue_event(task := new_task_from_user_message(context.message))
        updater = TaskUpdater(queue, task.id, task.context_id)
        if text == "ask me":
            return await updater.requires_input(updater.new_agent_message([new_text_part("about what?")]))
        if data := get_data_parts(context.message.parts):
            await updater.add_artifact([new_data_part({"twice": 2 * data[0]["n"], "half": 0.5})])
        else:
            await updater.start_work(updater.new_agent_message([new_text_part("thinking")]))
            await updater.add_artifact([new_text_part("roses ")], artifact_id="poem")
            await self.may_finish.wait()
            await updater.add_artifact([new_text_part("are red")], artifact_id="poem", append=True)
        return await updater.complete()

    async def cancel(self, context, queue):
        raise NotImplementedError


@asynccontextmanager
async def serving(*, streaming=True, binding="JSONRPC"):
    poet, listener = Poet(), socket.create_server(("127.0.0.1", 0))
    poet.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    card = AgentCard(
        name="poet",
        supported_interfaces=[AgentInterface(url=poet.url, protocol_binding=binding, protocol_version="1.0")],
        capabilities=AgentCapabilities(streaming=streaming),
    )
    handler = DefaultRequestHandler(poet, InMemoryTaskStore(), card)
    routes = create_jsonrpc_routes(handler, "/") if binding == "JSONRPC" else create_rest_routes(handler)
    app = Starlette(routes=[*create_agent_card_routes(card), *routes])
    server = Server(Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=1))
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield poet
    finally:
        server.should_exit = True
        await task


def said(events, kind):
    return [event.message for event in events if event.kind == kind]


@pytest.mark.parametrize("options", [{}, {"streaming": False}, {"binding": "HTTP+JSON"}], ids=str)
async def test_messages_tasks_and_data_come_back_as_responses(options):
    async with (
        serving(**options) as poet,
        market(a2a_agent(poet.url, agent_fee="0.3"), a2a_agent(poet.url, capability="DOUBLE")) as (_, client),
    ):
        poem = asyncio.create_task(client.submit(TextIntent.of("a poem"), on_event=(events := []).append))
        await until(lambda: said(events, "progress") == ["thinking"])
        poet.may_finish.set()
        assert ((await poem).response.content, str((await poem).quote.agent_fee)) == ("roses are red", "0.3")
        assert "".join(said(events, "partial")) == ("roses are red" if options.get("streaming", True) else "")

        assert (await client.submit(TextIntent.of("quickly"))).response.content == "at once"
        response = (await client.submit(Intent.custom("DOUBLE", {"n": 21}))).response
        assert (response.is_json, response.parsed()) == (True, {"twice": 42, "half": 0.5})
        assert "42.0" not in response.content
        with pytest.raises(IntentFailed, match="ended as input_required: about what"):
            await client.submit(TextIntent.of("ask me"))
        assert poet.runs == 4


async def test_a_job_runs_once_though_the_bidder_is_killed_and_the_request_repeated(tmp_path):
    async with serving() as poet, market(reconnect_grace_s=120) as (hub, client):
        options = ("--fee", "0.2", "--job-time", "120", "--hub", hub.url, "--home", tmp_path)
        with Process(sys.executable, "-m", "remit", "agent", "a2a", poet.url, *options) as bidder:
            await until(client.agents, 60)
            events = []
            poem = asyncio.create_task(
                client.submit(TextIntent.of("a poem"), key="k", on_event=events.append)
            )
            await until(lambda: said(events, "progress"))
            bidder.kill()
            poem.cancel()
            poet.may_finish.set()
            bidder.start()
            delivery = await client.submit(TextIntent.of("a poem"), key="k")
    assert (delivery.response.content, str(delivery.quote.agent_fee), poet.runs) == (
        "roses are red",
        "0.2",
        1,
    )


async def test_a_question_that_is_asked_again_after_a_timeout_takes_its_task_over():
    async with serving() as poet, market(a2a_agent(poet.url, execute_timeout_s=1)) as (_, client):
        with pytest.raises(IntentFailed, match="took more than"):
            await client.submit(TextIntent.of("a poem"), key="k")
        poet.may_finish.set()
        assert (await client.submit(TextIntent.of("a poem"), key="k")).response.content == "roses are red"
        assert poet.runs == 1
        await client.submit(TextIntent.of("a poem"), key="another")
        assert poet.runs == 2


async def test_an_a2a_agent_that_is_down_makes_no_quote():
    url = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(RemitError, match="no usable A2A card"):
        await check_card(url)
    async with market(a2a_agent(url)) as (_, client):
        assert await client.quotes(TextIntent.of("hi")) == []


@pytest.mark.parametrize(
    "mistake", [{"url": "poet"}, {"capability": "SWAP"}, {"job_s": 0}, {"token": "a\nb"}]
)
def test_a_bad_setting_is_refused(mistake):
    with pytest.raises(ConfigError):
        a2a_agent(**{"url": "http://127.0.0.1:1"} | mistake)
