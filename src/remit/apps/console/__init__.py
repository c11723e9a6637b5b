"""The wallet's web page. Whatever is started there waits for the owner's approval."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from remit.actions import Desk
from remit.apps.service import Address, open_service

__all__ = ["open_console"]


@asynccontextmanager
async def open_console(desk: Desk, *, port: int = 0) -> AsyncIterator[str]:
    """Serve the console on loopback, and yield its link."""
    async with open_service(desk, Address(port=port), mcp=False) as service:
        yield service.console
