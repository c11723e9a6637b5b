"""A desk in the owner's process, reached over HTTP with a token. This side has no key or settings."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Union, Unpack
from uuid import uuid4

from remit.actions.arguments import arguments_for
from remit.actions.connection import URL_ADVICE, ServiceLink, ServiceUnavailable
from remit.actions.held import Holdings
from remit.actions.requests import Values
from remit.actions.runs import OFFLINE, OnUpdate, Run
from remit.actions.shorthands import Shorthands
from remit.chains.config import Chain
from remit.protocol import ConfigError, Intent, ProtocolError, RemitError
from remit.wallet.bundles.state import BATCH
from remit.wallet.contacts import Contacts
from remit.wallet.directory import Directory, Holder
from remit.wallet.kinds import kind_of
from remit.wallet.notices.notice import Notice
from remit.wallet.notices.pages import NoticePage, stream
from remit.wallet.payments import Bid, Step
from remit.wallet.policy import Policy

if TYPE_CHECKING:
    from remit.actions.desk import Desk, Filters, RunOptions

_POLL_S, _WATCHED_POLL_S = 20, 1
_LEAST_PAUSE_S = 0.25
_LEAST_RUNNING_S = 120
_PAGE = 200


class RemoteWallet(Directory):
    """The wallet's names as the service tells them, so that `send_intent(desk.wallet, ...)` works."""

    def __init__(self, told: Mapping[str, Any], url: str) -> None:
        self._told = told
        self._url = url
        self.default_chain = told["defaultChain"]
        self.wait_s: float = told["waitS"]

    # Most calls need none of these, and checking them is a fifth of a short command.

    @cached_property
    def chains(self) -> tuple[Chain, ...]:  # type: ignore[override]
        names = ("id", "name", "native", "tokens")
        return tuple(Chain(rpc=self._url, **{n: each[n] for n in names}) for each in self._told["chains"])

    @cached_property
    def accounts(self) -> list[Holder]:  # type: ignore[override]
        told = self._told["chains"]
        return [Holder(on, each["address"]) for on, each in zip(self.chains, told, strict=True)]

    @cached_property
    def contacts(self) -> Contacts:  # type: ignore[override]
        return Contacts(self._told["contacts"], self.chains)

    @cached_property
    def policy(self) -> Policy:  # type: ignore[override]
        told = self._told
        return Policy(max_slippage=Decimal(told["maxSlippage"]), max_bridge_fee=told.get("maxBridgeFee"))


