"""Long work on the event loop, done a little at a time so that other callers are served meanwhile."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

T = TypeVar("T")

_PIECE = 32


async def in_pieces(items: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    """A few items at a time. Other tasks run between two pieces."""
    for at in range(0, len(items), _PIECE):
        if at:
            await asyncio.sleep(0)
        yield items[at : at + _PIECE]


async def one_by_one(items: Sequence[T]) -> AsyncIterator[T]:
    """The same, one item at a time."""
    async for piece in in_pieces(items):
        for item in piece:
            yield item
