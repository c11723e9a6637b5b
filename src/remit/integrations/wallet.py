"""The wallet's tools, in the terms that the frameworks share: a name, a JSON Schema, and words in reply."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from remit.actions.arguments import Arguments, arguments_of
from remit.actions.blocking import BlockingDesk
from remit.actions.connection import ServiceUnavailable
from remit.actions.desk import Desk
from remit.actions.remote import AnyDesk, RemoteDesk
from remit.actions.requests import Field, RequestType
from remit.actions.runs import Run
from remit.actions.tools import (
    ABOUT_BALANCES,
    TOOLS,
    ask_for,
    balances_for_model,
    for_model,
    respelt,
    tool_arguments,
    wait_for,
)
from remit.integrations.approvals import Decision, Person, Waiting
from remit.integrations.turns import name_of
from remit.protocol import ConfigError, RemitError
from remit.protocol.formats import printable
from remit.storage import StorageError
from remit.support.calls import is_duration
from remit.support.recent import Recent
from remit.wallet.retelling import MAX_TIMELINE_LINES

AnyKindOfDesk = Desk | RemoteDesk | BlockingDesk

_BALANCES, _STATUS = "balances", "payment_status"
_ABOUT_STATUS = "Where an earlier payment stands. It carries on one that is approved or signed."
_REFERENCE = Field("reference", "The reference that the payment's own tool gave.")
_OPEN = ("waiting", "approved", "running", "pending")
_ASK_LATER = f"It may still be paid, so do not ask for it again. `{_STATUS}` tells how it ends."
_REPEAT = "This payment had already been asked for, so no second one was made."
_UNKNOWN = (
    "The outcome is unknown: {}. It may have been paid. Do not pay in another way; the same call is safe "
    f"to repeat in this turn, and `{_STATUS}` tells later. Reference: {{}}"
)


class Spec(NamedTuple):
    """One of the wallet's tools, as a model sees it."""

    name: str
    description: str
    arguments: type[Arguments]

    @property
    def schema(self) -> dict[str, Any]:
        return self.arguments.model_json_schema()


@dataclass(frozen=True)
class Call:
    """A model's call of one of the wallet's tools."""

    tool: str
    arguments: Mapping[str, Any]
    turn: Callable[[], str]
    """Names the turn. It is asked only of a tool that needs a key."""
    person: Person | None = None
    id: str = ""
    """The framework's own. No payment's key depends on it."""
    resent: Callable[[], "Resent"] | None = None


class Resent(NamedTuple):
    """For a framework that drops a paused call from the history, so that its turn looks finished."""

    turns: Sequence[str]
    """The turns just before this one that began with the same words."""
    results: str
    """All that tools have told the model."""


class _Asked(NamedTuple):
    run: Run
    earlier: Run | None
    """How it stood before this call."""


