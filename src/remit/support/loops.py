"""Async code for callers that block: an event loop on a thread of its own, and a way to wait for it."""

import asyncio
import inspect
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_START_S = 30


class BlockedCaller:
    """A thread that waits for work on another thread's loop, and meanwhile runs that work's callbacks."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._task: asyncio.Future[Any] | None = None
        self._ended = threading.Event()

    def wait(self, loop: asyncio.AbstractEventLoop, work: Callable[[], Awaitable[T]]) -> T:
        """Ctrl-C cancels the work, and is raised once that has ended. A second one does not wait."""
        if is_current(loop):
            raise RuntimeError("a blocking call was made on the event loop that has to answer it")
        try:
            loop.call_soon_threadsafe(self._start, work)
            self._serve(loop)
        except BaseException:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._cancel)
            while self._task and not (self._ended.wait(0.1) or loop.is_closed()):
                pass
            raise
        assert self._task
        if self._task.cancelled():
            raise CancelledError("it was closed during this call")
        result: T = self._task.result()
        return result

    def tell(self, callback: Callable[..., object], *arguments: object) -> None:
        """Have the caller's thread call a function, without waiting for it."""
        self._jobs.put(partial(callback, *arguments))

    async def ask(self, callback: Callable[..., Any], *arguments: object) -> Any:
        """Have the caller's thread call a function. If that returns an awaitable, it is awaited here."""
        answer: Future[Any] = Future()

        def job() -> None:
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(callback(*arguments))
                except StopIteration as error:  # An asyncio future cannot carry this one.
                    answer.set_exception(RuntimeError(repr(error)))
                except Exception as error:
                    answer.set_exception(error)

        self._jobs.put(job)
        value = await asyncio.wrap_future(answer)
        return await value if inspect.isawaitable(value) else value

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        deadline = time.monotonic() + _START_S
        while True:
            try:
                job = self._jobs.get(timeout=0.5)
            except Empty:
                if loop.is_closed():
                    raise CancelledError("it was closed during this call") from None
                if self._task is None and time.monotonic() > deadline:
                    raise RuntimeError("the event loop that has to answer this call is blocked") from None
                continue
            if job is None:
                return
            job()

    def _start(self, work: Callable[[], Awaitable[Any]]) -> None:
        async def run() -> Any:
            return await work()

        self._task = asyncio.ensure_future(run())
        self._task.add_done_callback(self._end)

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def _end(self, _: object) -> None:
        self._ended.set()
        self._jobs.put(None)


class LoopThread:
    """An event loop for something that any thread may use. It starts on first use, and runs `open` first."""

    def __init__(
        self, name: str, open: Callable[[], Awaitable[object]], close: Callable[[], Awaitable[object]]
    ) -> None:
        self._name, self._open, self._close = name, open, close
        self._guard = threading.Lock()
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None

    @property
    def is_forked(self) -> bool:
        """Whether it was started in a process of which this one is a fork."""
        running = self._running
        return running is not None and not running[1].is_alive()

    def start(self) -> asyncio.AbstractEventLoop:
        if running := self._running:
            return running[0]
        with self._guard:
            if self._running is None:
                loop = asyncio.new_event_loop()
                thread = threading.Thread(target=loop.run_forever, name=self._name, daemon=True)
                thread.start()
                try:
                    BlockedCaller().wait(loop, self._open)
                except BaseException:
                    self._stop(loop, thread)
                    raise
                self._running = loop, thread
            return self._running[0]

    async def started(self) -> asyncio.AbstractEventLoop:
        """`start`, for a caller on another loop."""
        running = self._running
        return running[0] if running else await asyncio.to_thread(self.start)

    def stop(self) -> None:
        if self.is_forked:
            return
        with self._guard:
            if self._running:
                running, self._running = self._running, None
                self._stop(*running)

    def _stop(self, loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
        try:
            BlockedCaller().wait(loop, self._close)
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


def is_current(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether this thread is running that loop."""
    try:
        return asyncio.get_running_loop() is loop
    except RuntimeError:
        return False
