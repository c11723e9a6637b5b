"""What keeps the agents from a client: a pause, a ban, or an erasure that has begun.

Anyone writes a halt at once, without the conversation's lease. A turn meets it in its next write.
"""

import time
from dataclasses import dataclass
from typing import Literal

from remit.storage import Tx
from remit.support.text import digest

HaltKind = Literal["erasing", "banned", "paused"]
_STRONGEST_FIRST: tuple[HaltKind, ...] = ("erasing", "banned", "paused")
_SELECT = "SELECT kind, client_id, made_by, reason, made_at, ends_at FROM chat_halts WHERE "
_IN_FORCE = "(ends_at IS NULL OR ends_at > ?)"

ANY_HALT = "EXISTS (SELECT 1 FROM chat_halts WHERE client_hash = ?)"
"""SQL, for statements that look out for a halt on their way. It takes `client_hash`."""


class Halted(Exception):
    """A write found that its conversation is halted, so what it was to begin must not."""


@dataclass(frozen=True, slots=True)
class Halt:
    """A pause or a ban."""

    kind: HaltKind
    client_id: str | None
    """None for the ban of a client who has been erased."""
    by: str | None
    """A person's name, or that of the agent that asked for an operator."""
    reason: str | None
    at: float
    until: float | None = None


def client_hash(client_id: str) -> str:
    return digest("client", client_id)


def of_client(tx: Tx, client_id: str) -> dict[HaltKind, Halt]:
    rows = tx.all(_SELECT + f"client_hash = ? AND {_IN_FORCE}", client_hash(client_id), time.time())
    return {row[0]: Halt(*row) for row in rows}


def of_kind(tx: Tx, kind: HaltKind) -> list[Halt]:
    rows = tx.all(_SELECT + f"kind = ? AND {_IN_FORCE} ORDER BY made_at", kind, time.time())
    return [Halt(*row) for row in rows]


def strongest(tx: Tx, client_id: str) -> HaltKind | None:
    found = of_client(tx, client_id)
    return next((kind for kind in _STRONGEST_FIRST if kind in found), None)


def put(tx: Tx, halt: Halt, *, replace: bool = True) -> None:
    """Store a halt. Without `replace`, one of its kind that is there stays as it is."""
    assert halt.client_id
    if replace:
        lift(tx, halt.client_id, halt.kind)
    tx.run(
        "INSERT INTO chat_halts VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        *(client_hash(halt.client_id), halt.kind, halt.client_id, halt.by, halt.reason, halt.at, halt.until),
    )


def lift(tx: Tx, client_id: str, kind: HaltKind) -> None:
    tx.run("DELETE FROM chat_halts WHERE client_hash = ? AND kind = ?", client_hash(client_id), kind)


def erase(tx: Tx, client_id: str) -> None:
    """Leave only a ban, under the client's hash."""
    hashed = client_hash(client_id)
    tx.run("DELETE FROM chat_halts WHERE client_hash = ? AND kind <> 'banned'", hashed)
    tx.run("UPDATE chat_halts SET client_id = NULL, reason = NULL WHERE client_hash = ?", hashed)


def drop_ended(tx: Tx) -> None:
    tx.run("DELETE FROM chat_halts WHERE ends_at <= ?", time.time())
