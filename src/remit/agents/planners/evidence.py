"""Holds a model's steps against the words. It may add nothing, and drop no figure, token or chain. Pure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from remit.agents.planners.answers import Listing, NoPlan, is_same
from remit.agents.planners.clauses import Clause
from remit.agents.planners.words import (
    FLAGS,
    NUMBER,
    SHARE,
    WELL_KNOWN_CHAINS,
    is_reserved,
    read_number,
    read_share,
    split,
    without_quotations,
)

# With these words, a plan could have every figure and name right and still be the opposite of what was meant.
_HEDGES = (
    r"no(?! more than)|not|\S+n['\u2019]t|dont|never|but|except|without|instead|or(?! less)|cancel|stop|undo"
    r"|(?:send|pay|give|owes?) (?:me|us)|sent|paid|did|should i|twice|times|(?:some|most|part|bit) of"
)
_FIGURE = (
    rf"(?:(?P<half_a>half an?)|(?P<share>{SHARE})|(?P<whole>everything|entire|whole)|(?P<number>{NUMBER}))"
    r"(?= (?:of )?(?:my |our |the |that )?(?P<unit>\S+)|$)"
)
_EACH = "each|apiece"
_LIST = (
    rf"(?<!\S)(?:\S+ , )*\S+ (?:, )?(?:and|&) \S+(?= (?:{_EACH}|on|[.!?]|{NUMBER} \S+ (?:{_EACH}))(?!\S)|$)"
)


@dataclass(frozen=True)
class _Figure:
    value: str
    unit: str | None
    """The word after it."""


def refuse_hedges(words: str) -> None:
    if found := re.search(rf"(?<!\S)(?:{_HEDGES})(?!\S)", without_quotations(words), FLAGS):
        raise _doubt(f'I cannot be sure what "{found[0]}" changes')


def clauses_shown_by(words: str, steps: Sequence[Mapping[str, str]], listing: Listing) -> list[Clause]:
    """The clauses that a model's steps amount to, if the words bear them out."""
    evidence, clauses = _Evidence(words, listing), list[Clause]()
    for step in steps:
        clauses.append(evidence.clause(step, clauses))
    evidence.check_all_used(clauses)
    return clauses


