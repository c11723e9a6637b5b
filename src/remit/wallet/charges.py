"""What a payment is made from: an agent's delivery, or a charge that is answered with an authorization."""

from typing import Any

from pydantic import Field

from remit.chains.config import Eip712Domain
from remit.protocol import Delivery, Intent, User
from remit.wallet.plans import Record, Units

MAX_LIFE_S = 600
"""No authorization is valid for longer, whatever its payee asks."""
CHARGE_TTL_S = 60
"""After this, a charge that has not been signed is asked for afresh."""


class Charge(Record):
    """What a payee asks for. The wallet writes the authorization itself, so there is nothing to decode."""

    asked: dict[str, Any]
    """The intent that it answers."""
    user: User
    token: str
    amount: Units
    payee: str | None
    """None before a seller has been asked. Such a charge can be approved, and never signed."""
    life_s: int
    expires_at: float
    domain: Eip712Domain | None = None
    """The token's domain as the payee states it. It is only compared with the owner's settings."""
    fee_payer: str | None = None
    """On Solana, who submits the transaction and pays its fee."""
    memo: str | None = None
    terms: dict[str, Any] = Field(default_factory=dict)
    """The payee's own words, which go back to it with the authorization."""

    @property
    def intent(self) -> Intent:
        return Intent.from_dict(self.asked)

    def to_json(self) -> str:
        return self.model_dump_json()


Offer = Delivery | Charge


def expiry_of(offer: Offer) -> float | None:
    return offer.expires_at if isinstance(offer, Charge) else offer.quote.expires_at
