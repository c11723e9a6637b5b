"""Who gets in, and how much they may ask."""

import asyncio
import json
import socket
import ssl
from uuid import uuid4

import pytest
from websockets.exceptions import ConnectionClosed

from remit import Client
from remit.hub import Hub, Limits
from remit.protocol import ConfigError, Identity, Intent, TextIntent, verify
from remit.protocol.signing import _encode
from remit.sdk import HubError
from tests.hub.support import Peer, agent_for, market, until
from tests.support.servers import certificate


async def refusal(entering):
    with pytest.raises(HubError) as caught:
        async with entering:
            pass
    return caught.value.code


async def test_a_registration_is_good_for_one_connection_to_one_hub():
    async with Hub(public_hosts=["hub.example"]) as hub:
        first, second, third, fourth = (Peer(hub.url) for _ in range(4))
        token = first.registration((await first.dial())["nonce"], hub="Hub.example")
        await first.send(type="register", registration=token)
        assert await first.next() == {"type": "welcome"}
        await second.dial()
        await second.send(type="register", registration=token)
        relayed = third.registration((await third.dial())["nonce"], hub="other.example")
        await third.send(type="register", registration=relayed)
        await fourth.dial()
        await fourth.start("agents")
        codes = [(await peer.next(fatal=True))["code"] for peer in (second, third, fourth)]
        assert codes == ["unauthorized", "wrong_hub", "unauthorized"]


async def test_only_the_keys_on_an_allow_list_get_in_and_only_in_their_role():
    friend, owner = agent_for(), Identity.generate()
    lists = {"allowed_agents": [friend.public_key], "allowed_clients": [owner.public_key]}
    async with market(friend, client={"identity": owner}, **lists) as (hub, client):
        assert (await client.submit(TextIntent.of("hi"))).response.content == "echo"
        assert await refusal(agent_for(identity=owner).connected(hub.url)) == "forbidden"
        assert await refusal(Client(hub.url)) == "forbidden"


async def test_a_ban_disconnects_and_outlasts_a_restart(store):
    agent = agent_for()
    async with market(database=store) as (hub, client):
        running = asyncio.create_task(agent.run(hub.url))
        await until(client.agents)
        await hub.ban(agent.public_key)
        with pytest.raises(HubError, match="banned"):
            await running
    async with Hub(store) as hub:
        assert await refusal(agent.connected(hub.url)) == "forbidden"
        await hub.unban(agent.public_key)
        async with agent.connected(hub.url):
            pass


async def test_a_round_runs_over_tls_and_an_unknown_certificate_is_refused(tmp_path, monkeypatch):
    cert, key = certificate(tmp_path)
    trust = ssl.create_default_context(cafile=cert)
    async with market(agent_for(ssl=trust), client={"ssl": trust}, tls_cert=cert, tls_key=key) as (
        hub,
        client,
    ):
        assert hub.url.startswith("https://127.0.0.1:")
        assert (await client.submit(TextIntent.of("hi"))).response.content == "echo"
        with pytest.raises(HubError, match="certificate"):
            await agent_for().run(hub.url)
    monkeypatch.setattr("remit.support.serving.REQUEST_WITHIN_S", 0.1)
    async with Hub(tls_cert=cert, tls_key=key) as hub, asyncio.timeout(30):
        no_handshake, writer = await asyncio.open_connection("127.0.0.1", int(hub.url.rpartition(":")[2]))
        assert await no_handshake.read() == b""
        writer.close()


async def test_settings_that_cannot_work_are_named(tmp_path):
    for settings, words in [
        ({"nats": "nats://127.0.0.1:1"}, "postgresql"),
        ({"quote_window_s": 0}, "quote_window_s"),
        ({"operator_token": "short"}, "16 characters"),
        ({"allowed_agents": ["echo"]}, "allowed_agents"),
        ({"tls_cert": tmp_path / "absent.pem"}, "absent.pem"),
    ]:
        with pytest.raises(ConfigError, match=words):
            async with Hub(**settings):
                pass
    async with Hub() as hub:
        with pytest.raises(ConfigError, match="cannot listen"):
            await Hub(port=int(hub.url.rpartition(":")[2])).__aenter__()


