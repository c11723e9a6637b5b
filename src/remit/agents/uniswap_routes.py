"""Finds the best route through one Uniswap router, and writes its transaction."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from remit.chains.evm import uniswap
from remit.chains.evm.abi import DEPOSIT, WITHDRAW, returned
from remit.chains.evm.config import UNISWAP_V2, UNISWAP_V3, EvmChain
from remit.chains.rpc import Call, Rpc
from remit.protocol import NATIVE, ConfigError, EthTx, SwapIntent, less_slippage

DEADLINE_S = 1200

_MAX_CONNECTORS = 4
_GAS_PER_HOP = 150_000


@dataclass(frozen=True, slots=True)
class Route:
    """Tokens as pools know them, and each hop's fee tier. With no hop, it only wraps or unwraps."""

    path: tuple[str, ...]
    fees: tuple[int, ...]
    amount_out: int

    @property
    def typical_gas(self) -> int:
        """A node cannot estimate a swap whose approval is still to come."""
        return _GAS_PER_HOP * max(len(self.fees), 1)


class Exchange:
    def __init__(self, chain: EvmChain, router_name: str, rpc: Rpc) -> None:
        self._chain = chain
        self._router = router = chain.router(router_name)
        self._rpc = rpc
        if router.kind not in (UNISWAP_V2, UNISWAP_V3):
            raise ConfigError(f"{router_name} is of the kind {router.kind}, not {UNISWAP_V2} or {UNISWAP_V3}")
        if router.kind == UNISWAP_V3 and router.quoter is None:
            raise ConfigError(f"{router_name} needs `quoter`, the address of QuoterV2")

    async def best_route(self, intent: SwapIntent) -> Route | None:
        """Direct, or through one of the chain's first four tokens, in two round trips at most."""
        swap = intent.data
        first, goal = self._chain.pooled(swap.input_token), self._chain.pooled(swap.output_token)
        start = Route((first,), (), swap.amount)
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
        if not route.fees:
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
        else:
            data = uniswap.v3_swap_calldata(route.path, route.fees, **terms)
        return EthTx(to=self._router.address, data="0x" + data.hex(), value=value, gas_limit=gas_limit)

    async def _extend(self, legs: Sequence[tuple[Route, str]]) -> list[Route]:
        """Carry each route on to its token by the best pool. One that no pool carries is left out."""
        v2 = self._router.kind == UNISWAP_V2
        tries = [
            (route, token, fee) for route, token in legs for fee in ((0,) if v2 else self._router.fee_tiers)
        ]
        replies = await self._rpc.batch(*(self._price(*each) for each in tries)) if tries else []
        best: dict[tuple[str, ...], Route] = {}
        for (route, token, fee), reply in zip(tries, replies, strict=True):
            answer = returned(reply)
            amount_out, path = answer[-1 if v2 else 0] if answer else 0, (*route.path, token)
            if amount_out > (best[path].amount_out if path in best else 0):
                best[path] = Route(path, (*route.fees, fee), amount_out)
        return list(best.values())

    def _price(self, route: Route, token: str, fee: int) -> Call:
        hop = [route.path[-1], token]
        if self._router.kind == UNISWAP_V3 and self._router.quoter:
            packed = uniswap.pack_path(hop, [fee])
            return uniswap.QUOTE_EXACT_INPUT.eth_call(self._router.quoter, packed, route.amount_out)
        return uniswap.V2_AMOUNTS_OUT.eth_call(self._router.address, route.amount_out, hop)
