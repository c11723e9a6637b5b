"""Whether a payment may be signed at this moment: the freeze switch, and the grant that asked for it.

It is read before the auction, before the signer, and again in the transaction that stores the signature.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from remit.chains.config import Chain
from remit.protocol import ConfigError
from remit.storage import Tx
from remit.wallet import spending
from remit.wallet.grants import Grant
from remit.wallet.kinds import UNGRANTED, kind_named
from remit.wallet.plans import Order, Record
from remit.wallet.policy import Spent
from remit.wallet.refusals import Reason, RefusalCode, Refused


class Freeze(Record):
    by: str
    at: float

    @property
    def reason(self) -> Reason:
        return Reason(RefusalCode.FROZEN, f"{self.by} has frozen the wallet")


@dataclass(frozen=True)
class Permission:
    now: float
    freeze: Freeze | None
    grant: Grant | None = None
    spent: Spent = field(default_factory=dict)
    fees: Spent = field(default_factory=dict)

    def against_kind(self, kind: str) -> Iterator[Reason]:
        """What rules a request out, whatever its amounts."""
        if self.grant and (why := self.grant.ended(self.now)):
            yield Reason(RefusalCode.GRANT_ENDED, why)
        elif self.grant and kind not in (*self.grant.allow, *UNGRANTED):
            yield Reason(RefusalCode.NOT_GRANTED, f"the grant {self.grant.name} does not allow `{kind}`")

    def against(self, chains: Sequence[Chain], chain: Chain, order: Order, costs: int) -> list[Reason]:
        """What rules a payment out. No approval lifts any of it."""
        if self.freeze:
            return [self.freeze.reason]
        if (reasons := list(self.against_kind(kind_named(order.kind).verb))) or self.grant is None:
            return reasons
        return list(self.grant.over_limits(chains, chain, order, costs, self.spent, self.fees))


def read(tx: Tx, grant: str | None, now: float, for_key: str | None = None) -> Permission:
    if grant is None:
        return Permission(now, frozen(tx))
    spent, fees = (spending.spent(tx, now, scope, for_key=for_key) for scope in spending.scopes_of(grant))
    return Permission(now, frozen(tx), grant_named(tx, grant), spent, fees)


def require_kind(tx: Tx, grant: str | None, kind: str) -> None:
    """Raise Refused unless a grant may ask for this kind of request at all."""
    if reasons := list(read(tx, grant, time.time()).against_kind(kind)):
        raise Refused.of(reasons)


def frozen(tx: Tx) -> Freeze | None:
    row = tx.one("SELECT frozen_by, at FROM wallet_freeze")
    return Freeze(by=row[0], at=row[1]) if row else None


def grant_named(tx: Tx, name: str) -> Grant:
    if not (found := grants(tx, "name = ?", name)):
        raise ConfigError(f"no grant is called {name}", code="not_found")
    return found[0]


def grants(tx: Tx, condition: str = "1 = 1", *values: object) -> list[Grant]:
    rows = tx.all(f"SELECT record FROM wallet_grants WHERE {condition} ORDER BY name", *values)
    return [Grant.model_validate_json(record) for (record,) in rows]
