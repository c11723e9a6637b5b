"""The wallet and the journal as tools of pydantic-ai. It needs the `pydantic-ai` extra."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any, Unpack

from remit.integrations import turns
from remit.integrations.approvals import Decision, Person, Waiting, decider
from remit.integrations.guard import GuardedFunction, OnceOptions, decorator, leading_context
from remit.integrations.wallet import AnyKindOfDesk, Call, Spec, WalletTools
from remit.journal import Journal

try:
    from pydantic_ai import ApprovalRequired, DeferredToolRequests, RunContext, Tool
    from pydantic_ai.messages import ModelResponse, ToolReturnPart, UserPromptPart
except ImportError as error:
    raise ImportError("remit.integrations.pydantic_ai needs Remit's `pydantic-ai` extra") from error

__all__ = ["guarded_tool", "wallet_tools"]

Context = RunContext[Any]
TurnId = Callable[[Context], object]

_NAME = "pydantic-ai"


def wallet_tools(
    desk: AnyKindOfDesk,
    *,
    only: Collection[str] | None = None,
    turn: TurnId | None = None,
    pause: bool | None = None,
    wait_s: float = 30,
) -> list[Tool[Any]]:
    """The wallet's tools, for an `Agent`. A payment is made once for each user message of a conversation.

    One that waits is deferred if the agent's `output_type` has `DeferredToolRequests`, or if `pause` says so.
    `turn` takes the `RunContext`, and returns the id of the user's message if you have your own.
    """
    tools, naming = WalletTools(desk, _NAME, only, wait_s), _naming(turn)

    def make(spec: Spec) -> Tool[Any]:
        async def run(ctx: Context, /, **arguments: Any) -> str:
            person, id = _person(pause, ctx), ctx.tool_call_id or ""
            call = Call(spec.name, arguments, partial(naming.turn, ctx), person, id)
            return await tools.answer_async(call)

        return Tool.from_schema(run, spec.name, spec.description, spec.schema, takes_ctx=True)

    return [*map(make, tools.specs.values())]


def guarded_tool(
    journal: Journal, *, turn: TurnId | None = None, pause: bool | None = None, **options: Unpack[OnceOptions]
) -> Callable[[Callable[..., Any]], Tool[Any]]:
    """Makes a `Tool` of a function. It runs at most once, and the model is told what stops it."""

    def decorate(function: Callable[..., Any]) -> Tool[Any]:
        context, injected = leading_context(function, RunContext, Context)
        guard = GuardedFunction(
            journal,
            function,
            options,
            injected=injected,
            naming=_naming(turn),
            person=partial(_person, pause),
        )
        made = Tool(guard.as_function(context, goes_first=True), takes_ctx=True)
        if guard.refuses_unknown:
            schema: Any = made.function_schema
            schema.validator = _RefusingUnknown(schema.validator)
        return made

    return decorator(journal, decorate)


class _RefusingUnknown:
    """A tool's own validator, which refuses unknown arguments inside a pydantic model too."""

    def __init__(self, validator: Any) -> None:
        self.validate_json = partial(validator.validate_json, extra="forbid")
        self.validate_python = partial(validator.validate_python, extra="forbid")


def _naming(turn: TurnId | None) -> turns.Naming:
    return turns.Naming(
        by_app=turn,
        by_history=lambda ctx: turns.by_position(ctx.conversation_id, [*_lines(ctx)]),
        conversation=lambda ctx: ctx.conversation_id,
    )


def _lines(ctx: Context) -> Iterator[turns.Line]:
    for message in ctx.messages:
        if isinstance(message, ModelResponse):
            calls = [call.tool_call_id for call in message.tool_calls]
            yield turns.Line(calls or None, ends_turn=not calls)
            continue
        if results := [part.tool_name for part in message.parts if isinstance(part, ToolReturnPart)]:
            yield turns.Line(ends_turn=any(_is_output(ctx, name) for name in results))
        for part in message.parts:
            if isinstance(part, UserPromptPart):
                content = [part.content] if isinstance(part.content, str) else part.content
                yield turns.Line([each if isinstance(each, str) else None for each in content], is_users=True)


def _is_output(ctx: Context, tool: str) -> bool:
    """An earlier run may have had another output type, whose tool has the default name."""
    return tool.startswith("final_result") or tool in ctx.output_tools


def _person(pause: bool | None, ctx: Context) -> Person | None:
    if pause is None:
        pause = ctx.tool_call_approved or (ctx.agent is not None and _defers(ctx.agent.output_type))
    if not pause:
        return None
    told = ctx.tool_call_metadata if isinstance(ctx.tool_call_metadata, Mapping) else {}
    decision = Decision(approves=True, by=decider(told.get("by"), _NAME), id=told.get("id"))
    decisions = iter([decision] * ctx.tool_call_approved)

    def person(waiting: Waiting, _: bool) -> Decision:
        if decision := next(decisions, None):
            return decision
        raise ApprovalRequired(waiting.to_dict())

    return person


def _defers(output_type: object) -> bool:
    parts = output_type if isinstance(output_type, list | tuple) else getattr(output_type, "__args__", ())
    return output_type is DeferredToolRequests or any(map(_defers, parts))
