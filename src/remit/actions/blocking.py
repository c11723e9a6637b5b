"""A desk for code that does not await: scripts, notebooks, and the threads of a web server."""

import asyncio
import atexit
import inspect
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import partial
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from remit.actions.desk import Desk
from remit.actions.remote import AnyDesk
from remit.protocol import ConfigError
from remit.support.calls import run_on_loop
from remit.support.loops import BlockedCaller, LoopThread

P = ParamSpec("P")
T = TypeVar("T")

_CLOSING_S = 10
_END = object()
_opening = threading.Lock()
"""So that two blocking desks around one desk do not both open it."""


def _blocking(
    method: Callable[Concatenate[Desk, P], Awaitable[T]],
) -> "Callable[Concatenate[BlockingDesk, P], T]":
    def call(self: "BlockingDesk", /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = self._call(method.__name__, *args, **kwargs)
        return result

    call.__doc__ = method.__doc__
    return call


class BlockingDesk:
    """Has every method of its desk, without `await`. Any thread may use it, also one that runs an event loop.

    It opens the desk on first use, on a thread of its own, and closes it with `with`, `close` or the program.
    A desk that is open already stays on its own loop, and is its opener's to close.
    """

    def __init__(self, desk: AnyDesk) -> None:
        self._desk = desk
        self._home = LoopThread("remit-desk", self._open, self._shut_down)
        self._calls: set[asyncio.Task[Any]] = set()

    @classmethod
    def from_config(
        cls, path: str | os.PathLike[str], *, password: str | Callable[[], str] | None = None
    ) -> Self:
        """The hub, identity and wallet that a remit.toml describes."""
        return cls(Desk.from_config(path, password=password))

    @classmethod
    def connect(cls, url: str, token: str) -> Self:
        """The desk that `remit serve` holds, as far as a grant's token opens it."""
        return cls(Desk.connect(url, token))

    def __enter__(self) -> Self:
        self._loop()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Calls that other threads are making are cancelled first."""
        self._home.stop()
        atexit.unregister(self.close)

    # `__getattr__` finds every method. A line here only gives one its types.
    run = _blocking(Desk.run)
    request = _blocking(Desk.request)
    fetch = _blocking(Desk.fetch)
    do = _blocking(Desk.do)
    send_batch = _blocking(Desk.send_batch)
    quotes = _blocking(Desk.quotes)
    holdings = _blocking(Desk.holdings)
    resume = _blocking(Desk.resume)
    retry = _blocking(Desk.retry)
    approve = _blocking(Desk.approve)
    deny = _blocking(Desk.deny)
    cancel = _blocking(Desk.cancel)
    speed_up = _blocking(Desk.speed_up)
    resolve = _blocking(Desk.resolve)
    settle = _blocking(Desk.settle)
    get = _blocking(Desk.get)
    pending = _blocking(Desk.pending)
    history = _blocking(Desk.history)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"'BlockingDesk' object has no attribute {name!r}")
        if callable(getattr(type(self._desk), name, None)):
            return partial(self._call, name)
        if name in ("wallet", "grant"):
            self._loop()  # A remote desk learns them as it opens.
        return getattr(self._desk, name)

    def perform(self, work: Callable[[AnyDesk], Awaitable[T]]) -> T:
        """Run async code with the open desk, on its loop: `perform(lambda desk: desk.wallet.history())`."""
        return BlockedCaller().wait(self._loop(), partial(self._tracked, work))

    async def perform_async(self, work: Callable[[AnyDesk], Awaitable[T]]) -> T:
        """`perform`, for a caller on any event loop."""
        loop = self._loop() if self._desk.loop else await asyncio.to_thread(self._loop)
        return await run_on_loop(loop, partial(self._tracked, work))

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """`confirm` and `on_update` run on the caller's thread, so a prompt holds up no other call."""
        method, caller = getattr(self._desk, name), BlockedCaller()
        if callable(confirm := kwargs.get("confirm")):
            kwargs["confirm"] = partial(caller.ask, confirm)
        if callable(on_update := kwargs.get("on_update")):
            kwargs["on_update"] = partial(caller.tell, on_update)

        async def work(_: AnyDesk) -> Any:
            value = method(*args, **kwargs)
            return await value if inspect.isawaitable(value) else value

        value = caller.wait(self._loop(), partial(self._tracked, work))
        if isinstance(value, AsyncIterator):
            return self._iterate(value)
        return self._entered(value) if isinstance(value, AbstractAsyncContextManager) else value

    def _iterate(self, items: AsyncIterator[T]) -> Iterator[T]:
        async def take(_: AnyDesk) -> Any:
            return await anext(items, _END)

        while (item := self.perform(take)) is not _END:
            yield item

    @contextmanager
    def _entered(self, manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
        value = self.perform(lambda _: manager.__aenter__())
        try:
            yield value
        finally:
            self.perform(lambda _: manager.__aexit__(None, None, None))

    async def _tracked(self, work: Callable[[AnyDesk], Awaitable[T]]) -> T:
        task = asyncio.current_task()
        assert task
        self._calls.add(task)
        try:
            return await work(self._desk)
        finally:
            self._calls.discard(task)

    def _loop(self) -> asyncio.AbstractEventLoop:
        if self._home.is_forked:
            raise ConfigError("this desk was opened before a fork; make one in each process")
        if loop := self._desk.loop:
            return loop
        with _opening:
            return self._desk.loop or self._home.start()

    async def _open(self) -> None:
        await self._desk.__aenter__()
        atexit.register(self.close)

    async def _shut_down(self) -> None:
        await _cancel(set(self._calls))
        await self._desk.close()
        await asyncio.get_running_loop().shutdown_asyncgens()
        await _cancel(asyncio.all_tasks() - {asyncio.current_task()})


async def _cancel(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=_CLOSING_S)
