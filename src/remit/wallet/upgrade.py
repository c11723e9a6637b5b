"""Moves the stores of format version 1 into one record for each key. It can be repeated after a crash."""

import os
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from remit.chains.config import Chain
from remit.protocol import Delivery, Intent, RemitError
from remit.storage import MEMORY, Database, Schema, Store, Tx, open_database
from remit.wallet import events as on
from remit.wallet import lifecycle, records, terms
from remit.wallet.neighbours import account_id
from remit.wallet.payments import DAY_S, Candidate, Ending, Payment, Resolution, Stage, Story
from remit.wallet.receipts import Receipt
from remit.wallet.refusals import Problem, RefusalCode, Refused
from remit.wallet.verdicts import Request

_RUNS = Schema(
    "runs",
    [
        "CREATE TABLE runs (seq SERIAL_KEY, key TEXT NOT NULL UNIQUE, run TEXT NOT NULL)",
        "ALTER TABLE runs RENAME TO runs_v1",  # So that a desk of the first release can no longer write.
    ],
)
_AT_ONCE = 200
_RESOLVED = "resolved by "


class _OldRun(Story):
    """A row of the history that the desk kept for itself."""

    key: str
    summary: str
    created_at: float
    status: str
    receipt: Receipt | None = None
    problem: Problem | None = None


async def move_wallet(chains: Sequence[Chain], db: Database) -> None:
    """Commits go first, so that a receipt wins over a request with the same key or intent."""

    def commits(tx: Tx) -> bool:
        rows = tx.all(f"SELECT key, receipt, delivery FROM wallet_v1_commits ORDER BY seq LIMIT {_AT_ONCE}")
        for key, receipt, delivery in rows:
            _move_commit(tx, chains, Receipt.model_validate_json(receipt), delivery)
            for table in ("commits", "spending", "requests"):
                tx.run(f"DELETE FROM wallet_v1_{table} WHERE key = ?", key)
        return bool(rows)

    def requests(tx: Tx) -> None:
        # Denials first, for the same reason.
        for (request,) in tx.all("SELECT request FROM wallet_v1_requests ORDER BY open_until"):
            _move_request(tx, chains, Request.model_validate_json(request))
        tx.run("DELETE FROM wallet_v1_requests")

    sql = "SELECT 1 FROM wallet_v1_commits UNION ALL SELECT 1 FROM wallet_v1_requests LIMIT 1"
    if await db.read(lambda tx: tx.one(sql)):
        while await db.write(commits):
            pass
        await db.write(requests)


async def move_history(chains: Sequence[Chain], store: Store, db: Database) -> None:
    """Merge the desk's old history, which may be in a store of its own, into the wallet's."""
    location = os.fspath(store)
    if location == MEMORY or ("://" not in location and not Path(location).expanduser().exists()):
        return
    async with open_database(store) as old:
        await old.migrate(_RUNS)
        oldest = f"SELECT seq, run FROM runs_v1 ORDER BY seq LIMIT {_AT_ONCE}"
        while rows := await old.read(lambda tx: tx.all(oldest)):
            await db.write(
                partial(_merge_runs, chains, [_OldRun.model_validate_json(run) for _, run in rows])
            )
            await old.write(lambda tx: tx.run("DELETE FROM runs_v1 WHERE seq <= ?", rows[-1][0]))


def _move_commit(tx: Tx, chains: Sequence[Chain], receipt: Receipt, delivery: str) -> None:
    key, intent = receipt.key, Delivery.from_json(delivery).intent
    counted = tx.one("SELECT counts_until FROM wallet_v1_spending WHERE key = ?", key)
    ended_at = counted[0] - DAY_S if counted and receipt.status != "pending" else receipt.created_at
    payment = _with_receipt(terms.draft(intent, chains, receipt.created_at, key=key), receipt, ended_at)
    if row := tx.one("SELECT request FROM wallet_v1_requests WHERE key = ?", key):
        request = Request.model_validate_json(row[0])
        payment = payment.changed(request=request if request.status == "approved" else None)
        records.bind(tx, "approval", request.id, key)
    candidate = Candidate(delivery=delivery, expires_at=0, to_report=receipt.status == "pending")
    _unwatch_if_sent_again(tx, receipt, ended_at)
    records.save(tx, None, payment.changed(candidate=candidate), ended_at)


def _unwatch_if_sent_again(tx: Tx, receipt: Receipt, now: float) -> None:
    """Version 1 gave a resolved payment's nonce to the next one, which was often the same payment again.

    Watching both would show one transaction as two payments, so only the later one is watched.
    """
    if receipt.status == "replaced":
        return  # Then it may be the earlier one that landed.
    account, order = account_id(receipt.chain, receipt.order.account), receipt.order.changed(least_out=0)
    holds_nonce = "key IN (SELECT key FROM wallet_nonces WHERE account = ? AND nonce = ?)"
    for nonce in {each.nonce for each in receipt.transactions} - {None}:
        for earlier in records.where(tx, holds_nonce, account, nonce):
            if earlier.resolution and earlier.receipt and earlier.receipt.order.changed(least_out=0) == order:
                word = earlier.resolution.changed(watched=False)
                records.save(tx, earlier, earlier.changed(resolution=word), now)


