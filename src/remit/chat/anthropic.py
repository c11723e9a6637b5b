"""Anthropic's Messages API."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from remit.chat.messages import Message, ToolCall, ToolSpec, Usage
from remit.chat.models import OnText, Reply, Stop
from remit.chat.remote import CONTINUE, RemoteModel, broke_off, usable_calls
from remit.chat.replay import Replay
from remit.protocol import ConfigError

_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_DELTA_FIELDS = {
    "text_delta": "text",
    "input_json_delta": "partial_json",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
}
_STOPS: dict[str, Stop] = {
    "end_turn": "complete",
    "tool_use": "complete",
    "stop_sequence": "complete",
    "refusal": "refused",
}


class AnthropicModel(RemoteModel):
    """A model of Anthropic's. `options` go into every request, like `{"thinking": {"type": "adaptive"}}`.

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

        api_key = api_key or os.environ.get("ANTHROPIC_API_KEY")
        if not (api_key or os.environ.get("ANTHROPIC_AUTH_TOKEN")):
            raise ConfigError("set ANTHROPIC_API_KEY, or give api_key")
        client = anthropic.AsyncAnthropic(
            base_url=base_url, api_key=api_key, timeout=timeout_s, max_retries=max_retries
        )
        super().__init__(name, anthropic, client, api_key, options, {})
        self._max_tokens = max_tokens

    def _api(self, quirks: frozenset[str]) -> str:
        return "messages"

    def _request(self, replay: Replay, tools: Sequence[ToolSpec], quirks: frozenset[str]) -> dict[str, Any]:
        turns, options = _turns(replay), dict(self._options)
        in_tool_loop = turns[-1]["content"][0]["type"] == "tool_result"
        if replay.reset and in_tool_loop and options.get("thinking", {}).get("type") == "enabled":
            del options["thinking"]  # With a fixed budget, a tool loop must have begun with thinking.
        if self._schema:
            shape = {"format": {"type": "json_schema", "schema": self._schema}}
            options["output_config"] = options.get("output_config", {}) | shape
        request = {
            "model": self.name,
            "max_tokens": self._max_tokens,
            "messages": turns,
            "extra_body": options,
        }
        if system := "\n\n".join(m.content for m, _ in replay.messages if m.role == "system"):
            request["system"] = system
        if tools:
            request["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in tools
            ]
        return request

    async def _send(
        self, request: dict[str, Any], replay: Replay, quirks: frozenset[str], on_text: OnText | None
    ) -> Reply:
        # Always as raw events: the SDK's own assembly would mend arguments that were cut off.
        async with await self._client.messages.create(**request, stream=True) as events:
            return await _read(events, replay, on_text)


def _turns(replay: Replay) -> list[dict[str, Any]]:
    """Lay out the messages: roles alternate, a user's turn is at each end, and results are the user's."""
    turns: list[dict[str, Any]] = []
    filler = {"role": "user", "content": [{"type": "text", "text": CONTINUE}]}
    for message, state in replay.messages:
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "system" or not (blocks := _blocks(message, state)):
            continue
        follows_user = bool(turns) and turns[-1]["role"] == "user"
        if role == "assistant" and not follows_user and (state or not turns):
            turns.append(filler)  # The request that this reply answered ended with one too.
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    return turns if turns and turns[-1]["role"] == "user" else [*turns, filler]


def _blocks(message: Message, state: list[dict[str, Any]] | None) -> list[dict[str, Any]]:
    """A message's blocks. `state` has those of a reply that thought, in the order in which they came."""
    if message.role == "tool":
        content = {"content": message.content} if message.content.strip() else {}
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, **content}]
    calls: Iterator[dict[str, Any]] = (
        {
            "type": "tool_use",
            "id": c.id,
            "name": c.name,
            "input": c.arguments if isinstance(c.arguments, dict) else {},
        }
        for c in message.tool_calls
    )
    blocks = [
        next(calls, None) if b["type"] == "tool_use" else b
        for b in state or [{"type": "text", "text": message.content}]
    ]
    return [
        block for block in (*blocks, *calls) if block and (block["type"] != "text" or block["text"].strip())
    ]


async def _read(events: Any, replay: Replay, on_text: OnText | None) -> Reply:
    blocks: dict[int, dict[str, Any]] = {}
    counts: dict[str, Any] = {}
    stop_reason = model = None
    async for event in events:
        if event.type == "message_start":
            model, counts = event.message.model, event.message.usage.to_dict(exclude_none=True)
        elif event.type == "content_block_start":
            blocks[event.index] = event.content_block.to_dict(exclude_none=True)
        elif event.type == "content_block_delta" and (field := _DELTA_FIELDS.get(event.delta.type)):
            piece = getattr(event.delta, field)
            blocks[event.index][field] = blocks[event.index].get(field, "") + piece
            if field == "text" and on_text:
                on_text(piece)
        elif event.type == "message_delta":
            stop_reason = event.delta.stop_reason
            counts |= event.usage.to_dict(exclude_none=True)
    if stop_reason in (None, "schema_enforcement_failed"):
        raise broke_off(stop_reason)
    stop = _STOPS.get(stop_reason or "", "cut_off")
    content = [] if stop == "refused" else list(blocks.values())  # What came before a refusal is void.
    text = "".join(block["text"] for block in content if block["type"] == "text")
    calls = [
        ToolCall(block["name"], block.get("partial_json") or block["input"], block["id"])
        for block in content
        if block["type"] == "tool_use"
    ]
    return Reply(
        text=text,
        tool_calls=usable_calls(calls, stop),
        usage=Usage(sum(counts.get(name, 0) for name in _INPUT_COUNTS), counts.get("output_tokens", 0)),
        model=model,
        opaque=replay.wrap(_state(content) if text.strip() or calls else None, bound=True),
        stop=stop,
    )


def _state(content: list[dict[str, Any]]) -> list[dict[str, Any]] | None:
    """The blocks to send back, if any of them is thinking. A call is kept as its place only."""
    state = [
        {"type": "tool_use"} if block["type"] == "tool_use" else block
        for block in content
        if block["type"] in ("thinking", "redacted_thinking", "text", "tool_use")
    ]
    while state and "thinking" in state[-1]["type"]:  # It was cut off, and no message may end with it.
        state.pop()
    return state if any("thinking" in block["type"] for block in state) else None
