"""Requests and replies of the Chat Completions API, with what each provider has added to it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from remit.chat.messages import Message, ToolCall, ToolSpec, Usage, short_call_id
from remit.chat.models import OnText, Reply, Stop
from remit.chat.remote import CONTINUE, ServerFault, arguments_json, broke_off, usable_calls
from remit.chat.replay import Replay

Json = dict[str, Any]

_SHORT_ID = re.compile(r"[a-zA-Z0-9]{9}")
_NOT_SIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Gemini takes in place of a signature, on a call that it did not make."""
_STOPS: dict[str, Stop] = {"length": "cut_off", "model_length": "cut_off", "content_filter": "refused"}
_FAULTS = ("error", "abort", "insufficient_system_resource", "function_call_filter")


def request(replay: Replay, tools: Sequence[ToolSpec], quirks: frozenset[str]) -> Json:
    messages = _messages(replay, quirks)
    replies = [message for message in messages if message["role"] == "assistant"]
    # DeepSeek and Gemini want their field on every reply or step, even on those that they did not write.
    if "reasoning_content" in quirks or any("reasoning_content" in reply for reply in replies):
        for reply in replies:
            reply.setdefault("reasoning_content", "")
    first_calls = [reply["tool_calls"][0] for reply in replies if "tool_calls" in reply]
    if "thought_signatures" in quirks or any("google" in c.get("extra_content", ()) for c in first_calls):
        for call in first_calls:
            call.setdefault("extra_content", _NOT_SIGNED)
    body: Json = {"messages": _alternate(messages) if "alternating_roles" in quirks else messages}
    if tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": t.name, "description": t.description, "parameters": t.parameters},
            }
            for t in tools
        ]
    return body


def _messages(replay: Replay, quirks: frozenset[str]) -> list[Json]:
    messages: list[Json] = []
    sent_ids: dict[str | None, str] = {}
    for message, state in replay.messages:
        if message.role == "assistant" and not (message.content or message.tool_calls):
            continue
        sent = _message(message, state or {})
        for call, wire in zip(message.tool_calls, sent.get("tool_calls", ()), strict=True):
            if not wire["id"] or wire["id"] in sent_ids.values():
                wire["id"] = call.id
            if "short_call_ids" in quirks and not _SHORT_ID.fullmatch(wire["id"]):
                wire["id"] = short_call_id(call.id)
            sent_ids[call.id] = wire["id"]
        if message.tool_call_id:
            sent["tool_call_id"] = sent_ids.get(message.tool_call_id, message.tool_call_id)
        messages.append(sent)
    return messages


def _message(message: Message, state: Json) -> Json:
    """A message, with the fields that its provider had put on it and on each of its calls."""
    sent: Json = {"role": message.role, "content": message.content}
    if message.tool_calls:
        extras = dict(enumerate(state.get("calls", ())))
        sent["content"] = message.content or None
        sent["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": arguments_json(call)},
            }
            | extras.get(index, {})
            for index, call in enumerate(message.tool_calls)
        ]
    sent.update(state.get("fields", {}))
    return sent


def _alternate(messages: list[Json]) -> list[Json]:
    """Add what Mistral and strict chat templates need: the user and the assistant speak by turns.

    Calls and their results do not count as speaking.
    """
    result: list[Json] = []
    speaker = "assistant"
    for message in messages:
        role = message["role"]
        if role == "user":
            if result and result[-1]["role"] == "user":
                result[-1] = {"role": "user", "content": f"{result[-1]['content']}\n\n{message['content']}"}
                continue
            if speaker == "user":
                result.append({"role": "assistant", "content": "(noted)"})
            speaker = "user"
        elif role == "assistant":
            if speaker == "assistant":
                result.append({"role": "user", "content": CONTINUE})
            speaker = "user" if "tool_calls" in message else "assistant"
        result.append(message)
    return result if speaker == "user" else [*result, {"role": "user", "content": CONTINUE}]


async def send(client: Any, body: Json, replay: Replay, on_text: OnText | None) -> Reply:
    draft = _DraftReply(on_text)
    if on_text is None:
        completion = await client.chat.completions.create(**body)
        draft.add(completion.to_dict(warnings=False), "message")
        if not completion.choices:
            raise ValueError("no choices")
    else:
        async with await client.chat.completions.create(**body, stream=True) as chunks:
            async for chunk in chunks:
                draft.add(chunk.to_dict(warnings=False), "delta")
        if draft.finish_reason is None:
            raise broke_off()
    return draft.finish(replay)


@dataclass
class _DraftCall:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra_content: Json | None = None

    def is_followed_by_another(self, part: Json) -> bool:
        """Whether a streamed part with this call's index begins a new call all the same."""
        if not (self.name and (part.get("function") or {}).get("name")):
            return False
        if part.get("id") and self.id:
            return bool(part["id"] != self.id)
        try:  # Some servers repeat the name in each part of one call.
            json.loads(self.arguments)
        except ValueError:
            return False
        return True


