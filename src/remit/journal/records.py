"""The journal's table, and the canonical form in which parameters are compared."""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from remit.journal.entries import Entry, Status
from remit.journal.results import as_json
from remit.protocol import ConfigError
from remit.storage import Schema, Tx
from remit.support.text import digest

MAX_NAME_CHARS = 256
# Not IN, for which SQLite would build a table at every write.
_OPEN = "(status = 'needs_approval' OR status = 'approved' OR status = 'running' OR status = 'unknown')"
_IDS_AT_ONCE = 500

# `holds` names what an entry keeps others from starting. Its unique index has the database itself
# refuse a second run, whatever the rules may have missed.
SCHEMA = Schema(
    "journal",
    [
        """
        CREATE TABLE journal (
            id TEXT PRIMARY KEY, action TEXT NOT NULL, client_id TEXT, key TEXT, params TEXT NOT NULL,
            occasion TEXT, status TEXT NOT NULL, created_at DOUBLE PRECISION NOT NULL,
            updated_at DOUBLE PRECISION NOT NULL, started_at DOUBLE PRECISION NOT NULL,
            attempts INTEGER NOT NULL, holder TEXT, summary TEXT, result TEXT, error TEXT,
            approved_by TEXT, closed_by TEXT, holds TEXT
        );
        CREATE UNIQUE INDEX journal_holds ON journal (holds) WHERE holds IS NOT NULL;
        CREATE INDEX journal_open ON journal (created_at)
            WHERE (status = 'needs_approval' OR status = 'running' OR status = 'unknown')
        """,
        f"""
        DROP INDEX journal_open;
        CREATE INDEX journal_open ON journal (created_at) WHERE {_OPEN};
        CREATE INDEX journal_client ON journal (client_id) WHERE client_id IS NOT NULL
        """,
    ],
)


class Record(NamedTuple):
    """An entry as it is stored. `params` is JSON, and `result` is as results.py writes it.

    An erased one has no `params`. Its `key`, or without one its `client_id`, is the hash of its scope.
    """

    id: str
    action: str
    client_id: str | None
    key: str | None
    params: str
    occasion: str | None
    status: Status
    created_at: float
    updated_at: float
    started_at: float = 0.0
    """When the first of the runs that are in doubt began."""
    attempts: int = 0
    """How many runs have started. It only grows, so it fences off a run that was taken for dead."""
    holder: str | None = None
    """The process in which the action's code may be running."""
    summary: str | None = None
    result: str | None = None
    error: str | None = None
    approved_by: str | None = None
    closed_by: str | None = None

    @property
    def erased(self) -> bool:
        return not self.params

    @property
    def in_doubt(self) -> bool:
        """Whether the action has been started, and nobody knows yet whether it took effect."""
        return self.status in ("running", "unknown")

    @property
    def is_elsewhere(self) -> bool:
        """Whether the action has said that another system decides it, or is carrying it out."""
        return self.status in ("waiting", "under_way")

    @property
    def holds(self) -> str | None:
        """The scope in which no other entry may start, because of this one."""
        if self.in_doubt or (self.key is not None and (self.status == "done" or self.is_elsewhere)):
            return (self.key or self.client_id) if self.erased else self.scope
        return None

    @property
    def scope(self) -> str:
        return scope_of(self.action, self.client_id, self.key)

    def entry(self) -> Entry:
        erased = self.erased
        return Entry(
            id=self.id,
            action=self.action,
            status=self.status,
            params={} if erased else json.loads(self.params),
            client_id=None if erased else self.client_id,
            key=None if erased else self.key,
            summary=self.summary,
            result=as_json(self.result),
            error=self.error,
            approved_by=self.approved_by,
            closed_by=self.closed_by,
            attempts=self.attempts,
            created_at=self.created_at,
            updated_at=self.updated_at,
            erased=erased,
        )


_SELECT = f"SELECT {', '.join(Record._fields)} FROM journal WHERE "
# If an erased entry holds the scope's hash, the new one claims that too, and so is refused.
_INSERT = (
    f"INSERT INTO journal VALUES ({'?, ' * len(Record._fields)}"
    "COALESCE((SELECT holds FROM journal WHERE holds = ?), ?)) ON CONFLICT DO NOTHING"
)
_UPDATE = f"UPDATE journal SET {' = ?, '.join(Record._fields[2:])} = ?, holds = ? WHERE id = ?"


def get(tx: Tx, entry_id: str) -> Record | None:
    row = tx.one(_SELECT + "id = ?", entry_id)
    return Record._make(row) if row else None


