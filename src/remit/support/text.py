"""Text and errors from anywhere, made fit to store, show and compare."""

import hashlib
import os
import re
import socket
import unicodedata

_MAX_CHARS = 16_000


def clean_text(text: str, max_chars: int = _MAX_CHARS) -> str:
    """Cut text to a length, and replace what databases and models refuse: NUL and lone surrogates."""
    if len(text) > max_chars:
        note = f"… [cut from {len(text)} characters]"
        text = text[: max(max_chars - len(note), 0)] + note
    return (text if text.isascii() else text.encode(errors="replace").decode()).replace("\0", "\ufffd")


def visible(text: str) -> str:
    """Pasted text without what cannot be seen: zero-width and direction marks, and odd kinds of space."""
    kept = (" " if unicodedata.category(c) == "Zs" else c for c in text if unicodedata.category(c) != "Cf")
    return unicodedata.normalize("NFC", "".join(kept))


def describe_error(error: BaseException) -> str:
    """An exception's message as clean text, or its class's name if it has none."""
    return clean_text(str(error) or type(error).__name__)


def describe_network_error(error: BaseException) -> str:
    """Like `describe_error`, with the system's words, such as "connection refused", for "[Errno 111] …"."""
    text = describe_error(error)
    if not (found := re.search(r"\[Errno (-?\d+)\] (.*)", text)):
        return text
    number = int(found[1])  # A failed look-up of a name has a number of its own, which strerror lacks.
    is_lookup = isinstance(error, socket.gaierror)
    return (found[2] if is_lookup else os.strerror(number)).lower()


def digest(*parts: str) -> str:
    """Hash the parts into 32 hex digits. They are joined by line breaks, so only the last may hold one."""
    return hashlib.blake2b("\n".join(parts).encode(), digest_size=16).hexdigest()
