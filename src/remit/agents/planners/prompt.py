"""What a model is told, and the JSON that it may answer with."""

from typing import Any

from remit.agents.planners.answers import Listing

FIELDS = {
    "swap": ("amount sell buy", "chain slippage min_out"),
    "send": ("amount token to", "chain memo"),
    "bridge": ("amount token to", "from"),
    "pay": ("url max", "token chain"),
}
"""For each kind of step, the fields that it needs and those that it may have."""

_PROMPT = """\
Write a request to a crypto wallet as JSON steps, in the order in which they run.
swap trades one token for another. send gives tokens to a person or address. bridge moves tokens to another \
chain. pay buys a URL.
An amount is what leaves: a number, a percentage, or "rest". Copy names exactly. Add a chain, slippage, \
min_out or memo only if the request gives one.
If anything is missing or unclear, answer with a question. If it is not an order that these steps can carry \
out, answer with a reason. Never guess.

Examples, for another wallet:
get UNI with 12 DAI on gnosis
{"steps":[{"do":"swap","amount":"12","sell":"DAI","buy":"UNI","chain":"gnosis"}]}
pay Lee 4 DAI
{"steps":[{"do":"send","amount":"4","token":"DAI","to":"Lee"}]}
sell all my UNI for DAI, hand half to zoe, bridge the rest to celo
{"steps":[{"do":"swap","amount":"100%","sell":"UNI","buy":"DAI"},{"do":"send","amount":"50%","token":"DAI",\
"to":"zoe"},{"do":"bridge","amount":"rest","token":"DAI","to":"celo"}]}
shift 8 DAI from celo to gnosis and let zoe have it
{"steps":[{"do":"bridge","amount":"8","token":"DAI","to":"gnosis","from":"celo"},{"do":"send",\
"amount":"100%","token":"DAI","to":"zoe"}]}
get https://a.example/b for 0.3 DAI or less
{"steps":[{"do":"pay","url":"https://a.example/b","max":"0.3","token":"DAI"}]}
send Lee a few DAI
{"question":"How many DAI?"}
is DAI safe?
{"reason":"That is not an order."}
"""


def prompt(listing: Listing) -> str:
    """What differs between wallets comes last, so that a server can keep the start in its cache."""
    chains = "; ".join(f"{each.name} ({', '.join(each.tokens)})" for each in listing.chains)
    return f"{_PROMPT}\nThis wallet's chains and tokens: {chains[:8000]}" if chains else _PROMPT


def _object(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


_TEXT = {"type": "string"}
_STEPS = [
    _object(
        {"do": {"type": "string", "enum": [do]}} | dict.fromkeys(f"{needed} {optional}".split(), _TEXT),
        ["do", *needed.split()],
    )
    for do, (needed, optional) in FIELDS.items()
]
SCHEMA = _object(
    {"steps": {"type": "array", "items": {"anyOf": _STEPS}}, "question": _TEXT, "reason": _TEXT}, []
)
