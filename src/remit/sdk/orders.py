"""A client's record of each intent. With a key, each part is stored before it is sent to the hub."""

import hashlib
import json
from dataclasses import dataclass, field

from remit.protocol import (
    Acceptance,
    BaseResponse,
    ConfigError,
    Delivery,
    Identity,
    Intent,
    Outcome,
    Quote,
    RemitError,
    Signed,
    TextContext,
)
from remit.protocol.formats import printable
from remit.protocol.intents import WordsIntent
from remit.protocol.ranking import falls_back
from remit.protocol.signing import recall
from remit.protocol.wire import MAX_MESSAGE_BYTES
from remit.storage import Database, Row, Schema, Tx

_SCHEMA = Schema(
    "client",
    [
        """
        CREATE TABLE client_orders (
            owner TEXT NOT NULL, key TEXT NOT NULL, request_hash TEXT NOT NULL, intent TEXT NOT NULL,
            intent_digest TEXT NOT NULL, PRIMARY KEY (owner, key));
        CREATE TABLE client_attempts (
            intent_digest TEXT NOT NULL, number INTEGER NOT NULL, agent_name TEXT NOT NULL,
            quote TEXT NOT NULL, acceptance TEXT NOT NULL, response TEXT, outcome TEXT,
            PRIMARY KEY (intent_digest, number))
        """
    ],
)
_MAX_KEY_CHARS = 512
_ATTEMPTS = (
    "SELECT agent_name, quote, acceptance, response, outcome FROM client_attempts WHERE intent_digest = ?"
)


@dataclass(slots=True)
class Attempt:
    """One accepted quote. Once the caller has its delivery, `response` is set and only they can end it."""

    agent_name: str
    quote: Signed[Quote]
    acceptance: Signed[Acceptance]
    response: Signed[BaseResponse] | None = None
    outcome: Signed[Outcome] | None = None

    @property
    def ended(self) -> bool:
        return self.outcome is not None and self.outcome.message.status != "committed"


