"""Connections that bring no request are closed, and cannot crowd out those that do."""

import asyncio
import resource
import socket
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import httpx
import pytest
from starlette.responses import PlainTextResponse

from remit.hub import Limits
from remit.protocol import TextIntent
from remit.support import serving
from remit.support.serving import BoundedServer, limit_bodies
from tests.hub.support import agent_for, market

REQUEST = b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(serving, "REQUEST_WITHIN_S", 0.5)


@pytest.fixture
def enough_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


async def dial(url):
    return await asyncio.open_connection("127.0.0.1", urlsplit(url).port)


async def read_until_closed(reader, writer):
    try:
        async with asyncio.timeout(60):
            with suppress(ConnectionError):
                return await reader.read()
        return b""
    finally:
        writer.close()


async def test_idle_sockets_make_room_for_requests(enough_files, monkeypatch):
    monkeypatch.setattr(serving, "REQUEST_WITHIN_S", 600)
    async with market(agent_for(), limits=Limits(connections=10)) as (hub, client):
        idle = [await dial(hub.url) for _ in range(1200)]
        async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
            assert (await http.get(f"{hub.url}/healthz")).status_code == 200
        assert (await client.submit(TextIntent.of("hi"))).response.content == "echo"
        assert await read_until_closed(*idle[0]) == b""
        for _, writer in idle:
            writer.close()


@pytest.mark.parametrize("first", [b"", REQUEST[:-2], REQUEST + REQUEST[:-2]])
async def test_a_socket_that_owes_a_request_is_closed_and_a_websocket_is_not(impatient, first):
    async def trickle(writer):
        while first:
            await asyncio.sleep(0.05)
            writer.write(b"X: y\r\n")

    async with market(agent_for()) as (hub, client):
        await client.submit(TextIntent.of("hi"))
        peers = set(hub._web.peers)
        reader, writer = await dial(hub.url)
        writer.write(first)
        trickling = asyncio.create_task(trickle(writer))
        await read_until_closed(reader, writer)
        trickling.cancel()
        assert hub._web.peers == peers and len(peers) == 2


@asynccontextmanager
async def other_server(app, **options):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = BoundedServer(app, **options)
        running = asyncio.create_task(server.serve([listener]))
        await server.listening.wait()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await running


async def test_another_server_gets_the_same_limits_and_a_slow_answer_is_not_cut(impatient):
    async def slow(scope, receive, send):
        await asyncio.sleep(0.7)
        await PlainTextResponse((await receive())["body"])(scope, receive, send)

    async def post(url, length, body):
        reader, writer = await dial(url)
        writer.write(b"POST / HTTP/1.1\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (length, body))
        return (await read_until_closed(reader, writer)).rpartition(b"\n")[2]

    async with other_server(limit_bodies(slow, 5, lambda error: PlainTextResponse(str(error), 400))) as url:
        assert await asyncio.gather(post(url, 5, b"hello"), post(url, 6, b"hello!"), post(url, 5, b"h")) == [
            b"hello",
            b"the body is larger than 5 bytes",
            b"the body did not arrive within 0.5 s",
        ]


async def test_an_endless_head_is_cut_off(monkeypatch):
    monkeypatch.setattr(serving, "REQUEST_WITHIN_S", 600)
    async with other_server(PlainTextResponse("hi")) as url:
        reader, writer = await dial(url)
        writer.write(REQUEST[:-2] + b"X: " + b"y" * serving.MAX_HEAD_BYTES)
        assert await read_until_closed(reader, writer) == b""
