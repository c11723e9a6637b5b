"""A batch's run as the file of its results."""

from remit.actions.runs import Run
from remit.actions.sheets import write_results


def results_csv(run: Run) -> str:
    """A paid row that is no longer listed has no line."""
    return write_results(
        {
            "line": None if row.is_gone else row.number,
            "to": row.contact or row.to,
            "address": row.to,
            "detail": "no longer listed" if row.is_gone else row.problem and row.problem.message,
            **{name: getattr(row, name) for name in _AS_IN_ROW},
        }
        for row in run.steps
    )


_AS_IN_ROW = ("id", "amount", "token", "chain", "memo", "status", "transaction", "network_fee")
