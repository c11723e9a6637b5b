"""`remit history`."""

import sys
from datetime import date, datetime, timedelta
from itertools import count
from typing import TYPE_CHECKING, Annotated, Any

import typer

from remit.apps.cli.common import DEFAULT_HOME, AsJson, Home, emit, note, say, table
from remit.apps.cli.review import at_desk, local_time

if TYPE_CHECKING:
    from remit.actions.remote import AnyDesk

_USUAL_LIMIT = 50


def history(
    words: Annotated[
        list[str] | None, typer.Argument(help="The same as --search.", show_default=False)
    ] = None,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Words in the key, request, memo, a name or a hash.")
    ] = None,
    status: Annotated[
        list[str] | None,
        typer.Option("--status", metavar="STATUS", help="Like confirmed, or waiting,pending."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="From this local date or time on.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="Up to this time, or through this day.")
    ] = None,
    grant: Annotated[str | None, typer.Option(metavar="NAME", help="Only what this grant asked for.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, max=10**9, help="How many, newest first. [default: 50, or all with --csv]"),
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """List past requests and how they ended. A payment is dated when it was paid.

    \b
    remit history
    remit history --search invoice --status confirmed
    remit history --since 2027-01-01 --until 2027-01-31 --csv > january.csv
    """
    if as_csv and as_json:
        raise typer.BadParameter("choose --csv or --json")
    filters: dict[str, Any] = {
        "search": " ".join([*(words or ()), search or ""]).strip(),
        "status": [each for text in status or () for each in text.lower().replace(",", " ").split()],
        "grant": grant and grant.strip().lower(),
        "since": _moment(since, "--since", whole_day=False),
        "until": _moment(until, "--until", whole_day=True),
    }
    if as_csv:
        return at_desk(home, False, lambda desk, _: _write_csv(desk, filters, limit), spinner=False)
    most = limit or _USUAL_LIMIT
    runs = at_desk(home, as_json, lambda desk, _: desk.history(limit=most + 1, **filters))
    if as_json:
        emit([each.to_dict() for each in runs[:most]])
    elif runs:
        columns = {"Part of": [r.part_of or "" for r in runs], "Memo": [r.memo or "" for r in runs]}
        more = {name: cells for name, cells in columns.items() if any(cells[:most])}
        rows = [
            (local_time(r.dated_at), r.status, r.key, r.summary, *(cells[at] for cells in more.values()))
            for at, r in enumerate(runs[:most])
        ]
        table(("When", "Status", "Key", "Request", *more), rows)
    else:
        say("Nothing matches." if any(filters.values()) else "Nothing yet.")
    if len(runs) > most:
        note(f"These are the newest {most}. See more with --limit, or all with --csv.")
    return None


async def _write_csv(desk: "AnyDesk", filters: dict[str, Any], limit: int | None) -> None:
    from remit.actions.export import csv_lines

    sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
    written = count()
    async for line in csv_lines(desk.export(**filters)):
        sys.stdout.write(line)
        if next(written) == limit:
            break


def _moment(text: str | None, option: str, *, whole_day: bool) -> datetime | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text := text.strip())
        is_date = len(text) <= len(date.min.isoformat())
        return (moment + timedelta(days=whole_day and is_date)).astimezone()
    except (ValueError, OverflowError):
        raise typer.BadParameter("write it like 2027-01-31, or 2027-01-31T09:30", param_hint=option) from None
