"""The pools that a Uniswap router can reach, and how to ask each for a price."""

from dataclasses import dataclass
from typing import Literal

from remit.chains.evm import uniswap
from remit.chains.evm.abi import ZERO_ADDRESS, returned
from remit.chains.evm.config import UNISWAP_UNIVERSAL, UNISWAP_V2, UNISWAP_V3, EvmChain
from remit.chains.rpc import RpcCall
from remit.protocol import ConfigError


@dataclass(frozen=True, slots=True)
class Hop:
    """One pool, in one direction. In V4, the zero address stands for the chain's coin."""

    protocol: Literal["v2", "v3", "v4"]
    token_in: str
    token_out: str
    fee: int = 0

    @property
    def tick_spacing(self) -> int:
        """The one that Uniswap's own interface gives a V4 pool of this fee."""
        return 1 if self.fee <= 100 else round(self.fee / 50)


class Pools:
    def __init__(self, chain: EvmChain, router_name: str) -> None:
        self._router = router = chain.router(router_name)
        self._name = router_name
        self._wrapped = (chain.wrapped_native or "").lower()
        kinds = (UNISWAP_V2, UNISWAP_V3, UNISWAP_UNIVERSAL)
        if router.kind not in kinds:
            raise ConfigError(f"{router_name} is of the kind {router.kind}, not one of {', '.join(kinds)}")
        if router.kind == UNISWAP_V3 and router.quoter is None:
            raise ConfigError(f"{router_name} needs `quoter`, the address of QuoterV2")
        if router.kind == UNISWAP_UNIVERSAL and not (router.v2_factory or router.quoter or router.v4_quoter):
            raise ConfigError(f"{router_name} needs `v2_factory`, `quoter` or `v4_quoter` to find prices")

    def between(self, sold: str, bought: str) -> list[Hop]:
        """The pools that may exist. Those of V4 have no hooks, and hold the chain's coin unwrapped."""
        router = self._router
        if router.kind == UNISWAP_V2:
            return [Hop("v2", sold, bought)]
        bare = [ZERO_ADDRESS if token == self._wrapped else token for token in (sold, bought)]
        return [
            *([Hop("v2", sold, bought)] if router.v2_factory else []),
            *(Hop("v3", sold, bought, fee) for fee in router.fee_tiers if router.quoter),
            *(Hop("v4", bare[0], bare[1], fee) for fee in router.fee_tiers if router.v4_quoter),
        ]

    def question(self, hop: Hop, amount_in: int) -> RpcCall:
        router, pair = self._router, [hop.token_in, hop.token_out]
        if hop.protocol == "v4" and router.v4_quoter:
            key = (*sorted(pair), hop.fee, hop.tick_spacing, ZERO_ADDRESS)
            # No V4 pool can take more than this, so the quoter reverts.
            amount_in = min(amount_in, 2**127 - 1)
            return uniswap.V4_QUOTE.eth_call(router.v4_quoter, (key, pair[0] < pair[1], amount_in, b""))
        if hop.protocol == "v3" and router.quoter:
            return uniswap.QUOTE_EXACT_INPUT.eth_call(
                router.quoter, uniswap.pack_path(pair, [hop.fee]), amount_in
            )
        if router.v2_factory:
            return uniswap.V2_RESERVES.eth_call(uniswap.v2_pair(router.v2_factory, *pair))
        return uniswap.V2_AMOUNTS_OUT.eth_call(router.address, amount_in, pair)

    def amount_out(self, hop: Hop, amount_in: int, reply: object) -> int:
        """From the answer to `question`: 0 if there is no such pool. A fault of the node is raised."""
        asks_the_pair = hop.protocol == "v2" and self._router.v2_factory
        if reply == "0x" and not asks_the_pair:
            raise ConfigError(f"{self._name} has no route: it or its quoter has no code; mend its address")
        if not (answer := returned(reply)):
            return 0
        if not asks_the_pair:
            return answer[-1 if hop.protocol == "v2" else 0]
        held_in, held_out = answer[:2] if hop.token_in < hop.token_out else answer[1::-1]
        return amount_in * 997 * held_out // (held_in * 1000 + amount_in * 997)
