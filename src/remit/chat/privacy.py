"""Export and erasure of one client, and retention."""

import json
import time
from typing import Any

from pydantic_core import to_jsonable_python

from remit.chat import halts, records
from remit.chat.loop import Loop
from remit.chat.runtime import Runtime
from remit.chat.turns import ChatError
from remit.journal import EmbeddedJournal, Entry, Happened
from remit.storage import Tx
from remit.support.calls import call


def export(tx: Tx, client_id: str) -> dict[str, Any]:
    """All that the store holds of a client, as JSON's types."""
    state, halted = records.load_state(tx, client_id), halts.of_client(tx, client_id)
    exported: dict[str, Any] = to_jsonable_python(
        {
            "client_id": client_id,
            "agent": state and state.agent,
            "state": json.loads(records.load_data(tx, client_id) or "null"),
            "summary": state and state.summary and state.summary.text,
            "messages": records.load_history(tx, client_id),
            "actions": EmbeddedJournal.of_client(tx, client_id),
            "pause": halted.get("paused"),
            "ban": halted.get("banned"),
        }
    )
    return exported


async def erase(runtime: Runtime, client_id: str) -> list[Entry]:
    """Erase a client who is halted for that, in one write. Returns the entries that are left unknown."""
    journal = runtime.opened()

    async def work(loop: Loop) -> list[Entry]:
        happened: dict[str, bool] = {}
        for entry in await journal.db.read(lambda tx: journal.of_client(tx, client_id)):
            action = runtime.team.action(entry.action)
            if action and action.withdraw and entry.status in ("waiting", "under_way", "running", "unknown"):
                verdict = await call(action.withdraw, (entry,), runtime.limits.tool_timeout_s)
                if verdict is True or isinstance(verdict, Happened):
                    happened[entry.id] = verdict is not True

        def delete(tx: Tx) -> list[Entry]:
            loop.conversation.delete(tx)
            halts.erase(tx, client_id)
            return journal.erase_client(tx, client_id, happened)

        return await journal.db.write(delete)

    return await runtime.hold(client_id, work)


async def prune(runtime: Runtime, before: float) -> int:
    """Delete the conversations that have been idle since then, and count them. Finish cut-off erasures."""
    db = runtime.opened().db

    def tidy(tx: Tx) -> list[halts.Halt]:
        records.date_undated(tx, time.time())
        halts.drop_ended(tx)
        return halts.of_kind(tx, "erasing")

    async def delete_if_idle(loop: Loop) -> bool:
        conversation = loop.conversation

        def delete(tx: Tx) -> bool:
            if conversation.halt == "paused" or not records.idle(tx, before, conversation.client_id):
                return False
            conversation.delete(tx)
            return True

        return await db.write(delete, sync=False)  # The lease's release is synced.

    count = 0
    for halt in await db.write(tidy):
        await erase(runtime, halt.client_id or "")
    for client_id in await db.read(lambda tx: records.idle(tx, before)):
        try:
            count += await runtime.hold(client_id, delete_if_idle, wait=False)
        except ChatError as error:
            if error.code != "busy":  # One that is in use is not idle.
                raise
    return count
