"""A turn: ask the model, answer each of its calls, and ask again, until it speaks or meets a limit."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from remit.chat.actions import ActionAnswer, Actions
from remit.chat.arguments import BadArguments
from remit.chat.commit import Context, as_text
from remit.chat.conversation import Conversation
from remit.chat.halts import Halted
from remit.chat.messages import Message, ToolCall, normalize_calls, unanswered
from remit.chat.models import ModelError, Reply, reply_within
from remit.chat.recall import Recall
from remit.chat.records import Progress, Tracked, id_at
from remit.chat.setup import Setup
from remit.chat.team import ASK_FOR_OPERATOR
from remit.chat.tools import Action, PlainTool
from remit.chat.turns import ActionResult, Event, Handoff, OperatorWanted, TextDelta, ToolResult, Turn
from remit.journal import EmbeddedJournal
from remit.support.calls import call as call_bounded
from remit.support.calls import call_inline
from remit.support.text import clean_text, describe_error

log = logging.getLogger("remit.chat")

Emit = Callable[[Event], None]
_MAX_CALLS_KEPT = 256
_MAX_REASON_CHARS = 1000
_CUT_SHORT = "the model met its limit on tokens, so its answer is incomplete"
_MAY_HAVE_RUN = "Interrupted: the outcome is unknown, and this may or may not have taken effect."


class Loop:
    """Runs the turns of one conversation, while its lease is held."""

    def __init__(
        self, journal: EmbeddedJournal, setup: Setup, conversation: Conversation, deps: Any, emit: Emit | None
    ) -> None:
        self.conversation = conversation
        self.committed: dict[str, str | None] = {}
        """For the plain tool that is running, the output that a bare handler has committed."""
        self.db = journal.db
        self.task = asyncio.current_task()
        self.actions = Actions(journal, conversation, setup)
        self._recall = Recall(journal, conversation, setup.limits)
        self._state = conversation.state
        self._setup = setup
        self._team = setup.team
        self._limits = setup.limits
        self._deps = deps
        self._emit = emit
        if self._state.agent not in self._team.agents:  # The app has dropped it since.
            self._state.agent = self._team.first

    @property
    def turn(self) -> Progress:
        assert self._state.turn
        return self._state.turn

    async def load_deps(self) -> Any:
        """Call it before the app's first callback. It loads `deps`, unless the session has its own."""
        if self._deps is None and self._setup.deps:
            client_id = self.conversation.client_id
            self._deps = await call_bounded(self._setup.deps, (client_id,), self._limits.tool_timeout_s)
        return self._deps

    async def settle(self, *, resuming: bool) -> None:
        """Answer the calls that an interruption left open, then go on with the actions that wait.

        Unless their turn is being resumed, calls that never began stay unrun: the user has moved on.
        """
        await self.answer_calls(may_begin=resuming)
        for tracked in [tracked for tracked in self._state.actions if tracked.waits]:
            if self.conversation.halt:
                return
            await self.load_deps()
            try:
                report = await self._carry_on(tracked)
            except Halted:
                return
            if report:
                (call,) = normalize_calls(
                    [replace(tracked.call, id="")], self.conversation.messages, self._state.length
                )
                self.conversation.append_exchange(tracked.agent, call, report.result.output)
                self._note(report)
                self._emit_result(call, report.result.output, report.result)

    async def converse(self) -> Turn:
        """Take the latest turn on to its answer."""
        turn, limits = self.turn, self._limits
        said = ""
        while True:
            self._follow_up()
            if halt := self.conversation.halt:
                return self._finish(said, status="paused" if halt == "paused" else "interrupted")
            await self.load_deps()
            if turn.steps >= limits.max_steps or turn.usage.total_tokens >= limits.max_tokens:
                code = "max_steps" if turn.steps >= limits.max_steps else "max_tokens"
                return self._finish(status="limit", error=f"the turn reached {code}", error_code=code)
            agent = self._state.agent
            try:
                reply = await self._ask(agent)
                message = self._as_message(reply, agent)
            except Exception as error:
                log.warning(
                    "the model of %s failed: %r", agent, error, exc_info=not isinstance(error, ModelError)
                )
                return self._fail(error)
            if self.conversation.halt:  # It came while the model wrote, so the reply is dropped.
                continue
            if fault := reply.fault():
                return self._fail(fault, message.content)
            self.conversation.append(message)
            if message.tool_calls:
                said = message.content
                await self.answer_calls(may_begin=True)
            elif reply.stop == "cut_off":
                return self._finish(message.content, error=_CUT_SHORT, error_code="model_cut_off")
            else:
                return self._finish(message.content)

    def _fail(self, error: Exception, text: str = "") -> Turn:
        """Answer with the model's failure. The turn stays unfinished, so it can be resumed."""
        code = error.code if isinstance(error, ModelError) else ModelError.code
        answer = self.conversation.answer(self.turn, text)
        return replace(answer, status="error", error=describe_error(error), error_code=code)

    def _finish(self, text: str = "", **changes: Any) -> Turn:
        turn, state = self.turn, self._state
        answer = self.conversation.answer(turn, text)
        turn.answer = answer = replace(answer, **changes) if changes else answer
        turn.finished = True
        if "status" not in changes:  # At a limit or a halt the user is told nothing, and may well ask again.
            state.actions = [tracked for tracked in state.actions if tracked.waits]
        for tracked in state.actions:
            tracked.news = False
        return answer

    async def _ask(self, name: str) -> Reply:
        agent, limits, ctx = self._team.agents[name], self._limits, self.context(name)
        prompt = agent.prompt if isinstance(agent.prompt, str) else await call_inline(agent.prompt, ctx)
        tools = [tool.spec for tool in self._team.tools[name].values() if await tool.is_offered(ctx)]
        if self.turn.handoffs < limits.max_handoffs:
            tools += map(self._team.handoff_spec, self._team.handoffs(name, self._state.came_from).values())
        if agent.may_ask_operator:
            tools.append(ASK_FOR_OPERATOR)
        id = self.conversation.next_id if self._emit else ""
        on_text = (lambda text: self._emit_event(TextDelta(text, id))) if self._emit else None

        def send(history: list[Message]) -> Awaitable[Reply]:
            messages = [Message("system", prompt), *history] if prompt else history
            return reply_within(limits.model_timeout_s, agent.model, messages, tools, on_text)

        reply = await self._recall.ask(send, self._setup.summarizer_for(agent))
        self.turn.steps += 1
        self.turn.usage += reply.usage
        return reply

    def _as_message(self, reply: Reply, agent: str) -> Message:
        history, opaque = self.conversation.messages, reply.opaque
        if len(reply.tool_calls) > _MAX_CALLS_KEPT:
            raise ModelError(f"the model made {len(reply.tool_calls)} calls in one reply")
        calls = normalize_calls(reply.tool_calls, history, self._state.length) if reply.tool_calls else ()
        try:
            to_json(opaque)
        except PydanticSerializationError:  # Half of a surrogate pair would make the history unwritable.
            opaque = None
        text = clean_text(reply.text, self._limits.max_message_chars)
        return Message("assistant", text, calls, agent=agent, opaque=opaque)

    async def answer_calls(self, *, may_begin: bool) -> None:
        """Give a result to each call of the last reply that lacks one."""
        if not (found := unanswered(self.conversation.messages)):
            return
        await self.load_deps()
        reply, calls = found
        for number, call in enumerate(calls, len(reply.tool_calls) - len(calls)):
            self._emit_event(call)
            try:
                answer = await self._answer(reply, call, number, may_begin)
            except Halted:
                answer = await self._answer(reply, call, number, may_begin=False)
            if isinstance(answer, ActionAnswer):
                self._note(answer)
                content, action = answer.result.output, answer.result
            else:
                content, action = clean_text(answer, self._limits.max_output_chars), None
            self.conversation.append(Message("tool", content, tool_call_id=call.id))
            if self.turn.running == call.id:  # Nothing else remembers a plain tool's result.
                self.turn.running = None
                await self.save()
            self._emit_result(call, content, action)
        self._hand_over()

    async def _answer(
        self, reply: Message, call: ToolCall, number: int, may_begin: bool
    ) -> ActionAnswer | str:
        agent = reply.agent or ""
        tool, ctx = self._team.tool(agent, call.name), self.context(agent, call, reply.tool_calls)
        for tracked in self._state.actions:
            if tracked.result is None and tracked.call == call:
                return await self._carry_on(tracked, ctx, may_begin) or self._refuse(_MAY_HAVE_RUN)
        if self.turn.running == call.id:
            return self._refuse(_MAY_HAVE_RUN)
        if not may_begin or self.conversation.halt:
            return "Not run: the turn was interrupted."
        if number >= self._limits.max_calls:
            return self._refuse(f"Not run: one reply may make at most {self._limits.max_calls} calls.")
        if agent != self._state.agent:
            return self._refuse("Not run: another agent has taken over the conversation.")
        if tool is None and (target := self._team.handoffs(agent, self._state.came_from).get(call.name)):
            return self._plan_handoff(target)
        if tool is None and call.name == ASK_FOR_OPERATOR.name and self._team.agents[agent].may_ask_operator:
            reason = call.arguments.get("reason") if isinstance(call.arguments, dict) else None
            self.turn.operator_reason = clean_text(as_text(reason), _MAX_REASON_CHARS)
            return "A person has been asked to take over. When you are asked again, they have handed back."
        if tool is None or not await tool.is_offered(ctx):
            return self._refuse(f"Not run: there is no tool named {call.name}.")
        if isinstance(tool, Action):
            return await self.actions.perform(tool, call, ctx)
        assert isinstance(tool, PlainTool)
        return await self._use(tool, call, ctx)

    async def _carry_on(
        self, tracked: Tracked, ctx: Context | None = None, may_begin: bool = False
    ) -> ActionAnswer | None:
        action = self._team.tool(tracked.agent, tracked.call.name)
        if not isinstance(action, Action):
            return None
        ctx = ctx or self.context(tracked.agent, tracked.call, (tracked.call,))
        offered = None if self.conversation.halt else await action.is_offered(ctx)
        return await self.actions.carry_on(action, tracked, ctx, may_begin, offered=offered)

    async def _use(self, tool: PlainTool, call: ToolCall, ctx: Context) -> str:
        try:
            params = tool.parse(call)
        except Exception as error:
            return self._refuse(
                str(error) if isinstance(error, BadArguments) else f"Not run: {describe_error(error)}"
            )
        if not tool.read_only:
            self.turn.running, self.actions.has_begun = call.id, True
            try:
                await self.db.write(self.conversation.save_unless_halted)
            except Halted:
                self.turn.running = None
                raise
            self.conversation.mark_stored()
        self.committed[call.id] = None
        try:
            output = as_text(await call_bounded(tool.function, (params, ctx), tool.timeout_s))
            self.keep_state(ctx)
        except Exception as error:
            log.warning("the tool %s raised", call.name, exc_info=True)
            output = self._refuse(f"The tool failed: {describe_error(error)}")
        finally:
            committed = self.committed.pop(call.id)
        return (output or "The tool returned nothing.") if committed is None else committed

    def _plan_handoff(self, target: str) -> str:
        """Note a handoff. It takes effect after the reply's other calls, so their order does not matter."""
        turn = self.turn
        if turn.next_agent:
            return self._refuse(f"Not run: the conversation is being passed to {turn.next_agent}.")
        if turn.handoffs >= self._limits.max_handoffs:
            return self._refuse("Not run: there have been too many handoffs. Answer the user yourself.")
        turn.handoffs += 1
        turn.next_agent = target
        return f"Passed to {target}."

    def _hand_over(self) -> None:
        target, self.turn.next_agent = self.turn.next_agent, None
        if target and target in self._team.agents:
            self.conversation.change_agent(target)
            self._emit_event(Handoff(target))
        if (reason := self.turn.operator_reason) is not None:
            self.turn.operator_reason = None
            self.conversation.pause(self._state.agent, reason)
            self.conversation.notices.append(
                OperatorWanted(self.conversation.client_id, self._state.agent, reason)
            )

    def _note(self, report: ActionAnswer) -> None:
        turn = self.turn
        (turn.successes if report.result.status == "done" else turn.failures).append(report.follow_up)

    def _refuse(self, output: str) -> str:
        self.turn.failures.append("")
        return output

    def _follow_up(self) -> None:
        """Add the app's follow-up messages to the history: those of the failures, or else the successes."""
        self._hand_over()
        turn = self.turn
        if text := "\n".join(dict.fromkeys(filter(None, turn.failures or turn.successes))):
            self.conversation.append(
                Message("user", clean_text(text, self._limits.max_message_chars), follow_up=True)
            )
        turn.successes, turn.failures = [], []

    def context(self, agent: str, call: ToolCall | None = None, calls: tuple[ToolCall, ...] = ()) -> Context:
        name, id = (call.name, call.id) if call else ("", "")
        state = self._setup.load_state(self.conversation.data)
        return Context(self.conversation.client_id, agent, name, id, calls, self._deps, "", None, state)

    def keep_state(self, ctx: Context) -> None:
        """Take on what a callback has changed in its copy of the state."""
        if self._setup.state:
            self.conversation.change_data(self._setup.state.dump(ctx.state))

    def _emit_result(self, call: ToolCall, content: str, action: ActionResult | None) -> None:
        if self._emit:
            id = id_at(self.conversation.client_id, self._state.length - 1)
            self._emit(ToolResult(call, content, action, id))

    def _emit_event(self, event: Event) -> None:
        if self._emit:
            self._emit(event)

    async def save(self) -> None:
        await self.db.write(self.conversation.save)
        self.conversation.mark_stored()
