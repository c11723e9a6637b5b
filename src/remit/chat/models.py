"""What the swarm asks of a model, and a model that is a plain function."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from remit.chat.messages import Message, ToolCall, ToolSpec, Usage
from remit.protocol import RemitError
from remit.protocol.formats import printable
from remit.support.calls import MaybeAsync, call_inline

NO_USAGE = Usage()
Stop = Literal["complete", "cut_off", "refused"]
OnText = Callable[[str], None]


# The words in which servers say that a request is past the model's context.
_OVERFLOW = re.compile(
    "|".join(
        (
            r"context[ _](length|window|size|limit)",  # OpenAI, Mistral, OpenRouter, vLLM, llama.cpp
            r"(prompt|input) (is )?too long|request_too_large",  # Anthropic, Bedrock, Ollama
            r"input token count.{0,40}exceeds",  # Gemini
            r"maximum (prompt|model|allowed input) length",  # xAI, vLLM
            r"reduce the length of the messages",  # Groq
            r"exceeded model token limit|range of input length|tokens exceed the configured limit",
            r"string_above_max_length",  # OpenAI, for one message
        )
    ),
    re.IGNORECASE,
)


def tells_of_overflow(text: str) -> bool:
    return bool(_OVERFLOW.search(text))


class ModelError(RemitError):
    """A model gave no usable reply. docs/errors.md lists the codes, which begin with `model_`."""

    code = "model_error"


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    usage: Usage = NO_USAGE
    model: str | None = None
    """The name of the model that answered, as its server gives it."""
    opaque: dict[str, Any] | None = None
    """What the provider wants back with this reply. It is stored as `Message.opaque`."""
    stop: Stop = "complete"
    """Whether the model finished, met a limit on tokens, or declined. A refusal's `text` is its reason."""

    def fault(self) -> ModelError | None:
        """The error that this reply amounts to: it is a refusal, or was cut off before it said anything."""
        if self.stop == "refused":
            reason = f": {printable(self.text, 300)}" if self.text.strip() else ""
            return ModelError(f"the model refused to answer{reason}", code="model_refused")
        if self.stop == "cut_off" and not (self.text.strip() or self.tool_calls):
            return ModelError("the model met its limit on tokens before it answered", code="model_cut_off")
        return None


class Model(Protocol):
    async def reply(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, on_text: OnText | None = None
    ) -> Reply:
        """Answer the messages. If `on_text` is given, pass it the text piece by piece as it comes."""


async def reply_within(
    timeout_s: float,
    model: Model,
    messages: Sequence[Message],
    tools: Sequence[ToolSpec],
    on_text: OnText | None = None,
) -> Reply:
    try:
        async with asyncio.timeout(timeout_s):
            return await model.reply(messages, tools, on_text=on_text)
    except TimeoutError:
        raise ModelError("the model did not answer in time", code="model_timeout") from None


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
