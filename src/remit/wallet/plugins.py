"""The owner's own code, which remit.toml names as "module:factory": signers and decoders."""

import importlib
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remit.protocol import ConfigError, RemitError
from remit.protocol.formats import printable

if TYPE_CHECKING:
    from remit.wallet.evm import Decoder


def load_decoders(target: str, folder: Path) -> list["Decoder"]:
    """Call `factory()`, which returns a Decoder or a list of them."""
    made = _call(target, folder)
    decoders = list(made) if isinstance(made, list | tuple) else [made]
    if not all(hasattr(each, "kind") and callable(getattr(each, "decode", None)) for each in decoders):
        raise ConfigError(f"{target} should return a Decoder, which has `kind` and `decode`")
    return decoders


def _call(target: str, folder: Path, *arguments: object, **options: object) -> Any:
    """The module is one that is installed, or else a file in `folder`."""
    module, _, name = target.strip().partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), *name.split("."))):
        raise ConfigError(f'{printable(target, 100)} should look like "module:factory"')
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        factory: Callable[..., Any] = reduce(getattr, name.split("."), importlib.import_module(module))  # type: ignore[assignment]
        return factory(*arguments, **options)
    except RemitError:
        raise
    except Exception as error:
        raise ConfigError(f"cannot use {target}: {type(error).__name__}: {printable(str(error))}") from error
