"""A plan's steps and a batch's rows, as a terminal shows them."""

import re
from typing import TYPE_CHECKING

from remit.apps.cli.common import table

if TYPE_CHECKING:
    from remit.actions import Run, RunPart
    from remit.wallet.bundles.state import Progress

_BAR_WIDTH = 30
_LINES_FOR_A_BATCH = 10
_MISSED_SHOWN = 20


class Tally:
    """Turns the frequent updates of one plan or batch into the few lines that are news."""

    def __init__(self) -> None:
        self._told = set[object]()

    def news(self, run: "Run", *, has_bar: bool) -> list[str]:
        progress, lines = run.progress, dict[object, str]()
        assert progress
        if run.kind == "plan":
            paid = re.split(r"(?<=\.) (?=Step \d)", progress.text)[: progress.paid]
            if run.timeline[-1].kind == "started":  # After a retry, they would seem to be paid again.
                self._told.update(range(len(paid)))
            lines = dict(enumerate(paid)) | {_current(progress): f"{_current(progress)} is under way"}
        elif not has_bar and (progress.paid or progress.pending or progress.failed):
            halves = 2 * (progress.paid + progress.failed) + progress.pending
            lines[halves * _LINES_FOR_A_BATCH // (2 * progress.total)] = progress.text
        if run.problem and run.problem.code != "interrupted":  # That part is being carried on.
            lines[run.problem.message] = f"Note: {run.problem.message}"
        fresh = [text for mark, text in lines.items() if mark not in self._told]
        self._told.update(lines)
        return fresh


def activity(run: "Run") -> str:
    """What stands beside the spinner. In a batch's bar, # is over, = is sent, and . is to come."""
    progress = run.progress
    assert progress
    if run.kind == "plan":
        return _current(progress)
    over = progress.paid + progress.failed
    done, begun = (min(n * _BAR_WIDTH // progress.total, _BAR_WIDTH) for n in (over, over + progress.pending))
    return f"[{('#' * done).ljust(begun, '=').ljust(_BAR_WIDTH, '.')}] {progress.text}"


def list_parts(run: "Run", *, every: bool) -> None:
    """Every part, or only what the outcome leaves out: how far a plan got, and which rows failed."""
    parts, hidden = list(run.steps), 0
    if not every and run.kind == "plan":
        parts = parts if run.status in ("stopped", "pending") else []
    elif not every:
        missed = [part for part in parts if part.problem and not part.is_gone]
        parts = missed[:_MISSED_SHOWN] + [part for part in parts if part.is_gone]
        hidden = max(len(missed) - _MISSED_SHOWN, 0)
    if parts:
        header = ("Step" if run.kind == "plan" else "Line", "Status", "Payment", "Key", "Detail")
        rows = [*map(_cells, parts), *([("...", "", f"and {hidden:,} more", "", "")] if hidden else [])]
        filled = [at for at in range(len(header)) if any(row[at] for row in rows)]
        table([header[at] for at in filled], ([row[at] for at in filled] for row in rows))


def _cells(part: "RunPart") -> tuple[str, ...]:
    detail = "no longer listed" if part.is_gone else part.problem.message if part.problem else ""
    return "-" if part.is_gone else str(part.number), part.status, part.summary, part.key or "", detail


def _current(progress: "Progress") -> str:
    return f"Step {min(progress.paid + 1, progress.total)} of {progress.total}"
