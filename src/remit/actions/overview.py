"""Summaries for the owner: grants with what is left of them, and spending by day."""

import time
from collections import defaultdict
from datetime import UTC, datetime
from decimal import Decimal, localcontext
from typing import Any

from remit.actions.runs import Run
from remit.protocol import format_amount
from remit.wallet import Wallet, permission, spending
from remit.wallet.control import Halt
from remit.wallet.payments import DAY_S


async def grant_overviews(wallet: Wallet) -> list[dict[str, Any]]:
    """Each grant, with its `status` and, by the names in `perDay`, what is `left` today."""
    now = time.time()
    found = await wallet.books.read(
        lambda tx: [permission.read(tx, g.name, now) for g in permission.grants(tx)]
    )
    return [_overview(wallet, each) for each in found]


def _overview(wallet: Wallet, allowed: permission.Permission) -> dict[str, Any]:
    grant, left = allowed.grant, {}
    assert grant
    budgets = grant.budgets()
    for chain in wallet.chains:
        for token in (chain.native, *chain.tokens):
            if (units := budgets.left_today(wallet.chains, chain, token, allowed.spent)) is not None:
                precise = f"{chain.name}:{token.symbol}"
                left[precise if precise in grant.per_day else token.symbol] = format_amount(
                    units, token.decimals
                )
    status = "revoked" if grant.revoked_at else "expired" if grant.ended(allowed.now) else "active"
    return grant.to_dict() | {"status": status, "left": left}


def halt_as_dict(halt: Halt) -> dict[str, Any]:
    return {name: [Run.of(each).to_dict() for each in payments] for name, payments in halt._asdict().items()}


async def reservations(wallet: Wallet, now: float) -> list[dict[str, str]]:
    """What plans and batches under way have set aside and not yet signed, with its network fees."""
    reserved = await wallet.books.read(lambda tx: spending.reserved(tx, now))
    return [
        {"chain": chain.name, "token": token.symbol, "amount": format_amount(units, token.decimals)}
        for chain in wallet.chains
        for token in (chain.native, *chain.tokens)
        if (units := reserved.get((chain.id, token.address)))
    ]


async def spending_by_day(wallet: Wallet, now: float, days: int, utc_offset_s: int) -> list[dict[str, Any]]:
    """The amounts of confirmed payments over the last local days. `grant` is None for the owner's."""
    since = ((now + utc_offset_s) // DAY_S - days + 1) * DAY_S - utc_offset_s
    sql = (
        "SELECT dated_at, grant_name, chain, token, amount FROM wallet_payments "
        "WHERE dated_at >= ? AND status = 'confirmed' AND amount IS NOT NULL ORDER BY dated_at"
    )
    totals = defaultdict[tuple[Any, ...], Decimal](Decimal)
    with localcontext(prec=100):
        for at, *whose, amount in await wallet.books.read(lambda tx: tx.all(sql, since)):
            totals[f"{datetime.fromtimestamp(at + utc_offset_s, UTC):%Y-%m-%d}", *whose] += Decimal(amount)
    names = ("day", "grant", "chain", "token")
    return [dict(zip(names, each, strict=True)) | {"amount": f"{total:f}"} for each, total in totals.items()]
