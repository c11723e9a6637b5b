"""One writer at a time for each conversation, across tasks and processes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from remit.chat.conversation import SCHEMA, Conversation
from remit.chat.loop import Emit, Loop
from remit.chat.team import Limits, Team
from remit.chat.turns import ChatError
from remit.journal.runs import Runs
from remit.protocol import ConfigError
from remit.storage import Database, LeaseLost, StorageError, Tx

T = TypeVar("T")
Prepare = Callable[[Tx, Conversation], None]
_MAX_PAUSE_S = 0.25


class Runtime:
    """What the sessions of one swarm share."""

    def __init__(self, db: Database, team: Team, limits: Limits) -> None:
        self.team = team
        self.limits = limits
        self.runs = Runs(db)
        self.loops: dict[str, Loop] = {}
        """The conversations that are being worked on, by client."""
        self._is_open = False
        self._writers = 0

    async def open(self) -> None:
        if self._is_open:
            raise ConfigError("the swarm is open already")
        try:
            await self.runs.db.migrate(SCHEMA)
            await self.runs.open()
        except BaseException:
            await self.runs.close()
            raise
        self._is_open = True

    async def close(self) -> None:
        self._is_open = False
        try:
            while self._writers:
                await asyncio.sleep(0.01)
        finally:
            await self.runs.close()

    def opened(self) -> Runs:
        if not self._is_open:
            raise ConfigError("the swarm is not open: use it inside `async with swarm:`")
        return self.runs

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
        deadline = time.monotonic() + self.limits.busy_timeout_s
        queue = self.opened().leases.queue(f"chat:{client_id}")
        if queue.locked():
            try:
                async with asyncio.timeout(self.limits.busy_timeout_s):
                    await queue.acquire()
            except TimeoutError:
                raise _busy() from None
        else:
            await queue.acquire()
        self._writers += 1
        try:
            return await self._write(self.opened(), client_id, work, prepare, deps, emit, deadline)
        finally:
            self._writers -= 1
            queue.release()

    async def _write(
        self,
        runs: Runs,
        client_id: str,
        work: Callable[[Loop], Awaitable[T]],
        prepare: Prepare | None,
        deps: Any,
        emit: Emit | None,
        deadline: float,
    ) -> T:
        held: Conversation | None = None

        def take(tx: Tx) -> Conversation | None:
            nonlocal held  # A caller that is cancelled in this write must still let go.
            held = Conversation.load(tx, runs.leases, client_id, self.team.first, self.limits.window_messages)
            if held:
                if prepare:
                    prepare(tx, held)
                held.take(tx)
            return held

        def let_go(tx: Tx) -> None:
            if held:
                held.save(tx, release=True)

        try:
            pause_s = 0.005
            # Not synced: nobody has been promised anything yet, and the next write syncs this one too.
            while (conversation := await runs.db.write(take, sync=False)) is None:
                if time.monotonic() > deadline or not self._is_open:
                    raise _busy()
                await asyncio.sleep(pause_s := min(2 * pause_s, _MAX_PAUSE_S))
            conversation.mark_stored()
            self.loops[client_id] = loop = Loop(runs, self.team, self.limits, conversation, deps, emit)
            try:
                result = await work(loop)
            finally:
                del self.loops[client_id]
        except BaseException:
            with suppress(StorageError, LeaseLost):
                await runs.db.write(let_go)
            raise
        await runs.db.write(let_go)
        return result


def _busy() -> ChatError:
    return ChatError("the conversation is still busy with an earlier message", code="busy")
