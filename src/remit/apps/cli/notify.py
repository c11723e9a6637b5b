"""The command that sends a test notice."""

from typing import Annotated

import typer

from remit.apps.cli.common import DEFAULT_HOME, AsJson, Exit, Home, emit, load_config, run, say


def notify(
    name: Annotated[str | None, typer.Argument(help="One channel. By default, all of them.")] = None,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Send a test notice to the channels in remit.toml.

    \b
    remit notify
    remit notify phone
    """
    import asyncio

    from remit.protocol import ConfigError
    from remit.protocol.formats import printable
    from remit.wallet.notices.courier import send_test

    async def work() -> dict[str, str | None]:
        channels = {each: its for each, its in load_config(home).notify.items() if name in (None, each)}
        if not channels:
            raise ConfigError(f"remit.toml has no [notify.{printable(name or 'NAME', 60)}] table")
        return dict(zip(channels, await asyncio.gather(*map(send_test, channels.values())), strict=True))

    problems = run(work(), as_json)
    if as_json:
        emit([{"name": each, "ok": not problem, "problem": problem} for each, problem in problems.items()])
    for each, problem in () if as_json else problems.items():
        line = f"FAIL {each}: {problem}" if problem else f"sent {each}"
        say(printable(line), "red" if problem else "green")
    raise typer.Exit(Exit.FAILED if any(problems.values()) else Exit.DONE)
