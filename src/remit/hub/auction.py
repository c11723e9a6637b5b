"""The gathering of quotes for one intent. No I/O.

It lives in memory, since no quote is acknowledged before quoting closes. If it is lost, it is held again.
"""

from collections.abc import Container, Mapping

from remit.hub.jobs import Bid, JobRecord
from remit.hub.rules import MAX_BIDS, Rules, best
from remit.protocol import ProtocolError, Quote, verify
from remit.protocol.delivery import check_quote
from remit.protocol.formats import printable

_MAX_DECLINE_REASONS = 5


class Auction:
    """Collects one intent's quotes from the invited agents, given as names by id.

    A `resumed` auction also waits for agents that are reconnecting.
    """

    def __init__(self, job: JobRecord, invited: Mapping[str, str], *, resumed: bool) -> None:
        self.job = job
        self.waiting = dict(invited)
        self.bids: list[Bid] = []
        self._resumed = resumed
        self._answered: set[str] = set()
        self._decline_reasons: list[str] = []

    def invite(self, agent_id: str, name: str) -> bool:
        """Invite an agent that has just connected. Returns False if it has answered already."""
        if agent_id not in self._answered:
            self.waiting[agent_id] = name
        return agent_id in self.waiting

    def bid(self, agent_id: str, token: str, now: float, *, wants_outcome: bool = False) -> Bid | None:
        """Take an agent's one quote. A forgery is refused without using up its turn."""
        if agent_id not in self.waiting:
            return None
        try:
            quote = verify(token, Quote)
            if quote.signer != agent_id:
                raise ProtocolError("is not this connection's key", field="kid", code="bad_signature")
            check_quote(self.job.intent, quote)
            if quote.message.expired(now):
                raise ProtocolError("has passed", field="quote.expiresAt", code="quote_expired")
        except ProtocolError as error:
            if error.code != "bad_signature":
                self.decline(agent_id, error.message)
            raise
        self._answered.add(agent_id)
        if len(self.bids) > 2 * MAX_BIDS:
            self.bids = best(self.job, self.bids)
        self.bids.append(Bid(quote, self.waiting.pop(agent_id), wants_outcome))
        return self.bids[-1]

    def decline(self, agent_id: str, reason: str | None) -> None:
        if (name := self.waiting.pop(agent_id, None)) is not None:
            self._answered.add(agent_id)
            if len(self._decline_reasons) < _MAX_DECLINE_REASONS:
                self._decline_reasons.append(f"{name}: {printable(reason or 'declined', 200)}")

    def complete(self, connected: Container[str]) -> bool:
        """Whether quoting can close early. Disconnected agents are awaited only while there is no quote."""
        if self._resumed or not self.bids:
            return not self.waiting
        return not any(agent_id in connected for agent_id in self.waiting)

    def close(self, rules: Rules, job: JobRecord, now: float) -> JobRecord:
        if not self._answered and not self.waiting:
            intent = job.intent.message
            where = f" on {intent.user.chain}" if intent.user else ""
            allowed = "" if job.only_agents is None else "allowed "
            why = f"no {allowed}agent that offers {' and '.join(intent.capabilities)}{where} is connected"
            return rules.close(job, (), "no_agents", why, now)
        silent = [f"{len(self.waiting)} did not answer in time"] if self.waiting else []
        why = f"no agent made a usable quote ({'; '.join(self._decline_reasons + silent) or 'they expired'})"
        return rules.close(job, self.bids, "no_quotes", why, now)
