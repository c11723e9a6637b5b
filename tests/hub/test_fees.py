import asyncio
from decimal import Decimal

import pytest

from remit.protocol import NO_FAULT_CODES, Failure, TextIntent, verify
from remit.protocol.deals import Acceptance
from remit.sdk import IntentFailed
from remit.wallet import RefusalCode
from tests.hub.support import Peer, agent_for, market

AGENTS_OWN = {
    *("not_bound", "wrong_account", "unknown_target", "undecodable", "forbidden_call", "wrong_token"),
    *("wrong_amount", "wrong_recipient", "wrong_value", "minimum_too_low", "bad_deadline", "too_large"),
    *("message_mismatch", "bad_signature", "durable_nonce", "simulation_failed", "output_too_low"),
    "unexpected_change",
}


def counts(record):
    return record.deliveries, record.refusals, record.failures, record.timeouts, record.agent_fees


def test_each_refusal_code_is_either_the_agents_fault_or_not():
    assert {code.value for code in RefusalCode} - NO_FAULT_CODES == AGENTS_OWN


async def test_a_delivery_dropped_through_no_fault_is_neither_owed_nor_held_against_the_agent(store):
    async with market(agent_for(), database=store) as (hub, client):
        await client.report(await client.submit(TextIntent.of("kept")), "committed")
        for status, code in [
            ("refused", "denied"),
            ("failed", "superseded"),
            ("refused", "over_daily_limit"),
        ]:
            delivery = await client.submit(TextIntent.of(code))
            for _ in range(2):
                await client.report(delivery, status, code=code)
            assert [*map(counts, await hub.fees())] == [(1, 0, 0, 0, Decimal("0.1"))]
        await client.report(await client.submit(TextIntent.of("theft")), "refused", code="wrong_recipient")
        assert [*map(counts, await hub.fees())] == [(2, 1, 0, 0, Decimal("0.1"))]


async def test_an_agent_cannot_excuse_its_own_failure():
    async with market() as (hub, client), Peer(hub.url, agent="sly") as sly:
        asked = asyncio.create_task(client.submit(TextIntent.of("hi")))
        quote = (await sly.bid()).message
        acceptance = verify((await sly.next(type="execute"))["acceptance"], Acceptance)
        failure = Failure(intent_id=quote.intent_id, quote_id=quote.id, code="denied", message="not me")
        token = sly.identity.sign(failure, answers=acceptance.digest).token
        await sly.ask("fail", intentId=quote.intent_id, token=token)
        with pytest.raises(IntentFailed):
            await asked
        assert [*map(counts, await hub.fees())] == [(0, 0, 1, 0, 0)]
