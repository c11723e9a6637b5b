"""Key files, and the standard encrypted keystore (Web3 Secret Storage, version 3).

A Solana key uses the same format, with its seed as the secret and `"curve": "ed25519"`.
"""

import json
import os
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from remit.protocol import ConfigError
from remit.protocol.wire import load_json

MAX_KEY_FILE_BYTES = 16_384
_SCRYPT_ROUNDS = 2**18
_WEAK_SCRYPT_ROUNDS = 2
# Eight times the work of Geth's and Foundry's strongest settings. A file could otherwise ask for terabytes.
_MAX_SCRYPT_WORK = 2**24
_MAX_PBKDF2_ROUNDS = 2**24
_SOLANA_CURVE = "ed25519"


@dataclass(frozen=True)
class Encrypted:
    """A keystore's contents. `source` names it in errors."""

    fields: dict[str, Any] = field(repr=False)
    source: str

    @classmethod
    def parse(cls, text: str | bytes, source: str) -> Self | None:
        """None unless the text is a keystore of version 3. Version 4 holds a validator's key."""
        found = parse_key_json(text)
        # ethers writes "Crypto", where Geth and Foundry write "crypto".
        fields = {name.lower(): value for name, value in found.items()} if isinstance(found, dict) else {}
        if str(fields.get("version")) != "3" or not isinstance(fields.get("crypto"), dict):
            return None
        return cls(fields | {"version": 3}, source)

    @classmethod
    def seal(cls, secret: bytes, password: str, *, weak: bool, solana_address: str | None = None) -> Self:
        rounds = _WEAK_SCRYPT_ROUNDS if weak else _SCRYPT_ROUNDS
        fields = _eth_account().encrypt(secret, password, kdf="scrypt", iterations=rounds)
        marks = {"address": solana_address, "curve": _SOLANA_CURVE} if solana_address else {}
        return cls(fields | marks, "the new keystore")

    @property
    def is_solana(self) -> bool:
        return self.fields.get("curve") == _SOLANA_CURVE

    @property
    def address(self) -> str | None:
        """The address that the file states in clear. Foundry's state none."""
        if not (stated := str(self.fields.get("address") or "")):
            return None
        return stated if self.is_solana else "0x" + stated.lower().removeprefix("0x")

    def open(self, password: str) -> bytes:
        """The 32 bytes of the secret."""
        try:
            self._check_costs()
            # ethers normalises a password before it encrypts. Geth and Foundry do not.
            for spelling in dict.fromkeys([password, unicodedata.normalize("NFKC", password)]):
                if (secret := self._decrypt(spelling)) is not None:
                    return secret.rjust(32, b"\0")  # Early versions of Geth dropped leading zeros.
        except ConfigError:
            raise
        except Exception:  # eth-keyfile lets through whatever a malformed file causes.
            raise ConfigError(f"{self.source} is damaged") from None
        raise ConfigError(f"the password does not open {self.source}", code="wrong_password")

    def _decrypt(self, password: str) -> bytes | None:
        try:
            return bytes(_eth_account().decrypt(self.fields, password))
        except ValueError as error:
            if "MAC mismatch" in str(error):
                return None
            raise

    def _check_costs(self) -> None:
        crypto = self.fields["crypto"]
        if crypto["cipher"] != "aes-128-ctr":  # eth-keyfile would not look, and would return another key.
            raise ConfigError(f"{self.source} uses another cipher than aes-128-ctr")
        costs = {name: int(crypto["kdfparams"].get(name, 1)) for name in ("n", "r", "p", "c", "dklen")}
        work = costs["n"] * costs["r"] * costs["p"]
        if work > _MAX_SCRYPT_WORK or costs["c"] > _MAX_PBKDF2_ROUNDS or costs["dklen"] > 64:
            raise ConfigError(f"{self.source} asks for more work to open than any wallet does")


def parse_key_json(text: str | bytes) -> Any:
    """The JSON value, or None. The parser's error would carry the secret along."""
    try:
        return load_json(text, max_bytes=MAX_KEY_FILE_BYTES)
    except ValueError:
        return None


def read_key_file(path: str | os.PathLike[str]) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(MAX_KEY_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"cannot read the key file {path}: {error.strerror}; "
            "`remit keys new` makes one, and `remit keys import` takes yours"
        ) from None


def write_key_file(path: str | os.PathLike[str], value: object) -> None:
    """Write a new JSON file that only its owner can read. An existing one may guard funds, and is kept."""
    target = Path(path).expanduser()
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump(value, file, separators=(",", ":"))
            file.flush()
            os.fsync(file.fileno())
    except FileExistsError as error:
        raise ConfigError(f"{error.filename} exists, and a key file is never overwritten") from None
    except OSError as error:
        raise ConfigError(f"cannot write the key file {path}: {error.strerror}") from None


def _eth_account() -> Any:
    from remit.chains.evm.imports import keeping_recursion_limit

    with keeping_recursion_limit():
        from eth_account import Account
    return Account
