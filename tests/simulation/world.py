"""The world that all seeds share, and the scene of one seed: its account, its store and its processes."""

import asyncio
import contextvars
import gc
import random
import shutil
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from remit.actions import Desk
from remit.agents.planners import rule_planner
from remit.hub import Hub
from remit.protocol import Identity
from remit.wallet import Wallet
from tests.simulation import payments
from tests.simulation.chains import Evm, Solana
from tests.simulation.clock import DAY_S
from tests.simulation.faults import (
    PROCESS,
    Faults,
    FaultyClient,
    FaultySigner,
    Nodes,
    faulty_node,
    healthy_node,
    injected,
)
from tests.simulation.fees import PaidAgent
from tests.simulation.ferry import Ferry, ferry_agent
from tests.simulation.log import Log
from tests.simulation.seller import Seller
from tests.support.faults import HostedNode

_SHARE_ON_SOLANA = 0.25
_SHARE_HOSTED = 0.12
_SHARE_WITH_GRANT = 0.3


@asynccontextmanager
async def open_world(clock, has_rollup):
    """Two chains, a hub and the ready-made agents, all on the running loop."""
    async with AsyncExitStack() as stack:
        in_memory = "/dev/shm" if Path("/dev/shm").is_dir() else None
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=in_memory))
        stack.enter_context(patch("tempfile.tempdir", folder))  # For the lock files of killed processes.
        stack.enter_context(injected())
        evm, other = Evm(stack), Evm(stack, "rollup", 31338) if has_rollup else Solana(stack)
        nodes = await stack.enter_async_context(Nodes())
        hub = await stack.enter_async_context(Hub(drain_s=0))
        for_agents = {chain: healthy_node(chain) for chain in (evm, other)}
        agents = [agent for chain, node in for_agents.items() for agent in chain.agents(nodes.url(node))]
        for agent in [*agents, ferry_agent(evm, other), rule_planner()] if has_rollup else agents:
            await stack.enter_async_context(agent.connected(hub.url))
        gc.collect()
        gc.freeze()  # Walking the loaded libraries again and again would take a tenth of the time.
        stack.callback(gc.unfreeze)
        yield SimpleNamespace(clock=clock, evm=evm, other=other, nodes=nodes, hub=hub)


class Process:
    """A Desk on the scene's store, with faults of its own."""

    def __init__(self, scene, name):
        self.name = name
        self.faults = Faults(random.Random(scene.rng.random()))
        self._nodes = {chain: faulty_node(scene, chain, self.faults) for chain in scene.chains}
        chains = [
            chain.settings.model_copy(update={"rpc": scene.world.nodes.url(node)})
            for chain, node in self._nodes.items()
        ]
        wallet = Wallet(chains, [FaultySigner(scene, self.faults)], scene.policy, store=scene.store)
        only = scene.paid and [scene.paid.agent.public_key]
        client = FaultyClient(
            scene.world.hub.url, identity=scene.identity, store=scene.store, allowed_agents=only
        )
        self.desk = Desk(client, wallet, store=scene.store)

    def start(self, work):
        """Run a coroutine as a task of this process."""
        context = contextvars.copy_context()
        context.run(PROCESS.set, self.faults)
        return asyncio.create_task(work, context=context)

    async def close(self):
        with suppress(Exception):  # One that is dead can write nothing, and may say so.
            await self.start(self.desk.__aexit__(None, None, None))
        self.faults.kill()


class Scene:
    has_rollup = False
    ferry = paid = None

    def __init__(self, world, seed):
        self.world, self.clock, self.seed = world, world.clock, seed
        self.clock.leap(DAY_S - self.clock.elapsed_s % DAY_S)
        random.seed(seed)  # For the product's own jitter.
        self.rng = rng = random.Random(seed)
        self.begin()
        self.identity = Identity(rng.randbytes(32))
        self.store = Path(tempfile.mkdtemp(), "remit.db")
        self.log = Log(self.clock)
        self.node_fault, self.faulty = None, self.chains
        self.hosted = HostedNode(seed) if rng.random() < _SHARE_HOSTED else None
        self._processes = []
        self.grant_per_day = None
        if (owner := random.Random(f"grant {seed}")).random() < _SHARE_WITH_GRANT:
            self.grant_per_day = self.policy.limits[self.token.symbol].per_day * owner.choice([5, 9]) / 10
            for payment in self.requests:
                payment.granted = (payment.rival or payment).granted = owner.random() < 0.75

    def begin(self):
        """Draw the chains, the token, the requests and the policy."""
        self.chain = self.world.other if self.rng.random() < _SHARE_ON_SOLANA else self.world.evm
        self.chains, symbol = [self.chain], self.rng.choice(["USDC", self.chain.coin])
        self.chain.begin(self.rng, symbol)
        self.token = self.chain.settings.token(symbol)
        self.payments, self.policy = payments.draw(self)
        self.requests = self.payments[::2]
        self.paid = PaidAgent.draw(self)

    async def __aenter__(self):
        self.seller = await Seller(self, self.seed).__aenter__()
        self._agents = AsyncExitStack()
        if self.paid:
            await self._agents.enter_async_context(self.paid.agent.connected(self.world.hub.url))
        return self

    async def __aexit__(self, *_):
        for process in self._processes:
            await process.close()
        await self.seller.__aexit__()
        await self._agents.aclose()
        shutil.rmtree(self.store.parent)

    async def process(self, name):
        """The process with this name, started anew if it has been killed."""
        for process in self._processes:
            if process.name == name and not process.faults.dead:
                return process
        self._processes.append(process := Process(self, name))
        await process.start(process.desk.__aenter__())
        return process

    def payment_of(self, amount):
        return next(payment for payment in self.payments if payment.amount == int(amount))

    def read(self, payload, signature, payments):
        return self.chain.read(payload, signature, payments)

    def is_done(self, signed):
        """Whether an action has finally done all that it was for."""
        if not ((landing := signed.chain.landing(signed)) and landing.succeeded and landing.final):
            return False
        return signed.payment.kind != "bridge" or self.ferry.has_filled(signed, final=True)

    def events(self):
        return self.chain.events()

    def calm(self):
        for chain in self.chains:
            chain.calm()

    def go_on(self):
        """Let what has happened become final."""
        for chain in self.chains:
            chain.finalise()
        self.clock.leap(15)


class BridgeScene(Scene):
    """Two EVM chains under one key, and a relayer between them."""

    has_rollup = True

    def begin(self):
        self.begin_chains(self.rng.choice(["USDC", "ETH"]), (1, 3, 3))
        self.payments, self.policy = payments.draw(self)
        self.requests = self.payments[::2]

    def begin_chains(self, symbol, finalities):
        self.chains = self.chain, rollup = self.world.evm, self.world.other
        self.chain.begin(self.rng, symbol, None, finalities)
        rollup.begin(self.rng, symbol, self.chain.key, finalities)
        self.token, self.ferry = self.chain.settings.token(symbol), Ferry(self, self.chain, rollup)

    async def __aenter__(self):
        await super().__aenter__()
        self._agents.enter_context(self.ferry.watching())
        return self

    def events(self):
        def on(chain, event):
            return lambda scene: f"{chain.settings.name}: {event(scene)}"

        events = {on(chain, e): weight for chain in self.chains for e, weight in chain.events().items()}
        return events | {self.ferry.catch_up: 6, self._blocks_pass: 14}

    def _blocks_pass(self, scene):
        for chain in self.chains:
            chain.finalise()
        return "blocks are mined on both chains"

    def calm(self):
        super().calm()
        self.ferry.calm()

    def go_on(self):
        self.ferry.outwait()
        super().go_on()
