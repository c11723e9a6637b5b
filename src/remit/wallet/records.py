"""Stores payments, and finds them by any of their names."""

from collections.abc import Iterable
from typing import Literal

from remit.protocol import ConfigError, format_amount
from remit.storage import Row, Tx
from remit.wallet import neighbours, spending
from remit.wallet.codec import Codec
from remit.wallet.payments import WATCHED, Payment, Stage
from remit.wallet.refusals import RefusalCode, Refused

Sort = Literal["key", "request", "approval", "transaction", "moved"]
"""The sorts of name that belong to one payment for good. Keys and intents' ids are both of the sort `key`."""

_CODEC = Codec(Payment)
_COLUMNS = (
    "key", "stage", "status", "account", "lane", "runner", "lapses_at", "dated_at",
    "unreported", "words", "grant_name", "part_of", "chain", "token", "amount", "record",
)  # fmt: skip
_UPSERT = (
    f"INSERT INTO wallet_payments ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))}) "
    f"ON CONFLICT (key) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _COLUMNS[1:])}"
)


def owner_of(tx: Tx, sort: Sort, name: str) -> str | None:
    """The key of the payment that has this name."""
    row = tx.one("SELECT key FROM wallet_names WHERE sort = ? AND name = ?", sort, name)
    return row[0] if row else None


def bind(tx: Tx, sort: Sort, name: str, key: str) -> bool:
    """Give a name to a payment. False if it has been given before."""
    return tx.run("INSERT INTO wallet_names VALUES (?, ?, ?) ON CONFLICT DO NOTHING", sort, name, key) == 1


def find(tx: Tx, name: str, sort: Sort = "key") -> Payment | None:
    found = where(tx, "key = (SELECT key FROM wallet_names WHERE sort = ? AND name = ?)", sort, name)
    return found[0] if found else None


def with_keys(tx: Tx, keys: Iterable[str]) -> list[Payment]:
    return [payment for key in keys if (payment := find(tx, key))]


def keys_where(tx: Tx, condition: str, *values: object) -> list[str]:
    return [key for (key,) in tx.all(f"SELECT key FROM wallet_payments WHERE {condition}", *values)]


def where(tx: Tx, condition: str, *values: object) -> list[Payment]:
    return parsed(tx.all(f"SELECT record FROM wallet_payments WHERE {condition}", *values))


def parsed(rows: Iterable[Row]) -> list[Payment]:
    return [_CODEC.read(row[0]) for row in rows]


def at_stage(stages: Iterable[Stage]) -> str:
    """An SQL condition."""
    return f"stage IN ({', '.join(repr(stage.value) for stage in stages)})"


def in_lane(tx: Tx, account: str, lane: str | None) -> list[Payment]:
    return where(tx, "lane = ? AND account = ? AND lane IS NOT NULL", lane, account) if lane else []


def open_authorizations(tx: Tx, account: str) -> list[Payment]:
    return where(tx, "key IN (SELECT key FROM wallet_authorizations WHERE account = ?)", account)


def save(tx: Tx, old: Payment | None, new: Payment, now: float) -> None:
    """Store a payment, with all that follows from it: its names, its nonces and its charge to the budget."""
    receipt, stage = new.receipt, new.stage
    tx.run(
        _UPSERT,
        new.key,
        stage.value,
        new.status,
        receipt and neighbours.account_id(receipt.chain, receipt.order.account),
        receipt.lane if receipt and stage in WATCHED else None,
        new.runner,
        new.lapses_at,
        new.dated_at,
        int(bool(new.reports)),
        _words(new),
        new.grant,
        new.part_of and new.part_of.key,
        new.chain,
        receipt and receipt.order.token_in.symbol,
        receipt and format_amount(receipt.order.amount, receipt.order.token_in.decimals),
        _CODEC.write(new),
    )
    if old is None:
        bind(tx, "key", new.key, new.key)
    if new.request and not (old and old.request and old.request.id == new.request.id):
        bind(tx, "request", new.request.id, new.key)
    if new.candidate and new.candidate.intent_id and not (old and old.candidate == new.candidate):
        bind(tx, "key", new.candidate.intent_id, new.key)
    if receipt:
        _bind_signed(tx, old, new)
        neighbours.update(tx, old, new)
        spending.update(tx, old, new, now)


def _bind_signed(tx: Tx, old: Payment | None, new: Payment) -> None:
    """An intent, and the same bytes, can each pay only once, so neither may count for two payments."""
    assert new.receipt
    known = {each.name for each in old.receipt.transactions} if old and old.receipt else set()
    if not (old and old.receipt):
        bind(tx, "key", new.receipt.intent_id, new.key)
        if (owner := owner_of(tx, "key", new.receipt.intent_id)) != new.key:
            raise ConfigError(f"this intent belongs to the key {owner}", code="key_conflict")
    for each in new.receipt.transactions:
        # Two payments' approvals may be the same bytes, on a chain that has been wound back.
        if (
            each.name not in known
            and not bind(tx, "transaction", each.name, new.key)
            and each.role == "action"
        ):
            raise Refused(
                RefusalCode.NOT_BOUND, "this very transaction was already signed for another intent"
            )


def _words(payment: Payment) -> str:
    """What a search of the history looks through."""
    words = [payment.key, payment.summary, payment.chain, payment.requester, payment.memo]
    if payment.part_of:
        words.append(payment.part_of.key)
    if request := payment.request:
        words += [request.id, request.decided_by]
    for receipt in filter(None, (payment.receipt, *(past.receipt for past in payment.earlier))):
        words += [receipt.approved_by, *(transaction.hash for transaction in receipt.transactions)]
    return "\n".join(filter(None, words)).replace("\0", "").casefold()
