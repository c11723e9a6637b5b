"""What passes between a call that waits and the person whom a framework asks about it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Waiting:
    """What to show a person about a call that waits for approval."""

    id: str
    """The wallet's request, or the journal's entry. It is what `approve` and `deny` take."""
    tool: str
    preview: str
    can_approve: bool = True
    """False by a grant, where only the owner can."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, kw_only=True)
class Decision:
    approves: bool
    by: str
    id: str | None = None
    """What it decides. Without one it is a plain yes or no, to whatever the call last paused for."""


Person = Callable[[Waiting, bool], Decision | None]
"""Gives the next decision that a run was resumed with, or else pauses the run by raising its framework's
signal. None has the model told that the call waits.

The flag says that the request is new. Nobody can have seen it, so a plain yes was meant for something else.
"""


def decider(name: object, default: str) -> str:
    return name if isinstance(name, str) and name.strip() else default
