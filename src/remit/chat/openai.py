"""OpenAI's two APIs, for OpenAI itself and for every server that speaks one of them."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from remit.chat import openai_completions as completions
from remit.chat import openai_responses as responses
from remit.chat.messages import ToolSpec
from remit.chat.models import OnText, Reply
from remit.chat.remote import RemoteModel
from remit.chat.replay import Replay
from remit.protocol import ConfigError

# For each quirk, the words in which a server reports it.
_COMPLAINTS = {
    "needs_responses": r"(?i)(use|only supported in) /?v1/responses",
    "no_encrypted_reasoning": r"(?i)encrypted content is not supported",
    "short_call_ids": r"(?i)tool.call.id.{0,200}(length of 9|9 char|nine)",
    "alternating_roles": r"(?i)unexpected role|roles must alternate|expected last role",
    "no_stream_options": r"stream_options",
    "thought_signatures": r"(?i)missing.{0,10}thought.?signature",
    "reasoning_content": r"(?i)missing .?reasoning_content|reasoning_content.{0,40}(passed back|missing)",
}
# Quirks that are known from "host model-name", which spares the first refusal.
_KNOWN = {
    r"(?i)(mis|mix|minis|magis|devs|codes|pix)tral": {"short_call_ids", "alternating_roles"},
    r"^\S*\bmistral\.ai ": {"no_stream_options"},
    r"(?i)^\S*\.googleapis\.com .*gemini| gemini-": {"thought_signatures"},
    r"^api\.deepseek\.com ": {"reasoning_content"},
}


class OpenAIModel(RemoteModel):
    """A model behind the Chat Completions API. `options` go into every request, like `{"temperature": 0}`.

    If the server says that the model needs the Responses API, that is used from then on.
    The SDK retries rate limits, server errors and timeouts, with backoff, and heeds `Retry-After`.
    """

    _always_responses: ClassVar[bool] = False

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
        client = openai.AsyncOpenAI(
            base_url=base_url, api_key=api_key or "none", timeout=timeout_s, max_retries=max_retries
        )
        super().__init__(name, openai, client, api_key, options, _COMPLAINTS)
        for pattern, quirks in _KNOWN.items():
            if re.search(pattern, f"{client.base_url.host} {name}"):
                self._quirks |= quirks

    def _api(self, quirks: frozenset[str]) -> str:
        return "responses" if self._always_responses or "needs_responses" in quirks else "completions"

    def _request(self, replay: Replay, tools: Sequence[ToolSpec], quirks: frozenset[str]) -> dict[str, Any]:
        if self._api(quirks) == "responses":
            request, options = responses.request(replay, tools, quirks), responses.options(self._options)
        else:
            request, options = completions.request(replay, tools, quirks), self._options
        if self._schema:  # In strict mode, the model would have to fill in every optional field.
            named = {"name": "reply", "schema": self._schema, "strict": False}
            if self._api(quirks) == "responses":
                options |= {"text": options.get("text", {}) | {"format": {"type": "json_schema", **named}}}
            else:
                options = options | {"response_format": {"type": "json_schema", "json_schema": named}}
        return request | {"model": self.name, "extra_body": options}

    async def _send(
        self, request: dict[str, Any], replay: Replay, quirks: frozenset[str], on_text: OnText | None
    ) -> Reply:
        if self._api(quirks) == "responses":
            return await responses.send(self._client, request, replay, on_text)
        if on_text and "no_stream_options" not in quirks:
            request = request | {"stream_options": {"include_usage": True}}
        return await completions.send(self._client, request, replay, on_text)


class OpenAIResponsesModel(OpenAIModel):
    """A model behind the Responses API. `options` go into every request, like `{"reasoning": {...}}`.

    The server is asked to store nothing: the reasoning comes back encrypted, and is kept with the history.
    """

    _always_responses = True
