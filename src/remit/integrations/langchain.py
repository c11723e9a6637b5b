"""The wallet and the journal as tools of LangChain and LangGraph. It needs the `langchain` extra."""

import inspect
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Unpack, get_origin
from uuid import uuid4

from remit.integrations import turns
from remit.integrations.approvals import Decision, Person, Waiting, decider
from remit.integrations.guard import GuardedFunction, OnceOptions, decorator, hints_of
from remit.integrations.wallet import AnyKindOfDesk, Call, Spec, WalletTools
from remit.journal import Journal
from remit.protocol import ConfigError
from remit.support.recent import Recent

try:
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
    from langchain_core.runnables import RunnableConfig, ensure_config
    from langchain_core.tools import BaseTool, StructuredTool, tool
    from langgraph.errors import GraphInterrupt
    from langgraph.prebuilt import ToolRuntime
    from langgraph.types import interrupt
except ImportError as error:
    raise ImportError("remit.integrations.langchain needs Remit's `langchain` extra") from error

__all__ = ["guarded_tool", "wallet_tools"]

TurnId = Callable[[RunnableConfig], object]
Runtime = ToolRuntime[Any, Any]

_NAME = "langchain"
_answering = threading.Lock()
_misdelivered: Recent[tuple[str, str], Decision] = Recent(1000)
"""The calls of one node share its answers, in whatever order they ask. Each leaves the others' here."""


def wallet_tools(
    desk: AnyKindOfDesk,
    *,
    only: Collection[str] | None = None,
    turn: TurnId | None = None,
    pause: bool = True,
    wait_s: float = 30,
) -> list[BaseTool]:
    """The wallet's tools, for `create_agent` or a `ToolNode`. A payment is made once for each user message.

    One that waits interrupts a graph that has a thread. Without `pause`, the model is only told.
    `turn` takes the run's config, and returns the id of the user's message if you have your own.
    """
    tools, naming = WalletTools(desk, _NAME, only, wait_s), _naming(turn)

    def make(spec: Spec) -> BaseTool:
        def call(runtime: Any, arguments: dict[str, Any]) -> Call:
            id = getattr(runtime, "tool_call_id", None) or str(uuid4())
            return Call(spec.name, arguments, partial(naming.turn, runtime), _person(pause, runtime), id)

        def run(runtime: Runtime = None, **arguments: Any) -> str:  # type: ignore[assignment]
            return tools.answer(call(runtime, arguments))

        async def run_async(runtime: Runtime = None, **arguments: Any) -> str:  # type: ignore[assignment]
            return await tools.answer_async(call(runtime, arguments))

        return StructuredTool(
            name=spec.name,
            description=spec.description,
            args_schema=spec.schema,
            func=run,
            coroutine=run_async,
        )

    return [*map(make, tools.specs.values())]


def guarded_tool(
    journal: Journal, *, turn: TurnId | None = None, pause: bool = True, **options: Unpack[OnceOptions]
) -> Callable[[Callable[..., Any]], BaseTool]:
    """Use it in place of `@tool`. The function runs at most once, and the model is told what stops it."""

    def decorate(function: Callable[..., Any]) -> BaseTool:
        plain: Any = tool(function).tool_call_schema
        hints = hints_of(function)
        injected = hints.keys() - plain.model_fields.keys() - {"return"}
        guard = GuardedFunction(
            journal,
            function,
            options,
            injected=injected,
            naming=_naming(turn),
            person=partial(_person, pause),
            on_approved=_skip_answer,
        )
        name = next((n for n, hint in hints.items() if (get_origin(hint) or hint) is ToolRuntime), "runtime")
        runtime = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Runtime)
        made = tool(guard.as_function(runtime, goes_first=False))
        if guard.refuses_unknown:
            _refuse_unknown(made, {*injected, name})
        return made

    return decorator(journal, decorate)


def _refuse_unknown(made: Any, injected: Collection[str]) -> None:
    """Only what the model wrote is held to this, since an injected state may outgrow its type."""
    written, validate = made.tool_call_schema, made.args_schema.model_validate

    def model_validate(arguments: dict[str, Any]) -> Any:
        written.model_validate(
            {n: each for n, each in arguments.items() if n not in injected}, extra="forbid"
        )
        return validate(arguments)

    made.args_schema.model_validate = model_validate


