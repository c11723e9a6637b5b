"""The official x402 server and facilitator. Given a node and a token, it prints the server's URL."""

import asyncio
import socket
import sys

import uvicorn
from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from web3 import Account, Web3
from x402 import x402Facilitator, x402ResourceServer
from x402.http import PaymentOption
from x402.http.middleware.fastapi import PaymentMiddlewareASGI
from x402.http.types import RouteConfig
from x402.mechanisms.evm import FacilitatorWeb3Signer, exact
from x402.schemas import AssetAmount

from benchmarks.node import CHAIN_ID, DOMAIN, POLL_S
from benchmarks.shop import PAYEE

NETWORK = f"eip155:{CHAIN_ID}"


class PromptSigner(FacilitatorWeb3Signer):
    def __init__(self, rpc):
        account, self._node = Account.create(), Web3(Web3.HTTPProvider(rpc))
        self._node.provider.make_request("anvil_setBalance", [account.address, hex(10**24)])
        super().__init__(account.key.hex(), rpc)

    def wait_for_transaction_receipt(self, tx_hash):
        """Its own wait would sleep for 100 ms whenever a block came a moment late."""
        self._node.eth.wait_for_transaction_receipt(tx_hash, poll_latency=POLL_S)
        return super().wait_for_transaction_receipt(tx_hash)


def shop(rpc, token):
    facilitator = x402Facilitator()
    exact.register_exact_evm_facilitator(facilitator, PromptSigner(rpc), NETWORK)
    server = x402ResourceServer(facilitator)
    exact.register_exact_evm_server(server, NETWORK)

    def price(request):
        return AssetAmount(amount=request.path.rpartition("/")[2], asset=token, extra=DOMAIN)

    way = PaymentOption(scheme="exact", pay_to=PAYEE, price=price, network=NETWORK)
    app = FastAPI()
    app.add_middleware(
        PaymentMiddlewareASGI, routes={"GET /report/*": RouteConfig(accepts=[way])}, server=server
    )

    @app.get("/report/{units}", response_class=PlainTextResponse)
    async def report(units: int):
        return f"report {units}"

    return app


if __name__ == "__main__":
    config = uvicorn.Config(shop(*sys.argv[1:]), log_level="error", timeout_keep_alive=3600)
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    asyncio.run(uvicorn.Server(config).serve([listener]))
