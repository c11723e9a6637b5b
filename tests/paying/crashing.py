"""What a process does until it is killed. It is forked with Remit loaded, so that a kill costs little."""

import asyncio
import itertools
import os
import signal

from remit.actions import Desk, buying
from remit.chains.rpc import Rpc
from remit.storage import SqliteDatabase


def pay(config_path, url, key, fatal_moment):
    """A moment is either side of a write to the store, or of an exchange with a node or the seller."""
    moments = itertools.count()

    def moment():
        if next(moments) == fatal_moment:
            os.kill(os.getpid(), signal.SIGKILL)

    def mortal(real):
        async def step(*arguments, **options):
            moment()
            result = await real(*arguments, **options)
            moment()
            return result

        return step

    async def work():
        async with Desk.from_config(config_path) as desk:
            for home, name in ((SqliteDatabase, "write"), (Rpc, "batch"), (buying, "fetch")):
                setattr(home, name, mortal(getattr(home, name)))
            await desk.fetch(url, max="1", key=key)

    asyncio.run(work())
