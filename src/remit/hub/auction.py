"""The gathering of quotes for one intent. No I/O.

It lives in memory, since no quote is acknowledged before quoting closes. If it is lost, it is held again.
"""

from collections.abc import Container, Mapping

from remit.hub.jobs import Bid, Job
from remit.hub.rules import MAX_BIDS, Rules, best
from remit.protocol import ProtocolError, Quote, verify
from remit.protocol.delivery import check_quote
from remit.protocol.formats import printable

_MAX_EXCUSES = 5


class Auction:
    """`invited` names the agents by id. One that is `resumed` waits even for those who are reconnecting."""

    def __init__(self, job: Job, invited: Mapping[str, str], *, resumed: bool) -> None:
        self.job = job
        self.waiting = dict(invited)
        self.bids: list[Bid] = []
        self._resumed = resumed
        self._answered: set[str] = set()
        self._excuses: list[str] = []

    def invite(self, agent_id: str, name: str) -> bool:
        """Add an agent that has just connected, unless it has had its say."""
        if agent_id not in self._answered:
            self.waiting[agent_id] = name
        return agent_id in self.waiting

    def bid(self, agent_id: str, token: str, now: float) -> Bid | None:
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
        self.bids.append(Bid(quote, self.waiting.pop(agent_id)))
        return self.bids[-1]

    def decline(self, agent_id: str, reason: str | None) -> None:
        if (name := self.waiting.pop(agent_id, None)) is not None:
            self._answered.add(agent_id)
            if len(self._excuses) < _MAX_EXCUSES:
                self._excuses.append(f"{name}: {printable(reason or 'declined', 200)}")

    def complete(self, connected: Container[str]) -> bool:
        """Whether waiting longer is pointless. The absent are waited for only while there is no quote."""
        if self._resumed or not self.bids:
            return not self.waiting
        return not any(agent_id in connected for agent_id in self.waiting)

    def close(self, rules: Rules, job: Job, now: float) -> Job:
        if not self._answered and not self.waiting:
            intent = job.intent.message
            where = f" on {intent.user.chain}" if intent.user else ""
            allowed = "" if job.only_agents is None else "allowed "
            why = f"no {allowed}agent that offers {' and '.join(intent.capabilities)}{where} is connected"
            return rules.close(job, (), "no_agents", why, now)
        silent = [f"{len(self.waiting)} did not answer in time"] if self.waiting else []
        why = f"no agent made a usable quote ({'; '.join(self._excuses + silent) or 'they expired'})"
        return rules.close(job, self.bids, "no_quotes", why, now)
