"""The Jupiter agent, against a loopback server that follows the Swap API's OpenAPI description."""

import base64

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from solders.compute_budget import set_compute_unit_price

from remit.agents.jupiter import jupiter_agent
from remit.protocol import ConfigError
from remit.sdk import IntentFailed
from tests.solana.exchange import JUPITER
from tests.solana.kit import SOL, USDC, commit, pay_sol, serving

KEY = "a-secret-key"
REQUIRED = {"inputMint", "outputMint", "amount", "taker"}
OPTIONAL = {"slippageBps", "dexes", "maxAccounts", "wrapAndUnwrapSol"}


def shown(instruction):
    accounts = [
        {"pubkey": str(meta.pubkey), "isSigner": meta.is_signer, "isWritable": meta.is_writable}
        for meta in instruction.accounts
    ]
    data = base64.b64encode(instruction.data).decode()
    return {"programId": str(instruction.program_id), "accounts": accounts, "data": data}


class Api:
    """Everything is worth twice what is paid for it."""

    def __init__(self, world, exchange):
        self.world, self.exchange = world, exchange
        self.queries, self.answer, self.more = [], None, {}
        self.entries = [str(key) for key in (exchange.pool, exchange.venue, exchange.authority)]
        self.table = world.net.add_lookup_table(self.entries)
        exchange.set_price(2, 1)

    async def labels(self, _):
        return web.json_response({str(self.exchange.venue): "Orca V2", str(self.exchange.relay): "Other"})

    async def build(self, request):
        query, exchange = dict(request.query), self.exchange
        self.queries.append(query)
        if request.headers.get("x-api-key") != KEY:
            return web.json_response({"code": 401, "message": "Unauthorized"}, status=401)
        if self.answer is not None:
            return self.answer
        assert REQUIRED <= query.keys() <= REQUIRED | OPTIONAL and 1 <= int(query["maxAccounts"]) <= 64
        symbols = {str(self.world.mint(symbol)): symbol for symbol in ("SOL", "USDC", "GOLD")}
        sold, bought = symbols[query["inputMint"]], symbols[query["outputMint"]]
        amount, bps = int(query["amount"]), int(query["slippageBps"])
        assert query["wrapAndUnwrapSol"] == "true" or "SOL" not in (sold, bought)
        setup, cleanup = exchange.around(sold, amount, bought)
        terms = {name: query[name] for name in ("inputMint", "outputMint")}
        terms |= {"inAmount": str(amount), "outAmount": str(2 * amount)}
        step = {
            "swapInfo": {"ammKey": str(exchange.pool), "label": "Orca V2"} | terms,
            "percent": 100,
            "bps": 10_000,
        }
        blockhash = {"blockhash": [*bytes(self.world.blockhash())], "lastValidBlockHeight": 2**40}
        built = {
            "otherAmountThreshold": str(2 * amount * (10_000 - bps) // 10_000),
            "swapMode": "ExactIn",
            "slippageBps": bps,
            "priceImpactPct": "0",
            "routePlan": [step],
            "computeBudgetInstructions": [shown(set_compute_unit_price(10**9))],
            "setupInstructions": [*map(shown, setup)],
            "swapInstruction": shown(exchange.route(sold, amount, bought, 2 * amount, bps=bps)),
            "cleanupInstruction": shown(cleanup[0]) if cleanup else None,
            "otherInstructions": [],
            "tipInstruction": None,
            "addressesByLookupTableAddress": {self.table: self.entries},
            "blockhashWithMetadata": blockhash,
        }
        return web.json_response(terms | built | self.more)

    def agent(self, api_key=KEY):
        return serving(jupiter_agent(self.world.chain, api_url=self.url, api_key=api_key))


@pytest.fixture
async def api(world, exchange):
    api, app = Api(world, exchange), web.Application()
    app.add_routes(
        [web.get("/swap/v2/build", api.build), web.get("/swap/v2/program-id-to-label", api.labels)]
    )
    async with TestServer(app, host="127.0.0.1") as server:
        api.url = str(server.make_url("/swap/v2"))
        yield api


@pytest.mark.parametrize(("sold", "bought"), [("USDC", "GOLD"), ("SOL", "USDC"), ("USDC", "SOL")])
async def test_a_swap_takes_one_request_and_lands(world, api, sold, bought):
    async with api.agent() as client:
        delivery = await client.submit(world.swap_intent(sold, 10**7, bought, slippage="0.255"))
    [query] = api.queries
    assert (query["taker"], query["slippageBps"], query["dexes"]) == (str(world.user), "25", "Orca V2")
    assert delivery.response.tx.lookup_tables == (api.table,)
    receipt = await commit(world.wallet(), delivery)
    assert (receipt.status, receipt.received, receipt.plan.least_out) == ("confirmed", 2 * 10**7, 19_950_000)


async def test_the_routes_slippage_is_narrowed_to_the_intents_minimum(world, api):
    async with api.agent() as client:
        delivery = await client.submit(world.swap_intent("USDC", USDC, "GOLD", min_amount_out=1_999_001))
    assert (await commit(world.wallet(), delivery)).plan.least_out == 1_999_200


async def test_what_jupiter_adds_is_still_checked_by_the_wallet(world, api):
    api.more = {"otherInstructions": [shown(pay_sol(world.user, world.thief.pubkey(), SOL))]}
    async with api.agent() as client:
        assert (
            await world.refusal(await client.submit(world.swap_intent("USDC", USDC, "GOLD")))
            == "forbidden_call"
        )


async def test_the_client_learns_why_there_is_no_swap(world, api):
    other = {"programId": str(JUPITER), "accounts": [], "data": ""}
    async with api.agent() as client:
        assert await client.quotes(world.swap_intent("USDC", USDC, "GOLD", dex="another")) == []
        with pytest.raises(IntentFailed, match="insufficient funds"):
            await client.submit(world.swap_intent("USDC", 2000 * USDC, "GOLD"))
        for api.answer, why in [
            (web.json_response({"error": "No routes found"}, status=400), "No routes found"),
            (web.Response(status=429), "limits requests"),
            (web.Response(status=302, headers={"Location": "/elsewhere"}), "HTTP 302"),
            (web.Response(text="<html>"), "not with JSON"),
            (web.json_response({"swapInstruction": {"keys": []}}), "cannot be read"),
            (web.json_response({"swapInstruction": other}), "not a version 2 route"),
        ]:
            with pytest.raises(IntentFailed, match=why):
                await client.submit(world.swap_intent("USDC", USDC, "GOLD"))
    async with api.agent(api_key="a-wrong-key") as client:
        with pytest.raises(IntentFailed, match="check api_key") as failure:
            await client.submit(world.swap_intent("USDC", USDC, "GOLD"))
    assert "a-wrong-key" not in str(failure.value)


def test_a_chain_without_jupiter_is_refused_at_once(net):
    with pytest.raises(ConfigError, match="lists no program"):
        jupiter_agent(net.chain, api_url=net.url)