@dataclass
class _DraftReply:
    """Gathers a reply from one whole completion, or from the chunks of a stream."""

    on_text: OnText | None
    finish_reason: str | None = None
    model: str | None = None
    usage: Json = field(default_factory=dict)
    content: list[Json] = field(default_factory=list)
    refusal: str = ""
    calls: list[_DraftCall] = field(default_factory=list)
    fields: Json = field(default_factory=dict)
    """What the provider wants back on this message."""

    def add(self, body: Json, kind: str) -> None:
        choice = (body.get("choices") or [{}])[0]
        if error := body.get("error") or choice.get("error"):
            raise ServerFault(error.get("message", error) if isinstance(error, dict) else error)
        self.usage, self.model = body.get("usage") or self.usage, body.get("model") or self.model
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        message = choice.get(kind) or {}
        content = message.get("content") or []
        for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            self._add_content(part)
        if refusal := message.get("refusal"):
            self.refusal += refusal
            if self.on_text:
                self.on_text(refusal)
        for part in message.get("tool_calls") or ():
            self._add_call(part, is_whole=kind == "message")
        self._add_fields(message)

    def _add_content(self, part: Json) -> None:
        """Add text, or one of the thinking parts with which Mistral makes the content a list."""
        kind = part["type"]
        if kind == "text" and self.on_text:
            self.on_text(part["text"])
        if kind in ("text", "thinking") and self.content and self.content[-1]["type"] == kind:
            part = self.content[-1] | part | {kind: self.content.pop()[kind] + part[kind]}
        self.content.append(part)

    def _add_call(self, part: Json, *, is_whole: bool) -> None:
        """Add a call or a part of one. Servers leave out ids or indexes, or give every call index 0."""
        call = next((call for call in reversed(self.calls) if call.index == part.get("index")), None)
        if is_whole or call is None or call.is_followed_by_another(part):
            self.calls.append(call := _DraftCall(part.get("index")))
        function = part.get("function") or {}
        arguments = function.get("arguments")
        call.id, call.name = call.id or part.get("id") or "", call.name or function.get("name") or ""
        call.arguments += json.dumps(arguments) if isinstance(arguments, dict) else arguments or ""
        call.extra_content = part.get("extra_content") or call.extra_content

    def _add_fields(self, message: Json) -> None:
        fields = self.fields
        for name in ("reasoning_content", "reasoning"):  # DeepSeek's name, and that of vLLM and Ollama.
            if isinstance(message.get(name), str):
                fields[name] = fields.get(name, "") + message[name]
        if message.get("extra_content"):  # Gemini
            fields["extra_content"] = message["extra_content"]
        if message.get("reasoning_details") is not None:  # OpenRouter, where an empty list counts too.
            details = fields.setdefault("reasoning_details", [])
            for detail in message["reasoning_details"]:
                _add_detail(details, detail)

    def finish(self, replay: Replay) -> Reply:
        reason = (self.finish_reason or "").partition(":")[0]  # Gemini adds its own reason after a colon.
        if reason in _FAULTS:
            raise broke_off(self.finish_reason)
        stop = _STOPS.get(reason, "complete")
        text = "".join(part["text"] for part in self.content if part["type"] == "text")
        if stop == "refused" or (self.refusal and not text):
            stop, text = "refused", self.refusal
        calls = [ToolCall(call.name, call.arguments, call.id) for call in self.calls]
        read, written, total = (
            int(self.usage.get(f"{n}_tokens") or 0) for n in ("prompt", "completion", "total")
        )
        formats = [str(detail.get("format")) for detail in self.fields.get("reasoning_details", ())]
        return Reply(
            text=text,
            tool_calls=usable_calls(calls, stop),
            usage=Usage(read, max(written, total - read)),  # Gemini counts its thinking in the total only.
            model=self.model,
            opaque=replay.wrap(self._state(), bound=any(name.startswith("anthropic") for name in formats)),
            stop=stop,
        )

    def _state(self) -> Json | None:
        fields = dict(self.fields)
        if "reasoning_details" in fields:
            fields.pop("reasoning", None)  # The same text, without its signature.
        if any(part["type"] == "thinking" for part in self.content):
            fields["content"] = self.content
        if not fields and not any(call.extra_content for call in self.calls):
            return None
        # Reasoning may name a call by its id, which the history replaces if another provider would refuse it.
        calls = [
            {"id": c.id} | ({"extra_content": c.extra_content} if c.extra_content else {}) for c in self.calls
        ]
        return {"fields": fields, "calls": calls}


def _add_detail(details: list[Json], detail: Json) -> None:
    """Add one of OpenRouter's reasoning details. A text or summary streams in parts, its signature last."""
    name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
    last = details[-1] if details else {}
    is_same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
    if name and is_same and not last.get("signature"):
        text = (last.get(name) or "") + (detail.get(name) or "")
        last.update({key: value for key, value in detail.items() if value}, **{name: text})
    else:
        details.append(dict(detail))
