"""A seed's relayer. It fills a deposit at once, late or never, and may fill other terms under its id."""

import random
import time
from contextlib import contextmanager

from remit.agents.across import FillTerms, deposit_agent
from remit.chains.evm.abi import Call
from remit.chains.evm.across import FILL_RELAY, Relay
from remit.devnet.evm.devnet import BRIDGE
from remit.devnet.evm.views import log_views, wire
from tests.simulation.chains import WHALE

_FILL_S = 1800
_WAYS = {"at once": 6, "late": 3, "never": 1, "falsely": 2, "falsely, then truly": 1}


def ferry_agent(*chains):
    async def terms(route, amount):
        return FillTerms(amount * 999 // 1000, now := int(time.time()), now + _FILL_S)

    return deposit_agent([chain.devnet.chain for chain in chains], BRIDGE, terms)


class Ferry:
    def __init__(self, scene, source, destination):
        self.destination, self.reached = destination, set()
        self._scene, self._source, self._rng = scene, source, random.Random(f"ferry {scene.seed}")
        self._ways, self._fills = {}, {}
        self._is_calm = False

    @contextmanager
    def watching(self):
        """It acts on a deposit's first block, which may yet be undone."""
        self._source.devnet.on_block(self._notice)
        try:
            yield
        finally:
            self._source.devnet._ledger.listeners.remove(self._notice)

    def catch_up(self, scene):
        """This also makes a fill again that a reorganisation has undone."""
        for relay, way in self._ways.items():
            if way not in ("never", "falsely"):
                self._fill(relay, "truly")
        return "the relayer catches up"

    def calm(self):
        self._is_calm = True
        self.catch_up(self._scene)

    def outwait(self):
        """Let the deadlines pass of the deposits that nobody will fill."""
        unfilled = [relay.fill_deadline for relay in self._ways if not self._has(relay, final=False)]
        self._scene.clock.leap(max([0, *(deadline + 1 - time.time() for deadline in unfilled)]))

    # The truth

    def has_filled(self, signed, *, final):
        return any(self._has(relay, final=final) for relay in self._relays(self._source.logs(signed)))

    def has_missed(self, signed):
        """Whether a deposit is final, and can never be filled."""
        landing, now = self._source.landing(signed), self.destination.blocks(final=True)[-1].timestamp
        is_late = any(now > relay.fill_deadline for relay in self._relays(self._source.logs(signed)))
        return is_late and landing.final and not self.has_filled(signed, final=False)

    def _has(self, relay, *, final):
        return any(block is self._fills.get(relay) for block in self.destination.blocks(final=final))

    def _relays(self, logs):
        return [found[0] for log in logs if (found := Relay.read(log, self._source.settings.number))]

    def _notice(self, block):
        for relay in self._relays(wire(log) for _, ran in block.transactions for log in log_views(ran)):
            [way] = self._rng.choices(list(_WAYS), list(_WAYS.values()))
            way = self._ways.setdefault(relay, way)
            if way.startswith("falsely"):
                field = self._rng.choice(["output_amount", "recipient", "fill_deadline", "depositor"])
                self._fill(relay._replace(**{field: getattr(relay, field) - 1}), "falsely")
            if way == "at once" or (self._is_calm and way not in ("never", "falsely")):
                self._fill(relay, "truly")

    def _fill(self, relay, how):
        there = self.destination
        if there.devnet.now() <= relay.fill_deadline and not self._has(relay, final=False):
            fill = FILL_RELAY.encode(relay.struct(), relay.origin, bytes(32))
            there.devnet.impersonate(Call("0x" + WHALE.hex(), there.bridge, fill))
            self.reached |= {"fill undone"} if relay in self._fills else {f"filled {how}"}
            self._fills[relay] = there.blocks(final=False)[-1]
            self._scene.log.tell(f"    the relayer fills deposit {relay.deposit_id} {how}")
