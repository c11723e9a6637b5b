"""The journal on its own: a decorator for any framework's tools, and a person's view from any process."""

import asyncio
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Collection
from typing import Any, Self, TypeVar, cast

from remit.journal.embedded import EmbeddedJournal
from remit.journal.oversight import Oversight
from remit.journal.wrapped import Wrapped, unwrap
from remit.protocol import ConfigError
from remit.storage import Store, open_database
from remit.support.calls import run_on_loop

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Journal(Oversight):
    """Makes functions run at most once, and lets a person approve and resolve their calls.

    Any thread and any event loop may use it, since it keeps its database on a loop of its own.
    It opens on first use. Closing it, by `with`, `async with` or `close`, is tidy but not needed.
    """

    def __init__(self, store: Store) -> None:
        self._journal = EmbeddedJournal(open_database(store))
        self._guard = threading.Lock()
        self._home: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None

    def once(
        self,
        *,
        key: Callable[..., Any],
        name: str | None = None,
        ignore: Collection[str] = (),
        needs_approval: bool | Callable[..., Any] = False,
        reconcile: Callable[..., Any] | None = None,
        idempotent_for_s: float | None = None,
        timeout_s: float | None = None,
    ) -> Callable[[F], F]:
        """Make a sync or async function run at most once for each key. A repeat gets the stored result.

        The callbacks take any of the function's arguments, by name. They, and the function, may also take
        `idempotency_key`. `ignore` names arguments that are not parameters, like a framework's context.
        """

        def decorate(function: F) -> F:
            wrapped = Wrapped(
                function, name, key, ignore, needs_approval, reconcile, idempotent_for_s, timeout_s
            )

            async def async_tool(*args: Any, **kwargs: Any) -> Any:
                loop = asyncio.get_running_loop()
                return unwrap(
                    await self._with_journal(lambda journal: wrapped.run(journal, args, kwargs, loop))
                )

            def sync_tool(*args: Any, **kwargs: Any) -> Any:
                home = self._open()
                call = asyncio.run_coroutine_threadsafe(wrapped.run(self._journal, args, kwargs, None), home)
                return unwrap(call.result())

            is_async = inspect.iscoroutinefunction(function)
            tool: Any = functools.wraps(function)(async_tool if is_async else sync_tool)
            # Frameworks build a tool's schema from these, and a model must not choose the idempotency key.
            tool.__signature__ = wrapped.signature
            tool.__annotations__ = {n: a for n, a in tool.__annotations__.items() if n != "idempotency_key"}
            return cast(F, tool)

        return decorate

    def close(self) -> None:
        with self._guard:
            if self._home:
                home, self._home = self._home, None
                self._stop_loop(*home)

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    async def _with_journal(self, work: Callable[[EmbeddedJournal], Awaitable[T]]) -> T:
        home = self._home
        loop = home[0] if home and home[1].is_alive() else await asyncio.to_thread(self._open)
        return await run_on_loop(loop, lambda: work(self._journal))

    def _open(self) -> asyncio.AbstractEventLoop:
        with self._guard:
            if self._home is None:
                loop = asyncio.new_event_loop()
                thread = threading.Thread(target=loop.run_forever, name="remit-journal", daemon=True)
                thread.start()
                try:
                    asyncio.run_coroutine_threadsafe(self._journal.open(), loop).result()
                except BaseException:
                    self._stop_loop(loop, thread)
                    raise
                self._home = loop, thread
            if not self._home[1].is_alive():
                raise ConfigError("this journal was opened before a fork; make one in each process")
            return self._home[0]

    def _stop_loop(self, loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
        try:
            asyncio.run_coroutine_threadsafe(self._shut_down(), loop).result()
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    async def _shut_down(self) -> None:
        await self._journal.close()
        if calls := asyncio.all_tasks() - {asyncio.current_task()}:  # Their callers must not wait for ever.
            for call in calls:
                call.cancel()
            await asyncio.wait(calls, timeout=1)
            await self._journal.close()  # Recording their end has opened the database again.
