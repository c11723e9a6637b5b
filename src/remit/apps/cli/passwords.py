"""Asks for secrets at the terminal, without showing them."""

import getpass
import os
import sys
from contextlib import suppress

from remit.protocol import ConfigError


def ask_hidden(prompt: str, otherwise: str, code: str | None = None, *, piped: bool = False) -> str:
    """A line that is typed unseen. Without a terminal, the error is `otherwise`.

    With `piped`, standard input may hold a file, and a terminal on standard error will do.
    """
    if sys.stdin.isatty() or (piped and sys.stderr.isatty()):
        with suppress(EOFError):
            return getpass.getpass(prompt)
    raise ConfigError(otherwise, code=code)


def keystore_password(*, piped: bool = False) -> str:
    if (password := os.environ.get("REMIT_KEY_PASSWORD")) is not None:
        return password
    locked = "the keystore is locked; set REMIT_KEY_PASSWORD or password_file"
    return ask_hidden("Keystore password: ", locked, "key_locked", piped=piped)


def new_password(*, piped: bool = False) -> str:
    if password := os.environ.get("REMIT_KEY_PASSWORD"):
        return password
    missing = "a new keystore needs a password; set REMIT_KEY_PASSWORD, or run this in a terminal"
    while True:
        password = ask_hidden("Password for the new keystore: ", missing, piped=piped)
        if password and password == ask_hidden("Repeat it: ", missing, piped=piped):
            return password
        print("They differ." if password else "It cannot be empty.", file=sys.stderr)
