"""Notices as a reader gets them, page after page, from a store or from a service."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

from remit.wallet.notices.notice import Notice
from remit.wallet.plans import Record


class NoticePage(Record):
    notices: tuple[Notice, ...]
    after: int
    """Where the next page starts."""


async def stream(
    next_page: Callable[[int | None], Awaitable[NoticePage]],
    after: int | None,
    follow: bool,
    pause_s: float = 0.25,
) -> AsyncIterator[Notice]:
    """The notices of page after page. Without `follow`, it ends at the first that is empty."""
    while True:
        found = await next_page(after)
        after = found.after
        for notice in found.notices:
            yield notice
        if not found.notices:
            if not follow:
                return
            await asyncio.sleep(pause_s)
