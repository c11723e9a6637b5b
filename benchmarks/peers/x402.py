"""A paid call with the official x402 client, which asks no node and records nothing."""

import base64
import http.client
import json
import secrets
import time
from contextlib import asynccontextmanager, closing
from urllib.parse import urlsplit

from eth_account import Account
from x402 import x402Client
from x402.http.clients import x402HttpxClient
from x402.mechanisms.evm import EthAccountSigner, exact

from benchmarks.node import CHAIN_ID, DOMAIN, SECRET
from benchmarks.shop import open_shop
from benchmarks.worker import PATIENCE_S, expect, main, versions

FIELDS = {
    "from": "address",
    "to": "address",
    "value": "uint256",
    "validAfter": "uint256",
    "validBefore": "uint256",
    "nonce": "bytes32",
}
TYPES = {"TransferWithAuthorization": [{"name": name, "type": kind} for name, kind in FIELDS.items()]}


def payment_for(account, demand):
    (way,) = json.loads(base64.b64decode(demand))["accepts"]
    ends, nonce = str(int(time.time()) + way["maxTimeoutSeconds"]), f"0x{secrets.token_hex(32)}"
    terms = dict(zip(FIELDS, (account.address, way["payTo"], way["amount"], "0", ends, nonce), strict=True))
    domain = DOMAIN | {"chainId": CHAIN_ID, "verifyingContract": way["asset"]}
    signature = account.sign_typed_data(domain, TYPES, terms).signature.to_0x_hex()
    payment = {"x402Version": 2, "accepted": way, "payload": {"authorization": terms, "signature": signature}}
    return base64.b64encode(json.dumps(payment).encode())


@asynccontextmanager
async def workload(folder):
    """`call` is the official client. `bare` only asks the price, signs and asks again."""
    account, client = Account.from_key(SECRET), x402Client().set_spend_controls(False)
    exact.register_exact_evm_client(client, EthAccountSigner(account), f"eip155:{CHAIN_ID}")
    async with open_shop(account.address) as shop, x402HttpxClient(client, trust_env=False) as official:
        connection = http.client.HTTPConnection(urlsplit(shop.url).netloc, timeout=PATIENCE_S)

        async def call():
            url, content = shop.next_order()
            expect((await official.get(url)).text, content, "the content")

        def ask(url, headers):
            connection.request("GET", urlsplit(url).path, headers=headers)
            reply = connection.getresponse()
            return reply.getheader("payment-required"), reply.read().decode()

        async def bare():
            url, content = shop.next_order()
            demand, _ = ask(url, {})
            expect(ask(url, {"payment-signature": payment_for(account, demand)})[1], content, "the content")

        with closing(connection):
            yield {"call": call, "bare": bare}, versions("x402")


if __name__ == "__main__":
    main(workload)
