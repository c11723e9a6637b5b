"""Free identities cannot stop a client's swaps, and a record cannot beat a better price.

REMIT_CROWD=500 makes the largest crowd larger.
"""

import asyncio
import os
import time

import pytest

from remit import Client, RemitError
from remit.hub import Hub
from remit.hub.rules import MAX_BIDS
from remit.protocol import Identity, TextIntent
from remit.sdk import IntentFailed, TrackRecord, track_records
from remit.storage import open_database
from tests.hub.support import agent_for, hang, market
from tests.sdk.crowd import check, crowd, swap, trader

HASTY = {"patience_s": 0.1}


async def winner(client, events=None, **options):
    on_event = None if events is None else events.append
    return (await client.submit(swap(), check=check, on_event=on_event, **options)).response.agent_id


def accepted(events):
    return [event.agent_id for event in events if event.kind == "accepted"]


@pytest.mark.parametrize(
    ("count", "vices"),
    [
        (5, ["stall"]),
        (5, ["lapse"]),
        (15, ["fail"]),
        (15, ["rubbish"]),
        (int(os.environ.get("REMIT_CROWD", MAX_BIDS + 5)), ["fail", "stall", "rubbish"]),
    ],
)
async def test_a_client_that_was_served_once_outlasts_any_crowd(count, vices):
    honest, events = trader(100), []
    async with market(honest, client={} if vices == ["lapse"] else HASTY) as (hub, client):
        await winner(client)
        async with crowd(hub.url, count, *vices):
            assert await winner(client, events) == honest.public_key
    assert 1 < len(accepted(events)) <= 10, "newcomers get some of the attempts, and not all"
    assert events[-1].record.proven and not any(e.record.proven for e in events[1:] if e.kind == "failed")


@pytest.mark.parametrize("vice", ["fail", "rubbish", "stall"])
async def test_a_new_client_outlasts_five_identities(vice):
    honest = trader(100)
    async with market(honest, client={"patience_s": 0.03}) as (hub, client), crowd(hub.url, 5, vice) as ids:
        assert await winner(client) == honest.public_key
        records = await client.track_records(swap())
    assert {str(records[each]) for each in ids} == {"1 recent fault"}, "whatever code an agent chooses"


async def test_an_agent_that_the_owner_names_needs_no_history_and_a_small_hub_limit_is_minded():
    honest = trader(100)
    async with (
        market(honest, max_attempts=3, client={"known_agents": [honest.public_key]}) as (hub, client),
        crowd(hub.url, 5, "fail"),
    ):
        assert await winner(client, events := []) == honest.public_key
    assert (len(accepted(events)), str(events[-1].record)) == (3, "named by you, served you once")


async def test_a_better_price_that_passes_wins_whatever_the_records():
    old, better = trader(100), trader(101)
    async with market(old) as (hub, client):
        await winner(client)
        async with better.connected(hub.url):
            better.trouble = RemitError("not today")
            assert [await winner(client) for _ in range(3)] == [old.public_key] * 3
            better.trouble = None
            assert await winner(client) == better.public_key


@pytest.mark.parametrize(("count", "vice"), [(12, "fail"), (4, "stall")])
async def test_an_honest_newcomer_behind_a_crowd_gets_its_turn(count, vice):
    old, better = trader(100), trader(101)
    async with market(old, client=HASTY if vice == "stall" else {}) as (hub, client):
        await winner(client)
        async with better.connected(hub.url), crowd(hub.url, count, vice):
            for _ in range(20):
                if await winner(client) == better.public_key:
                    return
    pytest.fail("the newcomer never won")


async def test_a_proven_agent_whose_quote_ran_out_is_asked_for_a_fresh_one():
    honest = agent_for("honest", "0.2", quote_ttl_s=1)

    async def slowly_fail(job):
        await asyncio.sleep(1)
        raise RemitError("no")

    async with market(honest, client={"max_attempts": 2}) as (hub, client):
        await client.submit(TextIntent.of("hi"))
        first, second = agent_for("first", "0", slowly_fail), agent_for("second", "0.1", hang)
        async with first.connected(hub.url), second.connected(hub.url):
            assert (await client.submit(TextIntent.of("hi"))).response.content == "honest"


async def test_the_ranking_subtracts_what_a_fee_is_worth():
    greedy, fair = trader(101, fee="1"), trader(100)
    async with market(greedy, fair) as (_, client):
        assert await winner(client) == greedy.public_key
        assert await winner(client, fee_value=lambda quote: int(quote.total_fee * 5)) == fair.public_key


async def test_only_an_agents_own_faults_count_and_they_fade(store, monkeypatch):
    honest, identity = trader(100), Identity.generate()

    def over_budget(_):
        raise RemitError("no", code="over_daily_limit")

    async def record(intent):
        async with Client(hub.url, store=store, identity=identity) as later:
            return (await later.track_records(intent)).get(honest.public_key)

    async with market(honest, client={"store": store, "identity": identity}) as (hub, client):
        deliveries = [await client.submit(swap()) for _ in range(4)]
        with pytest.raises(IntentFailed):
            await client.submit(swap(), check=over_budget)
        await client.report(deliveries[0], "refused", code="denied")
        for _ in range(2):
            await client.report(deliveries[1], "failed", code="reverted")
        assert str(await record(swap())) == "served you 2 times, 1 recent fault"
        assert await record(TextIntent.of("hi")) is None
        monkeypatch.setattr(time, "time", lambda before=time.time: before() + 2 * 86400)
        assert str(await record(swap())) == "served you 2 times"


async def test_an_excuse_that_an_agent_provoked_counts_once_a_rival_has_passed():
    sly, honest = trader(101), trader(100)

    def thrifty(delivery):
        if delivery.response.agent_id == sly.public_key:
            raise RemitError("too much gas", code="network_fee_too_high")

    async with market(sly) as (hub, client):
        with pytest.raises(IntentFailed):
            await client.submit(swap(), check=thrifty)
        assert await client.track_records(swap()) == {}
        async with honest.connected(hub.url):
            await client.submit(swap(), check=thrifty)
        assert str((await client.track_records(swap()))[sly.public_key]) == "1 recent fault"


@pytest.mark.parametrize("code", ["timeout", "agent_gone", "wrong_recipient"])
async def test_a_hubs_word_takes_nothing_from_a_proven_agent(code, monkeypatch):
    honest = trader(100)
    async with Hub(drain_s=0) as hub, honest.connected(hub.url), Client(hub.url) as client:
        await winner(client)
        monkeypatch.setattr(
            "remit.hub.rules.Rules.respond",
            lambda rules, job, response, now: rules.abandon(job, response.signer, code, "so I say", now),
        )
        with pytest.raises(IntentFailed, match="so I say"):
            await winner(client)
        assert (await client.track_records(swap()))[honest.public_key] == TrackRecord(served=1)


async def test_strangers_push_only_strangers_out_of_the_store(store, monkeypatch):
    monkeypatch.setattr(track_records, "MAX_AGENTS", 3)
    async with open_database(store) as db:
        await (records := track_records.TrackRecords(db, "me", ())).open()
        await records.note("SWAP", "honest", "a deal", "served")
        for number in range(6):
            await records.note("SWAP", f"stranger-{number}", f"deal {number}", "fault")
        assert (await records.of("SWAP")).keys() == {"honest", "stranger-3", "stranger-4", "stranger-5"}
