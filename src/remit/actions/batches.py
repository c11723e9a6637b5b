"""From rows as people write them to a batch's intent, by the wallet's own lists."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, Unpack

from pydantic import ValidationError

from remit.actions.arguments import first_problem
from remit.actions.rows import BadRows, Complaint, Row
from remit.actions.sheets import Aside, Sheet
from remit.actions.typed import send_intent
from remit.protocol import ConfigError, Intent, ProtocolError
from remit.protocol.formats import same_address
from remit.protocol.intents import IntentOptions
from remit.wallet.directory import Directory
from remit.wallet.kinds.batch import MAX_ROWS, BatchData, BatchKind, BatchRow

Rows = Sheet | Iterable[Row | Mapping[str, Any]]
"""A file as `read_sheet` gives it, or rows with the fields of `Row`."""


def batch_intent(
    wallet: Directory, rows: Rows, *, chain: str | None = None, **options: Unpack[IntentOptions]
) -> Intent:
    """`chain` is for the rows that name none. It raises BadRows, which names every bad row by its line."""
    sheet = rows if isinstance(rows, Sheet) else _as_sheet(rows)
    if chain is not None:
        wallet.account(chain)
    resolved, problems = dict[str, BatchRow](), list[Complaint]()
    for row in sheet.rows:
        try:
            own = _resolved(wallet, row, chain, sheet.asides.get(row.line or 0, Aside()))
        except (ProtocolError, ConfigError) as error:
            problems.append((row.line, error.message.removeprefix("data.")))
            continue
        if (first := resolved.setdefault(own.name, own)) is not own:
            same = f"the id of line {first.line}"
            if own.id is None:
                same = (
                    f"the recipient, chain and token of line {first.line}; if both are meant, give each an id"
                )
            problems.append((row.line, f"it has {same}"))
    if not sheet.checked(problems):
        raise BadRows([(None, "there are no rows")])
    return Intent.custom(
        BatchKind().capability, BatchData(rows=tuple(resolved.values())).to_dict(), **options
    )


def _as_sheet(given: Iterable[Row | Mapping[str, Any]]) -> Sheet:
    """A row without a line is numbered by its place."""
    rows, problems = [], list[Complaint]()
    for place, each in enumerate(islice(given, MAX_ROWS + 1), 1):
        if place > MAX_ROWS:
            raise BadRows([(None, f"there are more than {MAX_ROWS} rows; split them")])
        try:
            row = Row.model_validate(each)
            rows.append(row.model_copy(update={"line": row.line or place}))
        except ValidationError as error:
            problems += [(place, first_problem(complaint).message) for complaint in error.errors()]
    return Sheet(tuple(rows), tuple(problems))


def _resolved(wallet: Directory, row: Row, chain: str | None, aside: Aside) -> BatchRow:
    sent = send_intent(wallet, row.amount, row.token, row.to, chain=row.chain or chain)
    for other in aside.addresses:
        if not same_address(other, sent.data.to):
            why = f'"to" means {sent.data.to}, but another column has the address {other}'
            raise ProtocolError(f"{why}; make them agree")
    return BatchRow(
        line=row.line,
        chain=sent.user.chain,
        token=sent.data.token,
        amount=sent.data.amount,
        to=sent.data.to,
        id=row.id,
        contact=row.to.casefold() if row.to in wallet.contacts else None,
        memo=row.memo,
        is_sent=aside.is_sent or None,
    )
