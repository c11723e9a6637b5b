"""Carries stored notices to the owner's channels, each channel apart from the others and from payments."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

from remit.protocol import RemitError
from remit.storage import Database
from remit.support.tasks import Tasks
from remit.wallet.books import Books
from remit.wallet.notices import deliveries, outbox
from remit.wallet.notices.channels import Channel, NotDelivered
from remit.wallet.notices.notice import Notice

log = logging.getLogger(__name__)

LAST_TRY_S = 5
_POLL_S = 1


class Courier:
    def __init__(self, books: Books, channels: Mapping[str, Channel]) -> None:
        self.channels = dict(channels)
        self._books = books

    async def introduce(self, db: Database) -> None:
        """Have the store keep this process's channels in mind, before it causes any notice."""
        for name in self.channels:
            if not await db.read(partial(deliveries.is_known, name=name)):
                await db.write(partial(deliveries.introduce, name=name))

    async def deliver(self) -> None:
        """Send what is due. A channel that fails is left for later."""
        await asyncio.gather(*map(self._deliver_to, self.channels))

    async def try_briefly(self) -> None:
        """For a process that is about to end. What it does not get through stays stored."""
        try:
            await asyncio.wait_for(self.deliver(), LAST_TRY_S)
        except TimeoutError:
            log.warning("a notice was not delivered within %s s, and will be tried again", LAST_TRY_S)

    @asynccontextmanager
    async def delivering(self) -> AsyncIterator[None]:
        """Deliver in the background."""

        async def repeat(name: str) -> None:
            while True:
                await self._deliver_to(name)
                await asyncio.sleep(_POLL_S)

        tasks = Tasks()
        for name in self.channels:
            tasks.start(repeat(name))
        try:
            yield
        finally:
            await tasks.stop()

    async def diagnose(self, name: str, channel: Channel) -> list[str]:
        """What is wrong with a channel's settings, or why it is behind. Nothing is sent."""
        try:
            channel.check()
        except NotDelivered as error:
            return [error.message]
        trouble = await self._books.read(lambda tx: deliveries.trouble(tx, name, time.time()))
        return [f"{trouble}; test it with `remit notify`"] if trouble else []

    async def _deliver_to(self, name: str) -> None:
        try:
            while await self._send_next(name):
                pass
        except RemitError as error:
            log.warning("notify.%s: a notice was not delivered, and will be tried again: %s", name, error)

    async def _send_next(self, name: str) -> bool:
        """False if nothing is due. An idle channel only reads. A lost write repeats a notice at worst."""
        books, channel = self._books, self.channels[name]
        while await books.read(lambda tx: deliveries.unseen(tx, name)):
            await books.write(lambda tx: deliveries.queue(tx, name, channel), sync=False)
        if not await books.read(lambda tx: deliveries.next_due(tx, name, time.time())):
            return False
        if not (notice := await books.write(lambda tx: deliveries.take(tx, name, time.time()), sync=False)):
            return False
        failure = None
        try:
            await channel.send(notice)
        except NotDelivered as error:
            failure = error
        await books.write(
            lambda tx: deliveries.finish(tx, name, notice.seq, failure, time.time()), sync=False
        )
        if failure:
            raise failure
        return True


async def send_test(channel: Channel) -> str | None:
    """Send a test notice at once, and return what went wrong. Nothing is stored."""
    try:
        await channel.send(Notice(type="channel.test", at=time.time(), id=outbox.new_id()))
    except NotDelivered as error:
        return error.message
    return None
