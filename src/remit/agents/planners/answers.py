"""What a planner is told, and what it answers. docs/planners.md describes both."""

import json
from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from remit.wallet.kinds.plan import MAX_WORDS_CHARS

Step = dict[str, str | int]
Answer = dict[str, Any]


class NoPlan(Exception):
    """An answer that has no steps."""

    def __init__(self, kind: Literal["question", "reason", "declined"], text: str) -> None:
        super().__init__(text)
        self.answer: Answer = {kind: text}


def is_declined(read: Callable[[str], object], words: str) -> bool:
    """Whether a planner that reads words this way should not bid. A question or a reason is worth a bid."""
    try:
        read(words)
    except NoPlan as no_plan:
        return "declined" in no_plan.answer
    return False


def check_length(words: str) -> None:
    if len(words) > MAX_WORDS_CHARS:
        raise NoPlan("declined", f"The request is longer than {MAX_WORDS_CHARS} characters.")


def to_json(answer: Answer) -> str:
    return json.dumps(answer, separators=(",", ":"))


class ListedChain(BaseModel):
    name: str = Field(max_length=64)
    tokens: list[str] = Field(max_length=1000)


class Listing(BaseModel):
    """The wallet's chains and tokens. Where it lists none, every name is taken as it was written."""

    chains: list[ListedChain] = Field([], max_length=100)
    default_chain: str | None = Field(None, alias="defaultChain", max_length=64)

    @classmethod
    def of(cls, context: object) -> Self:
        try:
            return cls.model_validate(context or {})
        except ValidationError:
            raise NoPlan("declined", "the context is not a list of chains and their tokens") from None

    def find_chain(self, name: str) -> str | None:
        return next((each.name for each in self.chains if is_same(each.name, name)), None)

    def find_token(self, symbol: str) -> str | None:
        return next((t for each in self.chains for t in each.tokens if is_same(t, symbol)), None)

    def knows(self, symbol: str) -> bool:
        return is_same(symbol, "ether") or self.find_token(symbol) is not None

    def chain(self, name: str) -> str:
        if found := self.find_chain(name) if self.chains else name:
            return found
        listed = ", ".join(each.name for each in self.chains)
        raise NoPlan("reason", f"This wallet has no chain {name}. It has {listed}.")

    def token(self, symbol: str) -> str:
        symbol = "ETH" if is_same(symbol, "ether") and not self.find_token(symbol) else symbol
        if found := self.find_token(symbol) if self.chains else symbol:
            return found
        raise NoPlan("reason", f"This wallet lists no token {symbol}.")

    def chains_with(self, *symbols: str) -> list[str]:
        wanted = {symbol.lower() for symbol in symbols}
        return [each.name for each in self.chains if wanted <= {token.lower() for token in each.tokens}]


def is_same(one: str | None, other: str | None) -> bool:
    """Whether two names differ at most in the case of ASCII letters, so that no look-alike passes for one."""
    return one is not None and other is not None and _lowered(one) == _lowered(other)


def _lowered(name: str) -> bytes:
    return name.encode(errors="replace").lower()
