"""Carries stored notices to the owner's channels, each channel apart from the others and from payments."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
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

    async def deliver(self, within_s: float | None = None) -> None:
        """Send what is due. What a channel does not take, or not in time, stays stored for later."""
        await asyncio.gather(*(self._deliver_to(name, within_s) for name in self.channels))

    async def try_briefly(self) -> None:
        """For a process that is about to end."""
        await self.deliver(LAST_TRY_S)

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
            await channel.load()
        except NotDelivered as error:
            return [error.message]
        trouble = await self._books.read(lambda tx: deliveries.trouble(tx, name, time.time()))
        return [f"{trouble}; test it with `remit notify`"] if trouble else []

    async def _deliver_to(self, name: str, within_s: float | None = None) -> None:
        try:
            if await self._is_owed(name):
                with suppress(NotDelivered):  # Sending fails likewise, and is then put off.
                    await self.channels[name].load()  # A slow machine must not use up the channel's time.
                async with asyncio.timeout(within_s):
                    while await self._send_next(name) and await self._is_owed(name):
                        pass
        except (RemitError, TimeoutError) as error:
            why = str(error) or f"no answer came within {within_s} s"
            log.warning("notify.%s: a notice was not delivered, and will be tried again: %s", name, why)

    async def _is_owed(self, name: str) -> bool:
        """Whether a notice is due. An idle channel only reads."""
        books, channel = self._books, self.channels[name]
        while await books.read(lambda tx: deliveries.unseen(tx, name)):
            await books.write(lambda tx: deliveries.queue(tx, name, channel), sync=False)
        return await books.read(lambda tx: deliveries.next_due(tx, name, time.time())) is not None

    async def _send_next(self, name: str) -> bool:
        """False if another process was quicker. No write is synced: losing one repeats a notice at worst."""
        notice = await self._books.write(lambda tx: deliveries.take(tx, name, time.time()), sync=False)
        if notice is None:
            return False
        failure = None
        try:
            await self.channels[name].send(notice)
        except NotDelivered as error:
            failure = error
        await self._books.write(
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
