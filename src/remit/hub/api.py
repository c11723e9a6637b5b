"""The HTTP API: all that a client can do over a WebSocket, plus history, health and the operator's routes."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated, Any, NotRequired, Protocol

from fastapi import APIRouter, Depends, FastAPI, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp
from typing_extensions import TypedDict

from remit.hub.access import asked_host
from remit.hub.errors import not_found, problem
from remit.hub.exchange import Exchange
from remit.hub.records import AgentRecord
from remit.protocol import ProtocolError, RemitError
from remit.protocol.formats import PublicKey, Uuid, printable
from remit.protocol.frames import (
    MAX_BATCH_BYTES,
    AgentIds,
    AgentInfo,
    AttemptView,
    JobView,
    KeptIds,
    Problem,
    Seconds,
    State,
    read_json,
)
from remit.support.serving import BodyRefused, limit_bodies

_STATUSES = {
    401: ("unauthorized", "wrong_hub"),
    403: ("forbidden", "not_yours"),
    404: ("not_found",),
    413: ("too_large",),
    429: ("rate_limited", "too_many_intents"),
    503: ("overloaded", "draining", "hub_unavailable"),
}
_ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": "Refused: `code` says why"} for status in ("4XX", 503)
}

Bearer = HTTPAuthorizationCredentials | None
Before = Annotated[int | None, Query(ge=1, le=2**53, description="`next` of the page before")]
Limit = Annotated[int, Query(ge=1, le=500)]
Wait = Annotated[bool, Query(description="False answers as soon as the message is on disk")]


class Operable(Protocol):
    """What the operator's routes need of the Hub."""

    async def fees(self) -> list[AgentRecord]: ...

    async def ban(self, identity: str) -> None: ...

    async def unban(self, identity: str) -> None: ...

    async def prune(self, *, older_than_s: float) -> int: ...


class IntentBody(TypedDict):
    intent: str
    agents: NotRequired[AgentIds]
    keep: NotRequired[KeptIds]


class AcceptanceBody(TypedDict):
    acceptance: str
    withinSeconds: NotRequired[Seconds]


class OutcomeBody(TypedDict):
    outcome: str


class PruneBody(TypedDict):
    olderThanSeconds: Annotated[float, Field(ge=0, le=1e10)]


class Job(JobView):
    intent: str


class Summary(TypedDict):
    id: str
    owner: str
    state: State
    code: str | None
    agentId: str | None
    createdAt: float
    updatedAt: float


class Page(TypedDict):
    intents: list[Summary]
    next: int | None


def make_api(hub: Operable, exchange: Exchange, ready: Callable[[], Awaitable[None]]) -> ASGIApp:
    """Build the app. `ready` raises a RemitError while the replica cannot take work."""
    api = FastAPI(title="Remit hub", version="1", docs_url=None, redoc_url=None, responses=_ERRORS)

    def refuse(error: RemitError, status: int | None = None) -> JSONResponse:
        told = problem(error)
        exchange.telemetry.refused(told["code"])
        known = (status for status, codes in _STATUSES.items() if told["code"] in codes)
        status = status or next(known, 400 if isinstance(error, ProtocolError) else 409)
        headers = {"Retry-After": "1"} if "retryAfterSeconds" in told else {}
        return JSONResponse(told, status, {"WWW-Authenticate": "Bearer"} if status == 401 else headers)

    @api.exception_handler(RemitError)
    async def refused(_: Request, error: RemitError) -> Response:
        return refuse(error)

    @api.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return refuse(
            ProtocolError(printable(first["msg"]), field=printable(".".join(map(str, first["loc"]))))
        )

    @api.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> Response:
        code = "not_found" if error.status_code == 404 else "invalid_message"
        return JSONResponse({"code": code, "message": error.detail}, error.status_code, error.headers)

    @api.get("/healthz")
    async def health() -> dict[str, str]:
        """The process is alive."""
        return {"status": "ok"}

    @api.get("/readyz")
    async def readiness() -> dict[str, str]:
        """The replica reaches its database and NATS, and is not shutting down."""
        await ready()
        return {"status": "ready"}

    api.include_router(_client_routes(exchange), prefix="/v1", tags=["client"])
    api.include_router(_operator_routes(hub, exchange), tags=["operator"])

    def refuse_body(error: Exception) -> Response:
        if not isinstance(error, RemitError):
            too_large = isinstance(error, BodyRefused) and error.too_large
            error = ProtocolError(str(error), code="too_large" if too_large else None)
        return refuse(error)

    # FastAPI's own parser has no limit on nesting, so read_json sees each body first.
    return limit_bodies(api, MAX_BATCH_BYTES, refuse_body, check=read_json)


