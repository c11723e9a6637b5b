"""A job's progress and partial text: how an agent sends them, and how a client reads them."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from remit.protocol import ProtocolError, verify
from remit.protocol.updates import MAX_UPDATE_CHARS, MAX_UPDATES_PER_S, Update, UpdateKind
from remit.protocol.wire import MAX_MESSAGE_BYTES
from remit.support.rates import RateLimiter
from remit.support.text import clean_text

_PAUSE_S = 0.25
"""Two updates for each pause stay well within MAX_UPDATES_PER_S."""
_LAST_PIECES = 4
_MAX_UPDATES = 30_000


class UpdateWriter:
    """Sends a job's updates at a steady rate. Pieces of text are joined, and the latest progress wins."""

    def __init__(self, send: Callable[[Update], None]) -> None:
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()  # A plain handler runs in a thread.
        self._progress = self._partial = ""
        self._room = MAX_MESSAGE_BYTES
        self._number = 0
        self._is_sending = self._is_closed = False

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A Job can be copied or sent to another process, where it sends no updates."""
        return type(None), ()

    def add(self, kind: UpdateKind, text: str) -> None:
        if not isinstance(text, str):
            raise ProtocolError(f"should be text, not {type(text).__name__}", field=kind)
        with self._lock:
            if kind == "progress":
                self._progress = clean_text(text, MAX_UPDATE_CHARS)
            else:
                self._partial += (piece := clean_text(text[: self._room], MAX_MESSAGE_BYTES))
                self._room -= len(piece)
            if not (self._is_sending or self._is_closed):
                self._is_sending = True
                self._loop.call_soon_threadsafe(self._tick)

    def close(self) -> None:
        """Send a little more of what waits, ahead of the answer. The answer has the whole text anyway."""
        with self._lock:
            for _ in range(0 if self._is_closed else _LAST_PIECES):
                self._send_some()
            self._is_closed = True

    def _tick(self) -> None:
        with self._lock:
            self._is_sending = not self._is_closed and self._send_some()
            if self._is_sending:
                self._loop.call_later(_PAUSE_S, self._tick)

    def _send_some(self) -> bool:
        due: dict[UpdateKind, str] = {"progress": self._progress, "partial": self._partial[:MAX_UPDATE_CHARS]}
        self._progress, self._partial = "", self._partial[MAX_UPDATE_CHARS:]
        for kind, text in due.items():
            if text:
                # From the clock, so that the numbers of an agent that was restarted still rise.
                self._number = max(self._number + 1, time.time_ns() // 1000)
                self._send(Update(number=self._number, type=kind, text=text))
        return any(due.values())


class UpdateReader:
    """Passes the genuine updates of one attempt, each once, and within the limits."""

    def __init__(self, agent_id: str, acceptance_digest: str) -> None:
        self._source = (agent_id, acceptance_digest)
        self._rate = RateLimiter(MAX_UPDATES_PER_S)
        self._number = -1
        self._count = 0

    def read(self, token: str) -> Update | None:
        if self._count < _MAX_UPDATES and not self._rate.take(""):
            with suppress(ProtocolError):
                signed = verify(token, Update)
                if (signed.signer, signed.answers) == self._source and signed.message.number > self._number:
                    self._number, self._count = signed.message.number, self._count + 1
                    return signed.message
        return None
