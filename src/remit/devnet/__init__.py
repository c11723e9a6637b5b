"""Embedded chains behind standard JSON-RPC, and a whole Remit on top of them."""

from remit.devnet.playground import Playground

__all__ = ["Playground"]
