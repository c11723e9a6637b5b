"""A conversation as events of the AG-UI protocol, and two FastAPI routes that serve them."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Annotated, Any
from uuid import uuid4

from fastapi import APIRouter, Depends
from fastapi.responses import StreamingResponse
from pydantic_core import to_jsonable_python

from remit.chat.messages import Message, ToolCall
from remit.chat.session import Session
from remit.chat.turns import ActionResult, ChatError, Event, Handoff, Snapshot, TextDelta, ToolResult, Turn
from remit.journal import check_name
from remit.protocol import ConfigError, RemitError

try:
    from ag_ui import core as ui
    from ag_ui.encoder import EventEncoder
except ImportError as error:
    raise ConfigError("remit.chat.ag_ui needs Remit's `ag-ui` extra") from error

__all__ = ["View", "follow_events", "router", "run_events"]

log = logging.getLogger("remit.chat")

_FAILED = "The assistant could not answer. Send the message again."
_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


@dataclass(frozen=True, kw_only=True)
class View:
    """What a browser is shown, besides what was said and how each action stands."""

    tools: bool = False
    """The model's calls, with their arguments and results."""
    state: bool = False
    last: int = 200
    """How many of the latest messages a snapshot reads."""


_PLAIN = View()


async def run_events(
    session: Session, run: ui.RunAgentInput, view: View = _PLAIN
) -> AsyncGenerator[ui.BaseEvent, None]:
    """Answer the last message of a run's input. Its id joins or replays a turn that it has begun before.

    The rest of the input is the browser's word, and is ignored. Without a user's message last, the run only
    sends the conversation as it stands.
    """
    writer, turn = _Writer(view, run.thread_id), None
    last = run.messages[-1] if run.messages else None
    yield writer.start(run.run_id)
    try:
        if isinstance(last, ui.UserMessage):
            async with aclosing(session.stream(_text_of(last), message_id=_id_of(last))) as events:
                async for event in events:
                    turn = event if isinstance(event, Turn) else None
                    for each in writer.translate(event):
                        yield each
        snapshot = await session.snapshot(last=view.last)
    except Exception as error:
        yield _failure(error)
        return
    for each in writer.show(snapshot):
        yield each
    if turn and turn.status == "error":
        yield ui.RunErrorEvent(message=_FAILED, code=turn.error_code)
    else:
        yield writer.finish(turn)


async def follow_events(
    session: Session, view: View = _PLAIN, *, for_s: float | None = None
) -> AsyncGenerator[ui.BaseEvent, None]:
    """The conversation as it stands, and then each change as a run of its own. It ends after `for_s`."""
    writer = _Writer(view, "conversation")
    deadline = for_s and asyncio.get_running_loop().time() + for_s
    async with aclosing(session.follow(last=view.last)) as changes:
        while True:
            try:
                async with asyncio.timeout_at(None if writer.run_id else deadline):
                    change = await anext(changes)
            except TimeoutError:
                return
            if writer.run_id is None:
                yield writer.start(uuid4().hex)
            if isinstance(change, Snapshot):
                for each in (*writer.show(change), writer.finish(None)):
                    yield each
            else:
                for each in writer.translate(change):
                    yield each


def router(session: Callable[..., Any], view: View = _PLAIN, *, follow_for_s: float = 25) -> APIRouter:
    """POST runs a message, and GET follows the conversation. Include it under a prefix.

    `session` is a FastAPI dependency that knows who is asking, and returns that client's `Session`.
    A GET ends after `follow_for_s`, and an EventSource then connects again, through `session`.
    """
    routes = APIRouter()

    @routes.post("")
    async def send(run: ui.RunAgentInput, own: Annotated[Session, Depends(session)]) -> StreamingResponse:
        return _response(run_events(own, run, view))

    @routes.get("")
    async def follow(own: Annotated[Session, Depends(session)]) -> StreamingResponse:
        return _response(follow_events(own, view, for_s=follow_for_s), "retry: 250\n\n")

    return routes


def _response(events: AsyncGenerator[ui.BaseEvent, None], *opening: str) -> StreamingResponse:
    encoder = EventEncoder()

    async def body() -> AsyncIterator[str]:
        for line in opening:
            yield line
        async with aclosing(events):
            async for event in events:
                yield encoder.encode(event)

    return StreamingResponse(body(), media_type=encoder.get_content_type(), headers=_HEADERS)


def _id_of(message: ui.UserMessage) -> str:
    try:
        return check_name(message.id, "a message's id")
    except ConfigError as error:  # The browser's fault, and not the app's.
        raise ChatError(error.message) from None


