"""The official x402 facilitator, server and client, on loopback. It runs in the environment beside it.

Its one argument is its settings, as JSON. `POST /official-client` fetches a URL with the official client.
"""

import json
import sys
import threading
import time

import httpx
import uvicorn
from eth_account import Account
from fastapi import FastAPI
from solders.keypair import Keypair
from x402 import x402Client, x402Facilitator, x402ResourceServer
from x402.http import FacilitatorConfig, HTTPFacilitatorClient, PaymentOption
from x402.http.clients import x402HttpxClient
from x402.http.middleware.fastapi import PaymentMiddlewareASGI
from x402.http.types import RouteConfig
from x402.mechanisms.evm import EthAccountSigner, FacilitatorWeb3Signer
from x402.mechanisms.evm import exact as evm
from x402.mechanisms.svm import FacilitatorKeypairSigner, utils
from x402.mechanisms.svm import exact as svm
from x402.schemas import AssetAmount, PaymentPayload, PaymentRequirements

given = json.loads(sys.argv[1])
EVM, SOLANA = given["evm"], given["solana"]

# The package takes only the three public clusters' ids, so the devnet's stands in for one of them.
utils.SOLANA_TESTNET_CAIP2 = SOLANA["id"]
utils.NETWORK_CONFIGS[SOLANA["id"]] = {"rpc_url": SOLANA["rpc"], "ws_url": ""}

facilitator = x402Facilitator()
evm.register_exact_evm_facilitator(facilitator, FacilitatorWeb3Signer(EVM["key"], EVM["rpc"]), EVM["id"])
fee_payer = FacilitatorKeypairSigner(Keypair.from_seed(bytes.fromhex(SOLANA["key"])), SOLANA["rpc"])
svm.register_exact_svm_facilitator(facilitator, fee_payer, SOLANA["id"])
settling = FastAPI()


@settling.get("/supported")
def supported():
    return facilitator.get_supported().model_dump(by_alias=True, exclude_none=True)


@settling.post("/{step}")
async def verify_or_settle(step: str, body: dict):
    payload = PaymentPayload.model_validate(body["paymentPayload"])
    terms = PaymentRequirements.model_validate(body["paymentRequirements"])
    done = await {"verify": facilitator.verify, "settle": facilitator.settle}[step](payload, terms)
    return done.model_dump(by_alias=True, exclude_none=True)


own = FacilitatorConfig(url=f"http://127.0.0.1:{given['facilitatorPort']}")
server = x402ResourceServer(HTTPFacilitatorClient(own))
evm.register_exact_evm_server(server, EVM["id"])
svm.register_exact_svm_server(server, SOLANA["id"], SOLANA["rpc"])


def route(chain, **extra):
    price = AssetAmount(amount="10000", asset=chain["usdc"], extra=extra)
    return RouteConfig(
        accepts=[PaymentOption(scheme="exact", pay_to=chain["payTo"], price=price, network=chain["id"])]
    )


selling = FastAPI()
routes = {"GET /evm": route(EVM, name="USD Coin", version="2"), "GET /solana": route(SOLANA)}
selling.add_middleware(PaymentMiddlewareASGI, routes=routes, server=server)


@selling.get("/{chain}")
def report(chain: str):
    return {"report": chain}


@selling.post("/official-client")
async def official_client(body: dict):
    client = x402Client().set_spend_controls(False)
    evm.register_exact_evm_client(client, EthAccountSigner(Account.from_key(body["key"])), EVM["id"])
    try:
        async with x402HttpxClient(client) as http:
            return {"status": (await http.get(body["url"])).status_code}
    except Exception as error:
        if not isinstance(error.__cause__ or error, httpx.TransportError):
            raise
        return {"status": None}


first = uvicorn.Server(uvicorn.Config(settling, port=given["facilitatorPort"], log_level="warning"))
threading.Thread(target=first.run, daemon=True).start()
while not first.started:
    time.sleep(0.01)
uvicorn.run(selling, port=given["port"], log_level="warning")