def _naming(turn: TurnId | None) -> turns.Naming:
    return turns.Naming(
        by_app=(lambda _: turn(ensure_config())) if turn else None,
        by_history=_turn,
        conversation=lambda runtime: runtime.execution_info.thread_id,
    )


def _turn(runtime: object) -> str:
    if not isinstance(runtime, ToolRuntime) or (task := runtime.execution_info) is None:
        raise ConfigError("outside a graph, nothing tells a repeated call from a new one; pass `turn=`")
    lines = _lines([message for message in _messages(runtime) if not isinstance(message, SystemMessage)])
    start = turns.opening(lines)
    return turns.name_of(str(task.thread_id), (start is not None and lines[start].mark) or task.task_id)


def _messages(runtime: Runtime) -> list[BaseMessage]:
    state = runtime.state
    found = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    return [each for each in found if isinstance(each, BaseMessage)] if isinstance(found, list) else []


def _lines(messages: list[BaseMessage]) -> list[turns.Line]:
    """A graph may end on a tool's result, but the same words after one were sent again for want of an answer.

    A result that is an error may be what an app has put in for a lost one.
    """
    lines: list[turns.Line] = []
    said: object = None
    for previous, message in zip([None, *messages], messages, strict=False):
        if isinstance(message, HumanMessage):
            if isinstance(previous, ToolMessage) and message.content == said:
                lines[-1] = lines[-1]._replace(ends_turn=False)
            said = message.content
        is_answer = isinstance(message, AIMessage) and not message.tool_calls
        is_result = isinstance(message, ToolMessage) and message.status == "success"
        is_summary = message.additional_kwargs.get("lc_source") == "summarization"
        ends_turn = is_answer or is_result or is_summary
        lines.append(turns.Line(message.id, isinstance(message, HumanMessage), ends_turn))
    return lines


def _person(pause: bool, runtime: object) -> Person | None:
    """Only a graph with a thread can be resumed."""
    if not (pause and isinstance(runtime, ToolRuntime)):
        return None
    if (task := runtime.execution_info) is None or task.thread_id is None:
        return None
    replies = [message for message in _messages(runtime) if isinstance(message, AIMessage)]
    is_alone = bool(replies) and len(replies[-1].tool_calls) == 1
    results = [message for message in _messages(runtime) if isinstance(message, ToolMessage)]

    def person(waiting: Waiting, is_new: bool) -> Decision | None:
        with _answering:
            if decision := _misdelivered.get((task.task_id, waiting.id)):
                _misdelivered.drop((task.task_id, waiting.id))
                return decision
            answer = interrupt(waiting.to_dict())
            if decision := _named(answer):
                if decision.id != waiting.id:
                    _keep(task.task_id, decision)
                return decision
        # A node is given its answers again each time, so one that came too early must end the call.
        # If an earlier call has ended so, a plain yes may again be a breakpoint's, with nothing shown.
        is_unseen = is_new or any(waiting.id in result.text for result in results)
        is_meant = isinstance(answer, bool) and is_alone and not is_unseen
        return Decision(approves=answer, by=_NAME) if is_meant else None

    return person


def _named(answer: object) -> Decision | None:
    if not isinstance(answer, Mapping) or ("approve" in answer) == ("deny" in answer):
        return None
    id = answer.get("approve", answer.get("deny"))
    by = decider(answer.get("by"), _NAME)
    return Decision(approves="approve" in answer, by=by, id=id) if isinstance(id, str) else None


def _keep(task_id: str, decision: Decision) -> None:
    _misdelivered.put((task_id, decision.id or ""), decision)


def _skip_answer(runtime: object) -> None:
    """The approval's answer is given again too, and the tool's own `interrupt` must not take it."""
    if isinstance(runtime, ToolRuntime) and (task := runtime.execution_info):
        with _answering, suppress(GraphInterrupt):
            if decision := _named(interrupt(None)):
                _keep(task.task_id, decision)
