"""Reads a secret as people paste it: a hex key, a seed phrase, a base58 key, or a key file's contents.

No error repeats any part of the secret.
"""

import re
import unicodedata
from collections.abc import Callable

import base58

from remit.chains.evm import EvmKey
from remit.chains.evm.imports import keeping_recursion_limit
from remit.chains.keystore import MAX_KEY_FILE_BYTES, Encrypted
from remit.chains.solana import SolanaKey
from remit.chains.solana.keys import listed_pair
from remit.protocol import ConfigError
from remit.support.text import visible

Key = EvmKey | SolanaKey

SOLANA_KEYGEN = "solana-keygen"
"""Stands for the path of the Solana CLI, which has none: its key is the first half of the BIP-39 seed."""

_ASSIGNMENT = re.compile(r"(?:export +)?[A-Za-z_][A-Za-z_ ]{0,40}[=:]\s*")
_ASIDES = re.compile(r"^ *(?:```\w{0,8}\s*$|(?://|#(?! *\d)).*)", re.MULTILINE)  # Code fences and comments.
_PATH = re.compile(r"m(?:/[0-9]{1,9}'?){1,10}")
_PHRASE_LENGTHS = (12, 15, 18, 21, 24)


def read_secret(
    text: str,
    *,
    password: Callable[[], str],
    account: int | None = None,
    path: str | None = None,
    passphrase: str | None = None,
) -> list[Key]:
    """The key in the text. A seed phrase gives one for each family, at the paths of MetaMask and Phantom.

    `password` is called only for a keystore. `account` counts from 0, and `path` takes its place.
    """
    if len(text) > MAX_KEY_FILE_BYTES:
        raise ConfigError(f"a key is at most {MAX_KEY_FILE_BYTES} characters")
    if not (text := _ASIDES.sub("", visible(text)).strip()):
        raise ConfigError("no key was given")
    if label := _ASSIGNMENT.match(text):  # A line of a .env file, or of `cast wallet new`.
        text = text[label.end() :]
    text = text.strip("\"'`“”‘’,; \t\r\n")  # noqa: RUF001
    if (key := _single_key(text, password)) is None:
        return _derive(_seed(text, passphrase or ""), account or 0, path)
    if (account, path, passphrase) != (None, None, None):
        raise ConfigError(
            "an account, a path and a passphrase apply only to a seed phrase, and this is a key"
        )
    return [key]


def _single_key(text: str, password: Callable[[], str]) -> Key | None:
    """None if the text is words."""
    if text.startswith("{"):
        if (keystore := Encrypted.parse(text, "the keystore")) is None:
            raise ConfigError("this is not a whole keystore of version 3")
        return (SolanaKey if keystore.is_solana else EvmKey).decrypt(keystore, password())
    if text.startswith("["):
        if (pair := listed_pair(text)) is None:
            raise ConfigError("a Solana key file is a JSON list of 64 bytes, and this is not")
        return SolanaKey.from_pair(pair)
    joined = "".join(text.split())  # A long key is often wrapped.
    if digits := re.fullmatch(r"(?:0[xX])?([0-9a-fA-F]{20,})", joined):
        return _from_hex(digits[1])
    if re.fullmatch(r"[1-9A-HJ-NP-Za-km-z]{32,90}", joined) and len(text.split()) <= 3:
        return _from_base58(joined)
    if len(re.findall(r"[^\W\d_]+", text)) < 2 or not re.search(r"[\s,;]", text) or text[:2].lower() == "0x":
        raise ConfigError(
            "this is not a hex key, a base58 key, a seed phrase or a keystore; to import a file, "
            "run `remit keys import < FILE`"
        )
    return None


def _from_hex(digits: str) -> Key:
    if len(digits) == 64:
        return EvmKey(bytes.fromhex(digits))
    if len(digits) == 128:
        return SolanaKey.from_pair(bytes.fromhex(digits))
    found = "is an address" if len(digits) == 40 else f"has {len(digits)}"
    raise ConfigError(f"an Ethereum private key has 64 hex digits, and this {found}")


def _from_base58(text: str) -> Key:
    if len(pair := base58.b58decode(text)) == 64:
        return SolanaKey.from_pair(pair)
    # 32 bytes could be a seed. If they are an address, anyone could work out the key that they would give.
    found = "looks like an address" if len(pair) == 32 else f"has {len(pair)}"
    raise ConfigError(f"a Solana private key has 64 bytes, about 88 characters, and this {found}")


def _seed(phrase: str, passphrase: str) -> bytes:
    with keeping_recursion_limit():
        from eth_account.hdaccount.mnemonic import Mnemonic

    words = _words(unicodedata.normalize("NFKD", phrase).lower())
    if len(words) not in _PHRASE_LENGTHS:
        raise ConfigError(f"a seed phrase has 12, 15, 18, 21 or 24 words, and this has {len(words)}")
    lists = [Mnemonic(language) for language in Mnemonic.list_languages_enum()]
    for each in lists:
        if each.is_mnemonic_valid(" ".join(words)):
            return Mnemonic.to_seed(" ".join(words), passphrase)
    unknown = min(([n for n, w in enumerate(words, 1) if w not in each.wordlist] for each in lists), key=len)
    if unknown:
        raise ConfigError(f"word {unknown[0]} of the seed phrase is not in the BIP-39 word list")
    raise ConfigError("the seed phrase fails its checksum: a word is wrong, or out of order")


def _words(phrase: str) -> list[str]:
    """Numbered words go by their numbers, since a grid may have been copied across its columns."""
    words = re.findall(r"[^\s\d,;.:)(#\"'-]+", phrase)
    numbers = [int(number) for number in re.findall(r"\d{1,3}", phrase)]
    if sorted(numbers) == list(range(1, len(words) + 1)):
        return [word for _, word in sorted(zip(numbers, words, strict=True))]
    return words


def _derive(seed: bytes, account: int, path: str | None) -> list[Key]:
    if path == SOLANA_KEYGEN:
        return [SolanaKey(seed[:32])]
    if path is None:
        return [_at(seed, f"m/44'/60'/0'/0/{account}"), _at(seed, f"m/44'/501'/{account}'/0'")]
    return [_at(seed, re.sub("[hH’]", "'", path.strip()))]  # noqa: RUF001


def _at(seed: bytes, path: str) -> Key:
    """A path with Solana's coin type, 501, gives a Solana key."""
    from eth_account.hdaccount import key_from_seed

    if not _PATH.fullmatch(path):
        raise ConfigError(f"a path looks like m/44'/60'/0'/0/0, or is {SOLANA_KEYGEN}")
    steps = path.split("/")[1:]
    if "501" not in (step.rstrip("'") for step in steps[:2]):
        return EvmKey(key_from_seed(seed, path))
    from solders.keypair import Keypair

    if steps[:2] != ["44'", "501'"] or not all(step.endswith("'") for step in steps):
        raise ConfigError("a Solana path begins with m/44'/501', and each of its steps ends in '")
    return SolanaKey.from_pair(bytes(Keypair.from_seed_and_derivation_path(seed, path)))
