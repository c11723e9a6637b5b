"""`remit earnings`, and the options by which `remit agent` is paid."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from remit.apps.cli.common import (
    DEFAULT_HOME,
    AsJson,
    Exit,
    Home,
    config_path,
    emit,
    load_config,
    note,
    run,
    say,
    table,
)

if TYPE_CHECKING:
    from remit.agents.collector import Collector
    from remit.chains.config import Chain
    from remit.sdk import Agent
    from remit.sdk.earnings import Earnings, Total
    from remit.wallet.config import Config

PayTo = Annotated[
    str | None,
    typer.Option("--pay-to", metavar="ADDRESS", help="Where its fee goes. Without it, none is paid."),
]
DevPayTo = Annotated[
    str | None, typer.Option("--dev-pay-to", metavar="ADDRESS", help="Where its quotes' devFee goes.")
]
MaxUnpaid = Annotated[
    int | None, typer.Option(metavar="JOBS", help="Turn away a client with so many jobs unpaid in a day.")
]
GasKey = Annotated[
    Path | None,
    typer.Option(
        envvar="REMIT_GAS_KEY", metavar="FILE", help="A keystore that pays the gas to collect fees."
    ),
]
Facilitator = Annotated[
    str | None,
    typer.Option(envvar="REMIT_FACILITATOR", metavar="URL", help="An x402 facilitator that collects fees."),
]

_SUMS = ("earned", "collected", "pending", "unpaid")
_COLLECT_FOR_S = 60


def earnings(
    collect: Annotated[bool, typer.Option("--collect", help="First collect what is pending.")] = False,
    gas_key: GasKey = None,
    facilitator: Facilitator = None,
    store: Annotated[
        str | None,
        typer.Option("--store", metavar="FILE", help="An agent's own store, in place of those in the home."),
    ] = None,
    home: Home = DEFAULT_HOME,
    as_json: AsJson = False,
) -> None:
    """Show what your agents have earned, collected and not been paid, from their own stores.

    \b
    remit earnings
    remit earnings --collect --gas-key gas.json
    """
    from contextlib import AsyncExitStack

    from remit.sdk.earnings import Earnings
    from remit.wallet.config import Config

    async def work() -> tuple[list[dict[str, Any]], int]:
        needs_settings = collect or config_path(home).exists()
        config = load_config(home) if needs_settings else Config.blank(config_path(home))
        async with AsyncExitStack() as stack:
            ledgers = [await stack.enter_async_context(Earnings(each)) for each in _stores(config, store)]
            waiting = await _collect(config, ledgers, gas_key, facilitator) if collect else 0
            chains = config.open_chains()
            return [_row(total, chains) for each in ledgers for total in await each.totals()], waiting

    rows, waiting = run(work(), as_json)
    if as_json:
        emit(rows)
    elif rows:
        table(
            ("Agent", "Payee", "Token", *map(str.capitalize, _SUMS)),
            ((r["name"], r["payee"], r["unit"] or "none", *(r[name] for name in _SUMS)) for r in rows),
        )
    else:
        say("Nothing has been earned. An agent is paid only if it has --pay-to.")
    if waiting:
        note(f"{waiting} fees are in no block yet. Run this again before they lapse.", "yellow")
        raise typer.Exit(Exit.PENDING)


def arrange_pay(
    agent: "Agent", config: "Config", gas_key: Path | None, facilitator: str | None, **terms: Any
) -> None:
    """Apply `remit agent`'s options. An agent that is given a payee takes only the home's own tokens."""
    collector, is_collected = None, bool(gas_key or facilitator)
    if agent.fee_terms.pay_to or agent.fee_terms.dev_pay_to or terms["pay_to"] or terms["dev_pay_to"]:
        knows_tokens = any(token.eip3009 for chain in config.open_chains() for token in chain.tokens)
        if is_collected or (knows_tokens and not agent.fee_terms.collector):
            collector = _collector(config, gas_key, facilitator)
        if not (is_collected or agent.fee_terms.collector):
            why = "Without --gas-key or --facilitator, each fee lapses unless `remit earnings --collect` runs"
            note(f"{why} within ten minutes of it.", "yellow")
    agent.charge(collector=collector, **terms)


def _stores(config: "Config", given: str | None) -> list[str]:
    from remit.protocol import ConfigError

    if given is None:
        folder = config.path_to(config.data)
        return [config.database] if config.database else [*map(str, sorted(folder.glob("agent-*.db")))]
    if "://" not in given and not Path(given := str(Path(given).expanduser())).is_file():
        raise ConfigError(f"there is no store at {given}")
    return [given]


def _collector(config: "Config", gas_key: Path | None, facilitator: str | None) -> "Collector":
    from remit.agents.collector import Collector
    from remit.apps.cli.passwords import keystore_password
    from remit.wallet.keyfiles import Keystore

    key = None
    if gas_key:
        path, password = gas_key.expanduser().resolve(), keystore_password
        for name, section in config.chains.items():
            if section.key and config.key_path(name).resolve() == path:
                password = config.password_for(name, keystore_password)  # type: ignore[assignment]
        key = Keystore(path, password).unlock()
    return Collector(config.open_chains(), key=key, facilitator=facilitator)


async def _collect(
    config: "Config", ledgers: list["Earnings"], gas_key: Path | None, facilitator: str | None
) -> int:
    """Collect until every fee that can be used is in a block. Returns how many are not."""
    import asyncio
    import time

    from remit.protocol import ConfigError

    deadline, collector = time.monotonic() + _COLLECT_FOR_S, _collector(config, gas_key, facilitator)
    try:
        while (waiting := sum([await collector.collect(each) for each in ledgers])) and (
            time.monotonic() < deadline
        ):
            if not (gas_key or facilitator):
                raise ConfigError(f"{waiting} fees can be collected; give --gas-key or --facilitator")
            await asyncio.sleep(1)
    finally:
        await collector.close()
    return waiting


def _row(total: "Total", chains: list["Chain"]) -> dict[str, Any]:
    """A token is named only from the owner's settings, since a client can name any."""
    asset = total.asset
    listed = ((chain, token) for chain in chains for token in chain.tokens if token.eip3009)
    names = (f"{c.name}:{t.symbol}" for c, t in listed if asset and asset.is_same_as(c.fee_asset(t)))
    return {
        "name": total.agent_name,
        "agentId": total.agent_id,
        "payee": total.payee,
        "asset": asset and asset.to_dict(),
        "unit": next(names, asset and f"unlisted {asset.token} on {asset.chain}"),
        **{name: f"{getattr(total, name).normalize():f}" for name in _SUMS},
    }
