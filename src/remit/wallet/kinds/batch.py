"""A batch: many transfers that do not depend on each other. Its rows may change under its key."""

from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field, StrictInt, StrictStr, model_validator

from remit.protocol import Intent, ProtocolError
from remit.protocol.amounts import BaseUnits, plain_amount
from remit.protocol.formats import ChainId, printable
from remit.protocol.wire import Omittable, WireModel
from remit.wallet.bundles.state import BATCH
from remit.wallet.kinds.base import BundleKind, Show

MAX_ROWS = 5000

_Text = Annotated[StrictStr, Field(min_length=1, max_length=280), AfterValidator(printable)]


def row_name(id: str | None, chain: str, token: str, to: str) -> str:
    """What a row is known by. Letter case means nothing in an id, or in a hex address."""
    if id:
        with suppress(ProtocolError):  # Saving a file again can turn 007 into 7, or 7.0.
            id = plain_amount(id)
        return f"id {id.casefold()}"
    return " ".join(each.lower() if each.startswith("0x") else each for each in (chain, token, to))


class BatchRow(WireModel):
    """A row with its names resolved: a chain's id, addresses, and base units."""

    model_config = ConfigDict(extra="forbid")

    line: Annotated[StrictInt, Field(ge=1, lt=2**31)]
    chain: ChainId
    token: _Text
    amount: BaseUnits
    to: _Text
    id: Omittable[_Text] = None
    contact: Omittable[_Text] = None
    """The name that `to` was resolved from. It only helps to know the row again."""
    memo: Omittable[_Text] = None
    is_sent: Omittable[bool] = None
    """Whether its file shows a transaction for it, as the results of a payout do."""

    @property
    def name(self) -> str:
        return row_name(self.id, self.chain, self.token, self.to)


class BatchData(WireModel):
    model_config = ConfigDict(extra="forbid")

    rows: Annotated[tuple[BatchRow, ...], Field(min_length=1, max_length=MAX_ROWS)]

    @model_validator(mode="after")
    def _has_no_twins(self) -> Self:
        if len({row.name for row in self.rows}) < len(self.rows):
            raise ValueError("two rows have the same id, or no id and the same recipient, chain and token")
        return self


def rows_of(intent: Intent) -> tuple[BatchRow, ...]:
    return BatchData.from_dict(intent.data).rows


def payments_in(intent: Intent) -> set[tuple[str, str, int]]:
    """What a batch pays, whatever the order of its rows and their memos."""
    return {(row.name, row_name(None, row.chain, row.token, row.to), row.amount) for row in rows_of(intent)}


class BatchKind(BundleKind):
    name = verb = BATCH

    def identity(self, intent: Intent) -> dict[str, Any]:
        return {BATCH: None}

    def summary(self, intent: Intent, show: Show) -> str:
        count = len(rows_of(intent))
        return f"Pay a batch of {count:,} {'row' if count == 1 else 'rows'}"

    def shown(self, intent: Intent) -> dict[str, Any]:
        """A run lists the rows as its steps."""
        return intent.to_dict() | {"data": {}}
