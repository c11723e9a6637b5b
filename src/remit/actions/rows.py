"""One payment of a batch as its author wrote it, and the error that names every bad one."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, StrictStr

from remit.protocol.amounts import plain_amount
from remit.protocol.errors import ProtocolError, RemitError
from remit.protocol.formats import printable
from remit.support.text import visible
from remit.wallet.terms import MAX_MEMO_CHARS

_PROBLEMS_SHOWN = 20

Complaint = tuple[int | None, str]
"""A line and what is wrong there. A problem of the whole batch has no line."""


def tidy(text: str) -> str:
    """Text as it looks: one line, with single spaces and nothing invisible."""
    return " ".join((text if text.isascii() else visible(text)).split())


def _text(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = tidy(value)
    return text if text.isprintable() else printable(text, len(text))


def _amount(value: object) -> str:
    try:
        amount = plain_amount(value)
    except ProtocolError as error:
        raise ValueError(error.problem) from None
    if amount == "0":
        raise ValueError("is zero")
    return amount


_required = BeforeValidator(_text)
_optional = BeforeValidator(lambda value: None if (text := _text(value)) == "" else text)


class Row(BaseModel):
    """Names are not resolved yet. Text is tidied, and an optional field that is blank is None."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    to: Annotated[StrictStr, Field(min_length=1, max_length=200), _required]
    amount: Annotated[str, BeforeValidator(_amount)]
    """Whole tokens, above zero. It may be given as an int or a Decimal too, and is held like "1234.5"."""
    token: Annotated[StrictStr, Field(min_length=1, max_length=100), _required]
    id: Annotated[Annotated[StrictStr, Field(max_length=100)] | None, _optional] = None
    chain: Annotated[Annotated[StrictStr, Field(max_length=100)] | None, _optional] = None
    memo: Annotated[Annotated[StrictStr, Field(max_length=MAX_MEMO_CHARS)] | None, _optional] = None
    line: Annotated[StrictInt, Field(ge=1, lt=2**31)] | None = None
    """Where the row begins in its file."""


class BadRows(RemitError, ValueError):
    """A batch cannot be paid as written. `problems` has every cause, in the order of the lines."""

    code = "bad_rows"

    def __init__(self, problems: Iterable[Complaint]) -> None:
        self.problems: tuple[Complaint, ...] = tuple(sorted(problems, key=lambda each: each[0] or 0))
        lines = [
            printable(cause if line is None else f"line {line}: {cause}")
            for line, cause in self.problems[:_PROBLEMS_SHOWN]
        ]
        if rest := len(self.problems) - len(lines):
            lines.append(f"and {rest} more")
        super().__init__("\n".join(lines))
