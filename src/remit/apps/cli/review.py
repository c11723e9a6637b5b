"""Commands for what has happened, and for what waits for a person."""

import csv
import sys
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from remit.apps.cli.common import DEFAULT_HOME, AsJson, Exit, Home, emit, run, say, table
from remit.apps.cli.trade import Wait

if TYPE_CHECKING:
    from remit.actions import Desk, Run
    from remit.apps.cli.terminal import Terminal
    from remit.journal import Entry, Journal
    from remit.wallet import Receipt, Request

T = TypeVar("T")

Id = Annotated[str, typer.Argument(help="As `remit pending` lists it.")]
AppStore = Annotated[
    str | None,
    typer.Option(
        "--store",
        metavar="STORE",
        help="Act on an app's commit actions, not on the wallet: its Swarm's or Journal's store.",
    ),
]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. [default: your login name]")]


def history(
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many, newest first.")] = 50,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """List past requests and how they ended.

    \b
    remit history
    remit history --limit 10000 --csv > history.csv
    """
    if as_csv and as_json:
        raise typer.BadParameter("choose --csv or --json")
    runs = _at_desk(home, as_json, lambda desk, _: desk.history(limit=limit))
    if as_json:
        emit([each.to_dict() for each in runs])
    elif as_csv:
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
        writer = csv.DictWriter(sys.stdout, _COLUMNS)
        writer.writeheader()
        writer.writerows({name: _inert(cell) for name, cell in _row(each).items()} for each in runs)
    elif runs:
        table(
            ("When", "Status", "Key", "Request"),
            [(_when(r.created_at), r.status, r.key, r.summary) for r in runs],
        )
    else:
        say("Nothing yet.")


def status(
    key: Annotated[str, typer.Argument(help="The request's key, as `remit history` lists it.")],
    speed_up: Annotated[
        bool, typer.Option("--speed-up", help="Offer a higher fee for a transaction that hangs.")
    ] = False,
    cancel: Annotated[
        bool, typer.Option("--cancel", help="Try to keep a pending transaction from landing.")
    ] = False,
    wait_s: Wait = 600,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Show a request's timeline. One that is signed or approved is followed to its end.

    \b
    remit status invoice-12
    remit status invoice-12 --speed-up
    """
    if speed_up and cancel:
        raise typer.BadParameter("choose --speed-up or --cancel")

    async def work(desk: "Desk", terminal: "Terminal") -> "Run":
        if (speed_up or cancel) and (receipt := await desk.wallet.receipt(key)):
            await (desk.wallet.cancel if cancel else desk.wallet.speed_up)(receipt)
        if known := await desk.get(key):
            terminal.recount(known)
        return await desk.resume(key, wait_s=wait_s, on_update=terminal.follow)

    raise typer.Exit(_show(home, as_json, work))


def pending(store: AppStore = None, home: Home = DEFAULT_HOME, as_json: AsJson = False) -> None:
    """List what waits for a person, and commits that have not settled.

    \b
    remit pending
    remit pending --store chat.db
    """
    from remit.apps.cli.terminal import preview
    from remit.protocol.formats import printable

    if store is not None:
        return _show_entries(_at_journal(store, as_json, lambda journal: journal.pending()), as_json)

    async def work(desk: "Desk", _: object) -> tuple[list["Request"], list["Receipt"]]:
        return await desk.wallet.pending(), await desk.wallet.unsettled()

    requests, unsettled = _at_desk(home, as_json, work)
    if as_json:
        return emit([*(r.to_dict() for r in requests), *({"id": r.key} | r.to_dict() for r in unsettled)])
    for request in requests:
        say(f"{request.id}  {request.status}  {_when(request.created_at)}  key {request.key}", "yellow")
        say(preview(request.verdict))
        for reason in request.verdict.reasons:
            say(f"    {'Asks because':<13}{printable(reason.message)}")
    for receipt in unsettled:
        order = receipt.order
        say(f"{receipt.key}  pending  {order.kind} of {order.token_in.show(order.amount)}", "yellow")
        say(f"    {printable(receipt.detail) or 'signed'}; follow it with `remit status`")
    return say(
        "\nDecide with `remit approve ID` or `remit deny ID`." if requests else "Nothing waits for a person."
    )


def approve(
    id: Id,
    store: AppStore = None,
    by: By = None,
    wait_s: Wait = 600,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Approve what waits. The wallet signs at once; an app runs its action when it next resumes.

    \b
    remit approve 3f9c1a7e42
    """
    if store is not None:
        return _show_entry(
            _at_journal(store, as_json, lambda journal: journal.approve(id, by=_who(by))), as_json
        )
    raise typer.Exit(
        _show(
            home,
            as_json,
            lambda desk, terminal: desk.approve(id, by=_who(by), wait_s=wait_s, on_update=terminal.follow),
        )
    )


def deny(
    id: Id, store: AppStore = None, by: By = None, home: Home = DEFAULT_HOME, as_json: AsJson = False
) -> None:
    """Refuse what waits.

    \b
    remit deny 3f9c1a7e42
    """
    if store is not None:
        return _show_entry(
            _at_journal(store, as_json, lambda journal: journal.deny(id, by=_who(by))), as_json
        )
    _show(home, as_json, lambda desk, _: desk.deny(id, by=_who(by)))
    return None


def resolve(
    id: Id,
    happened: Annotated[bool, typer.Option("--happened/--did-not-happen", help="What you found.")],
    result: Annotated[
        str | None, typer.Option(metavar="TEXT", help="With --store: what the action would have returned.")
    ] = None,
    store: AppStore = None,
    by: By = None,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Settle an outcome that Remit cannot know. Look it up yourself first.

    \b
    remit resolve ID --store chat.db --happened --result "Refund re_123"
    remit resolve invoice-12 --did-not-happen
    """
    if store is not None:
        entry = _at_journal(
            store, as_json, lambda journal: journal.resolve(id, happened=happened, result=result, by=_who(by))
        )
        return _show_entry(entry, as_json)

    async def work(desk: "Desk", _: object) -> "Run":
        return await desk.resume((await desk.wallet.resolve(id, happened=happened, by=_who(by))).key)

    _show(home, as_json, work)
    return None


def _at_desk(home: Path, as_json: bool, work: Callable[["Desk", "Terminal"], Awaitable[T]]) -> T:
    from remit.apps.cli.terminal import Terminal

    async def opened() -> T:
        terminal = Terminal()
        with terminal.waiting("Working"):
            async with terminal.desk(home) as desk:
                return await work(desk, terminal)

    return run(opened(), as_json)


def _show(home: Path, as_json: bool, work: Callable[["Desk", "Terminal"], Awaitable["Run"]]) -> Exit:
    from remit.apps.cli.terminal import Terminal

    return Terminal().show(_at_desk(home, as_json, work), as_json)


def _at_journal(store: str, as_json: bool, work: Callable[["Journal"], Awaitable[T]]) -> T:
    from remit.journal import Journal
    from remit.protocol import ConfigError

    async def opened() -> T:
        if "://" not in store and not Path(store).expanduser().is_file():
            raise ConfigError(f"there is no store at {store}")
        async with Journal(store) as journal:
            return await work(journal)

    return run(opened(), as_json)


def _show_entries(entries: list["Entry"], as_json: bool) -> None:
    import json

    from remit.protocol.formats import printable

    if as_json:
        return emit([entry.to_dict() for entry in entries])
    for entry in entries:
        say(f"{entry.id}  {entry.status}  {_when(entry.created_at)}", "yellow")
        call = f"{entry.action} {json.dumps(entry.params, ensure_ascii=False)}"
        for label, text in (
            ("Action", call),
            ("Client", entry.client_id),
            ("Summary", entry.summary),
            ("Error", entry.error),
        ):
            if text:
                say(f"    {label:<9}{printable(text, len(text))}")
    return None if entries else say("Nothing waits for a person.")


def _show_entry(entry: "Entry", as_json: bool) -> None:
    return emit(entry.to_dict()) if as_json else _show_entries([entry], False)


def _who(by: str | None) -> str:
    from remit.apps.cli.terminal import person

    return by or person()


def _when(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M:%S")


_COLUMNS = (
    "time", "key", "kind", "status", "request", "chain", "amount", "token", "received", "received_token",
    "recipient", "network_fee", "agent", "transactions", "outcome",
)  # fmt: skip


def _row(each: "Run") -> dict[str, str]:
    from remit.protocol import format_amount

    when = datetime.fromtimestamp(each.created_at, UTC).isoformat(timespec="seconds")
    row = {"time": when, "key": each.key, "kind": each.kind, "status": each.status, "request": each.summary}
    row |= {"outcome": each.answer or each.outcome}
    if receipt := each.receipt:
        order = receipt.order
        row |= {
            "chain": receipt.chain,
            "amount": format_amount(order.amount, order.token_in.decimals),
            "token": order.token_in.symbol,
            "received": ""
            if receipt.received is None
            else format_amount(receipt.received, order.token_out.decimals),
            "received_token": order.token_out.symbol,
            "recipient": order.recipient,
            "network_fee": format_amount(receipt.fee, receipt.coin.decimals),
            "agent": receipt.agent_id,
            "transactions": " ".join(transaction.hash for transaction in receipt.transactions),
        }
    return row


def _inert(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and agents write some of these."""
    from remit.protocol.formats import printable

    cell = printable(cell, len(cell))
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
