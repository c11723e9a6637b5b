"""The shop's side: its orders, its bank, its knowledge base, and the swarm that is given them."""

import asyncio
import json
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel, Field

from remit import ChatAgent, Swarm, ToolCall
from remit.chat import Context, Happened, Message, Model, Notice, Reply, Rewrite, ToolSpec

APPROVAL_ABOVE = Decimal(50)
MAX_OFFENCES = 3
CARD_NUMBER = re.compile(r"\b\d(?:[ -]?\d){12,18}\b")
INSULT = re.compile(r"\b(idiot|moron)s?\b", re.IGNORECASE)


class Order(BaseModel):
    order_id: str


class Refund(Order):
    amount: Decimal = Field(gt=0, decimal_places=2)


class Question(BaseModel):
    query: str


class Case(BaseModel):
    """What the assistant keeps for each customer."""

    refunded: dict[str, Decimal] = {}
    offences: int = 0


class Bank:
    """Stands for a slow payment provider on a bad day: it makes the refund, and then its reply is lost."""

    def __init__(self) -> None:
        self.refunds: list[tuple[str, Decimal]] = []

    async def refund(self, amount: Decimal, reference: str) -> str:
        self.refunds.append((reference, amount))
        await self.dawdle()
        raise TimeoutError("the bank's reply was lost")

    async def dawdle(self) -> None:
        await asyncio.sleep(3)  # Time enough to close the tab.

    async def find(self, reference: str) -> Decimal | None:
        return dict(self.refunds).get(reference)


def load_orders(client_id: str) -> dict[str, dict[str, str]]:
    """Here every customer has bought the same. The model is never believed about whose an order is."""
    return {"A-1": {"item": "espresso machine", "paid": "249.00"}, "A-2": {"item": "mug", "paid": "12.00"}}


def search_help(params: Question, ctx: Context) -> str:
    """Full-text search in knowledge.md. A vector store would go behind the same function."""
    articles = Path(__file__).with_name("knowledge.md").read_text(encoding="utf-8").split("## ")[1:]
    words = " OR ".join(f'"{word}"' for word in re.findall(r"\w{4,}", params.query)) or '""'
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE help USING fts5(title, body, tokenize = porter)")
        index.executemany("INSERT INTO help VALUES (?, ?)", [each.split("\n", 1) for each in articles])
        best = index.execute("SELECT body FROM help(?) ORDER BY rank LIMIT 1", (words,)).fetchone()
    return best[0].strip() if best else "The help pages say nothing about that."


def build(model: Model, bank: Bank, store: Path) -> Swarm:
    async def screen(text: str, ctx: Context) -> str | Rewrite:
        if not INSULT.search(text):
            return Rewrite(CARD_NUMBER.sub("[card number]", text))
        ctx.state.offences += 1
        if ctx.state.offences >= MAX_OFFENCES:
            await swarm.ban(ctx.client_id, by="the guard", reason="Insults.", for_s=24 * 3600)
        return "Please keep it polite."

    def validate(params: Refund, ctx: Context) -> str | None:
        if (order := ctx.deps.get(params.order_id)) is None:
            return "This customer has no such order."
        return "That is more than was paid." if params.amount > Decimal(order["paid"]) else None

    def needs_approval(params: Refund, ctx: Context) -> str | bool:
        return params.amount > APPROVAL_ABOVE and f"Refund {params.amount} for order {params.order_id}"

    async def refund(params: Refund, ctx: Context) -> str:
        ctx.state.refunded[params.order_id] = params.amount  # Kept only if the refund is.
        return await bank.refund(params.amount, reference=ctx.idempotency_key)

    async def reconcile(params: Refund, ctx: Context) -> Happened | bool:
        if (amount := await bank.find(ctx.idempotency_key)) is None:
            return False
        ctx.state.refunded[params.order_id] = amount
        return Happened(f"Refunded {amount}.")

    def tell_staff(notice: Notice) -> None:
        print(f"{type(notice).__name__}: {notice.client_id}", flush=True)  # Or post to your team's chat.

    prompt = "Answer from the help pages. For a refund, look the order up, then refund what was paid."
    agent = ChatAgent("assistant", model=model, prompt=prompt, may_ask_operator=True)
    swarm = Swarm([agent], store=store, state=Case, deps=load_orders, guard=screen, on_notice=tell_staff)
    swarm.add_fetch_info(
        "search_help",
        agent="assistant",
        description="Search the help pages.",
        params=Question,
        fetch_content=search_help,
    )
    swarm.add_fetch_info(
        "look_up_order",
        agent="assistant",
        description="Find an order.",
        params=Order,
        fetch_content=lambda params, ctx: ctx.deps.get(params.order_id, "There is no such order."),
    )
    swarm.add_commit_action(
        "refund",
        agent="assistant",
        description="Refund an order.",
        params=Refund,
        validate_params=validate,
        needs_approval=needs_approval,
        execute_action=refund,
        reconcile=reconcile,
        key=lambda params, ctx: f"{ctx.client_id} {params.order_id}",
    )
    return swarm


def scripted(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str | ToolCall | Reply:
    """Not a language model: a fixed script, which goes by a few words."""
    last = messages[-1]
    if last.role == "tool":
        if last.content.startswith("{"):
            order = {**messages[-2].tool_calls[0].arguments, "amount": json.loads(last.content)["paid"]}
            return Reply(text="I am asking for your refund.", tool_calls=[ToolCall("refund", order)])
        return "A colleague will review your refund." if "approval" in last.content else last.content
    if "person" in last.content:
        call = ToolCall("ask_for_operator", {"reason": last.content})
        return Reply(text="I am fetching a colleague.", tool_calls=[call])
    if order_id := re.search(r"A-\d+", last.content):
        return ToolCall("look_up_order", {"order_id": order_id[0]})
    return ToolCall("search_help", {"query": last.content})
