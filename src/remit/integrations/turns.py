"""Which of a user's messages a tool call answers. Keys are made from that, and never from a call's id.

A model that is asked again gives the same call a new id, and some providers give different calls the same.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from remit.journal import canonical_params
from remit.protocol import ConfigError
from remit.support.text import digest

_MAX_ALIKE = 10


@dataclass(frozen=True, kw_only=True)
class Naming:
    """How a call's turn is named. Each function takes the context that the framework gives a tool."""

    by_app: Callable[[Any], object] | None
    """The app's own `turn=`, which replaces the other two."""
    by_history: Callable[[Any], str]
    conversation: Callable[[Any], object]

    def turn(self, context: Any) -> str:
        if self.by_app is None:
            return self.by_history(context)
        if (turn := self.by_app(context)) is None or turn == "":
            raise ConfigError("`turn` should return the id of the user's message, or of the job")
        return name_of(str(turn))

    def client_id(self, context: Any, turn: str) -> str:
        """A turn that the app names is a client of its own, since it may recur in another conversation."""
        return turn if self.by_app else name_of(str(self.conversation(context) or turn))


class Line(NamedTuple):
    """A message of a conversation, as far as turns go."""

    mark: object = None
    """What tells it from others, and stays the same when the history is saved and loaded."""
    is_users: bool = False
    ends_turn: bool = False


def opening(lines: Sequence[Line]) -> int | None:
    """Where the current turn began. A message that follows a turn that was cut off continues that turn."""
    users = [index for index, line in enumerate(lines) if line.is_users]
    while len(users) > 1 and not lines[users[-1] - 1].ends_turn:
        users.pop()
    return users[-1] if users else None


def alike(lines: Sequence[Line]) -> Iterator[Sequence[Line]]:
    """The conversation as it stood at each of the last few turns that began with the current one's words."""
    first = start = opening(lines)
    for _ in range(_MAX_ALIKE):
        start = opening(lines[:start]) if start else None
        if first is None or start is None or lines[start].mark != lines[first].mark:
            return
        yield lines[: start + 1]


def by_position(conversation: object, lines: Sequence[Line]) -> str:
    """Name the current turn by all that led up to it, for a framework whose messages have no ids."""
    start = opening(lines)
    before = lines[: 0 if start is None else start + 1]
    return name_of(str(conversation), [line.mark for line in before if line.mark is not None])


def name_of(*parts: object) -> str:
    return digest(canonical_params(parts))
