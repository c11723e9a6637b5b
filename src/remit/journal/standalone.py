"""The journal on its own: a decorator for any framework's tools, and a person's view from any process."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Collection
from typing import Any, Self, TypeVar, cast

from remit.journal.blocking import BlockingOversight
from remit.journal.embedded import EmbeddedJournal
from remit.journal.names import names_in
from remit.journal.oversight import Oversight
from remit.journal.wrapped import KEY_ARGUMENT, Wrapped, on_loop, on_thread
from remit.protocol import ConfigError
from remit.storage import Store, open_database
from remit.support.calls import run_on_loop
from remit.support.loops import BlockedCaller, LoopThread

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Journal(Oversight):
    """Makes functions run at most once, and lets a person approve and resolve their calls.

    Any thread and any event loop may use it, since it keeps its database on a loop of its own.
    It opens on first use. Closing it, by `with`, `async with` or `close`, is tidy but not needed.
    """

    def __init__(self, store: Store) -> None:
        self._journal = EmbeddedJournal(open_database(store))
        self._names = names_in(store)
        self._home = LoopThread("remit-journal", self._journal.open, self._shut_down)

    @property
    def blocking(self) -> BlockingOversight:
        """`pending`, `entry`, `approve`, `deny`, `resolve` and `prune`, for code that does not await."""
        return BlockingOversight(self, self._open)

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
            self._names.take(wrapped.name, function, is_chosen=bool(name))

            async def awaited(step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
                place = on_loop(asyncio.get_running_loop())
                return _raising(await self._with_journal(lambda journal: step(journal, args, kwargs, place)))

            def waited_for(step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
                caller = BlockedCaller()
                place = on_thread(caller if timeout_s is None else None)
                return _raising(caller.wait(self._open(), lambda: step(self._journal, args, kwargs, place)))

            async def async_tool(*args: Any, **kwargs: Any) -> Any:
                return await awaited(wrapped.run, *args, **kwargs)

            def sync_tool(*args: Any, **kwargs: Any) -> Any:
                return waited_for(wrapped.run, *args, **kwargs)

            is_async = inspect.iscoroutinefunction(function)
            tool: Any = functools.wraps(function)(async_tool if is_async else sync_tool)
            # Frameworks build a tool's schema from these, and a model must not choose the idempotency key.
            tool.__signature__ = wrapped.signature
            tool.__annotations__ = {n: a for n, a in tool.__annotations__.items() if n != KEY_ARGUMENT}
            tool.request_approval = functools.partial(awaited if is_async else waited_for, wrapped.ask)
            return cast(F, tool)

        return decorate

    def close(self) -> None:
        self._home.stop()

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
        self._refuse_fork()
        return await run_on_loop(await self._home.started(), lambda: work(self._journal))

    def _open(self) -> asyncio.AbstractEventLoop:
        self._refuse_fork()
        return self._home.start()

    def _refuse_fork(self) -> None:
        if self._home.is_forked:
            raise ConfigError("this journal was opened before a fork; make one in each process")

    async def _shut_down(self) -> None:
        await self._journal.close()
        if calls := asyncio.all_tasks() - {asyncio.current_task()}:  # Their callers must not wait for ever.
            for call in calls:
                call.cancel()
            await asyncio.wait(calls, timeout=1)
            await self._journal.close()  # Recording their end has opened the database again.


def _raising(outcome: tuple[Any, BaseException | None]) -> Any:
    value, error = outcome
    if error is not None:
        raise error
    return value
