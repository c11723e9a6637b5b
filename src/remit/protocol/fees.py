"""How fees are paid: the asset that an intent names, a quote's payees, and an outcome's authorizations."""

from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal

from pydantic import Field, StrictInt, StrictStr

from remit.protocol.amounts import BaseUnits
from remit.protocol.formats import EvmAddress
from remit.protocol.wire import Omittable, WireModel

FeeName = Literal["agentFee", "devFee"]

_DomainText = Annotated[StrictStr, Field(min_length=1, max_length=64)]


class FeeAsset(WireModel):
    """An EIP-3009 token in which a client pays fees. `name` and `version` are its EIP-712 domain's."""

    chain: Annotated[StrictStr, Field(pattern=r"^eip155:[1-9][0-9]{0,17}$")]
    token: EvmAddress
    decimals: Annotated[StrictInt, Field(ge=0, le=36)]
    name: _DomainText
    version: _DomainText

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
