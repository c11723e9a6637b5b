"""What both databases offer: serializable transactions written as plain functions, and migrations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

from remit.protocol import RemitError

T = TypeVar("T")
Row = tuple[Any, ...]


class StorageError(RemitError):
    """The database cannot be opened, reached or written. A write that ends so may have been stored."""

    code = "storage_unavailable"


class Tx(Protocol):
    """An open transaction. SQL uses `?` for values, and only what SQLite and PostgreSQL share."""

    def run(self, sql: str, *values: object) -> int:
        """Execute a statement, and count the rows that it changed."""

    def one(self, sql: str, *values: object) -> Row | None: ...

    def all(self, sql: str, *values: object) -> list[Row]: ...


@dataclass(frozen=True)
class Schema:
    """One component's tables. Version n is the first n steps, so a released step is never edited.

    A step is statements separated by `;`. `SERIAL_KEY` stands for an ever-growing integer primary key.
    """

    name: str
    steps: Sequence[str]


class Database(ABC):
    """A store that opens on first use and belongs to one event loop at a time."""

    _serial_key: str

    @abstractmethod
    async def write(self, work: Callable[[Tx], T], *, sync: bool = True) -> T:
        """Run `work` in a serializable transaction, and return once that is on disk.

        If `work` raises, nothing of it is stored. It may be run again after a conflict, so it must be
        quick and touch nothing but `tx`. Cancelling the caller does not call the transaction off,
        and the caller's next write comes after it.

        With `sync=False`, it outlives this process at once, but a power cut may lose it until a later
        write is synced. Use that only for what promises nothing to anyone.
        """

    @abstractmethod
    async def read(self, work: Callable[[Tx], T]) -> T:
        """Run `work` on a snapshot of what has been committed."""

    @abstractmethod
    async def close(self) -> None:
        """Finish the writes under way and let go of the connections."""

    async def scrub(self) -> None:  # noqa: B027
        """Remove what has been deleted from the database's files too, where a client can do that."""

    async def migrate(self, *schemas: Schema) -> None:
        """Bring these components' tables up to date, all or nothing."""

        def work(tx: Tx) -> None:
            tx.run(
                "CREATE TABLE IF NOT EXISTS remit_schemas (name TEXT PRIMARY KEY, version INTEGER NOT NULL)"
            )
            for schema in schemas:
                self._upgrade(tx, schema)

        await self._alter(work)

    async def _alter(self, work: Callable[[Tx], None]) -> None:
        await self.write(work)

    def _upgrade(self, tx: Tx, schema: Schema) -> None:
        (version,) = tx.one("SELECT version FROM remit_schemas WHERE name = ?", schema.name) or (0,)
        if version > len(schema.steps):
            raise StorageError(
                f"the {schema.name} tables are at version {version}, and this Remit knows up to "
                f"{len(schema.steps)}; upgrade Remit",
                code="storage_too_new",
            )
        for number, step in enumerate(schema.steps[version:], version + 1):
            for statement in filter(str.strip, step.replace("SERIAL_KEY", self._serial_key).split(";")):
                tx.run(statement)
            tx.run(
                "INSERT INTO remit_schemas VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET version = ?",
                *(schema.name, number, number),
            )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
