"""Swap, send, ask and balances as the tools of a chat agent."""

import json
import math
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from remit.actions.desk import Confirm, Desk, OnUpdate
from remit.actions.holdings import holdings
from remit.actions.typed import ask_intent, send_intent, swap_intent
from remit.chat import ActionFailed, Context, Swarm
from remit.protocol import ChainIntent, RemitError, TransferIntent, format_amount

_PATIENCE_S = 3600
"""A person may be reading the preview."""

Amount = Annotated[str, Field(description='Whole tokens as a decimal string, like "2.5".')]
Symbol = Annotated[str, Field(description="A token's symbol, as `balances` lists it.")]
ChainName = Annotated[str | None, Field(description="A chain's name. Needed only where several fit.")]
Slippage = Annotated[str | None, Field(description='In percent: "0.5" is half a percent.')]
MinOut = Annotated[str | None, Field(description="The least that must arrive, in whole tokens.")]


class _Params(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class SwapParams(_Params):
    amount: Amount
    sell: Symbol
    buy: Symbol
    chain: ChainName = None
    slippage: Slippage = None
    min_out: MinOut = None


class SendParams(_Params):
    amount: Amount
    token: Symbol
    to: Annotated[str, Field(description="The recipient's address.")]
    chain: ChainName = None


class AskParams(_Params):
    question: str


def add_wallet_actions(
    swarm: Swarm,
    desk: Desk,
    *,
    agent: str,
    confirm: Confirm | None = None,
    wait_s: float = 30,
    on_update: OnUpdate | None = None,
) -> None:
    """Give a chat agent `swap`, `send`, `ask` and `balances`. All of its clients spend from this wallet.

    The model only states what it wants. The policy, or a person through `confirm` or `Desk.approve`, decides.
    """

    def add_payment(
        name: str, description: str, params: type[_Params], make: Callable[..., ChainIntent]
    ) -> None:
        def respell(given: _Params) -> _Params:
            """A model that asks for "50 usdc" and then "50.0 USDC" has asked for one payment."""
            intent = make(desk.wallet, **given.model_dump())
            chain, fields = desk.wallet.account(intent.user.chain).chain, given.model_dump()
            same: dict[str, str] = {
                name: chain.token(fields[name]).symbol for name in ("sell", "buy", "token") if name in fields
            }
            same["amount"] = format_amount(
                intent.data.amount, chain.token(same.get("sell") or same["token"]).decimals
            )
            if isinstance(intent, TransferIntent):
                same["to"] = intent.data.to.lower() if intent.data.to.startswith("0x") else intent.data.to
            return given.model_copy(update=same | {"chain": chain.name})

        async def execute(given: _Params, ctx: Context) -> str:
            intent, key = make(desk.wallet, **given.model_dump()), f"chat:{ctx.idempotency_key}"
            run = await desk.run(intent, key=key, confirm=confirm, wait_s=wait_s, on_update=on_update)
            if run.status in ("pending", "waiting"):
                # Neither done nor failed. The journal holds the action, and asks again with each message.
                raise RemitError(run.outcome, code="outcome_unknown")
            if run.status != "confirmed":
                raise ActionFailed(run.outcome)
            return run.outcome

        respelling: dict[str, Any] = {"respell": model_validator(mode="after")(respell)}
        swarm.add_commit_action(
            name,
            agent=agent,
            description=description,
            params=create_model(name, __base__=params, __validators__=respelling),
            execute_action=execute,
            success_message="Tell the user where it stands, as the tool reported it.",
            failure_message="Tell the user why it is not done, as the tool reported it.",
            idempotent_for_s=math.inf,  # The wallet signs once for each key, however often this runs.
            timeout_s=_PATIENCE_S,
        )

    async def ask(given: AskParams, _: Context) -> str:
        run = await desk.run(ask_intent(desk.wallet, given.question), on_update=on_update)
        return (
            run.outcome
            if run.answer is None
            else f"An outside agent answers: {json.dumps(run.answer, ensure_ascii=False)}"
        )

    async def balances(*_: object) -> str:
        return json.dumps([each.to_dict() for each in await holdings(desk.wallet)])

    add_payment("swap", "Swap one token for another at the best quote.", SwapParams, swap_intent)
    add_payment("send", "Send a token to an address.", SendParams, send_intent)
    swarm.add_fetch_info(
        "ask",
        agent=agent,
        description="Put a question to outside agents.",
        params=AskParams,
        fetch_content=ask,
    )
    swarm.add_fetch_info(
        "balances",
        agent=agent,
        description="What the wallet holds, and may still spend today.",
        fetch_content=balances,
    )
