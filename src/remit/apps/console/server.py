"""The console's API and static page. Whatever is started here waits for the owner's approval."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict

from remit.actions import Desk, Run, holdings
from remit.actions.desk import RunOptions
from remit.actions.runs import OnUpdate
from remit.apps.local import serve_locally
from remit.protocol import ConfigError, RemitError
from remit.protocol.formats import printable
from remit.support.tasks import Tasks, wake

OWNER = "the owner (console)"
PAGE_SIZE = 25
MAX_RUNNING = 32
_HUB_TIMEOUT_S = 3
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _Form(BaseModel):
    """A request's own fields, beside its key and kind. A swap may name what it sells `token`."""

    model_config = ConfigDict(extra="allow")

    key: str
    kind: str

    def values(self) -> dict[str, Any]:
        given = {name: value for name, value in (self.model_extra or {}).items() if value != ""}
        if self.kind == "swap" and "token" in given:
            given["sell"] = given.pop("token")
        return given


async def _start(tasks: Tasks, work: Callable[[OnUpdate], Awaitable[Run]]) -> dict[str, Any]:
    """Start a run that outlives its request. Return it once there is something to show."""
    if len(tasks) >= MAX_RUNNING:
        raise RemitError(f"{MAX_RUNNING} requests are running already", code="too_many_requests")
    first: asyncio.Future[Run] = asyncio.get_running_loop().create_future()

    async def see_through() -> None:
        try:
            wake(first, await work(lambda run: wake(first, run)))
        except Exception as error:
            if first.done():
                raise
            first.set_exception(error)

    tasks.start(see_through())
    return (await first).to_dict()


def _app(desk: Desk, tasks: Tasks) -> FastAPI:
    app = FastAPI(openapi_url=None)
    wallet = desk.wallet

    @app.middleware("http")
    async def harden(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await answer(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(RemitError)
    async def explain(_: Request, error: RemitError) -> Response:
        body = {"error": {"code": error.code, "message": printable(error.message, 1000)}}
        return JSONResponse(body, 404 if error.code == "not_found" else 400)

    @app.exception_handler(RequestValidationError)
    async def reject(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return await explain(request, ConfigError(f"{first['loc'][-1]}: {first['msg']}"))

    @app.get("/api/chains")
    async def chains() -> Any:
        return [{"name": c.name, "tokens": [t.symbol for t in (*c.tokens, c.native)]} for c in wallet.chains]

    @app.get("/api/holdings")
    async def held() -> Any:
        return [each.to_dict() for each in await holdings(wallet)]

    @app.get("/api/agents")
    async def agents() -> Any:
        try:
            async with asyncio.timeout(_HUB_TIMEOUT_S):
                found = await desk.client.agents()
        except (RemitError, TimeoutError) as error:
            return {"agents": [], "problem": str(error) or "the hub does not answer"}
        listed = [{"id": a.id, "name": printable(a.name, 64), "capabilities": a.capabilities} for a in found]
        return {"agents": listed}

    @app.get("/api/waiting")
    async def waiting() -> Any:
        return [request.to_dict() for request in await wallet.pending()]

    @app.get("/api/history")
    async def history(page: Annotated[int, Query(ge=0, le=10**6)] = 0) -> Any:
        runs = await desk.history(limit=PAGE_SIZE + 1, offset=page * PAGE_SIZE)
        rows = [run.model_dump(include={"key", "kind", "summary", "status", "created_at"}) for run in runs]
        return {"runs": rows[:PAGE_SIZE], "more": len(rows) > PAGE_SIZE}

    @app.get("/api/run")
    async def one(key: str) -> Any:
        return (await desk.get(key) or await desk.resume(key, wait_s=0)).to_dict()

    @app.post("/api/run")
    async def begin(form: _Form) -> Any:
        options: RunOptions = {"key": form.key, "confirm": "later", "requester": OWNER}
        return await _start(
            tasks, lambda seen: desk.request(form.kind, form.values(), **options | {"on_update": seen})
        )

    @app.post("/api/approve")
    async def approve(id: str) -> Any:
        return await _start(tasks, lambda seen: desk.approve(id, by=OWNER, on_update=seen))

    @app.post("/api/deny")
    async def deny(id: str) -> Any:
        return (await desk.deny(id, by=OWNER)).to_dict()

    @app.post("/api/{step}")
    async def intervene(step: Literal["speed-up", "cancel"], key: str) -> Any:
        return (await (desk.cancel(key, by=OWNER) if step == "cancel" else desk.speed_up(key))).to_dict()

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


@asynccontextmanager
async def open_console(desk: Desk, *, port: int = 0) -> AsyncIterator[str]:
    """Serve the console, and yield its link. The token is in the fragment, which no request carries."""
    token, tasks = secrets.token_urlsafe(24), Tasks()
    try:
        async with (
            desk.settling(),
            serve_locally(_app(desk, tasks), port=port, token=token, guarded="/api/") as url,
        ):
            yield f"{url}/#token={token}"
    finally:
        await tasks.stop()
