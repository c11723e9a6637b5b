"""All that the hub knows of one intent, as a frozen value, and the form in which it is shown and stored."""

from typing import Any, NamedTuple, TypeVar

from remit.protocol import Acceptance, BaseResponse, Failure, Intent, Outcome, Quote, Signed
from remit.protocol.frames import AttemptView, BidView, JobView, State
from remit.protocol.signing import is_genuine, recall
from remit.protocol.wire import WireModel

M = TypeVar("M", bound=WireModel)


class Bid(NamedTuple):
    """A quote that came over its agent's own connection. Its signature may not have been checked."""

    quote: Signed[Quote]
    agent_name: str
    wants_outcome: bool = False

    @property
    def agent_id(self) -> str:
        return self.quote.signer

    def view(self) -> BidView:
        return {"quote": self.quote.token, "agentName": self.agent_name}


class Attempt(NamedTuple):
    """An accepted quote and its result. `code` is set once it has failed or been turned down."""

    bid: Bid
    acceptance: Signed[Acceptance]
    response: Signed[BaseResponse] | None = None
    failure: Signed[Failure] | None = None
    outcome: Signed[Outcome] | None = None
    code: str | None = None
    message: str = ""

    @property
    def running(self) -> bool:
        return self.response is None and self.code is None

    def view(self) -> AttemptView:
        bid = self.bid
        view = AttemptView(quote=bid.quote.token, agentName=bid.agent_name, acceptance=self.acceptance.token)
        if self.response:
            view["response"] = self.response.token
        if self.failure:
            view["failure"] = self.failure.token
        if self.outcome:
            view["outcome"] = self.outcome.token
        if self.code:
            view["code"], view["message"] = self.code, self.message
        return view


class JobRecord(NamedTuple):
    """An intent's state on the hub, with its quotes and attempts.

    `due_at` is the job's one timer, and is set exactly while the job is open.
    """

    intent: Signed[Intent]
    state: State
    created_at: float
    updated_at: float
    due_at: float | None
    only_agents: tuple[str, ...] | None = None
    bids: tuple[Bid, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    code: str | None = None
    message: str = ""
    version: int = 0
    kept_agents: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return self.intent.message.id

    def may_ask(self, agent_id: str) -> bool:
        """Whether the agent may bid: the owner allows it, and it has not won this intent before."""
        wanted = self.only_agents is None or agent_id in self.only_agents
        return wanted and all(attempt.bid.agent_id != agent_id for attempt in self.attempts)

    def view(self, *, unchecked: bool = False) -> JobView:
        """The job as its owner sees it. With `unchecked`, the reader is left to find any forged quote."""
        view: JobView = {
            "state": self.state,
            "quotes": [bid.view() for bid in self.bids if unchecked or is_genuine(bid.quote)],
            "attempts": [attempt.view() for attempt in self.attempts],
        }
        if self.code:
            view["code"], view["message"] = self.code, self.message
        return view

    def view_for(self, reader: str) -> JobView | None:
        """The part that a reader may see: all for the owner, its own for a bidder, and else None."""
        if reader == self.intent.signer:
            return self.view()
        quotes = [bid.view() for bid in self.bids if bid.agent_id == reader and is_genuine(bid.quote)]
        attempts = [attempt.view() for attempt in self.attempts if attempt.bid.agent_id == reader]
        return {"state": self.state, "quotes": quotes, "attempts": attempts} if quotes or attempts else None

    def to_record(self) -> dict[str, Any]:
        times = {"createdAt": self.created_at, "updatedAt": self.updated_at, "dueAt": self.due_at}
        bids = (*self.bids, *(attempt.bid for attempt in self.attempts))
        wishes = {
            "onlyAgents": self.only_agents,
            "keptAgents": self.kept_agents,
            "wantOutcome": [bid.agent_id for bid in bids if bid.wants_outcome],
        }
        return {**self.view(unchecked=True), **times, **wishes, "intent": self.intent.token}

    @staticmethod
    def from_record(record: dict[str, Any], version: int) -> "JobRecord":
        listeners = frozenset(record.get("wantOutcome", ()))
        return JobRecord(
            recall(record["intent"], Intent),
            record["state"],
            record["createdAt"],
            record["updatedAt"],
            record["dueAt"],
            None if record["onlyAgents"] is None else tuple(record["onlyAgents"]),
            tuple(_bid(view, listeners) for view in record["quotes"]),
            tuple(_attempt(view, listeners) for view in record["attempts"]),
            record.get("code"),
            record.get("message", ""),
            version,
            tuple(record.get("keptAgents", ())),
        )


def _bid(view: BidView, listeners: frozenset[str]) -> Bid:
    quote = recall(view["quote"], Quote)
    return Bid(quote, view["agentName"], quote.signer in listeners)


def _attempt(view: AttemptView, listeners: frozenset[str]) -> Attempt:
    return Attempt(
        _bid(view, listeners),
        recall(view["acceptance"], Acceptance),
        _recall(view.get("response"), BaseResponse),
        _recall(view.get("failure"), Failure),
        _recall(view.get("outcome"), Outcome),
        view.get("code"),
        view.get("message", ""),
    )


def _recall(token: str | None, model: type[M]) -> Signed[M] | None:
    return recall(token, model) if token else None