def _with_receipt(payment: Payment, receipt: Receipt, ended_at: float) -> Payment:
    """Version 1 took a person's word as final. Such a payment is watched again, since it may yet land."""
    order, call, word = receipt.order, receipt.plan.call, None
    given_up: Any = call.get("given_up") and tuple(call["given_up"])
    if receipt.detail.startswith(_RESOLVED):
        by, happened = receipt.detail.removeprefix(_RESOLVED), receipt.status == "confirmed"
        word = Resolution(happened=happened, by=by, at=ended_at)
        given_up = None if happened and receipt.action else ("cancelled", receipt.detail)
        receipt = receipt.changed(status="pending")
    if receipt.chain.startswith("eip155:"):
        lane = order.token_in.address if call.get("spender") else None
    else:
        lane = order.token_out.address if order.is_exchange else None
    transactions = tuple(
        each.changed(mined_at=ended_at) if each.block is not None and each.status != "pending" else each
        for each in receipt.transactions
    )
    paid_at = ended_at if receipt.status == "confirmed" else None
    return payment.changed(
        receipt=receipt.changed(given_up=given_up, lane=lane, paid_at=paid_at, transactions=transactions),
        resolution=word,
        cancelled_by_owner=receipt.status == "cancelled" or bool(given_up and given_up[0] == "cancelled"),
    )


def _move_request(tx: Tx, chains: Sequence[Chain], request: Request) -> None:
    delivery, denied = Delivery.from_json(request.delivery), request.status == "denied"
    if (owner := records.owner_of(tx, "key", delivery.intent.id)) and not denied:
        records.bind(tx, "key", request.key, owner)  # A second key for an intent that has a record already.
        return
    if records.owner_of(tx, "key", request.key):
        return
    payment = terms.draft(delivery.intent, chains, request.created_at, key=request.key)
    payment = payment.changed(
        request=request.changed(status="waiting") if denied else request,
        candidate=Candidate(
            delivery=request.delivery, expires_at=delivery.quote.expires_at, to_report=not denied
        ),
        story=payment.story.changed(verdict=request.verdict, response=delivery.response.to_dict()),
    )
    if denied:
        denial = on.Denied(request.id, request.decided_by or "the owner")
        payment = lifecycle.apply(payment, denial, request.created_at)
    records.save(tx, None, payment, time.time())
    records.bind(tx, "key", delivery.intent.id, payment.key)


def _merge_runs(chains: Sequence[Chain], runs: Sequence[_OldRun], tx: Tx) -> None:
    for run in runs:
        if records.bind(tx, "moved", run.key, run.key):
            _merge_run(tx, chains, run)


def _merge_run(tx: Tx, chains: Sequence[Chain], run: _OldRun) -> None:
    intent, now = Intent.from_dict(run.intent), time.time()
    story = Story(**{name: getattr(run, name) for name in Story.model_fields})
    known = records.find(tx, run.key) or records.find(tx, run.receipt.intent_id if run.receipt else intent.id)
    if known is None:
        new = terms.draft(intent, chains, run.created_at, key=run.key).changed(
            summary=run.summary, story=story
        )
        records.save(tx, None, _as_it_ended(new, run), _ended_at(run))
        records.bind(tx, "key", intent.id, run.key)
    elif known.key != run.key:
        records.bind(tx, "key", run.key, known.key)
    elif terms.is_same_request(intent, known.intent):  # If they disagree, the wallet's record wins.
        new = known.changed(summary=run.summary, created_at=run.created_at, story=story)
        if known.stage is Stage.APPROVED and run.problem:  # It was shown as failed, so it must not be paid.
            code, why = run.problem.code, run.problem.message
            error = Refused(RefusalCode(code), why) if run.status == "refused" else RemitError(why, code=code)
            new = lifecycle.apply(
                new.changed(runner="v1"), on.Failed("v1", error, final=True), _ended_at(run)
            )
        records.save(tx, known, new, now)


def _as_it_ended(payment: Payment, run: _OldRun) -> Payment:
    """For a key that only the history knows."""
    if run.receipt:
        return _with_receipt(payment, run.receipt.changed(key=run.key), _ended_at(run))
    if run.status in ("answered", "refused", "failed"):
        return payment.changed(ending=Ending(status=run.status, at=_ended_at(run)), problem=run.problem)
    return lifecycle.apply(payment.changed(runner="v1"), on.Elapsed(runner_lives=False), _ended_at(run))


def _ended_at(run: _OldRun) -> float:
    return run.timeline[-1].at if run.timeline else run.created_at
