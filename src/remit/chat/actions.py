"""A commit action inside a conversation: which journal entry a call means, and what the model is told."""

import json
import logging
from typing import Any, NamedTuple

from remit.chat.arguments import BadArguments
from remit.chat.commit import NO_RESULT, Context
from remit.chat.conversation import Conversation
from remit.chat.messages import ToolCall
from remit.chat.records import Tracked, store_data
from remit.chat.setup import Setup
from remit.chat.tools import Action
from remit.chat.turns import ActionResult, ActionWaits, ChatError
from remit.journal import (
    ActionFailed,
    ActionReport,
    ActionRequest,
    EmbeddedJournal,
    Entry,
    canonical_params,
    check_key,
    entry_id,
)
from remit.storage import Tx
from remit.support.calls import call_inline
from remit.support.text import clean_text, describe_error

log = logging.getLogger("remit.chat")

_REPLAYED = "Already done, and not run again. Its result was: "
_WAITING = "Not run yet: it waits for a person's approval, and runs once that is given. Do not call it again."
_ELSEWHERE = {
    "waiting": "Not done yet: a person must decide first. Do not call it again. Tell the user this: ",
    "under_way": "It has begun, and has not ended yet. Do not call it again. Tell the user this: ",
}
_UNKNOWN = (
    "The outcome is unknown: this may or may not have taken effect. Do not call it again. "
    "Tell the user that it is being checked. Cause: "
)
_HELD = (
    "Not run: the outcome of an earlier call of this action is unknown, and it is held until that is settled."
)


class ActionAnswer(NamedTuple):
    """What the model is given for a call of an action: its result, and the app's follow-up message."""

    result: ActionResult
    follow_up: str = ""


