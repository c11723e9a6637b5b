"""Reads what a wallet holds from its nodes, and what it may still spend from its store."""

import asyncio
import time

from remit.actions.held import Holding, Holdings
from remit.protocol import RemitError, format_amount
from remit.storage import Tx
from remit.wallet import Policy, Wallet, permission, spending
from remit.wallet.policy import Spent


async def holdings(wallet: Wallet, *, grant: str | None = None) -> list[Holdings]:
    """One entry for each chain, with the policy's budgets or a grant's. A dead node spoils only its own."""

    def read(tx: Tx) -> tuple[Policy, Spent]:
        allowed = permission.read(tx, grant, time.time())
        return (
            (allowed.grant.budgets(), allowed.spent)
            if allowed.grant
            else (wallet.policy, spending.spent(tx, allowed.now))
        )

    budgets, spent = await wallet.books.read(read)
    return await asyncio.gather(*(_on(wallet, chain.name, budgets, spent) for chain in wallet.chains))


async def _on(wallet: Wallet, name: str, budgets: Policy, spent: Spent) -> Holdings:
    account, problem = wallet.account(name), None
    try:
        held = await wallet.balances(name)
    except RemitError as error:
        held, problem = {}, error.message
    chain, tokens = account.chain, []
    for token in (chain.native, *chain.tokens):
        balance, budget_left = (
            None if units is None else format_amount(units, token.decimals)
            for units in (held.get(token.symbol), budgets.left_today(wallet.chains, chain, token, spent))
        )
        per_day = budgets.limit(chain, token).per_day
        budget = None if per_day is None else f"{per_day:f}"
        tokens.append(Holding(symbol=token.symbol, balance=balance, budget=budget, budget_left=budget_left))
    return Holdings(
        chain=chain.name, chain_id=chain.id, address=account.address, tokens=tokens, problem=problem
    )
