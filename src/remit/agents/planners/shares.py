"""What "half", "it" and "the rest" are a share of."""

from dataclasses import dataclass
from decimal import Decimal

from remit.agents.planners.answers import NoPlan, is_same
from remit.agents.planners.clauses import Clause


@dataclass
class Pot:
    """Funds that shares can be taken of: what a step delivers, or with no step the wallet's balance."""

    token: str
    chain: str | None
    step: int | None = None
    left: Decimal = Decimal(100)
    """In percent."""
    is_dipped_into: bool = False
    """An exact amount was spent of it, so what is left is no known share."""

    def take(self, share: str) -> str:
        """Take a share, and give it as a plan writes it."""
        if self.is_dipped_into:
            raise NoPlan("question", f"How much {self.token} is meant, now that some of it is spent?")
        percent = _percent(share) or self.left
        if percent > self.left:
            raise NoPlan("reason", f"The shares of {self.token} come to more than 100%.")
        self.left -= percent
        return "rest" if self.step and not _percent(share) else f"{percent.normalize():f}%"

    def fits(self, share: str) -> bool:
        if share == "other half":
            return self.left == 50
        if share == "rest":
            return 0 < self.left < 100 or self.is_dipped_into
        return self.left >= _percent(share) and not (self.is_dipped_into and _percent(share) == 100)


class Pots:
    """The funds that the steps so far have spoken of."""

    def __init__(self) -> None:
        self._pots: list[Pot] = []
        self._moved: list[str] = []
        """Tokens whose balance will differ from the one that the preview sees, other than by its shares."""
        self._in_hand: Pot | None = None
        """What the step before gave a share of away, so that another share goes on with it."""
        self._has_strayed = False
        """An exact amount was spent since the last result, so "it" could be that."""

    def deliver(self, step: int, token: str, chain: str | None) -> None:
        self._pots.append(Pot(token, chain, step))
        self._moved.append(token)
        self._in_hand, self._has_strayed = None, False

    def spend(self, token: str) -> Pot | None:
        """Note that an exact amount leaves, and give the latest result in that token."""
        self._moved.append(token)
        self._in_hand, self._has_strayed = None, True
        same = [pot for pot in self._pots if is_same(pot.token, token)]
        for pot in same:
            pot.is_dipped_into = True
        return next((pot for pot in reversed(same) if pot.step), None)

    def find(self, clause: Clause, share: str) -> Pot:
        """The one pot that this share can be of."""
        token, has_moved = clause.token, any(is_same(clause.token, each) for each in self._moved)
        pots = [pot for pot in self._pots if token is None or is_same(pot.token, token)]
        if token and clause.of != "result":
            if has_moved:
                raise NoPlan("question", f"An earlier step moves {token}. How much of it is meant?")
            pots = [pot for pot in pots if clause.chain in (None, pot.chain)]
            if not pots and _percent(share):
                self._pots.append(pot := Pot(token, clause.chain))
                pots = [pot]
        elif clause.of == "result":
            pots = [pot for pot in pots if pot.step]
        if any(pot is self._in_hand for pot in pots) and share != "100%":
            pots = [pot for pot in pots if pot is self._in_hand]
        if len(pots) > 1 or not _percent(share):
            pots = [pot for pot in pots if pot.fits(share)]
        if len(pots) != 1 or (token is None and self._has_strayed):
            raise NoPlan("question", 'What is that a share of? Say "half of my USDC", or give an amount.')
        self._in_hand = pots[0]
        return pots[0]


def _percent(share: str) -> Decimal:
    """Zero for a share that is whatever is left."""
    return Decimal(share[:-1]) if share.endswith("%") else Decimal(0)
