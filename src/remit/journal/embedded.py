"""The journal as a part of another component, on that component's database and event loop."""

from collections.abc import Callable

from remit.journal import records
from remit.journal.entries import Entry
from remit.journal.handling import ActionReport, Effect, RequestHandler
from remit.journal.rules import ActionRequest
from remit.journal.runs import Runs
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
        self, request: ActionRequest, effect: Effect, alongside: Callable[[Tx], None] | None = None
    ) -> ActionReport:
        """Take a request as far as it can go now: run it, ask for approval, or report an earlier run.

        `alongside` joins each write that precedes a run, so the caller's record is on disk before any effect.
        """
        return await RequestHandler(self._runs, request, effect, alongside).run()

    @staticmethod
    def find(tx: Tx, entry_id: str) -> Entry | None:
        """Read an entry as it is stored. A run whose process has died still reads as `running`."""
        record = records.get(tx, entry_id)
        return record.entry() if record else None
