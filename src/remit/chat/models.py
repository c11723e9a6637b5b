"""What the swarm asks of a model, and a model that is a plain function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from remit.chat.messages import Message, ToolCall, ToolSpec, Usage
from remit.protocol import RemitError
from remit.support.calls import MaybeAsync, call_inline

NO_USAGE = Usage()
OnText = Callable[[str], None]


class ModelError(RemitError):
    """A model gave no usable reply. The codes are `model_error`, `model_timeout` and `model_rate_limited`."""

    code = "model_error"


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    usage: Usage = NO_USAGE
    model: str | None = None
    """The name of the model that answered, as its server gives it."""
    opaque: dict[str, Any] | None = None


class Model(Protocol):
    async def reply(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, on_text: OnText | None = None
    ) -> Reply:
        """Answer the messages. If `on_text` is given, pass it the text piece by piece as it comes."""


class FunctionModel:
    """A scripted model, for tests and demos. A sync function runs on the event loop, so keep it quick."""

    def __init__(
        self,
        function: Callable[
            [Sequence[Message], Sequence[ToolSpec]], MaybeAsync[str | ToolCall | Sequence[ToolCall] | Reply]
        ],
    ) -> None:
        self._function = function

    async def reply(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, on_text: OnText | None = None
    ) -> Reply:
        answer: object = await call_inline(self._function, messages, tools)
        if isinstance(answer, str):
            answer = Reply(text=answer)
        elif isinstance(answer, ToolCall):
            answer = Reply(tool_calls=(answer,))
        elif isinstance(answer, list | tuple) and all(isinstance(call, ToolCall) for call in answer):
            answer = Reply(tool_calls=answer)
        if not isinstance(answer, Reply):
            raise ModelError(f"the function should return text or tool calls, not {type(answer).__name__}")
        if on_text and answer.text:
            on_text(answer.text)
        return answer
