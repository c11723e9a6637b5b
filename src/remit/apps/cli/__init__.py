"""The `remit` command."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from remit.actions.requests import REQUESTS
from remit.apps.cli import (
    agent,
    earnings,
    grants,
    history,
    hub,
    keys,
    notify,
    payouts,
    plans,
    review,
    serve,
    setup,
    trade,
)

app = typer.Typer(
    name="remit",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"remit {version('remit')}")
        raise typer.Exit


@app.callback()
def _remit(
    context: typer.Context,
    home: Annotated[
        Path | None, typer.Option(metavar="DIR", help="As after a command. [default: ~/.remit]")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="As after a command: print one JSON value.")
    ] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Let AI agents act with money without being trusted with it.

    \b
    remit demo                 see the whole path, on embedded chains
    remit dev                  leave them running, and in another terminal:
    remit swap 50 USDC WETH
    remit do "swap 100 USDC for WETH and send half to bob"

    \b
    Exit codes: 0 done, 1 failed, 2 bad usage or input, 3 refused by the wallet, 4 still pending,
    5 a plan or a batch stopped after some of it was paid.
    """
    if home:
        os.environ["REMIT_HOME"] = str(home)
    if as_json:
        context.default_map = {context.invoked_subcommand or "": {"as_json": True}}


_FILE_FORMS = {"do": plans.FORM, "send": payouts.FORM}
_COMMANDS: tuple[Callable[..., None], ...] = (
    *(serve.demo, serve.dev),
    *(trade.command_for(request, _FILE_FORMS.get(name)) for name, request in REQUESTS.items()),
    *(trade.submit, trade.retry, trade.check, trade.balances),
    *(history.history, review.status, review.pending, review.approve, review.deny, review.resolve),
    *(grants.freeze, grants.unfreeze, grants.audit),
    *(serve.serve, serve.chat, serve.console, serve.mcp),
    *(setup.init, setup.doctor, notify.notify, keys.keys),
    *(agent.agent, earnings.earnings, hub.hub, hub.fees),
)
for command in _COMMANDS:
    app.command(command.__name__)(command)
app.add_typer(grants.grant, name="grant")


def main() -> None:
    # Most objects come from imports and last to the end, so looking for cycles among them is wasted.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Typer reads the signature of every command that it has, which would be a tenth of a short one.
    if named := [each for each in app.registered_commands if [each.name] == sys.argv[1:2]]:
        app.registered_commands, app.registered_groups = named, []
    app()
