"""Stores notices in the transaction of the change that causes them, and reads them back in order."""

import secrets
from collections.abc import Iterator, Sequence

from remit.chains.config import Chain
from remit.storage import Tx
from remit.wallet import permission, spending
from remit.wallet.books import Books
from remit.wallet.notices.notice import Notice, about_payment, crossings
from remit.wallet.notices.pages import NoticePage
from remit.wallet.payments import DAY_S, Payment
from remit.wallet.policy import Policy

KEEP_S = 7 * DAY_S
KEEP_EACH = 10_000
"""For each grant and for the owner, so that a flood pushes out nobody else's notices."""
PAGE = 200
_PRUNE_EVERY = 200


class Outbox:
    def __init__(self, books: Books, chains: Sequence[Chain], policy: Policy) -> None:
        self.has_news = False
        """Whether this process may have stored a notice."""
        self._books = books
        self._chains = chains
        self._policy = policy

    def record(self, tx: Tx, old: Payment, new: Payment, now: float) -> None:
        """Store the notices that a change causes. Call it once the change and its charge are saved."""
        for notice in filter(None, (about_payment(old, new, now), *self._low_budgets(tx, old, new, now))):
            add(tx, notice)
            self.has_news = True

    async def page(self, after: int | None, grant: str | None = None) -> NoticePage:
        """The next notices after a `seq`. With None there are none yet, and the page says where now is."""

        def read(tx: Tx) -> NoticePage:
            notices = [] if after is None else page(tx, after, grant)
            return NoticePage(notices=tuple(notices), after=notices[-1].seq if notices else last_seq(tx))

        return await self._books.read(read)

    def _low_budgets(self, tx: Tx, old: Payment, new: Payment, now: float) -> Iterator[Notice]:
        """A notice about the owner's budget names no grant, so that none is shown the owner's figures."""
        chain = next((each for each in self._chains if new.receipt and each.id == new.receipt.chain), None)
        if chain is None or not (raised := spending.raised(old, new)):
            return
        budgets: list[tuple[str, Policy, str | None, bool]] = [(spending.OWNER, self._policy, None, False)]
        for grant in permission.grants(tx, "name = ?", new.grant) if new.grant else ():
            amounts, fees = spending.scopes_of(grant.name)
            budgets.append((amounts, grant.budgets(), grant.name, False))
            budgets.append((fees, grant.network_fee_budgets(chain), grant.name, True))
        for scope, policy, whose, for_network_fees in budgets:
            spent = spending.charged(tx, now, scope)
            for low in crossings(policy, self._chains, chain, raised.get(scope, {}), spent):
                budget = low.changed(for_network_fees=for_network_fees)
                yield Notice(type="budget.low", at=now, grant=whose, chain=chain.name, budget=budget)


def new_id() -> str:
    return f"msg_{secrets.token_hex(16)}"


def last_seq(tx: Tx) -> int:
    return int(tx.all("SELECT seq FROM notice_counter")[0][0])


def add(tx: Tx, notice: Notice) -> None:
    tx.run("UPDATE notice_counter SET seq = seq + 1")
    notice = notice.changed(seq=last_seq(tx), id=new_id())
    sql = "INSERT INTO notices VALUES (?, ?, ?, ?)"
    tx.run(sql, notice.seq, notice.grant or "", notice.at, notice.model_dump_json())
    if notice.seq % _PRUNE_EVERY == 0:
        _prune(tx, notice.at)


def page(tx: Tx, after: int, grant: str | None = None) -> list[Notice]:
    only, values = ("", ()) if grant is None else ("AND source = ?", (grant,))
    rows = tx.all(
        f"SELECT notice FROM notices WHERE seq > ? {only} ORDER BY seq LIMIT {PAGE}", after, *values
    )
    return [Notice.model_validate_json(text) for (text,) in rows]


def _prune(tx: Tx, now: float) -> None:
    """Deliveries are pruned here too, since a channel that has left the settings has no courier."""
    for table in ("notices", "notice_deliveries"):
        tx.run(f"DELETE FROM {table} WHERE at < ?", now - KEEP_S)
    for (source,) in tx.all("SELECT source FROM notices GROUP BY source HAVING count(*) > ?", KEEP_EACH):
        newest_gone = f"SELECT seq FROM notices WHERE source = ? ORDER BY seq DESC LIMIT 1 OFFSET {KEEP_EACH}"
        tx.run(f"DELETE FROM notices WHERE source = ? AND seq <= ({newest_gone})", source, source)
