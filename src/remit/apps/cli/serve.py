"""Commands that keep running: demo, dev, serve, console, mcp and chat."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from remit.apps.cli.common import (
    DEFAULT_HOME,
    AsJson,
    Home,
    config_path,
    emit,
    load_config,
    mistakes,
    note,
    remote,
    run,
    say,
)

if TYPE_CHECKING:
    from remit.actions import Desk
    from remit.actions.remote import AnyDesk
    from remit.devnet import Playground

USUAL_PORT = 8720

Port = Annotated[int, typer.Option(min=0, max=65535, help="On loopback. 0 is any free one.")]


def demo(home: Home = DEFAULT_HOME, as_json: AsJson = False) -> None:
    """Watch the whole path on embedded chains. It needs no key, model or network, and leaves no file.

    \b
    remit demo
    remit demo --json
    """
    tell = note if as_json else say
    tell("Starting a hub, two EVM chains, a Solana chain and their agents, all in this process...")
    from remit.apps.demo import play

    result = run(play(tell), as_json)
    if as_json:
        emit(result)
    else:
        say("\nNext: `remit dev` leaves this running, with a console, for swaps and agents of your own.")


def dev(port: Port = 0, home: Home = DEFAULT_HOME, as_json: AsJson = False) -> None:
    """Leave a devnet running, with a funded wallet. It has a hub, three chains, agents and the console.

    \b
    remit dev
    remit dev --home /tmp/playground --json
    """
    note("Starting a hub, two EVM chains, a Solana chain and their agents...")
    from remit.apps.console import open_console
    from remit.apps.dev import console_thief, keeping_time, playground_in

    async def work() -> None:
        with playground_in(home.expanduser(), note) as playground:
            async with (
                playground.desk() as desk,
                console_thief(playground, desk),
                keeping_time(playground, desk),
                open_console(desk, port=port) as link,
            ):
                if as_json:
                    emit(playground.describe() | {"console": link, "config": str(playground.config_path)})
                else:
                    _welcome(playground, link, home)
                await _until_stopped()

    with suppress(KeyboardInterrupt):
        run(work(), as_json)


def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Beyond loopback, it needs TLS or --proxy.")
    ] = "127.0.0.1",
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help=f"0 is any free one. [default: {USUAL_PORT}, if it is free]"),
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A certificate chain, as PEM.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    proxy: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The public name of a proxy in front that provides TLS."),
    ] = None,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Hold the keys, and serve the HTTP API, the console and MCP on one port. Agents reach it by a grant.

    It carries pending and approved payments on, and sends notifications.

    \b
    remit serve
    remit serve --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem
    """
    from remit.apps.service import Address, open_service

    async def work(desk: "Desk") -> None:
        async with desk, open_service(desk, address) as service:
            if as_json:
                emit(service._asdict())
            else:
                say(f"REMIT_URL={service.url}\nYour console: {service.console}")
                say("Whoever has that link can spend from the wallet. Give agents `remit grant add` instead.")
            await _until_stopped()

    with mistakes(as_json):
        port = _usual_port(host) if port is None else port
        address = Address(host=host, port=port, tls_cert=tls_cert, tls_key=tls_key, proxy=proxy)
    with suppress(KeyboardInterrupt):
        run(work(_unlocked_desk(home, as_json)), as_json)


def console(port: Port = 0, home: Home = DEFAULT_HOME, as_json: AsJson = False) -> None:
    """Serve the wallet's web page on loopback, and print its link.

    \b
    remit console
    remit console --port 8800
    """
    from remit.apps.console import open_console

    async def work(desk: "Desk") -> None:
        async with desk, open_console(desk, port=port) as link:
            if as_json:
                emit({"console": link})
            else:
                say(f"Open {link}\nWhoever has this link can spend from the wallet.")
            await _until_stopped()

    with suppress(KeyboardInterrupt):
        run(work(_unlocked_desk(home, as_json)), as_json)


