"""What a caller may ask for, defined once. The commands, the HTTP API, MCP and chat tools derive from it.

It imports nothing heavy, because `remit --help` reads it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from keyword import iskeyword
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from remit.protocol import Intent
    from remit.wallet.directory import Directory

Values = Mapping[str, str | None]
"""A request's fields by name, as a person would type them."""


@dataclass(frozen=True)
class Field:
    name: str
    help: str
    metavar: str = ""
    """What an option holds, for a command's help. A command's argument has none."""
    unit: str | None = None
    """For an amount, the field that names its token."""
    is_prose: bool = False
    """On a command line it may be several words."""
    path: str | None = None
    """Where it ends up in the intent, so that an error about that place can name this field."""
    is_needed: bool = False
    """It is required, although a command takes it as an option."""

    @property
    def keyword(self) -> str:
        """Its name as a Python argument."""
        return f"{self.name}_" if iskeyword(self.name) else self.name

    @property
    def is_required(self) -> bool:
        return self.is_needed or not self.metavar


@dataclass(frozen=True)
class RequestType:
    name: str
    help: str
    fields: tuple[Field, ...]
    examples: tuple[str, ...]
    pays: bool = True

    def intent(self, wallet: "Directory", values: Values) -> "Intent":
        """The intent that these values mean, by the wallet's own lists."""
        from remit.actions.typed import MAKERS
        from remit.protocol import ProtocolError

        given = {field.keyword: _read(field, values) for field in self.fields if field is not MEMO}
        required = [given.pop(field.keyword) or "" for field in self.fields if field.is_required]
        options = {name: text for name, text in given.items() if text is not None}
        try:
            return MAKERS[self.name](wallet, *required, **options)
        except ProtocolError as error:
            names = {field.path: field.name for field in self.fields}
            raise error.about(names.get(error.field, error.field)) from None


def _read(field: Field, values: Values) -> str | None:
    """People and models write "5 USDC" for an amount, and "0.5%" for a percentage."""
    if (text := values.get(field.name)) is None or field.is_prose:
        return text
    text, unit = text.strip(), (values.get(field.unit) or "").strip() if field.unit else ""
    if unit and text.casefold().endswith(f" {unit.casefold()}"):
        text = text[: -len(unit)].strip()
    return text.removesuffix("%").strip() if field.metavar == "PERCENT" else text


_AMOUNT = 'Whole tokens, like "2.5".'
_CHAIN = Field("chain", "A chain's name. Needed only where several fit.", "NAME")
_MAX_FEE = Field(
    "max_fee",
    "The most that the agent may ask, in the token of the policy's `fees`. The default is 1.",
    "FEE",
    path="metadata.maxFee",
)
MEMO = Field("memo", "What it is for. The owner sees it with the request, and in the history.", "TEXT")

ASK = RequestType(
    "ask",
    "Put a question to the agents. The answer is an outsider's text.",
    (
        Field("question", "The question, in words.", is_prose=True, path="data.rawIntent"),
        Field("chain", "The chain whose address the agents are told.", "NAME"),
        _MAX_FEE,
    ),
    ('"What is my USDC balance?"',),
    pays=False,
)
SWAP = RequestType(
    "swap",
    "Swap one token for another at the best quote that passes the wallet's checks.",
    (
        Field("amount", _AMOUNT, unit="sell", path="data.amount"),
        Field("sell", "The symbol of the token that leaves."),
        Field("buy", "The symbol of the token that arrives.", path="data.outputToken"),
        _CHAIN,
        Field(
            "slippage",
            "How far below its quote it may end, in percent. The default is 0.5.",
            "PERCENT",
            path="data.slippage",
        ),
        Field("min_out", "The least that must arrive, in whole tokens.", "AMOUNT", unit="buy"),
        Field("dex", "Only this router or program.", "NAME", path="data.dex"),
        _MAX_FEE,
        MEMO,
    ),
    ("50 USDC WETH", "50 usdc weth --min-out 0.01 --key rebalance-7 --yes"),
)
SEND = RequestType(
    "send",
    "Send a token to a contact or an address.",
    (
        Field("amount", _AMOUNT, unit="token", path="data.amount"),
        Field("token", "The token's symbol."),
        Field("to", "The recipient: a contact's name, or an address.", path="data.to"),
        _CHAIN,
        _MAX_FEE,
        MEMO,
    ),
    ("2.5 USDC 0x2222222222222222222222222222222222222222 --key invoice-12",),
)
BRIDGE = RequestType(
    "bridge",
    "Move a token to this wallet's own address on another chain.",
    (
        Field("amount", _AMOUNT, unit="token", path="data.amount"),
        Field("token", "The token's symbol."),
        Field(
            "from",
            "The chain that it leaves. Needed only where several fit.",
            "CHAIN",
            path="data.sourceChain",
        ),
        Field("to", "The chain on which it arrives.", "CHAIN", path="data.destinationChain", is_needed=True),
        Field("min_out", "The least that must arrive, in whole tokens.", "AMOUNT", unit="token"),
        Field("bridge", "Only this bridge.", "NAME", path="data.bridge"),
        _MAX_FEE,
        MEMO,
    ),
    ("50 USDC --from base --to arbitrum", "0.1 ETH --to base --min-out 0.0995 --key top-up-3 --yes"),
)
PAY = RequestType(
    "pay",
    "Fetch a URL, and pay for it by x402 if its seller asks. The answer is an outsider's text.",
    (
        Field("url", "The URL, starting with https://."),
        Field("max", 'The most that it may cost, in whole tokens, like "0.05".', "AMOUNT", is_needed=True),
        Field("token", "The symbol of the token to pay in. The default is USDC.", "SYMBOL"),
        Field("chain", "Pay only on this chain.", "NAME"),
        Field("data", "A body to send.", "BODY", is_prose=True, path="body"),
        Field("method", "The default is GET, or POST with a body.", "METHOD"),
        Field("content_type", "The body's type. The default is JSON's if it is JSON, or else text.", "TYPE"),
        MEMO,
    ),
    ("https://api.example.com/report --max 0.05 --key report-7",),
)
DO = RequestType(
    "do",
    "Carry out several payments that are said in plain words. A person sees the whole plan and approves it.",
    (
        Field("words", "What to do, in the user's own words.", is_prose=True),
        _MAX_FEE,
        MEMO,
    ),
    ('"swap 100 USDC for WETH and send half to bob" --key gift-1',),
)

REQUESTS: Mapping[str, RequestType] = {each.name: each for each in (ASK, SWAP, SEND, BRIDGE, PAY, DO)}
