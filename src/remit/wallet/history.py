"""Searches the records, newest first."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from remit.protocol import ConfigError
from remit.protocol.formats import printable
from remit.storage import Tx
from remit.wallet import records
from remit.wallet.books import Books
from remit.wallet.payments import Payment, Status

MAX_SEARCH_CHARS = 200
_PAGE = 200
_NEWEST_FIRST = "ORDER BY dated_at DESC, seq DESC"


@dataclass(frozen=True, kw_only=True)
class Query:
    search: str | None = None
    """Words that must each occur in the key, request, chain, memo, requester, approver or a hash."""
    status: str | Collection[str] | None = None
    since: datetime | float | None = None
    until: datetime | float | None = None
    """The first moment that is left out."""
    grant: str | None = None
    signed_only: bool = False

    def sql(self) -> tuple[str, list[Any]]:
        conditions, values = ["account IS NOT NULL" if self.signed_only else "1 = 1"], list[Any]()
        if len(search := self.search or "") > MAX_SEARCH_CHARS:
            raise ConfigError(f"a search has at most {MAX_SEARCH_CHARS} characters")
        for word in map(printable, search.casefold().split()):
            conditions.append("words LIKE ? ESCAPE '!'")
            values.append("%" + word.replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%")
        if statuses := [self.status] if isinstance(self.status, str) else list(self.status or ()):
            if unknown := [each for each in statuses if each not in get_args(Status)]:
                known = ", ".join(get_args(Status))
                raise ConfigError(f"{printable(unknown[0], 40)} is not a status; choose from {known}")
            conditions.append(f"status IN ({', '.join('?' * len(statuses))})")
            values += statuses
        if self.grant is not None:
            conditions.append("grant_name = ?")
            values.append(printable(self.grant))
        for condition, moment in (("dated_at >= ?", self.since), ("dated_at < ?", self.until)):
            if moment is not None:
                conditions.append(condition)
                values.append(moment.timestamp() if isinstance(moment, datetime) else moment)
        return " AND ".join(conditions), values


async def page(books: Books, query: Query, limit: int, offset: int) -> list[Payment]:
    condition, values = query.sql()
    await books.sweep()
    return await books.read(
        lambda tx: records.where(tx, f"{condition} {_NEWEST_FIRST} LIMIT ? OFFSET ?", *values, limit, offset)
    )


async def stream(books: Books, query: Query) -> AsyncIterator[Payment]:
    """Every match, each once, though payments go on meanwhile. Only their row numbers are held in memory."""
    condition, values = query.sql()
    await books.sweep()
    sql = f"SELECT seq FROM wallet_payments WHERE {condition} {_NEWEST_FIRST}"
    numbers = await books.read(lambda tx: [seq for (seq,) in tx.all(sql, *values)])
    for at in range(0, len(numbers), _PAGE):

        def read(tx: Tx, part: list[int] = numbers[at : at + _PAGE]) -> list[Payment]:
            return records.where(tx, f"seq IN ({', '.join('?' * len(part))}) {_NEWEST_FIRST}", *part)

        for payment in await books.read(read):
            yield payment
