"""The journal as a part of another component, on that component's database and event loop."""

import time
from collections.abc import Mapping, Sequence

from remit.journal import erasure, records
from remit.journal.entries import Entry, Status
from remit.journal.handling import ActionReport, Effect, RequestHandler
from remit.journal.rules import ActionRequest
from remit.journal.runs import Join, Runs
from remit.storage import Database, Tx


class EmbeddedJournal:
    """Runs actions at most once, in transactions that the caller's own writes can join.

    `Journal` and `Swarm` are both built on it. Use it from one event loop, between `open` and `close`.
    """

    def __init__(self, db: Database) -> None:
        self._runs = Runs(db)
        self.db = db
        self.leases = self._runs.leases
        """This process as a lease holder. The caller may take its own leases with it."""

    async def open(self) -> None:
        await self._runs.open()

    async def close(self) -> None:
        """Wait a little for running actions, then close the leases and the database."""
        await self._runs.close()

    async def perform(
        self,
        request: ActionRequest,
        effect: Effect,
        alongside: Join | None = None,
        on_done: Join | None = None,
    ) -> ActionReport:
        """Take a request as far as it can go now: run it, ask for approval, or report an earlier run.

        `alongside` joins each write that precedes a run, so the caller's record is on disk before any effect.
        `on_done` joins the write that says that the action is done.
        """
        return await RequestHandler(self._runs, request, effect, alongside, on_done).run()

    @staticmethod
    def find(tx: Tx, entry_id: str) -> Entry | None:
        """Read an entry as it is stored. A run whose process has died still reads as `running`."""
        record = records.get(tx, entry_id)
        return record.entry() if record else None

    @staticmethod
    def statuses(tx: Tx, entry_ids: Sequence[str]) -> dict[str, Status]:
        """The stored status of each of these entries that exists."""
        return records.statuses(tx, entry_ids)

    @staticmethod
    def of_client(tx: Tx, client_id: str, last: int | None = None) -> list[Entry]:
        """A client's entries, oldest first: all of them, or the `last` so many."""
        return [record.entry() for record in records.of_client(tx, client_id, last)]

    @staticmethod
    def erase_client(tx: Tx, client_id: str, happened: Mapping[str, bool]) -> list[Entry]:
        """Erase a client's entries, and return those whose outcome is left unknown.

        `happened` says, by id, what the caller has found out about entries that were open.
        """
        left = []
        for record in records.of_client(tx, client_id):
            if record.id in happened and record.status != "done":
                status: Status = "done" if happened[record.id] else "failed"
                record = record._replace(status=status, holder=None, updated_at=time.time())
            if (kept := erasure.erase(tx, record)) and kept.in_doubt:
                left.append(kept.entry())
        return left
