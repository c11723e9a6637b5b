"""Loopback stand-ins for model providers. Each refuses what its service is documented or reported to refuse.

All play one model: it pays when told `pay AMOUNT`, hands over when told `transfer`, and otherwise says "ok".
"""

import hashlib
import itertools
import json
import re
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer


class Refusal(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refusal(message)


def sign(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def sse(*events):
    lines = ((f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events)
    return web.Response(text="".join(lines), content_type="text/event-stream")


def wanted_calls(text):
    """The calls, as (name, JSON), that the user's last line asks for."""
    word, *amounts = text.rpartition("\n")[2].split() or [""]
    if word == "transfer":
        return [("transfer_to_sales", "{}")]
    return [("pay", f'{{"amount":{amount}}}') for amount in amounts if word == "pay"]


class Provider:
    numbers = itertools.count(1)

    def __init__(self):
        self.requests, self.refusals, self.issued = [], [], {}

    @asynccontextmanager
    async def serving(self):
        async def answer(request):
            self.requests.append(body := await request.json())
            self.headers = request.headers
            try:
                return getattr(self, request.path.rpartition("/")[2])(body)
            except Refusal as refusal:
                self.refusals.append(str(refusal))
                return web.json_response({"error": {"message": str(refusal)}}, status=400)

        app = web.Application()
        app.router.add_post("/{path:.*}", answer)
        async with TestServer(app) as server:
            self.url = str(server.make_url("")).rstrip("/") + self.prefix
            yield self


class Completions(Provider):
    """Chat Completions, as OpenAI's older models take it. No provider's extra field is known here."""

    prefix = "/v1"
    extra_fields = frozenset()

    def check(self, body):
        pass

    def decorate(self, message):
        """Add this provider's fields to a reply."""

    def call_id(self):
        return f"call_{next(self.numbers):024}"

    def deltas(self, message):
        """Stream a reply: each text in two parts, and then each call."""
        for name, value in message.items():
            if name == "tool_calls":
                yield from ({name: [call | {"index": index}]} for index, call in enumerate(value))
            elif isinstance(value, str) and name != "role":
                yield from ({name: value[:1]}, {name: value[1:]})
            else:
                yield {name: value}

    def completions(self, body):
        open_ids = []
        for message in body["messages"]:
            calls = message.get("tool_calls", ())
            known = {"role", "content", "tool_calls", "tool_call_id", "id", "type", "function"}
            strays = set(message).union(*calls) - known - self.extra_fields
            require(not strays, f"Extra inputs are not permitted: {strays}")
            require(message["content"] or calls, "A message must have either content or tool_calls")
            if message["role"] == "tool":
                require(open_ids and open_ids.pop(0) == message["tool_call_id"], "Unexpected tool call id")
            else:
                require(not open_ids, "Not the same number of function calls and responses")
                open_ids = [call["id"] for call in calls]
        self.check(body)
        last = body["messages"][-1]
        calls = [
            {"id": self.call_id(), "type": "function", "function": {"name": name, "arguments": arguments}}
            for name, arguments in wanted_calls(last["content"] if last["role"] == "user" else "")
        ]
        message = {
            "role": "assistant",
            **({"content": None, "tool_calls": calls} if calls else {"content": "ok"}),
        }
        self.decorate(message)
        self.issued |= {call["id"]: message for call in calls}
        end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
        if not body.get("stream"):
            return web.json_response({"choices": [end | {"message": message}]})
        chunks = ({"choices": [{"index": 0, "delta": delta}]} for delta in self.deltas(message))
        return sse(*chunks, {"choices": [end | {"delta": {}}]})

    def steps(self, body):
        """Each message with calls, and the reply that it was if this server wrote it."""
        for message in body["messages"]:
            if "tool_calls" in message:
                yield message, self.issued.get(message["tool_calls"][0]["id"])


class Gemini(Completions):
    extra_fields = frozenset({"extra_content"})

    def decorate(self, message):
        for call in message.get("tool_calls", ())[:1]:
            call["extra_content"] = {"google": {"thought_signature": sign(call["id"])}}

    def check(self, body):
        for message, issued in self.steps(body):
            call = message["tool_calls"][0]
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            require(signature, "Function call is missing a thought_signature in functionCall parts.")
            right = sign(call["id"]) if issued else "skip_thought_signature_validator"
            require(signature == right, "Corrupted thought signature.")


class DeepSeek(Completions):
    extra_fields = frozenset({"reasoning_content"})

    def decorate(self, message):
        message["reasoning_content"] = f"Thought {next(self.numbers)}."

    def check(self, body):
        for message, issued in self.steps(body):
            require(
                message.get("reasoning_content") == (issued["reasoning_content"] if issued else ""),
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )


class Mistral(Completions):
    def call_id(self):
        return f"Ab{next(self.numbers):07}"

    def decorate(self, message):
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}], "signature": "s"}
        text = [{"type": "text", "text": message["content"]}] if message["content"] else []
        message["content"] = [thinking, *text]

    def check(self, body):
        require("stream_options" not in body, "extra_forbidden: body.stream_options")
        for message, issued in self.steps(body):
            require(not issued or message["content"] == issued["content"], "the thinking was changed")
            for call in message["tool_calls"]:
                complaint = f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
                require(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]), complaint)
        roles = [message["role"] for message in body["messages"]]
        require(("tool", "user") not in itertools.pairwise(roles), "Unexpected role 'user' after role 'tool'")
        require(
            roles[-1] in ("user", "tool"), "Expected last role User or Tool for serving but got assistant"
        )


