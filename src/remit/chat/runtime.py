"""One writer at a time for each conversation, across tasks and processes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from remit.chat.conversation import Conversation
from remit.chat.loop import Emit, Loop
from remit.chat.records import SCHEMA
from remit.chat.setup import Setup
from remit.chat.streams import Streams
from remit.chat.turns import ChatError, Notice
from remit.journal import EmbeddedJournal
from remit.protocol import ConfigError
from remit.storage import Database, Lease, LeaseBusy, Tx
from remit.support.calls import call
from remit.support.tasks import Tasks

log = logging.getLogger("remit.chat")

_GRACE_S = 5

T = TypeVar("T")
Prepare = Callable[[Tx, Conversation], None]


class Runtime:
    """Opens a swarm's store, and lends each conversation to one task at a time."""

    def __init__(self, db: Database, setup: Setup) -> None:
        self.setup = setup
        self.team = setup.team
        self.limits = setup.limits
        self.streams = Streams(setup.limits.max_streams)
        self.tasks = Tasks()
        """Background work. Closing gives it a few seconds after the last turn."""
        self._journal = EmbeddedJournal(db)
        self.loops: dict[str, Loop] = {}
        """The conversations that are being worked on, by client."""
        self._is_open = False
        self._writers = 0

    async def open(self) -> None:
        if self._is_open:
            raise ConfigError("the swarm is open already")
        try:
            await self._journal.db.migrate(SCHEMA)
            await self._journal.open()
        except BaseException:
            await self._journal.close()
            raise
        self._is_open = True

    async def close(self) -> None:
        self._is_open = False
        try:
            while self._writers:
                await asyncio.sleep(0.01)
            await self.tasks.stop(wait_s=_GRACE_S)
        finally:
            await self._journal.close()

    def opened(self) -> EmbeddedJournal:
        if not self._is_open:
            raise ConfigError("the swarm is not open: use it inside `async with swarm:`")
        return self._journal

    def notify(self, notices: list[Notice]) -> None:
        """Tell the app, in a task of its own, so that it may answer with any call of the swarm."""
        if notices and self.setup.on_notice:
            self.tasks.start(self._tell(self.setup.on_notice, notices))

    async def _tell(self, listener: Callable[[Notice], Any], notices: list[Notice]) -> None:
        for notice in notices:
            try:
                await call(listener, (notice,), None)
            except Exception:
                log.exception("on_notice raised")

    def check_outside_turn(self, client_id: str) -> None:
        if (loop := self.loops.get(client_id)) and loop.task is asyncio.current_task():
            raise ChatError(
                "a callback cannot wait for its own turn to end; use a task of its own", code="busy"
            )

    async def hold(
        self,
        client_id: str,
        work: Callable[[Loop], Awaitable[T]],
        *,
        prepare: Prepare | None = None,
        deps: Any = None,
        emit: Emit | None = None,
        wait: bool = True,
    ) -> T:
        """Work on a conversation as its only writer. `prepare` joins the write that takes the lease."""
        journal, limits = self.opened(), self.limits
        self.check_outside_turn(client_id)
        held: Conversation | None = None

        def load(tx: Tx, lease: Lease) -> None:
            nonlocal held
            self.opened()  # It may have been closed while this message waited.
            held = Conversation.load(tx, lease, client_id, self.team.first, limits.window_messages)
            held.is_watched = self.setup.auto_resume
            if prepare:
                prepare(tx, held)
                held.save(tx)

        def save(tx: Tx) -> None:
            if held:
                held.save(tx)

        self._writers += 1
        try:
            async with journal.leases.hold(
                f"chat:{client_id}",
                timeout_s=limits.busy_timeout_s if wait else 0,
                give_up=lambda: not self._is_open,
                on_take=load,
                on_release=save,
            ):
                assert held
                held.mark_stored()
                self.loops[client_id] = loop = Loop(journal, self.setup, held, deps, emit)
                self.streams.wake(client_id)
                try:
                    return await work(loop)
                finally:
                    del self.loops[client_id]
        except LeaseBusy:
            raise ChatError("the conversation is still busy with an earlier message", code="busy") from None
        finally:
            self._writers -= 1
            self.streams.wake(client_id)
            if held:
                self.notify(held.notices)