class Actions:
    """Runs the commit actions of one conversation."""

    def __init__(self, journal: EmbeddedJournal, conversation: Conversation, setup: Setup) -> None:
        self.has_begun = False
        """Whether any action may have run."""
        self.lacks_deps = False
        """Whether an action could have gone on, but for the `deps` that it was asked with."""
        self._journal = journal
        self._conversation = conversation
        self._setup = setup
        self._limits = setup.limits
        self._left_open: dict[str, ActionResult] = {}
        """Actions that were tried in this turn and have not ended. They are not called twice in one turn."""

    async def perform(self, action: Action, call: ToolCall, ctx: Context) -> ActionAnswer:
        """Answer a call that the model has made."""
        try:
            params = action.parse(call, refuse_unknown=True)
            key = check_key(await call_inline(action.key, params, ctx)) if action.key else None
            tracked, is_new = self._track(action, call, canonical_params(params), key, ctx)
        except Exception as error:
            return self._reject(call, ctx, error)
        if result := self._left_open.get(tracked.id):
            tracked.news = True
            return ActionAnswer(result)
        outcome = await self._run(action, tracked, params, tracked.params, ctx, may_begin=is_new)
        return await self._report(action, tracked, params, ctx, outcome)

    async def carry_on(
        self, action: Action, tracked: Tracked, ctx: Context, may_begin: bool, *, offered: bool | None
    ) -> ActionAnswer | None:
        """Go on with an action that was left open. None if it stands where the model last saw it.

        `offered` is None if that is not known just now. Then nothing is run, and nothing is given up.
        """
        if tracked.id in self._left_open:
            return None
        try:
            params = action.parse(tracked.call)
        except Exception:
            log.exception("the stored arguments of %s %s no longer fit it", ctx.tool_name, tracked.id)
            return None
        outcome = await self._run(
            action, tracked, params, canonical_params(params), ctx, may_begin=may_begin, offered=offered
        )
        if (told := tracked.result) and told.status == outcome.status:
            if outcome.status == "unknown":
                self._left_open[tracked.id] = told
            elif _is_elsewhere(outcome.entry):
                was_news = tracked.news
                report = await self._report(action, tracked, params, ctx, outcome)
                if told.output == _WAITING:  # It was approved here, and now waits for someone else.
                    return report
                tracked.news = was_news  # A new message alone is not worth a turn.
            return None
        return await self._report(action, tracked, params, ctx, outcome)

    def _track(
        self, action: Action, call: ToolCall, params: str, key: str | None, ctx: Context
    ) -> tuple[Tracked, bool]:
        """The action that a call stands for, and whether it is a new one."""
        state = self._conversation.state
        assert state.turn
        message_id = state.turn.message_id
        for old in state.actions:
            # A user who has not been told how it ended asks again. That is a retry, not a new request.
            if (old.call.name, old.params, old.key) == (call.name, params, key) and _can_be_joined(old):
                if action.repeatable and old.message_id == message_id:
                    continue
                old.message_id = message_id
                return old, False
        if sum(old.waits for old in state.actions) >= self._limits.max_waiting:
            raise ActionFailed("Not run: too many actions are waiting for a person, or under way, already.")
        occasion = f"{message_id}\n{state.length}" if action.repeatable else message_id
        id = entry_id(call.name, ctx.client_id, key, occasion, params)
        tracked = Tracked(id, key, params, message_id, ctx.agent_name, call, had_deps=ctx.deps is not None)
        tracked.data_version = self._conversation.data_version
        state.actions = [*(old for old in state.actions if old.id != id), tracked]
        return tracked, True

    async def _run(
        self,
        action: Action,
        tracked: Tracked,
        params: Any,
        params_json: str,
        ctx: Context,
        *,
        may_begin: bool,
        offered: bool | None = True,
    ) -> ActionReport:
        """Take an action through the journal. Raises Halted if a halt has just kept it from starting."""
        conversation, state_type = self._conversation, self._setup.state
        can_fail_freely = action.effect.idempotent_for_s and not action.effect.needs_approval
        lacks_deps = tracked.had_deps and ctx.deps is None and not can_fail_freely
        version = conversation.data_version + 1
        last = ctx
        data: str | None = None

        def arguments(approved_by: str | None) -> tuple[Any, Context]:
            nonlocal last  # The last callback to be called is the one that ends the action.
            last = self._context(ctx, tracked.id, approved_by)
            return params, last

        def keep_state(tx: Tx) -> None:
            nonlocal data
            assert state_type
            try:
                store_data(tx, ctx.client_id, data := state_type.dump(last.state), version)
            except ChatError as error:
                log.error("%s is done, but its change of state is dropped: %s", ctx.tool_name, error)

        request = ActionRequest(
            *(
                tracked.id,
                ctx.tool_name,
                params_json,
                arguments,
                ctx.client_id,
                tracked.key,
                tracked.message_id,
            ),
            may_begin=may_begin and bool(offered),
            withdrawn=not offered,
            postponed=offered is None or lacks_deps,
            may_differ=tracked.data_version != conversation.data_version,
        )
        self.has_begun = True
        alongside = conversation.save_unless_halted if offered else conversation.save
        outcome = await self._journal.perform(
            request, action.effect, alongside, keep_state if state_type else None
        )
        if data is not None and outcome.status == "done":
            conversation.data, conversation.data_version = data, version
        if outcome.ran:
            conversation.mark_stored()
        if lacks_deps and outcome.entry and outcome.entry.status in ("approved", "waiting"):
            log.warning("%s %s stays as it is, since this session has no deps", ctx.tool_name, tracked.id)
            self.lacks_deps = True
        return outcome

    def _context(self, ctx: Context, key: str, approved_by: str | None) -> Context:
        return Context(
            *(ctx.client_id, ctx.agent_name, ctx.tool_name, ctx.tool_id, ctx.tool_calls, ctx.deps),
            *(key, approved_by, self._setup.load_state(self._conversation.data)),
        )

    async def _report(
        self, action: Action, tracked: Tracked, params: Any, ctx: Context, outcome: ActionReport
    ) -> ActionAnswer:
        entry = outcome.entry
        ctx = self._context(ctx, tracked.id, entry.approved_by if entry else None)
        output, follow_up = await self._phrase(action, outcome, params, ctx)
        replayed = outcome.status == "done" and not outcome.ran
        result = ActionResult(
            id=tracked.id,
            name=ctx.tool_name,
            status=outcome.status,
            params=json.loads(tracked.params),
            output=clean_text(_REPLAYED + output if replayed else output, self._limits.max_output_chars),
            summary=entry.summary if entry else None,
            replayed=replayed,
            held_by=outcome.held_by.id if outcome.held_by else None,
        )
        if result.status in ("needs_approval", "unknown") and _wait_of(result) != _wait_of(tracked.result):
            self._conversation.notices.append(ActionWaits(ctx.client_id, result))
        if not (tracked.news and tracked.result and tracked.result.status == "done"):
            tracked.result = result
        tracked.waits = bool(entry and entry.status not in ("done", "failed", "denied"))
        tracked.news = True
        if outcome.status == "unknown" or _is_elsewhere(entry):
            self._left_open[tracked.id] = result
        return ActionAnswer(result, follow_up)

    async def _phrase(
        self, action: Action, outcome: ActionReport, params: Any, ctx: Context
    ) -> tuple[str, str]:
        """The tool's output and its follow-up. Only the app's own messages are ever a follow-up."""
        status, entry, error = outcome.status, outcome.entry, outcome.error
        cause = describe_error(error) if error else (entry and entry.error) or ""
        output = {
            "done": NO_RESULT,
            "needs_approval": _WAITING,
            "unknown": _UNKNOWN + (cause or "it is still running"),
            "held": _HELD,
            "denied": f"Not run: a person denied it. {cause}".strip(),
        }.get(status, cause)
        if error and not isinstance(error, ActionFailed):
            log.warning("%s %s raised", ctx.tool_name, ctx.idempotency_key, exc_info=error)
        if entry and _is_elsewhere(entry):
            return _ELSEWHERE[entry.status] + (entry.error or ""), ""
        try:
            if status == "done" and entry:
                output = await action.wording.output(entry.result, params, ctx)
                return output, await action.wording.success(params, ctx)
            if action.fallback and error and outcome.ran:
                await call_inline(action.fallback, error, ctx)
            if status in ("failed", "invalid", "denied"):
                return output, await action.wording.failure(params, ctx)
        except Exception:
            log.exception("a message or the fallback of %s raised; its outcome stands", ctx.tool_name)
        return output, ""

    def _reject(self, call: ToolCall, ctx: Context, error: Exception) -> ActionAnswer:
        """Report a call that never came as far as the journal."""
        if not isinstance(error, BadArguments | ActionFailed):
            log.warning("the parameters or the key of %s raised", call.name, exc_info=error)
        result = ActionResult(
            id="",
            name=call.name,
            status="invalid" if isinstance(error, BadArguments) else "failed",
            params=call.arguments if isinstance(call.arguments, dict) else {},
            output=clean_text(describe_error(error), self._limits.max_output_chars),
        )
        state = self._conversation.state
        assert state.turn
        state.actions.append(
            Tracked("", None, "", state.turn.message_id, ctx.agent_name, call, result, False)
        )
        return ActionAnswer(result)


def _is_elsewhere(entry: Entry | None) -> bool:
    return entry is not None and entry.status in _ELSEWHERE


def _can_be_joined(tracked: Tracked) -> bool:
    """Whether the same call, made again, is a retry of this action and not a new one."""
    return tracked.waits or (tracked.result is not None and tracked.result.status in ("done", "denied"))


def _wait_of(result: ActionResult | None) -> object:
    """What tells one wait from the next: an approval here may be followed by one elsewhere."""
    return result and (result.status, result.output == _WAITING)
