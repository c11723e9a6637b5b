"""Commands that set a home folder up and look it over: init and doctor."""

from typing import Annotated

import typer

from remit.apps.cli.common import (
    DEFAULT_HOME,
    AsJson,
    Exit,
    Home,
    config_path,
    emit,
    mistakes,
    note,
    run,
    say,
)


def init(
    presets: Annotated[
        list[str],
        typer.Argument(
            metavar="CHAIN[=RPC_URL]...", help="ethereum, base, arbitrum, sepolia, solana, solana-devnet"
        ),
    ],
    hub: Annotated[
        str, typer.Option(metavar="URL", help="A hub with other agents than the ready-made ones.")
    ] = "embedded",
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Write a commented remit.toml for real chains.

    \b
    remit init base solana
    remit init sepolia=http://127.0.0.1:8545
    remit init base=https://first.example,https://spare.example
    """
    from remit.apps.dev import clear_dev_config, home_to_myself
    from remit.apps.template import starter_config
    from remit.wallet.keyfiles import write_secret

    path = config_path(home)
    with mistakes(as_json):
        nodes = _nodes(presets)
        text = starter_config(nodes, hub)
        with home_to_myself(path.parent):
            clear_dev_config(path, note)
            write_secret(path, text)  # An RPC URL often holds an API key.
    if as_json:
        return emit({"config": str(path), "chains": list(nodes)})
    fill = "" if all(nodes.values()) else "fill in each `rpc`, "
    return say(f"Wrote {path}\nNext: {fill}run `remit keys new` or `remit keys import`, then `remit doctor`.")


def doctor(home: Home = DEFAULT_HOME, as_json: AsJson = False) -> None:
    """Check the settings, keys, nodes and hub. Each problem says how to mend it.

    \b
    remit doctor
    """
    from remit.apps.cli.terminal import Terminal
    from remit.apps.doctor import examine
    from remit.protocol.formats import printable

    with Terminal().waiting("Checking"):
        findings = run(examine(config_path(home)), as_json)
    well = not any(findings.values())
    if as_json:
        emit(
            {
                "ok": well,
                "checks": [
                    {"name": name, "ok": not ills, "problems": ills} for name, ills in findings.items()
                ],
            }
        )
    for name, ills in () if as_json else findings.items():
        say(f"{'FAIL' if ills else 'ok':<5}{name}", "red" if ills else "green")
        for ill in ills:
            say(f"       {printable(ill, 1000)}")
    raise typer.Exit(Exit.DONE if well else Exit.FAILED)


def _nodes(presets: list[str]) -> dict[str, str | list[str]]:
    """Each chain's URL. It has several if it is named again, or if commas join them."""
    from remit.chains.config import NodeUrls
    from remit.protocol import ConfigError

    urls: dict[str, list[str]] = {}
    for name, _, given in (preset.partition("=") for preset in presets):
        if not name or "://" in name:
            raise ConfigError("join a chain and its node's URL with = and no spaces, like base=https://...")
        found = urls.setdefault(name.lower(), [])
        try:
            found += NodeUrls.read(given) if given.strip() else ()
        except ValueError as error:
            raise ConfigError(f"the node of {name}: {error}") from None
    return {name: found if len(found) > 1 else "".join(found) for name, found in urls.items()}
