"""An Ethereum key in memory, and in an encrypted keystore."""

import os
import secrets
from typing import Any, Self

from remit.chains.keystore import Encrypted, read_key_file, write_key_file
from remit.protocol import ConfigError
from remit.protocol.formats import same_address

CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


class EvmKey:
    """A Signer that holds its key in this process."""

    def __init__(self, private_key: bytes) -> None:
        from eth_keys.datatypes import PrivateKey

        is_32_bytes = isinstance(private_key, bytes) and len(private_key) == 32
        if not is_32_bytes or not 0 < int.from_bytes(private_key) < CURVE_ORDER:
            raise ConfigError("an Ethereum private key is 32 bytes, above zero and below the curve's order")
        self._key = PrivateKey(private_key)
        self._address: str = self._key.public_key.to_checksum_address()

    @classmethod
    def generate(cls) -> Self:
        return cls((secrets.randbelow(CURVE_ORDER - 1) + 1).to_bytes(32))

    @classmethod
    def load(cls, path: str | os.PathLike[str], password: str) -> Self:
        """Read a keystore, as Geth, Foundry, ethers and `save` write it."""
        return cls.decrypt(read_keystore(path), password)

    @classmethod
    def decrypt(cls, keystore: Encrypted, password: str) -> Self:
        key = cls(keystore.open(password))
        if keystore.address and not same_address(key.address, keystore.address):
            raise ConfigError(f"{keystore.source} holds the key of another address than it states")
        return key

    def save(self, path: str | os.PathLike[str], password: str, *, weak: bool = False) -> None:
        """Write a new keystore that only its owner can read. `weak` opens at once, and is for devnet keys."""
        write_key_file(path, Encrypted.seal(self._key.to_bytes(), password, weak=weak).fields)

    @property
    def address(self) -> str:
        return self._address

    async def sign(self, payload: bytes) -> bytes:
        return self._key.sign_msg(payload).to_bytes()

    async def sign_typed_data(self, data: dict[str, Any]) -> bytes:
        from remit.chains.evm.typed_data import signing_bytes

        return self._key.sign_msg(signing_bytes(data)).to_bytes()

    def __repr__(self) -> str:
        return f"EvmKey({self._address})"


def read_keystore(path: str | os.PathLike[str]) -> Encrypted:
    keystore = Encrypted.parse(read_key_file(path), str(path))
    if keystore is None or keystore.is_solana:
        raise ConfigError(
            f"{path} is not an Ethereum keystore of version 3; "
            "`remit keys import` makes one from a hex key or a seed phrase"
        )
    return keystore