def mcp(
    http: Annotated[
        bool, typer.Option("--http", help="Serve streamable HTTP on loopback, not standard I/O.")
    ] = False,
    port: Port = 0,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Offer the wallet to an MCP client, under the owner's policy, or by the grant in $REMIT_TOKEN.

    Over HTTP, clients send a bearer token: $REMIT_MCP_TOKEN, or else a new one, which is printed.

    \b
    remit mcp
    remit mcp --http --port 8900
    """
    import os
    import secrets

    from remit.actions import Desk
    from remit.protocol import ConfigError, RemitError

    own = os.environ.get("REMIT_MCP_TOKEN")
    token = own or secrets.token_urlsafe(24)

    async def authenticate(offered: str) -> None:
        if not secrets.compare_digest(offered.encode(), token.encode()):
            raise RemitError("the token is missing or wrong", code="unauthorized")

    async def work(desk: "AnyDesk") -> None:
        try:
            from remit.apps.mcp import mcp_server, over_http
        except ImportError as error:
            raise ConfigError("`remit mcp` needs Remit's `mcp` extra") from error
        async with desk, desk.settling():
            if not http:
                return await mcp_server(desk).run_stdio_async()
            from remit.apps.service import server

            async with (
                over_http(lambda _: desk) as app,
                server.serve(app, server.Address(port=port), authenticate) as url,
            ):
                facts = {"url": f"{url}/mcp"} | ({} if own else {"token": token})
                if as_json:
                    emit(facts)
                else:
                    say("\n".join(f"{name}: {value}" for name, value in facts.items()))
                return await _until_stopped()

    with mistakes(as_json):
        desk = Desk.connect(*service) if (service := remote()) else _unlocked_desk(home, as_json)
    with suppress(KeyboardInterrupt):
        run(work(desk), as_json)


def chat(
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="In place of remit.toml's model.name.")
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Of an OpenAI-compatible server.")
    ] = None,
    conversation: Annotated[
        str, typer.Option(metavar="NAME", help="Which stored conversation to go on with.")
    ] = "terminal",
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Talk to an assistant that can swap, send and ask. You see each preview before it is signed.

    The API key comes from $OPENAI_API_KEY or $ANTHROPIC_API_KEY.

    \b
    remit chat --model gpt-5-mini
    remit chat --model qwen3 --base-url http://127.0.0.1:11434/v1
    """
    from remit.actions.models import open_model
    from remit.apps.assistant import converse

    async def work() -> None:
        config = load_config(home)
        async with open_model(config, model, base_url) as llm:
            turns = await converse(home, config.store_for("chat"), llm, conversation, quiet=as_json)
        if as_json:
            emit({"turns": turns})

    run(work(), as_json)


def _usual_port(host: str) -> int:
    import socket

    try:
        socket.create_server(
            (host, USUAL_PORT), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ).close()
    except OSError:
        note(
            f"Port {USUAL_PORT} is not free, so another is used. Pass --port to keep the URL the same.",
            "yellow",
        )
        return 0
    return USUAL_PORT


def _welcome(playground: "Playground", link: str, home: Path) -> None:
    facts = playground.describe()
    say(f"\n  Console  {link}\n  Hub      {playground.hub_url}\n  Settings {playground.config_path}")
    for name in ("evm", "rollup", "solana"):
        chain = facts[name]
        say(f"  {name:<9}{chain['rpc']}  wallet {chain['wallet']}  tokens {', '.join(chain['tokens'])}")
    say(f"  Shop     {playground.shop.url}  for remit pay URL --max 0.05")
    where = "" if home == DEFAULT_HOME else f" --home {shlex.quote(str(home))}"
    say(f"\nIn another terminal, try: remit swap 50 USDC WETH{where}")


async def _until_stopped() -> None:
    import asyncio

    note("Ctrl-C stops it.")
    await asyncio.Event().wait()


def _unlocked_desk(home: Path, as_json: bool) -> "Desk":
    """A server cannot ask for the password later, so it is asked for and tried now."""
    from remit.actions import Desk
    from remit.apps.cli.passwords import keystore_password
    from remit.wallet.config import unlock_keys

    with mistakes(as_json):
        return Desk.from_config(config_path(home), password=unlock_keys(load_config(home), keystore_password))
