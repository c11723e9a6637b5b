"""Looks over everything that a swap depends on. Each problem says how to mend it."""

import os
from pathlib import Path

from remit.chains.config import Chain
from remit.protocol import RemitError
from remit.sdk import Client
from remit.wallet import Wallet
from remit.wallet.config import Config, read_config
from remit.wallet.keyfiles import Keystore, identity_at


async def examine(path: Path) -> dict[str, list[str]]:
    """The problems of each part, by its name."""
    try:
        config = read_config(path)
        chains = config.open_chains()
        config.policy.verify_names(chains)
    except RemitError as error:
        return {"settings": [error.message]}
    findings = {
        "settings": [] if chains else [f"{path} has no [chains.NAME] table; `remit init` writes some"]
    }
    for chain in chains:
        for name, check in ((f"{chain.name} key", _key), (f"{chain.name} node", _node)):
            try:
                findings[name] = await check(config, chain)
            except RemitError as error:
                said = [error.message] in findings.values() and check is _node
                findings[name] = ["not examined, until the key can be read" if said else error.message]
    try:
        async with Wallet([], [], store=config.store_for("wallet")):
            findings["records"] = []
    except RemitError as error:
        findings["records"] = [f"{error.message}; check `data` and `database` in {path.name}"]
    return findings | {"hub": await _hub(config)}


async def _key(config: Config, chain: Chain) -> list[str]:
    signer, path = config.signer(chain), config.key_path(chain.name)
    try:
        if isinstance(signer, Keystore):
            signer.unlock()
    except RemitError as error:
        if error.code != "key_locked":  # Then it is asked for when it is needed.
            raise
    exposed = os.name == "posix" and path.stat().st_mode & 0o077
    return [f"other users can read the key; run: chmod 600 {path}"] if exposed else []


async def _node(config: Config, chain: Chain) -> list[str]:
    async with Wallet([chain], [config.signer(chain)], store=":memory:") as wallet:
        try:
            if problems := await wallet.account(chain.name).driver.diagnose():
                return problems
            funded = (await wallet.balances(chain.name))[chain.native.symbol]
        except RemitError as error:
            return [f"{error.message}; check chains.{chain.name}.rpc, or start `remit dev` again"]
        address = wallet.account(chain.name).address
        return (
            []
            if funded
            else [f"the wallet has nothing for network fees; send some {chain.native.symbol} to {address}"]
        )


async def _hub(config: Config) -> list[str]:
    try:
        async with Client(config.hub, identity=identity_at(config.identity_path)) as client:
            agents = await client.agents()
    except RemitError as error:
        return [error.message, "start one with `remit hub`, or correct `hub` in the settings"]
    return [] if agents else ["no agent is connected; start one with `remit agent`"]