class WalletTools:
    """Answers the calls of one framework's wallet tools, through a desk."""

    def __init__(
        self, desk: AnyKindOfDesk, framework: str, only: Collection[str] | None, wait_s: float
    ) -> None:
        if not isinstance(desk, AnyKindOfDesk):
            raise ConfigError("wallet_tools takes a desk first, such as BlockingDesk.from_config(path)")
        if wait_s != 0 and not is_duration(wait_s):
            raise ConfigError("wait_s should be a number of seconds")
        specs = [
            *(Spec(each.name, each.help, tool_arguments(each)) for each in TOOLS.values()),
            Spec(_BALANCES, ABOUT_BALANCES, arguments_of(_BALANCES, ())),
            Spec(_STATUS, _ABOUT_STATUS, arguments_of(_STATUS, [_REFERENCE])),
        ]
        names = [spec.name for spec in specs]
        wanted = {*names} if only is None else {only} if isinstance(only, str) else {*only}
        if strays := wanted - {*names}:
            raise ConfigError(f"only: there is no tool {min(strays)!r}, but {', '.join(names)}")
        self.specs = {spec.name: spec for spec in specs if spec.name in wanted | {_STATUS}}
        self._desk = desk if isinstance(desk, BlockingDesk) else BlockingDesk(desk)
        self._framework = framework
        self._wait_s = wait_s
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._ahead: Recent[tuple[str, str], _Asked] = Recent(100)

    def answer(self, call: Call) -> str:
        work = self._work(call)
        try:
            return self._desk.perform(work)
        except RemitError as error:
            return _not_done(error)

    async def answer_async(self, call: Call) -> str:
        work = self._work(call)
        try:
            return await self._desk.perform_async(work)
        except RemitError as error:
            return _not_done(error)

    async def ask_ahead(self, call: Call) -> Waiting | None:
        """For a framework that can pause only before a tool runs. What the policy covers is paid here."""
        request, turn = TOOLS[call.tool], call.turn()

        async def work(desk: AnyDesk) -> Waiting | None:
            values, key = await self._keyed(desk, call, turn)
            asked = await self._ask(desk, request, values, key)
            if (waiting := _waiting(desk, call, asked.run)) is None:
                self._ahead.put((key, call.id), asked)
            return waiting

        try:
            return await self._desk.perform_async(work)
        except RemitError:  # The call itself meets it again, and tells the model.
            return None

    def _work(self, call: Call) -> Callable[[AnyDesk], Awaitable[str]]:
        if call.tool in TOOLS:
            return partial(self._request, call, call.turn())
        return partial(self._look, call)

    async def _look(self, call: Call, desk: AnyDesk) -> str:
        given = self.specs[call.tool].arguments.read(call.arguments).model_dump()
        if call.tool == _BALANCES:
            return await balances_for_model(desk)
        key = given[_REFERENCE.name].strip()
        if not key.startswith(f"{self._framework}:"):  # The owner's own payments are not the model's to see.
            raise ConfigError(f"no payment has the reference {printable(key, 100)}", code="not_found")
        try:
            return _words(await desk.resume(key, wait_s=0))
        except (ServiceUnavailable, StorageError) as error:
            return _UNKNOWN.format(printable(error.message, 500), key)

    async def _request(self, call: Call, turn: str, desk: AnyDesk) -> str:
        request = TOOLS[call.tool]
        values, key = await self._keyed(desk, call, turn)
        ahead = self._ahead.get((key, call.id))
        self._ahead.drop((key, call.id))
        try:
            run, earlier = ahead or await self._ask(desk, request, values, key)
            while call.person and (waiting := _waiting(desk, call, run)):
                is_new = earlier is None or earlier.request_id != run.request_id
                if (decision := call.person(waiting, is_new)) is None:
                    break
                if not _decides(decision, run, is_new):
                    continue
                if decision.approves and not waiting.can_approve:
                    break
                run = await self._decide(desk, request, run, decision)
        except (ServiceUnavailable, StorageError) as error:
            return _UNKNOWN.format(printable(error.message, 500), key)
        is_repeat = earlier is not None and earlier.status in ("pending", "confirmed")
        return _words(run, is_repeat) if request.pays else for_model(run)

    async def _keyed(self, desk: AnyDesk, call: Call, turn: str) -> tuple[dict[str, Any], str]:
        """A question that is asked again gets a fresh answer, so its key has the call's id too."""
        request = TOOLS[call.tool]
        given = respelt(request, desk.wallet).read(call.arguments)
        terms = {name: text for name, text in given if text is not None}

        def key_in(turn: str) -> str:
            return f"{self._framework}:{name_of(turn, call.tool, terms, '' if request.pays else call.id)}"

        resent = call.resent() if call.resent and request.pays else Resent((), "")
        for key in map(key_in, resent.turns):
            if key not in resent.results and _has_paused_and_stands(await desk.get(key)):
                return given.model_dump(), key
        return given.model_dump(), key_in(turn)

    async def _ask(self, desk: AnyDesk, request: RequestType, values: dict[str, Any], key: str) -> _Asked:
        """Twins in one reply go one after the other, so that the second is told that it is a repeat."""
        async with self._locks.setdefault(key, asyncio.Lock()):
            earlier, wait_s = await desk.get(key), wait_for(request, self._wait_s)
            # A crash or an outage is tried again. What was refused, denied or has lapsed stays so.
            reopen = earlier is not None and earlier.status == "failed"
            run = await ask_for(
                desk, request, values, key=key, requester=self._framework, wait_s=wait_s, reopen=reopen
            )
        return _Asked(run, earlier)

    async def _decide(self, desk: AnyDesk, request: RequestType, run: Run, decision: Decision) -> Run:
        assert run.request_id
        wait_s = wait_for(request, self._wait_s)
        try:
            if decision.approves:
                return await desk.approve(run.request_id, by=decision.by, wait_s=wait_s)
            if desk.grant:
                return await desk.cancel(run.key, by=decision.by)
            return await desk.deny(run.request_id, by=decision.by)
        except RemitError as error:
            if error.code not in ("already_decided", "not_found"):
                raise
            return await desk.resume(run.key, wait_s=wait_s)  # Someone else has decided it just now.


def _waiting(desk: AnyDesk, call: Call, run: Run) -> Waiting | None:
    if run.status != "waiting" or run.request_id is None:
        return None
    preview = (run.verdict and run.verdict.preview) or run.summary
    return Waiting(id=run.request_id, tool=call.tool, preview=preview, can_approve=desk.grant is None)


def _has_paused_and_stands(run: Run | None) -> bool:
    return bool(run and run.status in (*_OPEN, "confirmed") and (run.request_id or run.approved_by))


def _decides(decision: Decision, run: Run, is_new: bool) -> bool:
    """A plain answer can only mean a payment's first request. A later one may not have been shown."""
    if decision.id is not None:
        return decision.id == run.request_id
    requests = sum(step.kind == "waiting" for step in run.timeline)
    return not is_new and requests == 1 and len(run.timeline) < MAX_TIMELINE_LINES


def _words(run: Run, is_repeat: bool = False) -> str:
    """Remit's own words come first, since a seller's answer ends `for_model`."""
    notes = [_REPEAT] * is_repeat + [_ASK_LATER] * (run.status in _OPEN and run.body is None)
    if run.body is not None:
        return " ".join([f"Reference: {run.key}.", *notes, for_model(run)])
    return " ".join([for_model(run), *notes, f"Reference: {run.key}"])


def _not_done(error: RemitError) -> str:
    return f"Not done ({error.code}): {printable(error.message, 1000)}"
