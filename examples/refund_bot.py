"""A support bot that issues refunds: triage, handoff, lookup, and a refund that a person approves.

python examples/refund_bot.py                  a scripted model; needs no key or network
python examples/refund_bot.py --model NAME     a real one, with OPENAI_API_KEY or --base-url
"""

import argparse
import asyncio
import json
import re
import tempfile
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel, Field

from remit import ChatAgent, FunctionModel, Journal, Swarm, ToolCall
from remit.chat import Context, Happened, Message, Model, OpenAIModel, ToolSpec, Turn

APPROVAL_ABOVE = Decimal(50)
ORDERS = {"A-1001": {"customer": "customer-7", "item": "espresso machine", "paid": "249.00"}}


class Order(BaseModel):
    order_id: str


class Refund(Order):
    amount: Decimal = Field(gt=0, decimal_places=2)


class Bank:
    """Stands for a payment provider on a bad day: it makes the refund, and then its reply is lost."""

    def __init__(self) -> None:
        self.refunds: list[tuple[str, Decimal]] = []

    async def refund(self, amount: Decimal, reference: str) -> str:
        self.refunds.append((reference, amount))
        raise TimeoutError("the bank's reply was lost")

    async def find(self, reference: str) -> Decimal | None:
        return dict(self.refunds).get(reference)


def build(model: Model, bank: Bank, store: Path) -> Swarm:
    triage = ChatAgent(
        "triage", model=model, prompt="Pass the customer to the right team.", handoffs=["refunds"]
    )
    refunds = ChatAgent(
        "refunds",
        model=model,
        description="Handles refunds.",
        prompt="Look the order up, then refund what was paid.",
    )
    swarm = Swarm([triage, refunds], store=store)

    def look_up(params: Order, ctx: Context) -> dict[str, str] | None:
        order = ORDERS.get(params.order_id)
        # Who the customer is comes from the app, in `deps`. The model is never believed about that.
        return order if order and order["customer"] == ctx.deps else None

    def validate(params: Refund, ctx: Context) -> str | None:
        if (order := look_up(params, ctx)) is None:
            return "This customer has no such order."
        return "That is more than was paid." if params.amount > Decimal(order["paid"]) else None

    def needs_approval(params: Refund, ctx: Context) -> str | bool:
        return params.amount > APPROVAL_ABOVE and f"Refund {params.amount} for order {params.order_id}"

    async def refund(params: Refund, ctx: Context) -> str:
        return await bank.refund(params.amount, reference=ctx.idempotency_key)

    async def reconcile(params: Refund, ctx: Context) -> Happened | bool:
        amount = await bank.find(ctx.idempotency_key)
        return False if amount is None else Happened(f"Refunded {amount}.")

    swarm.add_fetch_info(
        "look_up_order", agent="refunds", description="Find an order.", params=Order, fetch_content=look_up
    )
    swarm.add_commit_action(
        "refund",
        agent="refunds",
        description="Refund an order.",
        params=Refund,
        validate_params=validate,
        needs_approval=needs_approval,
        execute_action=refund,
        reconcile=reconcile,
        key=lambda params, ctx: params.order_id,
        success_message="Tell the customer that the refund is on its way.",
    )
    return swarm


def scripted(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str | ToolCall:
    """Not a language model: a fixed script, which tries a refund whenever the customer asks for one."""
    if any(tool.name == "transfer_to_refunds" for tool in tools):
        return ToolCall("transfer_to_refunds")
    order_id = re.findall(r"A-\d+", " ".join(m.content for m in messages if m.role == "user"))[-1]
    last = next(message for message in reversed(messages) if not message.follow_up)
    if last.role == "user" or last.content.startswith("Passed"):
        return ToolCall("look_up_order", {"order_id": order_id})
    if last.content.startswith("{"):
        return ToolCall("refund", {"order_id": order_id, "amount": json.loads(last.content)["paid"]})
    return "A colleague will review your refund." if "approval" in last.content else last.content


def show(turn: Turn | None) -> None:
    if turn:
        for action in turn.actions:
            print(f"    [{action.name}: {action.status}{', replayed' if action.replayed else ''}]")
        print(f"{turn.agent}: {turn.text or turn.error}")


async def main(model: Model, store: Path) -> None:
    bank = Bank()

    async def say(text: str) -> None:
        print(f"customer: {text}")
        show(await swarm.session("chat-1", deps="customer-7").complete(text))

    async with build(model, bank, store) as swarm:
        await say("My espresso machine leaks. Please refund order A-1001.")

    print("\n(The bot is stopped. A reviewer opens its store.)")
    async with Journal(store) as journal:
        for entry in await journal.pending():
            print(f"reviewer approves: {entry.summary}")
            await journal.approve(entry.id, by="reviewer")

    print("\n(The bot starts again.)")
    async with build(model, bank, store) as swarm:
        show(await swarm.session("chat-1", deps="customer-7").resume())
        await say("I see nothing in my account yet. Refund A-1001 again!")

    print(f"\nRefunds at the bank: {len(bank.refunds)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    options = parser.parse_args()
    chosen = (
        OpenAIModel(options.model, base_url=options.base_url) if options.model else FunctionModel(scripted)
    )
    print(f"(Model: {options.model or 'scripted'}.)")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(chosen, Path(folder, "support.db")))
