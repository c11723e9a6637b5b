"""The routes that the owner and the holder of a grant both have. Each works on its caller's own desk."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel, Field, create_model

from remit.actions import Holdings, Run
from remit.actions.arguments import Arguments, Text, arguments_for
from remit.actions.desk import Filters, RunOptions
from remit.actions.export import csv_lines
from remit.actions.granted import GrantDesk
from remit.actions.requests import REQUESTS, SWAP, RequestType
from remit.actions.runs import OnUpdate
from remit.apps.service.server import Caller
from remit.apps.service.work import BackgroundRuns, watch
from remit.chains.evm.bridges import destinations
from remit.protocol import ConfigError, Intent
from remit.protocol.formats import printable
from remit.wallet.bundles.state import BATCH
from remit.wallet.notices.pages import NoticePage
from remit.wallet.payments import Bid

MAX_WAIT_S = 60
MAX_PAGE = 200


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _work(request: Request) -> BackgroundRuns:
    work: BackgroundRuns = request.app.state.work
    return work


async def _filters(
    search: Annotated[
        str | None, Query(description="Words in the key, request, memo, a name or a hash.")
    ] = None,
    status: Annotated[str | None, Query(description="One status, or several with commas.")] = None,
    since: Annotated[float | None, Query(description="Unix seconds.", allow_inf_nan=False)] = None,
    until: Annotated[float | None, Query(description="Unix seconds, left out.", allow_inf_nan=False)] = None,
    grant: Annotated[str | None, Query(description="For the owner: one grant's requests only.")] = None,
) -> Filters:
    statuses = (status or "").replace(",", " ").split()
    return {"search": search, "status": statuses, "since": since, "until": until, "grant": grant or None}


Who = Annotated[Caller, Depends(_caller)]
Running = Annotated[BackgroundRuns, Depends(_work)]
Filtered = Annotated[Filters, Depends(_filters)]
Wait = Annotated[
    float,
    Field(ge=0, le=MAX_WAIT_S, description="Seconds to wait for it to end. It goes on after the answer."),
]
Hold = Annotated[bool, Field(description="Wait for the owner, even if the policy covers it.")]
Brief = Annotated[bool, Field(description="Leave out a batch's rows and its preview, which can be large.")]


def gives(model: Any) -> dict[str, Any]:
    """A route's options that document its answer, which is written by `to_dict`."""
    return {"response_model": None, "responses": {200: {"model": model}}}


async def found(caller: Caller, key: str, *, brief: bool = False) -> Run:
    if (run := await caller.desk.get(key, brief=brief)) is None:
        raise ConfigError(f"nothing has the key {printable(key, 200)}", code="not_found")
    return run


async def reply(caller: Caller, run: Run, brief: bool) -> Response:
    """A whole batch is written in a thread, so that other callers are served meanwhile."""
    if brief or run.kind != BATCH:
        return JSONResponse(run.brief().to_dict())
    whole = run if run.steps else await found(caller, run.key)
    return await asyncio.to_thread(lambda: JSONResponse(whole.to_dict()))


class Keyed(Arguments):
    key: Annotated[Text, Field(description="An idempotency key. With the same key, it happens once.")]


class Cancelling(Keyed):
    brief: Brief = False


class Resuming(Keyed):
    wait: Wait = 20
    brief: Brief = False
    ask_again: Annotated[bool, Field(description="Ask a seller again for content. It pays no more.")] = False


class Retrying(Keyed):
    wait: Wait = 20
    brief: Brief = False
    hold: Hold = False
    min_out: Annotated[Text | None, Field(description="For a swap, a new least output.")] = None


class Asking(Resuming):
    hold: Hold = False
    reopen: Annotated[bool, Field(description="Decide afresh if this key has ended with nothing signed.")] = (
        True
    )

    def options(self, caller: Caller, on_update: OnUpdate) -> RunOptions:
        return {
            "key": self.key,
            "confirm": "later" if self.hold else None,
            "reopen": self.reopen,
            "requester": caller.name,
            "wait_s": 0,
            "on_update": on_update,
        }


class Submitting(Asking):
    intent: Annotated[dict[str, Any], Field(description="As the protocol writes it.")]
    memo: str | None = None


class Page(BaseModel):
    runs: list[Run]
    more: bool


router = APIRouter(prefix="/v1")


@router.get("/wallet")
async def wallet(caller: Who) -> dict[str, Any]:
    """Who is calling, and the wallet's chains, addresses, tokens and contacts."""
    own = caller.desk.wallet
    name = caller.desk.grant if isinstance(caller.desk, GrantDesk) else None
    freeze, grants = await own.control.frozen(), await own.control.grants(name) if name else []
    chains = [
        chain.model_dump(mode="json", include={"name", "id", "native", "tokens"})
        | {"address": own.account(chain.name).address, "bridgesTo": destinations(chain, own.chains)}
        for chain in own.chains
    ]
    return {
        "caller": caller.name,
        "grant": grants[0].to_dict() if grants else None,
        "frozen": freeze and freeze.to_dict(),
        "defaultChain": own.default_chain,
        "maxSlippage": f"{own.policy.max_slippage:f}",
        "maxBridgeFee": None if (most := own.policy.max_bridge_fee) is None else f"{most:f}",
        "waitS": max((chain.usual_wait_s for chain in own.chains), default=0),
        "chains": chains,
        "contacts": {
            name: {on.name: address for on in own.chains if (address := own.contacts.address(name, on))}
            for name in own.contacts
        },
    }


@router.get("/holdings", **gives(list[Holdings]))
async def holdings(caller: Who) -> Any:
    """Balances, and what is left today of the caller's budgets."""
    return [each.to_dict() for each in await caller.desk.holdings()]


