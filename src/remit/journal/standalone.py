"""The journal on its own: a decorator for the tools of any framework, and a desk for any process."""

import asyncio
import atexit
import functools
import inspect
import json
import threading
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import Future
from typing import Any, Self, TypeVar, cast

from remit.journal.calls import quick
from remit.journal.desk import Desk
from remit.journal.entries import ActionFailed, ApprovalNeeded, OutcomeUnknown
from remit.journal.records import canonical, check_key, check_name, digest, scope_of
from remit.journal.rules import Request
from remit.journal.runner import Effect, Outcome, Runner
from remit.protocol import ConfigError
from remit.storage import Store, open_database

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
_KEY_PARAMETER = "idempotency_key"


class Journal(Desk):
    """Usable from any thread and any event loop, since it keeps its database on a loop of its own.

    It opens on first use. It closes at the end of a `with` or `async with` block, or of the process.
    """

    def __init__(self, store: Store) -> None:
        self._runner = Runner(open_database(store))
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
        options: dict[str, Any] = {"idempotent_for_s": idempotent_for_s, "timeout_s": timeout_s}

        def decorate(function: F) -> F:
            action = check_name(name or getattr(function, "__name__", None), "name")
            whole = inspect.signature(function)
            signature = whole.replace(
                parameters=[p for n, p in whole.parameters.items() if n != _KEY_PARAMETER]
            )
            if strays := set(ignore) - signature.parameters.keys():
                raise ConfigError(f"ignore: {action} has no argument {min(strays)!r}")
            key_of = _by_name(key, signature.parameters.keys(), "key")
            names = {*signature.parameters, _KEY_PARAMETER}

            def execute(values: dict[str, Any]) -> Any:
                bound = inspect.BoundArguments(whole, cast(Any, values))
                return function(*bound.args, **bound.kwargs)

            ask = (
                _by_name(needs_approval, names, "needs_approval")
                if callable(needs_approval)
                else needs_approval
            )
            check = _by_name(reconcile, names, "reconcile") if reconcile else None
            Effect(
                execute=execute, needs_approval=ask, reconcile=check, **options
            )  # Refuses bad options now.

            async def run(args: Any, kwargs: Any, loop: asyncio.AbstractEventLoop | None) -> Any:
                bound = signature.bind(*args, **kwargs)
                bound.apply_defaults()
                values = dict(bound.arguments)
                chosen = check_key(await quick(_on(loop, key_of), values))
                params = _canonical(action, {n: v for n, v in values.items() if n not in ignore})
                values[_KEY_PARAMETER] = id = digest(scope_of(action, None, chosen), params)
                effect = Effect(
                    execute=_on(loop, execute),
                    needs_approval=_on(loop, ask) if callable(ask) else ask,
                    reconcile=check and _on(loop, check),
                    **options,
                )
                return await self._runner.run(
                    Request(id, action, params, lambda _: (values,), key=chosen), effect
                )

            async def async_tool(*args: Any, **kwargs: Any) -> Any:
                loop = asyncio.get_running_loop()
                return _unwrap(await self._with_runner(lambda _: run(args, kwargs, loop)))

            def sync_tool(*args: Any, **kwargs: Any) -> Any:
                return _unwrap(
                    asyncio.run_coroutine_threadsafe(run(args, kwargs, None), self._open()).result()
                )

            tool: Any = functools.wraps(function)(
                async_tool if inspect.iscoroutinefunction(function) else sync_tool
            )
            # Frameworks build a tool's schema from these, and a model must not choose the key.
            tool.__signature__ = signature
            tool.__annotations__ = {n: a for n, a in tool.__annotations__.items() if n != _KEY_PARAMETER}
            return cast(F, tool)

        return decorate

    def close(self) -> None:
        with self._guard:
            if self._home:
                atexit.unregister(self.close)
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

    async def _with_runner(self, work: Callable[[Runner], Awaitable[T]]) -> T:
        loop = home[0] if (home := self._home) else await asyncio.to_thread(self._open)
        return await _hop(loop, lambda: work(self._runner))

    def _open(self) -> asyncio.AbstractEventLoop:
        with self._guard:
            if self._home is None:
                loop = asyncio.new_event_loop()
                thread = threading.Thread(target=loop.run_forever, name="remit-journal", daemon=True)
                thread.start()
                try:
                    asyncio.run_coroutine_threadsafe(self._runner.open(), loop).result()
                except BaseException:
                    self._leave(loop, thread)
                    raise
                self._home = loop, thread
                atexit.register(self.close)
            return self._home[0]

    def _leave(self, loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
        try:
            asyncio.run_coroutine_threadsafe(self._runner.close(), loop).result()
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


def _by_name(callback: Callable[..., Any], names: Collection[str], what: str) -> Callable[..., Any]:
    """Turn a callback into one that picks the arguments that it wants out of a dict."""
    parameters = inspect.signature(callback).parameters.values()
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return lambda values: callback(**values)
    if strays := [p.name for p in parameters if p.name not in names and p.default is p.empty]:
        raise ConfigError(f"{what} takes {strays[0]!r}, which is not one of: {', '.join(sorted(names))}")
    return lambda values: callback(**{p.name: values[p.name] for p in parameters if p.name in names})


def _on(loop: asyncio.AbstractEventLoop | None, callback: Callable[..., Any]) -> Callable[..., Any]:
    """Have whatever a callback awaits run on its caller's loop, where its connections live."""
    if loop is None:
        return callback

    def moved(values: dict[str, Any]) -> Any:
        value = callback(values)
        return _hop(loop, lambda: value) if inspect.isawaitable(value) else value

    return moved


async def _hop(loop: asyncio.AbstractEventLoop, work: Callable[[], Awaitable[T]]) -> T:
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


def _canonical(action: str, params: dict[str, Any]) -> str:
    try:
        return canonical(params)
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"{action} has an argument that is not data; list it in `ignore`: {error}"
        ) from None


def _unwrap(outcome: Outcome) -> Any:
    record = outcome.rival or outcome.record
    if outcome.status in ("failed", "invalid") and outcome.error:
        raise outcome.error
    assert record
    if outcome.status == "done":
        return json.loads(record.result or "null") if outcome.value is None else outcome.value
    if outcome.status == "needs_approval":
        raise ApprovalNeeded(f"{record.action} waits for approval as {record.id}", record.entry())
    if outcome.status == "denied":
        raise ActionFailed(f"{record.action} was denied: {record.error or 'no reason given'}", code="denied")
    if outcome.status == "failed":
        raise ActionFailed(record.error or "the action failed")
    message = (
        f"{record.action} may have taken effect ({record.error}); it is held until {record.id} is resolved"
    )
    raise OutcomeUnknown(message, record.entry()) from outcome.error
