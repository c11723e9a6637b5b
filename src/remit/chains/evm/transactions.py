"""EIP-1559 transactions as bytes."""

from dataclasses import dataclass
from typing import Self

import rlp
from eth_keys.datatypes import Signature
from eth_keys.exceptions import BadSignature
from eth_utils.crypto import keccak
from eth_utils.exceptions import ValidationError

from remit.chains.evm.abi import Call, unhex
from remit.chains.evm.key import CURVE_ORDER
from remit.chains.signer import Signer
from remit.protocol import RemitError

_TYPE = b"\x02"


@dataclass(frozen=True, slots=True)
class Price:
    """What a transaction offers for each unit of gas. `most_wei` includes the tip."""

    most_wei: int
    tip_wei: int


@dataclass(frozen=True, slots=True)
class Unsigned:
    chain_number: int
    nonce: int
    call: Call
    gas: int
    price: Price

    @classmethod
    def from_raw(cls, raw: str, sender: str) -> Self:
        """Read back what `sign` wrote."""
        *numbers, to, value, data, _, _, _, _ = rlp.decode(unhex(raw)[1:])
        chain_number, nonce, tip_wei, most_wei, gas = map(int.from_bytes, numbers)
        call = Call(sender, "0x" + to.hex(), data, int.from_bytes(value))
        return cls(chain_number, nonce, call, gas, Price(most_wei, tip_wei))

    async def sign(self, signer: Signer) -> tuple[str, str]:
        """The signed transaction's hash and bytes, in hex."""
        call, price = self.call, self.price
        fields = [self.chain_number, self.nonce, price.tip_wei, price.most_wei, self.gas]
        body = [*fields, unhex(call.to), call.value, call.data, []]
        payload = _TYPE + rlp.encode(body)
        raw = _TYPE + rlp.encode(
            [*body, *checked_signature(await signer.sign(payload), payload, call.sender)]
        )
        return "0x" + keccak(raw).hex(), "0x" + raw.hex()


def checked_signature(signed: bytes, payload: bytes, sender: str) -> tuple[int, int, int]:
    """A signature as nodes take it. One by another key would be stored, and hold its nonce for ever."""
    try:
        # Ledger's libraries and many services add 27 to the recovery id.
        signature = Signature(bytes([*signed[:64], *(v - 27 if v in (27, 28) else v for v in signed[64:])]))
        genuine = signature.recover_public_key_from_msg(payload).to_address() == sender.lower()
    except (BadSignature, ValidationError, TypeError, ValueError):
        genuine = False
    if not genuine:
        raise RemitError(f"the signer did not return r, s and a recovery id by {sender}", code="bad_signer")
    parity, r, s = signature.vrs
    # Cloud key services return either of two valid values of s. Ethereum takes only the lower (EIP-2).
    return (parity ^ 1, r, CURVE_ORDER - s) if s > CURVE_ORDER // 2 else (parity, r, s)
