"""A conversation's tables, and what is stored in them: an append-only history, and a small state."""

import json
from dataclasses import dataclass, field, replace
from functools import cache

from pydantic import TypeAdapter

from remit.chat.messages import Message, ToolCall, Usage
from remit.chat.models import NO_USAGE
from remit.chat.turns import ActionResult, Turn
from remit.storage import Schema, Tx
from remit.support.text import digest

# The latest turn is part of the state, and moves to `chat_turns` when the next one begins.
SCHEMA = Schema(
    "chat",
    [
        """
        CREATE TABLE chat_states (client_id TEXT PRIMARY KEY, holder TEXT, state TEXT NOT NULL);
        CREATE TABLE chat_turns (
            client_id TEXT NOT NULL, message_id TEXT NOT NULL, turn TEXT NOT NULL,
            PRIMARY KEY (client_id, message_id)
        );
        CREATE TABLE chat_messages (
            client_id TEXT NOT NULL, position BIGINT NOT NULL, message TEXT NOT NULL,
            PRIMARY KEY (client_id, position)
        )
        """,
        # Without `holder`, which was the conversation's lease. Old SQLite cannot drop a column.
        """
        CREATE TABLE chat_conversations (client_id TEXT PRIMARY KEY, state TEXT NOT NULL);
        INSERT INTO chat_conversations SELECT client_id, state FROM chat_states;
        DROP TABLE chat_states
        """,
        # `data` is the app's typed state. `waits` is from `Conversation.waits`, and for a conversation
        # that was stored without it, only says that it is worth a look.
        """
        ALTER TABLE chat_conversations ADD COLUMN data TEXT;
        ALTER TABLE chat_conversations ADD COLUMN data_version BIGINT NOT NULL DEFAULT 0;
        ALTER TABLE chat_conversations ADD COLUMN active_at DOUBLE PRECISION;
        ALTER TABLE chat_conversations ADD COLUMN waits TEXT;
        UPDATE chat_conversations SET waits = '{"": ""}' WHERE state LIKE '%"waits":true%';
        CREATE INDEX chat_waiting ON chat_conversations (client_id) WHERE waits IS NOT NULL;
        CREATE TABLE chat_halts (
            client_hash TEXT NOT NULL, kind TEXT NOT NULL, client_id TEXT, made_by TEXT, reason TEXT,
            made_at DOUBLE PRECISION NOT NULL, ends_at DOUBLE PRECISION, PRIMARY KEY (client_hash, kind)
        )
        """,
    ],
)


@dataclass(slots=True)
class Tracked:
    """An action that the conversation follows until it has ended and a finished turn has reported that."""

    id: str
    key: str | None
    params: str
    message_id: str
    agent: str
    call: ToolCall
    result: ActionResult | None = None
    """What the model was last told. None while the call has no result."""
    waits: bool = True
    news: bool = True
    """Whether the next turn to finish must report it."""
    had_deps: bool = False
    """Whether it was asked for with `deps`."""
    data_version: int = 0
    """Of the typed state when it was asked for."""


@dataclass(slots=True)
class Progress:
    """How far a turn has come."""

    message_id: str
    text_digest: str
    """Empty if the guard rewrote the text, since a hash would give away what it took out."""
    start: int
    """Where in the history its work begins."""
    finished: bool = False
    cancelled: bool = False
    """The app has stopped it, so only the app resumes it."""
    steps: int = 0
    handoffs: int = 0
    usage: Usage = NO_USAGE
    running: str | None = None
    """The call of a plain tool that was started last."""
    next_agent: str | None = None
    operator_reason: str | None = None
    """Why the present reply asks for an operator, if it does."""
    successes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """The follow-ups of the present reply's calls. A failure that has none leaves an empty one."""
    answer: Turn | None = None


