"""A paid HTTP request: the seller names its price and its payee, and at most the caller's maximum leaves."""

import base64
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, StrictStr

from remit.chains.config import Chain
from remit.protocol import Intent
from remit.protocol.amounts import Fee
from remit.protocol.formats import ChainId, printable
from remit.protocol.wire import Omittable, WireModel
from remit.wallet.charges import Charge
from remit.wallet.hosts import check_url, host_of
from remit.wallet.kinds.authorized import AuthorizedKind
from remit.wallet.kinds.base import Show
from remit.wallet.plans import Ceiling, Order
from remit.wallet.receipts import Receipt
from remit.wallet.refusals import RefusalCode, Refused

MAX_BODY_BYTES = 128 * 1024
OWN_HEADERS = frozenset(
    [
        "host",
        "content-length",
        "transfer-encoding",
        "connection",
        "upgrade",
        "te",
        "trailer",
        "expect",
        "keep-alive",
        "accept-encoding",
        "proxy-authorization",
        "payment-signature",
    ]
)
"""The wallet writes these itself, or leaves them out."""
_MAX_HEADER_CHARS = 16_384
_SHOWN_BODY_CHARS = 300


def _check_body(text: str) -> str:
    if len(base64.b64decode(text, validate=True)) > MAX_BODY_BYTES:
        raise ValueError(f"is larger than {MAX_BODY_BYTES} bytes")
    return text


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (re.fullmatch(r"[-\w!#$%&'*+.^`|~]+", name, re.ASCII) and re.fullmatch(r"[\t -~]*", value)):
            raise ValueError(f"{printable(name, 60)} has a character that a header cannot hold")
        if name.lower() in OWN_HEADERS:
            raise ValueError(f"{name} is the wallet's to set")
    if sum(map(len, (*headers, *headers.values()))) > _MAX_HEADER_CHARS:
        raise ValueError(f"have more than {_MAX_HEADER_CHARS} characters")
    return {name.lower(): value for name, value in headers.items()}


class Purchase(WireModel):
    """The data of an intent to pay. `max` is in whole tokens of the symbol `token`, on one chain or any."""

    model_config = ConfigDict(extra="forbid")

    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
    url: Annotated[StrictStr, AfterValidator(check_url)]
    body: Annotated[StrictStr, AfterValidator(_check_body)] = ""
    """In base64."""
    headers: Annotated[dict[StrictStr, StrictStr], AfterValidator(_check_headers)] = Field(
        default_factory=dict
    )
    max: Annotated[Fee, Field(gt=0)]
    token: Annotated[StrictStr, Field(pattern=r"^[\w.$-]{1,24}$")]
    chain: Omittable[ChainId] = None

    @property
    def content(self) -> bytes:
        return base64.b64decode(self.body)

    @property
    def line(self) -> str:
        return f"{self.method} {self.url}"


class PayKind(AuthorizedKind):
    name = verb = "pay"
    needs_listed_recipient = False  # Its host is listed instead.
    buys_content = True

    def identity(self, intent: Intent) -> dict[str, Any]:
        return Purchase.from_dict(intent.data).model_dump(include={"method", "url", "body"})

    def is_tighter(self, new: Intent, old: Intent) -> bool:
        now, before = Purchase.from_dict(new.data), Purchase.from_dict(old.data)
        return now.max < before.max or (now.token, now.chain) != (before.token, before.chain)

    def order_for(self, charge: Charge, chain: Chain, account: str) -> Order:
        asked, order = Purchase.from_dict(charge.intent.data), super().order_for(charge, chain, account)
        token = order.token_in
        if asked.chain not in (None, chain.id):
            raise Refused(RefusalCode.WRONG_CHAIN, f"the seller asks to be paid on {chain.name}")
        if token.symbol.casefold() != asked.token.casefold():
            raise Refused(RefusalCode.WRONG_TOKEN, f"the seller asks for {token.symbol}, not {asked.token}")
        if order.amount > self.ceiling(charge.intent).units(token):
            why = f"the seller asks {token.show(order.amount)}, more than the {asked.max:f} that was allowed"
            raise Refused(RefusalCode.PRICE_TOO_HIGH, why)
        return order.changed(url=asked.url)

    def ceiling(self, intent: Intent) -> Ceiling:
        asked = Purchase.from_dict(intent.data)
        return Ceiling(most=asked.max, symbol=asked.token, chain=asked.chain)

    def via(self, intent: Intent) -> str:
        return Purchase.from_dict(intent.data).line

    def shown(self, intent: Intent) -> dict[str, Any]:
        """Headers may hold the caller's secrets."""
        hidden = dict.fromkeys(intent.data.get("headers", ()), "(hidden)")
        return intent.to_dict() | {"data": intent.to_dict()["data"] | {"headers": hidden}}

    def notes(self, intent: Intent) -> list[tuple[str, str]]:
        asked, notes = Purchase.from_dict(intent.data), []
        if asked.headers:
            named = (
                f"{name}: {printable(value, 100)}"
                if name == "content-type"
                else f"{name} ({len(value)} characters)"
                for name, value in asked.headers.items()
            )
            notes.append(("Headers", printable(", ".join(named), _SHOWN_BODY_CHARS)))
        if content := asked.content:
            text = printable(content.decode(errors="replace"), _SHOWN_BODY_CHARS)
            notes.append(("Body", f'{len(content)} bytes, written by the requester: "{text}"'))
        return notes

    def summary(self, intent: Intent, show: Show) -> str:
        """Notices quote it, so it leaves out the query, which may hold a secret."""
        asked = Purchase.from_dict(intent.data)
        line = re.sub(r"\?.*", "?...", asked.line)
        return f"Pay at most {asked.max:f} {asked.token} for {printable(line, 200)}"

    def paid(self, receipt: Receipt) -> str:
        order = receipt.order
        return f"paid {order.token_in.show(order.amount)} to {host_of(order.url or '')}"
