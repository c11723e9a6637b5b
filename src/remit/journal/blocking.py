"""A person's decisions about a journal, for code that does not await."""

from asyncio import AbstractEventLoop
from collections.abc import Awaitable, Callable
from typing import Concatenate, ParamSpec, TypeVar

from remit.journal.oversight import Oversight
from remit.support.loops import BlockedCaller

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[Oversight, P], Awaitable[T]],
) -> "Callable[Concatenate[BlockingOversight, P], T]":
    def call(self: "BlockingOversight", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return BlockedCaller().wait(self._loop(), lambda: method(self._oversight, *args, **kwargs))

    call.__doc__ = method.__doc__
    return call


class BlockingOversight:
    """What `Journal.blocking` is. Any thread may use it, also one that runs an event loop."""

    def __init__(self, oversight: Oversight, loop: Callable[[], AbstractEventLoop]) -> None:
        self._oversight = oversight
        self._loop = loop

    pending = _blocking(Oversight.pending)
    entry = _blocking(Oversight.entry)
    approve = _blocking(Oversight.approve)
    deny = _blocking(Oversight.deny)
    resolve = _blocking(Oversight.resolve)
    prune = _blocking(Oversight.prune)