@dataclass(frozen=True, slots=True)
class Summary:
    """What a model is shown in place of the messages before the position `until`."""

    text: str = ""
    until: int = 0
    actions: tuple[str, ...] = ()
    """The journal's word on the client's latest actions, when the summary was made."""


@dataclass(slots=True)
class State:
    agent: str
    came_from: str | None = None
    length: int = 0
    turn: Progress | None = None
    actions: list[Tracked] = field(default_factory=list)
    summary: Summary | None = None
    room: int | None = None
    """How many characters of history the model can take, if an overflow has shown that."""

    def waiting(self) -> tuple[ActionResult, ...]:
        return tuple(tracked.result for tracked in self.actions if tracked.waits and tracked.result)


class _Codecs:
    def __init__(self) -> None:
        self.state = TypeAdapter(State)
        self.turn = TypeAdapter(Progress)
        self.message = TypeAdapter(Message)
        self.messages = TypeAdapter(list[Message])


codecs = cache(_Codecs)  # Built on first use, to keep the import quick.


def load_state(tx: Tx, client_id: str) -> State | None:
    row = tx.one("SELECT state FROM chat_conversations WHERE client_id = ?", client_id)
    return codecs().state.validate_json(row[0]) if row else None


def load_data(tx: Tx, client_id: str) -> str | None:
    row = tx.one("SELECT data FROM chat_conversations WHERE client_id = ?", client_id)
    return row[0] if row else None


def store_data(tx: Tx, client_id: str, data: str, version: int) -> None:
    """Store the app's typed state, unless this version or a later one is there."""
    sql = "UPDATE chat_conversations SET data = ?, data_version = ? WHERE client_id = ? AND data_version < ?"
    tx.run(sql, data, version, client_id, version)


def load_messages(tx: Tx, client_id: str, start: int, stop: int = 2**62) -> list[Message]:
    rows = tx.all(
        "SELECT message FROM chat_messages WHERE client_id = ? AND position >= ? AND position < ? "
        "ORDER BY position",
        *(client_id, start, stop),
    )
    return codecs().messages.validate_json(f"[{','.join([row[0] for row in rows])}]")


def load_history(tx: Tx, client_id: str, last: int | None = None) -> list[Message]:
    """The messages as the app sees them, each with an id: all of them, or the `last` so many."""
    state = load_state(tx, client_id)
    start = max(state.length - last, 0) if state and last is not None else 0
    return [
        message if message.id else replace(message, id=id_at(client_id, position))
        for position, message in enumerate(load_messages(tx, client_id, start), start)
    ]


def id_at(client_id: str, position: int) -> str:
    """The id of a message that came without one."""
    return digest(str(position), client_id)


def stamp(tx: Tx, client_id: str) -> object:
    """Something that changes whenever the conversation does."""
    return tx.one("SELECT state, data_version FROM chat_conversations WHERE client_id = ?", client_id)


def waiting(tx: Tx) -> dict[str, dict[str, str]]:
    """`Conversation.waits` of each client for whom it is not empty."""
    rows = tx.all("SELECT client_id, waits FROM chat_conversations WHERE waits IS NOT NULL")
    return {client_id: json.loads(waits) for client_id, waits in rows}


def date_undated(tx: Tx, now: float) -> None:
    tx.run("UPDATE chat_conversations SET active_at = ? WHERE active_at IS NULL", now)


def idle(tx: Tx, since: float, client_id: str | None = None) -> list[str]:
    """The clients, or that one, for whom nothing waits and nothing has been said since that time."""
    sql = "SELECT client_id FROM chat_conversations WHERE active_at < ? AND waits IS NULL"
    rows = tx.all(sql, since) if client_id is None else tx.all(sql + " AND client_id = ?", since, client_id)
    return [row[0] for row in rows]


def delete(tx: Tx, client_id: str) -> None:
    for table in ("chat_conversations", "chat_turns", "chat_messages"):
        tx.run(f"DELETE FROM {table} WHERE client_id = ?", client_id)
