"""The service as any HTTP or MCP client meets it."""

import asyncio
import ssl
from functools import partial

import aiohttp
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from remit import ConfigError
from remit.actions import Desk
from remit.apps.mcp import mcp_server
from remit.apps.service import Address
from remit.support.serving import BoundedServer
from tests.support.servers import certificate, free_port

SEND = {"amount": 5, "token": "usdc", "to": "bob", "key": 1042}


async def test_no_owners_route_opens_to_a_grant_and_none_without_a_token(owner):
    token, described = await owner.grant(), await (await owner.http.get("/openapi.json")).json()
    routes = [
        (method, path, "owner" in about.get("tags", ()))
        for path, methods in described["paths"].items()
        for method, about in methods.items()
        if path.startswith("/v1")
    ]
    routes += [("get", "/api/history", True), ("post", "/api/approve?id=1", True), ("post", "/api/run", True)]
    assert {"/v1/approve", "/v1/grants", "/v1/unfreeze"} < {path for _, path, owners in routes if owners}
    for method, path, is_owners in routes:
        assert (await owner.call(method, path, "wrong"))[0] == 401
        assert ((await owner.call(method, path, token))[0] == 403) == is_owners, path
    assert [(await owner.http.get(path)).status for path in ("/healthz", "/readyz")] == [200, 200]


async def test_arguments_are_read_exactly_or_refused_by_name(owner):
    token = await owner.grant()
    for change, words in (
        ({"dry_run": True}, "dry_run"),
        ({"key": None}, "key"),
        ({"amount": "1,5"}, "comma"),
    ):
        status, reply = await owner.call("post", "/v1/requests/send", token, json=SEND | change)
        assert (status, words in reply["error"]["message"]) == (400, True)
    status, run = await owner.call("post", "/v1/requests/send", token, json=SEND)
    assert (status, run["key"], run["status"], owner.paid()) == (200, "1042", "confirmed", 5)
    assert (await owner.call("post", "/v1/requests/send", token, json=SEND | {"amount": 6, "wait": 0}))[
        0
    ] == 409
    _, (day,) = await owner.call("get", "/v1/spending", owner.token)
    assert (day["grant"], day["token"], day["amount"]) == ("agent", "USDC", "5")


async def test_a_request_goes_on_after_its_answer(owner):
    token = await owner.grant()
    swap = {"amount": "5", "sell": "USDC", "buy": "WETH", "key": "k", "wait": 0}
    assert (await owner.call("post", "/v1/requests/swap", token, json=swap))[1]["status"] == "running"
    assert (await owner.call("post", "/v1/run/resume", token, json={"key": "k"}))[1]["status"] == "confirmed"


async def test_size_nesting_and_rate_are_limited(owner, monkeypatch):
    token = await owner.grant()
    for body, status in ((b" " * 70_000, 413), (b"[" * 60_000, 400), (b'{"key": "a", "key": "b"}', 400)):
        assert (await owner.call("post", "/v1/requests/send", token, data=body))[0] == status
    await owner.stack.aclose()
    monkeypatch.setattr("remit.apps.service.server.REQUESTS_PER_S", 0.001)
    await owner.start()
    for offered, statuses in (("wrong", [401, 429]), (token, [200, 429]), (owner.token, [200, 200])):
        assert [(await owner.call("get", "/v1/pending", offered))[0] for _ in range(2)] == statuses


async def test_a_socket_that_sends_nothing_is_closed(unstarted, monkeypatch):
    monkeypatch.setattr("remit.support.serving.REQUEST_WITHIN_S", 0.1)
    reader, writer = await asyncio.open_connection("127.0.0.1", (await unstarted.start()).url.split(":")[2])
    assert await reader.read() == b""
    writer.close()


async def test_beyond_loopback_it_needs_tls_or_a_named_proxy(unstarted, tmp_path):
    with pytest.raises(ConfigError, match="--tls-cert"):
        Address(host="0.0.0.0")
    cert, key = certificate(tmp_path)
    owner = await unstarted.start(address=Address(tls_cert=cert, tls_key=key))
    trusting = ssl.create_default_context(cafile=cert)
    assert (await owner.call("get", "/v1/pending", owner.token, ssl=trusting)) == (200, [])


async def test_behind_a_proxy_it_answers_to_that_name_only(unstarted):
    port = free_port()
    owner = await unstarted.start(address=Address(port=port, proxy="wallet.example"))
    assert owner.service.console.startswith("https://wallet.example/#token=")
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as proxy:
        for host, origin, status in (
            ("wallet.example", "https://wallet.example", 200),
            ("wallet.example", "https://other.example", 403),
            ("other.example", "https://wallet.example", 403),
        ):
            assert (await proxy.get("/healthz", headers={"Host": host, "Origin": origin})).status == status


async def test_mcp_on_the_same_port_works_within_the_callers_grant_and_its_keys(unstarted):
    owner = await unstarted.start(mcp=True)
    token = await owner.grant()
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False)
    async with http, Client(streamable_http_client(f"{owner.url}/mcp", http_client=http)) as client:
        results = [
            await client.call_tool("send", SEND | change) for change in ({}, {"key": "b", "amount": 16})
        ]
    assert [each.structured_content.get("code") for each in results] == [None, "over_grant_limit"]
    assert (await owner.call("post", "/v1/requests/send", token, json=SEND))[1]["status"] == "confirmed"
    async with Desk.connect(owner.url, token) as desk, Client(mcp_server(desk)) as client:
        assert (await client.call_tool("send", SEND)).structured_content["status"] == "confirmed"
    assert ((await owner.desk.get("grant:agent:1042")).status, owner.paid()) == ("confirmed", 5)
    await owner.stack.aclose()  # The MCP SDK must be left by the task that entered it.


async def test_neither_a_stranger_nor_a_grant_can_take_every_connection(unstarted, monkeypatch):
    monkeypatch.setattr("remit.apps.service.server.BoundedServer", partial(BoundedServer, max_connections=8))
    monkeypatch.setattr("remit.apps.service.server.MAX_OPEN", 1)
    owner, idle = await unstarted.start(), []
    for _ in range(12):
        idle.append((await asyncio.open_connection("127.0.0.1", owner.url.split(":")[2]))[1])
        idle[-1].write(b"POST /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9\r\n\r\n")
        await asyncio.sleep(0.01)
    assert (await owner.call("get", "/v1/pending", owner.token))[0] == 200
    for writer in idle:
        writer.close()

    owner.net.evm.pause_mining()
    token = await owner.grant()
    both = (owner.call("post", "/v1/requests/send", token, json=SEND | {"wait": 0.5}) for _ in range(2))
    assert sorted(status for status, _ in await asyncio.gather(*both)) == [200, 429]
    assert (await owner.http.get("/v1/pending")).headers["WWW-Authenticate"] == "Bearer"
