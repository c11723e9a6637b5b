"""Listing, approving, denying and resolving entries. None of it needs the code of the actions."""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import TypeVar

from remit.journal import erasure, records, rules
from remit.journal.embedded import EmbeddedJournal
from remit.journal.entries import Entry, JournalError
from remit.journal.records import Record, check_name
from remit.journal.runs import IsLive, Runs
from remit.protocol import ConfigError
from remit.protocol.formats import printable
from remit.storage import Tx
from remit.support.calls import is_duration
from remit.support.text import clean_text

T = TypeVar("T")


class Oversight(ABC):
    """A base class with a person's decisions, for `Journal` and `Swarm`. Each may be repeated safely."""

    @abstractmethod
    async def _with_journal(self, work: Callable[[EmbeddedJournal], Awaitable[T]]) -> T:
        """Run `work` with the open journal, on that journal's event loop."""

    async def _with_runs(self, work: Callable[[Runs], Awaitable[T]]) -> T:
        return await self._with_journal(lambda journal: work(journal._runs))

    async def pending(self) -> list[Entry]:
        """What is open, oldest first: entries that are `needs_approval`, `approved` or `unknown`."""

        def look(tx: Tx, is_live: IsLive) -> list[Entry]:
            known = (rules.as_known(record, is_live(tx, record)) for record in records.still_open(tx))
            return [record.entry() for record in known if record.status != "running"]

        return await self._with_runs(lambda runs: runs.look(look))

    async def entry(self, id: str) -> Entry:
        """One entry, whatever its status."""

        def look(tx: Tx, is_live: IsLive) -> Entry:
            record = _find(tx, id)
            return rules.as_known(record, is_live(tx, record)).entry()

        return await self._with_runs(lambda runs: runs.look(look))

    async def approve(self, id: str, *, by: str) -> Entry:
        """Allow one run with exactly the entry's parameters. It runs when the app next carries on."""
        check_name(by, "by")
        return await self._change(id, lambda record, _: rules.approved(record, by, time.time()))

    async def deny(self, id: str, *, by: str | None = None, reason: str | None = None) -> Entry:
        """Refuse an entry that has not begun to run. The model is shown `reason`."""
        who = _optional_name(by)
        return await self._change(id, lambda record, _: rules.denied(record, who, reason, time.time()))

    async def resolve(
        self, id: str, *, happened: bool, result: object = None, by: str | None = None
    ) -> Entry:
        """Say what became of an entry whose outcome is unknown, which lifts its hold."""
        if not isinstance(happened, bool):
            raise ConfigError("happened should be True or False")
        who = _optional_name(by)
        return await self._change(
            id, lambda record, live: rules.resolved(record, live, happened, result, who, time.time())
        )

    async def prune(self, *, older_than_s: float) -> int:
        """Erase the entries that ended longer ago than this, and count them. None of them can run again."""
        if not is_duration(older_than_s):
            raise ConfigError("older_than_s should be a number of seconds above zero")

        async def work(runs: Runs) -> int:
            count = await erasure.prune(runs.db, time.time() - older_than_s)
            await runs.db.scrub()
            return count

        return await self._with_runs(work)

    async def _change(self, id: str, rule: Callable[[Record, bool], Record]) -> Entry:
        def change(runs: Runs, tx: Tx) -> Entry:
            old = _find(tx, id)
            if (new := rule(old, runs.is_live(tx, old))).erased:
                return (erasure.erase(tx, new) or new).entry()
            if new != old:
                records.update(tx, new)
            return new.entry()

        entry = await self._with_runs(lambda runs: runs.db.write(lambda tx: change(runs, tx)))
        self._decided()
        return entry

    def _decided(self) -> None:  # noqa: B027
        """Called after each decision, for a subclass that acts on them."""


def _optional_name(by: str | None) -> str | None:
    return None if by is None else check_name(by, "by")


def _find(tx: Tx, id: str) -> Record:
    if record := records.get(tx, clean_text(str(id))):
        return record
    raise JournalError(f"the journal has no entry {printable(str(id), 64)}", code="not_found")
