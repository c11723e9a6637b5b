"""Names that a package exports, and loads only when they are first used."""

from collections.abc import Callable, Collection, Mapping
from importlib import import_module


def on_first_use(package: str, homes: Mapping[str, Collection[str]]) -> Callable[[str], object]:
    """A package's `__getattr__`. `homes` has the names by their module, which is given without `remit.`."""

    def load(name: str) -> object:
        for home, names in homes.items():
            if name in names:
                return getattr(import_module(f"remit.{home}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load
