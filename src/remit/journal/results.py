"""An action's result as it is stored, and as a repeat gets it back.

It is a line of JSON. If the value held types that JSON lacks, a second line says where they were.
"""

import json
import logging
import sys
from functools import lru_cache, reduce
from typing import Any
from weakref import WeakValueDictionary

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

log = logging.getLogger("remit.journal")

Shape = str | list[Any] | None
"""None for plain JSON, a class's name, or a container's name and the shapes of what it holds."""

_PLAIN = (str, int, float, bool, type(None))
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_SEEN: WeakValueDictionary[str, type] = WeakValueDictionary()
"""Classes that results have had in this process. One that a function defines cannot be found by name."""


def encode_result(value: object) -> str:
    """It never raises, since the effect has happened and must be recorded."""
    if type(value) is str:
        return json.dumps(value)
    try:
        text, shape = json.dumps(to_jsonable_python(value, fallback=str)), _shape(value)
    except Exception:
        return json.dumps(f"<{type(value).__name__}>")
    return text if shape is None else f"{text}\n{json.dumps(shape)}"


def as_json(stored: str | None) -> Any:
    return json.loads(stored.partition("\n")[0]) if stored else None


def as_returned(stored: str | None, annotation: Any = Any) -> Any:
    """The result in its own types. `annotation` serves where none were stored, as when a person typed it."""
    text, _, shape = (stored or "null").partition("\n")
    data = json.loads(text)
    if shape or annotation is Any or data is None:
        return _rebuilt(data, json.loads(shape or "null"))
    return _validated(data, annotation)


def _shape(value: Any) -> Shape:
    kind = type(value)
    if kind in _PLAIN:
        return None
    if kind is dict:
        keys = [None if type(key) is str else _name(type(key)) for key in value]
        items = [_shape(item) for item in value.values()]
        return ["dict", keys, items] if any(keys) or any(items) else None
    if kind in _SEQUENCES.values():
        items = [_shape(item) for item in value]
        return [kind.__name__, items] if kind is not list or any(items) else None
    return _name(kind)


def _name(kind: type) -> str:
    _SEEN[name := f"{kind.__module__}:{kind.__qualname__}"] = kind
    return name


def _rebuilt(data: Any, shape: Shape) -> Any:
    if shape is None:
        return data
    if isinstance(shape, str):
        return _validated(data, _class(shape), shape)
    if shape[0] == "dict":
        if len(data) != len(shape[1]):  # Keys like 1 and "1" have become one.
            return data
        return dict(zip(map(_rebuilt, data, shape[1]), map(_rebuilt, data.values(), shape[2]), strict=True))
    return _SEQUENCES[shape[0]](map(_rebuilt, data, shape[1]))


def _class(name: str) -> Any:
    """Only among the modules that are loaded, so that stored text imports nothing."""
    module, _, path = name.partition(":")
    found = reduce(lambda owner, part: getattr(owner, part, None), path.split("."), sys.modules.get(module))
    return found if isinstance(found, type) else _SEEN.get(name)


def _validated(data: Any, kind: Any, name: str | None = None) -> Any:
    try:
        return _adapter(kind).validate_json(json.dumps(data), by_name=True)
    except Exception:
        log.warning("a stored result cannot be read as %s, so it is returned as JSON", name or kind)
        return data


_adapter = lru_cache(maxsize=256)(TypeAdapter)
