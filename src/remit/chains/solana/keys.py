"""A Solana key in memory, and in a file: the Solana CLI's, or an encrypted keystore."""

import os
from typing import Self

import base58
from nacl.signing import SigningKey

from remit.chains.keystore import Encrypted, parse_key_json, read_key_file, write_key_file
from remit.protocol import ConfigError


class SolanaKey:
    """A Signer. The Solana CLI's file is a JSON list of 64 bytes, the seed and then the public key."""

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
    def from_pair(cls, pair: bytes, source: str = "the key") -> Self:
        """From the 64 bytes that wallets export. `source` names them in errors."""
        key = cls(pair[:32])
        if bytes(key._key.verify_key) != pair[32:]:
            raise ConfigError(f"{source} is damaged: its public key does not belong to its secret")
        return key

    @classmethod
    def load(cls, path: str | os.PathLike[str], password: str | None = None) -> Self:
        """Read a file of either kind. Only an encrypted one needs the password."""
        text = read_key_file(path)
        if (keystore := Encrypted.parse(text, str(path))) and keystore.is_solana:
            if password is None:
                raise ConfigError(f"{path} is encrypted, and needs its password", code="key_locked")
            return cls.decrypt(keystore, password)
        if (pair := listed_pair(text)) is None:
            raise ConfigError(
                f"{path} is not a Solana key file, which is a JSON list of 64 bytes; "
                "`remit keys import` makes one from a base58 key or a seed phrase"
            )
        return cls.from_pair(pair, str(path))

    @classmethod
    def decrypt(cls, keystore: Encrypted, password: str) -> Self:
        key = cls(keystore.open(password))
        if key.address != keystore.address:
            raise ConfigError(f"{keystore.source} holds the key of another address than it states")
        return key

    def save(self, path: str | os.PathLike[str], password: str | None = None, *, weak: bool = False) -> None:
        """Write a new file that only its owner can read: in the clear, unless a password is given."""
        seed = bytes(self._key)
        if password is None:
            write_key_file(path, [*seed, *bytes(self._key.verify_key)])
        else:
            write_key_file(
                path, Encrypted.seal(seed, password, weak=weak, solana_address=self.address).fields
            )


def listed_pair(text: str | bytes) -> bytes | None:
    """The 64 bytes of a JSON list, if the text is one."""
    listed = parse_key_json(text)
    fits = isinstance(listed, list) and all(isinstance(each, int) and 0 <= each < 256 for each in listed)
    return bytes(listed) if fits and len(listed) == 64 else None
