"""A Solana key in memory, and in the file that the Solana CLI uses."""

import json
import os
from pathlib import Path
from typing import Self

import base58
from nacl.signing import SigningKey

from remit.protocol import ConfigError
from remit.protocol.wire import load_json

_MAX_FILE_BYTES = 16_384


class SolanaKey:
    """A Signer. Its file is a JSON list of 64 bytes, the seed and then the public key, in the clear."""

    def __init__(self, seed: bytes) -> None:
        if not isinstance(seed, bytes) or len(seed) != 32:
            raise ConfigError("a Solana key's seed is 32 bytes")
        self._key = SigningKey(seed)
        self._address = base58.b58encode(bytes(self._key.verify_key)).decode()

    def __repr__(self) -> str:
        return f"<SolanaKey {self._address}>"

    @property
    def address(self) -> str:
        return self._address

    async def sign(self, payload: bytes) -> bytes:
        return self._key.sign(payload).signature

    @classmethod
    def generate(cls) -> Self:
        return cls(os.urandom(32))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with Path(path).expanduser().open("rb") as file:
                pair = _numbers(file.read(_MAX_FILE_BYTES))
        except OSError as error:
            raise ConfigError(
                f"cannot read the key file {path}: {error.strerror}; `remit keys new` makes one"
            ) from None
        if len(pair) != 64:
            raise ConfigError(f"{path} is not a Solana key file, which is a JSON list of 64 bytes")
        key = cls(pair[:32])
        if bytes(key._key.verify_key) != pair[32:]:
            raise ConfigError(f"{path} is damaged: its public key does not belong to its secret")
        return key

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a new file that only its owner can read. An existing one may guard funds, and is kept."""
        target = Path(path).expanduser()
        try:
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                json.dump([*bytes(self._key), *bytes(self._key.verify_key)], file, separators=(",", ":"))
                file.flush()
                os.fsync(file.fileno())
        except FileExistsError as error:
            raise ConfigError(f"{error.filename} already exists, and is never overwritten") from None
        except OSError as error:
            raise ConfigError(f"cannot write the key file {path}: {error.strerror}") from None


def _numbers(text: bytes) -> bytes:
    """The bytes of a JSON list, or none. The parser's error would carry the secret along."""
    try:
        listed = load_json(text)
        return bytes(listed) if isinstance(listed, list) else b""
    except (ValueError, TypeError):
        return b""
