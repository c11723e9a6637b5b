"""Turning a call of a decorated function into a request, and the report into a result or an exception."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast, get_type_hints

from remit.journal import records
from remit.journal.embedded import EmbeddedJournal
from remit.journal.entries import (
    ActionFailed,
    ActionUnderWay,
    ActionWaiting,
    ApprovalNeeded,
    Entry,
    OutcomeUnknown,
)
from remit.journal.handling import ActionReport, Effect
from remit.journal.records import canonical_params, check_key, check_name, entry_id
from remit.journal.results import as_returned
from remit.journal.rules import ActionRequest
from remit.journal.signals import signal_of
from remit.protocol import ConfigError
from remit.support.calls import call, run_on_loop
from remit.support.loops import BlockedCaller
from remit.support.text import describe_error

KEY_ARGUMENT = "idempotency_key"
"""The argument that the journal fills in, for a function or a callback that takes it."""

Place = Callable[[Callable[..., Any]], Callable[..., Any]]
"""Makes a callback run where its caller's connections live."""
Outcome = tuple[Any, BaseException | None]
"""What to return or raise. Raised on the journal's loop, SystemExit or KeyboardInterrupt would end it."""


class Occasion(NamedTuple):
    """What `key` returns for a call that has no business key. As in a swarm, the call then runs once for each
    client, message and set of arguments, and one that is in doubt holds the client's others."""

    client_id: str
    message_id: str


class Wrapped:
    """A function that `Journal.once` has decorated. Its callbacks take the call's arguments as one dict."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None,
        key: Callable[..., Any],
        ignore: Collection[str],
        needs_approval: bool | Callable[..., Any],
        reconcile: Callable[..., Any] | None,
        idempotent_for_s: float | None,
        timeout_s: float | None,
    ) -> None:
        if not callable(function):
            raise ConfigError(f"a {type(function).__name__} is not a function, so it cannot be guarded")
        self.name = check_name(name or getattr(function, "__name__", None), "name")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError(f"{self.name} is a generator, whose work would happen outside the journal")
        whole = inspect.signature(function)
        self.signature = whole.replace(
            parameters=[p for p in whole.parameters.values() if p.name != KEY_ARGUMENT]
        )
        names = self.signature.parameters.keys()
        if strays := set(ignore) - names:
            raise ConfigError(f"ignore: {self.name} has no argument {min(strays)!r}")

        def execute(values: dict[str, Any]) -> Any:
            bound = inspect.BoundArguments(whole, cast(Any, values))
            return function(*bound.args, **bound.kwargs)

        if callable(needs_approval):
            needs_approval = _by_name(needs_approval, {*names, KEY_ARGUMENT}, "needs_approval")
        self._function = function
        self._ignore = ignore
        self._key = _by_name(key, names, "key")
        self._effect = Effect(
            execute=execute,
            needs_approval=needs_approval,
            reconcile=_by_name(reconcile, {*names, KEY_ARGUMENT}, "reconcile") if reconcile else None,
            idempotent_for_s=idempotent_for_s,
            timeout_s=timeout_s,
        )

    async def run(self, journal: EmbeddedJournal, args: Any, kwargs: Any, place: Place) -> Outcome:
        """Perform one call, on the journal's loop."""
        return await _outcome(self._run(journal, args, kwargs, place))

    async def ask(self, journal: EmbeddedJournal, args: Any, kwargs: Any, place: Place) -> Outcome:
        """Ask for a call's approval if it needs one, and run nothing. It gives the call's entry, if any."""
        return await _outcome(self._ask(journal, args, kwargs, place))

    async def _run(self, journal: EmbeddedJournal, args: Any, kwargs: Any, place: Place) -> Any:
        request, effect = await self._request(args, kwargs, place), self._effect
        asks, signals = effect.needs_approval, list[BaseException]()
        effect = replace(
            effect,
            execute=self._heeding(signals, place(effect.execute)),
            needs_approval=place(asks) if callable(asks) else asks,
            reconcile=effect.reconcile and place(effect.reconcile),
        )
        report = await journal.perform(request, effect)
        if signals and report.status != "done":
            raise signals[-1]
        if report.status != "done":
            raise _error(report)
        if report.value is not None:
            return report.value
        record = await journal.db.read(lambda tx: records.get(tx, request.id))
        return as_returned(record.result if record else None, self._returns)

    async def _ask(self, journal: EmbeddedJournal, args: Any, kwargs: Any, place: Place) -> Entry | None:
        if (verdict := self._effect.needs_approval) is False:
            return None
        request = await self._request(args, kwargs, place)
        entry = await journal.db.read(lambda tx: journal.find(tx, request.id))
        if entry and entry.status != "failed":
            return entry
        if callable(verdict):
            verdict = await call(place(verdict), request.arguments(None), self._effect.timeout_s)
        if not (verdict or isinstance(verdict, str)):
            return None
        only_asks = Effect(execute=_not_yet, needs_approval=lambda _: verdict, timeout_s=None)
        return (await journal.perform(request, only_asks)).entry

    async def _request(self, args: Any, kwargs: Any, place: Place) -> ActionRequest:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = dict(bound.arguments)
        params = _canonical(self.name, {n: value for n, value in values.items() if n not in self._ignore})
        named = await call(place(self._key), (values,), None)
        client_id, message_id = named if isinstance(named, Occasion) else (None, "")
        key = None if client_id else check_key(named)
        values[KEY_ARGUMENT] = id = entry_id(self.name, client_id, key, message_id, params)
        return ActionRequest(id, self.name, params, lambda _: (values,), client_id, key)

    def _heeding(self, signals: list[BaseException], execute: Callable[..., Any]) -> Callable[..., Any]:
        """Keep a framework's signal for the caller, and tell the journal what it says of the effect."""

        @contextmanager
        def heeded() -> Iterator[None]:
            try:
                yield
            except Exception as error:
                if signal := signal_of(error):
                    signals.append(error)
                if signal == "refusal":
                    raise ActionFailed(describe_error(error)) from error
                if signal != "pause":
                    raise
                # Waiting keeps an approval, and failing leaves the key free for other parameters.
                kind = ActionFailed if self._effect.needs_approval is False else ActionWaiting
                raise kind("Its framework has paused it.") from error

        async def finish(value: Any) -> Any:
            with heeded():
                return await value

        def start(values: dict[str, Any]) -> Any:
            with heeded():
                value = execute(values)
            return finish(value) if inspect.isawaitable(value) else value

        async def start_here(values: dict[str, Any]) -> Any:
            return await finish(execute(values))

        return start_here if inspect.iscoroutinefunction(execute) else start

    @cached_property
    def _returns(self) -> Any:
        try:
            return get_type_hints(self._function, include_extras=True).get("return", Any)
        except (NameError, TypeError):  # It names something that exists only for type checkers.
            return Any


