"""Reads a spreadsheet of payouts as rows, and writes their results. Pure; docs/payouts.md has the format."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from pydantic import ValidationError

from remit.actions.figures import Locale, read_amount
from remit.actions.headers import REQUIRED, Header, find_header
from remit.actions.rows import BadRows, Complaint, Row, tidy
from remit.actions.tables import Record, csv_line, decode, records
from remit.protocol import ProtocolError
from remit.wallet.kinds.batch import MAX_ROWS

MAX_SHEET_BYTES = 8 * 2**20
RESULT_COLUMNS = (
    "line", "id", "to", "address", "amount", "token", "chain", "memo",
    "status", "transaction", "network_fee", "detail",
)  # fmt: skip

_LABELS = {"to": "recipient"}
_TOTAL = re.compile(r"(?:grand |sub[- ]?)?(?:totals?|sum):?", re.IGNORECASE)
_SCIENTIFIC = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+")
_ADDRESS = re.compile(r"0[xX][0-9a-zA-Z]{20,64}|[1-9A-HJ-NP-Za-km-z]{32,44}")


@dataclass(frozen=True)
class Aside:
    """What a row's other columns say. They pay nobody, but the row must not go against them."""

    addresses: tuple[str, ...] = ()
    is_sent: bool = False


@dataclass(frozen=True)
class Sheet:
    """Every line below the header that is not empty is among the rows, or has a problem."""

    rows: tuple[Row, ...]
    problems: tuple[Complaint, ...]
    row_numbers: Mapping[int, int] = field(default_factory=dict, compare=False, repr=False)
    """By line, the row that a spreadsheet shows, where that is another number."""
    asides: Mapping[int, Aside] = field(default_factory=dict, compare=False, repr=False)
    """By line."""

    def checked(self, more: Iterable[Complaint] = ()) -> tuple[Row, ...]:
        """The rows, or BadRows with the file's problems and those that the caller found in the rows."""
        if problems := [*self.problems, *more]:
            raise BadRows(
                (line, f"{cause} (row {self.row_numbers[line]} in a spreadsheet)")
                if line is not None and line in self.row_numbers
                else (line, cause)
                for line, cause in problems
            )
        return self.rows


def read_sheet(data: bytes) -> Sheet:
    """The good rows and the problems of the others. Raises BadRows if the file as a whole cannot be read."""
    if len(data) > MAX_SHEET_BYTES:
        raise BadRows([(None, f"the file is larger than {MAX_SHEET_BYTES // 2**20} MiB; split it")])
    try:
        text = decode(data)
    except ProtocolError as error:
        raise BadRows([(None, error.message)]) from None
    header = find_header(text)
    above, below = _around(header, records(text, header.separator))
    problems: list[Complaint] = [
        (each.line, each.flaw or "this looks like a payment, but stands above the header")
        for each in above
        if each.flaw or _looks_like_payment(header, each.cells)
    ]
    values = [_values(header, each.cells) for each in below]
    locale = Locale.of(((each["amount"], each["token"]) for each in values), header.separator)
    is_ragged = any(len(each.cells) != len(header.names) for each in below)
    rows = []
    for record, given in zip(below, values, strict=True):
        flaw = record.flaw or _bad_shape(header, record.cells, is_ragged) or _no_payment(given)
        row = [flaw] if flaw else _row(given, record.line, locale)
        if isinstance(row, Row):
            rows.append(row)
        else:
            problems += [(record.line, cause) for cause in row]
    if not below:
        problems.append((None, "the file has no rows below its header"))
    numbers = {each.line: each.number for each in (*above, *below) if each.line != each.number}
    asides = {each.line: _aside(header, each.cells) for each in below}
    return Sheet(tuple(rows), tuple(problems), numbers, asides)


def write_results(results: Iterable[Mapping[str, object]]) -> str:
    """CSV with RESULT_COLUMNS, which `read_sheet` reads as the same rows. A missing value is blank."""
    lines = [csv_line(RESULT_COLUMNS)]
    for result in results:
        if unknown := result.keys() - RESULT_COLUMNS:
            raise ValueError(f"the results have no column {min(unknown)!r}")
        cells = ("" if (value := result.get(name)) is None else str(value) for name in RESULT_COLUMNS)
        # Reading drops one leading apostrophe.
        lines.append(csv_line(f"'{cell}" if cell.startswith("'") else cell for cell in cells))
    return "".join(lines)


def _around(header: Header, found: Iterable[Record]) -> tuple[list[Record], list[Record]]:
    """The records above the header, and those below it."""
    filled = (each for each in found if each.flaw or tidy("".join(each.cells)))
    above = []
    for record in filled:
        if record.line == header.line:
            break
        above.append(record)
    if len(below := list(islice(filled, MAX_ROWS + 1))) > MAX_ROWS:
        raise BadRows([(None, f"the file has more than {MAX_ROWS} rows; split it")])
    return above, below


