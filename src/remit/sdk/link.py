"""One WebSocket to a hub. It registers, reconnects, and repeats a request until it is answered."""

import asyncio
import itertools
import logging
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

from remit.protocol import ConfigError, Identity, ProtocolError, RemitError
from remit.protocol.deals import plain_code
from remit.protocol.formats import printable
from remit.protocol.frames import (
    SOCKET_PATH,
    AgentProfile,
    Call,
    Ended,
    Error,
    Execute,
    FromHub,
    Outbox,
    Progress,
    Registration,
    Result,
    ToHub,
    check_frame,
    split_batch,
)
from remit.support.tasks import wake, within
from remit.support.text import describe_network_error

if TYPE_CHECKING:
    from ssl import SSLContext

    from websockets.asyncio.client import ClientConnection

log = logging.getLogger("remit.sdk")

_SCHEMES = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}
_KNOWN_FRAMES = ("challenge", "welcome", "call", "execute", "ended", "progress", "result", "error")
_OPEN_TIMEOUT_S = 10
_MAX_BACKOFF_S = 2.0
_MAX_MESSAGE_BYTES = 16 * 2**20


class HubError(RemitError):
    """The hub refused a request, or could not be reached. With a `key`, the call can be made again."""

    code = "hub_unreachable"


@dataclass(slots=True)
class _Request:
    frame: ToHub
    on_progress: Callable[[Progress], None] | None
    stir: "asyncio.Future[None]"
    answer: Result | Error | None = None


def socket_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in _SCHEMES and parts.hostname and parts.port != 0:
            path = parts.path.rstrip("/").removesuffix(SOCKET_PATH) + SOCKET_PATH
            return parts._replace(scheme=_SCHEMES[parts.scheme], path=path, fragment="").geturl()
    except (ValueError, AttributeError):
        pass
    raise ConfigError("a hub's URL looks like http://127.0.0.1:8700 or wss://hub.example.com")


