"""Carrying conversations on by themselves, once what they wait for has moved in any process."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass

from remit.chat import halts, records
from remit.chat.loop import Loop
from remit.chat.responding import resume
from remit.chat.runtime import Runtime
from remit.chat.turns import CarriedOn, ChatError, Turn
from remit.journal import EmbeddedJournal
from remit.storage import StorageError, Tx
from remit.support.calls import call
from remit.support.tasks import Tasks

log = logging.getLogger("remit.chat")

_AT_ONCE = 32
_MAX_DOUBLINGS = 8
_MAX_DOUBLINGS_WHEN_CHEAP = 2
_MAX_FAILED_TURNS = 10
_ELSEWHERE = ("waiting", "under_way")

Moves = dict[str, str | None]
"""Entries that may have moved on, each with its status in the journal."""


@dataclass(slots=True)
class _Tries:
    """How one conversation has been tried since its entries last changed. The pauses double."""

    moves: Moves
    count: int = 0
    failed_turns: int = 0
    next_at: float = 0


def _has_moved(told: str, status: str | None) -> bool:
    """Whether an entry is worth a look. An unknown outcome is left to a person, or to the next message."""
    return not told or not (
        status == "needs_approval" or (told == "unknown" and status in ("running", "unknown"))
    )


class Watcher:
    """Looks at the store every `poll_s`. Several processes may: a conversation's lease lets one through."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._tries: dict[str, _Tries] = {}
        self._busy: set[str] = set()
        self._looking = Tasks()
        self._woken = asyncio.Event()

    def start(self) -> None:
        self._woken, self._tries = asyncio.Event(), {}
        self._looking.start(self._watch())

    async def stop(self) -> None:
        """Start no more turns. The runtime's closing waits for those that are under way."""
        await self._looking.stop()

    def wake(self) -> None:
        self._woken.set()

    async def _watch(self) -> None:
        while True:
            self._woken.clear()
            try:
                self._start_turns(await self._runtime.opened().db.read(_due))
            except StorageError as error:
                log.warning("could not look for conversations to carry on: %s", error)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._runtime.limits.poll_s):
                    await self._woken.wait()

    def _start_turns(self, due: dict[str, Moves]) -> None:
        known = self._tries
        self._tries = {
            client_id: tries if (tries := known.get(client_id)) and tries.moves == moves else _Tries(moves)
            for client_id, moves in due.items()
        }
        for client_id, tries in sorted(self._tries.items(), key=lambda each: each[1].next_at):
            if tries.next_at > time.monotonic() or len(self._busy) >= _AT_ONCE:
                return
            if client_id not in self._busy and client_id not in self._runtime.loops:
                self._busy.add(client_id)
                self._runtime.tasks.start(self._try(client_id, tries))

    async def _try(self, client_id: str, tries: _Tries) -> None:
        doublings = _MAX_DOUBLINGS
        try:
            if not await self._is_ready(tries.moves):
                doublings = _MAX_DOUBLINGS_WHEN_CHEAP
            elif turn := await self._runtime.hold(client_id, _carry_on, wait=False):
                tries.failed_turns += turn.status == "error"
        except Exception as error:
            if isinstance(error, ChatError) and error.code == "busy":
                doublings = 0
            elif self._looking:  # Or else the swarm has closed meanwhile.
                log.warning("could not carry a conversation on", exc_info=True)
        finally:
            self._busy.remove(client_id)
        pause_s = self._runtime.limits.poll_s * 2 ** min(tries.count, doublings)
        tries.next_at = time.monotonic() + (pause_s if tries.failed_turns < _MAX_FAILED_TURNS else math.inf)
        tries.count += 1

    async def _is_ready(self, moves: Moves) -> bool:
        """False if all that may have moved is elsewhere, and each action says that it has not."""
        if not all(status in _ELSEWHERE for status in moves.values()):
            return True
        journal = self._runtime.opened()
        for entry in await journal.db.read(lambda tx: [journal.find(tx, id) for id in moves]):
            action = entry and self._runtime.team.action(entry.action)
            if not (action and action.is_ready) or await call(
                action.is_ready, (entry,), self._runtime.limits.tool_timeout_s
            ):
                return True
        return False


def _due(tx: Tx) -> dict[str, Moves]:
    waiting = records.waiting(tx)
    statuses = EmbeddedJournal.statuses(tx, [id for waits in waiting.values() for id in waits])
    due = {}
    for client_id, waits in waiting.items():
        moves: Moves = {
            id: statuses.get(id) for id, told in waits.items() if _has_moved(told, statuses.get(id))
        }
        if moves and not halts.of_client(tx, client_id):
            due[client_id] = moves
    return due


async def _carry_on(loop: Loop) -> Turn | None:
    conversation = loop.conversation
    waits = conversation.waits()
    statuses = await loop.db.read(lambda tx: EmbeddedJournal.statuses(tx, [*waits]))
    if not any(_has_moved(told, statuses.get(id)) for id, told in waits.items()):
        return None  # Another turn has dealt with it since.
    if any(tracked.had_deps for tracked in conversation.state.actions) and await loop.load_deps() is None:
        log.warning("a conversation needs deps to carry on: give the swarm `deps=`, or resume it yourself")
        return None
    if loop.turn.cancelled:  # Its calls that had not begun stay unrun.
        await loop.answer_calls(may_begin=False)
    turn = await resume(loop)
    if turn:
        conversation.notices.append(CarriedOn(conversation.client_id, turn))
    return turn