class OpenRouter(Completions):
    """In front of Claude, whose thinking is bound to what came before it."""

    extra_fields = frozenset({"reasoning_details"})

    def call_id(self):
        return f"tool_pay_{next(self.numbers):040}"

    def check(self, body):
        messages = body["messages"]
        self.signature = sign(body.get("tools"), messages)
        for index, message in enumerate(messages):
            for detail in message.get("reasoning_details", ()):
                is_valid = detail == self.detail(sign(body.get("tools"), messages[:index]))
                require(is_valid, "Invalid `signature` in `thinking` block")
                require(all(call["id"] in self.issued for call in message.get("tool_calls", ())), "wrong id")

    def detail(self, signature):
        return {
            "type": "reasoning.text",
            "index": 0,
            "format": "anthropic-claude-v1",
            "text": "Hm.",
            "signature": signature,
        }

    def decorate(self, message):
        message |= {"reasoning": "Hm.", "reasoning_details": [self.detail(self.signature)]}

    def deltas(self, message):
        (detail,) = message["reasoning_details"]
        for part in ({"text": "H", "signature": None}, {"text": "m.", "signature": ""}, {"text": None}):
            yield {"reasoning_details": [detail | part]}
        yield from super().deltas(
            {name: value for name, value in message.items() if name != "reasoning_details"}
        )


class Ollama(Completions):
    extra_fields = frozenset({"reasoning"})

    def decorate(self, message):
        message["reasoning"] = "Hm."

    def deltas(self, message):
        yield message | {"tool_calls": [call | {"index": 0} for call in message.get("tool_calls", ())]}

    def check(self, body):
        for message, issued in self.steps(body):
            require(message.get("reasoning") == (issued and "Hm."), "the reasoning was changed")
            for call in message["tool_calls"]:
                require(
                    isinstance(json.loads(call["function"]["arguments"]), dict), "invalid tool call arguments"
                )


class Vllm(Ollama):
    """With a chat template that wants the user and the assistant to speak by turns."""

    deltas = Completions.deltas

    def call_id(self):
        return f"chatcmpl-tool-{next(self.numbers):032}"

    def check(self, body):
        super().check(body)
        spoken = [
            m["role"]
            for m in body["messages"]
            if m["role"] in ("user", "assistant") and "tool_calls" not in m
        ]
        require(
            all(role == ("user", "assistant")[index % 2] for index, role in enumerate(spoken)),
            "After the optional system message, conversation roles must alternate user and assistant roles",
        )


