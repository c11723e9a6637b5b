"""The processes of kills.py. One may fail at each write, call of a node and request to the hub."""

import asyncio
import itertools
import logging
import os
import random
import signal
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

import remit.wallet.evm  # noqa: F401
from remit import Quote, RemitError, TextIntent
from remit.actions import swap_intent
from remit.agents.collector import Collector
from remit.chains.evm import EvmChain, EvmKey
from remit.chains.rpc import Rpc, RpcUnavailable
from remit.sdk import HubError
from remit.sdk.link import Link
from remit.storage import SqliteDatabase, StorageError
from tests.fees.support import desk_on, seller, swapper

OWNER, GAS = EvmKey(b"o" * 32), EvmKey(b"g" * 32)
PAYEES = {"agentFee": "0x" + "aa" * 20, "devFee": "0x" + "dd" * 20}
FEE_UNITS, SWAP_UNITS = 1000, 10**6
"""Request n has fees of FEE_UNITS + n, and every third swaps SWAP_UNITS + n, so the chain tells which."""


@dataclass(frozen=True)
class World:
    folder: Path
    chain: dict
    hub_url: str

    def note(self, line):
        with (self.folder / "log").open("a") as log:
            log.write(line + "\n")

    def notes(self, word):
        lines = (self.folder / "log").read_text().splitlines()
        return [rest for line in lines for first, *rest in [line.split()] if first == word]

    def desk(self):
        fees = {"token": "USDC", "per_request": "1", "per_day": "1000"}
        return desk_on(EvmChain(**self.chain), self.hub_url, OWNER, self.folder / "wallet.db", fees=fees)

    def agent(self):
        chain = EvmChain(**self.chain)
        payees = {"pay_to": PAYEES["agentFee"], "dev_pay_to": PAYEES["devFee"]}
        collector = Collector([chain], key=GAS, resend_s=0.2)
        agent = seller(
            capabilities=["TEXT", "SWAP"], store=self.folder / "agent.db", collector=collector, **payees
        )
        swap = swapper(chain)._handlers["execute"]

        @agent.on("intent-quote")
        async def quote(intent):
            is_text = isinstance(intent, TextIntent)
            number = int(intent.data.raw_intent) if is_text else intent.data.amount - SWAP_UNITS
            fee, out = (
                Decimal(FEE_UNITS + number) / 10**6,
                None if is_text else intent.data.amount * 10**12 // 2100,
            )
            return Quote(intent_id=intent.id, agent_fee=fee, dev_fee=fee, amount_out=out)

        @agent.on("execute")
        async def execute(job):
            return job.text("done") if isinstance(job.intent, TextIntent) else await swap(job)

        return agent


async def finish(desk, number):
    """Ask under one key until it has been answered or confirmed."""
    while True:
        intent = TextIntent.of(str(number))
        if number % 3 == 2:
            intent = swap_intent(desk.wallet, str(Decimal(SWAP_UNITS + number) / 10**6), "USDC", "WETH")
        with suppress(RemitError):
            if (await desk.run(intent, key=f"k{number}", wait_s=1)).status in ("answered", "confirmed"):
                return
        await asyncio.sleep(0.1)


async def client(world):
    async with world.desk() as desk:
        for number in itertools.count(max((int(n) for (n,) in world.notes("asked")), default=0)):
            world.note(f"asked {number}")
            await finish(desk, number)
            await desk.settle()


async def agent(world):
    await world.agent().run(world.hub_url)


def live(role, world, seed, rate):
    logging.disable(logging.CRITICAL)
    rng = random.Random(seed)

    def make_fallible(owner, name, error):
        real = getattr(owner, name)

        async def fallible(*arguments, **options):
            fault = rng.choice(["kill-before", "kill-after", "lost-reply"]) if rng.random() < rate else None
            result = None if fault == "kill-before" else await real(*arguments, **options)
            if fault is None:
                return result
            world.note(f"fault {role.__name__} {fault} {owner.__name__}")
            if fault != "lost-reply":
                os.kill(os.getpid(), signal.SIGKILL)
            raise error()

        setattr(owner, name, fallible)

    make_fallible(SqliteDatabase, "write", lambda: StorageError("the reply was lost"))
    make_fallible(Rpc, "batch", lambda: RpcUnavailable("the reply was lost"))
    make_fallible(Link, "request", lambda: HubError("the reply was lost", code="timeout"))
    with suppress(RemitError):
        asyncio.run(role(world))


def _build(model):
    """Once, before the forks, so that a life is short."""
    for each in model.__subclasses__():
        if each.__module__.startswith(("remit.protocol", "remit.wallet", "remit.chains", "remit.actions")):
            each.model_rebuild(raise_errors=False)
        _build(each)


_build(BaseModel)
