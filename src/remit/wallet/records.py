"""The wallet's tables: commits with their signed bytes, spending, and requests for approval."""

import secrets
from collections import Counter

from remit.protocol import RemitError
from remit.storage import Schema, Tx
from remit.wallet.policy import Spent
from remit.wallet.receipts import Receipt
from remit.wallet.refusals import RefusalCode, Refused
from remit.wallet.verdicts import Request, Verdict

DAY_S = 24 * 3600
APPROVAL_TTL_S = 3600
MAX_WAITING = 100
_UNTIL_SETTLED = 1e18

SCHEMA = Schema(
    "wallet",
    [
        """
        CREATE TABLE wallet_commits (
            seq SERIAL_KEY, key TEXT NOT NULL UNIQUE, intent_id TEXT NOT NULL UNIQUE, status TEXT NOT NULL,
            receipt TEXT NOT NULL, delivery TEXT NOT NULL);
        CREATE INDEX wallet_commits_pending ON wallet_commits (seq) WHERE status = 'pending';
        CREATE TABLE wallet_transactions (hash TEXT PRIMARY KEY, key TEXT NOT NULL);
        CREATE TABLE wallet_spending (
            key TEXT NOT NULL, chain TEXT NOT NULL, token TEXT NOT NULL, units TEXT NOT NULL,
            counts_until DOUBLE PRECISION NOT NULL, PRIMARY KEY (key, token));
        CREATE INDEX wallet_spending_current ON wallet_spending (counts_until);
        CREATE TABLE wallet_requests (
            key TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, open_until DOUBLE PRECISION NOT NULL,
            request TEXT NOT NULL);
        CREATE INDEX wallet_requests_open ON wallet_requests (open_until)
        """
    ],
)


def find(tx: Tx, key: str, intent_id: str = "") -> Receipt | None:
    row = tx.one("SELECT receipt FROM wallet_commits WHERE key = ?", key) or tx.one(
        "SELECT receipt FROM wallet_commits WHERE intent_id = ?", intent_id or key
    )
    return Receipt.model_validate_json(row[0]) if row else None


def delivery_of(tx: Tx, key: str) -> str:
    return str(tx.all("SELECT delivery FROM wallet_commits WHERE key = ?", key)[0][0])


def unsettled(tx: Tx) -> list[Receipt]:
    rows = tx.all("SELECT receipt FROM wallet_commits WHERE status = 'pending' ORDER BY seq")
    return [Receipt.model_validate_json(body) for (body,) in rows]


def history(tx: Tx, limit: int, offset: int) -> list[Receipt]:
    rows = tx.all("SELECT receipt FROM wallet_commits ORDER BY seq DESC LIMIT ? OFFSET ?", limit, offset)
    return [Receipt.model_validate_json(body) for (body,) in rows]


def spent(tx: Tx, now: float) -> Spent:
    totals: Counter[tuple[str, str]] = Counter()
    for chain, token, units in tx.all(
        "SELECT chain, token, units FROM wallet_spending WHERE counts_until > ?", now
    ):
        totals[chain, token] += int(units)
    return totals


def begin(tx: Tx, receipt: Receipt, delivery: str, now: float) -> None:
    """Add a commit's row, and close the request that led to it. `store` must follow."""
    if find(tx, receipt.key, receipt.intent_id):  # From another account, whose lease is another.
        raise RemitError(f"the key {receipt.key} has just been used for another commit", code="key_conflict")
    if (request := request_for(tx, receipt.key)) and request.status == "denied":
        raise Refused(RefusalCode.DENIED, f"{request.decided_by} denied this")
    for transaction in receipt.transactions:
        if tx.one("SELECT 1 FROM wallet_transactions WHERE hash = ?", transaction.hash):
            raise Refused(
                RefusalCode.NOT_BOUND, "this very transaction was already signed for another intent"
            )
    tx.run(
        "INSERT INTO wallet_commits (key, intent_id, status, receipt, delivery) VALUES (?, ?, '', '', ?)",
        *(receipt.key, receipt.intent_id, delivery),
    )
    tx.run("UPDATE wallet_requests SET open_until = 0 WHERE key = ?", receipt.key)
    tx.run("DELETE FROM wallet_spending WHERE counts_until < ?", now - DAY_S)


