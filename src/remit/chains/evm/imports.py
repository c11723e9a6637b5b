"""A guard for importing eth-account and py-evm."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def keeping_recursion_limit() -> Iterator[None]:
    """Undo py_ecc's raising of the limit to 100,000, under which deeply nested JSON overflows the C stack."""
    limit = sys.getrecursionlimit()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
