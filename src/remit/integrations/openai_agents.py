"""The wallet and the journal as tools of the OpenAI Agents SDK. It needs the `openai-agents` extra."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from typing import Any, Unpack
from uuid import uuid4

from remit.actions.tools import TOOLS
from remit.chat.arguments import BadArguments, model_reader
from remit.integrations import turns
from remit.integrations.approvals import Decision, Person, Waiting
from remit.integrations.guard import GuardedFunction, OnceOptions, decorator, leading_context, waiting_for
from remit.integrations.wallet import AnyKindOfDesk, Call, Resent, Spec, WalletTools
from remit.journal import Journal
from remit.protocol import ConfigError
from remit.support.recent import Recent

try:
    from agents import FunctionTool, RunContextWrapper, Tool, ToolApprovalItem
    from agents.function_schema import function_schema
    from agents.result import RunResultBase
    from agents.tool_context import ToolContext
except ImportError as error:
    raise ImportError("remit.integrations.openai_agents needs Remit's `openai-agents` extra") from error

__all__ = ["guarded_tool", "waiting", "wallet_tools"]

Context = RunContextWrapper[Any]
TurnId = Callable[[Context], object]

_NAME = "openai-agents"
_CONVERSATION = "conversation_id"


class _Pauses:
    """A tool's `needs_approval`. It keeps what it has paused for, which an interruption cannot hold."""

    def __init__(
        self,
        ask: Callable[[Context, dict[str, Any], str], Awaitable[Waiting | None]],
        turn: Callable[[Context], str],
    ) -> None:
        self._ask, self._turn = ask, turn
        self._shown: Recent[str, Waiting] = Recent(10_000)

    async def __call__(self, ctx: Context, arguments: dict[str, Any], call_id: str) -> bool:
        if shown := await self._ask(ctx, arguments, call_id):
            self._shown.put(turns.name_of(self._turn(ctx), arguments), shown)
        return shown is not None

    def shown(self, ctx: Context, arguments: object) -> Waiting | None:
        return self._shown.get(turns.name_of(self._turn(ctx), arguments))


def wallet_tools(
    desk: AnyKindOfDesk,
    *,
    only: Collection[str] | None = None,
    turn: TurnId | None = None,
    pause: bool = True,
    wait_s: float = 30,
) -> list[Tool]:
    """The wallet's tools, for an `Agent`. A payment is made once for each user message.

    A tool cannot see the run's session, so the run's `context` must have a `conversation_id`. Or else `turn`
    takes the `RunContextWrapper`, and returns the id of the user's message.
    A payment that waits interrupts the run. Without `pause`, the model is only told.
    """
    tools, naming = WalletTools(desk, _NAME, only, wait_s), _naming(turn)

    def make(spec: Spec) -> FunctionTool:
        def call(ctx: Context, arguments: Any, call_id: str, person: Person | None = None) -> Call:
            resent = None if turn else partial(_resent, ctx)
            return Call(spec.name, arguments, partial(naming.turn, ctx), person, call_id, resent)

        async def ask(ctx: Context, arguments: dict[str, Any], call_id: str) -> Waiting | None:
            if made.tool_input_guardrails:  # They run later, and asking pays what the policy covers.
                return None
            return await tools.ask_ahead(call(ctx, arguments, call_id))

        async def invoke(ctx: ToolContext[Any], arguments: str) -> str:
            person = _person(made, ctx)
            return await tools.answer_async(call(ctx, _read(arguments), ctx.tool_call_id, person))

        may_wait = pause and spec.name in TOOLS and TOOLS[spec.name].pays
        pauses = may_wait and _Pauses(ask, naming.turn)
        made = FunctionTool(spec.name, spec.description, spec.schema, invoke, needs_approval=pauses)
        return made

    return [*map(make, tools.specs.values())]


