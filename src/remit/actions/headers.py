"""Finds the header of a file of payouts, and with it the file's separator."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import islice

from remit.actions.rows import BadRows, Complaint, tidy
from remit.actions.tables import SEPARATORS, Record, records
from remit.wallet.kinds.batch import MAX_ROWS

REQUIRED = ("to", "amount", "token")
COLUMNS = (*REQUIRED, "id", "chain", "memo")
MAX_COLUMNS = 500
_NEEDED = "to, amount and token"
_OTHER_NAMES = {
    "to": ("recipient", "receiver", "payee", "address", "wallet", "walletaddress", "toaddress"),
    "amount": ("value", "sum", "quantity"),
    "token": ("currency", "asset", "symbol", "coin"),
    "chain": ("network", "blockchain", "chainid", "chainname", "networkid", "networkname"),
}


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    """Of every column, in lower case. A column without a name has an empty one."""

    def pick(self, cells: list[str]) -> dict[str, str]:
        """The cells of the columns that are read, by name."""
        return {name: cell for name, cell in zip(self.names, cells, strict=False) if name in COLUMNS}

    @cached_property
    def like_to(self) -> list[int]:
        """The places of the other columns whose names could mean the recipient."""
        return [at for at, name in enumerate(self.names) if _letters(name) in _OTHER_NAMES["to"]]


def find_header(text: str) -> Header:
    """The first record that names the required columns. Raises BadRows if its columns leave any doubt."""
    best, most, is_blank = None, 0, True
    for separator in (each for each in SEPARATORS if each == "," or each in text):
        for record in islice(records(text, separator), MAX_ROWS):
            if best and most == len(REQUIRED) and record.line >= best.line:
                break
            names = _names(record)
            is_blank &= not record.flaw and not any(names)
            if (found := sum(name in names for name in REQUIRED)) > most or found == len(REQUIRED):
                best, most = Header(record.line, separator, names), found
    if not best:
        cause = "the file is empty" if is_blank else f"no line is a header with the columns {_NEEDED}"
        raise BadRows([(None, cause)])
    if problems := _problems(best):
        raise BadRows(problems)
    return best


def _names(record: Record) -> list[str]:
    return [tidy(cell).strip("' :*").lower() for cell in record.cells[: MAX_COLUMNS + 1]]


def _problems(header: Header) -> list[Complaint]:
    if len(header.names) > MAX_COLUMNS:
        return [(header.line, f"a file has at most {MAX_COLUMNS} columns")]
    causes = []
    letters = {name: _letters(name) for name in header.names if name not in COLUMNS}
    for column in COLUMNS:
        copies = [name for name, bare in letters.items() if bare in (column, f"{column}s")]
        if (count := header.names.count(column)) > 1:
            causes.append(f'{count} columns are named "{column}"; keep one')
        elif count and copies:
            causes.append(f'the column "{copies[0]}" is too like "{column}"; rename or remove one of them')
        elif not count:
            near = [name for name, bare in letters.items() if _is_near(bare, column)]
            if near and column in REQUIRED:
                causes.append(f'no column is named "{column}"; if "{near[0]}" is meant, rename it')
            elif near:
                causes.append(f'the column "{near[0]}" would be ignored; name it "{column}", or unlike that')
            elif column in REQUIRED:
                causes.append(f'no column is named "{column}"; the header needs {_NEEDED}')
    return [(header.line, cause) for cause in causes]


def _letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name[:100])


def _is_near(name: str, column: str) -> bool:
    return (
        name in _OTHER_NAMES.get(column, ())
        or (column in ("amount", "token") and column in name)
        or bool(get_close_matches(name, [column], cutoff=0.75))
    )
