"""The journal on its own: a decorator for any framework's tools, and a person's view from any process."""

import asyncio
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Collection
from typing import Any, Self, TypeVar, cast

from remit.journal.oversight import Oversight
from remit.journal.runs import Runs
from remit.journal.wrapped import Wrapped, unwrap
from remit.protocol import ConfigError
from remit.storage import Store, open_database
from remit.support.calls import hop

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Journal(Oversight):
    """Usable from any thread and any event loop, since it keeps its database on a loop of its own.

    It opens on first use. Closing it, by `with`, `async with` or `close`, is tidy but not needed.
    """

    def __init__(self, store: Store) -> None:
        self._runs = Runs(open_database(store))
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
                return unwrap(await self._with_runs(lambda runs: wrapped.run(runs, args, kwargs, loop)))

            def sync_tool(*args: Any, **kwargs: Any) -> Any:
                home = self._open()
                call = asyncio.run_coroutine_threadsafe(wrapped.run(self._runs, args, kwargs, None), home)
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
                self._leave(*home)

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    async def _with_runs(self, work: Callable[[Runs], Awaitable[T]]) -> T:
        home = self._home
        loop = home[0] if home and home[1].is_alive() else await asyncio.to_thread(self._open)
        return await hop(loop, lambda: work(self._runs))

    def _open(self) -> asyncio.AbstractEventLoop:
        with self._guard:
            if self._home is None:
                loop = asyncio.new_event_loop()
                thread = threading.Thread(target=loop.run_forever, name="remit-journal", daemon=True)
                thread.start()
                try:
                    asyncio.run_coroutine_threadsafe(self._runs.open(), loop).result()
                except BaseException:
                    self._leave(loop, thread)
                    raise
                self._home = loop, thread
            if not self._home[1].is_alive():
                raise ConfigError("this journal was opened before a fork; make one in each process")
            return self._home[0]

    def _leave(self, loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
        try:
            asyncio.run_coroutine_threadsafe(self._wind_up(), loop).result()
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    async def _wind_up(self) -> None:
        await self._runs.close()
        if calls := asyncio.all_tasks() - {asyncio.current_task()}:  # Their callers must not wait for ever.
            for call in calls:
                call.cancel()
            await asyncio.wait(calls, timeout=1)
            await self._runs.close()  # Recording their end has opened the database again.
