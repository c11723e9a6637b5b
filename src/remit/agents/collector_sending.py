"""The two ways of putting an authorization on its chain: a key that pays for gas, or an x402 facilitator."""

import re
from collections.abc import Sequence
from fractions import Fraction
from math import ceil
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp

from remit.agents.collector_reading import as_eip3009
from remit.agents.web_api import read_body
from remit.chains.evm.abi import Call
from remit.chains.evm.config import EvmChain
from remit.chains.evm.fees import Market
from remit.chains.evm.transactions import Price, Unsigned
from remit.chains.rpc import Rpc, RpcError
from remit.chains.signer import Signer
from remit.protocol import ConfigError, ProtocolError, RemitError
from remit.protocol.formats import is_http_url, printable
from remit.protocol.wire import MAX_MESSAGE_BYTES, load_json
from remit.sdk.earnings import HeldFee

_FACILITATOR_TIMEOUT_S = 30
_RISE = Fraction(9, 8)
"""Nodes take a replacement only if it offers a tenth more."""
_MAX_RISES = 12
_NONCE_IS_TAKEN = re.compile(r"(?i)(?<!un)known|underpriced|nonce too low")
"""What nodes say when an earlier send has the nonce, which is no failure."""


class Ready(NamedTuple):
    """A fee whose transfer would succeed now."""

    fee: HeldFee
    call: Call
    gas: int


class GasKey:
    def __init__(self, key: Signer) -> None:
        self.address: str | None = key.address
        self._key = key

    async def send(self, chain: EvmChain, node: Rpc, fees: Sequence[Ready]) -> None:
        """What has been sent before goes on the first unmined nonces, to replace a transaction that hangs."""
        tag = "latest" if fees[0].fee.sends else "pending"
        count, *rates = await node.batch(
            ("eth_getTransactionCount", [self.address, tag]), *Market.requests(chain, fees[0].call)
        )
        if isinstance(count, RpcError):
            raise count
        market = Market.read(chain, rates)
        nonce, too_dear = int(count, 16), False
        for fee, call, estimate in fees:
            rise = _RISE ** min(fee.sends, _MAX_RISES)
            price = Price(
                ceil((2 * market.base_fee_wei + market.tip_wei) * rise), ceil(market.tip_wei * rise)
            )
            gas = estimate * 3 // 2  # It costs more once the payee's balance has been emptied.
            if gas * price.most_wei + market.surcharge(gas) > chain.most_costs:
                too_dear = True
                continue
            _, raw = await Unsigned(chain.number, nonce, call, gas, price).sign(self._key)
            nonce += 1
            try:
                await node.call("eth_sendRawTransaction", raw)
            except RpcError as error:
                if not _NONCE_IS_TAKEN.search(error.message):
                    raise _failed(f"{self.address} cannot send on {chain.name}: {error.message}") from None
        if too_dear:
            raise _failed(f"collecting a fee on {chain.name} could cost more than its max_network_fee")


class Facilitator:
    """Its answer is not believed: only the chain says that a fee has been collected."""

    address = None

    def __init__(self, url: str) -> None:
        if not is_http_url(url := url.strip()):
            raise ConfigError("a facilitator's URL should start with http:// or https://, and name a host")
        parts = urlsplit(url)
        self._url = parts._replace(path=f"{parts.path.rstrip('/')}/settle").geturl()

    async def send(self, chain: EvmChain, node: Rpc, fees: Sequence[Ready]) -> None:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_FACILITATOR_TIMEOUT_S)) as session:
            refusals = [await self._settle(session, each.fee) for each in fees]
        if refusal := next(filter(None, refusals), None):
            raise _failed(f"the facilitator did not settle a fee: {printable(refusal, 200)}")

    async def _settle(self, session: aiohttp.ClientSession, fee: HeldFee) -> str | None:
        """Ask for one settlement. Returns the facilitator's reason if it says no."""
        paid, asset = fee.authorization, fee.asset
        terms = {
            "scheme": "exact",
            "network": asset.chain,
            "asset": asset.token,
            "amount": str(paid.value),
            "payTo": paid.payee,
            "maxTimeoutSeconds": _FACILITATOR_TIMEOUT_S,
            "extra": {"name": asset.name, "version": asset.version},
        }
        payment = {"x402Version": 2, "accepted": terms, "payload": as_eip3009(fee).to_dict()}
        body = {"x402Version": 2, "paymentPayload": payment, "paymentRequirements": terms}
        try:
            async with session.post(self._url, json=body, allow_redirects=False) as reply:
                text = await read_body(reply, MAX_MESSAGE_BYTES)
        except (aiohttp.ClientError, TimeoutError) as error:  # Its text may hold the URL, and so a key.
            raise _failed(f"the facilitator did not answer ({type(error).__name__})") from None
        try:
            answer: Any = load_json(text)
            return None if answer["success"] is True else str(answer["errorReason"])
        except (ProtocolError, KeyError, TypeError):
            return f"it answered with HTTP {reply.status}, and no settlement"


def _failed(why: str) -> RemitError:
    return RemitError(why, code="cannot_collect")
