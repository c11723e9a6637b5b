"""The messages that make a deal around an intent: quote, acceptance, failure and outcome."""

from decimal import Decimal
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, StrictStr

from remit.protocol.amounts import BaseUnits, Fee, Number, UnixSeconds, add_fees
from remit.protocol.fees import FeeAsset, FeeAuthorization, FeeName, FeePayees
from remit.protocol.formats import PublicKey, Uuid, printable
from remit.protocol.intents import TextContext
from remit.protocol.wire import Omittable, WireModel

_MAX_REASON_CHARS = 2000

_Code = Annotated[StrictStr, Field(pattern=r"^[a-z0-9_]{1,64}$")]
_Reason = Annotated[StrictStr, Field(max_length=_MAX_REASON_CHARS)]


class FeeDue(NamedTuple):
    """One of a quote's fees, in base units of the fee asset."""

    fee: FeeName
    payee: str
    units: int


class QuoteMetadata(WireModel):
    estimated_time: Omittable[Number] = None


class Quote(WireModel):
    """An agent's offer. The SDK fills in `id`, `agent_id` and `expires_at`; a swap needs `amount_out`."""

    id: Omittable[Uuid] = None
    intent_id: Uuid
    agent_id: Omittable[PublicKey] = None
    agent_fee: Fee
    dev_fee: Fee
    amount_out: Omittable[BaseUnits] = None
    expires_at: Omittable[UnixSeconds] = None
    metadata: Omittable[QuoteMetadata] = None
    fee_payees: Omittable[FeePayees] = None

    @property
    def total_fee(self) -> Decimal:
        return add_fees(self.agent_fee, self.dev_fee)

    def fees_due(self, asset: FeeAsset | None) -> list[FeeDue]:
        """The fees that a client who pays in this asset owes: those that are above zero and have a payee."""
        if asset is None or (to := self.fee_payees) is None:
            return []
        fees = (
            FeeDue("agentFee", to.agent_fee or "", asset.units(self.agent_fee)),
            FeeDue("devFee", to.dev_fee or "", asset.units(self.dev_fee)),
        )
        return [each for each in fees if each.payee and each.units]

    def expired(self, now: float) -> bool:
        return self.expires_at is not None and now >= self.expires_at


class Acceptance(WireModel):
    """The client's choice of one quote. A text intent's context travels here, past the other bidders."""

    intent_id: Uuid
    quote_id: Uuid
    agent_id: PublicKey
    timestamp: UnixSeconds
    context: Omittable[TextContext] = None


class Failure(WireModel):
    """The winning agent's report that it has no response, and why."""

    intent_id: Uuid
    quote_id: Uuid
    code: _Code
    message: _Reason


class Outcome(WireModel):
    """The client's report of how an acceptance ended. After `refused` or `failed` it may take another."""

    intent_id: Uuid
    quote_id: Uuid
    status: Literal["committed", "refused", "failed"]
    code: Omittable[_Code] = None
    message: Omittable[_Reason] = None
    transactions: Omittable[Annotated[tuple[StrictStr, ...], Field(max_length=32)]] = None
    fee_authorizations: Omittable[Annotated[tuple[FeeAuthorization, ...], Field(max_length=2)]] = None


def parse_quote(text: str | bytes) -> Quote:
    return Quote.from_json(text)


def plain_code(code: str) -> str:
    """Return another party's error code if it is safe to sign and show, and a general one if not."""
    fit = 0 < len(code) <= 64 and not code.strip("abcdefghijklmnopqrstuvwxyz0123456789_")
    return code if fit else "error"


def plain_reason(text: str) -> str:
    """Make another party's words fit to sign as an outcome's message. Escaping can lengthen them."""
    return printable(text, _MAX_REASON_CHARS // 2)[:_MAX_REASON_CHARS]