def store(tx: Tx, receipt: Receipt, now: float) -> None:
    key = receipt.key
    tx.run(
        "UPDATE wallet_commits SET status = ?, receipt = ? WHERE key = ?",
        receipt.status,
        receipt.model_dump_json(),
        key,
    )
    for transaction in receipt.transactions:
        tx.run("INSERT INTO wallet_transactions VALUES (?, ?) ON CONFLICT DO NOTHING", transaction.hash, key)
    tx.run("DELETE FROM wallet_spending WHERE key = ?", key)
    until = _UNTIL_SETTLED if receipt.status == "pending" else now + DAY_S
    for token, units in receipt.spending().items():
        tx.run(
            "INSERT INTO wallet_spending VALUES (?, ?, ?, ?, ?)",
            key,
            receipt.chain,
            token,
            str(units),
            until,
        )


def request_for(tx: Tx, key: str) -> Request | None:
    row = tx.one("SELECT request FROM wallet_requests WHERE key = ?", key)
    return Request.model_validate_json(row[0]) if row else None


def open_requests(tx: Tx, now: float) -> list[Request]:
    rows = tx.all("SELECT request FROM wallet_requests WHERE open_until > ?", now)
    return sorted((Request.model_validate_json(body) for (body,) in rows), key=lambda r: r.created_at)


def ask(tx: Tx, key: str, verdict: Verdict, delivery: str, now: float) -> Request:
    """Put a request before the owner, in place of an earlier one under this key that does not cover it."""
    if (earlier := request_for(tx, key)) and earlier.status == "denied":
        raise Refused(RefusalCode.DENIED, f"{earlier.decided_by} denied this")
    if earlier and now < earlier.expires_at and earlier.bounds.admit(verdict):
        return earlier
    (waiting,) = tx.one(
        "SELECT count(*) FROM wallet_requests WHERE open_until > ? AND key != ?", now, key
    ) or (0,)
    if waiting >= MAX_WAITING:
        raise RemitError(f"{MAX_WAITING} requests already wait for a person", code="too_many_requests")
    request = Request(
        id=secrets.token_hex(5),
        key=key,
        status="waiting",
        verdict=verdict,
        delivery=delivery,
        created_at=now,
        expires_at=now + DAY_S,
    )
    return _put(tx, request)


def decide(tx: Tx, id: str, approved: bool, by: str, now: float) -> Request:
    """Approving twice is approving once. A denial stands, and overrides an approval that is still unused."""
    row = tx.one("SELECT request FROM wallet_requests WHERE id = ?", id)
    if row is None:
        raise RemitError(f"no request has the id {id}; a newer one may have replaced it", code="not_found")
    request = Request.model_validate_json(row[0])
    if request.status == ("approved" if approved else "denied"):
        return request
    if request.status == "denied":
        raise RemitError(f"{request.decided_by} has denied request {id}", code="already_decided")
    if find(tx, request.key):
        raise RemitError(f"request {id} has been signed already", code="already_decided")
    if not approved:
        return _put(tx, request.changed(status="denied", decided_by=by))
    if now >= request.expires_at:
        raise RemitError(f"request {id} is more than a day old; ask for it again", code="already_decided")
    return _put(tx, request.changed(status="approved", decided_by=by, expires_at=now + APPROVAL_TTL_S))


def _put(tx: Tx, request: Request) -> Request:
    open_until = 0 if request.status == "denied" else request.expires_at
    tx.run("DELETE FROM wallet_requests WHERE key = ?", request.key)
    tx.run(
        "INSERT INTO wallet_requests VALUES (?, ?, ?, ?)",
        request.key,
        request.id,
        open_until,
        request.model_dump_json(),
    )
    return request
