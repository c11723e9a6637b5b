"""The commit action's flow: validate, execute, commit the output, and prompt the model with a follow-up."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from pydantic_core import to_json

from remit.support.calls import MaybeAsync, call, call_inline

P = TypeVar("P")
NO_RESULT = "Action executed but produced no result"


@dataclass(slots=True, unsafe_hash=True)  # Not frozen, so that a tool can give `state` a new value.
class Context:
    """The second argument of every callback."""

    client_id: str
    agent_name: str
    tool_name: str = ""
    tool_id: str = ""
    tool_calls: Sequence[Any] = ()
    """Every call of the model's reply, this one included."""
    deps: Any = None
    idempotency_key: str = ""
    """The same in every callback and every run of one action, across crashes. Pass it to the receiver."""
    approved_by: str | None = None
    state: Any = None
    """A copy of the client's typed state. A tool may change or replace it. That is saved with its result."""


Text = str | Callable[[P, Context], MaybeAsync[str | None]]
Callback = Callable[[P, Context], Any]
Fallback = Callable[[Exception, Context], Any]
Handler = Callable[[str, str, str, str, P, Sequence[Any], bool], Awaitable[None]]


class Host(Protocol):
    """The conversation to which the handler of `create_commit_action` reports. A `Swarm` is one."""

    def get_agent_name(self, client_id: str, /) -> MaybeAsync[str]: ...

    def commit_tool_output(
        self, tool_id: str, content: str, client_id: str, agent_name: str, /
    ) -> object: ...

    def execute_force(self, message: str, client_id: str, /) -> object: ...


@dataclass(frozen=True)
class Wording(Generic[P]):
    """Makes an ended action's output and follow-up from the app's messages."""

    success_message: Text[P]
    failure_message: Text[P] | None
    empty_content: Text[P] | None

    async def output(self, result: object, params: P, ctx: Context) -> str:
        if text := as_text(result):
            return text
        return NO_RESULT if self.empty_content is None else await _say(self.empty_content, params, ctx)

    async def success(self, params: P, ctx: Context) -> str:
        return await _say(self.success_message, params, ctx)

    async def failure(self, params: P, ctx: Context) -> str:
        return await _say(self.failure_message, params, ctx)


def create_commit_action(
    host: Host,
    *,
    execute_action: Callback[P],
    success_message: Text[P],
    failure_message: Text[P] | None = None,
    empty_content: Text[P] | None = None,
    validate_params: Callback[P] | None = None,
    fallback: Fallback | None = None,
) -> Handler[P]:
    """Make a tool handler that keeps no journal. To run an action once, use `Swarm.add_commit_action`."""
    wording = Wording(success_message, failure_message, empty_content)

    async def perform(params: P, ctx: Context) -> str:
        async def commit(content: str) -> None:
            await call_inline(host.commit_tool_output, ctx.tool_id, content, ctx.client_id, ctx.agent_name)

        async def fail(complaint: str) -> str:
            await commit(complaint)
            return await wording.failure(params, ctx) if failure_message else complaint

        if validate_params and (complaint := await call(validate_params, (params, ctx), None)):
            return await fail(str(complaint))
        try:
            result = await call(execute_action, (params, ctx), None)
        except Exception as error:
            if fallback:
                await call_inline(fallback, error, ctx)
            return await fail(str(error) or type(error).__name__)
        await commit(await wording.output(result, params, ctx))
        return await wording.success(params, ctx)

    async def handler(
        tool_id: str,
        client_id: str,
        agent_name: str,
        tool_name: str,
        params: P,
        tool_calls: Sequence[Any],
        is_last: bool,
    ) -> None:
        follow_up = ""
        if await call_inline(host.get_agent_name, client_id) == agent_name:
            ctx = Context(client_id, agent_name, tool_name, tool_id, tool_calls, idempotency_key=tool_id)
            follow_up = await perform(params, ctx)
        if is_last:
            await call_inline(host.execute_force, follow_up, client_id)

    return handler


def as_text(result: object) -> str:
    if result is None or isinstance(result, str):
        return result or ""
    return to_json(result, fallback=str).decode()


async def _say(text: Text[P] | None, params: P, ctx: Context) -> str:
    return as_text(await call_inline(text, params, ctx)) if callable(text) else text or ""