def _text_of(message: ui.UserMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    texts = [part.text for part in message.content if isinstance(part, ui.TextPart)]
    if len(texts) < len(message.content):
        raise ChatError("a message should be text alone")
    return "\n".join(texts)


def _failure(error: Exception) -> ui.RunErrorEvent:
    """Only a ChatError is written for the user. Any other may name a path or a server."""
    if isinstance(error, ChatError) and error.code != "invalid_state":
        return ui.RunErrorEvent(message=str(error), code=error.code)
    log.error("a turn failed", exc_info=error)
    return ui.RunErrorEvent(message=_FAILED, code=error.code if isinstance(error, RemitError) else None)


class _Writer:
    """Keeps the protocol's order: a run is opened and closed, and so is each text within it."""

    def __init__(self, view: View, thread_id: str) -> None:
        self.run_id: str | None = None
        self._view = view
        self._thread_id = thread_id
        self._text_id: str | None = None

    def start(self, run_id: str) -> ui.BaseEvent:
        self.run_id = run_id
        return ui.RunStartedEvent(thread_id=self._thread_id, run_id=run_id)

    def finish(self, turn: Turn | None) -> ui.BaseEvent:
        run_id, self.run_id = self.run_id or "", None
        result = turn and {"status": turn.status, "actions": [*map(_action, turn.actions)]}
        return ui.RunFinishedEvent(thread_id=self._thread_id, run_id=run_id, result=result)

    def translate(self, event: Event) -> Iterator[ui.BaseEvent]:
        if isinstance(event, TextDelta):
            if event.message_id != self._text_id:
                yield from self._end_text()
                self._text_id = event.message_id
                yield ui.TextMessageStartEvent(message_id=event.message_id, role="assistant")
            if event.text:
                yield ui.TextMessageContentEvent(message_id=event.message_id, delta=event.text)
            return
        yield from self._end_text()
        if isinstance(event, Handoff):
            yield ui.CustomEvent(name="remit.handoff", value={"agent": event.agent})
        elif isinstance(event, ToolCall) and self._view.tools:
            yield ui.ToolCallStartEvent(tool_call_id=event.id, tool_call_name=event.name)
            yield ui.ToolCallArgsEvent(tool_call_id=event.id, delta=json.dumps(event.arguments))
            yield ui.ToolCallEndEvent(tool_call_id=event.id)
        elif isinstance(event, ToolResult):
            if self._view.tools:
                yield ui.ToolCallResultEvent(
                    message_id=event.message_id, tool_call_id=event.call.id, content=event.content
                )
            if event.action:
                yield ui.CustomEvent(name="remit.action", value=_action(event.action))

    def show(self, snapshot: Snapshot) -> Iterator[ui.BaseEvent]:
        yield from self._end_text()
        yield ui.MessagesSnapshotEvent(messages=[*filter(None, map(self._message, snapshot.messages))])
        if self._view.state:
            yield ui.StateSnapshotEvent(snapshot=to_jsonable_python(snapshot.state))
        standing = {
            "agent": snapshot.agent,
            "paused": snapshot.pause is not None,
            "banned": snapshot.ban is not None,
            "unfinished": snapshot.unfinished,
            "waiting": [*map(_action, snapshot.waiting)],
        }
        yield ui.CustomEvent(name="remit.conversation", value=standing)

    def _end_text(self) -> Iterator[ui.BaseEvent]:
        if self._text_id is not None:
            yield ui.TextMessageEndEvent(message_id=self._text_id)
            self._text_id = None

    def _message(self, message: Message) -> ui.UserMessage | ui.AssistantMessage | ui.ToolMessage | None:
        common: dict[str, Any] = {"id": message.id, "content": message.content}
        about = {"at": message.at, "operator": message.by}
        common["metadata"] = {name: value for name, value in about.items() if value}
        if message.role == "user":
            return None if message.follow_up else ui.UserMessage(**common)
        if message.role == "tool":
            return (
                ui.ToolMessage(**common, tool_call_id=message.tool_call_id or "")
                if self._view.tools
                else None
            )
        calls = [
            ui.ToolCall(
                id=call.id, function=ui.FunctionCall(name=call.name, arguments=json.dumps(call.arguments))
            )
            for call in (message.tool_calls if self._view.tools else ())
        ]
        if not (message.content or calls):
            return None
        return ui.AssistantMessage(**common, name=message.by or message.agent, tool_calls=calls or None)


def _action(action: ActionResult) -> dict[str, str]:
    """Without its id, which is also the idempotency key, and its summary, which is for the approver."""
    return {"name": action.name, "status": action.status}
