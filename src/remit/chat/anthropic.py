"""Anthropic's Messages API."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from remit.chat.messages import Message, ToolCall, ToolSpec, Usage
from remit.chat.models import OnText, Reply
from remit.chat.remote import CUT_OFF, broke_off, model_errors
from remit.protocol import ConfigError

_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_DELTA_FIELDS = {
    "text_delta": "text",
    "input_json_delta": "partial_json",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
}


class AnthropicModel:
    """`options` go into every request as they are, like `{"thinking": {"type": "adaptive"}}`.

    The SDK retries rate limits, server errors and timeouts, with backoff, and heeds `Retry-After`.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        max_tokens: int = 8192,
        timeout_s: float = 90,
        max_retries: int = 2,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        try:
            import anthropic
        except ImportError as error:
            raise ConfigError("AnthropicModel needs Remit's `anthropic` extra") from error

        self._api_key = api_key or os.environ.get("ANTHROPIC_API_KEY")
        if not (self._api_key or os.environ.get("ANTHROPIC_AUTH_TOKEN")):
            raise ConfigError("set ANTHROPIC_API_KEY, or give api_key")
        self.name = name
        self._sdk = anthropic
        self._request = {"model": name, "max_tokens": max_tokens, "extra_body": dict(options or {})}
        self._client: Any = anthropic.AsyncAnthropic(
            base_url=base_url, api_key=self._api_key, timeout=timeout_s, max_retries=max_retries
        )

    async def reply(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, on_text: OnText | None = None
    ) -> Reply:
        request = self._request | {"messages": _turns(messages)}
        if system := "\n\n".join(message.content for message in messages if message.role == "system"):
            request["system"] = system
        if tools:
            request["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in tools
            ]
        # Always as raw events: the SDK's own assembly would mend arguments that were cut off.
        with model_errors(self._sdk, self._api_key):
            async with await self._client.messages.create(**request, stream=True) as events:
                return await _read(events, on_text)

    async def close(self) -> None:
        await self._client.close()


def _turns(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """Roles alternate, a user's turn comes first, and results are blocks of the user's next turn."""
    turns: list[dict[str, Any]] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "system" or not (blocks := _blocks(message)):
            continue
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    filler = {"role": "user", "content": [{"type": "text", "text": "(continue)"}]}
    if not turns or turns[0]["role"] != "user":
        turns.insert(0, filler)
    return turns if turns[-1]["role"] == "user" else [*turns, filler]


def _blocks(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        content = {"content": message.content} if message.content.strip() else {}
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, **content}]
    blocks: list[dict[str, Any]] = list((message.opaque or {}).get("anthropic_thinking", ()))
    if message.content.strip():
        blocks.append({"type": "text", "text": message.content})
    for call in message.tool_calls:
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
    return blocks


async def _read(events: Any, on_text: OnText | None) -> Reply:
    blocks: dict[int, dict[str, Any]] = {}
    counts: dict[str, Any] = {}
    stop_reason = model = None
    async for event in events:
        if event.type == "message_start":
            model, counts = event.message.model, event.message.usage.to_dict(exclude_none=True)
        elif event.type == "content_block_start":
            blocks[event.index] = event.content_block.to_dict()
        elif event.type == "content_block_delta" and (field := _DELTA_FIELDS.get(event.delta.type)):
            piece = getattr(event.delta, field)
            blocks[event.index][field] = (blocks[event.index].get(field) or "") + piece
            if field == "text" and on_text:
                on_text(piece)
        elif event.type == "message_delta":
            stop_reason = event.delta.stop_reason
            counts |= event.usage.to_dict(exclude_none=True)
    if stop_reason is None:
        raise broke_off()

    def of_type(*types: str) -> list[dict[str, Any]]:
        return [block for block in blocks.values() if block["type"] in types]

    calls = [ToolCall(b["name"], b.get("partial_json") or b["input"], b["id"]) for b in of_type("tool_use")]
    if calls and stop_reason not in ("tool_use", "end_turn"):
        calls[-1] = replace(calls[-1], arguments=CUT_OFF)
    thinking = of_type("thinking", "redacted_thinking")
    return Reply(
        text="".join(block["text"] for block in of_type("text")),
        tool_calls=calls,
        usage=Usage(sum(counts.get(name, 0) for name in _INPUT_COUNTS), counts.get("output_tokens", 0)),
        model=model,
        opaque={"anthropic_thinking": thinking} if thinking and calls else None,
    )
