"""A seed's x402 seller. It asks the price that its URL names, and treats each payment as the seed decides."""

import asyncio
import random

from aiohttp import web

from remit.actions import x402

_WAYS = {"sells": 6, "settles late": 3, "takes and fails": 2, "takes and hangs up": 2, "hangs up": 1,
         "turns it down": 2}  # fmt: skip


class Seller:
    def __init__(self, scene, seed):
        self._scene, self._rng = scene, random.Random(f"seller {seed}")

    async def __aenter__(self):
        serving = web.Server(self._serve, access_log=None)
        self._server = await asyncio.get_running_loop().create_server(serving, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _serve(self, request):
        scene, chain = self._scene, self._scene.chain
        payment = scene.payment_of(request.path[1:])
        terms = {"asset": scene.token.address, "amount": str(payment.amount), "payTo": payment.recipient}
        way = {"scheme": "exact", "network": chain.settings.id, "maxTimeoutSeconds": 60, **terms}
        demand = {"x402Version": 2, "accepts": [way | {"extra": chain.terms_for(payment.recipient)}]}
        refusal = web.Response(status=402, headers={x402.REQUIRED: x402.encode(demand)})
        if (header := request.headers.get(x402.SIGNATURE)) is None:
            return refusal
        scene.log.send(name := chain.hold(x402.decode(header)["payload"]))
        [does] = self._rng.choices(list(_WAYS), list(_WAYS.values()))
        scene.log.tell(f"    the seller {does}")
        if does.startswith(("sells", "takes")):
            chain.collect(name)
        if does.endswith("hangs up") and request.transport:
            request.transport.abort()
        return refusal if does == "turns it down" else web.Response(status=500 if "fails" in does else 200)
