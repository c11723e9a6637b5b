"""Ed25519 identities, and messages signed as compact JWS."""

import binascii
import hashlib
import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

import base58
from nacl.bindings import crypto_sign, crypto_sign_open, crypto_sign_seed_keypair
from nacl.exceptions import BadSignatureError
from pydantic_core import from_json

from remit.protocol.deals import Acceptance, Failure, Outcome, Quote
from remit.protocol.errors import ProtocolError
from remit.protocol.formats import key_bytes
from remit.protocol.intents import Intent
from remit.protocol.responses import BaseResponse
from remit.protocol.wire import MAX_MESSAGE_BYTES, WireModel

WIRE_VERSION = 1
MAX_TOKEN_CHARS = MAX_MESSAGE_BYTES * 4 // 3 + 1024

M = TypeVar("M", bound=WireModel, covariant=True)
N = TypeVar("N", bound=WireModel)

_TO_URL, _FROM_URL = bytes.maketrans(b"+/", b"-_"), bytes.maketrans(b"-_", b"+/")
_KINDS: Mapping[type, str] = {
    Intent: "intent",
    Quote: "quote",
    Acceptance: "acceptance",
    BaseResponse: "response",
    Failure: "failure",
    Outcome: "outcome",
}
# The last character of a signature has four spare bits. They must be zero, or one message has 16 digests.
_COMPACT = re.compile(r"([\w-]{1,900})\.([\w-]+)\.([\w-]{85}[AQgw])", re.ASCII)
_MAX_REMEMBERED = 4096
_genuine: set[str] = set()
"""The digests of tokens that this process has lately signed or checked. A digest covers the signer's id."""


def kind_of(model: type[WireModel]) -> str:
    """The `kind` in the header of such a message. Other signed models name theirs in `signed_as`."""
    for base in model.__mro__:
        if base in _KINDS:
            return _KINDS[base]
    return str(model.signed_as)  # type: ignore[attr-defined]


@dataclass(frozen=True, slots=True)
class Signed(Generic[M]):
    """A message with the exact bytes that its signer signed. Pass `token` on; never encode it again."""

    message: M
    signer: str
    answers: str | None
    token: str = field(repr=False)
    digest: str = field(repr=False)
    """How another message refers to this one: SHA-256 of `token`, in base64url."""


class Identity:
    """The Ed25519 key that a client or an agent signs messages with. It never holds funds."""

    __slots__ = ("_secret", "public_key")

    def __init__(self, seed: bytes) -> None:
        if len(seed) != 32:
            raise ProtocolError("an identity's seed is 32 bytes", field="seed")
        public, self._secret = crypto_sign_seed_keypair(seed)
        self.public_key = base58.b58encode(public).decode()

    @classmethod
    def generate(cls) -> Self:
        return cls(secrets.token_bytes(32))

    @property
    def seed(self) -> bytes:
        """The secret from which `Identity(seed)` makes this identity again."""
        return self._secret[:32]

    def __repr__(self) -> str:
        return f"Identity({self.public_key})"

    def sign(self, message: N, *, answers: str | None = None) -> Signed[N]:
        """Sign a message. `answers` is the digest of the signed message that it replies to."""
        payload = message.to_json().encode()
        if len(payload) > MAX_MESSAGE_BYTES:
            raise ProtocolError(f"the message is larger than {MAX_MESSAGE_BYTES} bytes", code="too_large")
        link = "" if answers is None else f',"re":{json.dumps(answers)}'
        kind = kind_of(type(message))
        header = f'{{"alg":"EdDSA","kid":"{self.public_key}","v":{WIRE_VERSION},"kind":"{kind}"{link}}}'
        signed = f"{_encode(header.encode())}.{_encode(payload)}"
        signature = crypto_sign(signed.encode(), self._secret)[:64]
        token = f"{signed}.{_encode(signature)}"
        _remember(digest := _digest(token))
        return Signed(message, self.public_key, answers, token, digest)


def verify(token: str, model: type[N]) -> Signed[N]:
    """Check a token's signature and kind, then read its payload as `model`."""
    return _open(token, model, check_signature=True)


def recall(token: str, model: type[N]) -> Signed[N]:
    """Read a token without checking its signature: one from your own store, or one to be checked later."""
    return _open(token, model, check_signature=False)


def _open(token: str, model: type[N], *, check_signature: bool) -> Signed[N]:
    if isinstance(token, str) and len(token) > MAX_TOKEN_CHARS:
        raise ProtocolError(f"the message is larger than {MAX_MESSAGE_BYTES} bytes", code="too_large")
    if not isinstance(token, str) or not (parts := _COMPACT.fullmatch(token)):
        raise ProtocolError("not signed as a compact JWS with EdDSA", code="bad_signature")
    try:
        header = from_json(_decode(parts[1]))
    except ValueError:
        header = None
    if not isinstance(header, dict) or header.get("alg") != "EdDSA" or "crit" in header:
        raise ProtocolError("should be EdDSA, with no extensions", field="alg", code="bad_signature")
    if header.get("v") != WIRE_VERSION:
        raise ProtocolError(f"only version {WIRE_VERSION} is spoken", field="v", code="unsupported_version")
    if header.get("kind") != kind_of(model):
        raise ProtocolError(f"should be {kind_of(model)}", field="kind")
    signer, answers = str(header.get("kid")), header.get("re")
    if not isinstance(answers, str | None):
        raise ProtocolError("should be the digest of a signed message", field="re")
    digest = _digest(token)
    if check_signature and not _signature_holds(token, signer, digest):
        raise forgery()
    return Signed(model.from_json(_decode(parts[2])), signer, answers, token, digest)


def is_genuine(signed: Signed[WireModel]) -> bool:
    """Check the signature that `recall` left out. Asking again about a genuine message costs nothing."""
    return _signature_holds(signed.token, signed.signer, signed.digest)


def forgery() -> ProtocolError:
    return ProtocolError("the signature was not made by this key", field="kid", code="bad_signature")


def _signature_holds(token: str, signer: str, digest: str) -> bool:
    if digest not in _genuine:
        signed, _, signature = token.rpartition(".")
        try:
            crypto_sign_open(_decode(signature) + signed.encode(), key_bytes(signer))
        except (BadSignatureError, ValueError):
            return False
        _remember(digest)
    return True


def _remember(digest: str) -> None:
    if len(_genuine) >= _MAX_REMEMBERED:
        _genuine.clear()  # Unlike dropping the oldest, this is safe from any thread.
    _genuine.add(digest)


def _digest(token: str) -> str:
    return _encode(hashlib.sha256(token.encode()).digest())


def _encode(raw: bytes) -> str:
    return binascii.b2a_base64(raw, newline=False).translate(_TO_URL, b"=").decode()


def _decode(text: str) -> bytes:
    if len(text) % 4 == 1:
        raise ProtocolError("not signed as a compact JWS with EdDSA", code="bad_signature")
    return binascii.a2b_base64(text.encode().translate(_FROM_URL) + b"==")
