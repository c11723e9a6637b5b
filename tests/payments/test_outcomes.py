"""What the hub and its agents are told about how a delivery ended."""

import re
import sqlite3
from contextlib import asynccontextmanager, closing
from decimal import Decimal

import pytest

from remit.agents.uniswap import uniswap_agent
from remit.hub import Hub
from remit.protocol import Outcome
from remit.protocol.signing import verify
from tests.payments.kit import yes


@asynccontextmanager
async def own_hub(owner, **options):
    agent = uniswap_agent(owner.evm.chain, "alpha", agent_fee="0.1", **options)
    async with Hub(owner.home / "hub.db", drain_s=0) as hub, agent.connected(hub.url):
        owner.configure(hub=hub.url)
        desk = await owner.desk()
        yield hub, desk
        await desk.client.close()


def outcomes(owner):
    """Each signed outcome that the hub holds."""
    with closing(sqlite3.connect(owner.home / "hub.db")) as db:
        records = "".join(record for (record,) in db.execute("SELECT record FROM hub_jobs ORDER BY seq"))
    return [verify(token, Outcome).message for token in re.findall(r'"outcome": ?"([^"]+)"', records)]


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"policy": {"price_floors": {"USDC/WETH": "0.00777"}}}, "below_price_floor"),
        ({"limits": {"ETH": {"per_day": "0.00000777"}}}, "over_daily_limit"),
    ],
)
async def test_a_refusal_tells_the_agent_its_code_and_none_of_the_owners_figures(owner, settings, code):
    owner.configure(**settings)
    async with own_hub(owner) as (hub, desk):
        run = await owner.swap(desk, "1")
        (record,) = await hub.fees()
    assert (run.problem.code, "777" in run.outcome) == (code, True)
    (outcome,) = outcomes(owner)
    assert (outcome.code, re.findall(r"\d", outcome.message or ""), record.refusals) == (code, [], 0)


async def test_only_a_delivery_that_was_paid_is_owed_and_none_counts_against_an_honest_agent(
    owner, skip_ahead
):
    async with own_hub(owner, quote_ttl_s=5) as (hub, desk):
        denied, requoted = [await owner.swap(desk, confirm="later") for _ in range(2)]
        await desk.deny(denied.request_id, by="ann")
        skip_ahead(6)
        assert (await desk.approve(requoted.request_id, by="ann")).status == "confirmed"
        lost = await owner.send(desk, to=owner.evm.chain.token("USDC").address, confirm=yes)
        (record,) = await hub.fees()
    assert (lost.problem.code, lost.bids) == ("wrong_recipient", ())
    assert [each.code or each.status for each in outcomes(owner)] == ["denied", "superseded", "committed"]
    assert (record.deliveries, record.agent_fees, record.refusals) == (1, Decimal("0.1"), 0)
