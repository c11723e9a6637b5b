"""Calling an agent's own code, which may be sync or async, and may raise or hang."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from remit.protocol import RemitError
from remit.protocol.deals import plain_code
from remit.protocol.formats import printable
from remit.support import calls

Handler = Callable[..., Any]

_URL = re.compile(r"\b[a-z][a-z0-9+.-]{0,30}://\S+", re.IGNORECASE)


async def call(handler: Handler, *arguments: object, within_s: float | None = None) -> Any:
    try:
        return await calls.call(handler, arguments, within_s)
    except calls.TimedOut:
        raise RemitError(f"the handler took more than {within_s:.3g} s", code="timeout") from None
    except SystemExit as error:  # It costs this job, not the agent.
        raise RuntimeError(repr(error)) from None
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("the handler awaited something that was cancelled") from None


def describe(error: BaseException) -> tuple[str, str]:
    """The code and the message that a client is told. URLs are cut out, since they often hold a key."""
    if isinstance(error, RemitError):
        code, text = plain_code(error.code), error.message
    else:
        code, text = "handler_error", f"{type(error).__name__}: {error}"
    return code, printable(_URL.sub("<url>", text[:2000]), 300)[:1000]
