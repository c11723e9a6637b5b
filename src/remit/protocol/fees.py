"""How fees are paid: the asset that an intent names, a quote's payees, and an outcome's authorizations."""

from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal

from pydantic import Field, StrictInt, StrictStr

from remit.protocol.amounts import BaseUnits
from remit.protocol.formats import EvmAddress, same_address
from remit.protocol.wire import Omittable, WireModel

FeeName = Literal["agentFee", "devFee"]

_DOMAIN = "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
_TRANSFER = (
    "TransferWithAuthorization(address from,address to,uint256 value,"
    "uint256 validAfter,uint256 validBefore,bytes32 nonce)"
)
_DomainText = Annotated[StrictStr, Field(min_length=1, max_length=64)]


class FeeAsset(WireModel):
    """An EIP-3009 token in which a client pays fees. `name` and `version` are its EIP-712 domain's."""

    chain: Annotated[StrictStr, Field(pattern=r"^eip155:[1-9][0-9]{0,17}$")]
    token: EvmAddress
    decimals: Annotated[StrictInt, Field(ge=0, le=36)]
    name: _DomainText
    version: _DomainText

    def is_same_as(self, other: "FeeAsset") -> bool:
        return all(
            getattr(self, name) == getattr(other, name) for name in ("chain", "decimals", "name", "version")
        ) and same_address(self.token, other.token)

    def units(self, fee: Decimal) -> int:
        """A fee in base units, rounded down."""
        return int(Fraction(fee) * 10**self.decimals)


class FeePayees(WireModel):
    """Where each of a quote's fees goes. A fee without a payee is only recorded."""

    agent_fee: Omittable[EvmAddress] = None
    dev_fee: Omittable[EvmAddress] = None


class FeeAuthorization(WireModel):
    """One fee, as a signed EIP-3009 `TransferWithAuthorization` of the intent's fee asset."""

    fee: FeeName
    payer: EvmAddress
    payee: EvmAddress
    value: BaseUnits
    valid_after: BaseUnits
    valid_before: BaseUnits
    nonce: Annotated[StrictStr, Field(pattern=r"^0x[0-9a-f]{64}$")]
    signature: Annotated[StrictStr, Field(pattern=r"^0x[0-9a-f]{130}$")]

    def is_genuine(self, asset: FeeAsset) -> bool:
        """Whether the payer's key has signed these terms for this asset, by EIP-712."""
        # Loaded late: most agents never see an authorization.
        from eth_abi.abi import encode
        from eth_keys.datatypes import Signature
        from eth_keys.exceptions import BadSignature
        from eth_utils.crypto import keccak
        from eth_utils.exceptions import ValidationError

        def hashed(declaration: str, *values: object) -> bytes:
            fields = declaration.partition("(")[2].split(",")
            types = [field.split()[0].replace("string", "bytes32") for field in fields]
            return keccak(keccak(text=declaration) + encode(types, values))

        number = int(asset.chain.removeprefix("eip155:"))
        domain = hashed(_DOMAIN, keccak(text=asset.name), keccak(text=asset.version), number, asset.token)
        times, nonce = (self.valid_after, self.valid_before), bytes.fromhex(self.nonce[2:])
        terms = hashed(_TRANSFER, self.payer, self.payee, self.value, *times, nonce)
        *r_and_s, v = bytes.fromhex(self.signature[2:])
        try:
            key = Signature(bytes([*r_and_s, v - 27])).recover_public_key_from_msg(
                b"\x19\x01" + domain + terms
            )
        except (BadSignature, ValidationError, ValueError):
            return False
        return bool(key.to_address() == self.payer.lower())
