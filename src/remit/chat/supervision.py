"""What people do about a client: take over, ban, export and erase."""

import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from remit.chat import halts, privacy
from remit.chat.halts import Halt, HaltKind
from remit.chat.runtime import Runtime
from remit.chat.watcher import Watcher
from remit.journal import EmbeddedJournal, Entry, Oversight, check_name
from remit.protocol import ConfigError
from remit.storage import Tx
from remit.support.calls import is_duration
from remit.support.text import clean_text

T = TypeVar("T")


class Supervision(Oversight):
    """The part of `Swarm` that no model is offered. Each call may be repeated, and holds in every process."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._watcher = Watcher(runtime)

    async def pause(self, client_id: str, *, by: str | None = None, reason: str | None = None) -> None:
        """Take a conversation over. Its messages are stored and not answered, and no action starts."""
        await self._halt(client_id, "paused", by, reason)

    async def unpause(self, client_id: str) -> None:
        """Hand a conversation back to its agent."""
        await self._change_halts(client_id, lambda tx: halts.lift(tx, client_id, "paused"))

    async def paused(self) -> list[Halt]:
        """The conversations that are with an operator or wait for one, oldest first."""
        return await self._runtime.opened().db.read(lambda tx: halts.of_kind(tx, "paused"))

    async def ban(
        self, client_id: str, *, by: str | None = None, reason: str | None = None, for_s: float | None = None
    ) -> None:
        """Refuse a client's messages, for so long or until `unban`. A ban outlasts an erasure."""
        if for_s is not None and not is_duration(for_s):
            raise ConfigError("for_s should be a number of seconds above zero")
        await self._halt(client_id, "banned", by, reason, for_s)

    async def unban(self, client_id: str) -> None:
        await self._change_halts(client_id, lambda tx: halts.lift(tx, client_id, "banned"))

    async def banned(self) -> list[Halt]:
        """The bans in force, oldest first."""
        return await self._runtime.opened().db.read(lambda tx: halts.of_kind(tx, "banned"))

    async def export(self, client_id: str) -> dict[str, Any]:
        """A client's messages, state and actions, ready for `json.dumps`."""
        check_name(client_id, "client_id")
        return await self._runtime.opened().db.read(lambda tx: privacy.export(tx, client_id))

    async def erase(self, client_id: str, *, scrub: bool = True) -> list[Entry]:
        """Erase what a client said and was told, and withdraw what waits. No action can run again for it.

        Returns the entries whose outcome is left unknown. If it raises, call it again: the client is halted
        until then. `scrub` rewrites a SQLite file; when erasing many, ask for it with the last one only.
        """
        self._runtime.check_outside_turn(client_id)
        await self._halt(client_id, "erasing", None, None)
        left = await privacy.erase(self._runtime, client_id)
        if scrub:
            await self._runtime.opened().db.scrub()
        return left

    async def prune(self, *, older_than_s: float, journal_older_than_s: float | None = None) -> int:
        """Delete idle conversations, and erase entries that have ended. Returns how many of both."""
        journal_s = older_than_s if journal_older_than_s is None else journal_older_than_s
        if not (is_duration(older_than_s) and is_duration(journal_s)):
            raise ConfigError("older_than_s and journal_older_than_s should be seconds above zero")
        count = await privacy.prune(self._runtime, time.time() - older_than_s)
        return count + await super().prune(older_than_s=journal_s)

    async def _halt(
        self, client_id: str, kind: HaltKind, by: str | None, reason: str | None, for_s: float | None = None
    ) -> None:
        who, now = None if by is None else check_name(by, "by"), time.time()
        halt = Halt(kind, client_id, who, reason and clean_text(reason), now, for_s and now + for_s)
        await self._change_halts(client_id, lambda tx: halts.put(tx, halt))

    async def _change_halts(self, client_id: str, change: Callable[[Tx], None]) -> None:
        def work(tx: Tx) -> HaltKind | None:
            change(tx)
            return halts.strongest(tx, client_id)

        check_name(client_id, "client_id")
        halt = await self._runtime.opened().db.write(work)
        if loop := self._runtime.loops.get(client_id):  # It need not wait for its next write to learn this.
            loop.conversation.halt = halt
        self._runtime.streams.wake(client_id)
        self._watcher.wake()

    async def _with_journal(self, work: Callable[[EmbeddedJournal], Awaitable[T]]) -> T:
        return await work(self._runtime.opened())

    def _decided(self) -> None:
        self._watcher.wake()
