"""What the model adapters share: sending a request again in a form that the server takes, and errors."""

import copy
import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType
from typing import Any, Self

from remit.chat.messages import Message, ToolCall, ToolSpec
from remit.chat.models import ModelError, OnText, Reply, Stop, tells_of_overflow
from remit.chat.replay import Replay
from remit.protocol.formats import printable
from remit.support.text import digest

log = logging.getLogger("remit.chat")

CONTINUE = "(continue)"
"""A user's message for where a server needs one and the history has none."""

_CUT_OFF = "{"  # Stands for arguments that were cut short. It does not parse, so the call is not run.
_STATE_REFUSED = re.compile(r"signature|thinking|reasoning|encrypted|extra_content", re.IGNORECASE)


class RemoteModel(ABC):
    """A model behind OpenAI's or Anthropic's SDK.

    Servers that speak one API differ in what they accept. A quirk is one such rule, by name. When a refusal
    shows a quirk, or is about the provider state, the request is mended and sent again.
    """

    def __init__(
        self,
        name: str,
        sdk: ModuleType,
        client: Any,
        api_key: str | None,
        options: Mapping[str, Any] | None,
        complaints: Mapping[str, str],
    ) -> None:
        """`complaints` has, for each quirk, a pattern of the words in which a server reports it."""
        self.name = name
        self._sdk = sdk
        self._client = client
        self._api_key = api_key
        self._options = dict(options or {})
        self._complaints = complaints
        self._quirks: frozenset[str] = frozenset()
        self._schema: Mapping[str, Any] | None = None

    def with_schema(self, schema: Mapping[str, Any]) -> Self:
        """This model on the same connections, asked to reply with JSON of this schema. Check what comes."""
        other = copy.copy(self)
        other._schema = schema
        return other

    async def reply(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, on_text: OnText | None = None
    ) -> Reply:
        """Answer the messages, or raise ModelError. `on_text` is given the text as it comes."""
        quirks, reset = self._quirks, False
        with self._model_errors():
            while True:
                replay = Replay(self._origin(quirks), messages, tools, reset=reset)
                request = self._request(replay, tools, quirks)
                try:
                    reply = await self._send(request, replay, quirks, on_text)
                except self._sdk.APIStatusError as error:
                    if error.status_code not in (400, 404, 422, 500):  # A chat template's refusal is a 500.
                        raise
                    if _is_overflow(error):
                        raise
                    said = _words_of(error)
                    shown = {q for q, words in self._complaints.items() if re.search(words, said)}
                    if not shown <= quirks:
                        quirks |= shown
                        continue
                    bare = Replay(self._origin(quirks), messages, tools, reset=True)
                    if not _STATE_REFUSED.search(said) or self._request(bare, tools, quirks) == request:
                        raise
                    log.info("the server of %s refused its earlier reasoning, which is left out", self.name)
                    reset = True
                else:
                    self._quirks |= quirks
                    return reply

    async def close(self) -> None:
        await self._client.close()

    @abstractmethod
    def _api(self, quirks: frozenset[str]) -> str:
        """The name of the API in use. The provider state of one means nothing to another."""

    @abstractmethod
    def _request(self, replay: Replay, tools: Sequence[ToolSpec], quirks: frozenset[str]) -> dict[str, Any]:
        """Build the arguments of the SDK's call."""

    @abstractmethod
    async def _send(
        self, request: dict[str, Any], replay: Replay, quirks: frozenset[str], on_text: OnText | None
    ) -> Reply:
        """Make the SDK's call, and read its answer."""

    def _origin(self, quirks: frozenset[str]) -> str:
        return digest(self._api(quirks), str(self._client.base_url), self.name)

    @contextmanager
    def _model_errors(self) -> Iterator[None]:
        """Turn an SDK's errors, once it has used up its retries, into ones that show no key and no URL."""
        sdk = self._sdk
        try:
            yield
        except sdk.APITimeoutError:
            raise ModelError("the model's server did not answer in time", code="model_timeout") from None
        except sdk.APIConnectionError:
            raise ModelError("the model's server cannot be reached, or dropped the connection") from None
        except (sdk.APIError, ServerFault) as error:
            said = printable(str(error).replace(self._api_key, "***") if self._api_key else str(error), 300)
            refused = f"the model's server refused: {said}"
            if _is_overflow(error):
                raise ModelError(refused, code="model_overflow") from None
            if isinstance(error, sdk.RateLimitError):
                raise ModelError(refused, code="model_rate_limited") from None
            raise ModelError(refused) from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:  # The SDKs check no reply.
            raise ModelError(f"the model's server sent a malformed reply ({type(error).__name__})") from error


class ServerFault(Exception):
    """An error that a server reported inside an answer whose HTTP status was 200."""


def _words_of(error: Exception) -> str:
    """What a server said. The SDK's message lacks it if the body is a list, as Gemini's is, or plain text."""
    body = getattr(error, "body", None)
    has_message = isinstance(body, dict) and ("message" in body or "error" in body)
    return f"{error} {getattr(error, 'code', '') if has_message else body}"


def _is_overflow(error: Exception) -> bool:
    """OpenAI calls it a rate limit if one request is past a whole minute's tokens, but no wait helps."""
    status, said = getattr(error, "status_code", None), _words_of(error)
    return "Request too large for" in said if status == 429 else status == 413 or tells_of_overflow(said)


def broke_off(reason: str | None = None) -> ModelError:
    because = f" ({printable(reason, 100)})" if reason else ""
    return ModelError(f"the model's reply broke off before its end{because}")


def usable_calls(calls: list[ToolCall], stop: Stop) -> list[ToolCall]:
    """Drop a refused reply's calls, and spoil the last of one that was cut off, even if its JSON is whole."""
    if stop == "refused":
        return []
    return [*calls[:-1], replace(calls[-1], arguments=_CUT_OFF)] if calls and stop == "cut_off" else calls


def arguments_json(call: ToolCall) -> str:
    """A past call's arguments. Broken ones go back empty, since some servers refuse a request over them."""
    return json.dumps(call.arguments, ensure_ascii=False) if isinstance(call.arguments, dict) else "{}"