def _values(header: Header, cells: list[str]) -> dict[str, str]:
    """An apostrophe tells a spreadsheet that a cell is text. Before a memo's first word it is a quote."""
    values = dict.fromkeys(REQUIRED, "")
    for name, cell in header.pick(cells).items():
        text = tidy(cell)
        values[name] = text if name == "memo" and text[1:2].isalpha() else text.removeprefix("'").strip()
    return values


def _aside(header: Header, cells: list[str]) -> Aside:
    named = dict(zip(header.names, cells, strict=False))
    others = (tidy(cells[at]).strip("' ") for at in header.like_to if at < len(cells))
    is_sent = tidy(named.get("status", "")).lower() in ("confirmed", "pending")
    return Aside(
        tuple(filter(_ADDRESS.fullmatch, others)), is_sent and bool(tidy(named.get("transaction", "")))
    )


def _looks_like_payment(header: Header, cells: list[str]) -> bool:
    values = _values(header, cells)
    return all(values[name] for name in REQUIRED) and bool(re.match(r"\W?[0-9]", values["amount"]))


def _bad_shape(header: Header, cells: list[str], is_ragged: bool) -> str | None:
    """Whether cells have shifted or run together, so that they may not be what their columns say."""
    if halves := _split_amount(header, cells, is_ragged):
        return (
            f"the amount may be {','.join(halves)}, split at its comma; "
            f"write it without one, or as {halves[0]}.0 if that is meant"
        )
    if tidy("".join(cells[len(header.names) :])):
        return f"the row has more cells than the header; put quotes around a cell with {header.separator!r}"
    inner_lines = (line for cell in cells for line in cell.split("\n")[1:] if header.separator in line)
    if any(_looks_like_payment(header, line.split(header.separator)) for line in islice(inner_lines, 50)):
        return "a quoted cell runs on over what looks like another payment; check its quotes"
    return None


def _split_amount(header: Header, cells: list[str], is_ragged: bool) -> list[str] | None:
    """Without quotes 1,500 is two cells, and a row that leaves out its last cell has room for both."""
    at = header.names.index("amount")
    halves = [tidy(cell) for cell in cells[at : at + 2]]
    if header.separator != "," or not re.fullmatch(r"[0-9][0-9. ]*,[0-9]+(\.[0-9]+)?", ",".join(halves)):
        return None
    if re.search(r"^0\.|\.(?![0-9]{3}(\.|$))", halves[0]):  # It has its decimals already.
        return None
    beside = header.names[at + 1] if at + 1 < len(header.names) else ""
    is_odd = beside in ("", "to", "token", "memo") or (beside != "id" and halves[1].startswith("000"))
    return halves if is_odd or is_ragged else None


def _no_payment(values: Mapping[str, str]) -> str | None:
    if any(_TOTAL.fullmatch(cell) for name, cell in values.items() if name == "to" or not values["to"]):
        return "this looks like a row of totals; remove it"
    if all(values[name].lower() == name for name in REQUIRED):
        return "the header is repeated here; remove it"
    if not values["to"] and not values["token"] and values["amount"]:
        return "the row has no recipient and no token; if it is a row of totals, remove it"
    if not values["amount"] and not values["token"]:
        return "the row has no amount and no token; if it is a note, remove it or move it above the header"
    return None


def _row(values: Mapping[str, str], line: int, locale: Locale) -> Row | list[str]:
    """The row, or all that is wrong with it."""
    causes = dict(_bad_cells(values))
    amount = ""
    try:
        amount = read_amount(values["amount"], values["token"], locale)
    except ProtocolError as error:
        causes.setdefault("amount", error.message)
    try:
        row = Row.model_validate({**values, "amount": amount, "line": line})
    except ValidationError as error:
        for each in error.errors():
            name, context = str(each["loc"][0]), each.get("ctx", {})
            cause = context.get("error") or f"has more than {context.get('max_length')} characters"
            causes.setdefault(name, f"the {_LABELS.get(name, name)} {cause}")
        return list(causes.values())
    return list(causes.values()) or row


def _bad_cells(values: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, cell in values.items():
        label = _LABELS.get(name, name)
        if not cell and name in REQUIRED:
            yield name, f"the {label} is missing"
        elif name in ("to", "id") and _SCIENTIFIC.fullmatch(cell):
            advice = "format the column as text, and enter it again"
            yield name, f"a spreadsheet has turned the {label} into the number {cell[:30]}; {advice}"
