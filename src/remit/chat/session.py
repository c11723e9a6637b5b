"""One client's side of a swarm: which turn a message means, and that only one runs at a time."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from remit.chat.commit import as_text
from remit.chat.conversation import Conversation, Progress, load_messages, load_state, status_of
from remit.chat.loop import Emit, Loop
from remit.chat.messages import Message, unanswered
from remit.chat.team import Limits, Team
from remit.chat.turns import ActionResult, ChatError, Event, Turn
from remit.journal import records
from remit.journal.records import check_name, clean, digest
from remit.journal.runner import Runner
from remit.protocol import ConfigError
from remit.storage import LeaseLost, StorageError, Tx

T = TypeVar("T")
U = TypeVar("U")
_MAX_PAUSE_S = 0.25


@dataclass
class Runtime:
    """What the sessions of one swarm share."""

    runner: Runner
    team: Team
    limits: Limits
    is_open: bool = False
    holders: int = 0
    loops: dict[str, Loop] = field(default_factory=dict)
    """The conversations that are being worked on, by client."""

    def check_open(self) -> Runner:
        if not self.is_open:
            raise ConfigError("the swarm is not open: use it inside `async with swarm:`")
        return self.runner

    async def hold(
        self,
        client_id: str,
        prepare: Callable[[Tx, Conversation], U],
        work: Callable[[Loop, U], Awaitable[T]],
        deps: Any = None,
        emit: Emit | None = None,
    ) -> T:
        """Work on a conversation as its only writer. `prepare` joins the write that takes the lease."""
        runner, name = self.check_open(), f"chat:{client_id}"
        deadline = time.monotonic() + self.limits.busy_timeout_s
        taken: list[Conversation] = []

        def take(tx: Tx) -> tuple[U] | None:
            taken.clear()
            if (lease := runner.leases.take(tx, name)) is None:
                return None
            taken.append(Conversation(tx, client_id, lease, self.team.first, self.limits.window_messages))
            return (prepare(tx, taken[0]),)

        def let_go(tx: Tx) -> None:
            for conversation in taken:
                conversation.save(tx)
                conversation.lease.release(tx)

        queue = runner.leases.queue(name)
        try:
            async with asyncio.timeout(self.limits.busy_timeout_s):
                await queue.acquire()
        except TimeoutError:
            raise _busy() from None
        self.holders += 1
        try:
            self.check_open()
            pause_s = 0.005
            while (prepared := await runner.db.write(take)) is None:
                if time.monotonic() > deadline:
                    raise _busy()
                await asyncio.sleep(pause_s := min(2 * pause_s, _MAX_PAUSE_S))
            taken[0].mark_stored()
            loop = self.loops[client_id] = Loop(runner, self.team, self.limits, taken[0], deps, emit)
            try:
                result = await work(loop, prepared[0])
            finally:
                del self.loops[client_id]
        except BaseException:
            with suppress(StorageError, LeaseLost):
                if self.is_open or taken:
                    await runner.db.write(let_go)
            raise
        else:
            await runner.db.write(let_go)
            return result
        finally:
            self.holders -= 1
            queue.release()


class Session:
    """A light handle on one client's conversation. Make one whenever you need it."""

    def __init__(self, runtime: Runtime, client_id: str, deps: Any) -> None:
        self.client_id = check_name(client_id, "client_id")
        self._runtime = runtime
        self._deps = deps

    async def complete(self, text: str, *, message_id: str | None = None) -> Turn:
        """Answer a user's message. A `message_id` that was seen before resumes or replays its turn."""
        return await self._complete(self._check(text), message_id, None)

    async def stream(self, text: str, *, message_id: str | None = None) -> AsyncIterator[Event]:
        """Like `complete`, as events that end with the `Turn`. Closing the stream cancels the turn."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()  # Bounded by the limits on one turn.
        task = asyncio.create_task(self._complete(self._check(text), message_id, events.put_nowait))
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

        async def work(loop: Loop, _: None) -> Turn | None:
            state = loop.conversation.state
            if state.turn and not state.turn.finished:
                return await self._go_on(loop)
            return await self._reopen(loop, None)

        return await self._runtime.hold(self.client_id, lambda *_: None, work, self._deps)

    async def history(self, *, last: int | None = None) -> list[Message]:
        """The stored messages, oldest first: all of them, or the `last` so many."""

        def read(tx: Tx) -> list[Message]:
            state = load_state(tx, self.client_id)
            return (
                load_messages(tx, self.client_id, 0 if last is None else state.length - last) if state else []
            )

        return await self._runtime.check_open().db.read(read)

    def _check(self, text: str) -> Message:
        limit = self._runtime.limits.max_message_chars
        if not isinstance(text, str) or not text.strip():
            raise ChatError("a message should be text, and not empty")
        if len(text) > limit:
            raise ChatError(f"the message is longer than {limit} characters", code="too_large")
        return Message("user", clean(text, limit))

    async def _complete(self, message: Message, message_id: str | None, emit: Emit | None) -> Turn:
        id = secrets.token_hex(16) if message_id is None else check_name(message_id, "message_id")
        text_digest = digest(message.content)

        def begin(conversation: Conversation) -> None:
            state = conversation.state
            conversation.enter(Progress(id, text_digest, state.length))
            ended = [tracked for tracked in state.actions if not tracked.waits]
            for tracked in ended[: -self._runtime.limits.max_waiting]:  # Left by turn after turn of errors.
                state.actions.remove(tracked)
            if message.content:
                conversation.append(message)

        def prepare(tx: Tx, conversation: Conversation) -> Progress | None:
            known = conversation.find_turn(tx, id) if message_id else None
            if known is None and not conversation.state.actions and not unanswered(conversation.messages):
                begin(conversation)
                conversation.write(tx)
                return conversation.state.turn
            return known

        async def work(loop: Loop, turn: Progress | None) -> Turn:
            state = loop.conversation.state
            if turn is None:
                await loop.settle(resuming=False)
                begin(loop.conversation)
                await loop.save()
                return await loop.converse()
            if turn.text_digest != text_digest:
                raise ChatError(f"message_id {id} was used for another text", code="conflict")
            if not turn.finished:
                return await self._go_on(loop)
            waits = any(tracked.message_id == id for tracked in state.actions)
            if waits and loop.turn.finished and (answer := await self._reopen(loop, turn)):
                return answer
            return await self._runtime.runner.db.read(lambda tx: _replay(tx, turn))

        return await self._runtime.hold(self.client_id, prepare, work, self._deps, emit)

    async def _go_on(self, loop: Loop) -> Turn:
        await loop.settle(resuming=True)
        return await loop.converse()

    async def _reopen(self, loop: Loop, turn: Progress | None) -> Turn | None:
        """Go on with the actions that wait. If there is news, the turn that asked for them tells it."""
        conversation = loop.conversation
        start = conversation.state.length
        await loop.settle(resuming=False)
        if not (news := [tracked for tracked in conversation.state.actions if tracked.news]):
            return None
        last = loop.turn
        asked_in = news[-1].message_id
        turn = (
            turn
            or await self._runtime.runner.db.read(lambda tx: conversation.find_turn(tx, asked_in))
            or last
        )
        conversation.enter(turn)
        turn.finished, turn.start, turn.steps, turn.handoffs = False, start, 0, 0
        turn.successes, turn.failures = last.successes, last.failures
        return await loop.converse()


def _replay(tx: Tx, turn: Progress) -> Turn:
    """A finished turn's answer, with its actions as they stand now."""
    answer = turn.answer
    assert answer
    actions = tuple(_refresh(tx, action) for action in answer.actions)
    waited = answer.status in ("needs_approval", "unknown")
    return replace(answer, actions=actions, status=status_of(actions) if waited else answer.status)


def _refresh(tx: Tx, action: ActionResult) -> ActionResult:
    record = records.get(tx, action.id) if action.status in ("needs_approval", "unknown") else None
    if record and record.status in ("done", "failed", "denied"):
        output = record.error or as_text(json.loads(record.result or "null"))
        return replace(action, status=record.status, output=output)
    return action


def _busy() -> ChatError:
    return ChatError("the conversation is still busy with an earlier message", code="busy")
