"""How every message is read and written: bounded JSON, camelCase, unknown fields kept."""

import json
import re
from itertools import accumulate
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from remit.protocol.errors import ProtocolError

MAX_MESSAGE_BYTES = 256 * 1024
MAX_DEPTH = 32
_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^][{}"]++')

T = TypeVar("T")
Omittable = Annotated[T | None, Field(exclude_if=lambda value: value is None)]
"""An optional field, left out of the JSON when it is absent."""


class JsonNumber(float):
    """A JSON number with a fraction. It remembers its digits, so that a fee is read exactly."""

    __slots__ = ("digits",)

    def __init__(self, digits: str) -> None:
        if self in (float("inf"), float("-inf")):
            raise ValueError(f"{digits[:40]} is too large")
        self.digits = digits

    def __reduce__(self) -> tuple[type["JsonNumber"], tuple[str]]:
        return JsonNumber, (self.digits,)


def load_json(text: str | bytes, *, max_bytes: int = MAX_MESSAGE_BYTES) -> Any:
    """Parse untrusted JSON within the limits of size and nesting. A repeated key is refused."""
    try:
        if len(text) > max_bytes or len(raw := text.encode() if isinstance(text, str) else text) > max_bytes:
            raise ProtocolError(f"the message is larger than {max_bytes} bytes", code="too_large")
        text = raw.decode(json.detect_encoding(raw))
        if text.count("{") + text.count("[") > MAX_DEPTH:
            _limit_depth(text)
        value = _DECODER.decode(text)
        if "\\u" in text:
            json.dumps(value, ensure_ascii=False).encode()  # Half a surrogate pair cannot be passed on.
    except ProtocolError:
        raise
    except ValueError as error:
        raise ProtocolError(f"not valid JSON: {error}") from None
    return value


def _constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ProtocolError("appears twice in one object", field=ascii(key[:80])[1:-1])
            seen.add(key)
    return value


def _limit_depth(text: str) -> None:
    """Refuse deep nesting before parsing, since it overflows the C stack under a raised recursion limit."""
    steps = (1 if bracket in "[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", text))
    if any(depth > MAX_DEPTH for depth in accumulate(steps)):
        raise ProtocolError(f"the message is nested more than {MAX_DEPTH} levels deep", code="too_deep")


_DECODER = json.JSONDecoder(parse_float=JsonNumber, parse_constant=_constant, object_pairs_hook=_object)


def explain(error: ValidationError) -> ProtocolError:
    """Turn pydantic's first complaint into an error that names the field as the wire spells it."""
    first = error.errors(include_url=False, include_input=False)[0]
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, ProtocolError):
        return ProtocolError(cause.problem, field=f"{path}.{cause.field}".strip("."), code=cause.code)
    plain = {"missing": "is required", "model_type": "should be an object"}
    return ProtocolError(str(cause or plain.get(first["type"], first["msg"])), field=path.lstrip("."))


if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass as _Explaining
else:

    class _Explaining(type(BaseModel)):
        """Makes constructors raise ProtocolError. Overriding `__init__` would slow every nested parse."""

        def __call__(cls, /, **fields):
            try:
                return super().__call__(**fields)
            except ValidationError as error:
                raise explain(error) from None


class WireModel(BaseModel, metaclass=_Explaining):
    """A frozen value: snake_case in Python, camelCase in JSON."""

    model_config = ConfigDict(
        frozen=True,
        extra="allow",
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls.from_dict(load_json(text))

    @classmethod
    def from_dict(cls, value: object) -> Self:
        """Read the wire form, already parsed from JSON."""
        try:
            return cls.model_validate(value, by_name=False)
        except ValidationError as error:
            raise explain(error) from None

    def to_json(self) -> str:
        try:
            return self.model_dump_json()
        except ValueError as error:  # Half a surrogate pair, or an object in a free-form field.
            raise ProtocolError(f"cannot be written as JSON: {error}") from None

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
