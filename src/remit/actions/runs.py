"""The story of one request, from intent to receipt, as people and front ends see it."""

from typing import Any, Literal

from remit.protocol import Intent, Quote, SwapIntent
from remit.storage import Schema, Tx
from remit.wallet import Receipt, Verdict
from remit.wallet.plans import Record

Status = Literal[
    "running", "waiting", "answered", "refused", "failed",
    "pending", "confirmed", "reverted", "expired", "cancelled", "replaced",
]  # fmt: skip
"""`waiting` is for a person. The last six are the receipt's own; before them, nothing was signed."""

SCHEMA = Schema("runs", ["CREATE TABLE runs (seq SERIAL_KEY, key TEXT NOT NULL UNIQUE, run TEXT NOT NULL)"])


class Problem(Record):
    code: str
    message: str


class Bid(Record):
    """One agent's quote, and what came of it. `agent_name` is the agent's own choice, and proves nothing."""

    agent_id: str
    agent_name: str
    quote: Quote
    fee: str
    output: str | None = None
    """What a swap would yield, in words: "0.02 WETH"."""
    state: Literal["quoted", "accepted", "delivered", "failed", "refused"] = "quoted"
    problem: Problem | None = None


class Step(Record):
    """One line of the timeline. It may quote an agent, so show it as text."""

    at: float
    kind: str
    text: str


class Run(Record):
    key: str
    kind: Literal["ask", "swap", "send", "task"]
    summary: str
    created_at: float
    status: Status = "running"
    intent: dict[str, Any]
    bids: tuple[Bid, ...] = ()
    response: dict[str, Any] | None = None
    verdict: Verdict | None = None
    request_id: str | None = None
    """What to approve or deny, while the run is `waiting`."""
    receipt: Receipt | None = None
    problem: Problem | None = None
    timeline: tuple[Step, ...] = ()

    @property
    def answer(self) -> str | None:
        """The winning agent's text. It is untrusted."""
        return self.response.get("content") if self.response and self.status == "answered" else None

    @property
    def outcome(self) -> str:
        """Where it stands, in a sentence."""
        if self.receipt:
            return outcome_of(self.receipt)
        if self.status == "waiting":
            return f"Waiting for the owner to approve request {self.request_id}. Nothing has been signed."
        if self.problem:
            unsigned = " Nothing was signed." if self.kind in ("swap", "send") else ""
            return f"{self.status.capitalize()}: {self.problem.message.rstrip('.')}.{unsigned}"
        return f"{self.status.capitalize()}."

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "quotes": [bid.quote.to_dict() for bid in self.bids],
            "verdict": self.verdict and self.verdict.to_dict(),
            "receipt": self.receipt and self.receipt.to_dict(),
            "outcome": self.outcome,
        }


def outcome_of(receipt: Receipt) -> str:
    order = receipt.order
    if receipt.status != "confirmed":
        return f"{receipt.status.capitalize()}: {receipt.detail or 'waiting for the chain'}."
    sent = order.token_in.show(order.amount)
    if order.kind == "transfer":
        return f"Confirmed: sent {sent} to {order.recipient}."
    if receipt.received is None:
        return f"Confirmed: swapped {sent} for at least {order.token_out.show(receipt.plan.least_out)}."
    return f"Confirmed: swapped {sent} for {order.token_out.show(receipt.received)}."


def same_request(first: Intent, second: Intent) -> bool:
    """Whether two intents ask for the same thing. A swap may be retried with other price bounds."""

    def essence(intent: Intent) -> dict[str, Any]:
        bounds = {"slippage", "min_amount_out"} if isinstance(intent, SwapIntent) else set()
        return intent.model_dump(exclude={"id": True, "metadata": True, "data": bounds})

    return essence(first) == essence(second)


def load(tx: Tx, key: str) -> Run | None:
    row = tx.one("SELECT run FROM runs WHERE key = ?", key)
    return Run.model_validate_json(row[0]) if row else None


def latest(tx: Tx, limit: int, offset: int) -> list[Run]:
    rows = tx.all("SELECT run FROM runs ORDER BY seq DESC LIMIT ? OFFSET ?", limit, offset)
    return [Run.model_validate_json(body) for (body,) in rows]


def store(tx: Tx, run: Run) -> None:
    sql = "INSERT INTO runs (key, run) VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET run = excluded.run"
    tx.run(sql, run.key, run.model_dump_json())
