"""A shop's support assistant on the web, with a page for customers and one for staff.

python examples/support_assistant/app.py                  a scripted model; needs no key or network
python examples/support_assistant/app.py --model NAME     a real one, with OPENAI_API_KEY or --base-url
"""

import argparse
import hashlib
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import uvicorn
from fastapi import APIRouter, Body, Cookie, Depends, FastAPI, Header, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from shop import Bank, build, scripted

from remit import FunctionModel, RemitError, Swarm
from remit.chat import OpenAIModel, Session, ag_ui

OPERATOR = "sam"


def create_app(swarm: Swarm, staff_token: str) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with swarm:
            await swarm.prune(older_than_s=90 * 24 * 3600)
            yield

    def customer(visitor: Annotated[str, Cookie()]) -> Session:
        """Your own sign-in goes here. This one knows a browser by a cookie."""
        return swarm.session(hashlib.sha256(visitor.encode()).hexdigest()[:24])

    def is_staff(authorization: Annotated[str, Header()] = "") -> None:
        if not secrets.compare_digest(authorization.encode(), f"Bearer {staff_token}".encode()):
            raise HTTPException(401, "Open the staff link that the server printed.")

    app, staff = FastAPI(lifespan=lifespan), APIRouter(dependencies=[Depends(is_staff)])

    @app.exception_handler(RemitError)
    async def explain(_: Request, error: RemitError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 409)

    @app.post("/me")
    async def sign_in(response: Response, visitor: Annotated[str, Cookie()] = "") -> None:
        response.set_cookie("visitor", visitor or secrets.token_hex(16), httponly=True, samesite="strict")

    @app.get("/me")
    async def export(session: Annotated[Session, Depends(customer)]) -> dict[str, Any]:
        return await swarm.export(session.client_id)

    @app.delete("/me")
    async def erase(session: Annotated[Session, Depends(customer)]) -> None:
        await swarm.erase(session.client_id)

    @staff.get("/inbox")
    async def inbox() -> dict[str, Any]:
        chats = []
        for pause in await swarm.paused():
            history = await swarm.session(pause.client_id or "").history(last=40)
            said = [(m.by or m.role, m.content) for m in history if m.content and m.role != "tool"]
            chats.append({"client": pause.client_id, "reason": pause.reason, "said": said})
        return {"entries": await swarm.pending(), "chats": chats}

    @staff.post("/entries/{id}/{decision}")
    async def decide(id: str, decision: Literal["approve", "deny"]) -> None:
        await getattr(swarm, decision)(id, by=OPERATOR)  # The conversation carries on by itself.

    @staff.post("/clients/{client_id}/reply")
    async def reply(client_id: str, text: Annotated[str, Body(embed=True)]) -> None:
        await swarm.session(client_id).add(text, by=OPERATOR)

    @staff.post("/clients/{client_id}/{step}")
    async def supervise(client_id: str, step: Literal["pause", "unpause", "ban"]) -> None:
        await getattr(swarm, step)(client_id)

    app.include_router(ag_ui.router(customer, ag_ui.View(state=True)), prefix="/chat")
    app.include_router(staff, prefix="/staff")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("web"), html=True))
    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--store", type=Path, default=Path("support.db"))
    options = parser.parse_args()
    model = (
        OpenAIModel(options.model, base_url=options.base_url) if options.model else FunctionModel(scripted)
    )
    token, url = secrets.token_urlsafe(16), f"http://127.0.0.1:{options.port}"
    print(f"Customers: {url}\nStaff:     {url}/staff.html#{token}", flush=True)
    served = create_app(build(model, Bank(), options.store), token)
    uvicorn.run(served, port=options.port, log_level="warning", timeout_graceful_shutdown=1)
