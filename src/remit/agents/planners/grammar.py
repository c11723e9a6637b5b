"""The sentences that the rule-based planner reads. A request is clauses, and each word must belong to one.

A clause is one of the `_FORMS`, then any of the `_OPTIONS`. In a pattern, `<name>` is a slot, and
`[words ]` may be left out. In the text that is matched, a word that may be a name is followed by a tab, and
any other by a space. A pattern's space stands for either.
"""

import re
from dataclasses import replace
from functools import cache
from typing import Any

from remit.agents.planners.answers import NoPlan, check_length
from remit.agents.planners.clauses import THERE, Clause
from remit.agents.planners.words import (
    FLAGS,
    NUMBER,
    SHARE,
    is_reserved,
    read_number,
    read_share,
    refuse_obstacles,
    split,
)
from remit.wallet.kinds.plan import MAX_STEPS

_SWAP = "(?P<verb>swap|convert|exchange|trade|sell|turn|change) "
_BUY = "(?P<verb>buy|purchase|get) [me ]"
_SEND = "(?P<verb>send|pay|give|transfer|forward|tip|wire) "
_FETCH = "(?P<verb>pay|buy|fetch|get|call) "
_AT_MOST = "(up to|at most|no more than|[a ]max[imum][ of]) "
_FORMS = (
    ("swap", _SWAP + "<what> [on <chain> ][(for|to|into|->) [at least <min_out> |<wanted> ]<buy> ]"),
    ("swap", _BUY + "[some |[exactly ]<wanted> ]<buy> [on <chain> ][(with|using|for) <what> ]"),
    ("swap", _BUY + "<what> [worth ]of <buy> "),
    ("swap", "(?P<verb>spend|use) <what> (on|to buy) <buy> "),
    ("send", _SEND + "<what> [<each> ][on <chain> ][[over ]to <to> ][<each_after> ]"),
    ("send", _SEND + "<to_first> <what> [<each> ]"),
    ("send", _SEND + "(?P<implied>to) <to> "),
    ("bridge", "(?P<verb>bridge) (?P<implied>to) <to> "),
    ("transfer", _SEND + "<what> from <chain> to <to> "),
    ("bridge", "(?P<verb>bridge) <what> [(from|on) <chain> ][[over |back ]to <to> ]"),
    ("move", "(?P<verb>move) <what> [from <chain> ][over |back ]to <to> "),
    ("pay", _FETCH + f"[for ]<url> [[, ][for |with |paying ][{_AT_MOST}]<amount> [<token> ]]"),
    ("pay", f"(?P<verb>pay|spend) [{_AT_MOST}]<amount> [<token> ](for|on|to) <url> "),
)
_ON = ("on [the ]<chain> [chain |network ]", f"(?P<chain>{THERE}) ", ", on <chain> (?=[.!] $|$)")
_OPTIONS = {
    "swap": (
        *_ON,
        f"[, ][with |at ][{_AT_MOST}]<slippage> (%|percent) [max ]slippage ",
        "[, ][with [a ]][max[imum] ]slippage [of |: ]<slippage> (%|percent) ",
    ),
    "send": (*_ON, "[, ][with [a |the ]](memo|note) [: ]<memo> ", "for <memo> "),
    "bridge": ("from <chain> ",),
    "transfer": (),
    "move": ("from <chain> ",),
    "pay": _ON,
}
# What `<what>` may be, and what each form implies. The first that fits is taken.
_QUANTITIES: tuple[tuple[str, dict[str, str]], ...] = (
    ("half an? <token> ", {"amount": "0.5"}),
    ("<share> [of ]my <token> [balance ]", {"of": "balance"}),
    ("my (whole|entire) <token> balance ", {"share": "all", "of": "balance"}),
    ("<share> of (it|that|them|the (proceeds|result|output)) (?!<token> )", {"of": "result"}),
    ("<share> [of ](the|that) <token> ", {"of": "result"}),
    ("(?!half )<share> [of ]<token> ", {}),
    ("<share> ", {}),
    ("everything ", {"share": "all"}),
    ("the (remaining|leftover) <token> ", {"share": "the rest", "of": "result"}),
    ("(it[ all]|them[ all]|the (proceeds|result|output)) ", {"share": "all", "of": "result"}),
    ("(the|that) <token> ", {"share": "all", "of": "result"}),
    ("that ", {"share": "all", "of": "result"}),
    ("<amount> [[of my ]<token> ]", {}),
    ("[my ]<token> ", {}),
)
_OPENING = (
    "[(hi|hey|hello|ok|okay) [, ]][please [, ]]"
    "[(can|could|would|will) you |i (want|need|would like) [you ]to "
    "|i('|\u2019)d like [you ]to |let('|\u2019)s ]"
)
_BEFORE = "[(please|kindly|just|first|also|now|next|finally) [, ]][on <chain> [, ]]"
_AFTER = "[[, ](please|for me|now) ]"
_JOINT = "(?=[.,;!&] |and |then )([.,;!] )*[and |& ][(then|after that|afterwards) [, ]]"
_END = "([.,;!?] )*[(thanks|thank you) ([.!] )*]$"

_SYMBOL = r"(?=\S*[a-z])\w[\w.-]{0,63}(?=\t)"
_NAME = r"(?u:(?=\S*[^\W\d])\w[\w.@'-]{0,63})(?=\t)"
_NAMES = rf"{_NAME}(?:(?: , {_NAME})*(?: ,)? and {_NAME}(?= (?:each|on|[.!?]|{NUMBER} \S+ each) | $))?"
_SLOTS = {
    **dict.fromkeys(("amount", "wanted", "min_out", "slippage"), NUMBER),
    **dict.fromkeys(("token", "buy", "chain"), _SYMBOL),
    **dict.fromkeys(("to", "to_first"), _NAMES),
    **dict.fromkeys(("each", "each_after"), "each"),
    "share": SHARE,
    "url": r"https?://[!#-~]+",
    "memo": '["“][^"“”]+["”]',
}


