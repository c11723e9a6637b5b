"""Keeps two functions from sharing a name in one journal by accident, and with it each other's results."""

import inspect
import os
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from remit.protocol import ConfigError
from remit.storage import MEMORY, Store


class Names:
    def __init__(self) -> None:
        self._owners: dict[str, tuple[str, bool]] = {}

    def take(self, name: str, function: Callable[..., Any], *, is_chosen: bool) -> None:
        """Functions may share a name only if each was given it by `name=`."""
        owner = _describe(function)
        other, other_is_chosen = self._owners.setdefault(name, (owner, is_chosen))
        if other != owner and not (is_chosen and other_is_chosen):
            raise ConfigError(
                f"{owner} and {other} would both be {name!r} in the journal, and get each other's results; "
                "give one of them another `name=`"
            )


_BY_STORE: WeakValueDictionary[str, Names] = WeakValueDictionary()


def names_in(store: Store) -> Names:
    """The names that this process uses in a store, through any journal."""
    if not isinstance(store, str | os.PathLike) or store == MEMORY:
        return Names()
    return _BY_STORE.setdefault(str(store) if "://" in str(store) else os.path.abspath(store), Names())


def _describe(function: Callable[..., Any]) -> str:
    """The same for a function that is decorated or defined again, as by a factory or in a notebook."""
    if inspect.ismethod(function):
        owner = function.__self__ if isinstance(function.__self__, type) else type(function.__self__)
        return f"{owner.__module__}.{owner.__qualname__}.{function.__name__}"
    name = f"{function.__module__}.{getattr(function, '__qualname__', type(function).__qualname__)}"
    code = getattr(function, "__code__", None)
    return f"{name} on line {code.co_firstlineno}" if code and name.endswith("<lambda>") else name
