"""A paid endpoint on the devnet: it speaks x402 version 2, and settles its own payments on either chain."""

import asyncio
import base64
from typing import Any, Self

from aiohttp import web
from solders.message import to_bytes_versioned
from solders.pubkey import Pubkey
from solders.signature import Signature
from solders.transaction import VersionedTransaction

from remit.actions import x402
from remit.chains.evm import EvmKey
from remit.chains.evm.abi import Call
from remit.chains.evm.authorizations import Authorization
from remit.chains.evm.transactions import Price, Unsigned
from remit.chains.rpc import Rpc
from remit.chains.solana import SolanaKey, messages
from remit.chains.solana.node import Node
from remit.chains.solana.programs import COMPUTE_BUDGET, MEMO
from remit.devnet.evm import EvmDevnet
from remit.devnet.solana import SolanaDevnet
from remit.protocol import RemitError
from remit.support.recent import Recent

PRICE = "0.01"
"""In USDC."""
_GAS, _GAS_PRICE = 200_000, Price(100 * 10**9, 10**8)


class Shop:
    """Sells a report at `url`, within `async with`. A payment that comes again gets the report again."""

    url: str

    def __init__(self, evm: EvmDevnet, solana: SolanaDevnet) -> None:
        self.evm_key, self.solana_key = EvmKey.generate(), SolanaKey.generate()
        self._evm, self._solana = evm.chain, solana.chain
        self._rpc, self._node = Rpc(evm.chain.rpc), Node(solana.chain)
        self._sold = Recent[str, dict[str, Any]](1000)
        self._till = asyncio.Lock()
        evm.fund(self.evm_key.address, ETH="100")
        solana.fund(self.solana_key.address, SOL="10", USDC="0")

    async def __aenter__(self) -> Self:
        self._server = web.ServerRunner(web.Server(self.handle, access_log=None), shutdown_timeout=0.1)
        await self._server.setup()
        await web.TCPSite(self._server, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._server.addresses[0][1]}/report"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._server.cleanup()
        await self._rpc.close()
        await self._node.close()

    def ways(self) -> list[dict[str, Any]]:
        """How it can be paid, as the `accepts` of a 402."""
        ways = []
        for chain, payee in ((self._evm, self.evm_key.address), (self._solana, self.solana_key.address)):
            usdc = chain.token("USDC")
            extra = usdc.eip3009.model_dump() if usdc.eip3009 else {"feePayer": payee}
            terms = {"asset": usdc.address, "amount": str(usdc.units(PRICE)), "payTo": payee, "extra": extra}
            ways.append({"scheme": "exact", "network": chain.id, "maxTimeoutSeconds": 60, **terms})
        return ways

    def demand(self, why: str = "payment is required") -> web.Response:
        asked = {
            "x402Version": x402.VERSION,
            "error": why,
            "resource": {"url": self.url},
            "accepts": self.ways(),
        }
        return web.json_response({}, status=402, headers={x402.REQUIRED: x402.encode(asked)})

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if (header := request.headers.get(x402.SIGNATURE)) is None:
            return self.demand()
        async with self._till:
            try:
                settled = self._sold.get(header) or await self.settle(header)
            except (RemitError, ValueError, LookupError, TypeError) as error:
                return self.demand(f"the payment was not taken: {error}")
            self._sold.put(header, settled)
        report = {
            "report": "WETH is 2,000 USDC at alpha, and 2,020 at beta.",
            "paidBy": settled["transaction"],
        }
        return web.json_response(report, headers={x402.RESPONSE: x402.encode(settled)})

    async def settle(self, header: str) -> dict[str, Any]:
        """Check a payment and submit it, as a facilitator would."""
        payment = x402.decode(header)
        if (way := payment["accepted"]) not in self.ways():
            raise ValueError("it is on other terms")
        submit = self._submit_evm if way["network"] == self._evm.id else self._submit_solana
        payer, transaction = await submit(payment["payload"], int(way["amount"]))
        return {"success": True, "payer": payer, "transaction": transaction, "network": way["network"]}

    async def _submit_evm(self, payload: dict[str, Any], price: int) -> tuple[str, str]:
        given, me = Authorization.from_dict(payload), self.evm_key.address
        if (given.payee.lower(), given.value) != (me.lower(), price):
            raise ValueError("it does not pay this shop its price")
        call = Call(me, self._evm.token("USDC").address, given.calldata())
        _, nonce = await self._rpc.gather(
            ("eth_call", [call.to_rpc(), "latest"]), ("eth_getTransactionCount", [me, "pending"])
        )
        _, raw = await Unsigned(self._evm.number, int(nonce, 16), call, _GAS, _GAS_PRICE).sign(self.evm_key)
        return given.payer, await self._rpc.call("eth_sendRawTransaction", raw)

    async def _submit_solana(self, payload: dict[str, Any], price: int) -> tuple[str, str]:
        transaction = VersionedTransaction.from_bytes(base64.b64decode(payload["transaction"]))
        signable = to_bytes_versioned(transaction.message)
        message, (usdc,) = (
            messages.parse_message(signable),
            await self._node.assets(self._solana.token("USDC")),
        )
        me, payer = messages.signers(message)
        moves = [i for i in messages.instructions(message, []) if i.program_id not in (COMPUTE_BUDGET, MEMO)]
        if me != Pubkey.from_string(self.solana_key.address) or moves != [usdc.transfer(payer, me, price)]:
            raise ValueError("it does not pay this shop its price")
        mine = Signature.from_bytes(await self.solana_key.sign(signable))
        raw = messages.encode_transaction(message, {me: mine, payer: transaction.signatures[1]})
        return str(payer), await self._node.call("sendTransaction", raw, {"encoding": "base64"})
