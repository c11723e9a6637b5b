"""One client's conversation as it is stored: an append-only history, and a small state beside it."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

from pydantic import TypeAdapter

from remit.chat.messages import Message, ToolCall, Usage
from remit.chat.models import NO_USAGE
from remit.chat.turns import ActionResult, Turn, TurnStatus
from remit.storage import Lease, Schema, Tx

_MAX_UNTOLD = 256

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


@dataclass(slots=True)
class Progress:
    """How far a turn has come."""

    message_id: str
    text_digest: str
    start: int
    """Where in the history its work begins."""
    finished: bool = False
    steps: int = 0
    handoffs: int = 0
    usage: Usage = NO_USAGE
    running: str | None = None
    """The call of a plain tool that was started last."""
    next_agent: str | None = None
    successes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """The follow-ups of the present reply's calls. A failure that has none leaves an empty one."""
    answer: Turn | None = None


@dataclass(slots=True)
class State:
    agent: str
    came_from: str | None = None
    length: int = 0
    turn: Progress | None = None
    actions: list[Tracked] = field(default_factory=list)


class _Codecs:
    def __init__(self) -> None:
        self.state = TypeAdapter(State)
        self.turn = TypeAdapter(Progress)
        self.message = TypeAdapter(Message)
        self.messages = TypeAdapter(list[Message])


_codecs = cache(_Codecs)  # Built on first use, to keep the import call_inline.


def load_state(tx: Tx, client_id: str) -> State | None:
    row = tx.one("SELECT state FROM chat_conversations WHERE client_id = ?", client_id)
    return _codecs().state.validate_json(row[0]) if row else None


def load_messages(tx: Tx, client_id: str, start: int) -> list[Message]:
    sql = "SELECT message FROM chat_messages WHERE client_id = ? AND position >= ? ORDER BY position"
    return _codecs().messages.validate_json(
        f"[{','.join([row[0] for row in tx.all(sql, client_id, start)])}]"
    )


class Conversation:
    """A conversation, loaded by the holder of its lease. Changes stay in memory until `save`."""

    def __init__(self, client_id: str, lease: Lease, state: State, messages: list[Message]) -> None:
        self.client_id = client_id
        self.state = state
        self.messages = messages
        """The end of the history."""
        self._lease = lease
        self._stored = len(messages)
        self._retired: list[Progress] = []

    @classmethod
    def load(cls, tx: Tx, lease: Lease, client_id: str, first_agent: str, recent: int) -> Self:
        """Read the state, the `recent` latest messages, and all the messages of an unfinished turn."""
        if (state := load_state(tx, client_id)) is None:
            return cls(client_id, lease, State(first_agent), [])
        start = state.length - recent
        if state.turn and not state.turn.finished:
            start = min(start, state.turn.start)
        return cls(client_id, lease, state, load_messages(tx, client_id, start))

    def find_turn(self, tx: Tx, message_id: str) -> Progress | None:
        if self.state.turn is None or self.state.turn.message_id == message_id:
            return self.state.turn
        sql = "SELECT turn FROM chat_turns WHERE client_id = ? AND message_id = ?"
        row = tx.one(sql, self.client_id, message_id)
        return _codecs().turn.validate_json(row[0]) if row else None

    def append(self, message: Message) -> None:
        self.messages.append(message)
        self.state.length += 1

    def append_exchange(self, agent: str, call: ToolCall, content: str) -> None:
        """Add a call that no model made, with its result. A model takes tool output only after a call."""
        self.append(Message("assistant", tool_calls=(call,), agent=agent))
        self.append(Message("tool", content, tool_call_id=call.id))

    def enter(self, turn: Progress) -> None:
        """Make this the latest turn."""
        if (last := self.state.turn) and last is not turn:
            if not last.finished:
                last.answer = replace(self.answer(last), status="interrupted")
                last.finished = True
            self._retired.append(last)
        self.state.turn = turn
        ended = [tracked for tracked in self.state.actions if not tracked.waits]
        for tracked in ended[:-_MAX_UNTOLD]:  # Left by turn after turn of errors.
            self.state.actions.remove(tracked)

    def answer(self, turn: Progress, text: str = "") -> Turn:
        """Build a turn's answer, with the actions that it reported before and those not yet reported."""
        actions = tuple([action.result for action in self.state.actions if action.news and action.result])
        if turn.answer:
            fresh = {action.id for action in actions}
            earlier = (old for old in turn.answer.actions if old.id not in fresh and old.held_by not in fresh)
            actions = (*earlier, *actions)
        return Turn(turn.message_id, status_of(actions), text, self.state.agent, actions, turn.usage)

    def change_agent(self, agent: str) -> None:
        if agent != self.state.agent:
            self.state.came_from, self.state.agent = self.state.agent, agent

    def save(self, tx: Tx) -> None:
        """Store every change, or raise LeaseLost. It may be repeated, as after a write that timed out."""
        self._lease.check(tx)
        tx.run(
            "INSERT INTO chat_conversations VALUES (?, ?) "
            "ON CONFLICT (client_id) DO UPDATE SET state = excluded.state",
            *(self.client_id, _codecs().state.dump_json(self.state).decode()),
        )
        codecs, fresh = _codecs(), self.messages[self._stored :]
        for position, message in enumerate(fresh, self.state.length - len(fresh)):
            body = codecs.message.dump_json(message, exclude_defaults=True).decode()
            sql = "INSERT INTO chat_messages VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            tx.run(sql, self.client_id, position, body)
        for turn in self._retired:
            tx.run(
                "INSERT INTO chat_turns VALUES (?, ?, ?) "
                "ON CONFLICT (client_id, message_id) DO UPDATE SET turn = excluded.turn",
                *(self.client_id, turn.message_id, codecs.turn.dump_json(turn).decode()),
            )

    def mark_stored(self) -> None:
        """Note that the changes are stored. Call it once a transaction with `save` in it has committed."""
        self._stored = len(self.messages)
        self._retired.clear()


def status_of(actions: tuple[ActionResult, ...]) -> TurnStatus:
    statuses = {action.status for action in actions}
    if "unknown" in statuses or "held" in statuses:
        return "unknown"
    if "needs_approval" in statuses:
        return "needs_approval"
    return "under_way" if "under_way" in statuses else "completed"