def get_with_rival(tx: Tx, entry_id: str, scope: str) -> tuple[Record | None, Record | None]:
    """Read an entry, and its rival: the other entry, if any, that holds the same scope."""
    own = rival = None
    for row in tx.all(_SELECT + "id = ? OR holds = ? OR holds = ?", entry_id, scope, digest(scope)):
        if row[0] == entry_id:
            own = Record._make(row)
        else:
            rival = Record._make(row)
    return own, rival


def still_open(tx: Tx) -> list[Record]:
    return [Record._make(row) for row in tx.all(_SELECT + _OPEN + " ORDER BY created_at, id")]


def of_client(tx: Tx, client_id: str, last: int | None = None) -> list[Record]:
    """Read a client's entries, oldest first: all of them, or the `last` so many."""
    sql = _SELECT + "client_id = ? AND params <> '' ORDER BY created_at DESC, id"
    rows = tx.all(sql, client_id) if last is None else tx.all(sql + " LIMIT ?", client_id, last)
    return [*map(Record._make, reversed(rows))]


def page(tx: Tx, after_id: str, size: int) -> list[Record]:
    return [*map(Record._make, tx.all(_SELECT + "id > ? ORDER BY id LIMIT ?", after_id, size))]


def statuses(tx: Tx, ids: Sequence[str]) -> dict[str, Status]:
    found: dict[str, Status] = {}
    for start in range(0, len(ids), _IDS_AT_ONCE):
        some = ids[start : start + _IDS_AT_ONCE]
        found.update(
            tx.all(f"SELECT id, status FROM journal WHERE id IN ({','.join('?' * len(some))})", *some)
        )
    return found


def add(tx: Tx, record: Record) -> bool:
    """Insert a new entry. Returns False if it exists, or if another holds its scope."""
    return tx.run(_INSERT, *record, digest(record.scope), record.holds) == 1


def update(tx: Tx, record: Record) -> None:
    tx.run(_UPDATE, *record[2:], record.holds, record.id)


def delete(tx: Tx, entry_id: str) -> None:
    tx.run("DELETE FROM journal WHERE id = ?", entry_id)


def end_run(tx: Tx, end: Record, holder: str) -> bool:
    """Store how a run ended. False if someone has settled it, erased it or taken it over since."""
    changed = tx.run(
        "UPDATE journal SET status = ?, holder = ?, holds = ?, result = ?, error = ?, occasion = ?, "
        "updated_at = ? WHERE id = ? AND attempts = ? AND holder = ? AND params <> ''",
        *(end.status, end.holder, end.holds, end.result, end.error, end.occasion),
        *(end.updated_at, end.id, end.attempts, holder),
    )
    return changed == 1


def scope_of(action: str, client_id: str | None, key: str | None) -> str:
    """Name the calls that must not overlap: those of one action and key, or with no key, of one client."""
    return f"{action}\nclient\n{client_id}" if key is None else f"{action}\nkey\n{key}"


def entry_id(action: str, client_id: str | None, key: str | None, occasion: str, params: str) -> str:
    """The id of the entry that a call belongs to, which is also its idempotency key.

    With a key, it is the same for every client and occasion. `params` is from `canonical_params`.
    """
    scope = scope_of(action, client_id, key)
    return digest(scope, occasion, params) if key is None else digest(scope, params)


def _plain(value: object) -> Any:
    if isinstance(value, BaseModel):
        # A default that is made anew each time, like a UUID, would make every repeat look different.
        fields, given = type(value).model_fields, value.model_fields_set
        made = {name for name in fields.keys() - given if fields[name].default_factory}
        return {name: item for name, item in value if not (name in made and item)}
    if isinstance(value, Decimal):
        digits = str(value) if abs(value.adjusted()) > 100 else f"{value:f}"
        return digits.rstrip("0").rstrip(".") if "." in digits and "E" not in digits else digits
    if isinstance(value, set | frozenset):
        return sorted(value, key=canonical_params)
    if isinstance(value, bytes):
        return value.hex()
    return to_jsonable_python(value)


canonical_params = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_plain).encode
"""Parameters as JSON in which equal values read the same: 1.50 as 1.5, and keys in any order."""


def check_name(value: object, what: str) -> str:
    """Return the name of an action, a client or a person, or raise ConfigError if it cannot be stored."""
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME_CHARS or not value.isprintable():
        raise ConfigError(f"{what} should be a string of 1 to {MAX_NAME_CHARS} printable characters")
    return value


def check_key(value: object) -> str:
    """Return a business key as text, or raise ConfigError. An integer, like an order number, is taken."""
    return check_name(str(value) if type(value) is int else value, "what `key` returns")
