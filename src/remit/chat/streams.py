"""Streamed turns, which belong to the swarm and not to their readers, and word of changes for followers."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from remit.chat.turns import ChatError, Event, Turn, reused_id

log = logging.getLogger("remit.chat")

Run = Callable[[Callable[[Event], None]], Coroutine[Any, Any, Turn]]


class LiveTurn:
    """A turn in a task of its own. It keeps its events, which the limits on one turn bound."""

    def __init__(self, text: str, run: Run, on_start: Callable[[], None]) -> None:
        self.text = text
        self.events: list[Event] = []
        self.readers = 0
        self._on_start = on_start
        self._changed = asyncio.Event()
        self.task = asyncio.create_task(run(self._add))
        self.task.add_done_callback(self._ended)

    async def read(self) -> AsyncGenerator[Event, None]:
        """Every event from the first, and then the Turn. It raises what the turn raised."""
        count = 0
        self.readers += 1
        try:
            while count < len(self.events) or not self.task.done():
                if count < len(self.events):
                    count += 1
                    yield self.events[count - 1]
                else:
                    self._changed.clear()
                    await self._changed.wait()
            if self.task.cancelled():
                raise ChatError("the turn was cancelled", code="cancelled")
            yield self.task.result()
        finally:
            self.readers -= 1

    def _add(self, event: Event) -> None:
        self.events.append(event)
        self._changed.set()
        if len(self.events) == 1:
            self._on_start()

    def _ended(self, task: "asyncio.Task[Turn]") -> None:
        self._changed.set()
        if not task.cancelled() and (error := task.exception()) and not self.readers:
            log.warning("a turn failed after its reader had left: %r", error)


class Streams:
    """This process's streamed turns and followers, by client."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._turns: dict[str, dict[str, LiveTurn]] = {}
        self._followers: dict[str, set[asyncio.Event]] = {}

    def of(self, client_id: str) -> list[LiveTurn]:
        return [live for live in self._turns.get(client_id, {}).values() if not live.task.done()]

    def join(self, client_id: str, message_id: str, text: str, run: Run) -> LiveTurn:
        """The turn of this message, which is started unless it is live."""
        turns = self._turns.setdefault(client_id, {})
        if (live := turns.get(message_id)) and not live.task.done():
            if live.text != text:
                raise reused_id(message_id)
            return live
        if len(turns) >= self._limit:
            raise ChatError("too many messages of this client wait for an answer", code="busy")

        def forget(_: object) -> None:
            if turns.get(message_id) is live:
                del turns[message_id]
                if not turns:
                    del self._turns[client_id]

        turns[message_id] = live = LiveTurn(text, run, lambda: self.wake(client_id))
        live.task.add_done_callback(forget)
        return live

    @contextmanager
    def following(self, client_id: str) -> Iterator[asyncio.Event]:
        """An event that is set whenever this process may have changed the conversation."""
        followers, woken = self._followers.setdefault(client_id, set()), asyncio.Event()
        followers.add(woken)
        try:
            yield woken
        finally:
            followers.remove(woken)
            if not followers:
                del self._followers[client_id]

    def wake(self, client_id: str) -> None:
        for woken in self._followers.get(client_id, ()):
            woken.set()
