"""One peer's WebSocket: the challenge, then its frames in and the hub's frames out."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from starlette.types import Receive, Scope, Send

from remit.hub.access import asked_host
from remit.hub.errors import TryLater, error_frame
from remit.hub.exchange import Exchange
from remit.hub.jobs import Bid
from remit.protocol import ProtocolError, RemitError
from remit.protocol.frames import (
    Accept,
    AgentInfo,
    Error,
    Finish,
    FromHub,
    Heard,
    ListAgents,
    Outbox,
    Report,
    Result,
    Submit,
    ToHub,
    check_frame,
    split_batch,
)
from remit.protocol.intents import TYPED_INTENTS
from remit.storage import StorageError
from remit.support.tasks import Tasks

log = logging.getLogger("remit.hub")

_ROUTES = [str(kind.capability) for kind in TYPED_INTENTS]
_REGISTER_WITHIN_S = 10
_LINGER_S = 1
_UNHURRIED_S = 0.02
_MAX_FRAMES_PER_TURN = 16
"""Short turns let the next party start on the first frames of a burst, and let other peers in."""
_GOODBYE = 1000
_AGENT_FRAMES = ("offer", "respond", "fail", "update", "heard")


class _Closed(Exception):
    """The socket has closed, with this code."""


class Connection:
    """Serves one peer's WebSocket. Its requests run in `requests`, and finish even if it closes."""

    def __init__(
        self, exchange: Exchange, requests: Tasks, scope: Scope, receive: Receive, send: Send
    ) -> None:
        self.identity = ""
        self.agent: AgentInfo | None = None
        self._exchange = exchange
        self._requests = requests
        self._host = asked_host(scope)
        self._transport: asyncio.Transport = scope["state"]["transport"]
        self._receive = receive
        self._send = send
        self._outbox = Outbox()
        self._unsent = asyncio.Event()
        self._ending = False
        self._calls_unanswered = 0

    async def serve(self, *, has_room: bool) -> None:
        await self._receive()
        await self._send({"type": "websocket.accept"})
        writer, for_good = asyncio.create_task(self._write()), False
        try:
            if not has_room:
                raise TryLater("the hub has all the connections that it takes", code="overloaded", after_s=1)
            await self._register()
            while not self._ending:
                for count, frame in enumerate(await self._read(), 1):
                    self._take(frame)
                    if count % _MAX_FRAMES_PER_TURN == 0:
                        await asyncio.sleep(0)
        except _Closed as closed:
            for_good = closed.args[0] == _GOODBYE
        except RemitError as error:
            self.hang_up(error)
        finally:
            self._ending = True
            self._unsent.set()
            if self._exchange.directory.local.get(self.identity) is self:
                with suppress(StorageError):
                    await self._exchange.depart(self.identity, for_good=for_good)
            if not (await asyncio.wait([writer], timeout=_LINGER_S))[0]:
                self._transport.abort()
                await writer
            self._exchange.access.unsent_bytes -= self._outbox.size_bytes

    def send(self, frame: FromHub, *, urgent: bool = True) -> None:
        """Queue a frame. One that is not urgent waits a moment for another to travel with."""
        if self._ending:
            return
        access, before = self._exchange.access, self._outbox.size_bytes
        backlog = before / access.backlog_limit()
        if backlog > 1:
            log.warning("dropped %s, which does not read what it is sent", self.identity)
            self._exchange.telemetry.refused("slow_reader")
            self._ending = True
            self._transport.abort()
        # Others cause these, so a peer that is behind misses some rather than lose its connection.
        elif backlog < 0.5 or not (frame["type"] in ("call", "ended") or "update" in frame):
            self._calls_unanswered += frame["type"] == "call"
            self._outbox.add(frame)
            access.unsent_bytes += self._outbox.size_bytes - before
            if urgent:
                self._unsent.set()
            elif not before:
                asyncio.get_running_loop().call_later(_UNHURRIED_S, self._unsent.set)

    def hang_up(self, error: RemitError) -> None:
        self.send({**self._refusal(error), "fatal": True})
        self._ending = True
        asyncio.get_running_loop().call_later(2 * _LINGER_S, self._transport.abort)

    async def _write(self) -> None:
        with suppress(OSError, RuntimeError):  # What an ASGI server raises once the socket has closed.
            while not self._ending or self._outbox.size_bytes:
                await self._unsent.wait()
                while self._outbox.size_bytes:
                    before, text = self._outbox.size_bytes, self._outbox.take().decode()
                    self._exchange.access.unsent_bytes -= before - self._outbox.size_bytes
                    await self._send({"type": "websocket.send", "text": text})
                self._unsent.clear()
            await self._send({"type": "websocket.close", "code": 1008})

    async def _read(self) -> list[dict[str, Any]]:
        event = await self._receive()
        if event["type"] == "websocket.disconnect":
            raise _Closed(event["code"])
        return split_batch(event.get("text") or event.get("bytes") or "")

    async def _register(self) -> None:
        exchange, nonce = self._exchange, secrets.token_urlsafe(24)
        self.send({"type": "challenge", "nonce": nonce, "routes": _ROUTES})
        try:
            async with asyncio.timeout(_REGISTER_WITHIN_S):
                frames = await self._read()
        except TimeoutError:
            raise TryLater("no registration came in time", code="unauthorized") from None
        if len(frames) != 1 or (frame := check_frame(frames[0], ToHub))["type"] != "register":
            raise ProtocolError("the first message should be one register frame", code="unauthorized")
        signed = exchange.access.register(frame["registration"], nonce, self._host)
        self.identity = signed.signer
        if not (profile := signed.message.agent):
            return self.send({"type": "welcome"})
        exchange.access.charge(self.identity)
        self.agent = AgentInfo(
            id=self.identity, name=profile.name, capabilities=profile.capabilities, chains=profile.chains
        )
        await exchange.records.arrive(self.agent, exchange.directory.replica)
        if isinstance(earlier := exchange.directory.local.get(self.identity), Connection):
            earlier.hang_up(RemitError("another agent has connected with this identity", code="replaced"))
        self.send({"type": "welcome"})
        return await exchange.arrive(self.agent, self)

    def _take(self, raw: dict[str, Any]) -> None:
        if self._ending:
            return
        access = self._exchange.access
        try:
            if raw.get("type") == "offer" and self._calls_unanswered:
                self._calls_unanswered -= 1  # The hub asked for it, so it is free.
            else:
                access.charge(self.identity)
            frame: ToHub = check_frame(raw, ToHub)
            if frame["type"] == "register" or (frame["type"] in _AGENT_FRAMES) != (self.agent is not None):
                raise RemitError(f"this connection cannot send {frame['type']}", code="forbidden")
            if frame["type"] == "offer":
                self._exchange.offer(self.identity, frame)
            elif frame["type"] == "update":
                self._exchange.update(self.identity, frame)
            else:
                size = sum(len(value) for value in frame.values() if isinstance(value, str))
                self._requests.start(self._answer(frame, access.reserve(self.identity, size)))
        except RemitError as error:
            self.send(self._refusal(error, raw.get("id")))

    async def _answer(
        self, frame: Submit | Accept | Report | ListAgents | Finish | Heard, done: Callable[[], None]
    ) -> None:
        exchange, sender = self._exchange, self.identity
        result: Result = {"type": "result", "id": frame["id"]}

        def progress(bid: Bid | None) -> None:
            news = {"bid": bid.view()} if bid else {}
            self.send({"type": "progress", "id": frame["id"], **news})  # type: ignore[arg-type]

        def update(token: str) -> None:
            self.send({"type": "progress", "id": frame["id"], "update": token})

        try:
            if frame["type"] == "submit":
                watcher = progress if frame.get("watch") else None
                job = await exchange.submit(
                    sender, frame["intent"], frame.get("agents"), keep=frame.get("keep", ()), watcher=watcher
                )
                result["job"] = job.view(unchecked=frame.get("checksQuotes", False))
                result["maxAttempts"] = int(exchange.rules.max_attempts)
            elif frame["type"] == "accept":
                attempt = await exchange.accept(
                    sender,
                    frame["acceptance"],
                    within_s=frame.get("withinSeconds", 0),
                    watcher=update if frame.get("watch") else None,
                )
                result["attempt"] = attempt.view()
            elif frame["type"] == "report":
                await exchange.report(sender, frame["outcome"])
            elif frame["type"] == "agents":
                result["agents"] = [agent.to_dict() for agent in exchange.directory.connected()]
            elif frame["type"] == "heard":
                await exchange.records.outcomes.heard(sender, frame["intentId"])
            else:
                await exchange.finish(
                    sender, frame["intentId"], frame["token"], failed=frame["type"] == "fail"
                )
            self.send(result, urgent=self.agent is None)
        except RemitError as error:
            self.send(self._refusal(error, frame["id"]))
        except Exception:
            log.exception("a %s request failed", frame["type"])
            self.send(self._refusal(RemitError("the hub failed; see its log", code="internal"), frame["id"]))
        finally:
            done()

    def _refusal(self, error: RemitError, request_id: object = None) -> Error:
        frame = error_frame(error)
        self._exchange.telemetry.refused(frame["code"])
        if type(request_id) is int and 0 <= request_id < 2**53:
            frame["id"] = request_id
        return frame
