"""What a wallet holds and may still spend, in whole tokens."""

import asyncio

from remit.protocol import RemitError, format_amount
from remit.wallet import Wallet
from remit.wallet.plans import Record


class Holding(Record):
    symbol: str
    balance: str | None
    """None if the node did not say."""
    budget: str | None
    budget_left: str | None


class Holdings(Record):
    chain: str
    chain_id: str
    address: str
    tokens: tuple[Holding, ...]
    problem: str | None = None


async def holdings(wallet: Wallet) -> list[Holdings]:
    """One entry for each chain. A node that is down spoils only its own."""
    return await asyncio.gather(*(_on(wallet, chain.name) for chain in wallet.chains))


async def _on(wallet: Wallet, name: str) -> Holdings:
    account, left, problem = wallet.account(name), await wallet.budget(name), None
    try:
        held = await wallet.balances(name)
    except RemitError as error:
        held, problem = {}, error.message
    chain, tokens = account.chain, []
    for token in (chain.native, *chain.tokens):
        balance, budget_left = (
            format_amount(units[token.symbol], token.decimals) if token.symbol in units else None
            for units in (held, left)
        )
        per_day = wallet.policy.limit(chain, token).per_day
        budget = None if per_day is None else f"{per_day:f}"
        tokens.append(Holding(symbol=token.symbol, balance=balance, budget=budget, budget_left=budget_left))
    return Holdings(
        chain=chain.name, chain_id=chain.id, address=account.address, tokens=tokens, problem=problem
    )
