"""Requests and replies of OpenAI's Responses API."""

from collections.abc import Mapping, Sequence
from typing import Any

from remit.chat.messages import Message, ToolCall, ToolSpec, Usage
from remit.chat.models import OnText, Reply, Stop
from remit.chat.remote import ServerFault, arguments_json, broke_off, usable_calls
from remit.chat.replay import Replay

Item = dict[str, Any]

_BETWEEN_MESSAGES = "\n\n"
_RENAMED = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}
_NESTED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}


def options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Give the common options of Chat Completions the names that they have here."""
    result = {_RENAMED.get(name, name): value for name, value in given.items() if name not in _NESTED}
    for name, (group, field) in _NESTED.items():
        if name in given:
            result[group] = {field: given[name], **result.get(group, {})}
    return result


def request(replay: Replay, tools: Sequence[ToolSpec], quirks: frozenset[str]) -> dict[str, Any]:
    items = [item for message, state in replay.messages for item in _items(message, state)]
    body: dict[str, Any] = {"input": items, "store": False}
    if "no_encrypted_reasoning" not in quirks:
        body["include"] = ["reasoning.encrypted_content"]
    if tools:  # In strict mode, the model would have to fill in every optional argument.
        body["tools"] = [
            {
                "type": "function",
                "name": t.name,
                "description": t.description,
                "parameters": t.parameters,
                "strict": False,
            }
            for t in tools
        ]
    return body


def _items(message: Message, state: list[Item] | None) -> list[Item]:
    """A message's input items. `state` has a reply's output items, in the order in which they came."""
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": message.content}]
    calls = (
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments_json(call)}
        for call in message.tool_calls
    )
    if state is None:
        said = {
            "type": "message",
            "role": message.role,
            "content": message.content,
        }  # llama.cpp needs `type`.
        return [said, *calls] if message.content else [*calls]
    pairs = zip(calls, message.tool_calls, strict=True)
    return [_as_stored(item, *next(pairs)) if item["type"] == "function_call" else item for item in state]


def _as_stored(item: Item, stored: Item, call: ToolCall) -> Item:
    """A call as it came, but for an id or broken arguments that the history has replaced."""
    is_whole = isinstance(call.arguments, dict) and "arguments" in item
    return item | stored | ({"arguments": item["arguments"]} if is_whole else {})


async def send(client: Any, body: dict[str, Any], replay: Replay, on_text: OnText | None) -> Reply:
    if on_text is None:
        return _reply(await client.responses.create(**body), [], replay)
    finished, last_index = [], None
    async with await client.responses.create(**body, stream=True) as events:
        async for event in events:
            if event.type in ("response.output_text.delta", "response.refusal.delta"):
                if last_index not in (None, event.output_index):
                    on_text(_BETWEEN_MESSAGES)
                last_index = event.output_index
                on_text(event.delta)
            elif event.type == "response.output_item.done":
                finished.append(event.item)
            elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                return _reply(event.response, finished, replay)
            elif event.type == "error":
                raise ServerFault(event.message)
    raise broke_off()


def _reply(response: Any, streamed: list[Any], replay: Replay) -> Reply:
    if response.error:
        raise ServerFault(response.error.message)
    if response.status not in ("completed", "incomplete", None):
        raise broke_off(response.status)
    output = streamed if streamed and len(streamed) >= len(response.output or ()) else response.output
    items = [item.to_dict(exclude_none=True, warnings=False) for item in output]
    contents = [item["content"] for item in items if item["type"] == "message"]
    texts = ("".join(part.get("text") or part.get("refusal", "") for part in parts) for parts in contents)
    text = _BETWEEN_MESSAGES.join(filter(None, texts))
    calls = [
        ToolCall(item["name"], item.get("arguments", ""), item.get("call_id", ""))
        for item in items
        if item["type"] == "function_call"
    ]
    stop: Stop = "cut_off" if response.status == "incomplete" else "complete"
    is_filtered = response.incomplete_details and response.incomplete_details.reason == "content_filter"
    if is_filtered or any(part["type"] == "refusal" for parts in contents for part in parts):
        stop = "refused"
    usage = response.usage
    return Reply(
        text="" if is_filtered else text,
        tool_calls=usable_calls(calls, stop),
        usage=Usage(int(usage.input_tokens or 0), int(usage.output_tokens or 0)) if usage else Usage(),
        model=response.model,
        opaque=replay.wrap(_state(items) if stop == "complete" else None),
        stop=stop,
    )


def _state(items: list[Item]) -> list[Item] | None:
    """The output items to send back. The server takes reasoning and the items after it only together."""
    if any(
        item["type"] == "reasoning" and not (item.get("encrypted_content") or item.get("content"))
        for item in items
    ):
        return None  # It is only an id, and nothing was stored under it.
    while items and items[-1]["type"] == "reasoning":
        items = items[:-1]
    return items
