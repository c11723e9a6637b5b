"""The app's guard, which sees a user's message before it is stored or reaches a model."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from remit.chat.commit import Context
from remit.chat.turns import ChatError
from remit.support.calls import MaybeAsync, call

log = logging.getLogger("remit.chat")


@dataclass(frozen=True, slots=True)
class Rewrite:
    """What a guard returns to let a message through with another text."""

    text: str


Verdict = str | bool | Rewrite | None
Guard = Callable[[str, Context], MaybeAsync[Verdict]]


async def ask_guard(guard: Guard, text: str, ctx: Context, timeout_s: float) -> str | ChatError:
    """The text to go on with, or the refusal. A guard that fails lets nothing through."""
    try:
        verdict = await call(guard, (text, ctx), timeout_s)
        if verdict is None or verdict is True:
            return text
        if verdict is False or isinstance(verdict, str):
            return ChatError(verdict or "the message was refused", code="message_refused")
        if isinstance(verdict, Rewrite) and verdict.text.strip():
            return verdict.text
        raise TypeError("a guard should return None, a reason, or a Rewrite with some text")
    except Exception as error:
        log.exception("the guard failed, so the message is refused")
        raise ChatError("the message could not be checked; try again", code="guard_failed") from error
