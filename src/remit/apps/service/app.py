"""Puts the service together: its tokens, routes, errors and background work."""

import secrets
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from remit.actions import BadRows, Desk
from remit.actions.arguments import first_problem
from remit.actions.granted import GrantDesk
from remit.actions.quota import Quota
from remit.actions.redacting import error_for
from remit.apps.service import bundles, contacts, first_console, owner, routes
from remit.apps.service.server import Address, Authenticate, Caller, refusal, serve
from remit.apps.service.work import BackgroundRuns
from remit.protocol import ConfigError, ProtocolError, RemitError
from remit.protocol.formats import printable

OWNER = "the owner (console)"
_SETTLE_EVERY_S = 2
_STATUSES = {
    "forbidden": 403,
    "not_found": 404,
    "key_conflict": 409,
    "already_decided": 409,
    "too_many_requests": 429,
    **dict.fromkeys(("storage_unavailable", "rpc_unavailable", "rpc_error", "interrupted"), 503),
}


class Service(NamedTuple):
    url: str
    console: str
    """The owner's link. Its token is in the fragment, which no request carries, and is new at each start."""


@asynccontextmanager
async def open_service(
    desk: Desk, address: Address | None = None, *, mcp: bool = True
) -> AsyncIterator[Service]:
    """Serve a desk, and carry its pending and approved payments on. MCP needs Remit's `mcp` extra."""
    token, app = secrets.token_urlsafe(24), _app(desk)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(app.state.work.stop)
        if mcp and find_spec("mcp"):
            from remit.apps.mcp import over_http

            app.add_route(
                "/mcp", await stack.enter_async_context(over_http(lambda request: request.state.caller.desk))
            )
        app.mount("/", StaticFiles(directory=Path(__file__).parents[1] / "console/static", html=True))
        await stack.enter_async_context(desk.settling(_SETTLE_EVERY_S))
        url = await stack.enter_async_context(serve(app, address or Address(), _tokens(desk, token)))
        yield Service(url, f"{url}/#token={token}")


def _tokens(desk: Desk, owners: str) -> Authenticate:
    quota = Quota()

    async def authenticate(token: str) -> Caller:
        if secrets.compare_digest(token.encode(), owners.encode()):
            return Caller(OWNER, desk)
        grant = await desk.wallet.control.grant_for(token)
        if grant is None:
            raise RemitError("the token is missing or wrong", code="unauthorized")
        if why := grant.ended(time.time()):
            raise RemitError(f"{why}; what was signed before may still be paid", code="unauthorized")
        granted = GrantDesk(desk, grant.name, quota)
        return Caller(granted.name, granted)

    return authenticate


def _app(desk: Desk) -> FastAPI:
    about = "A wallet's service. Send a grant's token, or the owner's, as a bearer token."
    app = FastAPI(title="Remit", description=about, version=version("remit"), docs_url=None, redoc_url=None)
    app.state.work = BackgroundRuns()
    for router in (routes.router, bundles.router, owner.router, contacts.router, first_console.router):
        app.include_router(router, dependencies=[Depends(HTTPBearer())])

    @app.get("/healthz")
    async def healthz() -> dict[str, bool]:
        """Whether the process serves."""
        return {"ok": True}

    @app.get("/readyz")
    async def readyz() -> dict[str, bool]:
        """Whether its store can be read. A frozen wallet is ready, and says no."""
        await desk.wallet.control.frozen()
        return {"ok": True}

    @app.exception_handler(RemitError)
    async def explain(request: Request, error: RemitError) -> Response:
        caller = getattr(request.state, "caller", None)
        is_owner = caller and caller.is_owner
        message = error.message if is_owner else error_for(caller and caller.desk.grant, error)
        is_input = isinstance(error, ConfigError | ProtocolError | BadRows)
        more: dict[str, object] = {}
        if isinstance(error, ProtocolError) and error.field:
            more["field"] = error.field
        if isinstance(error, BadRows):
            message = message.replace("\n", "; ")
            more["problems"] = [{"line": line, "cause": printable(cause)} for line, cause in error.problems]
        status = _STATUSES.get(error.code, 400 if is_input else 422)
        return refusal(status, error.code, printable(message, 1000), **more)

    @app.exception_handler(RequestValidationError)
    async def reject(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return await explain(request, first_problem(first | {"loc": first["loc"][1:]}))

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, error: HTTPException) -> Response:
        return refusal(error.status_code, "invalid_message", error.detail)

    return app
