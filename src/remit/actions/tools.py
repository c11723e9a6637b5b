"""What the wallet's tools for a model share, in the swarm and in other frameworks."""

import json
from collections.abc import Generator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, Unpack

from pydantic import model_validator

from remit.actions.arguments import Arguments, arguments_of
from remit.actions.lists import PLAN, SEND_BATCH, ListRequest
from remit.actions.requests import MEMO, PAY, REQUESTS, RequestType
from remit.actions.runs import Run, RunPart
from remit.protocol import BridgeIntent, Intent, ProtocolError, format_amount
from remit.protocol.amounts import plain_amount
from remit.protocol.formats import printable
from remit.wallet.directory import Directory
from remit.wallet.kinds import kind_of
from remit.wallet.kinds.batch import rows_of

if TYPE_CHECKING:
    from remit.actions.desk import RunOptions
    from remit.actions.granted import GrantDesk
    from remit.actions.remote import AnyDesk

TOOLS: Mapping[str, RequestType] = {**REQUESTS, PLAN.name: PLAN, SEND_BATCH.name: SEND_BATCH}
"""What a model may ask for."""
ABOUT_BALANCES = "What the wallet holds, and may still spend today."

_MAX_BODY_CHARS = 8000
_MAX_PARTS = 20
_PARTLY_DONE = "Part of this was carried out. Do not ask for the whole again, or that part is paid twice."
_ALWAYS_WRITTEN = ("chain", "slippage", "min_out")
"""The journal knows a call by its parameters, and has always stored these, even when they were empty."""


def tool_arguments(request: RequestType, base: type[Arguments] = Arguments) -> type[Arguments]:
    if isinstance(request, ListRequest):
        return request.arguments(base)
    return arguments_of(request.name, request.fields, base)


async def ask_for(
    desk: "AnyDesk | GrantDesk", request: RequestType, values: dict[str, Any], **options: "Unpack[RunOptions]"
) -> Run:
    if isinstance(request, ListRequest):
        return await desk.run(request.intent(desk.wallet, values), memo=values.get("memo"), **options)
    return await desk.request(request.name, values, **options)


def wait_for(request: RequestType, wait_s: float) -> float:
    """How long a tool waits for the chain. A seller's content is there long before that."""
    return 0 if request is PAY else wait_s


def for_model(run: Run) -> str:
    """How a run stands, in words. An outsider's text comes last, quoted and attributed."""
    if run.answer is not None:
        return f"An outside agent answers: {json.dumps(run.answer, ensure_ascii=False)}"
    if run.progress:
        shown, left_out = parts_for_model(run)
        lines = [f"{run.outcome} {_PARTLY_DONE}" if run.status == "stopped" else run.outcome]
        lines += [f"{part.number}. {part.summary}: {standing_of(part)}" for part in shown]
        return "\n".join([*lines, f"{left_out:,} more rows are not shown."] if left_out else lines)
    if run.body is None:
        return run.outcome
    body = json.dumps(run.body[:_MAX_BODY_CHARS], ensure_ascii=False)
    cut = ", cut short" if len(run.body) > _MAX_BODY_CHARS else ""
    return f"{run.outcome} An outside seller answers{cut}: {body}"


def parts_for_model(run: Run) -> tuple[list[RunPart], int]:
    """The parts to show, and how many are left out. Of a long batch, those that are not paid go first."""
    telling = sorted(run.steps, key=lambda part: (part.problem is None, part.status == "confirmed"))
    return sorted(telling[:_MAX_PARTS], key=lambda part: part.number), len(telling[_MAX_PARTS:])


def standing_of(part: RunPart) -> str:
    why = f" ({printable(part.problem.message, 200)})" if part.problem else ""
    return f"{part.status}{why}{', and no longer listed' if part.is_gone else ''}"


async def balances_for_model(desk: "AnyDesk") -> str:
    return json.dumps([each.to_dict() for each in await desk.holdings()])


def respelt(request: RequestType, wallet: Directory) -> type[Arguments]:
    """Parameters in which one payment has one spelling: "50 usdc" and "50.0 USDC" are the same call."""

    class Respelt(Arguments):
        @model_validator(mode="after")
        def _respell(self) -> Self:
            given = self.model_dump()
            intent = request.intent(wallet, given)
            if request is PLAN:
                steps = [step.model_copy(update=_respelt_step(dict(step))) for step in vars(self)["steps"]]
                return self.model_copy(update={"steps": steps})
            if request is PAY:
                return self.model_copy(
                    update={name: intent.data[name] for name in ("url", "max", "token", "method")}
                )
            if not (request.pays and (kind := kind_of(intent)) and intent.user):
                return self
            account = wallet.account(intent.user.chain)
            if isinstance(intent, BridgeIntent):
                sent, to = (
                    account.chain.token(intent.data.token),
                    wallet.account(intent.data.destination_chain),
                )
                ends = {"from": account.chain.name, "to": to.chain.name, "token": sent.symbol}
                return self.model_copy(
                    update=ends | {"amount": format_amount(intent.data.amount, sent.decimals)}
                )
            order = kind.order(intent, None, account.chain, account.address)
            same = {
                "chain": account.chain.name,
                "amount": format_amount(order.amount, order.token_in.decimals),
                "sell": order.token_in.symbol,
                "token": order.token_in.symbol,
                "buy": order.token_out.symbol,
                "to": order.recipient.lower() if order.recipient.startswith("0x") else order.recipient,
            }
            return self.model_copy(update={name: text for name, text in same.items() if name in given})

        def __iter__(self) -> Generator[tuple[str, Any], None, None]:
            """What the journal compares. Another memo does not make another payment."""
            if request is SEND_BATCH:
                yield "rows", _respelt_rows(wallet, request.intent(wallet, self.model_dump()))
                return
            for name, text in super().__iter__():
                if name == "steps":
                    text = [step.model_dump(exclude_none=True) for step in text]
                if name != MEMO.name and (text is not None or name in _ALWAYS_WRITTEN):
                    yield name, text

    return tool_arguments(request, Respelt)


def _respelt_step(step: dict[str, str | None]) -> dict[str, str]:
    same = {}
    for name, text in ((name, text.strip()) for name, text in step.items() if text):
        if name in ("sell", "buy", "token"):
            same[name] = text.upper()
        elif name in ("do", "share") or (name == "to" and text.startswith("0x")):
            same[name] = text.lower()
        elif name in ("amount", "max"):
            with suppress(ProtocolError):
                same[name] = plain_amount(text)
    return same


def _respelt_rows(wallet: Directory, intent: Intent) -> list[dict[str, str]]:
    """Whom a batch pays how much, whatever the order of its rows and their memos."""
    rows = []
    for row in sorted(rows_of(intent), key=lambda row: row.name):
        chain = wallet.account(row.chain).chain
        token, to = chain.token(row.token), row.to.lower() if row.to.startswith("0x") else row.to
        paid = {"to": to, "amount": format_amount(row.amount, token.decimals), "token": token.symbol}
        rows.append(paid | {"chain": chain.name} | ({"id": row.id} if row.id else {}))
    return rows
