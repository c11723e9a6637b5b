"""SQLite and PostgreSQL behind one small interface, with migrations and leases."""

import os
from pathlib import Path

from remit.protocol import ConfigError
from remit.storage.base import Database, Row, Schema, StorageError, Tx
from remit.storage.leases import Lease, LeaseBusy, LeaseLost, Leases
from remit.storage.sqlite import MEMORY, MemoryDatabase, SqliteDatabase

__all__ = [
    "MEMORY",
    "Database",
    "Lease",
    "LeaseBusy",
    "LeaseLost",
    "Leases",
    "Row",
    "Schema",
    "StorageError",
    "Store",
    "Tx",
    "open_database",
]

Store = str | os.PathLike[str]
"""A file's path, `:memory:`, or a `postgresql://` URL."""


def open_database(store: Store) -> Database:
    """The database at `store`. Nothing is connected or created until it is first used."""
    location = os.fspath(store)
    if location == MEMORY:
        return MemoryDatabase()
    if location.startswith(("postgresql://", "postgres://")):
        try:
            from remit.storage.postgres import PostgresDatabase
        except ImportError as error:
            raise ConfigError("PostgreSQL needs Remit's `cluster` extra") from error
        return PostgresDatabase(location)
    if not location or "://" in location:
        raise ConfigError("a store is a file's path, :memory:, or a postgresql:// URL")
    return SqliteDatabase(Path(location))
