"""The journal around a user's own tool, with its answers as words for the model."""

import inspect
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypedDict, TypeVar, get_type_hints

from remit.chat.arguments import has_own_rule
from remit.integrations.approvals import Decision, Person, Waiting
from remit.integrations.turns import Naming
from remit.journal import ActionFailed, Entry, Journal, JournalError, Occasion, OutcomeUnknown
from remit.protocol import ConfigError

T = TypeVar("T")

_occasion: ContextVar[Occasion] = ContextVar("occasion")
_FILLED_IN = "idempotency_key"


class OnceOptions(TypedDict, total=False):
    """As `Journal.once` takes them. Without `key`, the tool runs once for each turn and set of arguments."""

    key: Callable[..., Any]
    name: str
    ignore: Collection[str]
    needs_approval: bool | Callable[..., Any]
    reconcile: Callable[..., Any]
    idempotent_for_s: float
    timeout_s: float


class GuardedFunction:
    """A user's function behind `Journal.once`, with approvals asked through its framework."""

    def __init__(
        self,
        journal: Journal,
        function: Callable[..., Any],
        options: OnceOptions,
        *,
        injected: Collection[str],
        naming: Naming,
        person: Callable[[Any], Person | None],
        on_approved: Callable[[Any], None] = lambda _: None,
    ) -> None:
        """`injected` names the arguments that the framework fills in. The callbacks take its context.

        `on_approved` is called before the function runs on an approval that an earlier call has recorded.
        """
        ignore = {*options.get("ignore", ()), *injected}
        settings: dict[str, Any] = {"key": lambda: _occasion.get(), **options, "ignore": ignore}
        self._once: Any = journal.once(**settings)(function)
        self._journal, self._function = journal, function
        self._naming, self._person, self._on_approved = naming, person, on_approved
        self._needs_turn = "key" not in options
        self.name: str = options.get("name") or function.__name__
        self.is_async = inspect.iscoroutinefunction(function)
        self.refuses_unknown = not any(
            has_own_rule(hint)
            for name, hint in hints_of(function).items()
            if name not in {*injected, "return"}
        )
        """Whether to refuse an argument that the function lacks. Else `dry_run` is dropped, and it runs."""

    def as_function(self, context: inspect.Parameter, *, goes_first: bool) -> Callable[..., Any]:
        """What to give the framework: the function's own signature, with `context` added if it lacks one."""
        hints = {name: hint for name, hint in hints_of(self._function).items() if name != "return"}
        own = inspect.signature(self._once)
        parameters = [
            each.replace(annotation=hints.get(name, each.empty)) for name, each in own.parameters.items()
        ]
        if context.name not in own.parameters:
            parameters = sorted(
                [context, *parameters] if goes_first else [*parameters, context], key=lambda p: p.kind
            )
        whole = inspect.Signature(parameters)

        def split(args: Any, kwargs: Any) -> tuple[Any, inspect.BoundArguments]:
            given = whole.bind(*args, **kwargs).arguments
            kept: Any = {name: value for name, value in given.items() if name in own.parameters}
            return given.get(context.name), inspect.BoundArguments(own, kept)

        async def async_tool(*args: Any, **kwargs: Any) -> Any:
            return await self._call_async(*split(args, kwargs))

        def sync_tool(*args: Any, **kwargs: Any) -> Any:
            return self._call(*split(args, kwargs))

        tool: Any = async_tool if self.is_async else sync_tool
        tool.__name__, tool.__qualname__, tool.__doc__ = self.name, self.name, self._function.__doc__
        tool.__signature__ = whole
        tool.__annotations__ = {p.name: p.annotation for p in parameters if p.annotation is not p.empty}
        return tool  # type: ignore[no-any-return]

    def turn(self, context: Any) -> str:
        """A tool with a key of its own is the same in every turn."""
        return self._naming.turn(context) if self._needs_turn else ""

    def request_approval(self, context: Any, *args: Any, **kwargs: Any) -> Any:
        """The call's entry if it needs approval, with nothing run. For an async tool it is awaitable."""
        if self.is_async:

            async def ask() -> Any:
                with self._within(context):
                    return await self._once.request_approval(*args, **kwargs)

            return ask()
        with self._within(context):
            return self._once.request_approval(*args, **kwargs)

    def _call(self, context: Any, given: inspect.BoundArguments) -> Any:
        with self._within(context):
            try:
                began, entry = time.time(), self._once.request_approval(*given.args, **given.kwargs)
                if decision := self._decision(context, entry, began):
                    journal = self._journal.blocking
                    (journal.approve if decision.approves else journal.deny)(entry.id, by=decision.by)
                return self._once(*given.args, **given.kwargs)
            except (JournalError, ActionFailed) as error:
                return _words(error)

    async def _call_async(self, context: Any, given: inspect.BoundArguments) -> Any:
        with self._within(context):
            try:
                began, entry = time.time(), await self._once.request_approval(*given.args, **given.kwargs)
                if decision := self._decision(context, entry, began):
                    journal = self._journal
                    await (journal.approve if decision.approves else journal.deny)(entry.id, by=decision.by)
                return await self._once(*given.args, **given.kwargs)
            except (JournalError, ActionFailed) as error:
                return _words(error)

    def _decision(self, context: Any, entry: Entry | None, began: float) -> Decision | None:
        """An entry's id covers its exact arguments, so an answer to a call cannot decide other ones."""
        if entry and entry.approved_by and entry.status in ("approved", "waiting"):
            self._on_approved(context)
        if (waiting := waiting_for(entry)) is None or (person := self._person(context)) is None:
            return None
        assert entry
        is_new = entry.created_at >= began
        while decision := person(waiting, is_new):
            if decision.id == entry.id or (decision.id is None and not is_new):
                break
        return decision

    @contextmanager
    def _within(self, context: Any) -> Iterator[None]:
        turn = self.turn(context)
        token = _occasion.set(Occasion(turn and self._naming.client_id(context, turn), turn))
        try:
            yield
        finally:
            _occasion.reset(token)


