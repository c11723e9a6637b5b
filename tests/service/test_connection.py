"""How `Desk.connect` meets TLS, and servers that misbehave."""

import asyncio
import ssl
from contextlib import asynccontextmanager

import pytest

from remit import ConfigError
from remit.actions import connection
from remit.actions.connection import ServiceLink, ServiceUnavailable
from remit.support import http
from tests.support.servers import certificate

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n[]"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "_PATIENCE_S", 0)
    monkeypatch.setattr(connection, "_MAX_REPLY_BYTES", 100)


@asynccontextmanager
async def link_to(answer, *, hangs_up=False, tls=None):
    """A link to a server that gives every request this answer, and the client's port for each request."""
    ports = []

    async def serve(reader, writer):
        while line := await reader.readline():
            if line == b"\r\n":
                ports.append(writer.get_extra_info("peername")[1])
                writer.write(answer)
                if hangs_up:
                    break
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        link = ServiceLink(f"http{'s' * bool(tls)}://127.0.0.1:{server.sockets[0].getsockname()[1]}", "token")
        try:
            yield link, ports
        finally:
            await link.close()


@pytest.mark.parametrize(("hangs_up", "connections"), [(False, 1), (True, 2)])
async def test_a_connection_is_used_again_while_the_server_keeps_it(hangs_up, connections):
    async with link_to(OK, hangs_up=hangs_up) as (link, ports):
        for _ in range(2):
            assert await link.get("pending") == []
            await asyncio.sleep(0.02)
    assert len(set(ports)) == connections


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (b"HTTP/1.1 307 Moved\r\nLocation: /other\r\n\r\n", "answered HTTP 307"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n[]", "does not answer"),
        (b"HTTP/1.1 200 OK\r\n\r\n" + b" " * 101, "over 100 bytes"),
        (b"HTTP/1.1 200 OK\r\n\r\n[", "does not answer|not as Remit does"),
        (b"SSH-2.0\r\n", "does not answer"),
    ],
    ids=["a redirect", "cut short", "too large", "cut short by a proxy", "not HTTP"],
)
async def test_a_bad_answer_is_named_and_leads_to_no_other_request(answer, said):
    async with link_to(answer, hangs_up=True) as (link, ports):
        with pytest.raises(ServiceUnavailable, match=said):
            await link.get("pending")
        with pytest.raises(ServiceUnavailable, match=said):
            await anext(link.lines("runs.jsonl"))
    assert len(ports) == 2


async def test_a_silent_server_is_given_up_on(monkeypatch):
    monkeypatch.setattr(http, "_READ_S", 0.05)
    async with link_to(b"") as (link, _):
        with pytest.raises(ServiceUnavailable, match="does not answer"):
            await link.get("pending")


async def test_the_token_goes_only_to_a_server_whose_certificate_is_trusted(tmp_path, monkeypatch):
    cert, key = certificate(tmp_path)
    (tls := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)).load_cert_chain(cert, key)
    async with link_to(OK, hangs_up=True, tls=tls) as (link, ports):
        with pytest.raises(ConfigError, match="not trusted"):
            await link.get("pending")
    assert not ports

    monkeypatch.setenv("SSL_CERT_FILE", str(cert))
    async with link_to(OK, hangs_up=True, tls=tls) as (link, _):
        assert await link.get("pending") == []


def test_the_link_works_on_uvloop():
    async def ask():
        async with link_to(OK) as (link, _):
            return await link.get("pending")

    with asyncio.Runner(loop_factory=pytest.importorskip("uvloop").new_event_loop) as runner:
        assert runner.run(ask()) == []


def test_streams_that_are_left_unfinished_end_quietly_with_their_loop():
    errors, streams = [], []

    async def read_a_line_of_each():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
        async with link_to(b"HTTP/1.1 200 OK\r\n\r\none\ntwo\n", hangs_up=True) as (link, _):
            streams.extend(link.lines("runs.jsonl") for _ in range(20))
            return {await anext(stream) for stream in streams}

    assert (asyncio.run(read_a_line_of_each()), errors) == ({b"one"}, [])