async def test_a_rate_limit_refuses_a_peer_and_only_slows_the_sdk():
    async with (
        market(agent_for(), limits=Limits(requests_per_s=20)) as (hub, client),
        Peer(hub.url) as flooder,
    ):
        await flooder.socket.send(json.dumps([{"type": "agents", "id": id} for id in range(200)]))
        refused = await flooder.next(code="rate_limited")
        assert 0 < refused["retryAfterSeconds"] <= 0.05
        deliveries = await asyncio.gather(*(client.submit(TextIntent.of("hi")) for _ in range(25)))
        assert {delivery.response.content for delivery in deliveries} == {"echo"}


async def test_open_intents_are_limited_for_each_client(store):
    async with market(agent_for(), database=store, limits=Limits(open_intents=2)) as (hub, client):
        first = TextIntent.of("hi")
        (quote,), _ = await client.quotes(first), await client.quotes(TextIntent.of("hi"))
        with pytest.raises(HubError, match="2 open intents"):
            await client.quotes(TextIntent.of("hi"))
        assert await client.quotes(first) == [quote]
        async with Client(hub.url) as other:
            assert await other.quotes(TextIntent.of("hi"))
        await client.accept(quote)
        assert await client.quotes(TextIntent.of("hi"))


async def test_connections_are_limited():
    async with market(limits=Limits(connections=1)) as (hub, _):
        assert await refusal(Client(hub.url)) == "overloaded"


async def test_priority_orders_the_queue_and_the_queue_is_bounded():
    limits = Limits(auctions=1, queued_intents=3)
    async with (
        Hub(limits=limits, quote_window_s=20, drain_s=0) as hub,
        Peer(hub.url) as client,
        Peer(hub.url, agent="a") as agent,
    ):
        for priority in ("low", "low", "medium", "high"):
            await client.ask("submit", intent=client.intent(priority=priority).token, watch=True)
        assert (await client.ask("submit", intent=client.intent().token))["code"] == "overloaded"
        order = []
        for _ in range(4):
            intent = verify((await agent.next(type="call"))["intent"], Intent).message
            order.append(intent.metadata.priority)
            await agent.send(type="offer", intentId=intent.id)
    assert order == ["low", "high", "medium", "low"]


async def test_requests_under_way_are_bounded():
    limits = Limits(pending_bytes=16_000)
    async with Hub(limits=limits, drain_s=0) as hub, Peer(hub.url) as client, Peer(hub.url, agent="silent"):
        await client.start("submit", intent=client.intent().token)
        assert (await client.ask("submit", intent=client.intent().token))["code"] == "overloaded"


async def test_messages_that_are_too_large_or_too_deep_are_refused():
    async with Hub() as hub, Peer(hub.url) as client, Peer(hub.url) as other:
        deep = client.identity.sign(Intent.custom("X", json.loads('{"a":' * 40 + "1" + "}" * 40)))
        assert (await client.ask("submit", intent=deep.token))["code"] == "too_deep"
        assert (await client.ask("submit", intent=_encode(bytes(300_000))))["code"] == "too_large"
        await client.socket.send("[" * 100_000)
        assert (await client.next(fatal=True))["code"] == "invalid_message"
        with pytest.raises(ConnectionClosed):
            await other.socket.send(" " * 2**21)
            await other.next()


async def test_a_slow_reader_is_dropped_and_others_carry_on(caplog):
    async with market(agent_for(), limits=Limits(backlog_bytes=100_000)) as (hub, client):
        narrow = socket.socket()
        narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        narrow.connect(("127.0.0.1", int(hub.url.rpartition(":")[2])))
        async with Peer(hub.url, sock=narrow) as slow:
            slow.socket.transport.pause_reading()
            with pytest.raises(ConnectionClosed):
                while True:
                    await slow.socket.send(json.dumps([{"type": uuid4().hex * 30, "id": 1}] * 50))
                    await asyncio.sleep(0)
        assert f"dropped {slow.identity.public_key}" in caplog.text
        assert (await client.submit(TextIntent.of("hi"))).response.content == "echo"
