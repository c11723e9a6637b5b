"""CSV as spreadsheets save it and open it: bytes to records, and cells to a line that runs no formula."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from remit.protocol import ProtocolError
from remit.protocol.formats import printable

SEPARATORS = ",;\t|"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx, .ods and .numbers; .xls
_SAVE_AGAIN = 'save it as "CSV UTF-8"'


@dataclass(frozen=True)
class Record:
    line: int
    """Where it begins, as a text editor counts."""
    number: int
    """Its row, as a spreadsheet counts."""
    cells: list[str]
    flaw: str | None = None
    """Why it could not be split into cells."""


def decode(data: bytes) -> str:
    if data.startswith(_WORKBOOKS):
        raise ProtocolError(f"the file is a workbook, such as .xlsx, and not CSV; {_SAVE_AGAIN}")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise ProtocolError(f"the file's encoding is not UTF-8; {_SAVE_AGAIN}") from None
    if "\0" in text:
        raise ProtocolError(f"the file is not text in UTF-8; {_SAVE_AGAIN}")
    return text


def records(text: str, separator: str) -> Iterator[Record]:
    """Every record that is not empty."""
    # A strict reader notices a quote that is left open, but would also refuse spaces after a closed one.
    unpadded = re.sub(f'" +(?=[{separator}\r\n]|$)', '"', text)
    lines = io.StringIO(unpadded, newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 0 if re.match(r'"?sep=."?\s', text, re.IGNORECASE) else 1  # Excel hides that line.
    while True:
        line = reader.line_num + 1
        try:
            if any(cells := next(reader)):
                yield Record(line, number, cells)
        except StopIteration:
            return
        except csv.Error:
            flaw = "a quoted cell is not closed, has text after its closing quote, or is far too long"
            yield Record(line, number, [], flaw)
        number += 1


def csv_line(cells: Iterable[str]) -> str:
    """A spreadsheet runs a cell that starts like a formula, so each such cell gets an apostrophe."""
    csv.writer(text := io.StringIO()).writerow(map(_inert, cells))
    return text.getvalue()


def _inert(cell: str) -> str:
    cell = printable(cell, len(cell))
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
