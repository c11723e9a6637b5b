"""The wallet owner's local web page."""

from remit.apps.console.server import open_console

__all__ = ["open_console"]
