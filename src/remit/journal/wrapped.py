"""Turning a call of a decorated function into a request, and the report into a result or an exception."""

import asyncio
import inspect
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, cast

from remit.journal.embedded import EmbeddedJournal
from remit.journal.entries import ActionFailed, ActionUnderWay, ActionWaiting, ApprovalNeeded, OutcomeUnknown
from remit.journal.handling import ActionReport, Effect
from remit.journal.records import canonical_params, check_key, check_name, entry_id
from remit.journal.rules import ActionRequest
from remit.protocol import ConfigError
from remit.support.calls import call, run_on_loop

_KEY = "idempotency_key"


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
        self._name = check_name(name or getattr(function, "__name__", None), "name")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError(f"{self._name} is a generator, whose work would happen outside the journal")
        whole = inspect.signature(function)
        self.signature = whole.replace(parameters=[p for p in whole.parameters.values() if p.name != _KEY])
        names = self.signature.parameters.keys()
        if strays := set(ignore) - names:
            raise ConfigError(f"ignore: {self._name} has no argument {min(strays)!r}")

        def execute(values: dict[str, Any]) -> Any:
            bound = inspect.BoundArguments(whole, cast(Any, values))
            return function(*bound.args, **bound.kwargs)

        if callable(needs_approval):
            needs_approval = _by_name(needs_approval, {*names, _KEY}, "needs_approval")
        self._ignore = ignore
        self._key = _by_name(key, names, "key")
        self._effect = Effect(
            execute=execute,
            needs_approval=needs_approval,
            reconcile=_by_name(reconcile, {*names, _KEY}, "reconcile") if reconcile else None,
            idempotent_for_s=idempotent_for_s,
            timeout_s=timeout_s,
        )

    async def run(
        self, journal: EmbeddedJournal, args: Any, kwargs: Any, caller: asyncio.AbstractEventLoop | None
    ) -> ActionReport | BaseException:
        """Perform one call, on the journal's loop. `caller` is the loop of an async caller."""
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values, effect = dict(bound.arguments), self._effect
        params = _canonical(self._name, {n: value for n, value in values.items() if n not in self._ignore})
        asks = effect.needs_approval
        effect = replace(
            effect,
            execute=_on(caller, effect.execute),
            needs_approval=_on(caller, asks) if callable(asks) else asks,
            reconcile=effect.reconcile and _on(caller, effect.reconcile),
        )
        try:
            key = check_key(await call(_on(caller, self._key), (values,), None))
            values[_KEY] = id = entry_id(self._name, None, key, "", params)
            request = ActionRequest(id, self._name, params, lambda _: (values,), key=key)
            return await journal.perform(request, effect)
        except (SystemExit, KeyboardInterrupt) as error:  # Raised here, these would end the journal's loop.
            return error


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
        return run_on_loop(loop, lambda: value) if inspect.isawaitable(value) else value

    return moved


def _canonical(action: str, params: dict[str, Any]) -> str:
    try:
        return canonical_params(params)
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"{action} has an argument that is not data; list it in `ignore`: {error}"
        ) from None


def unwrap(report: ActionReport | BaseException) -> Any:
    """What the decorated function returns or raises."""
    if isinstance(report, BaseException):
        raise report
    entry = report.held_by or report.entry
    if report.status == "failed" and report.error:
        raise report.error
    assert entry
    if report.status == "done":
        return entry.result if report.value is None else report.value
    if entry.status in ("waiting", "under_way"):
        kind = ActionWaiting if entry.status == "waiting" else ActionUnderWay
        raise kind(entry.error or entry.status, entry) from report.error
    if report.status == "needs_approval":
        raise ApprovalNeeded(f"{entry.action} waits for approval as {entry.id}", entry)
    if report.status == "denied":
        raise ActionFailed(f"{entry.action} was denied: {entry.error or 'no reason given'}", code="denied")
    if report.status == "failed":
        raise ActionFailed(entry.error or "the action failed")
    message = f"{entry.action} may have taken effect ({entry.error}); it is held until {entry.id} is resolved"
    raise OutcomeUnknown(message, entry) from report.error