class Unread(NoPlan):
    def __init__(self, rest: str) -> None:
        super().__init__("declined", f'I do not understand the words from "{_spaced(rest)[:60]}".')


def read_clauses(text: str) -> list[Clause]:
    """The clauses of a request. Raises NoPlan, which is `Unread` if a word is not accounted for."""
    check_length(text)
    words = "".join(word + (" " if is_reserved(word) else "\t") for word in split(text))
    try:
        found = _parse(words)
    except Unread:
        if any(_pattern(_OPENING + _BEFORE + verb).match(words) for verb in (_SWAP, _BUY, _SEND)):
            refuse_obstacles(text)
        raise
    refuse_obstacles(text)
    return [clause for slots in found for clause in _clauses(slots)]


def _parse(words: str) -> list[dict[str, str]]:
    found: list[dict[str, str]] = []
    rest, joint = _take(_OPENING, words)[1], ""
    while len(found) <= MAX_STEPS:
        lead, start = _take(_BEFORE, rest)
        readings = [_read(do, form, start, lead) for do, form in _FORMS]
        is_elided = bool(found) and not any(readings)
        if is_elided:  # "Send 5 USDC to bob and 10 to alice" says its verb once.
            readings = [_read(found[-1]["do"], found[-1]["form"], f"{found[-1]['verb']} {start}", lead)]
            readings = [
                each for each in readings if each and each[0].keys() & {"buy", "to", "to_first", "url"}
            ]
        if not any(readings):
            raise Unread(rest)
        slots, after = min(filter(None, readings), key=lambda reading: len(reading[1]))
        is_last = _pattern(_END).match(after)
        # The name could be a word that is unknown here, as in "pay bob 5 USDC, wrong 6 USDC".
        if is_elided and "to_first" in slots and joint not in ("and", ", and") and (is_last or joint != ","):
            raise Unread(rest)
        found.append(slots)
        if is_last:
            return found
        if not (joined := _pattern(_JOINT).match(after)):
            raise Unread(after)
        rest, joint = after[joined.end() :], _spaced(joined[0]).lower()
    raise NoPlan("reason", f"A plan has at most {MAX_STEPS} steps.")


def _read(do: str, form: str, words: str, lead: dict[str, str]) -> tuple[dict[str, str], str] | None:
    """The slots of a clause in this form, and the words after it. No slot is filled twice."""
    slots, rest = _take(form, words)
    if not slots or slots.keys() & lead.keys():
        return None
    slots |= lead | {"do": do, "form": form}
    for option in _OPTIONS[do] * 2:  # Twice, for any order.
        more, after = _take(option, rest)
        if not more.keys() & slots.keys():
            slots, rest = slots | more, after
    return slots, _take(_AFTER, rest)[1]


def _clauses(slots: dict[str, str]) -> list[Clause]:
    """One clause, or one for each of several recipients."""
    what = "it " if "implied" in slots else slots.get("what")
    said: dict[str, Any] = {**slots, **(_quantity(what) if what else {})}
    said = {name: text if name == "memo" else _spaced(text) for name, text in said.items()}
    for name in said.keys() & {"amount", "wanted", "min_out", "slippage"}:
        said[name] = read_number(said[name])
    if "share" in said:
        said["share"] = read_share(said["share"])
    if "memo" in said:
        said["memo"] = said["memo"][1:-1]
    clause = Clause(**{name: said[name] for name in said.keys() & Clause.__annotations__.keys()})
    to = said.get("to") or said.get("to_first")
    names = re.split(" , and | , | and ", to, flags=FLAGS) if to else [said.get("url")]
    is_each = bool(said.keys() & {"each", "each_after"})
    if len(names) > 1 and not (is_each and clause.amount):
        raise NoPlan("question", "How much does each of them get?")
    if is_each and len(names) == 1:
        raise Unread("each")
    return [replace(clause, to=name) for name in names]


def _spaced(words: str) -> str:
    return " ".join(words.split())


def _quantity(words: str) -> dict[str, str]:
    matches = ((_pattern(form).fullmatch(words), implied) for form, implied in _QUANTITIES)
    return next(_filled(match) | implied for match, implied in matches if match)


def _take(pattern: str, words: str) -> tuple[dict[str, str], str]:
    """The slots that the first words fill, and the other words."""
    match = _pattern(pattern).match(words)
    return (_filled(match), words[match.end() :]) if match else ({}, words)


def _filled(match: re.Match[str]) -> dict[str, str]:
    return {name: text for name, text in match.groupdict().items() if text}


@cache
def _pattern(form: str) -> re.Pattern[str]:
    what = "|".join(_expand(quantity, named=False) for quantity, _ in _QUANTITIES)
    parts = (_expand(part, named=True) for part in form.split("<what> "))
    return re.compile(f"(?P<what>{what})".join(parts).replace(" ", r"\s"), FLAGS)


def _expand(form: str, *, named: bool) -> str:
    """A form as a regular expression. Brackets around punctuation alone stay a choice of marks."""
    optional = {"[": "(?:", "]": ")?"}
    form = re.sub(r"\[[.,;!?&]+\]|\[|\]", lambda found: optional.get(found[0], found[0]), form)
    group = "(?P<{}>{})" if named else "(?:{1})"
    return re.sub(r"(?<!\?P)<(\w+)>", lambda slot: group.format(slot[1], _SLOTS[slot[1]]), form)
