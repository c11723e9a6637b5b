"""Someone else's function as a journalled action: arguments in, a result or an exception out."""

import asyncio
import inspect
import json
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, cast

from remit.journal.entries import ActionFailed, ActionUnderWay, ActionWaiting, ApprovalNeeded, OutcomeUnknown
from remit.journal.jobs import Effect, Job, Outcome
from remit.journal.records import canonical, check_key, check_name, digest, scope_of
from remit.journal.rules import Request
from remit.journal.runs import Runs
from remit.protocol import ConfigError
from remit.support.calls import call, hop

_KEY = "idempotency_key"


class Wrapped:
    """Its callbacks all take one argument: the call's values by name."""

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
        self, runs: Runs, args: Any, kwargs: Any, caller: asyncio.AbstractEventLoop | None
    ) -> Outcome | BaseException:
        """Runs on the journal's loop. `caller` is the loop of an async caller."""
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
            values[_KEY] = id = digest(scope_of(self._name, None, key), params)
            request = Request(id, self._name, params, lambda _: (values,), key=key)
            return await Job(runs, request, effect).run()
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
        return hop(loop, lambda: value) if inspect.isawaitable(value) else value

    return moved


def _canonical(action: str, params: dict[str, Any]) -> str:
    try:
        return canonical(params)
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"{action} has an argument that is not data; list it in `ignore`: {error}"
        ) from None


def unwrap(outcome: Outcome | BaseException) -> Any:
    """What the decorated function returns or raises."""
    if isinstance(outcome, BaseException):
        raise outcome
    record = outcome.rival or outcome.record
    if outcome.status == "failed" and outcome.error:
        raise outcome.error
    assert record
    if outcome.status == "done":
        return json.loads(record.result or "null") if outcome.value is None else outcome.value
    if record.is_elsewhere:
        kind = ActionWaiting if record.status == "waiting" else ActionUnderWay
        raise kind(record.error or record.status, record.entry()) from outcome.error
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
