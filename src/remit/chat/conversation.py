"""One client's conversation, in the hands of its only writer."""

import json
import time
from dataclasses import replace
from typing import Self

from remit.chat import halts, records
from remit.chat.halts import Halt, Halted, HaltKind
from remit.chat.messages import Message, ToolCall
from remit.chat.records import Progress, State, codecs, load_messages
from remit.chat.turns import ActionResult, Notice, Turn, TurnStatus
from remit.storage import Lease, Tx

_MAX_UNTOLD = 256
_LOAD = (
    f"SELECT state, data, data_version, {halts.ANY_HALT} "
    "FROM (SELECT 1) AS one LEFT JOIN chat_conversations ON client_id = ?"
)
_SAVE_IF = (
    "INSERT INTO chat_conversations (client_id, state, waits, active_at) SELECT ?, ?, ?, ? WHERE {} "
    "ON CONFLICT (client_id) DO UPDATE SET state = excluded.state, waits = excluded.waits, "
    "active_at = COALESCE(excluded.active_at, chat_conversations.active_at)"
)
_SAVE = _SAVE_IF.format("TRUE")
_SAVE_UNHINDERED = _SAVE_IF.format(f"{Lease.STANDS} AND NOT {halts.ANY_HALT}")
"""Nearly always enough. It stores nothing if the lease is lost or there is a halt."""


class Conversation:
    """A conversation, loaded by the holder of its lease. Changes stay in memory until `save`."""

    def __init__(self, client_id: str, lease: Lease, state: State) -> None:
        self.client_id = client_id
        self.state = state
        self.messages: list[Message] = []
        """The end of the history."""
        self.data: str | None = None
        """The app's typed state, as JSON."""
        self.data_version = 0
        self.halt: HaltKind | None = None
        """As last seen."""
        self.notices: list[Notice] = []
        """What the app is to be told once the conversation is stored."""
        self.is_watched = False
        """Whether this process carries conversations on by itself."""
        self._lease = lease
        self._hash = halts.client_hash(client_id)
        self._is_new = True
        self._is_deleted = False
        self._stored = self._stored_version = 0
        self._active_at: float | None = None
        self._retired: list[Progress] = []
        self._pause: Halt | None = None

    @classmethod
    def load(cls, tx: Tx, lease: Lease, client_id: str, first_agent: str, recent: int) -> Self:
        """Read the state, the `recent` latest messages, and all the messages of an unfinished turn."""
        self = cls(client_id, lease, State(first_agent))
        ((stored, data, data_version, is_halted),) = tx.all(_LOAD, self._hash, client_id)
        if is_halted:
            self.halt = halts.strongest(tx, client_id)
        if stored is not None:
            self.state = state = codecs().state.validate_json(stored)
            start = state.length - recent
            if state.turn and not state.turn.finished:
                start = min(start, state.turn.start)
            self.messages = load_messages(tx, client_id, start)
            self.data, self.data_version, self._is_new = data, data_version, False
            self.mark_stored()
        return self

    @property
    def next_id(self) -> str:
        """The id that the next message gets, unless it has its own."""
        return records.id_at(self.client_id, self.state.length)

    def find_turn(self, tx: Tx, message_id: str) -> Progress | None:
        if self.state.turn is None or self.state.turn.message_id == message_id:
            return self.state.turn
        sql = "SELECT turn FROM chat_turns WHERE client_id = ? AND message_id = ?"
        row = tx.one(sql, self.client_id, message_id)
        return codecs().turn.validate_json(row[0]) if row else None

    def append(self, message: Message) -> None:
        """Add a message that nobody else has yet, and date it."""
        self._active_at = now = time.time()
        object.__setattr__(message, "at", now)  # A copy would cost as much as making it did.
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

    def change_data(self, data: str) -> None:
        if data != self.data:
            self.data, self.data_version, self._active_at = data, self.data_version + 1, time.time()

    def pause(self, by: str, reason: str) -> Halt:
        self._pause = Halt("paused", self.client_id, by, reason, time.time())
        self.halt = self.halt or "paused"
        return self._pause

    def waits(self) -> dict[str, str]:
        """The entries to look out for, each with the status last told. That is empty if a word is due."""
        carries_on = self.is_watched and not (self.state.turn and self.state.turn.cancelled)
        return {
            tracked.id: tracked.result.status if tracked.waits and tracked.result else ""
            for tracked in self.state.actions
            if (tracked.waits and tracked.result) or (carries_on and tracked.id and tracked.news)
        }

    def save(self, tx: Tx) -> None:
        """Store every change, or raise LeaseLost. It may be repeated, as after a write that timed out."""
        state, lease, codec = self.state, self._lease, codecs()
        is_blank = not (state.turn or state.length or state.came_from or self.data)
        if self._is_deleted or (self._is_new and is_blank):
            lease.check(tx)
            return
        if self._pause:
            halts.put(tx, self._pause, replace=False)
        waits = json.dumps(found) if state.actions and (found := self.waits()) else None
        row = (self.client_id, codec.state.serializer.to_json(state).decode(), waits, self._active_at)
        if self.halt or not tx.run(_SAVE_UNHINDERED, *row, lease.name, lease.holder, lease.fence, self._hash):
            lease.check(tx)
            tx.run(_SAVE, *row)
            self.halt = halts.strongest(tx, self.client_id)
        if self.data is not None and self.data_version > self._stored_version:
            records.store_data(tx, self.client_id, self.data, self.data_version)
        fresh = self.messages[self._stored :]
        for position, message in enumerate(fresh, state.length - len(fresh)):
            body = codec.message.serializer.to_json(message, exclude_defaults=True).decode()
            sql = "INSERT INTO chat_messages VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            tx.run(sql, self.client_id, position, body)
        for turn in self._retired:
            tx.run(
                "INSERT INTO chat_turns VALUES (?, ?, ?) "
                "ON CONFLICT (client_id, message_id) DO UPDATE SET turn = excluded.turn",
                *(self.client_id, turn.message_id, codec.turn.dump_json(turn).decode()),
            )

    def save_unless_halted(self, tx: Tx) -> None:
        """`save`, for the write that precedes an effect. A halt raises Halted, which undoes that write."""
        self.save(tx)
        if self.halt:
            raise Halted

    def mark_stored(self) -> None:
        """Note that the changes are stored. Call it once a transaction with `save` in it has committed."""
        self._stored, self._stored_version, self._pause = len(self.messages), self.data_version, None
        self._retired.clear()

    def delete(self, tx: Tx) -> None:
        """Delete the conversation. Nothing is saved after this."""
        self._lease.check(tx)
        self._is_deleted = True
        records.delete(tx, self.client_id)


def status_of(actions: tuple[ActionResult, ...]) -> TurnStatus:
    statuses = {action.status for action in actions}
    if "unknown" in statuses or "held" in statuses:
        return "unknown"
    if "needs_approval" in statuses:
        return "needs_approval"
    return "under_way" if "under_way" in statuses else "completed"