class RemoteDesk(Shorthands):
    """Has a Desk's methods. `confirm`, `by` and `requester` mean nothing here: the token says who asks."""

    wallet: RemoteWallet
    grant: str | None
    loop: asyncio.AbstractEventLoop | None = None

    def __init__(self, url: str, token: str) -> None:
        self._service = ServiceLink(url, token)

    async def __aenter__(self) -> Self:
        try:
            told = await self._service.get("wallet")
            self.wallet = RemoteWallet(told, self._service.url)
            self.grant = told["grant"] and told["grant"]["name"]
        except BaseException as error:
            await self.close()
            if isinstance(error, ProtocolError):  # The call has no arguments, so its path is wrong.
                raise ConfigError(f"there is no wallet at {self._service.url}; {URL_ADVICE}") from None
            raise
        self.loop = asyncio.get_running_loop()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self.loop = None
        await self._service.close()

    async def run(self, intent: Intent, *, memo: str | None = None, **options: "Unpack[RunOptions]") -> Run:
        path = "batches/intent" if (kind := kind_of(intent)) and kind.name == BATCH else "intents"
        return await self._ask(path, {"intent": intent.to_dict(), "memo": memo}, intent.id, options)

    async def request(self, name: str, values: Values, **options: "Unpack[RunOptions]") -> Run:
        fields = arguments_for(name).read(values).model_dump()
        return await self._ask(f"requests/{name}", fields, str(uuid4()), options)

    async def resume(
        self,
        key: str,
        *,
        wait_s: float | None = None,
        on_update: OnUpdate | None = None,
        ask_again: bool = False,
    ) -> Run:
        body = {"key": key, "ask_again": ask_again}
        return await self._follow("run/resume", body, wait_s, on_update, is_new=False)

    async def retry(
        self,
        key: str,
        *,
        confirm: object = None,
        min_out: str | None = None,
        wait_s: float | None = None,
        on_update: OnUpdate | None = None,
        **_: object,
    ) -> Run:
        body = {"key": key, "min_out": min_out, "hold": confirm == "later"}
        return await self._follow("run/retry", body, wait_s, on_update, is_new=False)

    async def approve(
        self, id: str, *, wait_s: float | None = None, on_update: OnUpdate | None = None, **_: object
    ) -> Run:
        return await self._follow("approve", {"id": id}, wait_s, on_update, is_new=False)

    async def deny(self, id: str, **_: object) -> Run:
        return Run.model_validate(await self._service.post("deny", {"id": id}))

    async def cancel(self, key: str, **_: object) -> Run:
        return Run.model_validate(await self._service.post("run/cancel", {"key": key}))

    async def speed_up(self, key: str) -> Run:
        return Run.model_validate(await self._service.post("run/speed-up", {"key": key}, repeat=False))

    async def resolve(self, key: str, *, happened: bool, **_: object) -> Run:
        return Run.model_validate(await self._service.post("run/resolve", {"key": key, "happened": happened}))

    async def settle(self) -> list[Run]:
        """The service carries payments on by itself, so this only lists those that are under way."""
        return [run for run in await self.pending() if run.status != "waiting"]

    @asynccontextmanager
    async def settling(self, every_s: float = 5) -> AsyncIterator[None]:
        yield

    async def get(self, key: str, *, brief: bool = False) -> Run | None:
        try:
            return Run.model_validate(await self._service.get("run", key=key, brief=int(brief)))
        except RemitError as error:
            if error.code != "not_found":
                raise
            return None

    async def pending(self) -> list[Run]:
        return [*map(Run.model_validate, await self._service.get("pending"))]

    async def history(self, *, limit: int = 50, offset: int = 0, **filters: "Unpack[Filters]") -> list[Run]:
        runs: list[Run] = []
        while len(runs) < limit:
            size = min(limit - len(runs), _PAGE)
            page = await self._service.get("runs", limit=size, offset=offset + len(runs), **_query(filters))
            runs += map(Run.model_validate, page["runs"])
            if not page["more"]:
                break
        return runs

    async def export(self, **filters: "Unpack[Filters]") -> AsyncIterator[Run]:
        async for line in self._service.lines("runs.jsonl", **_query(filters)):
            yield Run.model_validate_json(line)

    def notices(self, *, after: int | None = None, follow: bool = True) -> AsyncIterator[Notice]:
        return stream(self.notice_page, after, follow, _WATCHED_POLL_S)

    async def notice_page(self, after: int | None) -> NoticePage:
        query = {} if after is None else {"after": after}
        return NoticePage.model_validate(await self._service.get("notices", **query))

    async def holdings(self) -> list[Holdings]:
        return [*map(Holdings.model_validate, await self._service.get("holdings"))]

    async def quotes(self, values: Values) -> list[Bid]:
        return [*map(Bid.model_validate, await self._service.post("quotes", dict(values)))]

    async def _ask(self, path: str, body: dict[str, Any], fresh_key: str, options: "RunOptions") -> Run:
        """Every request has a key, so that sending it again after a lost reply is safe."""
        key = options.get("key")
        body |= {"key": fresh_key if key is None else key, "hold": options.get("confirm") == "later"}
        body["reopen"] = options.get("reopen", True)
        return await self._follow(path, body, options.get("wait_s"), options.get("on_update"), is_new=True)

    async def _follow(
        self,
        path: str,
        body: dict[str, Any],
        wait_s: float | None,
        on_update: OnUpdate | None,
        *,
        is_new: bool,
    ) -> Run:
        """A batch's rows are fetched once, at the end. If the service has gone by then, they are left out."""
        run = await self._poll(path, body | {"brief": True}, wait_s, on_update, is_new)
        try:
            return (await self.get(run.key) or run) if run.kind == BATCH else run
        except RemitError as error:
            return _out_of_date(run, error)

    async def _poll(
        self, path: str, body: dict[str, Any], wait_s: float | None, on_update: OnUpdate | None, is_new: bool
    ) -> Run:
        """Ask, and then ask after it while it is running, or pending within the time to wait.

        For a plan or a batch, the usual time to wait begins again whenever a part gets further.
        """
        began, told = time.monotonic(), set[Step]()
        is_usual_wait, wait_s = wait_s is None, self.wallet.wait_s if wait_s is None else wait_s
        poll_s = _WATCHED_POLL_S if on_update else _POLL_S
        if on_update and "key" in body and (known := await self.get(body["key"], brief=True)):
            told.update(known.timeline)
        try:
            reply = await self._service.post(
                path, body | {"wait": min(wait_s, poll_s)}, repeat=path != "run/retry"
            )
        except ServiceUnavailable as error:
            hint = f"; it may have been taken, so ask again under the key {body['key']}" if is_new else ""
            raise ServiceUnavailable(error.message + hint) from None
        progress, latest = None, Run.model_validate(reply)
        while True:
            run, asked_at = latest, time.monotonic()
            if is_usual_wait and run.progress != progress:
                began, progress = asked_at, run.progress
            for count, step in enumerate(run.timeline, 1):
                if on_update and step not in told:
                    told.add(step)
                    on_update(run.changed(timeline=run.timeline[:count]))
            patience_s = {"running": max(wait_s, _LEAST_RUNNING_S), "pending": wait_s}.get(
                "running" if run.awaits_reply else run.status, -math.inf
            )
            if is_usual_wait and run.is_settling:
                return run
            if (left_s := began + patience_s - asked_at) <= 0:
                return run
            try:
                wait = max(min(began + wait_s - asked_at, poll_s), 0)
                reply = await self._service.post("run/resume", {"key": run.key, "wait": wait, "brief": True})
                latest = Run.model_validate(reply)
            except ServiceUnavailable as error:  # It may be restarting.
                latest = _out_of_date(run, error)
            except RemitError:
                return run  # It is the service's to finish, and what it last said is still true.
            if latest.status == run.status:
                await asyncio.sleep(min(max(asked_at + _LEAST_PAUSE_S - time.monotonic(), 0), left_s))


def _out_of_date(run: Run, error: RemitError) -> Run:
    text = f"It may have got further than is shown here, since {error.message}"
    step = Step(at=time.time(), kind=OFFLINE, text=text)
    return run if run.is_out_of_date else run.changed(timeline=(*run.timeline, step))


def _query(filters: "Filters") -> dict[str, Any]:
    query: dict[str, Any] = {name: value for name, value in filters.items() if value}
    for name, value in query.items():
        if isinstance(value, datetime):
            query[name] = value.timestamp()
        elif name == "status" and not isinstance(value, str):
            query[name] = ",".join(value)
    return query


AnyDesk = Union["Desk", RemoteDesk]
