"""The headers of x402 version 2, and its scheme `exact` as the wallet's charges. Pure."""

import base64
import json
from typing import Annotated, Any, Literal

from pydantic import Field, StrictStr

from remit.chains.config import Eip712Domain
from remit.protocol import Intent, ProtocolError, RemitError, User
from remit.protocol.amounts import BaseUnits
from remit.protocol.formats import check_address, printable
from remit.protocol.wire import WireModel, load_json
from remit.wallet.charges import CHARGE_TTL_S, Charge

VERSION = 2
REQUIRED, SIGNATURE, RESPONSE = "payment-required", "payment-signature", "payment-response"
MAX_LIFE_S = 300
"""A seller that asks for longer gets this."""

_Text = Annotated[StrictStr, Field(max_length=200)]


class _Extra(WireModel):
    name: _Text | None = None
    version: _Text | None = None
    fee_payer: _Text | None = None
    memo: StrictStr | None = None
    asset_transfer_method: Literal["eip3009"] | None = None


class _Exact(WireModel):
    scheme: Literal["exact"]
    asset: _Text
    amount: Annotated[BaseUnits, Field(gt=0)]
    pay_to: _Text
    max_timeout_seconds: Annotated[int, Field(gt=0)]
    extra: _Extra | None = None


def encode(value: object) -> str:
    return base64.b64encode(json.dumps(value, separators=(",", ":")).encode()).decode()


def decode(header: str) -> dict[str, Any]:
    """Raises ValueError unless the header is a JSON object in base64."""
    if not isinstance(value := load_json(base64.b64decode(header, validate=True)), dict):
        raise ValueError("it is not a JSON object")
    return value


def read_demand(header: str | None) -> dict[str, Any]:
    """What a 402 asks for. Each of its `accepts` is one way to pay."""
    try:
        demand = decode(header or "")
    except ValueError:
        demand = {}
    ways = demand.get("accepts")
    if demand.get("x402Version") != VERSION or not isinstance(ways, list):
        raise RemitError("the seller asks for payment, but not by x402 version 2", code="unsupported_terms")
    return demand | {"accepts": [way for way in ways if isinstance(way, dict)]}


def charge_for(demand: dict[str, Any], way: dict[str, Any], intent: Intent, user: User, now: float) -> Charge:
    try:
        exact = _Exact.from_dict(way)
        for address in (exact.asset, exact.pay_to):
            check_address(address, user.chain)
    except ValueError as error:
        what = error if isinstance(error, ProtocolError) else f"an address {error}"
        why = f"the seller's terms are not those of the scheme `exact`: {printable(str(what), 200)}"
        raise RemitError(why, code="unsupported_terms") from None
    extra = exact.extra or _Extra()
    names_domain = extra.name is not None or extra.version is not None
    echoed = {name: demand[name] for name in ("resource", "extensions") if demand.get(name)}
    return Charge(
        asked=intent.to_dict(),
        user=user,
        token=exact.asset,
        amount=exact.amount,
        payee=exact.pay_to,
        life_s=min(exact.max_timeout_seconds, MAX_LIFE_S),
        expires_at=now + CHARGE_TTL_S,
        domain=Eip712Domain(name=extra.name or "", version=extra.version or "") if names_domain else None,
        fee_payer=extra.fee_payer,
        memo=extra.memo,
        terms={"x402Version": VERSION, "accepted": way, **echoed},
    )


def signature_header(charge: Charge, payload: dict[str, Any]) -> str:
    return encode(charge.terms | {"payload": payload})


def complaint_in(headers: dict[str, str]) -> str | None:
    """The seller's own words for why it did not take a payment."""
    for header, field in ((RESPONSE, "errorReason"), (REQUIRED, "error")):
        try:
            if words := decode(headers.get(header, "")).get(field):
                return printable(str(words), 200)
        except ValueError:
            continue
    return None
