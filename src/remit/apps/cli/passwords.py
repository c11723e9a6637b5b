"""Asks for secrets at the terminal, without showing them."""

import atexit
import getpass
import os
import sys
from contextlib import ExitStack, suppress

from remit.protocol import ConfigError


def ask_hidden(prompt: str, otherwise: str, code: str | None = None, *, piped: bool = False) -> str:
    """A line that is typed unseen. Without a terminal, the error is `otherwise`. Any thread may call it.

    With `piped`, standard input may hold a file, and a terminal on standard error will do.
    """
    streams = (sys.stdin, sys.stderr) if piped else (sys.stdin,)
    terminal = next((stream for stream in streams if stream.isatty()), None)
    with ExitStack() as stack, suppress(EOFError):
        if terminal is not None:
            if sys.platform != "win32":
                import termios

                # After Ctrl-C the process ends while a daemon thread still has the echo turned off.
                modes = termios.tcgetattr(terminal)
                restore = atexit.register(lambda: termios.tcsetattr(terminal, termios.TCSANOW, modes))
                stack.callback(atexit.unregister, restore)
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
