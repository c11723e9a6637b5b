"""Calling users' functions, sync or async, without letting them stall the event loop."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

from remit.support.tasks import start_thread

T = TypeVar("T")
MaybeAsync: TypeAlias = T | Awaitable[T]


class TimedOut(TimeoutError):
    """The `timeout_s` of `call` ran out. A TimeoutError that the function itself raises is not one."""


def is_duration(value: object) -> bool:
    """Whether a value is a number of seconds above zero."""
    return isinstance(value, int | float) and not isinstance(value, bool) and value > 0


async def call_inline(function: Callable[..., MaybeAsync[T]], *arguments: object) -> T:
    """Call a sync or async function on the event loop itself. It must not block."""
    value = function(*arguments)
    return await value if inspect.isawaitable(value) else value


async def call(
    function: Callable[..., Any],
    arguments: tuple[object, ...],
    timeout_s: float | None,
    threads: list[Future[Any]] | None = None,
) -> Any:
    """Call something that may block. A sync function gets a thread, which a timeout leaves running.

    That thread is added to `threads`, for a caller who must know when it really ends.
    """
    limit = asyncio.timeout(timeout_s)
    try:
        async with limit:
            if inspect.iscoroutinefunction(function):
                return await function(*arguments)
            thread = start_thread(function, *arguments)
            if threads is not None:
                threads.append(thread)
            value = await asyncio.wrap_future(thread)
            if not inspect.isawaitable(value):
                return value
            if threads is not None:
                threads.remove(thread)
            return await value
    except TimeoutError:
        if limit.expired():
            raise TimedOut(f"timed out after {timeout_s:g} s") from None
        raise


async def run_on_loop(loop: asyncio.AbstractEventLoop, work: Callable[[], Awaitable[T]]) -> T:
    """Await work on another loop. A cancellation is passed on, and waits until the work has ended."""
    started: Future[asyncio.Future[T]] = Future()
    ended: Future[asyncio.Future[T]] = Future()

    def start() -> None:
        task = asyncio.ensure_future(work())
        task.add_done_callback(ended.set_result)
        started.set_result(task)

    loop.call_soon_threadsafe(start)
    waiter = asyncio.wrap_future(ended)
    while not waiter.done():
        try:
            await asyncio.shield(waiter)
        except asyncio.CancelledError:
            loop.call_soon_threadsafe(lambda: started.result().cancel())
    return waiter.result().result()
