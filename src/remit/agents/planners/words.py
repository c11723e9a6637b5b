"""Words, numbers and shares, as people type them."""

import re
import unicodedata
from decimal import Decimal

from remit.agents.planners.answers import NoPlan

FLAGS = re.IGNORECASE | re.ASCII

_PIECE = re.compile(
    r'["“][^"“”\n]*["”]|(?i:https?://)\S*[^\s.,;:!?]|->|[;!?&%\n]|[^\s;!?&%>]*[^\s.,:;!?&%>-]|\S'
)
_ONES = "one two three four five six seven eight nine".split()  # noqa: SIM905
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_VALUES = {
    "a": 1,
    **{word: n for n, word in enumerate([*_ONES, *_TEENS], 1)},
    **{word: 10 * n for n, word in enumerate(_TENS, 2)},
}
_SCALES = {"hundred": 100, "thousand": 1000}
_SMALL = f"(?:{'|'.join(_TENS)})(?:[ -](?:{'|'.join(_ONES)}))?|{'|'.join([*_TEENS, *_ONES])}"

NUMBER = rf"(?:\.?\d(?:[\d.,]*\d)?k?|(?:a|{_SMALL}) (?:hundred|thousand)|{_SMALL})"
_SHARES = {
    "three quarters": "75%",
    "a quarter": "25%",
    "one quarter": "25%",
    "one half": "50%",
    "half": "50%",
    "all": "100%",
    "the rest": "rest",
    "the remainder": "rest",
    "what is left": "rest",
    "what's left": "rest",
    "the other half": "other half",
}
SHARE = f"(?:{NUMBER} (?:%|percent)|{'|'.join(_SHARES)})"
WELL_KNOWN_CHAINS = ("arbitrum", "avalanche", "base", "ethereum", "mainnet", "optimism", "polygon", "solana")

_RESERVED = """
    a about actually after again all almost also an and another any anybody anyone anything approx
    approximately around as at back be before both but by each either else even every everybody everyone
    everything exactly except first for from half he her here him his i in instead into is it its just later
    least less like max maybe me mine more most much my myself nearly neither never next no nobody none nor
    not nothing now of off on once one only onto oops or other our out over per percent please quarter rest
    roughly same she slippage so some somebody someone something sorry than thanks that the their them then
    there these they this those times to today too twice under up us using via wait we what who with without
    worth you your yourself hundred thousand million billion k m bridge buy give move pay sell send swap
    across additional ahead along approve away burn charge claim deposit down extra further get hold keep
    leave put receive refund request return save spend take unwrap withdraw wrap
"""

_OBSTACLES = {
    "A plan runs once and at once, so it cannot keep to a schedule": (
        r"tomorrow|tonight|later|every|daily|weekly|monthly|yearly|hourly|noon|midnight|\d+ ?[ap]m"
        r"|(?:mon|tues|wednes|thurs|fri|satur|sun)days?|(?:minute|hour|day|week|month|year)s?"
    ),
    "A plan can only swap, send, bridge and pay": r"(?:un)?stake|lend|borrow|mint|repay|leverage",
    "A plan cannot depend on a condition": r"if|unless|when|whenever|until|provided|as soon as|as long as",
    "Amounts are in tokens, such as 5 USDC, and a plan knows no prices in money": (
        r"[$€£¥] ?[\d.,]+k?|[\d.,]+ ?[$€£¥]|dollars?|bucks?|cents?|euros?|usd|eur"
    ),
}


def split(text: str) -> list[str]:
    """Words and punctuation. A URL or a quotation is one piece, and a line break reads as a semicolon."""
    pieces = (";" if piece == "\n" else piece for piece in _PIECE.findall(text.strip()))
    glued = (re.fullmatch(r"([\d.,]*\d)([a-z]{3,})", piece, FLAGS) or (piece, piece) for piece in pieces)
    return [word for each in glued for word in (each.groups() if isinstance(each, re.Match) else each[:1])]


def without_quotations(text: str) -> str:
    """The words that instruct: all but URLs and what is in quotation marks."""
    return " ".join(word for word in split(text) if not re.match(r'["“].|https?://', word, FLAGS))


def refuse_obstacles(text: str) -> None:
    """Give the reason if the words ask for what no plan can do, such as to keep a schedule."""
    for reason, pattern in _OBSTACLES.items():
        if found := re.search(rf"(?<!\S)(?:{pattern})(?!\S)", without_quotations(text), FLAGS):
            raise NoPlan("reason", f'{reason} ("{found[0]}").')


def read_number(text: str) -> str:
    """A match of NUMBER, in digits with at most a point."""
    first, *others = re.split("[ -]", text.lower())
    if first in _VALUES:
        value = _VALUES[first]
        for word in others:
            value = value * _SCALES[word] if word in _SCALES else value + _VALUES[word]
        return str(value)
    digits = first.removesuffix("k")
    could_be_thousands = re.fullmatch(r"[1-9]\d{0,2}\.\d\d0", digits)
    if could_be_thousands or not re.fullmatch(r"(0?|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?", digits):
        raise NoPlan("question", f"What number is {text}? Write it like 1500 or 1.5.")
    number = Decimal(digits.replace(",", "") + ("" if digits == first else "e3"))
    if not number:
        raise NoPlan("reason", "An amount must be above zero.")
    return f"{number:f}"


def read_share(text: str) -> str:
    """A match of SHARE, as a clause holds it."""
    return _SHARES.get(text.lower()) or f"{read_number(text.rpartition(' ')[0])}%"


def is_reserved(word: str) -> bool:
    """Whether a word is never taken for a token, a chain or a recipient."""
    return word.lower() in _RESERVED.split() or bool(re.fullmatch(NUMBER, word, FLAGS))


def mixes_scripts(name: str) -> bool:
    """Whether a name has letters of several alphabets, as a forged one does."""
    scripts = {unicodedata.name(letter, "?").split()[0] for letter in name if letter.isalpha()}
    return "LATIN" in scripts and len(scripts) > 1
