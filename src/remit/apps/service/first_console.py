"""The routes under /api, which the first release's console had. Programs that call them keep working."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict

from remit.actions.requests import REQUESTS
from remit.apps.service import owner, routes
from remit.apps.service.owner import Deciding, OwnersDesk
from remit.apps.service.routes import Asking, Running, Who

PAGE_SIZE = 25


class _Form(BaseModel):
    """A request's own fields, beside its key and kind. A swap names what it sells `token`."""

    model_config = ConfigDict(extra="allow")

    key: str
    kind: Literal["ask", "swap", "send"]

    def values(self) -> dict[str, Any]:
        given = self.model_extra or {}
        given = {"sell": given.get("token")} | given
        return {
            field.name: given[field.name] for field in REQUESTS[self.kind].fields if given.get(field.name)
        }


router = APIRouter(prefix="/api", dependencies=owner.router.dependencies, include_in_schema=False)
router.get("/holdings")(routes.holdings)
router.get("/agents")(owner.agents)
router.get("/run")(routes.run)


@router.get("/chains")
async def chains(desk: OwnersDesk) -> Any:
    return [{"name": c.name, "tokens": [t.symbol for t in (*c.tokens, c.native)]} for c in desk.wallet.chains]


@router.get("/waiting")
async def waiting(desk: OwnersDesk) -> Any:
    return [request.to_dict() for request in await desk.wallet.pending()]


@router.get("/history")
async def history(desk: OwnersDesk, page: Annotated[int, Query(ge=0, le=10**6)] = 0) -> Any:
    runs = await desk.history(limit=PAGE_SIZE + 1, offset=page * PAGE_SIZE)
    rows = [run.model_dump(include={"key", "kind", "summary", "status", "created_at"}) for run in runs]
    return {"runs": rows[:PAGE_SIZE], "more": len(rows) > PAGE_SIZE}


@router.post("/run")
async def begin(caller: Who, desk: OwnersDesk, work: Running, form: _Form) -> Any:
    asking = Asking(key=form.key, hold=True)
    run = await work.answer(
        caller, 0, lambda seen: desk.request(form.kind, form.values(), **asking.options(caller, seen))
    )
    return run.to_dict()


@router.post("/approve")
async def approve(caller: Who, desk: OwnersDesk, work: Running, id: str) -> Any:
    return await owner.approve(caller, desk, work, Deciding(id=id, wait=0))


@router.post("/deny")
async def deny(caller: Who, desk: OwnersDesk, id: str) -> Any:
    return await owner.deny(caller, desk, Deciding(id=id))


@router.post("/{step}")
async def intervene(caller: Who, desk: OwnersDesk, step: Literal["speed-up", "cancel"], key: str) -> Any:
    return (await (desk.cancel(key, by=caller.name) if step == "cancel" else desk.speed_up(key))).to_dict()