@dataclass(slots=True)
class Order:
    """A signed intent and its attempts. It is `resumed` if its key named an earlier signing."""

    intent: Signed[Intent]
    context: TextContext | None
    key: str | None
    resumed: bool = False
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def standing(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and not self.attempts[-1].ended else None

    @property
    def harmless(self) -> bool:
        """Whether it is certain that nothing has come of this intent, and that nothing will."""
        return all(
            falls_back(self.intent.message)
            and attempt.outcome
            and (attempt.outcome.message.status == "refused" or attempt.response is None)
            for attempt in self.attempts
        )

    def has_tried(self, agent_id: str) -> bool:
        return any(attempt.quote.signer == agent_id for attempt in self.attempts)


class Orders:
    """Stores a client's orders. Where processes share a store, the first to write a part decides it."""

    def __init__(self, db: Database, identity: Identity) -> None:
        self._db = db
        self._identity = identity
        self._owner = identity.public_key

    async def open(self) -> None:
        await self._db.migrate(_SCHEMA)

    async def place(self, intent: Intent, key: str | None) -> Order:
        """Sign the intent. If the key is known, return the order that was first placed under it."""
        context, public = None, intent
        if isinstance(intent, WordsIntent) and (context := intent.private_context) is not None:
            public = intent.with_context(None)
            if len(context.to_json().encode()) > MAX_MESSAGE_BYTES - 1024:
                raise RemitError(
                    f"the context is larger than {MAX_MESSAGE_BYTES - 1024} bytes", code="too_large"
                )
        signed = self._identity.sign(public)
        if key is None:
            return Order(signed, context, None)
        if not isinstance(key, str) or not 0 < len(key) <= _MAX_KEY_CHARS:
            raise ConfigError(f"a key is a string of 1 to {_MAX_KEY_CHARS} characters")
        stored_key, request_hash = json.dumps(key), _request_hash(intent)

        def work(tx: Tx) -> Order:
            values = (self._owner, stored_key, request_hash, signed.token, signed.digest)
            if tx.run("INSERT INTO client_orders VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *values):
                return Order(signed, context, stored_key, False, _attempts(tx, signed))
            sql = "SELECT request_hash, intent FROM client_orders WHERE owner = ? AND key = ?"
            ((first_hash, token),) = tx.all(sql, self._owner, stored_key)
            if first_hash != request_hash:
                raise RemitError(
                    f"the key {printable(key, 100)!r} was used for a different request; use a new key",
                    code="key_conflict",
                )
            first = recall(token, Intent)
            return Order(first, context, stored_key, token != signed.token, _attempts(tx, first))

        return await self._db.write(work)

    async def add(self, order: Order, attempt: Attempt) -> None:
        """Record the order's next acceptance, unless someone else has just recorded theirs."""
        if order.key is None:
            order.attempts.append(attempt)
            return
        digest, number = order.intent.digest, len(order.attempts)
        parts = (attempt.quote, attempt.acceptance, attempt.response, attempt.outcome)

        def work(tx: Tx) -> list[Attempt]:
            sql = "SELECT 1 FROM client_orders WHERE owner = ? AND key = ? AND intent_digest = ?"
            if not tx.one(sql, self._owner, order.key, digest):
                raise RemitError("another call with this key has given the intent up", code="key_released")
            sql = "INSERT INTO client_attempts VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
            if tx.run(
                sql, digest, number, attempt.agent_name, *(part.token if part else None for part in parts)
            ):
                return [*order.attempts, attempt]
            return _attempts(tx, order.intent)

        order.attempts = await self._db.write(work)

    async def hand_over(self, order: Order, delivery: Delivery) -> bool:
        """Record that the caller gets this delivery. False if its attempt has been ended meanwhile."""
        attempt = order.attempts[-1]
        attempt.acceptance, attempt.response = delivery.signed_acceptance, delivery.signed_response
        if order.key is None:
            return True
        values = (attempt.acceptance.token, attempt.response.token, order.intent.digest, attempt.quote.token)
        sql = (
            "UPDATE client_attempts SET acceptance = ?, response = ? "
            "WHERE intent_digest = ? AND quote = ? AND (outcome IS NULL OR response IS NOT NULL)"
        )
        return await self._db.write(lambda tx: tx.run(sql, *values)) == 1

    async def end(self, order: Order, outcome: Signed[Outcome]) -> None:
        """End the order's last attempt, unless its delivery has been handed over meanwhile."""
        if order.key is None:
            order.attempts[-1].outcome = outcome
            return

        def work(tx: Tx) -> list[Attempt]:
            tx.run(
                "UPDATE client_attempts SET outcome = ? "
                "WHERE intent_digest = ? AND quote = ? AND outcome IS NULL AND response IS NULL",
                *(outcome.token, order.intent.digest, order.attempts[-1].quote.token),
            )
            return _attempts(tx, order.intent)

        order.attempts = await self._db.write(work)

    async def reload(self, order: Order) -> None:
        if order.key is not None:
            order.attempts = await self._db.read(lambda tx: _attempts(tx, order.intent))

    async def report(self, delivery: Delivery, outcome: Signed[Outcome]) -> str:
        """Record the caller's outcome for a delivery. Returns the one to send: the first that was given."""
        where = "WHERE intent_digest = ? AND quote = ?"
        values = (delivery.signed_intent.digest, delivery.signed_quote.token)

        def work(tx: Tx) -> str:
            sql = f"UPDATE client_attempts SET response = ?, outcome = ? {where} AND outcome IS NULL"
            tx.run(sql, delivery.signed_response.token, outcome.token, *values)
            row = tx.one(f"SELECT outcome FROM client_attempts {where}", *values)
            first = recall(row[0], Outcome) if row else outcome
            if first.message.status != outcome.message.status:
                raise RemitError(
                    f"this was reported as {first.message.status} already", code="outcome_conflict"
                )
            return first.token

        return await self._db.write(work)

    async def release(self, order: Order) -> bool:
        """Free the key of an intent that has failed without effect, so that it can be used again."""
        if order.key is None:
            return False

        def work(tx: Tx) -> bool:
            if not Order(order.intent, None, None, attempts=_attempts(tx, order.intent)).harmless:
                return False
            sql = "DELETE FROM client_orders WHERE owner = ? AND key = ? AND intent_digest = ?"
            tx.run(sql, self._owner, order.key, order.intent.digest)
            return True

        return await self._db.write(work)


def _attempts(tx: Tx, intent: Signed[Intent]) -> list[Attempt]:
    return [_attempt(row) for row in tx.all(f"{_ATTEMPTS} ORDER BY number", intent.digest)]


def _attempt(row: Row) -> Attempt:
    name, quote, acceptance, response, outcome = row
    return Attempt(
        name,
        recall(quote, Quote),
        recall(acceptance, Acceptance),
        recall(response, BaseResponse) if response else None,
        recall(outcome, Outcome) if outcome else None,
    )


def _request_hash(intent: Intent) -> str:
    """Hash an intent without its id and its times, so that a repeated request has the same hash."""
    request = intent.to_dict()
    del request["id"], request["metadata"]["timestamp"]
    for changeable in "deadline", "feeAsset":
        request["metadata"].pop(changeable, None)
    request["metadata"]["maxFee"] = intent.metadata.max_fee.as_integer_ratio()
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