class OpenAI(Provider):
    """A model that takes tools only through the Responses API."""

    prefix = "/v1"

    def completions(self, body):
        raise Refusal(
            f"Function tools with reasoning_effort are not supported for {body['model']} in "
            "/v1/chat/completions. To use function tools, use /v1/responses."
        )

    def responses(self, body):
        require(
            not {"messages", "reasoning_effort", "max_completion_tokens"} & set(body), "Unknown parameter"
        )
        require(
            body["store"] is False and all(t["strict"] is False for t in body.get("tools", ())), "defaults"
        )
        items = body["input"]
        for index, item in enumerate(items):
            require("type" in item, "Cannot determine type of 'item'")  # As llama.cpp has it.
            if item["type"] == "reasoning":
                require(item == self.issued.get(item["id"]), "The encrypted content could not be verified.")
                require("id" in (*items, {})[index + 1], "reasoning was provided without its following item")
            elif "id" in item:
                require(item == self.issued[item["id"]], "the item was changed")
                require(
                    "id" in items[index - 1], "an item was provided without its required 'reasoning' item"
                )
        ids = [
            [i["call_id"] for i in items if i.get("type") == t]
            for t in ("function_call", "function_call_output")
        ]
        require(ids[0] == ids[1], "No tool output found for function call")
        number = next(self.numbers)
        output = [
            {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": sign(number)}
        ]
        for index, (name, arguments) in enumerate(
            wanted_calls(items[-1]["content"] if items[-1].get("role") == "user" else "")
        ):
            ids = {"id": f"fc_{number}_{index}", "call_id": f"call_{number}x{index}"}
            output.append({"type": "function_call", "name": name, "arguments": arguments, **ids})
        if len(output) == 1:
            content = [{"type": "output_text", "text": "ok", "annotations": []}]
            output.append(
                {
                    "type": "message",
                    "id": f"msg_{number}",
                    "role": "assistant",
                    "phase": "final_answer",
                    "content": content,
                }
            )
        self.issued |= {item["id"]: item for item in output}
        response = {
            "status": "completed",
            "output": output,
            "usage": {"input_tokens": 10, "output_tokens": 3},
        }
        if not body.get("stream"):
            return web.json_response(response)
        text = (
            [{"type": "response.output_text.delta", "delta": "ok", "output_index": 1}]
            if "role" in output[1]
            else []
        )
        done = ({"type": "response.output_item.done", "item": item} for item in output)
        return sse(*text, *done, {"type": "response.completed", "response": response})


class Anthropic(Provider):
    """Binds each thinking block to the account, the prompt, the tools and everything before it."""

    prefix = ""
    account = "first"

    def messages(self, body):
        turns = body["messages"]

        def thinking(before):
            signature = sign(self.account, body.get("system"), body.get("tools"), before)
            return {"type": "thinking", "thinking": "Hm.", "signature": signature}

        require([t["role"] for t in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"], "roles")
        for index, turn in enumerate(turns):
            for block in turn["content"]:
                require(block.get("text", "x").strip(), "text content blocks must be non-empty")
                if block["type"] == "thinking":
                    require(block == thinking(turns[:index]), "Invalid `signature` in `thinking` block.")
        if (
            body.get("thinking", {}).get("type") == "enabled"
            and turns[-1]["content"][0]["type"] == "tool_result"
        ):
            require(
                turns[-2]["content"][0]["type"] == "thinking", "Expected `thinking`, but found `tool_use`."
            )
        calls = [
            {
                "type": "tool_use",
                "id": f"toolu_{next(self.numbers)}",
                "name": name,
                "input": json.loads(arguments),
            }
            for name, arguments in wanted_calls(turns[-1]["content"][-1].get("text", ""))
        ]
        blocks = [thinking(turns)]
        events = [
            {"type": "content_block_start", "index": index, "content_block": block}
            for index, block in enumerate([*blocks, *(calls or [{"type": "text", "text": "ok"}])])
        ]
        start = {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 10}}}
        stop = {"stop_reason": "tool_use" if calls else "end_turn"}
        return sse(start, *events, {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 3}})
