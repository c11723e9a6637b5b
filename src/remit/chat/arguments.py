"""Reading a call's arguments by a tool's pydantic model or JSON Schema."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json, to_json

from remit.chat.messages import parse_arguments
from remit.protocol import ConfigError

Arguments = dict[str, Any]
Reader = Callable[[Arguments, bool], Any]
"""Takes the arguments, and whether to refuse unknown ones. Returns the tool's `params`."""

_MAX_COMPLAINTS = 5
_UNKNOWN = "there is no such argument"
_OPEN_SCHEMA = {"additionalProperties", "patternProperties", "unevaluatedProperties", "dependentSchemas"}
_COMPOSED_SCHEMA = {"$ref", "allOf", "anyOf", "oneOf", "if"}


class BadArguments(Exception):
    """The model's arguments do not fit. The text is written for the model."""


def read_as_is(arguments: Arguments, refuse_unknown: bool = False) -> Any:
    return from_json(to_json(arguments))  # A copy, so that no callback can change the history.


def model_reader(model: type[BaseModel]) -> Reader:
    """Read by a pydantic model. One that has its own rule for unknown arguments keeps it."""
    own_rule = has_own_rule(model)
    is_strict = any(each.model_config.get("strict") for each in _models_in(model, set()))

    def read(arguments: Arguments, refuse_unknown: bool) -> BaseModel:
        extra: Any = "forbid" if refuse_unknown and not own_rule else None
        try:
            return model.model_validate_json(to_json(arguments), extra=extra)
        except ValidationError as error:
            problems = error.errors()
        mended = read_as_is(arguments)
        if not is_strict and [problem for problem in problems if _mend(mended, problem)]:
            try:
                return model.model_validate_json(to_json(mended), extra=extra)
            except ValidationError as error:
                # What is still wrong, as it was wrong in what the model wrote.
                firsts = {problem["loc"]: problem for problem in problems}
                problems = [firsts.get(problem["loc"], problem) for problem in error.errors()]
        raise _unfit((p["loc"], _UNKNOWN if p["type"] == "extra_forbidden" else p["msg"]) for p in problems)

    return read


def has_own_rule(annotation: Any) -> bool:
    """Whether a type holds a pydantic model that has its own rule for unknown arguments."""
    return any(map(_takes_unknown, _models_in(annotation, set())))


def _models_in(annotation: Any, seen: set[type]) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
        if annotation not in seen:
            seen.add(annotation)
            yield annotation
            for field in annotation.model_fields.values():
                yield from _models_in(field.annotation, seen)
    else:
        for inner in get_args(annotation):
            yield from _models_in(inner, seen)


def _takes_unknown(model: type[BaseModel]) -> bool:
    """Whether a model says that it takes unknown arguments, or has code that may read them."""
    validators = model.__pydantic_decorators__.model_validators.values()
    reads_raw = model.__pydantic_custom_init__ or any(each.info.mode != "after" for each in validators)
    return reads_raw or model.model_config.get("extra") in ("allow", "ignore")


def _mend(arguments: Arguments, problem: ErrorDetails) -> bool:
    """Rewrite an argument that has one clear meaning, in the wrong JSON type. Returns whether it did."""
    with suppress(LookupError, TypeError, ValueError):
        *path, name = problem["loc"]
        parent: Any = arguments
        for step in path:
            parent = parent[step]
        value, kind = parent[name], problem["type"]
        if kind == "string_type" and type(value) in (int, float):
            parent[name] = f"{Decimal(repr(value)):f}"
        elif kind in ("list_type", "dict_type", "model_type") and isinstance(value, str):
            from_json(value)  # It must be one JSON value, with nothing after it.
            parent[name] = parse_arguments(f'{{"value": {value}}}')["value"]  # type: ignore[index]
        elif value is None and kind.endswith(("_type", "literal_error", "enum")) and isinstance(parent, dict):
            del parent[name]  # Models write null for an optional argument that they leave out.
        else:
            return False
        return True
    return False


def schema_reader(schema: dict[str, Any]) -> Reader:
    """Read by a JSON Schema, which alone says whether unknown arguments are allowed."""
    try:
        from jsonschema import Draft202012Validator, validators  # type: ignore[import-untyped]
        from referencing import Registry
    except ImportError as error:
        raise ConfigError("params given as a JSON Schema need Remit's `mcp` extra") from error
    # With an empty registry, a `$ref` in someone else's schema is never fetched.
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())

    def read(arguments: Arguments, refuse_unknown: bool) -> Any:
        if problems := [(each.absolute_path, each.message) for each in validator.iter_errors(arguments)]:
            raise _unfit(problems)
        return read_as_is(arguments)

    return read


def unlisted_arguments(schema: dict[str, Any], arguments: Arguments) -> str | None:
    """Complain of arguments that a schema does not list, unless it has a rule of its own for them."""
    if "properties" not in schema or schema.keys() & (_OPEN_SCHEMA | _COMPOSED_SCHEMA):
        return None
    unknown = [((name,), _UNKNOWN) for name in arguments if name not in schema["properties"]]
    return str(_unfit(unknown)) if unknown else None


def _unfit(problems: Iterable[tuple[Any, str]]) -> BadArguments:
    lines = [f"{'.'.join(map(str, path)) or 'arguments'}: {text}" for path, text in problems]
    return BadArguments(f"Not run: invalid arguments. {'; '.join(lines[:_MAX_COMPLAINTS])}")
