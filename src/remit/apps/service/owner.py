"""The routes that only the owner's token opens."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import Field

from remit.actions import Desk, Run
from remit.actions.arguments import Arguments, Text
from remit.actions.overview import grant_overviews, halt_as_dict, reservations, spending_by_day
from remit.actions.typed import duration_s
from remit.apps.service.routes import Brief, Keyed, Running, Wait, Who, gives, reply
from remit.protocol import RemitError
from remit.protocol.formats import printable
from remit.wallet.audit import Decision
from remit.wallet.grants import USUAL_MAX_WAITING

_HUB_TIMEOUT_S = 3


async def _owners_desk(caller: Who) -> Desk:
    if not isinstance(caller.desk, Desk):
        raise RemitError("only the owner may do this", code="forbidden")
    return caller.desk


OwnersDesk = Annotated[Desk, Depends(_owners_desk)]


class Deciding(Arguments):
    id: Annotated[str, Field(description="A run's requestId. It changes whenever the terms do.")]
    wait: Wait = 20
    brief: Brief = False


class Resolving(Keyed):
    happened: bool


class Named(Arguments):
    name: str


class Granting(Named):
    perDay: Annotated[dict[str, Text], Field(description='Like {"USDC": "20"}. No other token can be spent.')]
    allow: list[str] | None = None
    recipients: list[str] | None = None
    networkFees: dict[str, Text] | None = None
    maxWaiting: Annotated[int, Field(ge=0, le=100)] = USUAL_MAX_WAITING
    expires: Annotated[str | None, Field(description='Like "7d" or "12h".')] = None


router = APIRouter(prefix="/v1", tags=["owner"], dependencies=[Depends(_owners_desk)])


@router.post("/approve", **gives(Run))
async def approve(caller: Who, desk: OwnersDesk, work: Running, body: Deciding) -> Any:
    """Approve a request that waits, and carry it out."""
    run = await work.answer(
        caller, body.wait, lambda seen: desk.approve(body.id, by=caller.name, wait_s=0, on_update=seen)
    )
    return await reply(caller, run, body.brief)


@router.post("/deny", **gives(Run))
async def deny(caller: Who, desk: OwnersDesk, body: Deciding) -> Any:
    """Refuse a request for good, or withdraw an approval that has not been carried out."""
    return await reply(caller, await desk.deny(body.id, by=caller.name), body.brief)


@router.post("/run/resolve", **gives(Run))
async def resolve(caller: Who, desk: OwnersDesk, body: Resolving) -> Any:
    """End a pending payment on the owner's word. It is refused while a node can tell."""
    return (await desk.resolve(body.key, happened=body.happened, by=caller.name)).to_dict()


@router.get("/grants")
async def grants(desk: OwnersDesk) -> list[dict[str, Any]]:
    """Every grant, with its status and what is left of its budgets today."""
    return await grant_overviews(desk.wallet)


@router.post("/grants")
async def add_grant(caller: Who, desk: OwnersDesk, body: Granting) -> dict[str, str]:
    """Make a grant, or replace one. Its token is shown this once."""
    grant, token = await desk.wallet.control.add_grant(
        body.name,
        by=caller.name,
        per_day=body.perDay,
        allow=body.allow,
        recipients=body.recipients,
        network_fees=body.networkFees,
        max_waiting=body.maxWaiting,
        expires_in_s=duration_s(body.expires, "expires") if body.expires else None,
    )
    return {"name": grant.name, "token": token}


@router.post("/grants/revoke")
async def revoke(caller: Who, desk: OwnersDesk, body: Named) -> dict[str, Any]:
    """End a grant. The answer lists what that `stopped`, and what is signed and still `live`."""
    return halt_as_dict(await desk.wallet.control.revoke(body.name, by=caller.name))


@router.post("/freeze")
async def freeze(caller: Who, desk: OwnersDesk) -> dict[str, Any]:
    """Stop all signing. The answer lists what that `stopped`, and what is signed and still `live`."""
    return halt_as_dict(await desk.wallet.control.freeze(by=caller.name))


@router.post("/unfreeze")
async def unfreeze(caller: Who, desk: OwnersDesk) -> dict[str, Any]:
    """Allow signing again. Nothing that the freeze stopped comes back."""
    await desk.wallet.control.unfreeze(by=caller.name)
    return {"stopped": [], "live": []}


@router.get("/audit", **gives(list[Decision]))
async def audit(
    desk: OwnersDesk,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Any:
    """Who decided what, and when. Newest first."""
    return [each.to_dict() for each in await desk.wallet.control.decisions(limit=limit, offset=offset)]


@router.get("/spending")
async def spending(
    desk: OwnersDesk,
    days: Annotated[int, Query(ge=1, le=366)] = 30,
    utc_offset_s: Annotated[int, Query(alias="utcOffset", gt=-86_400, lt=86_400)] = 0,
) -> list[dict[str, Any]]:
    """What confirmed payments took, by day, grant, chain and token."""
    return await spending_by_day(desk.wallet, time.time(), days, utc_offset_s)


@router.get("/reserved")
async def reserved(desk: OwnersDesk) -> list[dict[str, str]]:
    """What plans and batches under way have set aside and not yet signed, by chain and token."""
    return await reservations(desk.wallet, time.time())


@router.get("/agents")
async def agents(desk: OwnersDesk) -> dict[str, Any]:
    """The agents that are connected, on the hub's word."""
    try:
        async with asyncio.timeout(_HUB_TIMEOUT_S):
            found = await desk.client.agents()
    except (RemitError, TimeoutError) as error:
        return {"agents": [], "problem": str(error) or "the hub does not answer"}
    return {
        "agents": [{"id": a.id, "name": printable(a.name, 64), "capabilities": a.capabilities} for a in found]
    }
