"""The owner's own code, which remit.toml names as "module:factory": signers and decoders."""

import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remit.chains.config import Chain
from remit.chains.signer import Signer
from remit.protocol import ConfigError, RemitError
from remit.protocol.formats import check_address, printable

if TYPE_CHECKING:
    from remit.wallet.evm import Decoder


def load_signer(target: str, folder: Path, chain: Chain, options: Mapping[str, Any]) -> Signer:
    """Call `factory(chain, **options)`, which returns a Signer."""
    signer: Signer = _call(target, folder, chain, **options)
    address = getattr(signer, "address", None)
    if not isinstance(address, str) or not inspect.iscoroutinefunction(getattr(signer, "sign", None)):
        raise ConfigError(f"{target} should return a Signer, which has `address` and `async def sign`")
    try:
        check_address(address, chain.id)
    except ValueError as error:
        raise ConfigError(f"the address that {target} gives for {chain.name} {error}") from None
    return signer


def load_decoders(target: str, folder: Path) -> list["Decoder"]:
    """Call `factory()`, which returns a Decoder or a list of them."""
    made = _call(target, folder)
    decoders = list(made) if isinstance(made, list | tuple) else [made]
    if not all(hasattr(each, "kind") and callable(getattr(each, "decode", None)) for each in decoders):
        raise ConfigError(f"{target} should return a Decoder, which has `kind` and `decode`")
    return decoders


def _call(target: str, folder: Path, /, *arguments: object, **options: object) -> Any:
    """The module is one that is installed, or else a file in `folder`."""
    module, _, name = target.strip().partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), *name.split("."))):
        raise ConfigError(
            'a signer or a decoder is named as "module:factory", and a remote signer by its URL'
        )
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        factory: Callable[..., Any] = reduce(getattr, name.split("."), importlib.import_module(module))  # type: ignore[assignment]
        return factory(*arguments, **options)
    except RemitError:
        raise
    except Exception as error:
        raise ConfigError(f"cannot use {target}: {type(error).__name__}: {printable(str(error))}") from error
