"""`remit keys`: list the wallet's addresses, make its keys, or import yours."""

import json
import sys
from collections.abc import Callable
from enum import StrEnum
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from remit.apps.cli.common import DEFAULT_HOME, AsJson, Home, emit, load_config, mistakes, note, table

if TYPE_CHECKING:
    from remit.chains.config import Chain
    from remit.wallet.config import Config
    from remit.wallet.key_import import Key


class KeyAction(StrEnum):
    LIST = "list"
    NEW = "new"
    IMPORT = "import"


def keys(
    action: Annotated[KeyAction, typer.Argument()] = KeyAction.LIST,
    stray: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    chain: Annotated[
        str | None, typer.Option(metavar="NAME", help="new, import: only this chain's key.")
    ] = None,
    account: Annotated[
        int | None,
        typer.Option(
            min=0, max=10**6, metavar="N", help="import: which of a seed phrase's accounts, from 0."
        ),
    ] = None,
    path: Annotated[
        str | None,
        typer.Option("--path", metavar="PATH", help="import: a derivation path, or solana-keygen."),
    ] = None,
    passphrase: Annotated[
        bool, typer.Option("--passphrase", help="import: ask for the seed phrase's passphrase.")
    ] = False,
    encrypt: Annotated[
        bool | None,
        typer.Option(help="Whether a Solana key is encrypted. By default an imported one is, a new one not."),
    ] = None,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """List the wallet's addresses, make its keys, or import yours. No key file is ever overwritten.

    `import` asks for a hex key, a base58 key or a seed phrase, or reads standard input, keystores too.

    \b
    remit keys
    remit keys new
    remit keys import
    remit keys import < ~/.foundry/keystores/mine
    """
    from remit.apps.cli.passwords import ask_hidden
    from remit.protocol import ConfigError

    with mistakes(as_json):
        if stray:
            raise ConfigError(
                "a key is never taken from an argument, which the shell's history and other users can see; "
                "run `remit keys import` and paste it, or `remit keys import < FILE`"
            )
        if account is not None and path is not None:
            raise ConfigError("give --account or --path, not both")
        if action is not KeyAction.IMPORT and (account is not None or path or passphrase):
            raise ConfigError("--account, --path and --passphrase go with `remit keys import`")
        config = load_config(home)
        if action is KeyAction.NEW:
            _make(config, _key_files(config, chain), encrypt)
        elif action is KeyAction.IMPORT:
            extra = (
                ask_hidden("BIP-39 passphrase: ", "--passphrase needs a terminal", piped=True)
                if passphrase
                else None
            )
            _import(config, _key_files(config, chain), encrypt, account=account, path=path, passphrase=extra)
        rows = _rows(config)
    if as_json:
        return emit([{"for": name, "address": address, "file": file} for name, address, file in rows])
    return table(
        ("For", "Address", "File"), [(name, address or "no key yet", file) for name, address, file in rows]
    )


def _key_files(config: "Config", only: str | None) -> dict[Path, "Chain"]:
    """Each key file that the settings name, with the first chain that uses it."""
    from remit.protocol import ConfigError

    chains = [chain for chain in config.open_chains() if config.chains[chain.name].signer is None]
    chosen = [chain for chain in chains if only is None or only.casefold() == chain.name.casefold()]
    if only is not None and not chosen:
        raise ConfigError(f"--chain should be one with a `key`: {', '.join(chain.name for chain in chains)}")
    files: dict[Path, Chain] = {}
    for chain in chosen:
        files.setdefault(config.key_path(chain.name), chain)
    return files


def _make(config: "Config", files: dict[Path, "Chain"], encrypt: bool | None) -> None:
    from remit.apps.cli.passwords import new_password

    password = cache(new_password)
    for file, chain in files.items():
        if not file.exists():
            hide = config.chains[chain.name].password_file is not None if encrypt is None else encrypt
            _save(_family(chain).generate(), file, config.password_for(chain.name, password), hide)
            note(f"Made {file}. Back it up: it is the only copy.")


def _import(config: "Config", files: dict[Path, "Chain"], encrypt: bool | None, **derivation: Any) -> None:
    from remit.apps.cli.passwords import keystore_password, new_password
    from remit.protocol import ConfigError
    from remit.wallet.key_import import read_secret

    def no_room(taken: list[Path]) -> ConfigError:
        if not taken:
            return ConfigError("this key is for no chain that has a `key` in remit.toml, or not for --chain")
        return ConfigError(
            f"{taken[0]} exists, and is never overwritten; move it, or point `key` at a new file"
        )

    if all(file.exists() for file in files):
        raise no_room(list(files))
    # An imported keystore keeps its password.
    opening = cache(
        config.password_for(next(iter(files.values())).name, partial(keystore_password, piped=True))
    )
    found = read_secret(_secret(), password=opening, **derivation)
    password = opening if opening.cache_info().currsize else cache(partial(new_password, piped=True))
    fitting = {file: key for key in found for file, chain in files.items() if isinstance(key, _family(chain))}
    if not (missing := {file: key for file, key in fitting.items() if not file.exists()}):
        raise no_room(list(fitting))
    if len(set(missing.values())) < len(missing):
        raise ConfigError(
            f"{' and '.join(files[file].name for file in missing)} have keys of their own; pass --chain"
        )
    for file, key in fitting.items():
        if file in missing:
            _save(key, file, config.password_for(files[file].name, password), encrypt is not False)
        note(f"Imported {key.address} as {file}." if file in missing else f"Left {file} as it is.")


def _secret() -> str:
    from remit.apps.cli.passwords import ask_hidden
    from remit.chains.keystore import MAX_KEY_FILE_BYTES

    if sys.stdin.isatty():
        return ask_hidden("Private key or seed phrase, on one line: ", "no key was given")
    raw = sys.stdin.buffer.read(4 * MAX_KEY_FILE_BYTES + 8)
    return raw.decode(json.detect_encoding(raw), errors="replace")


def _family(chain: "Chain") -> "type[Key]":
    from remit.chains.evm import EvmKey
    from remit.chains.solana import SolanaChain, SolanaKey

    return SolanaKey if isinstance(chain, SolanaChain) else EvmKey


def _save(key: "Key", file: Path, password: Callable[[], str], encrypt_solana: bool) -> None:
    from remit.chains.solana import SolanaKey

    if isinstance(key, SolanaKey) and not encrypt_solana:
        key.save(file)
    else:
        key.save(file, password())


def _rows(config: "Config") -> list[tuple[str, str | None, str]]:
    from remit.actions.embedded import embedded_agents
    from remit.apps.cli.passwords import keystore_password
    from remit.wallet.keyfiles import Keyring, identity_at

    rows: list[tuple[str, str | None, str]] = []
    keyring = Keyring(keystore_password)
    for chain in config.open_chains():
        file = None if config.chains[chain.name].signer else config.key_path(chain.name)
        address = config.signer(chain, keyring).address if file is None or file.exists() else None
        rows.append((chain.name, address, str(file or "")))
    rows.append(("hub identity", identity_at(config.identity_path).public_key, str(config.identity_path)))
    for agent in embedded_agents(config)[0] if config.embedded else ():
        rows.append((f"agent {agent.name}", agent.public_key, str(config.agent_identity_path(agent.name))))
    return rows
