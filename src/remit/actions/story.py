"""Writes a Run as things happen to it."""

import time
from collections.abc import Callable, Sequence

from remit.actions.runs import Bid, Problem, Run, Step, outcome_of
from remit.chains.config import Chain
from remit.protocol import Intent, Quote, RemitError, SwapIntent, TextIntent, TransferIntent
from remit.protocol.formats import printable
from remit.protocol.wire import load_json
from remit.sdk import Event
from remit.wallet import Receipt, Refused, Verdict

MAX_STEPS = 200
_EVENTS = {
    "accepted": "Accepted the quote of {name}",
    "delivered": "{name} responded",
    "failed": "{name} failed: {why}",
    "refused": "Refused the response of {name}: {why}",
}


def begin(key: str, intent: Intent, chains: Sequence[Chain]) -> Run:
    kind, summary = "task", f"Task for {', '.join(intent.capabilities)}"
    if isinstance(intent, TextIntent):
        kind, summary = "ask", printable(intent.data.raw_intent, 200)
    elif isinstance(intent, SwapIntent):
        sold = _show(chains, intent, intent.data.amount, intent.data.input_token)
        bought = _show(chains, intent, 0, intent.data.output_token).split()[-1]
        kind, summary = "swap", f"Swap {sold} for {bought}"
    elif isinstance(intent, TransferIntent):
        sent = _show(chains, intent, intent.data.amount, intent.data.token)
        kind, summary = "send", f"Send {sent} to {printable(intent.data.to, 100)}"
    return Run(
        key=key, kind=kind, summary=summary, created_at=time.time(), intent=load_json(intent.to_json())
    )


def _show(chains: Sequence[Chain], intent: SwapIntent | TransferIntent, units: int, token: str) -> str:
    chain = next((chain for chain in chains if chain.id == intent.user.chain), None)
    return chain.show(units, token) if chain else f"{units} base units of {printable(token, 100)}"


class Story:
    """`run` is always the latest version, and `on_update` sees each."""

    def __init__(self, run: Run, chains: Sequence[Chain], on_update: Callable[[Run], object] | None) -> None:
        self.run = run
        self._chains = chains
        self._on_update = on_update

    def tell(self, kind: str, text: str, **fields: object) -> None:
        timeline = (*self.run.timeline, Step(at=time.time(), kind=kind, text=text))
        self.run = self.run.changed(timeline=timeline[-MAX_STEPS:], **fields)
        if self._on_update:
            self._on_update(self.run)

    def auction(self, intent: Intent) -> None:
        fresh = {"bids": (), "response": None, "verdict": None, "problem": None, "request_id": None}
        self.tell("submitted", "Asking agents for quotes", status="running", intent=intent.to_dict(), **fresh)

    def event(self, event: Event) -> None:
        name = printable(event.agent_name or event.agent_id or "", 64)
        if event.kind == "quote" and event.agent_id and event.quote:
            self._quoted(event.agent_id, name, event.quote)
        elif event.kind in _EVENTS:
            why = printable(event.message or "")
            change = {
                "state": event.kind,
                "problem": Problem(code=event.code, message=why) if event.code else None,
            }
            bids = [bid.changed(**change) if bid.agent_id == event.agent_id else bid for bid in self.run.bids]
            self.tell(event.kind, _EVENTS[event.kind].format(name=name, why=why), bids=tuple(bids))

    def _quoted(self, agent_id: str, name: str, quote: Quote) -> None:
        intent, output = Intent.from_dict(self.run.intent), None
        if isinstance(intent, SwapIntent) and quote.amount_out:
            output = _show(self._chains, intent, quote.amount_out, intent.data.output_token)
        bid = Bid(agent_id=agent_id, agent_name=name, quote=quote, fee=f"{quote.total_fee:f}", output=output)
        bids = [*(other for other in self.run.bids if other.agent_id != agent_id), bid]
        bids.sort(key=lambda each: (-(each.quote.amount_out or 0) if output else 0, each.quote.total_fee))
        self.tell("quote", f"{name} offers {output or 'to do it'} for a fee of {bid.fee}", bids=tuple(bids))

    def receipt(self, receipt: Receipt) -> None:
        before = self.run.receipt
        self.run = self.run.changed(receipt=receipt, status=receipt.status, problem=None, request_id=None)
        for transaction in receipt.transactions[len(before.transactions) if before else 0 :]:
            what = receipt.order.kind if transaction.role == "action" else transaction.role
            self.tell("signed", f"Signed the {what} transaction {transaction.hash}")
        if before is None or (before.status, before.detail) != (receipt.status, receipt.detail):
            self.tell(receipt.status, outcome_of(receipt))

    def error(self, error: RemitError) -> None:
        status = "refused" if isinstance(error, Refused) else "failed"
        fields: dict[str, object] = {
            "status": status,
            "request_id": None,
            "problem": Problem(code=error.code, message=printable(error.message, 2000)),
        }
        if isinstance(error, Refused) and not (
            self.run.verdict and self.run.verdict.reasons == error.reasons
        ):
            fields["verdict"] = Verdict(reasons=error.reasons)
        self.tell(status, self.run.changed(**fields).outcome, **fields)
