"""An Ethereum key in memory, and the standard encrypted keystore (Web3 Secret Storage, version 3)."""

import json
import os
import secrets
from pathlib import Path
from typing import Self

from remit.chains.evm.imports import keeping_recursion_limit
from remit.protocol import ConfigError
from remit.protocol.wire import load_json

CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
_SCRYPT_ROUNDS = 2**18
_WEAK_SCRYPT_ROUNDS = 2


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
        """Read a keystore, as Geth, Foundry and `save` write it."""
        with keeping_recursion_limit():
            from eth_account import Account

        try:
            keystore = load_json(Path(path).read_bytes())
            if keystore["version"] != 3:  # Version 4 holds a validator's key, on another curve.
                raise ValueError
            private_key = bytes(Account.decrypt(keystore, password))
        except OSError as error:
            raise ConfigError(f"cannot read the keystore {path}: {error.strerror}") from None
        except Exception as error:  # eth-keyfile lets through whatever a malformed file causes.
            if "MAC mismatch" in str(error):
                raise ConfigError(f"the password does not open {path}", code="wrong_password") from None
            raise ConfigError(f"{path} is not an Ethereum keystore of version 3") from None
        return cls(private_key)

    def save(self, path: str | os.PathLike[str], password: str, *, weak: bool = False) -> None:
        """Write a new keystore that only its owner can read. `weak` opens at once, and is for devnet keys."""
        with keeping_recursion_limit():
            from eth_account import Account

        rounds = _WEAK_SCRYPT_ROUNDS if weak else _SCRYPT_ROUNDS
        keystore = Account.encrypt(self._key.to_bytes(), password, kdf="scrypt", iterations=rounds)
        try:
            Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                json.dump(keystore, file)
                file.flush()
                os.fsync(file.fileno())
        except FileExistsError:
            raise ConfigError(f"{path} exists, and a key file is never overwritten") from None
        except OSError as error:
            raise ConfigError(f"cannot write the keystore {path}: {error.strerror}") from None

    @property
    def address(self) -> str:
        return self._address

    async def sign(self, payload: bytes) -> bytes:
        return self._key.sign_msg(payload).to_bytes()

    def __repr__(self) -> str:
        return f"EvmKey({self._address})"
