"""Reservations show through no door, so these rules alone read the wallet's tables."""

import sqlite3
import time
from collections import Counter
from contextlib import closing

from tests.simulation.operations import GRANT

_RESERVED = "reserved "


def breaches(scene):
    with closing(sqlite3.connect(f"file:{scene.store}?mode=ro", uri=True)) as db:
        charges = db.execute("SELECT key, scope, chain, token, units, counts_until FROM wallet_charges")
        charges = charges.fetchall()
        totals = db.execute("SELECT scope, chain, token, units FROM wallet_totals").fetchall()
        stages = dict(db.execute("SELECT key, stage FROM wallet_payments"))
        parts = db.execute("SELECT key, bundle, state FROM wallet_parts").fetchall()

    sums, taken, usdc = Counter(), Counter(), {c.settings.token("USDC").address for c in scene.chains}
    for _, scope, chain, token, units, until in charges:
        sums[scope, chain, token] += int(units)
        taken[scope.removeprefix(_RESERVED)] += int(units) * (token in usdc and until > time.time())
    if sums != Counter({(scope, chain, token): int(units) for scope, chain, token, units in totals}):
        yield "a total is not the sum of its charges"
    budgets = {"": scene.policy.limits["USDC"].per_day, f"amounts:{GRANT}": scene.grant_per_day or 0}
    if any(taken[scope] > scene.token.units(str(most)) for scope, most in budgets.items()):
        yield "what is charged and reserved is more than a per_day"

    reserved = {key for key, scope, *_ in charges if scope.startswith(_RESERVED)}
    unsigned = {
        key for key, _, state in parts if state == "due" or stages.get(key) in ("approved", "waiting")
    }
    if reserved - unsigned:
        yield "budget is reserved for a part that is signed, or will not be"
    if any(key in reserved and stages[bundle] != "under_way" for key, bundle, _ in parts):
        yield "budget is reserved for a bundle that is not under way"
    if {key for key, _, state in parts if state == "due"} - reserved:
        yield "a part is allowed, and has no budget reserved"
