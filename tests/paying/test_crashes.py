"""Paid requests whose processes are killed and whose replies are lost, from a seed. The chains judge.

REMIT_FAULTS=500 pytest -s tests/paying/test_crashes.py is the long run, and REMIT_SEED changes its draws.
"""

import asyncio
import itertools
import multiprocessing
import os
import random
import signal
from collections import Counter

import pytest
from aiohttp import web

from tests.paying import crashing

FAULTS, SEED = int(os.environ.get("REMIT_FAULTS", 8)), int(os.environ.get("REMIT_SEED", 0))
MOMENTS = 26
"""About as many as an undisturbed request has."""


async def was_killed(*arguments):
    forks = multiprocessing.get_context("forkserver")
    wallets = [f"remit.wallet.{name}" for name in ("config", "evm", "solana")]
    forks.set_forkserver_preload(["pytest", crashing.__name__, *wallets])
    (child := forks.Process(target=crashing.pay, args=arguments)).start()
    await asyncio.to_thread(child.join)
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


@pytest.mark.timeout(240 + 2 * FAULTS)
async def test_no_kill_or_lost_reply_pays_twice(market, owner, desk, seller):
    rng, counts = random.Random(SEED), Counter()
    market.solana.fund(owner.solana_address, USDC="1000")

    def held():
        return owner.evm.balance(owner.address, "USDC") + market.solana.balance(owner.solana_address, "USDC")

    async def now_and_then_lose(request):
        fate = rng.choices(["answer", "lose the reply", "lose the request"], [4, 2, 1])[0]
        response = web.Response() if fate == "lose the request" else await seller.honestly(request)
        if fate != "answer":
            counts[fate] += 1
            request.transport.abort()
        return response

    for key in map(str, itertools.count()):
        if counts["kills"] + counts["lose the reply"] >= FAULTS:
            break
        seller.networks, seller.payments, before = rng.choice(["eip155", "eip155", "solana"]), [], held()
        seller.on_payment = now_and_then_lose
        for _ in range(rng.randint(1, 3)):
            counts["kills"] += await was_killed(owner.config_path, seller.url, key, rng.randrange(MOMENTS))
        seller.on_payment = None
        run = await desk.fetch(seller.url, max="1", key=key, wait_s=30)
        seen = (run.status, "report" in run.body, len(set(seller.payments)), before - held())
        assert seen == ("confirmed", True, 1, 10_000), f"seed {SEED}, key {key}"
        counts.update([f"paid on {run.chain}"])
    assert await desk.pending() == []
    print(dict(counts))
