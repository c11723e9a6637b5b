"""The Across agent, against a mock of `GET /suggested-fees` and Across's own contract."""

import asyncio
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import tomlkit
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from remit import Client, ConfigError, Desk, Hub, IntentFailed
from remit.agents.across import across_agent
from tests.apps.conftest import Cli
from tests.bridges.worlds import STRANGER


@asynccontextmanager
async def mock_api(world):
    """Numbers are strings, as the service writes them."""
    api = SimpleNamespace(asked=[], status=200, changes={})

    async def fees(request):
        api.asked.append((dict(request.query), request.headers.get("Authorization")))
        scale = 10**12 if request.query.get("allowUnmatchedDecimals") == "true" else 1
        reply = {
            "outputAmount": str(int(request.query["amount"]) * scale * 998 // 1000),
            "timestamp": str(world.here.now() - 100),
            "fillDeadline": str(int(time.time()) + 6 * 3600 + 100),
            "isAmountTooLow": False,
            "exclusiveRelayer": STRANGER,
            "exclusivityDeadline": 3,
            "spokePoolAddress": world.here.pool,
        }
        return web.json_response(reply | api.changes, status=api.status)

    app = web.Application()
    app.router.add_get("/api/suggested-fees", fees)
    async with Server(app, host="127.0.0.1") as server:
        api.bridges = [
            {
                "across": {
                    "address": side.pool,
                    "tokens": ["USDC", "WETH"],
                    "api": str(server.make_url("/api")),
                }
            }
            for side in (world.here, world.there)
        ]
        yield api


def write_home(folder, owner, api):
    owner.key.save(folder / "evm.json", "", weak=True)
    (folder / "password").write_text("")
    chains = {
        chain.name: chain.model_dump(
            mode="json", include={"id", "rpc", "tokens", "wrapped_native", "finality"}
        )
        | {"bridges": bridges, "key": "evm.json", "password_file": "password"}
        for chain, bridges in zip(owner.chains(), api.bridges, strict=True)
    }
    policy = {"max_bridge_fee": "0.2", "limits": {symbol: {"per_day": "100"} for symbol in ("USDC", "ETH")}}
    (folder / "remit.toml").write_text(tomlkit.dumps({"hub": "embedded", "chains": chains, "policy": policy}))
    return folder / "remit.toml"


async def test_the_embedded_hub_bridges_at_the_apis_price(owner, world, tmp_path, monkeypatch):
    monkeypatch.setenv("ACROSS_API_KEY", "secret")
    monkeypatch.setenv("ACROSS_INTEGRATOR_ID", "0x00a1")
    async with mock_api(world) as api, Desk.from_config(write_home(tmp_path, owner, api)) as desk:
        run = await desk.request("bridge", {"amount": "50", "token": "usdc", "to": "there"}, wait_s=0)
        while not run.receipt.awaits_fill:
            run = await desk.resume(run.key, wait_s=0)
        assert world.fill()
        run = await desk.resume(run.key)
    assert run.outcome == "Confirmed: bridged 50 USDC, and 49.9 USDC arrived on there."
    assert run.response["tx"]["data"].endswith("1dc0de00a1")
    ends = {"inputToken": world.here.tokens["USDC"], "outputToken": world.there.tokens["USDC"]}
    query = {"originChainId": "31337", "destinationChainId": "31338", "amount": "50000000"}
    more = {"allowUnmatchedDecimals": "true", "integratorId": "0x00a1"}
    assert api.asked == [(ends | query | more, "Bearer secret")]


async def test_what_the_api_cannot_price_gets_no_quote_and_says_why(owner, world):
    async with mock_api(world) as api, Hub(drain_s=0) as hub, Client(hub.url) as client:
        chains = owner.chains(*({"bridges": each} for each in api.bridges))
        async with across_agent(chains).connected(hub.url):
            for api.status, api.changes, why in [
                (400, {"message": "Amount is higher than available liquidity"}, "available liquidity"),
                (401, {}, "check api_key"),
                (200, {"isAmountTooLow": True}, "too small"),
                (200, {"outputAmount": "0"}, "does not cover"),
                (200, {"outputAmount": None}, "cannot be read"),
                (200, {"spokePoolAddress": STRANGER}, "another contract"),
            ]:
                with pytest.raises(IntentFailed, match=why):
                    await client.submit(owner.intent())
            asked = len(api.asked)
            assert await client.quotes(owner.intent("1", "DAI")) == []
            assert await client.quotes(owner.intent(bridge="other")) == []
            assert len(api.asked) == asked
        with pytest.raises(ConfigError, match="integrator id"):
            across_agent(chains, integrator_id="me")
        with pytest.raises(ConfigError, match="fewer than two"):
            across_agent(chains[:1])


async def test_the_agent_command_runs_the_across_agent(owner, world, tmp_path):
    async with mock_api(world) as api, Hub(drain_s=0) as hub, Client(hub.url) as client:
        write_home(tmp_path, owner, api)
        running = Cli(tmp_path).running("agent", "across", "--hub", hub.url)
        assert (await asyncio.to_thread(running.__enter__))["name"] == "across"
        try:
            assert [quote.amount_out for quote in await client.quotes(owner.intent("1", "ETH"))] == [
                998 * 10**15
            ]
        finally:
            await asyncio.to_thread(running.__exit__, None, None, None)
