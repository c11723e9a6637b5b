"""Amounts as spreadsheets write them, in any locale. A cell has one reading, or is refused."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from remit.protocol import ProtocolError


def _grouped(mark: str) -> str:
    """Digits in threes, or in the Indian way, as in 12,34,567."""
    return rf"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+|[1-9][0-9]?(?:{mark}[0-9]{{2}})+{mark}[0-9]{{3}}"


def _notation(groups: str, point: str) -> re.Pattern[str]:
    whole = "|".join(_grouped(re.escape(mark)) for mark in f"{groups} '\N{RIGHT SINGLE QUOTATION MARK}")
    return re.compile(rf"(?=.*[0-9])([0-9]*|{whole})(?:{re.escape(point)}([0-9]*))?")


_WITH_POINT, _WITH_COMMA = _notation(",", "."), _notation(".", ",")
_EXPONENT = re.compile(r"[0-9]+(?:[.,][0-9]*)?[eE][-+]?[0-9]+")
# Spreadsheets write small numbers so. They round to three digits or more, so two have lost none.
_SMALL = re.compile(r"[1-9](?:[.,][0-9])?[eE]-[0-9]{1,2}")
_MAX_CHARS = 200


@dataclass(frozen=True)
class Locale:
    """What a file shows of its decimal mark. That decides whether 1.250 is read, and never as what."""

    shows_point: bool
    shows_comma: bool
    separator: str

    @classmethod
    def of(cls, amounts: Iterable[tuple[str, str]], separator: str) -> "Locale":
        """`amounts` are the file's cells, each with its token."""
        readings = [_readings(_without_unit(cell[:_MAX_CHARS], token)) for cell, token in amounts]
        return cls(
            shows_point=any(point and not comma for point, comma in readings),
            shows_comma=any(comma and not point for point, comma in readings),
            separator=separator,
        )

    def trusts_point(self, text: str) -> bool:
        if self.shows_comma:
            return False
        # Some programs separate with commas in every locale, and there 1.500 is most likely thousands.
        return self.shows_point or (self.separator == "," and not text.endswith("00"))


def read_amount(cell: str, token: str, locale: Locale) -> str:
    """The cell's number, in digits and a point."""
    if len(cell) > _MAX_CHARS:
        raise ProtocolError(f"the amount has more than {_MAX_CHARS} characters")
    text = _without_unit(cell, token)
    if _SMALL.fullmatch(text):
        return format(Decimal(text.replace(",", ".")), "f")
    point, comma = _readings(text)
    if point and comma and point != comma:
        if "." in text and locale.trusts_point(text):
            return point
        whole, fraction = point.replace(".", ""), f"{text.replace(',', '.')}0"
        raise ProtocolError(f"the amount {cell} is ambiguous; write {whole} or {fraction}")
    if amount := point or comma:
        return amount
    raise ProtocolError(f'the amount "{cell}" {_flaw(text, token)}')


def _without_unit(cell: str, token: str) -> str:
    size, unit = len(token), token.lower()
    if not token:
        return cell
    if cell[-size:].lower() == unit and (token[0].isalpha() or cell[:-size].endswith(" ")):
        return cell[:-size].strip()
    return cell[size + 1 :] if cell[: size + 1].lower() == f"{unit} " else cell


def _readings(text: str) -> tuple[str | None, str | None]:
    """What the text is where the decimal mark is a point, and where it is a comma."""
    point, comma = (
        re.sub("[^0-9]", "", match[1]) + (f".{match[2]}" if match[2] else "") if match else None
        for match in (_WITH_POINT.fullmatch(text), _WITH_COMMA.fullmatch(text))
    )
    return point, comma


def _flaw(text: str, token: str) -> str:
    if text.startswith(("=", "+", "@", "#")):
        return "is a formula, or a formula's error; write the number itself"
    if re.fullmatch(r"[-\N{MINUS SIGN}].*[0-9].*|\(.*[0-9].*\)|[0-9., ]+-", text):
        return "is negative"
    if _EXPONENT.fullmatch(text):
        return "has an exponent, and may have lost digits; format the column as a number or as text"
    if any(unicodedata.category(c) == "Sc" for c in text):
        return "has a currency sign; amounts are in the row's token, so write the number alone"
    if token and re.fullmatch(r"[0-9][0-9., ]*[A-Za-z]{2,}", text):
        return f"names another unit than the row's token, {token}"
    return "is not a number like 1234.5"