def _route_for(request: RequestType) -> Callable[..., Awaitable[Any]]:
    fields = arguments_for(request.name)
    model = create_model(request.name.capitalize(), __base__=(Asking, fields))

    async def ask_for(caller: Who, work: Running, body: Asking) -> Any:
        values = body.model_dump(include=set(fields.model_fields))
        run = await work.answer(
            caller,
            body.wait,
            lambda seen: caller.desk.request(request.name, values, **body.options(caller, seen)),
        )
        return run.to_dict()

    ask_for.__annotations__["body"] = model
    return ask_for


for _each in REQUESTS.values():
    router.post(f"/requests/{_each.name}", name=_each.name, description=_each.help, **gives(Run))(
        _route_for(_each)
    )


@router.post("/intents", **gives(Run))
async def submit(caller: Who, work: Running, body: Submitting) -> Any:
    """Carry out an intent that is written in full."""
    return await carry_out(caller, work, Intent.from_dict(body.intent), body.memo, body)


async def carry_out(
    caller: Caller, work: BackgroundRuns, intent: Intent, memo: str | None, asked: Asking
) -> Response:
    run = await work.answer(
        caller, asked.wait, lambda seen: caller.desk.run(intent, memo=memo, **asked.options(caller, seen))
    )
    return await reply(caller, run, asked.brief)


async def quotes(caller: Who, body: Arguments) -> Any:
    """What agents offer for a swap, best first. Nothing is accepted, signed or stored."""
    return [bid.to_dict() for bid in await caller.desk.quotes(body.model_dump())]


quotes.__annotations__["body"] = arguments_for(SWAP.name)
router.post("/quotes", **gives(list[Bid]))(quotes)


@router.get("/run", **gives(Run))
async def run(caller: Who, key: str, brief: Brief = False) -> Any:
    """Where the request under a key stands. No node is asked."""
    return await reply(caller, await found(caller, key, brief=brief), brief)


@router.post("/run/resume", **gives(Run))
async def resume(caller: Who, work: Running, body: Resuming) -> Any:
    """Carry on what is signed or approved under a key, and wait for it."""
    if (run := await found(caller, body.key, brief=True)).kind == BATCH:
        # The service carries it on already. Each caller that joined in would only slow it down.
        return await reply(caller, await watch(caller, run, body.wait), body.brief)
    run = await work.answer(
        caller,
        body.wait,
        lambda seen: caller.desk.resume(body.key, wait_s=0, on_update=seen, ask_again=body.ask_again),
    )
    return run.to_dict()


@router.post("/run/retry", **gives(Run))
async def retry(caller: Who, work: Running, body: Retrying) -> Any:
    """Try again a payment that has ended unpaid. The policy or the owner decides afresh."""
    options: dict[str, Any] = {"by": caller.name, "min_out": body.min_out, "wait_s": 0}
    options["confirm"] = "later" if body.hold else None
    run = await work.answer(
        caller, body.wait, lambda seen: caller.desk.retry(body.key, on_update=seen, **options)
    )
    return await reply(caller, run, body.brief)


@router.post("/run/cancel", **gives(Run))
async def cancel(caller: Who, body: Cancelling) -> Any:
    """Stop a payment, or try to if it is signed already."""
    return await reply(caller, await caller.desk.cancel(body.key, by=caller.name), body.brief)


@router.post("/run/speed-up", **gives(Run))
async def speed_up(caller: Who, body: Keyed) -> Any:
    """Offer a higher fee for a transaction that hangs."""
    return (await caller.desk.speed_up(body.key)).to_dict()


@router.get("/pending", **gives(list[Run]))
async def pending(caller: Who, brief: Brief = False) -> Any:
    """What waits for the owner, is approved and not sent, or is signed and not final. Oldest first."""
    return JSONResponse(_listed(await caller.desk.pending(), brief))


@router.get("/notices", **gives(NoticePage))
async def notices(
    caller: Who,
    after: Annotated[
        int | None,
        Query(ge=0, le=2**53, description="From the last answer. Without it, from now."),
    ] = None,
) -> Any:
    """What has happened to the caller's payments and budgets, oldest first."""
    return (await caller.desk.notice_page(after)).to_dict()


@router.get("/runs", **gives(Page))
async def runs(
    caller: Who,
    filters: Filtered,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    brief: Brief = False,
) -> Any:
    """The history, newest first."""
    page = await caller.desk.history(limit=limit + 1, offset=offset, **filters)
    return JSONResponse({"runs": _listed(page[:limit], brief), "more": len(page) > limit})


def _listed(runs: list[Run], brief: bool) -> list[dict[str, Any]]:
    return [(each.brief() if brief else each).to_dict() for each in runs]


@router.get("/runs.csv", response_class=StreamingResponse)
async def runs_as_csv(caller: Who, filters: Filtered) -> StreamingResponse:
    """Every run that matches, as CSV."""
    await caller.desk.history(limit=0, **filters)  # A bad filter must fail before the answer begins.
    return StreamingResponse(csv_lines(caller.desk.export(**filters)), media_type="text/csv")


@router.get("/runs.jsonl", response_class=StreamingResponse)
async def runs_as_lines(caller: Who, filters: Filtered) -> StreamingResponse:
    """Every run that matches, as one JSON value on each line."""

    async def lines() -> AsyncIterator[str]:
        async for each in caller.desk.export(**filters):
            yield json.dumps(each.to_dict()) + "\n"

    await caller.desk.history(limit=0, **filters)
    return StreamingResponse(lines(), media_type="application/jsonl")
