"""A scripted model behind OpenAI's two APIs, on loopback.

It answers a user's message with the calls that it spells out in JSON, and results with their own text.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

SWAP = ["swap", {"amount": "50", "sell": "USDC", "buy": "WETH"}]


class Model(ThreadingHTTPServer):
    reuses_ids = False

    def __enter__(self):
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)

    def reply(self, items):
        """The next calls of the user's script, as (id, name, JSON), or else the results so far."""
        start = max(index for index, item in enumerate(items) if item.get("role") == "user")
        text = _text(items[start]["content"])
        steps = json.loads(text) if text.startswith("[") else [[SWAP]]
        results = [_text(item.get("output") or item["content"]) for item in items[start:] if _is_result(item)]
        done = 0
        for calls in steps:
            if done >= len(results):
                ids = (
                    f"call_{n if self.reuses_ids else uuid4().hex}" for n in range(done, done + len(calls))
                )
                return [
                    (id, name, json.dumps(args)) for id, (name, args) in zip(ids, calls, strict=True)
                ], "On it."
            done += len(calls)
        return [], "\n".join(results)


def _is_result(item):
    return item.get("role") == "tool" or item.get("type") == "function_call_output"


def _text(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        calls, text = self.server.reply(asked.get("messages") or asked["input"])
        body = (_completion if "messages" in asked else _response)(calls, text)
        data = json.dumps(body | {"id": f"resp_{uuid4().hex}", "model": asked["model"]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def _completion(calls, text):
    calls = [{"id": id, "type": "function", "function": {"name": n, "arguments": a}} for id, n, a in calls]
    message = {"role": "assistant", "content": text, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {"object": "chat.completion", "created": 1, "choices": [choice]}


def _response(calls, text):
    output = [
        {"type": "function_call", "id": f"fc_{uuid4().hex}", "call_id": id, "name": name, "arguments": args}
        for id, name, args in calls
    ]
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "role": "assistant", "status": "completed", "content": content}
        output.insert(0, message | {"id": f"msg_{uuid4().hex}"})
    rest = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "status": "completed"}
    return {"object": "response", "created_at": 1, "output": output} | rest
