"""The plans and batches of a seed. Each step and row has a recipient or a kind of its own, to be known by."""

import random
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

import rlp

from remit.wallet import Policy
from tests.simulation.world import BridgeScene

_SHAPES = [
    ["send 4 USDC evm", "send 5 USDC rollup", "send 3 USDC evm"],
    ["swap 10 USDC evm", "send 50%#1 WETH evm", "send rest#1 WETH evm"],
    ["bridge 6 USDC evm", "send 25%#1 USDC rollup", "send rest#1 USDC rollup"],
    ["swap 0.002 WETH evm", "bridge 100%#1 USDC evm", "send 50%#2 USDC rollup"],
    ["send 2 USDC evm", "bridge 5 USDC evm", "swap 100%#2 USDC rollup"],
]
_WORDS = {
    1: "swap 10 USDC for WETH on evm, send half to {1} and send the rest to {2}",
    3: "swap 0.002 WETH for USDC on evm, bridge it to rollup and send half of it to {2}",
}


@dataclass(eq=False, repr=False)
class Part:
    """A step, or a row."""

    name: str
    bundle: "Bundle"
    kind: str
    symbol: str
    chain: object
    to: str
    """In lower case. For a swap or a bridge, its kind."""
    amount: Decimal | None = None
    share: Fraction | None = None
    of: "Part | None" = None
    """Without a `share`, it takes the rest."""
    id: str | None = None
    needs_person: bool = False
    asked: set = field(default_factory=set)
    """Each amount that it has been asked for with."""

    @property
    def granted(self):
        return self.bundle.granted

    def __str__(self):
        return self.name


@dataclass(eq=False)
class Bundle:
    name: str
    kind: str
    key: str
    parts: list = field(default_factory=list)
    listed: list = field(default_factory=list)
    """The rows that a batch's file has now."""
    written: object = None
    """A plan's steps, or its words."""
    granted: bool = False
    rival = None


class BundleScene(BridgeScene):
    def begin(self):
        rng = self.rng
        self.begin_chains("USDC", (1, 1, 1, 2))
        self.chain.devnet.fund(self.chain.key.address, WETH="1")
        self.chain.finalise()
        self._ask, self._friends = rng.choice(["uncovered", "uncovered", "always"]), []
        self._addresses = random.Random(f"addresses {self.seed}")
        first = self._plan("A", rng.randrange(len(_SHAPES))) if rng.random() < 0.8 else self._batch("A")
        self.requests = [first, self._batch("B") if rng.random() < 0.75 else self._plan("B", 0)]
        rng.shuffle(self.requests)
        self.payments = [part for bundle in self.requests for part in bundle.parts]
        limits = {"ETH": 5, "WETH": 1, "USDC": rng.choice([16, 22, 30, 90])}
        self.policy = Policy(
            limits={symbol: {"per_day": most} for symbol, most in limits.items()},
            price_floors={"USDC/WETH": "0.00025", "WETH/USDC": "1000"},
            recipients=[self.chain.address(self._addresses), *self._friends],
            max_bridge_fee=1,
            ask=self._ask,
        )

    def read(self, payload, signature, payments):
        number = int.from_bytes(rlp.decode(payload[1:])[0])
        chain = next(each for each in self.chains if each.settings.number == number)
        signed = chain.read(payload, signature, [])
        signed.chain, signed.payment = chain, signed.does and self.part_for(signed.does[0])
        return signed

    def part_for(self, to):
        return next(part for part in self.payments if part.to == to.lower())

    def bundle_under(self, key):
        return next((bundle for bundle in self.requests if key.endswith(bundle.key)), None)

    def _plan(self, letter, shape):
        plan = Bundle(f"plan {letter}", "plan", f"key-{letter}", written=[])
        for line in _SHAPES[shape]:
            kind, much, symbol, chain = line.split()
            part = self._part(plan, kind, symbol, self.chains[chain == "rollup"])
            share, _, of = much.partition("#")
            if of:
                part.of = plan.parts[int(of) - 1]
                part.share = None if share == "rest" else Fraction(share[:-1]) / 100
            else:
                part.asked.add(Decimal(much))
            fields = {
                "send": {"token": symbol, "chain": chain, "to": part.to},
                "swap": {"sell": symbol, "chain": chain, "buy": "WETH" if symbol == "USDC" else "USDC"},
                "bridge": {"token": symbol, "from": chain, "to": "rollup"},
            }
            amount = {"share": share, "of": of} if of else {"amount": much}
            plan.written.append({"do": kind, **amount, **fields[kind]})
        if shape in _WORDS and self.rng.random() < 0.4:
            plan.written = _WORDS[shape].format(*(part.to for part in plan.parts))
            for part in plan.parts:
                part.needs_person = True
        return plan

    def _batch(self, letter):
        batch = Bundle(f"batch {letter}", "batch", f"key-{letter}")
        for number in range(5):
            row = self._part(batch, "send", "USDC", self.rng.choice([self.chain, *self.chains]))
            row.amount, row.id = Decimal(self.rng.randint(2, 4)), self.rng.choice([None, f"id-{number}"])
        batch.listed = batch.parts[:3]
        return batch

    def _part(self, bundle, kind, symbol, chain):
        to = self.chain.address(self._addresses).lower() if kind == "send" else kind
        is_stranger = kind == "send" and self.rng.random() < 0.2
        self._friends += [to] if kind == "send" and not is_stranger else []
        part = Part(f"{kind} {bundle.name[-1]}{len(bundle.parts) + 1}", bundle, kind, symbol, chain, to)
        part.needs_person = is_stranger or self._ask == "always"
        bundle.parts.append(part)
        return part
