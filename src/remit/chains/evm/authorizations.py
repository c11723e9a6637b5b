"""EIP-3009: a token transfer that its payer signs as typed data, and that anyone may then submit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from eth_abi.abi import encode
from eth_utils.crypto import keccak

from remit.chains.config import Token
from remit.chains.evm.abi import Function, unhex
from remit.chains.evm.transactions import checked_signature
from remit.chains.evm.typed_data import TypedData, signing_bytes, struct_hash
from remit.chains.rpc import RpcCall
from remit.protocol import ConfigError
from remit.protocol.formats import with_checksum

AUTHORIZATION_STATE = Function("authorizationState", "address", "bytes32")
DOMAIN_SEPARATOR = Function("DOMAIN_SEPARATOR")
USED_TOPIC = "0x" + keccak(b"AuthorizationUsed(address,bytes32)").hex()
CANCELED_TOPIC = "0x" + keccak(b"AuthorizationCanceled(address,bytes32)").hex()

_DOMAIN = {"name": "string", "version": "string", "chainId": "uint256", "verifyingContract": "address"}
_TERMS = {
    "from": "address",
    "to": "address",
    "value": "uint256",
    "validAfter": "uint256",
    "validBefore": "uint256",
    "nonce": "bytes32",
}
_TYPES = {
    struct: [{"name": name, "type": form} for name, form in fields.items()]
    for struct, fields in (("EIP712Domain", _DOMAIN), ("TransferWithAuthorization", _TERMS))
}
_TRANSFER = Function("transferWithAuthorization", *_TERMS.values(), "uint8", "bytes32", "bytes32")


def ask_state(token: str, payer: str, nonce: str, block: int) -> RpcCall:
    """The call that reads whether a nonce has been used or cancelled by this block."""
    method, (call, _) = AUTHORIZATION_STATE.eth_call(token, payer, unhex(nonce))
    return method, [call, hex(block)]


def domain_of(chain_number: int, token: Token) -> dict[str, Any]:
    if token.eip3009 is None:
        raise ConfigError(f"{token.symbol} has no `eip3009` setting, so it cannot be paid by authorization")
    names = token.eip3009.model_dump()
    return names | {"chainId": chain_number, "verifyingContract": with_checksum(token.address)}


def domain_separator(chain_number: int, token: Token) -> bytes:
    return struct_hash("EIP712Domain", _TYPES["EIP712Domain"], domain_of(chain_number, token))


@dataclass(frozen=True, slots=True)
class Authorization:
    """It can be used once, in a block whose time is strictly between `valid_after` and `valid_before`."""

    payer: str
    payee: str
    value: int
    valid_after: int
    valid_before: int
    nonce: str
    signature: str = ""
    """r, s and v in hex. Whoever has it can move the funds."""

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> Self:
        """Read what `to_dict` wrote. Raises ValueError for anything else."""
        try:
            payer, payee, *numbers, nonce = (payload["authorization"][name] for name in _TERMS)
            value, after, before = map(int, numbers)
            encode([*_TERMS.values()], [payer, payee, value, after, before, unhex(nonce)])
            sizes = len(unhex(nonce)), len(unhex(payload["signature"]))
        except Exception:  # eth-abi's errors share no base with Python's own.
            raise ValueError("is not an EIP-3009 authorization") from None
        if sizes != (32, 65):
            raise ValueError("needs a nonce of 32 bytes and a signature of 65")
        return cls(payer, payee, value, after, before, nonce, payload["signature"])

    def to_dict(self) -> dict[str, Any]:
        """As x402's scheme `exact` carries it."""
        return {"signature": self.signature, "authorization": self._terms()}

    def typed_data(self, chain_number: int, token: Token) -> TypedData:
        return {
            "types": _TYPES,
            "primaryType": "TransferWithAuthorization",
            "domain": domain_of(chain_number, token),
            "message": self._terms(),
        }

    def with_signature(self, signed: bytes, chain_number: int, token: Token) -> Self:
        """Raises RemitError unless the payer has signed these very terms."""
        payload = signing_bytes(self.typed_data(chain_number, token))
        parity, r, s = checked_signature(signed, payload, self.payer)
        signature = r.to_bytes(32) + s.to_bytes(32) + bytes([27 + parity])
        return replace(self, signature="0x" + signature.hex())

    def calldata(self) -> bytes:
        """The call of the token that uses it."""
        signature = unhex(self.signature)
        terms = self.payer, self.payee, self.value, self.valid_after, self.valid_before, unhex(self.nonce)
        return _TRANSFER.encode(*terms, signature[64], signature[:32], signature[32:64])

    def _terms(self) -> dict[str, str]:
        addresses = map(with_checksum, (self.payer, self.payee))
        numbers = map(str, (self.value, self.valid_after, self.valid_before))
        return dict(zip(_TERMS, (*addresses, *numbers, self.nonce), strict=True))
