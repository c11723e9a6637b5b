"""Any server that speaks OpenAI's chat completions: OpenAI, Ollama, vLLM, llama.cpp."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from remit.chat.messages import Message, ToolCall, ToolSpec, Usage
from remit.chat.models import OnText, Reply
from remit.chat.remote import CUT_OFF, broke_off, model_errors
from remit.protocol import ConfigError


class OpenAIModel:
    """`options` go into every request as they are, like `{"temperature": 0}`.

    The SDK retries rate limits, server errors and timeouts, with backoff, and heeds `Retry-After`.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout_s: float = 90,
        max_retries: int = 2,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        import openai

        api_key = api_key or os.environ.get("OPENAI_API_KEY")
        if not (api_key or base_url or os.environ.get("OPENAI_BASE_URL")):
            raise ConfigError("set OPENAI_API_KEY, or give the base_url of a server that needs no key")
        self.name = name
        self._sdk = openai
        self._api_key = api_key
        self._options = dict(options or {})
        self._client: Any = openai.AsyncOpenAI(
            base_url=base_url, api_key=api_key or "none", timeout=timeout_s, max_retries=max_retries
        )

    async def reply(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, on_text: OnText | None = None
    ) -> Reply:
        request = {"model": self.name, "messages": list(map(_message, messages)), "extra_body": self._options}
        if tools:
            request["tools"] = list(map(_tool, tools))
        create = self._client.chat.completions.create
        with model_errors(self._sdk, self._api_key):
            if on_text is None:
                return _read_whole(await create(**request))
            async with await create(**request, stream=True, stream_options={"include_usage": True}) as chunks:
                return await _read_stream(chunks, on_text)

    async def close(self) -> None:
        await self._client.close()


def _tool(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _message(message: Message) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_call_id:
        sent["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        sent["content"] = message.content or None
        sent["tool_calls"] = list(map(_call, message.tool_calls))
    return sent


def _call(call: ToolCall) -> dict[str, Any]:
    # Some servers parse the history's arguments, and refuse the whole request over a broken one.
    arguments = json.dumps(call.arguments, ensure_ascii=False) if isinstance(call.arguments, dict) else "{}"
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _read_whole(completion: Any) -> Reply:
    choice = completion.choices[0]
    calls = [
        ToolCall(call.function.name, call.function.arguments or "", call.id or "")
        for call in choice.message.tool_calls or ()
    ]
    text = choice.message.content or choice.message.refusal or ""
    return _reply(text, calls, choice.finish_reason, completion.usage, completion.model)


@dataclass
class _Draft:
    index: int | None
    id: str
    name: str = ""
    arguments: str = ""


async def _read_stream(chunks: Any, on_text: OnText) -> Reply:
    pieces: list[str] = []
    drafts: list[_Draft] = []
    finish_reason = usage = model = None
    async for chunk in chunks:
        usage, model = chunk.usage or usage, chunk.model or model
        for choice in (chunk.choices or ())[:1]:
            finish_reason = choice.finish_reason or finish_reason
            if choice.delta is None:
                continue
            if text := choice.delta.content or choice.delta.refusal:
                pieces.append(text)
                on_text(text)
            for part in choice.delta.tool_calls or ():
                _add_part(drafts, part)
    if finish_reason is None:
        raise broke_off()
    calls = [ToolCall(draft.name, draft.arguments, draft.id) for draft in drafts]
    return _reply("".join(pieces), calls, finish_reason, usage, model)


def _add_part(drafts: list[_Draft], part: Any) -> None:
    """Servers leave out ids, leave out indexes, or give every call index 0. Any sign of a new call counts."""
    name, arguments = (part.function.name, part.function.arguments) if part.function else (None, None)
    draft = next((draft for draft in reversed(drafts) if draft.index == part.index), None)
    if draft is None or (name and draft.name and _is_another(draft, part.id)):
        drafts.append(draft := _Draft(part.index, ""))
    draft.id, draft.name = draft.id or part.id or "", draft.name or name or ""
    draft.arguments += json.dumps(arguments) if isinstance(arguments, dict) else arguments or ""


def _is_another(draft: _Draft, id: str | None) -> bool:
    if id and draft.id:
        return id != draft.id
    try:  # Some repeat the name in each piece of one call.
        json.loads(draft.arguments)
    except ValueError:
        return False
    return True


def _reply(
    text: str, calls: list[ToolCall], finish_reason: str | None, usage: Any, model: str | None
) -> Reply:
    if calls and finish_reason in ("length", "content_filter"):
        calls[-1] = replace(calls[-1], arguments=CUT_OFF)  # Even if the server has mended its JSON.
    tokens = Usage(int(usage.prompt_tokens or 0), int(usage.completion_tokens or 0)) if usage else Usage()
    if not isinstance(text, str):
        raise TypeError("content is not text")
    return Reply(text=text, tool_calls=calls, usage=tokens, model=model)
