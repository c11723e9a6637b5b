"""The owner's routes that add and remove contacts, in remit.toml and in the running wallet.

A contact that the policy lists cannot be changed here, since its name carries a permission. A grant holds
the addresses that its contacts had when it was made, so no change here reaches it.
"""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, MutableMapping
from pathlib import Path
from typing import Annotated, Any

import tomlkit
from fastapi import APIRouter
from pydantic import Field

from remit.actions.recipients import read_recipient
from remit.apps.service import owner
from remit.apps.service.owner import Named, OwnersDesk
from remit.apps.service.routes import Who
from remit.protocol import ConfigError, ProtocolError
from remit.protocol.formats import printable
from remit.support.text import visible
from remit.wallet import Refused, Wallet, audit
from remit.wallet.config import read_config
from remit.wallet.contacts import NAME_RULE, Contacts, is_contact_name

Entry = str | dict[str, str]
"""As remit.toml has it: one address for every chain that it fits, or addresses by chain."""


class Adding(Named):
    address: str
    chain: Annotated[str | None, Field(description="By default, every chain that the address fits.")] = None


router = APIRouter(prefix="/v1", tags=["owner"], dependencies=owner.router.dependencies)


@router.post("/contacts")
async def add_contact(caller: Who, desk: OwnersDesk, body: Adding) -> dict[str, Any]:
    """Add a contact, or give one an address on a chain where it has none. No address is ever replaced."""
    wallet, name = desk.wallet, _spelling(desk.wallet, body.name)
    if not is_contact_name(name):
        raise ProtocolError(NAME_RULE, field="name")
    try:
        new = read_recipient(wallet, body.address, body.chain)
    except ProtocolError as error:
        raise error.about("address") from None
    try:
        for chain, address in new.items():
            wallet.account(chain).driver.check_recipient(address)
    except Refused as refusal:
        raise ProtocolError(refusal.message, field="address") from None
    old = _addresses(wallet, name)
    if taken := [chain for chain in new if chain in old]:
        raise ProtocolError(f"{name} has an address on {taken[0]} already; remove it first", field="name")
    address = next(iter(new.values()))
    everywhere = [on.name for on in wallet.chains if Contacts({name: address}, [on]).on(on)]
    _change(wallet, name, old | new if old or body.chain or list(new) != everywhere else address)
    await _log(wallet, caller.name, "add contact", name, new)
    return {"name": name, "addresses": old | new}


@router.post("/contacts/remove")
async def remove_contact(caller: Who, desk: OwnersDesk, body: Named) -> dict[str, Any]:
    """Remove a contact that the policy does not list."""
    wallet, name = desk.wallet, _spelling(desk.wallet, body.name)
    if name not in wallet.contacts:
        raise ConfigError(f"no contact is called {printable(name, 60)}", code="not_found")
    old = _addresses(wallet, name)
    _change(wallet, name, None)
    await _log(wallet, caller.name, "remove contact", name, old)
    return {"name": name, "addresses": {}}


def _folded(name: str) -> str:
    return visible(name).strip().casefold()


def _spelling(wallet: Wallet, typed: str) -> str:
    """The name as the wallet has it already, or else as it was typed."""
    return next((name for name in wallet.contacts if _folded(name) == _folded(typed)), visible(typed).strip())


def _addresses(wallet: Wallet, name: str, contacts: Contacts | None = None) -> dict[str, str]:
    found = {on.name: (contacts or wallet.contacts).address(name, on) for on in wallet.chains}
    return {chain: address for chain, address in found.items() if address}


def _change(wallet: Wallet, name: str, entry: Entry | None) -> None:
    """Set or remove one contact. Nothing here waits, so two changes never interleave."""
    if (path := wallet.config_path) is None:
        raise ConfigError("this wallet has no remit.toml, so its contacts are set by its program")
    saved = read_config(path)
    if _folded(name) in map(_folded, (*wallet.policy.recipients, *saved.policy.recipients)):
        raise ConfigError(
            f"your policy lets {name} be paid without asking, so this contact cannot be changed here; "
            f"take it out of policy.recipients in {path.name} first, and restart"
        )
    as_saved = {each: value for each, value in saved.contacts.items() if _folded(each) == _folded(name)}
    if _addresses(wallet, name, Contacts(as_saved, wallet.chains)) != _addresses(wallet, name):
        raise ConfigError(f"{name} has been changed in {path.name} since the wallet started; restart it")

    def edit(settings: MutableMapping[str, Any]) -> None:
        contacts = settings.setdefault("contacts", tomlkit.table())
        written = next((each for each in contacts if _folded(each) == _folded(name)), None)
        if as_saved and written is None:
            raise ConfigError(f"{name} is set by an environment variable, so it cannot be changed here")
        if entry is None:
            del contacts[written]
        elif isinstance(entry, str):
            contacts[written or name] = entry
        else:
            (addresses := tomlkit.inline_table()).update(entry)
            contacts[written or name] = addresses

    _rewrite(path.resolve(), edit)
    wallet.contacts.remove(name)
    if entry is not None:
        wallet.contacts.add(name, entry)


def _rewrite(path: Path, edit: Callable[[MutableMapping[str, Any]], None]) -> None:
    """Replace a TOML file whole, keeping its comments, encoding, line ends and permissions."""
    try:
        raw = path.read_bytes()
        text = raw.decode(encoding := json.detect_encoding(raw))
        edit(document := tomlkit.parse(text.replace("\r\n", "\n")))
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            with draft.open("w", encoding=encoding, newline="\r\n" if "\r\n" in text else "\n") as file:
                file.write(document.as_string())
                file.flush()
                os.fsync(file.fileno())
            read_config(draft)  # A file that no longer reads would keep the wallet from starting.
            shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}; edit [contacts] there by hand") from None


async def _log(wallet: Wallet, by: str, action: str, name: str, addresses: dict[str, str]) -> None:
    detail = ", ".join(f"{address} on {chain}" for chain, address in addresses.items())
    await wallet.books.write(lambda tx: audit.write(tx, time.time(), by, action, name, detail))
