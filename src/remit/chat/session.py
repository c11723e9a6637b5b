"""One client's side of a swarm: whether a message begins a turn, resumes one, or replays one."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from typing import Any

from remit.chat.commit import as_text
from remit.chat.conversation import Conversation, Progress, load_messages, load_state, status_of
from remit.chat.loop import Emit, Loop
from remit.chat.messages import Message, unanswered
from remit.chat.runtime import Runtime
from remit.chat.turns import ActionResult, ChatError, Event, Turn
from remit.journal import (
    EmbeddedJournal,
    check_name,
)
from remit.storage import Tx
from remit.support.text import clean_text, digest


class Session:
    """A light handle on one client's conversation. Make one whenever you need it."""

    def __init__(self, runtime: Runtime, client_id: str, deps: Any) -> None:
        self.client_id = check_name(client_id, "client_id")
        self._runtime = runtime
        self._deps = deps

    async def complete(self, text: str, *, message_id: str | None = None) -> Turn:
        """Answer a user's message. A `message_id` that was seen before resumes or replays its turn."""
        return await respond(self._runtime, self.client_id, self._check(text), message_id, self._deps)

    async def stream(self, text: str, *, message_id: str | None = None) -> AsyncIterator[Event]:
        """Like `complete`, as events that end with the `Turn`. Closing the stream cancels the turn."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()  # Bounded by the limits on one turn.
        message, emit = self._check(text), events.put_nowait
        task = asyncio.create_task(
            respond(self._runtime, self.client_id, message, message_id, self._deps, emit)
        )
        task.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            yield await task
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def resume(self) -> Turn | None:
        """Carry on after a crash, an error or a person's decision. None if there is nothing to carry on."""

        async def work(loop: Loop) -> Turn | None:
            turn = loop.conversation.state.turn
            return await (_resume_turn(loop) if turn and not turn.finished else _reopen(loop, None))

        return await self._runtime.hold(self.client_id, work, deps=self._deps)

    async def history(self, *, last: int | None = None) -> list[Message]:
        """The stored messages, oldest first: all of them, or the `last` so many."""

        def read(tx: Tx) -> list[Message]:
            state = load_state(tx, self.client_id)
            start = state.length - last if state and last is not None else 0
            return load_messages(tx, self.client_id, start)

        return await self._runtime.opened().db.read(read)

    def _check(self, text: str) -> Message:
        limit = self._runtime.limits.max_message_chars
        if not isinstance(text, str) or not text.strip():
            raise ChatError("a message should be text, and not empty")
        if len(text) > limit:
            raise ChatError(f"the message is longer than {limit} characters", code="too_large")
        return Message("user", clean_text(text, limit))


async def respond(
    runtime: Runtime,
    client_id: str,
    message: Message,
    message_id: str | None = None,
    deps: Any = None,
    emit: Emit | None = None,
) -> Turn:
    """Answer a message. If nothing is left open, its turn begins in the write that takes the lease."""
    id = secrets.token_hex(16) if message_id is None else check_name(message_id, "message_id")
    text_digest = digest(message.content)
    known: Progress | None = None
    begun = False

    def begin(conversation: Conversation) -> None:
        conversation.enter(Progress(id, text_digest, conversation.state.length))
        if message.content:
            conversation.append(message)

    def prepare(tx: Tx, conversation: Conversation) -> None:
        nonlocal known, begun
        known = conversation.find_turn(tx, id) if message_id else None
        if begun := not (known or conversation.state.actions or unanswered(conversation.messages)):
            begin(conversation)

    async def work(loop: Loop) -> Turn:
        if known is None:
            if not begun:
                await loop.settle(resuming=False)
                begin(loop.conversation)
                await loop.save()
            return await loop.converse()
        if known.text_digest != text_digest:
            raise ChatError(f"message_id {id} was used for another text", code="conflict")
        if not known.finished:
            return await _resume_turn(loop)
        told = {id for old in known.answer.actions for id in (old.id, old.held_by)} if known.answer else ()
        waits = any(tracked.id in told for tracked in loop.conversation.state.actions)
        if loop.turn.finished:
            if not waits:  # What waits is another turn's to report.
                await loop.settle(resuming=False)
            elif answer := await _reopen(loop, known):
                return answer
        return await loop.db.read(partial(_replay, known))

    return await runtime.hold(client_id, work, prepare=prepare, deps=deps, emit=emit)


async def _resume_turn(loop: Loop) -> Turn:
    await loop.settle(resuming=True)
    return await loop.converse()


async def _reopen(loop: Loop, turn: Progress | None) -> Turn | None:
    """Go on with the actions that wait. If one has moved on, reopen the turn that asked for it."""
    conversation = loop.conversation
    start = conversation.state.length
    await loop.settle(resuming=False)
    if not (news := [tracked for tracked in conversation.state.actions if tracked.news]):
        return None
    last = loop.turn
    turn = turn or await loop.db.read(lambda tx: conversation.find_turn(tx, news[-1].message_id)) or last
    conversation.enter(turn)
    turn.finished, turn.start, turn.steps, turn.handoffs = False, start, 0, 0
    turn.successes, turn.failures = last.successes, last.failures
    return await loop.converse()


def _replay(turn: Progress, tx: Tx) -> Turn:
    """A finished turn's answer, with its actions as they stand now."""
    answer = turn.answer
    assert answer
    actions = tuple(_refresh(tx, action) for action in answer.actions)
    waited = answer.status in ("needs_approval", "under_way", "unknown")
    return replace(answer, actions=actions, status=status_of(actions) if waited else answer.status)


def _refresh(tx: Tx, action: ActionResult) -> ActionResult:
    if action.status not in ("needs_approval", "under_way", "unknown", "held"):
        return action
    entry = EmbeddedJournal.find(tx, action.id)
    if entry and entry.status in ("done", "failed", "denied"):
        output = entry.error or as_text(entry.result)
        return replace(action, status=entry.status, output=output, held_by=None)
    if entry and entry.status == "under_way" and action.status != "under_way":
        return replace(action, status="under_way", output=entry.error or "", held_by=None)
    if not entry:
        rival = EmbeddedJournal.find(tx, action.held_by or "")
        if not (rival and rival.status in ("running", "unknown")):
            return replace(action, status="failed", held_by=None)  # It was held, and so never ran.
    return action