class _Evidence:
    def __init__(self, words: str, listing: Listing) -> None:
        self._words, self._listing = words, listing
        self._pieces, self._text = split(words), without_quotations(words)
        self._figures = [_figure(found) for found in re.finditer(rf"(?<!\S){_FIGURE}", self._text, FLAGS)]
        self._unused = list(self._figures)

    def clause(self, step: Mapping[str, str], earlier: Sequence[Clause]) -> Clause:
        do, token = step["do"], step.get("sell") or step.get("token")
        clause = Clause(do=do, token=token, buy=step.get("buy"), to=step.get("to") or step.get("url"))
        if clause.buy and not self._names_token(clause.buy):
            raise _doubt("the model chose a token that the words do not name")
        if clause.to:
            clause = replace(clause, to=self._as_written(clause.to, do))
        # The steps around it decide a chain that the words do not give it.
        if (chain := step.get("chain") or step.get("from")) and self._has(
            rf"(on|from|via|in) (the )?{re.escape(chain)}"
        ):
            clause = replace(clause, chain=chain)
        if slippage := step.get("slippage"):
            clause = replace(
                clause, slippage=self._claim(f"{slippage.removesuffix('%')}%", "slippage").value[:-1]
            )
        if min_out := step.get("min_out"):
            figure = self._claim(min_out, "least|min|minimum")
            if not self._is_token(figure.unit, clause.buy):
                raise _doubt("the model's minimum is not in the token that is bought")
            clause = replace(clause, min_out=figure.value)
        if (memo := step.get("memo")) and memo not in self._words:
            raise _doubt("the model's memo is not in the words")
        size = step.get("amount") or step["max"]
        if size == "rest" or size.endswith("%"):
            return self._with_share(replace(clause, memo=memo), size, earlier)
        return self._with_amount(replace(clause, memo=memo), size)

    def check_all_used(self, clauses: Sequence[Clause]) -> None:
        used = [name for each in clauses for name in (each.token, each.buy, each.chain, each.to) if name]
        memos = [each.memo for each in clauses if each.memo]
        for word in self._pieces:
            is_chain = self._listing.find_chain(word) or word.lower() in WELL_KNOWN_CHAINS
            has_digits = re.search(r"\d", word) and not re.fullmatch(NUMBER, word, FLAGS)
            matters = (
                is_chain or has_digits or self._listing.find_token(word) or re.match('["“].|.*://', word)
            )
            is_used = any(is_same(word, name) for name in used) or any(word.strip('"“”') in m for m in memos)
            if matters and not is_used:
                raise _doubt(f"the model left out {word[:60]}")
        if self._unused:
            raise _doubt(f"the model left out {self._unused[0].value}")
        if self._has(_EACH) and len(set(clauses)) < len(clauses):
            raise _doubt("the model repeated a step")
        self._check_recipients([each.to for each in clauses if each.to and each.do == "send"], used)

    def _check_recipients(self, recipients: Sequence[str], used: Sequence[str]) -> None:
        """Whoever stands after "to" gets something, and a list of people is paid whole and "each"."""
        wanted = re.findall(r"(?<!like )(?<!want )(?<!need )(?<!you )(?<!\S)to (\S+)", self._text, FLAGS)
        for found in re.finditer(_LIST, self._text, FLAGS):
            if set(names := found[0].split()) & set(recipients):
                if not self._has(_EACH):
                    raise NoPlan("question", "How much does each of them get?")
                wanted += names
        for name in wanted:
            is_used = any(self._is_token(name, each.split()[0]) for each in used)
            if name[0].isalnum() and not (is_used or is_reserved(name)):
                raise _doubt(f"the model left out {name[:60]}")

    def _with_amount(self, clause: Clause, amount: str) -> Clause:
        figure = self._claim(amount, unit=clause.token)
        if self._is_token(figure.unit, clause.token):
            return replace(clause, amount=figure.value)
        if figure.unit and not is_reserved(figure.unit) and figure.unit[0].isalnum():
            raise _doubt(f"the words have {figure.value} {figure.unit[:60]}, which the model does not spend")
        return replace(clause, amount=figure.value, token=None)

    def _with_share(self, clause: Clause, share: str, earlier: Sequence[Clause]) -> Clause:
        if clause.do == "pay" or not (token := clause.token) or not self._names_token(token):
            raise _doubt("the model took a share of something that the words do not name")
        is_delivered = any(is_same(token, each.buy or each.token) for each in earlier if each.do != "send")
        is_mine = self._has(rf"(my|our) (\S+ )?{re.escape(token)}")
        is_it = share == "100%" and is_delivered and not any(each.value == share for each in self._unused)
        if is_it and not self._has(rf"it|that|them|proceeds|result|output|whatever|the {re.escape(token)}"):
            raise _doubt("the words do not say to pass on all of it")
        figure = _Figure(share, None) if is_it else self._claim(share, unit=token)
        if self._listing.find_token(figure.unit or "") and not self._is_token(figure.unit, token):
            raise _doubt(f"the words take a share of {figure.unit}, which the model does not spend")
        if not (is_delivered or is_mine or self._is_token(figure.unit, token)):
            raise _doubt(f"the words do not take a share of {token}")
        return replace(clause, share=figure.value, of="result" if is_delivered and not is_mine else "balance")

    def _claim(self, value: str, keyword: str = r"\S+", *, unit: str | None = None) -> _Figure:
        """Use up the figure in the words that has this value. "Each" lets one serve several steps."""
        among = self._unused + (self._figures if self._has(_EACH) else [])
        same = [each for each in among if _is_equal(each.value, value)]
        if not (same and self._has(keyword)):
            raise _doubt("the model's plan has a figure that the words do not")
        figure = next((each for each in same if self._is_token(each.unit, unit)), same[0])
        if figure in self._unused:
            self._unused.remove(figure)
        return figure

    def _as_written(self, name: str, do: str) -> str:
        """A recipient, a chain or a URL, in the letters of the words."""
        spelt = re.escape(name) if do == "pay" else f"(?ai:{re.escape(name)})"
        found = re.search(rf"(?<!\S){spelt}(?!\S)", " ".join(self._pieces) if do == "pay" else self._text)
        if not found or is_reserved(name.split()[0]) or (do == "pay" and not re.match("https?://", name)):
            raise _doubt("the model chose a destination that the words do not name")
        if self._has(f"from {spelt}") and not self._has(f"to {spelt}"):
            raise _doubt("the model sends to where the words take from")
        return found[0]

    def _names_token(self, symbol: str) -> bool:
        return any(self._is_token(word, symbol) for word in self._pieces)

    def _is_token(self, word: str | None, symbol: str | None) -> bool:
        return is_same(word, symbol) or (is_same(word, "ether") and is_same(symbol, "ETH"))

    def _has(self, pattern: str) -> bool:
        return bool(re.search(rf"(?<!\S)(?:{pattern})(?!\S)", self._text, FLAGS))


def _figure(found: re.Match[str]) -> _Figure:
    if found["number"]:
        return _Figure(read_number(found["number"]), found["unit"])
    return _Figure("0.5" if found["half_a"] else read_share(found["share"] or "all"), found["unit"])


def _is_equal(written: str, chosen: str) -> bool:
    if written == "other half":
        return chosen in ("rest", "50%")
    numbers = [re.fullmatch(r"(\d*\.?\d+)(%?)", each, FLAGS) for each in (written, chosen.replace(",", ""))]
    values = [(Decimal(each[1]), each[2]) for each in numbers if each]
    return values[0] == values[1] if len(values) == 2 else written == chosen


def _doubt(why: str) -> NoPlan:
    return NoPlan("declined", f"{why[0].upper()}{why[1:]}.")
