"""Requests as JSON arguments, read as models and scripts really write them: exactly, or not at all."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, create_model, model_validator
from pydantic import Field as Described

from remit.actions.requests import REQUESTS, Field
from remit.protocol import ProtocolError
from remit.protocol.formats import printable

_EXACT_DIGITS = 15
"""A JSON number with no more digits than this has not been rounded on its way."""


def as_text(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    number = Decimal(str(value))
    if isinstance(value, float) and len(number.normalize().as_tuple().digits) > _EXACT_DIGITS:
        raise ValueError("has too many digits for a JSON number to carry exactly; write it as a string")
    return f"{number.normalize():f}" if isinstance(value, float) else str(value)


def _text_or_none(value: object) -> object:
    """Models fill an argument that they do not need with an empty string, or the word null."""
    return None if isinstance(value, str) and value.strip() in ("", "null", "None") else as_text(value)


Text = Annotated[str, BeforeValidator(as_text)]
"""A string, or a number that stands for one."""


class Arguments(BaseModel):
    """Refuses an unknown argument, since ignoring a misspelt limit would move funds without it."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _name_strays(cls, given: object) -> object:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                close = get_close_matches(str(name).lower(), cls.model_fields, n=1)
                hint = (
                    f"did you mean {close[0]}?"
                    if close
                    else f"it takes {', '.join(cls.model_fields) or 'none'}"
                )
                raise ValueError(f"{printable(str(name), 60)} is not an argument; {hint}")
        return given

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Self:
        """Raises ProtocolError, which names the argument at fault."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise first_problem(error.errors()[0]) from None


def first_problem(complaint: Mapping[str, Any]) -> ProtocolError:
    """One of pydantic's complaints as an error that names the argument."""
    problem = (
        "is required" if complaint["type"] == "missing" else complaint["msg"].removeprefix("Value error, ")
    )
    return ProtocolError(problem, field=printable(".".join(map(str, complaint["loc"])), 100))


def arguments_of(name: str, fields: Iterable[Field], base: type[Arguments] = Arguments) -> type[Arguments]:
    """A model, and so a JSON Schema, in which each field is text."""
    definitions: dict[str, Any] = {
        field.name: Annotated[Text, Described(description=field.help)]
        if field.is_required
        else Annotated[
            str | None, BeforeValidator(_text_or_none), Described(default=None, description=field.help)
        ]
        for field in fields
    }
    return create_model(name, __base__=base, **definitions)


@cache
def arguments_for(request: str) -> type[Arguments]:
    if request not in REQUESTS:
        raise ProtocolError(f"should be one of {', '.join(REQUESTS)}", field="kind")
    return arguments_of(request, REQUESTS[request].fields)
