"""`remit agent`: run a ready-made agent, or your own."""

from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from remit.apps.cli import earnings
from remit.apps.cli.common import (
    DEFAULT_HOME,
    AsJson,
    Home,
    config_path,
    emit,
    load_config,
    mistakes,
    note,
    run,
)

if TYPE_CHECKING:
    from remit.sdk import Agent
    from remit.wallet.config import Config

KINDS = (
    "uniswap",
    "transfer",
    "market-maker",
    "jupiter",
    "across",
    "balances",
    "text",
    "planner",
    "model-planner",
    "a2a",
)


def agent(
    kind: Annotated[str, typer.Argument(help=f"{', '.join(KINDS)}, or FILE.py[:VARIABLE].")],
    url: Annotated[str | None, typer.Argument(help="a2a: where the A2A agent's card is.")] = None,
    chain: Annotated[
        str | None, typer.Option(metavar="NAME", help="Needed only where several chains fit.")
    ] = None,
    router: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="uniswap: which of the chain's routers; across: which bridge."),
    ] = None,
    price: Annotated[
        list[str] | None,
        typer.Option(metavar="SYMBOL=PRICE", help="market-maker: once for each token, in one unit."),
    ] = None,
    key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="market-maker: the Solana key that holds its stock.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Each name has an identity of its own.")
    ] = None,
    fee: Annotated[
        str | None,
        typer.Option(
            "--fee",
            metavar="FEE",
            help="What a ready-made agent asks for a job; else 0, or 0.001 for model-planner.",
        ),
    ] = None,
    capability: Annotated[
        str | None, typer.Option(metavar="NAME", help="a2a: what it offers, in place of TEXT.")
    ] = None,
    job_time: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="a2a: how long its quotes say that a job takes.")
    ] = None,
    pay_to: earnings.PayTo = None,
    dev_pay_to: earnings.DevPayTo = None,
    gas_key: earnings.GasKey = None,
    facilitator: earnings.Facilitator = None,
    max_unpaid: earnings.MaxUnpaid = None,
    hub: Annotated[
        str | None, typer.Option(envvar="REMIT_HUB", metavar="URL", help="In place of remit.toml's.")
    ] = None,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Run an agent until it is stopped. Ready-made ones read their chains from remit.toml.

    \b
    remit agent my_agent.py
    remit agent a2a https://agent.example.com --fee 0.05
    remit agent uniswap --chain base --router uniswap-v3 --fee 0.1 --pay-to 0x... --gas-key gas.json
    remit agent market-maker --key-file stock.json --price USDC=1 --price SOL=150
    """
    import asyncio

    from remit.protocol import ConfigError
    from remit.wallet.config import Config
    from remit.wallet.keyfiles import identity_at

    async def work(own: "Agent | None") -> None:
        # These read no chain, so with --hub they need no remit.toml.
        is_standalone = hub and (own or kind in ("a2a", "planner")) and not config_path(home).exists()
        config = Config.blank(config_path(home)) if is_standalone else load_config(home)
        async with AsyncExitStack() as stack:
            if made := own:
                path = config.agent_identity_path(called := made.name if name is None else name)
                made.install(called, identity=lambda: identity_at(path), store=config.store_for(path.stem))
            elif url:
                made = await _a2a(config, url, name, fee or "0", capability or "TEXT", job_time)
            else:
                made = await _ready_made(stack, config, kind, chain, router, price or [], key_file, name, fee)
            terms = {"pay_to": pay_to, "dev_pay_to": dev_pay_to, "max_unpaid": max_unpaid}
            earnings.arrange_pay(made, config, gas_key, facilitator, **terms)
            note("Connecting to the hub...")
            await stack.enter_async_context(made.connected(_hub_url(hub or config.hub)))
            if as_json:
                emit({"name": made.name, "id": made.public_key})
            note(f"{made.name} is connected as {made.public_key}. Ctrl-C stops it.")
            await asyncio.Event().wait()

    with mistakes(as_json):
        if (kind == "a2a") != bool(url):
            raise ConfigError("`remit agent a2a` takes the A2A agent's URL, and no other kind takes one")
        own = None if kind in KINDS else _from_file(kind)
        if kind != "a2a":
            _refuse("is only for `remit agent a2a`", capability=capability, job_time=job_time)
        if own or kind == "a2a":
            _refuse(f"is not for {kind}", chain=chain, router=router, price=price or None, key_file=key_file)
        if own:
            _refuse("is for ready-made agents; a file's own quote handler names its fee", fee=fee)
    with suppress(KeyboardInterrupt):
        run(work(own), as_json)


def _refuse(why: str, **options: object) -> None:
    from remit.protocol import ConfigError

    for option, value in options.items():
        if value is not None:
            raise ConfigError(f"--{option.replace('_', '-')} {why}")


def _options(config: "Config", name: str, fee: str) -> dict[str, Any]:
    """What every ready-made agent takes. Its name decides its identity and its store."""
    from remit.protocol import parse_amount
    from remit.wallet.keyfiles import identity_at

    parse_amount(fee, 18)  # Refuse a bad fee now, not at the first quote.
    path = config.agent_identity_path(name)
    return {
        "name": name,
        "agent_fee": fee.strip(),
        "identity": identity_at(path),
        "store": config.store_for(path.stem),
    }


async def _a2a(
    config: "Config", url: str, name: str | None, fee: str, capability: str, job_s: float | None
) -> "Agent":
    import os

    os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")
    from remit.agents.a2a import a2a_agent, check_card
    from remit.support.text import digest

    token = os.environ.get("A2A_TOKEN", "").strip() or None
    await check_card(url, token=token)
    # A name is public, and a URL may hold a secret.
    options = _options(config, name or f"a2a-{digest(url.strip().rstrip('/'))[:8]}", fee)
    return a2a_agent(url, capability=capability, job_s=job_s, token=token, **options)


def _hub_url(setting: str) -> str:
    """Nobody can join an embedded hub, so the agent goes where `remit hub` listens unless told otherwise."""
    from remit.wallet import config

    if setting.strip().casefold() != config.EMBEDDED:
        return setting
    note(
        "This wallet's hub is embedded: it runs the ready-made agents itself, and admits no other. To use "
        f'this one, start `remit hub`, and set hub = "{config.DEFAULT_HUB}" in remit.toml.',
        "yellow",
    )
    return config.DEFAULT_HUB


def _from_file(target: str) -> "Agent":
    import runpy
    import sys

    from remit.protocol import ConfigError
    from remit.sdk import Agent

    stem, suffix, variable = target.rpartition(".py")
    if not suffix or not (path := Path(stem + suffix)).is_file():
        raise ConfigError(f"{target} is neither a Python file nor one of {', '.join(KINDS)}")
    sys.path.insert(0, str(path.parent))
    found = runpy.run_path(str(path)).get(variable := variable.removeprefix(":") or "agent")
    if not isinstance(found, Agent):
        raise ConfigError(f"{path} has no Agent in a variable called {variable}")
    return found


async def _ready_made(
    stack: AsyncExitStack,
    config: "Config",
    kind: str,
    chain: str | None,
    router: str | None,
    prices: list[str],
    key_file: Path | None,
    name: str | None,
    fee: str | None,
) -> "Agent":
    import os

    from remit.actions.models import open_model
    from remit.agents import (
        balances,
        evm_transfer,
        jupiter,
        market_maker,
        planners,
        solana_transfer,
        text,
        uniswap,
    )
    from remit.agents.planners.model import MODEL_FEE
    from remit.chains.evm import EvmChain
    from remit.chains.solana import SolanaChain, SolanaKey
    from remit.protocol import ConfigError

    def options(*default_name: str) -> dict[str, Any]:
        usual_fee = MODEL_FEE if kind == "model-planner" else "0"
        return _options(config, name or "-".join(default_name), fee or usual_fee)

    if kind == "text":
        return text.text_agent(await stack.enter_async_context(open_model(config)), **options(kind))
    if kind == "planner":
        return planners.rule_planner(**options(kind))
    if kind == "model-planner":
        return planners.model_planner(await stack.enter_async_context(open_model(config)), **options(kind))
    chains = {each.name: each for each in config.open_chains()}
    if kind == "balances":
        return balances.balance_agent(list(chains.values()), **options(kind))
    if kind == "across":
        from remit.actions.embedded import across_credentials, priced_bridges
        from remit.agents.across import across_agent

        if not (priced := priced_bridges([*chains.values()])):
            raise ConfigError("no two chains in remit.toml list one bridge with an `api`")
        bridge = _choose("--router", router, priced)
        return across_agent([*chains.values()], bridge, **across_credentials(), **options(bridge))
    family = {"uniswap": EvmChain, "transfer": object}.get(kind, SolanaChain)
    fitting = [each for each in chains if isinstance(chains[each], family)]
    default = [each for each in fitting if each.casefold() == (config.default_chain or "").casefold()]
    on = chains[_choose("--chain", chain, fitting if chain else default or fitting)]
    if isinstance(on, EvmChain):
        if kind == "transfer":
            return evm_transfer.evm_transfer_agent(on, **options(on.name, kind))
        router = _choose("--router", router, list(on.routers))
        return uniswap.uniswap_agent(on, router, **options(on.name, router))
    assert isinstance(on, SolanaChain)
    if kind == "transfer":
        return solana_transfer.solana_transfer_agent(on, **options(on.name, kind))
    if kind == "jupiter":
        return jupiter.jupiter_agent(on, api_key=os.environ.get("JUPITER_API_KEY"), **options(on.name, kind))
    if key_file is None or len(prices) < 2:
        raise ConfigError("a market maker needs --key-file, and --price for at least two tokens")
    table = {on.token(symbol).symbol: value for symbol, _, value in (each.partition("=") for each in prices)}
    return market_maker.market_maker_agent(on, SolanaKey.load(key_file), table, **options(on.name, kind))


def _choose(option: str, given: str | None, fitting: list[str]) -> str:
    from remit.protocol import ConfigError

    chosen = [each for each in fitting if given is None or each.casefold() == given.casefold()]
    if len(chosen) != 1:
        raise ConfigError(
            f"{option} should be one of those that fit: {', '.join(fitting) or 'remit.toml has none'}"
        )
    return chosen[0]
