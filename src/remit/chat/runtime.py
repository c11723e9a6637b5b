"""One writer at a time for each conversation, across tasks and processes."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from remit.chat.conversation import SCHEMA, Conversation
from remit.chat.loop import Emit, Loop
from remit.chat.team import Limits, Team
from remit.chat.turns import ChatError
from remit.journal import (
    EmbeddedJournal,
)
from remit.protocol import ConfigError
from remit.storage import Database, Lease, LeaseBusy, Tx

T = TypeVar("T")
Prepare = Callable[[Tx, Conversation], None]


class Runtime:
    """Opens a swarm's store, and lends each conversation to one task at a time."""

    def __init__(self, db: Database, team: Team, limits: Limits) -> None:
        self.team = team
        self.limits = limits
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
        finally:
            await self._journal.close()

    def opened(self) -> EmbeddedJournal:
        if not self._is_open:
            raise ConfigError("the swarm is not open: use it inside `async with swarm:`")
        return self._journal

    async def hold(
        self,
        client_id: str,
        work: Callable[[Loop], Awaitable[T]],
        *,
        prepare: Prepare | None = None,
        deps: Any = None,
        emit: Emit | None = None,
    ) -> T:
        """Work on a conversation as its only writer. `prepare` joins the write that takes the lease."""
        journal, limits = self.opened(), self.limits
        held: Conversation | None = None

        def load(tx: Tx, lease: Lease) -> None:
            nonlocal held
            self.opened()  # It may have been closed while this message waited.
            held = Conversation.load(tx, lease, client_id, self.team.first, limits.window_messages)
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
                timeout_s=limits.busy_timeout_s,
                give_up=lambda: not self._is_open,
                on_take=load,
                on_release=save,
            ):
                assert held
                held.mark_stored()
                self.loops[client_id] = loop = Loop(journal, self.team, limits, held, deps, emit)
                try:
                    return await work(loop)
                finally:
                    del self.loops[client_id]
        except LeaseBusy:
            raise ChatError("the conversation is still busy with an earlier message", code="busy") from None
        finally:
            self._writers -= 1
