"""Key files that remit.toml leads to: keystores that stay locked until they must sign, and identities."""

import asyncio
import atexit
import hashlib
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from remit.chains.evm import EvmKey
from remit.chains.evm.key import read_keystore
from remit.chains.keystore import Encrypted, read_key_file
from remit.chains.signer import Signer, sign_typed_data
from remit.chains.solana import SolanaKey
from remit.protocol import ConfigError, Identity
from remit.protocol.formats import check_key, same_address, with_checksum
from remit.support.tasks import start_thread

Password = str | Callable[[], str] | None
"""A keystore's password, or a function that asks for it. None stands for $REMIT_KEY_PASSWORD."""


class Keyring:
    """One wallet's keystores, each opened once. It can be passed wherever a Password is taken.

    One question is asked at a time, and a password that has opened one keystore is tried on the next.
    """

    def __init__(self, password: Password) -> None:
        self.keystores: dict[Path, Keystore] = {}
        self._password = password
        self._proven: str | None = None
        self._asking = threading.Lock()

    def __call__(self) -> str:
        password = self._password() if callable(self._password) else self._password
        if password is None and (password := os.environ.get("REMIT_KEY_PASSWORD")) is None:
            raise ConfigError(
                "the keystore is locked; set REMIT_KEY_PASSWORD or password_file", code="key_locked"
            )
        return password

    def open(self, decrypt: Callable[[str], Signer]) -> Signer:
        with self._asking:
            if self._proven is not None:
                try:
                    return decrypt(self._proven)
                except ConfigError as error:
                    if error.code != "wrong_password":
                        raise
            with _keeping_echo():
                password = self()
            key = decrypt(password)
            self._proven = password
            return key


class Keystore:
    """A Signer on an encrypted key file. Balances and checks need only its address, which is in clear.

    A keystore that states no address is opened at once to learn it, which is then kept in `notes`, a folder.
    """

    def __init__(
        self, path: Path, password: Password, *, solana: bool = False, notes: Path | None = None
    ) -> None:
        self._file = _solana_keystore(path) if solana else read_keystore(path)
        self._keyring = password if isinstance(password, Keyring) else Keyring(password)
        self._key: Signer | None = None
        self._unlocking: Future[Signer] | None = None
        self.address = ""
        try:
            self.address = _as_shown(self._file.address or self._learn_address(notes), solana)
        except ConfigError:
            raise
        except ValueError:
            raise ConfigError(f"{path} states something that is not an address") from None

    def unlock(self) -> Signer:
        if self._key is None:
            family = SolanaKey if self._file.is_solana else EvmKey
            key = self._keyring.open(lambda password: family.decrypt(self._file, password))
            if self.address and not same_address(key.address, self.address):
                raise ConfigError(f"{self._file.source} holds the key of another address than {self.address}")
            self._key = key
        return self._key

    async def sign(self, payload: bytes) -> bytes:
        return await (await self._unlocked()).sign(payload)

    async def sign_typed_data(self, data: dict[str, Any]) -> bytes:
        return await sign_typed_data(await self._unlocked(), data)

    async def _unlocked(self) -> Signer:
        if (key := self._key) is None:
            # Signings that wait share one question, and one that gives up leaves it open for the next.
            if self._unlocking is None or self._unlocking.done():
                self._unlocking = start_thread(self.unlock)
            key = await asyncio.wrap_future(self._unlocking)
        return key

    def _learn_address(self, notes: Path | None) -> str:
        if notes is None:
            return self.unlock().address
        digest = hashlib.sha256(repr(self._file.fields).encode()).hexdigest()[:16]
        if not (note := notes / f"keystore-{digest}.address").exists():
            write_secret(note, self.unlock().address + "\n")
        return note.read_text(encoding="utf-8").strip()


@contextmanager
def _keeping_echo() -> Iterator[None]:
    """After Ctrl-C the process ends under a prompt's daemon thread, which has the terminal's echo off."""
    with ExitStack() as stack:
        if sys.platform != "win32" and os.isatty(0):
            import termios

            restore = partial(termios.tcsetattr, 0, termios.TCSANOW, termios.tcgetattr(0))
            stack.callback(atexit.unregister, atexit.register(restore))
        yield


def is_encrypted(path: Path) -> bool:
    return Encrypted.parse(read_key_file(path), str(path)) is not None


def _solana_keystore(path: Path) -> Encrypted:
    keystore = Encrypted.parse(read_key_file(path), str(path))
    if keystore is None or not keystore.is_solana:
        raise ConfigError(f"{path} is not a Solana key file")
    return keystore


def _as_shown(address: str, solana: bool) -> str:
    if solana:
        return check_key(address)
    return with_checksum(address)


def identity_at(path: Path) -> Identity:
    """The identity whose seed is in this file, in hex. A missing file is made, readable by its owner only."""
    try:
        if not path.exists():
            write_secret(path, Identity.generate().seed.hex() + "\n")
        return Identity(bytes.fromhex(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise ConfigError(f"cannot use the identity {path}: {error.strerror}") from None
    except ValueError:
        raise ConfigError(f"{path} should hold an identity's seed: 64 hex digits") from None


def write_secret(path: Path, text: str) -> None:
    """Create a private file, whole or not at all. One that exists already is left as it is."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)