class Link:
    """A connection to a hub that reconnects for as long as it is open.

    A request fails once the hub has been out of reach for `patience_s`.
    """

    def __init__(
        self,
        url: str,
        identity: Identity,
        *,
        ssl: "SSLContext | None",
        patience_s: float,
        profile: AgentProfile | None = None,
        on_work: Callable[[Call | Execute | Ended], None] | None = None,
    ) -> None:
        self._url = socket_url(url)
        self._host = str(urlsplit(url).hostname)
        self._where = urlsplit(url).netloc.rpartition("@")[2]
        self._identity = identity
        self._ssl = ssl
        self._patience_s = patience_s
        self._profile = profile
        self._on_work = on_work
        self._ids = itertools.count(1)
        self._requests: dict[int, _Request] = {}
        self._outbox: Outbox | None = None
        self._unsent = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._lost_at = 0.0
        self.routes: Sequence[str] = ()
        """The typed capabilities that the hub last said it knows."""
        self._trouble = HubError("the connection to the hub is closed")

    @property
    def alive(self) -> bool:
        return self._task is not None and not self._task.done()

    @property
    def connected(self) -> bool:
        return self._outbox is not None

    async def open(self, *, keep_trying: bool = False) -> None:
        """Connect and register. Unless told to keep trying, fail if the first try does."""
        registered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._maintain(registered, keep_trying))
        try:
            await asyncio.wait([registered, self._task], return_when=asyncio.FIRST_COMPLETED)
            if not registered.done():
                await self.wait_closed()
        except BaseException:
            await self.close()
            raise

    async def wait_closed(self) -> None:
        """Wait until the hub turns this peer away for good, and raise its reason."""
        assert self._task
        await asyncio.shield(self._task)
        raise self._trouble

    async def close(self) -> None:
        if self._task and not self._task.done():
            self._trouble = HubError("the connection to the hub was closed", code="closed")
            self._task.cancel()
            await asyncio.wait([self._task])

    def send(self, frame: ToHub) -> None:
        """Send a frame if there is a connection, and drop it if not."""
        if self._outbox:
            self._outbox.add(frame)
            self._unsent.set()

    async def request(
        self,
        frame: dict[str, Any],
        *,
        timeout_s: float,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Result:
        frame["id"] = request_id = next(self._ids)
        began, pause_s, new_future = time.monotonic(), 0.01, asyncio.get_running_loop().create_future
        request = self._requests[request_id] = _Request(cast(ToHub, frame), on_progress, new_future())
        try:
            self.send(request.frame)
            while True:
                if self.alive:
                    await within(1, request.stir)
                answer, request.answer, request.stir = request.answer, None, new_future()
                now = time.monotonic()
                if answer is None:
                    if not self.alive or (
                        not self._outbox and now - max(began, self._lost_at) > self._patience_s
                    ):
                        raise HubError(self._trouble.message, code=self._trouble.code)
                    if now - began > timeout_s:
                        raise HubError(f"the hub has not answered in {timeout_s:g} s", code="timeout")
                elif answer["type"] == "result":
                    return answer
                elif "retryAfterSeconds" not in answer or now - began > timeout_s:
                    raise _refusal(answer)
                else:
                    pause_s = min(max(2 * pause_s, answer["retryAfterSeconds"]), _MAX_BACKOFF_S)
                    await asyncio.sleep(pause_s * random.uniform(1, 1.5))
                    self.send(request.frame)
        finally:
            del self._requests[request_id]

    async def _maintain(self, registered: "asyncio.Future[None]", keep_trying: bool) -> None:
        from ssl import SSLCertVerificationError

        from websockets.exceptions import WebSocketException

        backoff_s, complained = 0.05, False
        try:
            while True:
                try:
                    last_word = await self._converse(registered)
                    self._trouble = _refusal(last_word)
                    if "retryAfterSeconds" not in last_word:
                        if registered.done():
                            log.warning("the hub has hung up for good: %s", self._trouble)
                        return
                except (OSError, WebSocketException, ProtocolError, EOFError) as error:
                    why = printable(describe_network_error(error), 200)
                    self._trouble = HubError(f"cannot reach a hub at {self._where} ({why}); is it running?")
                    if isinstance(error, SSLCertVerificationError) and not registered.done():
                        return
                if not (registered.done() or keep_trying):
                    return
                if self._outbox:
                    self._outbox, self._lost_at, complained = None, time.monotonic(), False
                    backoff_s = 0.05
                if not complained:
                    # A client's calls report an outage themselves. An agent has only its log.
                    log.log(
                        logging.WARNING if self._profile else logging.INFO, "%s Trying again.", self._trouble
                    )
                    complained = True
                await asyncio.sleep(backoff_s * random.uniform(0.5, 1))
                backoff_s = min(2 * backoff_s, _MAX_BACKOFF_S)
        finally:
            self._outbox = None
            for request in self._requests.values():
                wake(request.stir)

    async def _converse(self, registered: "asyncio.Future[None]") -> Error:
        """Hold one connection until it breaks, or until the hub ends it with an error."""
        from websockets.asyncio.client import connect

        options: dict[str, Any] = {"ssl": self._ssl} if self._ssl and self._url.startswith("wss") else {}
        socket = await connect(
            self._url,
            compression=None,
            max_size=_MAX_MESSAGE_BYTES,
            open_timeout=_OPEN_TIMEOUT_S,
            close_timeout=1,
            proxy=None if self._host in ("127.0.0.1", "localhost", "::1") else True,
            **options,
        )
        outbox = Outbox()
        writer = asyncio.create_task(self._write(socket, outbox))
        try:
            async with asyncio.timeout(_OPEN_TIMEOUT_S) as registering:
                while True:
                    for raw in split_batch(await socket.recv(decode=False)):
                        if raw.get("type") not in _KNOWN_FRAMES:
                            continue  # From a newer hub.
                        frame: FromHub = check_frame(raw, FromHub)
                        if frame["type"] == "challenge":
                            self.routes = frame.get("routes", ())
                            proof = Registration(hub=self._host, nonce=frame["nonce"], agent=self._profile)
                            outbox.add({"type": "register", "registration": self._identity.sign(proof).token})
                            self._unsent.set()
                        elif frame["type"] == "welcome":
                            registering.reschedule(None)
                            self._outbox = outbox
                            for request in self._requests.values():
                                self.send(request.frame)
                            wake(registered)
                        elif frame["type"] == "error" and frame.get("fatal"):
                            return frame
                        else:
                            self._deliver(frame)
        finally:
            writer.cancel()
            await asyncio.wait([writer])
            await socket.close()

    async def _write(self, socket: "ClientConnection", outbox: Outbox) -> None:
        from websockets.exceptions import ConnectionClosed

        with suppress(ConnectionClosed):
            while True:
                await self._unsent.wait()
                while outbox.size_bytes:
                    await socket.send(outbox.take(), text=True)
                self._unsent.clear()

    def _deliver(self, frame: Call | Execute | Ended | Progress | Result | Error) -> None:
        if frame["type"] == "call" or frame["type"] == "execute" or frame["type"] == "ended":
            if self._on_work:
                self._on_work(frame)
        elif frame["type"] == "error" and "id" not in frame:
            log.warning("the hub refused a message: %s", printable(frame["message"]))
        elif request := self._requests.get(frame["id"]):
            if frame["type"] != "progress":
                request.answer = frame
                wake(request.stir)
            elif request.on_progress:
                request.on_progress(frame)


def _refusal(frame: Error) -> HubError:
    return HubError(printable(frame["message"]), code=plain_code(frame["code"]))
