"""Looks over everything that a swap depends on. Each problem says how to mend it."""

import os
from pathlib import Path

from remit.actions.embedded import open_client
from remit.chains.config import Chain
from remit.chains.evm.remote import RemoteSigner
from remit.protocol import RemitError
from remit.protocol.formats import printable
from remit.wallet import Signer, Wallet
from remit.wallet.config import Config, read_config
from remit.wallet.contacts import Contacts
from remit.wallet.keyfiles import Keyring, Keystore


async def examine(path: Path) -> dict[str, list[str]]:
    """The problems of each part, by its name."""
    try:
        config = read_config(path)
        chains = config.open_chains()
        config.policy.verify_names(chains)
        Contacts(config.contacts, chains).verify_names(config.policy.recipients)
        config.open_decoders()
    except RemitError as error:
        return {"settings": [error.message]}
    findings = {
        "settings": [] if chains else [f"{path} has no [chains.NAME] table; `remit init` writes some"]
    }
    keyring = Keyring(None)
    for chain in chains:
        key, node = f"{chain.name} key", f"{chain.name} node"
        try:
            signer = config.signer(chain, keyring)
        except RemitError as error:
            advice = ["its address is not known yet; `remit keys` asks for the password once"]
            findings[key] = [error.message, *(advice if error.code == "key_locked" else ())]
            findings[node] = ["not examined, until the key can be read"]
        else:
            findings[key] = await _key(config, chain, signer)
            findings[node] = await _node(chain, signer)
    try:
        wallet = Wallet([], [], store=config.store_for("wallet"))
        wallet.books.marker = config.used_marker
        async with wallet:
            findings["records"] = []
            for name, channel in config.notify.items():
                findings[f"notify.{name}"] = await wallet.courier.diagnose(name, channel)
    except RemitError as error:
        findings["records"] = [f"{error.message}; check `data` and `database` in {path.name}"]
    return findings | {"hub": await _hub(config)}


async def _key(config: Config, chain: Chain, signer: Signer) -> list[str]:
    if config.chains[chain.name].signer is not None:
        return await signer.diagnose() if isinstance(signer, RemoteSigner) else []
    path = config.key_path(chain.name)
    try:
        if isinstance(signer, Keystore):
            signer.unlock()
    except RemitError as error:
        if error.code != "key_locked":  # Then it is asked for when it is needed.
            return [error.message]
    exposed = os.name == "posix" and path.stat().st_mode & 0o077
    return [f"other users can read the key; run: chmod 600 {path}"] if exposed else []


async def _node(chain: Chain, signer: Signer) -> list[str]:
    try:
        async with Wallet([chain], [signer], store=":memory:") as wallet:
            if problems := await wallet.account(chain.name).driver.diagnose():
                return problems
            funded = (await wallet.balances(chain.name))[chain.native.symbol]
    except RemitError as error:
        return [f"{error.message}; check chains.{chain.name}.rpc, or start `remit dev` again"]
    if funded:
        return []
    return [f"the wallet has nothing for network fees; send some {chain.native.symbol} to {signer.address}"]


async def _hub(config: Config) -> list[str]:
    try:
        async with open_client(config) as client:
            agents = await client.agents()
    except RemitError as error:
        advice = 'start one with `remit hub`, correct `hub` in the settings, or set it to "embedded"'
        return [error.message] if config.embedded else [error.message, advice]
    allowed = config.policy.agents
    if agents and allowed is not None and not any(agent.id in allowed for agent in agents):
        ids = ", ".join(f"{printable(agent.name, 64)} is {agent.id}" for agent in agents[:10])
        return [f"`policy.agents` lists none of the hub's agents: {ids}"]
    return [] if agents else ["no agent is connected; start one with `remit agent`"]