async def _outcome(step: Awaitable[Any]) -> Outcome:
    try:
        return await step, None
    except (SystemExit, KeyboardInterrupt) as error:
        return None, error


async def _not_yet(_: object) -> None:
    """Reached only if a person approved the entry between two looks at it. Its next call runs it."""
    raise ActionWaiting("It is approved, and runs when it is called again.")


def _by_name(callback: Callable[..., Any], names: Collection[str], what: str) -> Callable[..., Any]:
    """Turn a callback into one that picks the arguments that it wants out of a dict."""
    if not callable(callback):
        raise ConfigError(f"{what} should be a function of some of the call's arguments")
    parameters = inspect.signature(callback).parameters.values()
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return lambda values: callback(**values)
    if strays := [p.name for p in parameters if p.name not in names and p.default is p.empty]:
        raise ConfigError(f"{what} takes {strays[0]!r}, which is not one of: {', '.join(sorted(names))}")
    return lambda values: callback(**{p.name: values[p.name] for p in parameters if p.name in names})


def on_loop(loop: asyncio.AbstractEventLoop) -> Place:
    """For an async caller: whatever a callback awaits runs on its loop."""

    def moved(callback: Callable[..., Any], values: dict[str, Any]) -> Any:
        value = callback(values)
        return run_on_loop(loop, lambda: value) if inspect.isawaitable(value) else value

    return lambda callback: partial(moved, callback)


def on_thread(caller: BlockedCaller | None) -> Place:
    """For a sync caller: its own thread, or with None a new one, which a timeout can leave behind."""
    return lambda callback: partial(caller.ask, callback) if caller else callback


def _canonical(action: str, params: dict[str, Any]) -> str:
    try:
        return canonical_params(params)
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"{action} has an argument that is not data; list it in `ignore`: {error}"
        ) from None


def _error(report: ActionReport) -> Exception:
    """What the decorated function raises for a request that is not done."""
    entry = report.held_by or report.entry
    if report.status == "failed" and report.error:
        return report.error
    assert entry
    if report.status == "denied":
        return ActionFailed(f"{entry.action} was denied: {entry.error or 'no reason given'}", code="denied")
    if report.status == "failed":
        return ActionFailed(entry.error or "the action failed")
    error: Exception
    if entry.status in ("waiting", "under_way"):
        kind = ActionWaiting if entry.status == "waiting" else ActionUnderWay
        error = kind(entry.error or entry.status, entry)
    elif report.status == "needs_approval":
        error = ApprovalNeeded(f"{entry.action} waits for approval as {entry.id}", entry)
    else:
        why = f"{entry.action} may have taken effect ({entry.error}); it is held until {entry.id} is resolved"
        error = OutcomeUnknown(why, entry)
    error.__cause__ = report.error
    return error
