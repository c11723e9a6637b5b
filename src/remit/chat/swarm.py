"""The swarm: agents, their tools, and the store that holds their conversations and their journal."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from remit.chat.commit import Callback, Fallback, Text, Wording
from remit.chat.guard import Guard
from remit.chat.loop import Loop
from remit.chat.messages import ToolCall, normalize_calls, unanswered
from remit.chat.models import Model
from remit.chat.records import load_state
from remit.chat.responding import respond
from remit.chat.runtime import Runtime
from remit.chat.session import Session
from remit.chat.setup import Setup
from remit.chat.supervision import Supervision
from remit.chat.team import ChatAgent, Limits, Team
from remit.chat.tools import AboutEntry, Action, Available, Params, PlainTool, common_fields
from remit.chat.turns import Notice, Turn
from remit.chat.typed_state import StateType
from remit.journal import Effect, check_name
from remit.protocol import ConfigError
from remit.storage import Store, open_database
from remit.support.calls import is_duration
from remit.support.text import clean_text


class Swarm(Supervision):
    """Chat agents that share durable conversations. Each client talks to one of them at a time."""

    def __init__(
        self,
        agents: Sequence[ChatAgent],
        *,
        store: Store,
        limits: Limits | None = None,
        state: type | None = None,
        deps: Callable[[str], Any] | None = None,
        guard: Guard | None = None,
        on_notice: Callable[[Notice], Any] | None = None,
        auto_resume: bool | None = None,
        summarizer: Model | bool | None = None,
    ) -> None:
        """`state` is the type of `ctx.state`, and `deps` loads `ctx.deps` from a client's id.

        With `auto_resume`, a conversation carries on by itself after a decision. It is on by default
        if `deps` or `on_notice` is given.
        """
        self._team = Team(agents)
        self._limits = limits or Limits()
        setup = Setup(
            team=self._team,
            limits=self._limits,
            state=None if state is None else StateType(state, self._limits.max_state_chars),
            deps=deps,
            guard=guard,
            on_notice=on_notice,
            auto_resume=bool(deps or on_notice) if auto_resume is None else auto_resume,
            summarizer=summarizer,
        )
        super().__init__(Runtime(open_database(store), setup))

    def add_commit_action(
        self,
        name: str,
        *,
        agent: str | Sequence[str],
        description: str = "",
        params: Params = None,
        execute_action: Callback[Any],
        success_message: Text[Any] = "",
        failure_message: Text[Any] | None = None,
        empty_content: Text[Any] | None = None,
        validate_params: Callback[Any] | None = None,
        fallback: Fallback | None = None,
        key: Callback[Any] | None = None,
        needs_approval: bool | Callback[Any] = False,
        reconcile: Callback[Any] | None = None,
        idempotent_for_s: float | None = None,
        repeatable: bool = False,
        timeout_s: float | None = None,
        available: Available | None = None,
        is_ready: AboutEntry | None = None,
        withdraw: AboutEntry | None = None,
    ) -> None:
        """Give an agent a tool that changes something, and that the journal lets run only once."""
        if key is not None and (repeatable or not callable(key)):
            raise ConfigError(f"key of {name} should be a function, and cannot go with repeatable=True")
        effect = Effect(
            execute=execute_action,
            validate=validate_params,
            needs_approval=needs_approval,
            reconcile=reconcile,
            idempotent_for_s=idempotent_for_s,
            timeout_s=self._timeout_s(timeout_s),
        )
        action = Action(
            **common_fields(name, description, params, available),
            effect=effect,
            wording=Wording(success_message, failure_message, empty_content),
            fallback=fallback,
            key=key,
            repeatable=repeatable,
            is_ready=is_ready,
            withdraw=withdraw,
        )
        self._team.add(action, agent)

    def add_fetch_info(
        self,
        name: str,
        *,
        agent: str | Sequence[str],
        description: str = "",
        params: Params = None,
        fetch_content: Callback[Any],
        timeout_s: float | None = None,
        available: Available | None = None,
    ) -> None:
        """Give an agent a tool that only reads. It costs no write, and is run again after a crash."""
        common = common_fields(name, description, params, available)
        timeout_s = self._timeout_s(timeout_s)
        self._team.add(
            PlainTool(**common, function=fetch_content, timeout_s=timeout_s, read_only=True), agent
        )

    def add_tool(
        self,
        name: str,
        *,
        agent: str | Sequence[str],
        description: str = "",
        params: Params = None,
        execute: Callback[Any],
        timeout_s: float | None = None,
        available: Available | None = None,
    ) -> None:
        """Give an agent a plain tool. It runs whenever the model calls it, but not again after a crash."""
        common = common_fields(name, description, params, available)
        timeout_s = self._timeout_s(timeout_s)
        self._team.add(PlainTool(**common, function=execute, timeout_s=timeout_s, read_only=False), agent)

    def session(self, client_id: str, *, deps: Any = None) -> Session:
        """A client's conversation. Callbacks find `deps` in `ctx.deps`; it is never stored."""
        return Session(self._runtime, client_id, deps)

    async def get_agent_name(self, client_id: str) -> str:
        """The agent that this client is talking to."""
        if loop := self._runtime.loops.get(check_name(client_id, "client_id")):
            return loop.conversation.state.agent
        state = await self._runtime.opened().db.read(lambda tx: load_state(tx, client_id))
        return state.agent if state and state.agent in self._team.agents else self._team.first

    async def change_agent(self, client_id: str, agent: str) -> None:
        """Pass a client to another agent, even in mid-turn. An action under way is still recorded."""
        self._team.check(agent)

        async def change(loop: Loop) -> None:
            loop.conversation.change_agent(agent)

        if loop := self._runtime.loops.get(check_name(client_id, "client_id")):
            await change(loop)
        else:
            await self._runtime.hold(client_id, change)

    async def commit_tool_output(self, tool_id: str, content: str, client_id: str, agent_name: str) -> None:
        """For a bare handler: answer the call that is running, or outside one, add a call and its result."""
        content = clean_text(content, self._limits.max_output_chars)
        if (
            loop := self._runtime.loops.get(check_name(client_id, "client_id"))
        ) and tool_id in loop.committed:
            loop.committed[tool_id] = content
            return

        async def record(loop: Loop) -> None:
            conversation = loop.conversation
            if unanswered(conversation.messages):
                await loop.settle(resuming=False)
            (call,) = normalize_calls(
                [ToolCall("action", id=tool_id)], conversation.messages, conversation.state.length
            )
            conversation.append_exchange(clean_text(agent_name), call, content)

        await self._runtime.hold(client_id, record)

    async def execute_force(self, message: str, client_id: str) -> Turn | None:
        """For a bare handler: prompt the model. Inside a tool, that waits for the reply's other calls."""
        if (loop := self._runtime.loops.get(check_name(client_id, "client_id"))) and loop.committed:
            loop.turn.successes.append(clean_text(message))
            return None
        text = clean_text(message, self._limits.max_message_chars)
        return await respond(self._runtime, client_id, text, follow_up=True)

    async def __aenter__(self) -> Self:
        await self._runtime.open()
        if self._runtime.setup.auto_resume:
            self._watcher.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        """Take no more messages, let the turns under way end, and close the store."""
        try:
            await self._watcher.stop()
        finally:
            await self._runtime.close()

    def _timeout_s(self, timeout_s: float | None) -> float:
        if timeout_s is not None and not is_duration(timeout_s):
            raise ConfigError("timeout_s should be a number of seconds above zero")
        return timeout_s or self._limits.tool_timeout_s
