"""A text agent that answers balance questions from chain state, with no model."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from remit.chains.config import Chain
from remit.protocol import Intent, Quote, TextResponse
from remit.protocol.formats import check_address
from remit.sdk import Agent, Job
from remit.wallet.accounts import reader_for

MAX_ACCOUNTS = 8
_HELP = "I answer questions about balances. Ask for yours, or name an address, and a token if you like."


def balance_agent(
    chains: Sequence[Chain],
    *,
    name: str = "balances",
    agent_fee: Decimal | str = "0.5",
    dev_fee: Decimal | str = "0",
    **agent_options: Any,
) -> Agent:
    """Make an agent that reports the balances of the addresses in a question, or else of its user."""
    agent = Agent(name=name, capabilities=["TEXT"], **agent_options)

    @agent.on("intent-quote")
    async def quote(intent: Intent) -> Quote:
        return Quote(intent_id=intent.id, agent_fee=agent_fee, dev_fee=dev_fee)

    @agent.on("execute")
    async def execute(job: Job) -> TextResponse:
        words = re.findall(r"[\w$]+", job.intent.data.raw_intent)
        lowered = {word.casefold() for word in words}
        accounts = _named_accounts(chains, words)
        about_balances = re.search(
            r"balanc|how (much|many)|hold|have|own|fund", job.intent.data.raw_intent, re.I
        )
        symbols = lowered & {
            token.symbol.casefold() for chain in chains for token in (chain.native, *chain.tokens)
        }
        if not accounts and (user := job.intent.user) and (about_balances or symbols):
            accounts = [(chain, user.address) for chain in chains if chain.id == user.chain]
        lines = [await _report(chain, address, symbols) for chain, address in accounts[:MAX_ACCOUNTS]]
        return job.text("\n".join(lines) or _HELP)

    return agent


def _named_accounts(chains: Sequence[Chain], words: Sequence[str]) -> list[tuple[Chain, str]]:
    accounts = []
    for word in dict.fromkeys(word for word in words if len(word) >= 32):
        for chain in chains:
            with suppress(ValueError):
                accounts.append((chain, check_address(word, chain.id)))
    return accounts


async def _report(chain: Chain, address: str, symbols: set[str]) -> str:
    reader = reader_for(chain, address)
    try:
        held = await reader.balances()
    finally:
        await reader.close()
    shown = [symbol for symbol in held if symbol.casefold() in symbols] or list(held)
    return f"On {chain.name}, {address} holds {', '.join(chain.token(s).show(held[s]) for s in shown)}."
