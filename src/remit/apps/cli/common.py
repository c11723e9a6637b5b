"""What commands share: two options, exit codes, and how results and mistakes are printed.

`remit --help` imports every command, so commands import what they need when they run.
"""

import json
import os
import sys
from collections.abc import Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    from remit.wallet.config import Config

T = TypeVar("T")

DEFAULT_HOME = Path("~/.remit")
Home = Annotated[
    Path,
    typer.Option(
        "--home", envvar="REMIT_HOME", metavar="DIR", help="Where remit.toml, keys and records are."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value on standard output.")]


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    REFUSED = 3
    PENDING = 4
    STOPPED = 5
    """A plan or a batch has ended, and only some of it is paid."""


def config_path(home: Path) -> Path:
    return home.expanduser() / "remit.toml"


def remote() -> tuple[str, str] | None:
    """The service's URL and a token, if the environment names them. Then no home is used."""
    from remit.protocol import ConfigError

    url, token = (os.environ.get(name, "").strip() for name in ("REMIT_URL", "REMIT_TOKEN"))
    if bool(url) != bool(token):
        raise ConfigError("REMIT_URL and REMIT_TOKEN go together; set both, or neither")
    return (url, token) if url else None


def person() -> str:
    """Who is at this terminal, for the record of requests and decisions."""
    import getpass

    with suppress(OSError, KeyError):
        return f"{getpass.getuser()} (terminal)"
    return "the owner (terminal)"


def load_config(home: Path) -> "Config":
    from remit.wallet.config import read_config

    return read_config(config_path(home))


@contextmanager
def mistakes(as_json: bool) -> Iterator[None]:
    """Turn Remit's errors, and the system's, into one line and an exit code."""
    from remit.protocol import ConfigError, ProtocolError, RemitError
    from remit.protocol.formats import printable

    try:
        yield
    except BrokenPipeError:
        raise
    except (RemitError, OSError) as error:
        code = error.code if isinstance(error, RemitError) else "system_error"
        if code == "bad_rows" and (problems := getattr(error, "problems", None)):
            _name_bad_rows(str(error), problems, as_json)
            raise typer.Exit(Exit.BAD_INPUT) from None
        if as_json:
            emit({"error": {"code": code, "message": str(error)}})
        note(f"Error: {printable(str(error), 2000)}", "red")
        bad_input = isinstance(error, ConfigError | ProtocolError) or code in ("not_found", "already_decided")
        if code in ("unauthorized", "forbidden", "frozen"):
            raise typer.Exit(Exit.REFUSED) from None
        raise typer.Exit(Exit.BAD_INPUT if bad_input else Exit.FAILED) from None


def _name_bad_rows(message: str, problems: Sequence[tuple[int | None, str]], as_json: bool) -> None:
    """Every one, where the error's own message has only the first few."""
    from remit.protocol.formats import printable

    if as_json:
        rows = [{"line": line, "message": cause} for line, cause in problems]
        emit({"error": {"code": "bad_rows", "message": message, "rows": rows}})
    note("Error: the file cannot be paid as it is written, so this command has paid no row.", "red")
    for line, cause in problems:
        note(f"  {printable(cause if line is None else f'line {line}: {cause}', 1000)}", "red")


def run(work: Coroutine[Any, Any, T], as_json: bool = False) -> T:
    """Run a command's body. SIGTERM ends it as tidily as Ctrl-C does."""
    import asyncio
    import signal

    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell ignores it for background jobs.
    with mistakes(as_json):
        return asyncio.run(work)


def emit(value: object) -> None:
    print(json.dumps(value), flush=True)


def say(text: str = "", colour: str | None = None, *, bold: bool | None = None) -> None:
    """A result, on standard output. Pass other people's words through `printable` first."""
    typer.secho(text, fg=colour, bold=bold)


def note(text: str = "", colour: str | None = None, *, bold: bool | None = None) -> None:
    """Progress or a question, on standard error."""
    typer.secho(text, fg=colour, bold=bold, err=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns that are never cut short, since they hold ids and amounts."""
    from rich.cells import cell_len

    from remit.protocol.formats import printable

    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        say("  ".join(cells).rstrip(), bold=number == 0 or None)


def read_file(path: Path, limit: int | None = None) -> bytes:
    """A message from a file, or from standard input for `-`. Reading stops just past the size limit."""
    from remit.protocol import ConfigError
    from remit.protocol.wire import MAX_MESSAGE_BYTES

    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            return file.read((limit or MAX_MESSAGE_BYTES) + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
