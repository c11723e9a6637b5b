"""The gathering of quotes for one intent. No I/O.

It lives in memory, since no quote is acknowledged before quoting closes. If it is lost, it is held again.
"""

from collections.abc import Callable, Container, Mapping

from remit.hub.jobs import Bid, JobRecord
from remit.hub.rules import Rules, shortlist
from remit.protocol import ProtocolError, Quote, Signed, verify
from remit.protocol.delivery import check_quote
from remit.protocol.formats import printable
from remit.protocol.signing import is_genuine, recall

_MAX_DECLINE_REASONS = 5
_MAX_UNSIFTED_BYTES = 4 * 2**20
_BID_OVERHEAD_BYTES = 4096


class Auction:
    """Collects one intent's quotes from the invited agents, given as names by id.

    A `resumed` auction also waits for agents that are reconnecting. A signature is checked only once
    something depends on it, since most quotes are never taken. `on_forgery` is told who sent a bad one.
    """

    def __init__(
        self,
        job: JobRecord,
        invited: Mapping[str, str],
        *,
        resumed: bool,
        on_forgery: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.job = job
        self.waiting = dict(invited)
        self._resumed = resumed
        self._on_forgery = on_forgery
        self._bids: dict[str, Bid] = {}
        self._unsifted_bytes = 0
        self._forgers: set[str] = set()
        self._answered: set[str] = set()
        self._decline_reasons: list[str] = []

    def invite(self, agent_id: str, name: str) -> bool:
        """Invite an agent that has just connected. Returns False if it has answered already."""
        if agent_id not in self._answered:
            self.waiting[agent_id] = name
        return agent_id in self.waiting

    def bid(
        self, agent_id: str, token: str, now: float, *, wants_outcome: bool = False, watched: bool = False
    ) -> Bid | None:
        """Take an agent's one quote, and check it now if it is `watched`. A forgery uses up no turn."""
        if (earlier := self._bids.get(agent_id)) and not is_genuine(earlier.quote):
            self._strike(earlier)
        if agent_id not in self.waiting:
            return None
        try:
            quote = self._read(agent_id, token, now, check=watched or agent_id in self._forgers)
        except ProtocolError as error:
            if error.code == "bad_signature":
                self._forgers.add(agent_id)
            else:
                self.decline(agent_id, error.message)
            raise
        if self._unsifted_bytes > _MAX_UNSIFTED_BYTES:
            self.sift(now)
        self._answered.add(agent_id)
        self._bids[agent_id] = bid = Bid(quote, self.waiting.pop(agent_id), wants_outcome)
        self._unsifted_bytes += len(token) + _BID_OVERHEAD_BYTES
        return bid

    def _read(self, agent_id: str, token: str, now: float, *, check: bool) -> Signed[Quote]:
        try:
            quote = verify(token, Quote) if check else recall(token, Quote)
            if quote.signer != agent_id:
                raise ProtocolError("is not this connection's key", field="kid", code="bad_signature")
            check_quote(self.job.intent, quote)
            if quote.message.expired(now):
                raise ProtocolError("has passed", field="quote.expiresAt", code="quote_expired")
        except ProtocolError:
            if not check:
                verify(token, Quote)  # A forgery is refused as one, whatever else is wrong with it.
            raise
        return quote

    def sift(self, now: float) -> None:
        """Keep only the shortlist, and strike out the forgeries that making it finds."""
        if self._unsifted_bytes:
            kept, forged = shortlist(self.job, self._bids.values(), now)
            for bid in forged:
                self._strike(bid)
            self._bids, self._unsifted_bytes = {bid.agent_id: bid for bid in kept}, 0

    def _strike(self, forged: Bid) -> None:
        del self._bids[forged.agent_id]
        self._answered.remove(forged.agent_id)
        self._forgers.add(forged.agent_id)
        self.waiting[forged.agent_id] = forged.agent_name
        self._on_forgery(forged.agent_id)

    def decline(self, agent_id: str, reason: str | None) -> None:
        if (name := self.waiting.pop(agent_id, None)) is not None:
            self._answered.add(agent_id)
            if len(self._decline_reasons) < _MAX_DECLINE_REASONS:
                self._decline_reasons.append(f"{name}: {printable(reason or 'declined', 200)}")

    def complete(self, connected: Container[str], now: float) -> bool:
        """Whether quoting can close early. Once a quote stands, forgers and absent agents are not awaited."""
        if self._awaits_any(connected):
            return False
        self.sift(now)
        return not self._awaits_any(connected)

    def _awaits_any(self, connected: Container[str]) -> bool:
        if not self._bids:
            return bool(self.waiting)
        honest = (agent_id for agent_id in self.waiting if agent_id not in self._forgers)
        return any(self._resumed or agent_id in connected for agent_id in honest)

    def close(self, rules: Rules, job: JobRecord, now: float) -> JobRecord:
        if not self._answered and not self.waiting:
            intent = job.intent.message
            where = f" on {intent.user.chain}" if intent.user else ""
            allowed = "" if job.only_agents is None else "allowed "
            why = f"no {allowed}agent that offers {' and '.join(intent.capabilities)}{where} is connected"
            return rules.close(job, (), "no_agents", why, now)
        silent = [f"{len(self.waiting)} did not answer in time"] if self.waiting else []
        why = f"no agent made a usable quote ({'; '.join(self._decline_reasons + silent) or 'they expired'})"
        return rules.close(job, self._bids.values(), "no_quotes", why, now)
