"""The owner's commands: grant, freeze, unfreeze and audit. They need no running service."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from remit.apps.cli.common import (
    DEFAULT_HOME,
    AsJson,
    Home,
    config_path,
    emit,
    note,
    person,
    remote,
    run,
    say,
    table,
)
from remit.apps.cli.review import By, local_time

if TYPE_CHECKING:
    from remit.wallet import Wallet
    from remit.wallet.control import Halt

T = TypeVar("T")
Name = Annotated[str, typer.Argument(help="The grant's name, like `claude`.")]

grant = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


@grant.callback()
def _grant(context: typer.Context) -> None:
    """Give an agent an allowance: a token with a budget of its own, inside your policy."""
    if (context.default_map or {}).get("as_json"):
        context.default_map = {context.invoked_subcommand or "": {"as_json": True}}


@grant.command()
def add(
    name: Name,
    per_day: Annotated[
        list[str],
        typer.Option(metavar="TOKEN=AMOUNT", help="Its budget for any 24 hours. Once for each token."),
    ],
    allow: Annotated[
        list[str] | None, typer.Option(metavar="KINDS", help="Like send,swap. [default: every built-in kind]")
    ] = None,
    to: Annotated[
        list[str] | None,
        typer.Option(metavar="RECIPIENT", help="If given, a payment to anyone else waits for you."),
    ] = None,
    network_fees: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COIN=AMOUNT", help="For network fees a day. [default: the chain's max_network_fee]"
        ),
    ] = None,
    max_waiting: Annotated[
        int, typer.Option(min=0, max=100, help="How many requests may wait for you.")
    ] = 10,
    expires: Annotated[str | None, typer.Option(metavar="TIME", help="Like 90m, 12h or 7d.")] = None,
    by: By = None,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Make a grant, and print its token once. An earlier grant of that name is replaced.

    \b
    remit grant add claude --per-day USDC=20 --allow send,swap --expires 7d
    """
    from remit.actions.typed import duration_s

    made, token = _as_owner(
        home,
        as_json,
        lambda wallet: wallet.control.add_grant(
            name,
            by=by or person(),
            per_day=_amounts(per_day, "--per-day"),
            allow=_words(allow),
            recipients=_words(to),
            network_fees=_amounts(network_fees or [], "--network-fees"),
            max_waiting=max_waiting,
            expires_in_s=None if expires is None else duration_s(expires, "--expires"),
        ),
    )
    if as_json:
        return emit({"name": made.name, "token": token})
    note(f"Give {made.name} this token, and the URL that `remit serve` prints. It is not shown again.")
    return say(f"REMIT_TOKEN={token}")


@grant.command("list")
def list_grants(home: Home = DEFAULT_HOME, as_json: AsJson = False) -> None:
    """List the grants, and what is left of their budgets today."""
    from remit.actions.overview import grant_overviews

    found = _as_owner(home, as_json, grant_overviews)
    if as_json:
        return emit(found)
    rows = [
        (
            *(each["name"], each["status"], ",".join(each["allow"])),
            ", ".join(
                f"{each['left'].get(name, '?')} of {most} {name}" for name, most in each["perDay"].items()
            ),
            local_time(each["expiresAt"]) if each["expiresAt"] else "never",
        )
        for each in found
    ]
    return (
        table(("Name", "Status", "Allows", "Left today", "Expires"), rows) if rows else say("No grants yet.")
    )


@grant.command()
def revoke(name: Name, by: By = None, home: Home = DEFAULT_HOME, as_json: AsJson = False) -> None:
    """End a grant, and stop whatever it has asked for that is not signed yet."""
    halt = _as_owner(home, as_json, lambda wallet: wallet.control.revoke(name, by=by or person()))
    _show_halt("Revoked.", halt, as_json)


def freeze(by: By = None, home: Home = DEFAULT_HOME, as_json: AsJson = False) -> None:
    """Stop all signing at once, in every process, until `remit unfreeze`. Cancelling still works."""
    halt = _as_owner(home, as_json, lambda wallet: wallet.control.freeze(by=by or person()))
    _show_halt("Frozen. No payment is signed until `remit unfreeze`.", halt, as_json)


def unfreeze(by: By = None, home: Home = DEFAULT_HOME, as_json: AsJson = False) -> None:
    """Allow signing again. Nothing that the freeze stopped comes back by itself."""
    _as_owner(home, as_json, lambda wallet: wallet.control.unfreeze(by=by or person()))
    return emit({"stopped": [], "live": []}) if as_json else say("The wallet signs again.")


def audit(
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many, newest first.")] = 50,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """List who decided what, and when: approvals, denials, changes to grants, freezes."""
    found = _as_owner(home, as_json, lambda wallet: wallet.control.decisions(limit=limit))
    if as_json:
        return emit([each.to_dict() for each in found])
    rows = [(local_time(each.at), each.by, each.action, each.subject, each.detail) for each in found]
    return table(("When", "Who", "Did", "To", "Detail"), rows) if rows else say("Nothing yet.")


def _as_owner(home: Path, as_json: bool, work: Callable[["Wallet"], Awaitable[T]]) -> T:
    from remit.protocol import RemitError
    from remit.wallet import Wallet

    async def opened() -> T:
        if remote():
            why = "only the owner may do this: in the console, or beside the wallet's home without REMIT_URL"
            raise RemitError(why, code="forbidden")
        async with Wallet.from_config(config_path(home)) as wallet:
            return await work(wallet)

    return run(opened(), as_json)


def _show_halt(headline: str, halt: "Halt", as_json: bool) -> None:
    from remit.actions.overview import halt_as_dict
    from remit.protocol.formats import printable

    if as_json:
        return emit(halt_as_dict(halt))
    say(headline)
    rows = [("stopped", each.key, each.summary) for each in halt.stopped]
    if rows := rows + [("may still land", each.key, each.summary) for each in halt.live]:
        table(("State", "Key", "Request"), rows)
    for each in (*halt.stopped, *halt.live):
        if each.progress and each.progress.has_moved_funds:
            say(printable(f"{each.key}: {each.progress.text}", 5000))
    if halt.live:
        say("Try to stop one with: remit status KEY --cancel")
    return None


def _words(given: list[str] | None) -> list[str] | None:
    return [word.strip() for text in given for word in text.split(",") if word.strip()] if given else None


def _amounts(given: list[str], option: str) -> dict[str, str]:
    """`USDC=20,ETH=0.01` is two. A comma that begins no name is left for the amount's own check to refuse."""
    import re

    from remit.protocol import ConfigError

    pairs = [part.partition("=") for text in given for part in re.split(r",(?=\s*[^\W\d][^,=]*=)", text)]
    if not all(equals for _, equals, _ in pairs) or len({name for name, _, _ in pairs}) < len(pairs):
        raise ConfigError(f"{option} is written like USDC=20, once for each token")
    return {name: amount for name, _, amount in pairs}
