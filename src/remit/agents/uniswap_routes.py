"""Finds the best route through one Uniswap router, and writes its transaction."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from remit.agents.uniswap_pools import Hop, Pools
from remit.agents.uniswap_universal import universal_swap_calldata
from remit.chains.evm import uniswap
from remit.chains.evm.abi import DEPOSIT, WITHDRAW
from remit.chains.evm.config import UNISWAP_V2, UNISWAP_V3, EvmChain
from remit.chains.rpc import Rpc
from remit.protocol import NATIVE, EthTx, SwapIntent, less_slippage

DEADLINE_S = 1200

_MAX_CONNECTORS = 4
_GAS_PER_HOP = 150_000


@dataclass(frozen=True, slots=True)
class Route:
    """Tokens as pools know them, and the pools between them. With no hop, it only wraps or unwraps."""

    path: tuple[str, ...]
    amount_out: int
    hops: tuple[Hop, ...] = ()

    @property
    def fees(self) -> tuple[int, ...]:
        return tuple(hop.fee for hop in self.hops)

    @property
    def typical_gas(self) -> int:
        """A node cannot estimate a swap whose approval is still to come."""
        return _GAS_PER_HOP * max(len(self.hops), 1)


class Exchange:
    def __init__(self, chain: EvmChain, router_name: str, rpc: Rpc) -> None:
        self._chain = chain
        self._router = chain.router(router_name)
        self._pools = Pools(chain, router_name)
        self._rpc = rpc

    async def best_route(self, intent: SwapIntent) -> Route | None:
        """Direct, or through one of the chain's first four tokens, in two round trips at most."""
        swap = intent.data
        first, goal = self._chain.pooled(swap.input_token), self._chain.pooled(swap.output_token)
        start = Route((first,), swap.amount)
        if first == goal:
            return start
        listed = [token.address.lower() for token in self._chain.tokens[:_MAX_CONNECTORS]]
        connectors = [token for token in listed if token not in (first, goal)]
        one_hop = await self._extend([(start, token) for token in (goal, *connectors)])
        two_hops = await self._extend([(route, goal) for route in one_hop if route.path[-1] != goal])
        whole = [route for route in (*one_hop, *two_hops) if route.path[-1] == goal]
        return max(whole, key=lambda route: route.amount_out, default=None)

    async def transaction(self, intent: SwapIntent, route: Route, quoted: int) -> EthTx:
        """The swap, with the minimum that the wallet will insist on."""
        swap, gas_limit = intent.data, 2 * route.typical_gas
        native_in, native_out = swap.input_token == NATIVE, swap.output_token == NATIVE
        value = swap.amount if native_in else 0
        if not route.hops:
            data = DEPOSIT.encode() if native_in else WITHDRAW.encode(swap.amount)
            return EthTx(to=route.path[0], data="0x" + data.hex(), value=value, gas_limit=gas_limit)
        head = await self._rpc.call("eth_getBlockByNumber", "latest", False)
        terms: uniswap.Terms = {
            "amount_in": swap.amount,
            "min_out": max(swap.min_amount_out or 0, less_slippage(quoted, swap.slippage)),
            "recipient": intent.user.address,
            "deadline": max(int(time.time()), int(head["timestamp"], 16)) + DEADLINE_S,
            "native_in": native_in,
            "native_out": native_out,
        }
        if self._router.kind == UNISWAP_V2:
            data = uniswap.v2_swap_calldata(route.path, **terms)
        elif self._router.kind == UNISWAP_V3:
            data = uniswap.v3_swap_calldata(route.path, route.fees, **terms)
        else:
            data = universal_swap_calldata(route.path, route.hops, self._router.version, **terms)
        return EthTx(to=self._router.address, data="0x" + data.hex(), value=value, gas_limit=gas_limit)

    async def _extend(self, legs: Sequence[tuple[Route, str]]) -> list[Route]:
        """Carry each route on to its token by the best pool. One that no pool carries is left out."""
        pools = self._pools
        tries = [(route, token, hop) for route, token in legs for hop in pools.between(route.path[-1], token)]
        questions = [pools.question(hop, route.amount_out) for route, _, hop in tries]
        replies = await self._rpc.batch(*questions) if tries else []
        best: dict[tuple[str, ...], Route] = {}
        for (route, token, hop), reply in zip(tries, replies, strict=True):
            amount_out, path = pools.amount_out(hop, route.amount_out, reply), (*route.path, token)
            if amount_out > (best[path].amount_out if path in best else 0):
                best[path] = Route(path, amount_out, (*route.hops, hop))
        return list(best.values())