def decorator(
    journal: object, decorate: Callable[[Callable[..., Any]], T]
) -> Callable[[Callable[..., Any]], T]:
    """What `guarded_tool` returns. It names the two mistakes that are made in applying it."""
    if not isinstance(journal, Journal):
        raise ConfigError('guarded_tool takes a Journal first: @guarded_tool(Journal("journal.db"))')

    def checked(function: Callable[..., Any]) -> T:
        if not inspect.isroutine(function):
            raise ConfigError(
                f"guarded_tool takes a plain function, not a {type(function).__name__}; "
                "use it in place of the framework's own decorator"
            )
        return decorate(function)

    return checked


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    hints = get_type_hints(function, include_extras=True)
    return {name: hint for name, hint in hints.items() if name != _FILLED_IN}


def leading_context(
    function: Callable[..., Any], kinds: type, default: object
) -> tuple[inspect.Parameter, set[str]]:
    """The function's first argument if it is the framework's context, or else one to put before it.

    The set names the function's own arguments that the framework then fills in.
    """
    parameters = inspect.signature(function).parameters
    name = next(iter(parameters), "")
    hint = get_type_hints(function).get(name)
    kind = getattr(hint, "__origin__", hint)
    if not (isinstance(kind, type) and issubclass(kind, kinds)):
        name, hint = "remit_context", default
    context = inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=hint)
    return context, {name} & parameters.keys()


def waiting_for(entry: Entry | None) -> Waiting | None:
    if entry is None or entry.status != "needs_approval":
        return None
    arguments = ", ".join(f"{name}={value!r}" for name, value in entry.params.items())
    return Waiting(id=entry.id, tool=entry.action, preview=entry.summary or f"{entry.action}({arguments})")


def _words(error: JournalError | ActionFailed) -> str:
    message = error.message.rstrip(".")
    if isinstance(error, OutcomeUnknown):
        return f"The outcome is unknown: {message}. Do not try it in another way; a person must check."
    if error.code in ("needs_approval", "action_waiting"):
        return f"Waiting for a person: {message}. Nothing has been done yet."
    if error.code == "action_under_way":
        return f"Under way: {message}."
    return f"Not done ({error.code}): {message}."
