"""Swap, send, pay, ask and balances as the tools of a chat agent."""

import json
import math
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from remit.actions.arguments import Arguments, arguments_for, arguments_of
from remit.actions.errand import Confirm
from remit.actions.requests import ASK, BRIDGE, MEMO, PAY, REQUESTS, RequestType
from remit.actions.runs import OnUpdate
from remit.chat import ActionFailed, ActionUnderWay, ActionWaiting, Context, Swarm
from remit.protocol import BridgeIntent, format_amount
from remit.wallet.directory import Directory
from remit.wallet.kinds import kind_of

if TYPE_CHECKING:
    from remit.actions.remote import AnyDesk

_PATIENCE_S = 3600
"""A person may be reading the preview."""
_MAX_BODY_CHARS = 8000
_ALWAYS_WRITTEN = ("chain", "slippage", "min_out")
"""The journal knows a call by its parameters, and has always stored these, even when they were empty."""


def add_wallet_actions(
    swarm: Swarm,
    desk: "AnyDesk",
    *,
    agent: str,
    confirm: Confirm | None = None,
    wait_s: float = 30,
    pay: bool | None = None,
    bridge: bool | None = None,
    on_update: OnUpdate | None = None,
) -> None:
    """Give a chat agent `swap`, `send`, `ask` and `balances`. All of its clients spend from this wallet.

    The model only states what it wants. The policy, or a person through `confirm` or `Desk.approve`, decides.
    A payment that waits is in the wallet's inbox like any other, and not in the swarm's.
    `pay` adds the tool of that name. By default it does so if the policy lists `hosts`.
    So does `bridge`, by default if the policy has a `max_bridge_fee`.
    """

    def add_payment(request: RequestType) -> None:
        async def execute(given: Arguments, ctx: Context) -> str:
            run = await desk.request(
                request.name,
                given.model_dump(),
                key=f"chat:{ctx.idempotency_key}",
                requester=f"chat ({ctx.client_id})",
                confirm=confirm,
                wait_s=0 if request is PAY else wait_s,
                on_update=on_update,
                reopen=False,  # Asking how it stands must not bring back what has ended.
            )
            if run.body is not None:
                body = json.dumps(run.body[:_MAX_BODY_CHARS], ensure_ascii=False)
                cut = ", cut short" if len(run.body) > _MAX_BODY_CHARS else ""
                return f"{run.outcome} An outside seller answers{cut}: {body}"
            if run.status == "waiting":
                raise ActionWaiting(run.outcome)
            if run.status in ("running", "approved", "pending"):
                raise ActionUnderWay(run.outcome)
            if run.status != "confirmed":
                raise ActionFailed(run.outcome)
            return run.outcome

        swarm.add_commit_action(
            request.name,
            agent=agent,
            description=request.help,
            params=_parameters(request, desk.wallet),
            execute_action=execute,
            success_message="Tell the user where it stands, as the tool reported it.",
            failure_message="Tell the user why it is not done, as the tool reported it.",
            idempotent_for_s=math.inf,  # The wallet signs once for each key, however often this runs.
            timeout_s=_PATIENCE_S,
        )

    async def ask(given: Arguments, ctx: Context) -> str:
        requester = f"chat ({ctx.client_id})"
        run = await desk.request(ASK.name, given.model_dump(), requester=requester, on_update=on_update)
        if run.answer is None:
            return run.outcome
        return f"An outside agent answers: {json.dumps(run.answer, ensure_ascii=False)}"

    async def balances(*_: object) -> str:
        return json.dumps([each.to_dict() for each in await desk.holdings()])

    policy = desk.wallet.policy
    is_offered = {
        PAY.name: bool(policy.hosts) if pay is None else pay,
        BRIDGE.name: policy.max_bridge_fee is not None if bridge is None else bridge,
    }
    for request in REQUESTS.values():
        if request.pays and is_offered.get(request.name, True):
            add_payment(request)
    swarm.add_fetch_info(
        ASK.name, agent=agent, description=ASK.help, params=arguments_for(ASK.name), fetch_content=ask
    )
    swarm.add_fetch_info(
        "balances",
        agent=agent,
        description="What the wallet holds, and may still spend today.",
        fetch_content=balances,
    )


def _parameters(request: RequestType, wallet: Directory) -> type[Arguments]:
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
            kind = kind_of(intent)
            assert kind and intent.user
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
