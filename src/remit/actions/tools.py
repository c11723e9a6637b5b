"""What the wallet's tools for a model share, in the swarm and in other frameworks."""

import json
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from remit.actions.arguments import Arguments, arguments_of
from remit.actions.requests import MEMO, PAY, RequestType
from remit.actions.runs import Run
from remit.protocol import BridgeIntent, format_amount
from remit.wallet.directory import Directory
from remit.wallet.kinds import kind_of

if TYPE_CHECKING:
    from remit.actions.remote import AnyDesk

ABOUT_BALANCES = "What the wallet holds, and may still spend today."

_MAX_BODY_CHARS = 8000
_ALWAYS_WRITTEN = ("chain", "slippage", "min_out")
"""The journal knows a call by its parameters, and has always stored these, even when they were empty."""


def wait_for(request: RequestType, wait_s: float) -> float:
    """How long a tool waits for the chain. A seller's content is there long before that."""
    return 0 if request is PAY else wait_s


def for_model(run: Run) -> str:
    """How a run stands, in words. An outsider's text comes last, quoted and attributed."""
    if run.answer is not None:
        return f"An outside agent answers: {json.dumps(run.answer, ensure_ascii=False)}"
    if run.body is None:
        return run.outcome
    body = json.dumps(run.body[:_MAX_BODY_CHARS], ensure_ascii=False)
    cut = ", cut short" if len(run.body) > _MAX_BODY_CHARS else ""
    return f"{run.outcome} An outside seller answers{cut}: {body}"


async def balances_for_model(desk: "AnyDesk") -> str:
    return json.dumps([each.to_dict() for each in await desk.holdings()])


def respelt(request: RequestType, wallet: Directory) -> type[Arguments]:
    """Parameters in which one payment has one spelling: "50 usdc" and "50.0 USDC" are the same call."""

    class Respelt(Arguments):
        @model_validator(mode="after")
        def _respell(self) -> Self:
            given = self.model_dump()
            intent = request.intent(wallet, given)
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
            for name, text in super().__iter__():
                if name != MEMO.name and (text is not None or name in _ALWAYS_WRITTEN):
                    yield name, text

    return arguments_of(request.name, request.fields, Respelt)
