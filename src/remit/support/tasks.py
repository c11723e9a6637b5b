"""Background work that has an owner, threads for calls that block, and a signal to wait on."""

import asyncio
import contextvars
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

log = logging.getLogger("remit")


class Tasks:
    """A set of background tasks. Unlike in a TaskGroup, one that fails is logged, and the rest go on."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task failed", exc_info=error)

    async def stop(self, *, wait_s: float = 0) -> None:
        """Give the tasks some time to finish, then cancel them."""
        try:
            if wait_s and self._running:
                await asyncio.wait(self._running, timeout=wait_s)
        finally:
            while self._running:
                for task in self._running:
                    task.cancel()
                await asyncio.wait(self._running, timeout=1)  # Some libraries swallow a cancellation.


def start_thread(function: Callable[..., T], *arguments: object) -> Future[T]:
    """Call a function in a new daemon thread.

    In a pool, calls that hang would starve the others, and keep the process from exiting.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function(*arguments))
        except StopIteration as error:  # An asyncio future cannot carry this one.
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="remit", daemon=True).start()
    return future


def wake(future: "asyncio.Future[Any]", value: object = None) -> None:
    if not future.done():
        future.set_result(value)


async def within(timeout_s: float, future: "asyncio.Future[Any]") -> Any:
    """The future's result, or None when the time is up. Cheaper than raising and catching a timeout."""
    timer = asyncio.get_running_loop().call_later(timeout_s, wake, future)
    try:
        return await future
    finally:
        timer.cancel()
