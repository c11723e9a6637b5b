"""Key files that remit.toml leads to: a keystore that stays locked until it must sign, and identities."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from remit.chains.signer import Signer
from remit.protocol import ConfigError, Identity
from remit.protocol.formats import same_address
from remit.protocol.wire import load_json

Password = str | Callable[[], str] | None
"""A keystore's password, or a function that asks for it. None stands for $REMIT_KEY_PASSWORD."""


class Keystore:
    """A Signer on an Ethereum keystore. Balances and checks need only its address, which is in clear."""

    def __init__(self, path: Path, password: Password) -> None:
        from eth_utils.address import to_checksum_address

        try:
            self.address: str = to_checksum_address(load_json(path.read_bytes())["address"])
        except OSError as error:
            raise ConfigError(
                f"cannot read the key {path}: {error.strerror}; `remit keys new` makes one"
            ) from None
        except (ValueError, TypeError, KeyError):
            raise ConfigError(f"{path} is not an Ethereum keystore that states its address") from None
        self._path = path
        self._password = password
        self._key: Signer | None = None

    def unlock(self) -> Signer:
        from remit.chains.evm import EvmKey

        if self._key is None:
            password = self._password() if callable(self._password) else self._password
            if password is None and (password := os.environ.get("REMIT_KEY_PASSWORD")) is None:
                raise ConfigError(
                    f"{self._path} is locked; set REMIT_KEY_PASSWORD or password_file", code="key_locked"
                )
            key = EvmKey.load(self._path, password)
            if not same_address(key.address, self.address):
                raise ConfigError(f"{self._path} holds the key of another address than it states")
            self._key = key
        return self._key

    async def sign(self, payload: bytes) -> bytes:
        return await (self._key or await asyncio.to_thread(self.unlock)).sign(payload)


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
