"""What a process does until it is killed. It is forked with Remit loaded, so that a kill costs little."""

import asyncio
import itertools
import os
import signal

import remit.actions.embedded
import remit.wallet.config
import remit.wallet.solana  # noqa: F401
import tests.fees.lives  # noqa: F401 - It builds Remit's models once, before the forks.
from remit.actions import Desk
from remit.chains.rpc import Rpc
from remit.sdk.link import Link
from remit.storage import SqliteDatabase

KEY = "the plan"


def carry_out(home, words, fatal_boundary):
    """A boundary is either side of a write to the store, a broadcast or a request to the hub."""
    boundaries = itertools.count()

    def boundary(name):
        if next(boundaries) == fatal_boundary:
            (home / "killed").write_text(name)
            os.kill(os.getpid(), signal.SIGKILL)

    def make_mortal(owner, method, name):
        real = getattr(owner, method)

        async def mortal(*arguments, **options):
            boundary(f"before a {name}")
            result = await real(*arguments, **options)
            boundary(f"after a {name}")
            return result

        setattr(owner, method, mortal)

    async def work():
        async with Desk.from_config(home / "remit.toml") as desk:
            run = await desk.do(words, key=KEY)
            if run.status == "waiting":
                await desk.approve(run.request_id, by="the owner")

    make_mortal(SqliteDatabase, "write", "write")
    make_mortal(Link, "request", "request to the hub")
    make_mortal(Rpc, "broadcast", "broadcast")
    asyncio.run(work())
