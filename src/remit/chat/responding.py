"""Whether a message begins a turn, resumes one or replays one, and how a conversation carries on."""

import secrets
from dataclasses import replace
from functools import partial
from typing import Any

from remit.chat.commit import as_text
from remit.chat.conversation import Conversation, status_of
from remit.chat.guard import ask_guard
from remit.chat.loop import Emit, Loop
from remit.chat.messages import Message, unanswered
from remit.chat.models import NO_USAGE
from remit.chat.records import Progress, load_messages
from remit.chat.runtime import Runtime
from remit.chat.setup import Setup
from remit.chat.turns import ActionResult, ChatError, MessageWaits, Turn, reused_id
from remit.journal import EmbeddedJournal, check_name
from remit.storage import Tx
from remit.support.text import clean_text, digest

_NO_DEPS = "an action was asked for with deps, and stays as it is until a session with deps resumes it"


async def respond(
    runtime: Runtime,
    client_id: str,
    content: str,
    message_id: str | None = None,
    deps: Any = None,
    emit: Emit | None = None,
    *,
    follow_up: bool = False,
) -> Turn:
    """Answer a message. If nothing must come first, its turn begins in the write that takes the lease."""
    id = secrets.token_hex(16) if message_id is None else check_name(message_id, "message_id")
    setup, text_digest = runtime.setup, digest(content)
    is_guarded = bool(setup.guard) and not follow_up
    known: Progress | None = None
    begun = False

    def begin(conversation: Conversation, text: str) -> None:
        conversation.enter(Progress(id, text_digest if text == content else "", conversation.state.length))
        if text:
            conversation.append(said := Message("user", text, follow_up=follow_up, id=id))
            if conversation.halt == "paused" and not follow_up:
                conversation.notices.append(MessageWaits(client_id, said))

    def prepare(tx: Tx, conversation: Conversation) -> None:
        nonlocal known, begun
        _admit(conversation)
        setup.load_state(conversation.data)  # One that no longer fits its type refuses the message.
        known = conversation.find_turn(tx, id) if message_id else None
        if begun := not (
            known or is_guarded or conversation.state.actions or unanswered(conversation.messages)
        ):
            begin(conversation, content)

    async def work(loop: Loop) -> Turn:
        if known:
            if known.text_digest not in (text_digest, ""):
                raise reused_id(id)
            return await _repeat(loop, known)
        if not begun:
            text = await _screen(loop, setup, content) if is_guarded else content
            await loop.settle(resuming=False)
            _admit(loop.conversation)
            begin(loop.conversation, text)
            await loop.save()
        return await loop.converse()

    return await runtime.hold(client_id, work, prepare=prepare, deps=deps, emit=emit)


async def add_reply(runtime: Runtime, client_id: str, reply: Message, deps: Any) -> Message:
    """Store an operator's message as a turn of its own, which no model takes part in."""
    text_digest = digest(reply.by or "", reply.content)

    async def work(loop: Loop) -> Message:
        conversation = loop.conversation
        _admit(conversation, allow_banned=True)
        if known := await loop.db.read(lambda tx: conversation.find_turn(tx, reply.id)):
            if known.text_digest != text_digest:
                raise reused_id(reply.id)
            start = known.start
            return (await loop.db.read(lambda tx: load_messages(tx, client_id, start, start + 1)))[0]
        await loop.answer_calls(may_begin=False)
        turn = Progress(reply.id, text_digest, conversation.state.length, finished=True)
        turn.answer = Turn(reply.id, "completed", reply.content, conversation.state.agent, (), turn.usage)
        conversation.enter(turn)
        conversation.append(reply)
        return reply

    return await runtime.hold(client_id, work, deps=deps)


async def resume(loop: Loop) -> Turn | None:
    conversation = loop.conversation
    if conversation.halt or not (turn := conversation.state.turn):
        return None
    answer = await (_reopen(loop, None) if turn.finished else _resume_turn(loop))
    if answer is None and loop.actions.lacks_deps:
        waiting = conversation.state.waiting()
        agent = conversation.state.agent
        return Turn(turn.message_id, "error", "", agent, waiting, NO_USAGE, _NO_DEPS, "deps_missing")
    return answer


def _admit(conversation: Conversation, *, allow_banned: bool = False) -> None:
    if conversation.halt == "erasing":
        raise ChatError("this client is being erased", code="erasing")
    if conversation.halt == "banned" and not allow_banned:
        raise ChatError("this client is banned", code="banned")


async def _screen(loop: Loop, setup: Setup, text: str) -> str:
    """Ask the guard. What it changes in the state is kept even if it refuses, so it can count offences."""
    assert setup.guard
    await loop.load_deps()
    ctx = loop.context(loop.conversation.state.agent)
    verdict = await ask_guard(setup.guard, text, ctx, setup.limits.tool_timeout_s)
    loop.keep_state(ctx)
    if isinstance(verdict, ChatError):
        raise verdict
    return clean_text(verdict, setup.limits.max_message_chars)


async def _repeat(loop: Loop, known: Progress) -> Turn:
    """Answer a message that has come before."""
    if not known.finished:
        return await _resume_turn(loop)
    if loop.turn.finished and not loop.conversation.halt:
        told = {id for old in known.answer.actions for id in (old.id, old.held_by)} if known.answer else ()
        if not any(tracked.id in told for tracked in loop.conversation.state.actions):
            await loop.settle(resuming=False)  # What waits is another turn's to report.
        elif answer := await _reopen(loop, known):
            return answer
    return await loop.db.read(partial(_replay, known))


async def _resume_turn(loop: Loop) -> Turn:
    loop.turn.cancelled = False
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
    turn.finished, turn.cancelled, turn.start, turn.steps, turn.handoffs = False, False, start, 0, 0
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
