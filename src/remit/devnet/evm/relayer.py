"""Fills the deposits between embedded chains, and bids on bridging between them."""

import logging
import threading
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Self

from remit.chains.evm.abi import APPROVE, Call
from remit.chains.evm.across import FILL_RELAY, Relay
from remit.chains.evm.bridges import Route, at_par, routes
from remit.devnet.evm.devnet import BRIDGE, EvmDevnet
from remit.devnet.evm.ledger import Block
from remit.devnet.evm.views import log_views, wire
from remit.protocol import RemitError

if TYPE_CHECKING:
    from remit.sdk import Agent

log = logging.getLogger(__name__)

_ADDRESS = "0x" + b"remit devnet relayer".hex()
_FEE_PER_MILLE = 1
_FILL_S = 3600


class Relayer:
    """Inside `with`, it fills each fair deposit as soon as it is mined. Its agent asks 0.1%."""

    def __init__(self, *devnets: EvmDevnet) -> None:
        self._devnets = {each.chain.number: each for each in devnets}
        self._deposits: SimpleQueue[tuple[Relay, int] | None] = SimpleQueue()
        self._working = threading.Event()
        self._thread = threading.Thread(target=self._work, name="remit-relayer", daemon=True)

    def __enter__(self) -> Self:
        for devnet in self._devnets.values():
            devnet.fund(_ADDRESS, USDC="100000000", WETH="100000")
            approval = APPROVE.encode(devnet.chain.bridges[BRIDGE].address, 2**255)
            devnet.impersonate(*(Call(_ADDRESS, token.address, approval) for token in devnet.chain.tokens))
            devnet.on_block(partial(self._notice, devnet))
        self.resume()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._deposits.put(None)
        self.resume()
        self._thread.join()

    def pause(self) -> None:
        """Let deposits wait, until `resume`."""
        self._working.clear()

    def resume(self) -> None:
        self._working.set()

    def agent(self) -> "Agent":
        from remit.agents.across import FillTerms, deposit_agent

        async def terms(route: Route, amount: int) -> FillTerms:
            whole = at_par(amount, route.deposited, route.filled)
            now = self._devnets[route.source.number].now()
            return FillTerms(whole * (1000 - _FEE_PER_MILLE) // 1000, now, now + _FILL_S)

        return deposit_agent([each.chain for each in self._devnets.values()], BRIDGE, terms)

    def _notice(self, devnet: EvmDevnet, block: Block) -> None:
        bridge = devnet.chain.bridges[BRIDGE].address.lower()
        for entry in (wire(each) for _, ran in block.transactions for each in log_views(ran)):
            if entry["address"] == bridge and (found := Relay.read(entry, devnet.chain.number)):
                self._deposits.put(found)

    def _work(self) -> None:
        while found := self._deposits.get():
            self._working.wait()
            relay, there = found[0], self._devnets.get(found[1])
            if there and self._is_fair(relay, there):
                fill = FILL_RELAY.encode(relay.struct(), relay.origin, bytes(32))
                try:
                    there.impersonate(Call(_ADDRESS, there.chain.bridges[BRIDGE].address, fill))
                except RemitError as error:
                    log.info("deposit %s was not filled: %s", relay.deposit_id, error)

    def _is_fair(self, relay: Relay, there: EvmDevnet) -> bool:
        found = routes(self._devnets[relay.origin].chain, there.chain, f"0x{relay.input_token:040x}")
        is_pair = any(int(route.filled.address, 16) == relay.output_token for route in found)
        return is_pair and relay.output_amount <= relay.input_amount
