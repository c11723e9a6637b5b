"""The routes that ask for a plan or a batch, for the owner and for a grant."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, SkipValidation

from remit.actions import Row, Run, batch_intent, plan_intent, read_sheet
from remit.actions.arguments import as_text
from remit.actions.lists import Step
from remit.actions.results import results_of
from remit.actions.sheets import write_results
from remit.apps.service.routes import Asking, Running, Submitting, Who, carry_out, found, gives
from remit.protocol import ConfigError, Intent, ProtocolError
from remit.wallet.bundles.state import BATCH
from remit.wallet.grants import key_within
from remit.wallet.kinds import kind_of

_FILE = {"requestBody": {"required": True, "content": {"text/csv": {"schema": {"type": "string"}}}}}


class Planning(Asking):
    words: Annotated[str | None, Field(description="What to do. It always waits for the owner.")] = None
    steps: Annotated[list[Step] | None, Field(description="In place of words.")] = None  # type: ignore[valid-type]
    memo: str | None = None


class Uploading(Asking):
    chain: Annotated[str | None, Field(description="For the rows that name none.")] = None
    memo: str | None = None


class Batching(Uploading):
    rows: Annotated[list[SkipValidation[Row]], Field(description="Without a `line`, a row's place is used.")]


router = APIRouter(prefix="/v1")


@router.post("/plans", **gives(Run))
async def plan(caller: Who, work: Running, body: Planning) -> Response:
    """Carry out a plan, in words or as steps, with one preview and one decision."""
    if (body.words is None) == (body.steps is None):
        raise ProtocolError("a plan has either words or steps")
    intent = plan_intent(caller.desk.wallet, body.model_dump()["steps"] if body.words is None else body.words)
    return await carry_out(caller, work, intent, body.memo, body)


@router.post("/batches", **gives(Run))
async def batch(caller: Who, work: Running, body: Batching) -> Response:
    """Pay each row once under this key. The error `bad_rows` has `problems`, each a `line` and a `cause`."""
    rows = map(_with_numbers_as_text, body.rows)
    intent = await asyncio.to_thread(batch_intent, caller.desk.wallet, rows, chain=body.chain)
    return await carry_out(caller, work, intent, body.memo, body)


@router.post("/batches/csv", openapi_extra=_FILE, **gives(Run))
async def batch_from_file(
    caller: Who, work: Running, request: Request, asked: Annotated[Uploading, Query()]
) -> Response:
    """The same for a CSV file, which is the body, as a spreadsheet saved it."""
    sheet = await asyncio.to_thread(read_sheet, await request.body())
    intent = await asyncio.to_thread(batch_intent, caller.desk.wallet, sheet, chain=asked.chain)
    return await carry_out(caller, work, intent, asked.memo, asked)


@router.post("/batches/intent", **gives(Run))
async def batch_from_intent(caller: Who, work: Running, body: Submitting) -> Response:
    """The same for a batch's intent, which may be too large for `intents`."""
    intent = await asyncio.to_thread(Intent.from_dict, body.intent)
    if not ((kind := kind_of(intent)) and kind.name == BATCH):
        raise ProtocolError("is not a batch's", field="intent")
    return await carry_out(caller, work, intent, body.memo, body)


@router.get("/batches/results.csv", response_class=Response)
async def results(caller: Who, key: str) -> Response:
    """Each row of a batch, with how it stands."""
    if (run := await found(caller, key)).kind != BATCH:
        raise ConfigError("this key does not name a batch")
    wallet = caller.desk.wallet
    asked = await wallet.books.get(key_within(caller.desk.grant, run.key))
    if (rows := await asyncio.to_thread(lambda: results_of(wallet, asked.intent, run))) is None:
        raise ConfigError("its rows have just been changed; ask again", code="key_conflict")
    return Response(await asyncio.to_thread(write_results, rows), media_type="text/csv")


def _with_numbers_as_text(row: Any) -> Any:
    """Whatever else is wrong with a row is left for `batch_intent`, which names every bad one."""
    for name in ("amount", "id"):
        if isinstance(row, dict) and name in row:
            with suppress(ValueError):
                row[name] = as_text(row[name])
    return row
