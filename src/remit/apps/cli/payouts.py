"""`remit send --csv`: a payout from a spreadsheet, and the file of its results."""

import os
import re
import secrets
import sys
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from remit.actions.requests import Field, Values
from remit.apps.cli.calls import Call, FileForm, fee_limit
from remit.apps.cli.common import Exit, mistakes, note, read_file

if TYPE_CHECKING:
    from remit.actions import Run
    from remit.actions.remote import AnyDesk
    from remit.protocol import Intent

_KEY_CHARS_IN_A_NAME = 60


class Results:
    """The file of a payout's results. Making one proves that the file can be written."""

    def __init__(self, path: Path, source: Path) -> None:
        from remit.protocol import ConfigError

        self.path = Path(os.path.realpath(path))
        try:
            if str(path) == "-" or (self.path.exists() and not self.path.is_file()):
                raise OSError(0, "it is not a file")
            if self.path.exists():
                if _is_source(self.path, source):
                    raise OSError(0, "it is the file of payments itself")
                self.path.open("a").close()
            (draft := self._draft()).touch()
            draft.unlink()
        except OSError as error:
            why = f"cannot write the results to {path}: {error.strerror}; choose a file with --results"
            raise ConfigError(why) from None

    def write(self, text: str) -> None:
        """A reader sees the old results or the new, and never a part."""
        draft = self._draft()
        try:
            with draft.open("x", encoding="utf-8-sig", newline="") as file:
                with suppress(FileNotFoundError):
                    draft.chmod(self.path.stat().st_mode)
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)

    def _draft(self) -> Path:
        return self.path.with_name(f".remit-{secrets.token_hex(6)}.tmp")


def _is_source(path: Path, source: Path) -> bool:
    with suppress(OSError):
        read = os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat()
        return os.path.samestat(path.stat(), read)
    return False


def _usual_results(source: Path, key: str) -> Path:
    """The key is in the name, so that next month's payout from the same file leaves this one's results."""
    if str(source) == "-":
        raise typer.BadParameter("with --csv -, say where the results go", param_hint="--results")
    label = re.sub(r"[^\w.-]+", "_", key.strip())[:_KEY_CHARS_IN_A_NAME]
    return source.with_name(f"{source.stem}.{label}.results.csv")


def _pay(path: Path, values: Values, call: Call) -> Exit:
    from remit.actions import batch_intent, read_sheet
    from remit.actions.results import results_of
    from remit.actions.sheets import MAX_SHEET_BYTES, write_results
    from remit.apps.cli.endings import UNFINISHED
    from remit.protocol.formats import printable
    from remit.wallet import RefusalCode

    if call.typed_key is None:
        why = "--csv needs one, like --key 2027-01, since without it a second run would pay everyone again"
        raise typer.BadParameter(why, param_hint="--key")
    with mistakes(call.as_json):
        sheet = read_sheet(read_file(path, MAX_SHEET_BYTES))
        chosen = values["results"]
        results = Results(Path(chosen).expanduser() if chosen else _usual_results(path, call.key), path)
    intent: Intent | None = None
    is_written = False

    def ask_for(desk: "AnyDesk", **options: Any) -> Awaitable["Run"]:
        nonlocal intent
        intent = batch_intent(desk.wallet, sheet, chain=values["chain"], **fee_limit(values))
        return desk.run(intent, memo=values["memo"], **call.options, **options)

    def keep(desk: "AnyDesk", run: "Run") -> dict[str, Any]:
        nonlocal is_written
        if run.problem and run.problem.code == RefusalCode.ALREADY_SENT:
            return {"results": None}  # They would show paid rows as skipped.
        if run.is_out_of_date:
            note(f"The results are not written. {run.timeline[-1].text}", "red")
            return {"results": None}
        if intent is None or (rows := results_of(desk.wallet, intent, run)) is None:
            note("The results are not written, since this key now stands for other rows.", "red")
            return {"results": None}
        try:
            results.write(write_results(rows))
        except OSError as error:
            note(f"Error: cannot write the results: {error.strerror}. The same command writes them.", "red")
            return {"results": None}
        is_written = True
        may_change = run.status in UNFINISHED or (run.status == "stopped" and run.can_retry)
        stale = ", and the same command brings them up to date" if may_change else ""
        note(f"The results are in {printable(str(results.path), 4096)}{stale}")
        return {"results": str(results.path)}

    code = call.carry_out(ask_for, keep)
    return Exit.FAILED if code is Exit.DONE and not is_written else code


FORM = FileForm(
    Field("csv", "In place of the arguments: a file with the columns to, amount and token.", "FILE"),
    "--csv payroll.csv --key 2027-01",
    _pay,
    (Field("results", "With --csv: where the results go. The default is beside that file.", "FILE"),),
)
