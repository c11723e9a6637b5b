"""The wallet's requests and its balances as the tools of a chat agent."""

import math
from typing import TYPE_CHECKING

from remit.actions.arguments import Arguments, arguments_for
from remit.actions.errand import Confirm
from remit.actions.lists import PLAN, SEND_BATCH
from remit.actions.requests import ASK, BRIDGE, DO, PAY, RequestType
from remit.actions.runs import OnUpdate
from remit.actions.tools import (
    ABOUT_BALANCES,
    TOOLS,
    ask_for,
    balances_for_model,
    for_model,
    respelt,
    wait_for,
)
from remit.chat import ActionFailed, ActionUnderWay, ActionWaiting, Context, Happened, Swarm
from remit.journal import Entry

if TYPE_CHECKING:
    from remit.actions.remote import AnyDesk

_PATIENCE_S = 3600
"""A person may be reading the preview."""
_KEY = "chat:"
_UNDER_WAY = ("running", "approved", "pending")
_FUNDS_MOVED = ("confirmed", "stopped", "refund_due")
"""These are no failures to the journal, which would let a failure run again under a new key."""


def add_wallet_actions(
    swarm: Swarm,
    desk: "AnyDesk",
    *,
    agent: str,
    confirm: Confirm | None = None,
    wait_s: float = 30,
    pay: bool | None = None,
    bridge: bool | None = None,
    plans: bool = False,
    batches: bool = False,
    on_update: OnUpdate | None = None,
) -> None:
    """Give a chat agent `swap`, `send`, `ask` and `balances`. All of its clients spend from this wallet.

    The model only states what it wants. The policy, or a person through `confirm` or `Desk.approve`, decides.
    A payment that waits is in the wallet's inbox like any other, and not in the swarm's.
    `pay` adds the tool of that name. By default it does so if the policy lists `hosts`.
    So does `bridge`, by default if the policy has a `max_bridge_fee`.
    `plans` adds `do` and `plan`, and `batches` adds `send_batch`. A step of `plan` needs its own tool.
    """

    def add_payment(request: RequestType) -> None:
        async def execute(given: Arguments, ctx: Context) -> str:
            values = given.model_dump()
            for verb in (step["do"] for step in values.get("steps", ())):
                if not is_offered.get(verb, True):
                    raise ActionFailed(f"A plan cannot `{verb}` here. Nothing was signed.")
            run = await ask_for(
                desk,
                request,
                values,
                key=_KEY + ctx.idempotency_key,
                requester=f"chat ({ctx.client_id})",
                confirm=confirm,
                wait_s=wait_for(request, wait_s),
                on_update=on_update,
                reopen=False,  # Asking how it stands must not bring back what has ended.
            )
            told = for_model(run)
            if run.body is not None or run.status in _FUNDS_MOVED:
                return told
            if run.status == "waiting" and not (run.progress and run.progress.has_moved_funds):
                raise ActionWaiting(told)
            if run.status in ("waiting", *_UNDER_WAY):
                raise ActionUnderWay(told)
            raise ActionFailed(told)

        swarm.add_commit_action(
            request.name,
            agent=agent,
            description=request.help,
            params=respelt(request, desk.wallet),
            execute_action=execute,
            success_message="Tell the user where it stands, as the tool reported it.",
            failure_message="Tell the user why it is not done, as the tool reported it.",
            idempotent_for_s=math.inf,  # The wallet signs once for each key, however often this runs.
            timeout_s=_PATIENCE_S,
            is_ready=is_ready,
            withdraw=withdraw,
        )

    async def is_ready(entry: Entry) -> bool:
        run = await desk.get(_KEY + entry.id)
        if run and run.status in ("approved", "pending"):  # Whoever approved it may not have stayed.
            run = await desk.resume(run.key, wait_s=0)
        return run is None or run.body is not None or run.status not in ("waiting", *_UNDER_WAY)

    async def withdraw(entry: Entry) -> bool | Happened:
        run = await desk.get(_KEY + entry.id)
        if run and run.status != "pending" and run.status in ("waiting", *_UNDER_WAY):
            run = await desk.cancel(run.key, by="an erasure", by_owner=False)
        return Happened() if run and run.status in _FUNDS_MOVED else not (run and run.status == "pending")

    async def ask(given: Arguments, ctx: Context) -> str:
        requester = f"chat ({ctx.client_id})"
        run = await desk.request(ASK.name, given.model_dump(), requester=requester, on_update=on_update)
        return for_model(run)

    async def balances(*_: object) -> str:
        return await balances_for_model(desk)

    policy = desk.wallet.policy
    is_offered = {
        PAY.name: bool(policy.hosts) if pay is None else pay,
        BRIDGE.name: policy.max_bridge_fee is not None if bridge is None else bridge,
        DO.name: plans,
        PLAN.name: plans,
        SEND_BATCH.name: batches,
    }
    for request in TOOLS.values():
        if request.pays and is_offered.get(request.name, True):
            add_payment(request)
    swarm.add_fetch_info(
        ASK.name, agent=agent, description=ASK.help, params=arguments_for(ASK.name), fetch_content=ask
    )
    swarm.add_fetch_info(
        "balances",
        agent=agent,
        description=ABOUT_BALANCES,
        fetch_content=balances,
    )
