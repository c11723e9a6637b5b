"""Commands for what waits for a person, and for stepping in."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from remit.apps.cli.common import DEFAULT_HOME, AsJson, Exit, Home, emit, note, person, run, say
from remit.apps.cli.trade import Wait

if TYPE_CHECKING:
    from remit.actions import Run
    from remit.actions.remote import AnyDesk
    from remit.apps.cli.terminal import Terminal
    from remit.journal import Entry, Journal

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


def status(
    key: Annotated[str, typer.Argument(help="The request's key, as `remit history` lists it.")],
    speed_up: Annotated[
        bool, typer.Option("--speed-up", help="Offer a higher fee for a transaction that hangs.")
    ] = False,
    cancel: Annotated[
        bool, typer.Option("--cancel", help="Stop it, or try to if it is signed already.")
    ] = False,
    wait_s: Wait = None,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Show a request's timeline. One that is signed or approved is followed to its end.

    A plan or a batch is shown with its steps or rows.

    \b
    remit status invoice-12
    remit status invoice-12 --speed-up
    """
    if speed_up and cancel:
        raise typer.BadParameter("choose --speed-up or --cancel")

    async def work(desk: "AnyDesk", terminal: "Terminal") -> "Run":
        if speed_up or cancel:
            await _note_if_over(desk, terminal, key)
            await (desk.cancel(key, by=person()) if cancel else desk.speed_up(key))
        if known := await desk.get(key):
            terminal.recount(known)
        return await desk.resume(key, wait_s=wait_s, on_update=terminal.follow)

    raise typer.Exit(_show(home, as_json, work, every_part=True))


def pending(store: AppStore = None, home: Home = DEFAULT_HOME, as_json: AsJson = False) -> None:
    """List what waits for a person, and payments that have not settled.

    \b
    remit pending
    remit pending --store chat.db
    """
    from remit.apps.cli.terminal import about, preview
    from remit.protocol.formats import printable

    if store is not None:
        return _show_entries(_at_journal(store, as_json, lambda journal: journal.pending()), as_json)

    async def work(desk: "AnyDesk", _: object) -> tuple[list["Run"], str | None]:
        return await desk.pending(), desk.grant

    runs, grant = at_desk(home, as_json, work)
    runs.sort(key=lambda each: each.request_id is None)
    if as_json:
        return emit([_inbox_entry(each) for each in runs])
    for each in runs:
        if each.receipt or not (each.verdict and each.request_id):
            say(f"{each.key}  {each.status}  {printable(each.summary)}", "yellow")
            say(f"    {printable(each.outcome, 5000)} Follow it with `remit status`.")
            continue
        say(
            f"{each.request_id}  {each.status}  until {local_time(each.expires_at or 0)}  key {each.key}",
            "yellow",
        )
        say(preview(each.verdict))
        for reason in each.verdict.reasons:
            say(f"    {'Asks because':<13}{printable(reason.message)}")
        if each.problem:
            say(f"    {'Not sent':<13}{printable(each.problem.message)}")
        if provenance := about(each):
            say(provenance)
    if not any(each.request_id for each in runs):
        return say("Nothing waits for a person.")
    return say("\nThe owner decides." if grant else "\nDecide with `remit approve ID` or `remit deny ID`.")


def _inbox_entry(each: "Run") -> dict[str, Any]:
    """A receipt or a request, with the `id` that the commands take for it."""
    about: dict[str, Any] = {"summary": each.summary, "requester": each.requester, "memo": each.memo}
    if each.receipt:
        return {"id": each.key} | each.receipt.to_dict() | about
    if each.progress:
        about |= {"kind": each.kind, "progress": each.progress.to_dict()}
    if each.progress and not each.request_id:
        return about | {"id": each.key, "key": each.key, "status": each.status, "outcome": each.outcome}
    return about | {
        "id": each.request_id,
        "key": each.key,
        "status": "waiting" if each.approved_by is None else "approved",
        "verdict": each.verdict and each.verdict.to_dict(),
        "createdAt": each.created_at,
        "expiresAt": each.expires_at,
        "decidedBy": each.approved_by,
    }


def approve(
    id: Id,
    store: AppStore = None,
    by: By = None,
    wait_s: Wait = None,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Approve what waits. The wallet signs at once; an app runs its action when it carries on.

    \b
    remit approve 3f9c1a7e42
    """
    if store is not None:
        return _show_entry(
            _at_journal(store, as_json, lambda journal: journal.approve(id, by=by or person())), as_json
        )

    async def work(desk: "AnyDesk", terminal: "Terminal") -> "Run":
        for each in await desk.pending():
            if each.request_id == id.strip() and each.progress and each.verdict:
                terminal.show_preview(each.verdict)
        return await desk.approve(id, by=by or person(), wait_s=wait_s, on_update=terminal.follow)

    raise typer.Exit(_show(home, as_json, work))


def deny(
    id: Id, store: AppStore = None, by: By = None, home: Home = DEFAULT_HOME, as_json: AsJson = False
) -> None:
    """Refuse what waits, or withdraw an approval that has not been carried out.

    \b
    remit deny 3f9c1a7e42
    """
    if store is not None:
        return _show_entry(
            _at_journal(store, as_json, lambda journal: journal.deny(id, by=by or person())), as_json
        )
    _show(home, as_json, lambda desk, _: desk.deny(id, by=by or person()))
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

    This is the last resort. For a payment, it is refused while a node can still tell.

    \b
    remit resolve ID --store chat.db --happened --result "Refund re_123"
    remit resolve invoice-12 --did-not-happen
    """
    if store is not None:
        entry = _at_journal(
            store,
            as_json,
            lambda journal: journal.resolve(id, happened=happened, result=result, by=by or person()),
        )
        return _show_entry(entry, as_json)

    async def work(desk: "AnyDesk", terminal: "Terminal") -> "Run":
        await _note_if_over(desk, terminal, id)
        await desk.resolve(id, happened=happened, by=by or person())
        return await desk.resume(id, wait_s=0)

    _show(home, as_json, work)
    return None


async def _note_if_over(desk: "AnyDesk", terminal: "Terminal", key: str) -> None:
    if (known := await desk.get(key)) and known.status in ("confirmed", "reverted", "refund_due"):
        terminal.rest()
        note("It is too late for that, and nothing is changed.", "yellow")


def at_desk(
    home: Path, as_json: bool, work: Callable[["AnyDesk", "Terminal"], Awaitable[T]], *, spinner: bool = True
) -> T:
    from remit.apps.cli.terminal import Terminal

    async def opened() -> T:
        terminal = Terminal()
        with terminal.waiting("Working") if spinner else nullcontext():
            async with terminal.desk(home) as desk, terminal.interruptible(desk):
                return await work(desk, terminal)

    return run(opened(), as_json)


def _show(
    home: Path,
    as_json: bool,
    work: Callable[["AnyDesk", "Terminal"], Awaitable["Run"]],
    *,
    every_part: bool = False,
) -> Exit:
    from remit.apps.cli.terminal import Terminal

    return Terminal().show(at_desk(home, as_json, work), as_json, every_part=every_part)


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
        say(f"{entry.id}  {entry.status}  {local_time(entry.created_at)}", "yellow")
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


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M:%S")
