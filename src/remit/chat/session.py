"""One client's side of a swarm."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from remit.chat import halts, records
from remit.chat.loop import Loop
from remit.chat.messages import Message, ToolCall
from remit.chat.responding import add_reply, respond, resume
from remit.chat.runtime import Runtime
from remit.chat.streams import LiveTurn
from remit.chat.turns import ChatError, Event, Snapshot, TextDelta, ToolResult, Turn
from remit.journal import check_name
from remit.protocol import ConfigError
from remit.storage import Tx
from remit.support.calls import call_inline
from remit.support.text import clean_text


class Session:
    """A light handle on one client's conversation. Make one whenever you need it."""

    def __init__(self, runtime: Runtime, client_id: str, deps: Any) -> None:
        self.client_id = check_name(client_id, "client_id")
        self._runtime = runtime
        self._deps = deps

    async def complete(self, text: str, *, message_id: str | None = None) -> Turn:
        """Answer a user's message. A `message_id` that was seen before resumes or replays its turn."""
        return await respond(self._runtime, self.client_id, self._check(text), message_id, self._deps)

    async def stream(self, text: str, *, message_id: str | None = None) -> AsyncGenerator[Event, None]:
        """Like `complete`, as events that end with the `Turn`.

        The turn outlives its reader, and the same `message_id` joins it again from its first event.
        Without a `message_id`, closing the stream cancels a turn that has not yet begun to act.
        """
        text, id = self._check(text), _new_id(message_id)
        run = partial(respond, self._runtime, self.client_id, text, id, self._deps)
        live = self._runtime.streams.join(self.client_id, id, text, run)
        try:
            async with aclosing(live.read()) as events:
                async for event in events:
                    yield event
        finally:
            loop = self._runtime.loops.get(self.client_id)
            if message_id is None and not (loop and loop.task is live.task and loop.actions.has_begun):
                await _cancel([live])

    async def cancel(self) -> None:
        """Cancel this client's streamed turns in this process. An action that is running is left unknown."""
        turns, loop = self._runtime.streams.of(self.client_id), self._runtime.loops.get(self.client_id)
        if loop and (turn := loop.conversation.state.turn) and any(live.task is loop.task for live in turns):
            turn.cancelled = not turn.finished
        await _cancel(turns)

    async def resume(self) -> Turn | None:
        """Carry on after a crash, an error or a person's decision. None if there is nothing to carry on."""
        return await self._runtime.hold(self.client_id, resume, deps=self._deps)

    async def add(self, text: str, *, by: str, message_id: str | None = None) -> Message:
        """Add an operator's reply. No model is called, and a repeated `message_id` adds nothing."""
        reply = Message("assistant", self._check(text), by=check_name(by, "by"), id=_new_id(message_id))
        return await add_reply(self._runtime, self.client_id, reply, self._deps)

    async def history(self, *, last: int | None = None) -> list[Message]:
        """The stored messages, oldest first: all of them, or the `last` so many."""
        return await self._runtime.opened().db.read(lambda tx: records.load_history(tx, self.client_id, last))

    async def state(self) -> Any:
        """A copy of the client's typed state, as it is stored."""
        data = await self._runtime.opened().db.read(lambda tx: records.load_data(tx, self.client_id))
        return self._runtime.setup.load_state(data)

    async def change_state(self, change: Callable[[Any], object]) -> Any:
        """Have `change` alter the state in place or return a new one, between turns. Returns the state.

        A `dict` is only altered in place, since its own methods return the dicts that it holds.
        """
        if self._runtime.setup.state is None:
            raise ConfigError("this swarm has no state; give it one with `state=`")

        async def work(loop: Loop) -> Any:
            ctx = loop.context(loop.conversation.state.agent)
            returned = await call_inline(change, ctx.state)
            if isinstance(returned, type(ctx.state)) and not isinstance(returned, dict | list):
                ctx.state = returned
            loop.keep_state(ctx)
            return ctx.state

        return await self._runtime.hold(self.client_id, work)

    async def snapshot(self, *, last: int | None = None) -> Snapshot:
        """The messages, the state and what waits, all as of one moment."""
        setup, client_id = self._runtime.setup, self.client_id

        def read(tx: Tx) -> Snapshot:
            state = records.load_state(tx, client_id) or records.State(setup.team.first)
            halted = halts.of_client(tx, client_id)
            return Snapshot(
                messages=records.load_history(tx, client_id, last),
                agent=state.agent,
                state=setup.load_state(records.load_data(tx, client_id)),
                waiting=state.waiting(),
                unfinished=state.turn.message_id if state.turn and not state.turn.finished else None,
                pause=halted.get("paused"),
                ban=halted.get("banned"),
            )

        return await self._runtime.opened().db.read(read)

    async def follow(self, *, last: int | None = None) -> AsyncGenerator[Snapshot | Event, None]:
        """A `Snapshot` now and after each change by any process, for as long as it is read.

        A turn that streams in this process also yields those of its events that the last snapshot lacks.
        """
        runtime, client_id = self._runtime, self.client_id
        seen: object = None
        with runtime.streams.following(client_id) as woken:
            while True:
                woken.clear()
                stamp = await runtime.opened().db.read(
                    lambda tx: (records.stamp(tx, client_id), halts.of_client(tx, client_id))
                )
                if stamp != seen:
                    seen, snapshot = stamp, await self.snapshot(last=last)
                    yield snapshot
                elif live := next((live for live in runtime.streams.of(client_id) if live.events), None):
                    known = {message.id for message in snapshot.messages}
                    known |= {call.id for message in snapshot.messages for call in message.tool_calls}
                    with suppress(Exception):  # Its sender is told. A follower sees what was stored.
                        async with aclosing(live.read()) as events:
                            async for event in events:
                                if _id_of(event) not in known:
                                    yield event
                    seen = None
                else:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(runtime.limits.poll_s):
                            await woken.wait()

    def _check(self, text: str) -> str:
        limit = self._runtime.limits.max_message_chars
        if not isinstance(text, str) or not text.strip():
            raise ChatError("a message should be text, and not empty")
        if len(text) > limit:
            raise ChatError(f"the message is longer than {limit} characters", code="too_large")
        return clean_text(text, limit)


def _new_id(message_id: str | None) -> str:
    return secrets.token_hex(16) if message_id is None else check_name(message_id, "message_id")


def _id_of(event: Event) -> str | None:
    """The id under which a history holds what this event tells."""
    if isinstance(event, TextDelta | ToolResult):
        return event.message_id
    return event.id if isinstance(event, ToolCall) else None


async def _cancel(turns: list[LiveTurn]) -> None:
    for live in turns:
        live.task.cancel()
    await asyncio.gather(*(live.task for live in turns), return_exceptions=True)
