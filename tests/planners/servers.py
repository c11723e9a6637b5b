"""A model's server on loopback that gives one answer, in any of the three APIs."""

import json

from aiohttp import web

from tests.chat.providers import Provider, sse


class Scripted(Provider):
    prefix = ""

    def __init__(self, answer):
        super().__init__()
        self.text = json.dumps(answer)

    def completions(self, body):
        message = {"role": "assistant", "content": self.text}
        return web.json_response({"choices": [{"index": 0, "finish_reason": "stop", "message": message}]})

    def responses(self, body):
        item = {"type": "message", "content": [{"type": "output_text", "text": self.text}]}
        return web.json_response({"status": "completed", "output": [item]})

    def messages(self, body):
        return sse(
            {"type": "message_start", "message": {"content": [], "usage": {}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": self.text}},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {}},
        )