def guarded_tool(
    journal: Journal, *, turn: TurnId | None = None, pause: bool = True, **options: Unpack[OnceOptions]
) -> Callable[[Callable[..., Any]], FunctionTool]:
    """Use it in place of `@function_tool`. It runs at most once, and the model is told what stops it."""

    def decorate(function: Callable[..., Any]) -> FunctionTool:
        context, injected = leading_context(function, RunContextWrapper, ToolContext)
        guard = GuardedFunction(
            journal,
            function,
            options,
            injected=injected,
            naming=_naming(turn),
            person=lambda ctx: _person(made, ctx),
        )
        guarded = guard.as_function(context, goes_first=True)
        schema = function_schema(guarded)
        read = model_reader(schema.params_pydantic_model)

        async def call(step: Callable[..., Any], contexts: list[Context], arguments: Any) -> Any:
            args, kwargs = schema.to_call_args(read(arguments, guard.refuses_unknown))
            run = partial(step, *contexts, *args, **kwargs)
            return await (run() if guard.is_async else asyncio.to_thread(run))

        async def ask(ctx: Context, arguments: dict[str, Any], _: str) -> Waiting | None:
            try:
                return waiting_for(await call(guard.request_approval, [ctx] * (1 + len(injected)), arguments))
            except BadArguments:
                return None

        async def invoke(ctx: ToolContext[Any], arguments: str) -> Any:
            """The SDK's own would hide every error, from the model and from the programmer."""
            try:
                return await call(guarded, [ctx], _read(arguments))
            except BadArguments as error:
                return str(error)

        may_wait = pause and options.get("needs_approval", False) is not False
        pauses = may_wait and _Pauses(ask, guard.turn)
        made: FunctionTool = FunctionTool(
            schema.name, schema.description or "", schema.params_json_schema, invoke, needs_approval=pauses
        )
        return made

    return decorator(journal, decorate)


def waiting(result: RunResultBase, interruption: ToolApprovalItem) -> Waiting | None:
    """What to show a person about one of a result's interruptions. None if another tool has caused it."""
    for tool in interruption.agent.tools:
        is_own = isinstance(tool, FunctionTool) and tool.name == interruption.name
        if is_own and isinstance(pauses := getattr(tool, "needs_approval", None), _Pauses):
            return pauses.shown(result.context_wrapper, _read(interruption.arguments or ""))
    return None


def _read(arguments: str) -> Any:
    """What is not JSON stays text, which no tool accepts."""
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments


def _naming(turn: TurnId | None) -> turns.Naming:
    return turns.Naming(
        by_app=turn,
        by_history=lambda ctx: turns.by_position(_conversation(ctx), _lines(ctx)),
        conversation=_conversation,
    )


def _resent(ctx: Context) -> Resent:
    items: list[Any] = ctx.turn_input
    results = " ".join(str(item.get("output", "")) for item in items)
    return Resent([turns.by_position(_conversation(ctx), each) for each in turns.alike(_lines(ctx))], results)


def _conversation(ctx: Context) -> object:
    own = ctx.context
    conversation = own.get(_CONVERSATION) if isinstance(own, Mapping) else getattr(own, _CONVERSATION, None)
    if conversation is None or conversation == "":
        raise ConfigError(
            "nothing tells a repeated run from a new one; run the agent with "
            f'context={{"{_CONVERSATION}": ...}}, or give its tools `turn=`'
        )
    return conversation


def _lines(ctx: Context) -> list[turns.Line]:
    items: list[Any] = ctx.turn_input
    return [_line(item) for item in items if item.get("role") not in ("system", "developer")]


def _line(item: Mapping[str, Any]) -> turns.Line:
    if item.get("role") != "user":
        return turns.Line(item.get("call_id"), ends_turn=item.get("role") == "assistant")
    content = item.get("content")
    return turns.Line([content] if isinstance(content, str) else [p.get("text") for p in content or ()], True)


def _person(tool: FunctionTool, ctx: ToolContext[Any]) -> Person | None:
    if not isinstance(tool.needs_approval, _Pauses):
        return None  # A yes to a `needs_approval` of the app's own was given without the preview.
    is_approved = partial(ctx.is_tool_approved, ctx.tool_name)
    # `always_approve` covers calls that nobody has seen, an invented one too, so it approves nothing.
    if not is_approved(ctx.tool_call_id) or is_approved(str(uuid4())):
        return None
    decisions = iter([Decision(approves=True, by=_NAME)])
    return lambda *_: next(decisions, None)
