"""Provider state: what a provider wants back with its own replies, such as signed reasoning.

An adapter stores it in `Message.opaque`, with a note of where it came from. It goes back only to the same
API, server and model. Some of it is also bound to its context, and goes back only while the prompt, the
tools and every message before it are as they were.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from remit.chat.messages import Message, ToolSpec

_encode = json.JSONEncoder(default=str).encode


class Replay:
    """The messages of one request, each with the provider state that is still valid, or None."""

    def __init__(
        self, origin: str, messages: Sequence[Message], tools: Sequence[ToolSpec], *, reset: bool = False
    ) -> None:
        self.reset = reset
        """The server has refused the stored state. None goes back, now or with this reply later."""
        self.messages: list[tuple[Message, Any]] = []
        self._origin = origin
        notes = [m.opaque if m.opaque and m.opaque.get("origin") == origin else {} for m in messages]
        last_reset = max((index for index, note in enumerate(notes) if note.get("reset")), default=0)
        first_valid = len(messages) if reset else last_reset
        prompts = [message.content for message in messages if message.role == "system"]
        specs = [(tool.name, tool.description, tool.parameters) for tool in tools]
        self._context = hashlib.blake2b(_encode([prompts, specs]).encode(), digest_size=16)
        for index, (message, note) in enumerate(zip(messages, notes, strict=True)):
            is_valid = index >= first_valid and note.get("context") in (None, self._context.hexdigest())
            state = note.get("state") if is_valid else None
            self.messages.append((message, state))
            calls = [(call.id, call.name, call.arguments) for call in message.tool_calls]
            self._context.update(_encode([message.role, message.content, calls, bool(state)]).encode())

    def wrap(self, state: object, *, bound: bool = False) -> dict[str, Any] | None:
        """Make the `opaque` of this request's reply. A `bound` state is valid in this context only."""
        note = {"state": state, "context": bound and self._context.hexdigest(), "reset": self.reset}
        note = {name: value for name, value in note.items() if value}
        return {"origin": self._origin, **note} if note else None
