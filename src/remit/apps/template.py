"""The remit.toml that `remit init` writes."""

from collections.abc import Mapping, Sequence

import tomlkit

from remit.protocol import ConfigError
from remit.wallet.config import PRESETS

_TOP = """\
# Remit's settings. Paths start at this file's folder, and `remit doctor` checks it all.
# The environment overrides any of them: REMIT_HUB, REMIT_CHAINS__BASE__RPC.

# Where agents bid. "embedded" runs the ready-made ones inside each command. For others, give a hub's URL.
{hub}
# Ids of agents that you rely on. They get an attempt however many strangers outbid them and fail.
# known_agents = []

# The chain to use where several fit a request. Without it, such a request needs --chain.
# default_chain = "{first}"

# Records go in SQLite files beside this one, unless you name a database.
# database = "postgresql://remit@localhost/remit"
"""

_CHAIN = """
[chains.{name}]
preset = "{name}"  # {tokens}
# {node}
{rpc}# {key_kind} `remit keys new` makes it, or `remit keys import`.
key = "keys/{family}.json"
# tokens.MINE = {{ address = "...", decimals = 6 }}
"""

_POLICY = """
# Names for `remit send 5 USDC bob`. A name permits nothing, until `policy.recipients` lists it.
[contacts]
# bob = "0x..."

# As it stands, nothing is signed without a person. A limit that you state refuses whatever exceeds it.
# To sign without asking takes a daily budget for the token and for the coin that pays the network fee,
# a listed recipient, and for a swap a price floor.
[policy]
ask = "uncovered"  # or "always", or "never" to refuse what is not covered
max_slippage = 1  # percent
# max_bridge_fee = 0.3  # percent; above it, or without it, a bridge needs a person
recipients = []
hosts = []  # sellers that `remit pay` may pay, like "api.example.com"
# tokens = ["USDC", "{coin}"]  # if given, only these
# agents = []  # if given, only the agents with these ids
# fees = {{ token = "USDC", per_request = "0.05", per_day = "2" }}  # without this, no agent is paid

[policy.limits]
# USDC = {{ per_transaction = "100", per_day = "500", ask_above = "50" }}
# {coin} = {{ per_day = "0.01" }}

[policy.price_floors]
# "USDC/{coin}" = "..."  # your own figure for the least {coin} that one USDC must buy

# Who is told when a payment waits or fails, or a budget runs low. `remit notify` sends a test.
# [notify.phone]
# apprise = "ntfys://ntfy.sh/a-topic-that-nobody-can-guess"  # needs the `notify` extra

# For `remit chat`, `remit agent text`, and planning what `remit do` cannot read by its rules.
# The key comes from OPENAI_API_KEY or ANTHROPIC_API_KEY.
# [model]
# provider = "openai"  # or "openai-responses", or "anthropic"
# name = "qwen3"
# base_url = "http://127.0.0.1:11434/v1"
# options = {{ temperature = 0 }}  # passed on to the provider
"""


def starter_config(nodes: Mapping[str, str | Sequence[str]], hub: str) -> str:
    """`nodes` holds an RPC URL, several, or nothing yet, for each preset's name."""
    text, coin = _TOP.format(hub=tomlkit.dumps({"hub": hub}), first=next(iter(nodes), "base")), "ETH"
    for name, rpc in nodes.items():
        if name not in PRESETS:
            raise ConfigError(
                f"there is no preset {name.partition(':')[0]}; choose from {', '.join(PRESETS)}"
            )
        evm = PRESETS[name]["id"].startswith("eip155:")
        coin = "ETH" if evm else "SOL"
        text += _CHAIN.format(
            name=name,
            tokens=f"Lists {', '.join([coin, *PRESETS[name]['tokens']])}.",
            node="A node that you trust"
            + (", and that serves eth_simulateV1." if evm else ".")
            + " A list gives spares.",
            rpc=tomlkit.dumps({"rpc": rpc}),
            key_kind="An encrypted Ethereum keystore."
            if evm
            else "A Solana CLI key file, or an encrypted one.",
            family="evm" if evm else "solana",
        )
    return text + _POLICY.format(coin=coin)
