"""Notes between replicas, over NATS. Any of them may be lost: each is repeated, or read from the database."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

from remit.protocol import ConfigError, RemitError

log = logging.getLogger("remit.hub")

Note = dict[str, Any]
_CONNECT_TIMEOUT_S = 10
_COMPLAIN_EVERY_S = 10
_MAX_QUEUED_BYTES = 32 * 2**20


class Bus:
    """Sends and receives notes between replicas.

    Replicas that share a database share a `cluster` name, so one NATS can serve several clusters.
    """

    def __init__(self, url: str, replica: str) -> None:
        try:
            from nats.aio.client import Client
        except ImportError as error:
            raise ConfigError("NATS needs Remit's `cluster` extra") from error
        self._nats = Client()
        self._url = url
        self._replica = replica
        self._prefix = ""
        self._queue: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue()
        self._queued_bytes = 0

    @property
    def connected(self) -> bool:
        return self._nats.is_connected

    async def open(self, cluster: str, receive: Callable[[Note], None]) -> None:
        from nats.errors import Error

        quiet_until = 0.0

        async def deliver(message: Any) -> None:
            receive(from_json(message.data))

        async def complain(error: Exception) -> None:
            nonlocal quiet_until
            if (now := time.monotonic()) >= quiet_until:
                quiet_until = now + _COMPLAIN_EVERY_S
                log.warning("trouble with NATS: %s", type(error).__name__)

        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                await self._nats.connect(
                    self._url.split(","),
                    no_echo=True,
                    max_reconnect_attempts=-1,
                    reconnect_time_wait=0.25,  # type: ignore[arg-type]
                    ping_interval=5,
                    error_cb=complain,
                )
        except (Error, OSError, ValueError):
            # The library's message may quote the URL, password and all.
            raise RemitError("cannot connect to NATS at the given URL", code="nats_unavailable") from None
        self._prefix = f"remit.v1.{cluster}"
        for name in ("all", self._replica):
            await self._nats.subscribe(f"{self._prefix}.{name}", cb=deliver)
        await self._nats.flush()

    def send(self, note: Note, replica: str = "all") -> None:
        if self.connected and self._queued_bytes < _MAX_QUEUED_BYTES:
            self._queue.put_nowait((f"{self._prefix}.{replica}", data := to_json(note)))
            self._queued_bytes += len(data)

    async def run(self) -> None:
        """Publish what `send` queues, until cancelled."""
        while True:
            subject, data = await self._queue.get()
            self._queued_bytes -= len(data)
            with suppress(Exception):  # On a socket that has just closed, uvloop raises RuntimeError.
                await self._nats.publish(subject, data)

    async def close(self) -> None:
        if self._prefix:
            with suppress(OSError, RuntimeError):
                await self._nats.close()
