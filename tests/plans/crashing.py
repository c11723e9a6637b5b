"""What a process does until it is killed. It is forked with Remit loaded, so that a kill costs little."""

import asyncio
import os
import signal
from collections import Counter

import remit.actions.embedded
import remit.wallet.config
import remit.wallet.solana  # noqa: F401
import tests.fees.lives  # noqa: F401 - It builds Remit's models once, before the forks.
from remit.actions import Desk
from remit.chains.rpc import Rpc
from remit.sdk.link import Link
from remit.storage import SqliteDatabase

KEY = "the plan"
PLACES = [f"{side} {step}" for step in ("broadcast", "write", "hub") for side in ("before", "after")]


def carry_out(home, words, fatal_boundary):
    """A boundary is one of PLACES, and how many times the process has been there before."""
    passed = Counter()

    def boundary(place):
        if (place, passed[place]) == fatal_boundary:
            os.kill(os.getpid(), signal.SIGKILL)
        passed[place] += 1

    def make_mortal(owner, method, name):
        real = getattr(owner, method)

        async def mortal(*arguments, **options):
            boundary(f"before {name}")
            result = await real(*arguments, **options)
            boundary(f"after {name}")
            return result

        setattr(owner, method, mortal)

    async def work():
        async with Desk.from_config(home / "remit.toml") as desk:
            run = await desk.do(words, key=KEY)
            if run.status == "waiting":
                await desk.approve(run.request_id, by="the owner")

    make_mortal(SqliteDatabase, "write", "write")
    make_mortal(Link, "request", "hub")
    make_mortal(Rpc, "broadcast", "broadcast")
    asyncio.run(work())
