"""Exact numbers: token amounts in base units, fees, percentages and times."""

import re
from decimal import Context, Decimal
from fractions import Fraction
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from remit.protocol.errors import ProtocolError
from remit.protocol.wire import JsonNumber

MAX_UNITS = 2**256 - 1
_FEE_DIGITS = 40
_EXACT = Context(prec=3 * _FEE_DIGITS)
_YEAR_5000 = 95_617_584_000
_DECIMAL = re.compile(r"(?=\.?[0-9])([0-9]{0,80})(?:\.([0-9]{0,80}))?")
_FEE = re.compile(r"[0-9]{1,40}(\.[0-9]{1,40})?")
_UNITS = re.compile(r"[0-9]{1,78}")
_HEX = re.compile(r"0x[0-9a-fA-F]{1,64}")


def plain_amount(text: object) -> str:
    """An amount in whole tokens, in its one shortest spelling: "01.50" is "1.5"."""
    if isinstance(text, bool) or not isinstance(text, str | int | Decimal):
        raise ProtocolError(
            f"a {type(text).__name__} cannot carry an amount exactly; write it as a string", field="amount"
        )
    written = format(text, "f") if isinstance(text, Decimal) else str(text).strip()
    if not (match := _DECIMAL.fullmatch(written)):
        if "," in written:
            why = "has a comma, which could mean thousands or decimals; use digits and a point only"
        elif written.startswith("-"):
            why = "is negative"
        else:
            why = "is not a number like 2.5"
        raise ProtocolError(f"{written[:90]!r} {why}", field="amount")
    return f"{match[1].lstrip('0') or '0'}.{match[2] or ''}".rstrip("0").rstrip(".")


def parse_amount(text: str | int | Decimal, decimals: int) -> int:
    """What a person typed, in base units: `parse_amount("2.5", decimals=6)` is 2500000. Never rounds."""
    written = plain_amount(text)
    whole, _, fraction = written.partition(".")
    if len(fraction) > decimals:
        raise ProtocolError(f"{written} has more than the token's {decimals} decimals", field="amount")
    if (units := int(whole + fraction.ljust(decimals, "0"))) > MAX_UNITS:
        raise ProtocolError(f"{written} is larger than any token balance can be", field="amount")
    return units


def format_amount(units: int, decimals: int) -> str:
    """The inverse of `parse_amount`, with every significant digit."""
    whole, fraction = divmod(abs(units), 10**decimals)
    return f"{'-' if units < 0 else ''}{whole}.{fraction:0{decimals}}".rstrip("0").rstrip(".")


def less_slippage(units: int, slippage: Decimal) -> int:
    """The least that `units` may shrink to under a slippage in percent, rounded down."""
    return int(units * (100 - Fraction(slippage)) / 100)


def add_fees(first: Decimal, second: Decimal) -> Decimal:
    """Add without the rounding to 28 digits that `+` does."""
    return _EXACT.add(first, second)


def _units(value: object) -> int:
    if isinstance(value, float):
        raise ValueError("a float cannot carry an amount; write base units as a string of digits")
    if isinstance(value, str) and _UNITS.fullmatch(value):
        value = int(value)
    if type(value) is not int or not 0 <= value <= MAX_UNITS:
        raise ValueError('should be a whole number of base units below 2^256, like "2500000"')
    return value


def _quantity(value: object) -> int:
    return _units(int(value, 16) if isinstance(value, str) and _HEX.fullmatch(value) else value)


def _decimal(value: object) -> Decimal:
    if isinstance(value, str) and _FEE.fullmatch(value):
        return Decimal(value)
    if isinstance(value, JsonNumber):
        value = value.digits
    elif isinstance(value, str) and not _DECIMAL.fullmatch(value.removeprefix("-")):
        raise ValueError(
            'should be a decimal like "0.25"' + (", with a point and no comma" if "," in value else "")
        )
    try:
        number = Decimal(str(value))
    except ArithmeticError:
        raise ValueError('should be a decimal like "0.25"') from None
    places = number.as_tuple().exponent
    if not isinstance(places, int) or -places > _FEE_DIGITS or number.adjusted() >= _FEE_DIGITS:
        raise ValueError(f"should have at most {_FEE_DIGITS} digits on each side of the point")
    if number < 0:
        raise ValueError("must not be negative")
    return number.copy_abs()


def _percent(value: object) -> Decimal:
    number = _decimal(value)
    if number >= 100 or number != round(number, 6):
        raise ValueError("should be a percentage below 100 with at most 6 decimals; 0.5 is half a percent")
    return number


def _number(value: object) -> int | float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 2**53:
        raise ValueError("should be a JSON number, and not negative")
    return value if isinstance(value, int) else float(value)


def _time(value: object) -> int | float:
    if (seconds := _number(value)) > _YEAR_5000:
        raise ValueError("should be in Unix seconds, not milliseconds")
    return seconds


_digits = WithJsonSchema({"type": "string", "pattern": "^[0-9]{1,78}$"})
_json_number = WithJsonSchema({"type": "number", "minimum": 0})

BaseUnits = Annotated[int, PlainValidator(_units), PlainSerializer(str, when_used="json"), _digits]
Quantity = Annotated[int, PlainValidator(_quantity), PlainSerializer(str, when_used="json"), _digits]
"""Like BaseUnits, and `0x` hex is read too."""
Fee = Annotated[
    Decimal,
    PlainValidator(_decimal),
    PlainSerializer(lambda fee: format(fee, "f"), when_used="json"),
    WithJsonSchema({"type": "string", "pattern": f"^{_FEE.pattern}$"}),
]
Percent = Annotated[
    Decimal,
    PlainValidator(_percent),
    PlainSerializer(lambda p: int(p) if p == int(p) else float(p), when_used="json"),
    _json_number,
]
Number = Annotated[int | float, PlainValidator(_number), _json_number]
UnixSeconds = Annotated[int | float, PlainValidator(_time), _json_number]
