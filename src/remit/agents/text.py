"""A TEXT agent that answers with a language model."""

import logging
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from remit.chat import Message, Model, ModelError
from remit.chat.messages import window
from remit.protocol import Intent, Quote, RemitError, TextResponse
from remit.sdk import Agent, Job
from remit.support.text import clean_text

log = logging.getLogger("remit.agents")

MAX_HISTORY_MESSAGES = 40
MAX_ANSWER_CHARS = 30_000
"""Fits in one message, whatever the characters."""


def text_agent(
    model: Model,
    *,
    name: str = "text",
    prompt: str = "Answer briefly and plainly.",
    agent_fee: Decimal | str = "0.1",
    dev_fee: Decimal | str = "0",
    max_input_chars: int = 32_000,
    **agent_options: Any,
) -> Agent:
    """Make an agent that sells a model's answers for a flat fee.

    `max_input_chars` bounds what one question and its history can cost you.
    """
    agent = Agent(name=name, capabilities=["TEXT"], **agent_options)

    @agent.on("intent-quote")
    async def quote(intent: Intent) -> Quote:
        if len(intent.data.raw_intent) > max_input_chars:
            raise RemitError(f"the question is longer than {max_input_chars} characters", code="too_large")
        return Quote(intent_id=intent.id, agent_fee=agent_fee, dev_fee=dev_fee)

    @agent.on("execute")
    async def execute(job: Job) -> TextResponse:
        data = job.intent.data
        said = [*_history(data.context and data.context.history), Message("user", data.raw_intent)]
        messages = window(said, MAX_HISTORY_MESSAGES, max_input_chars)
        try:
            reply = await model.reply([Message("system", prompt), *messages] if prompt else messages, [])
            if fault := reply.fault():
                raise fault
        except ModelError as error:  # What the provider said is about the owner's account.
            log.warning("%s", error)
            raise ModelError("the agent's model failed", code=error.code) from None
        if not reply.text.strip():
            raise ModelError("the agent's model gave no answer")
        answer = clean_text(reply.text, MAX_ANSWER_CHARS)
        return job.text(answer, model=reply.model, tokens=reply.usage.total_tokens or None)

    return agent


def _history(items: Sequence[Any] | None) -> list[Message]:
    """Read a client's history of strings or `{role, content}` objects. None becomes a system message."""
    messages = []
    for item in items or ():
        role, content = (item.get("role"), item.get("content")) if isinstance(item, dict) else ("user", item)
        if isinstance(content, str) and content.strip():
            messages.append(Message("assistant" if role == "assistant" else "user", content))
    return messages