def _client_routes(exchange: Exchange) -> APIRouter:
    routes, access = APIRouter(), exchange.access
    scheme = HTTPBearer(scheme_name="pass", bearerFormat="JWS", auto_error=False)

    async def peer(request: Request, bearer: Annotated[Bearer, Depends(scheme)]) -> AsyncIterator[str]:
        identity = access.read_pass(bearer.credentials if bearer else "", asked_host(request.scope))
        access.charge(identity)
        done = access.reserve(identity, len(await request.body()))
        try:
            yield identity
        finally:
            done()

    async def client(identity: Annotated[str, Depends(peer)]) -> str:
        access.admit(identity, as_agent=False)
        return identity

    Client = Annotated[str, Depends(client)]

    @routes.post("/intents")
    async def submit(sender: Client, body: IntentBody, wait: Wait = True) -> JobView:
        """Send a signed intent, or send it again, and wait for its quotes."""
        job = await exchange.submit(
            sender, body["intent"], body.get("agents"), keep=body.get("keep", ()), wait=wait
        )
        return job.view()

    @routes.post("/acceptances")
    async def accept(sender: Client, body: AcceptanceBody, wait: Wait = True) -> AttemptView:
        """Accept a quote, and wait for its response."""
        within_s = body.get("withinSeconds", 0)
        return (await exchange.accept(sender, body["acceptance"], wait=wait, within_s=within_s)).view()

    @routes.post("/outcomes", status_code=204)
    async def report(sender: Client, body: OutcomeBody) -> None:
        """Say how an acceptance ended."""
        await exchange.report(sender, body["outcome"])

    @routes.get("/intents")
    async def history(owner: Client, before: Before = None, limit: Limit = 50) -> Page:
        """Your intents, newest first."""
        return await _page(exchange, owner, before, limit)

    @routes.get("/intents/{id}")
    async def read(reader: Annotated[str, Depends(peer)], id: Annotated[Uuid, Path()]) -> Job:
        """An intent: whole for its owner, and for an agent as far as it bid or won."""
        job = await exchange.records.job(id)
        if not job or not (view := job.view_for(reader)):
            raise not_found()
        return {**view, "intent": job.intent.token}

    @routes.get("/agents", dependencies=[Depends(client)])
    async def agents() -> list[AgentInfo]:
        """The agents that are connected."""
        return exchange.directory.connected()

    return routes


def _operator_routes(hub: Operable, exchange: Exchange) -> APIRouter:
    scheme = HTTPBearer(scheme_name="operator", auto_error=False)

    async def operator(bearer: Annotated[Bearer, Depends(scheme)]) -> None:
        exchange.access.require_operator(bearer.credentials if bearer else "")

    routes = APIRouter(dependencies=[Depends(operator)])

    @routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics() -> Response:
        """This replica's metrics, for Prometheus."""
        return Response(generate_latest(exchange.telemetry.registry), media_type=CONTENT_TYPE_LATEST)

    @routes.get("/v1/operator/intents")
    async def all_history(owner: PublicKey | None = None, before: Before = None, limit: Limit = 50) -> Page:
        """Everyone's intents, newest first, without their content."""
        return await _page(exchange, owner, before, limit)

    @routes.get("/v1/operator/fees")
    async def fees() -> list[dict[str, str | int]]:
        """Each agent's deliveries, failures, timeouts, refusals and fees owed."""
        return [record.to_dict() for record in await hub.fees()]

    @routes.get("/v1/operator/bans")
    async def bans() -> list[str]:
        return sorted(await exchange.records.bans())

    @routes.put("/v1/operator/bans/{identity}", status_code=204)
    async def ban(identity: Annotated[PublicKey, Path()]) -> None:
        await hub.ban(identity)

    @routes.delete("/v1/operator/bans/{identity}", status_code=204)
    async def unban(identity: Annotated[PublicKey, Path()]) -> None:
        await hub.unban(identity)

    @routes.post("/v1/operator/prune")
    async def prune(body: PruneBody) -> dict[str, int]:
        """Delete finished jobs. Intents that old are refused from then on."""
        return {"deleted": await hub.prune(older_than_s=body["olderThanSeconds"])}

    return routes


async def _page(exchange: Exchange, owner: str | None, before: int | None, limit: int) -> Page:
    rows = await exchange.records.history(owner, before, limit)
    intents = [
        Summary(id=id, owner=by, state=state, code=code, agentId=agent, createdAt=created, updatedAt=updated)
        for _, id, by, state, code, agent, created, updated in rows
    ]
    return {"intents": intents, "next": rows[-1][0] if len(rows) == limit else None}
