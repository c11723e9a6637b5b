import asyncio
import copy
import logging

import pytest

from remit import Quote
from remit.protocol import Identity, ProtocolError, TextIntent
from remit.protocol.updates import MAX_UPDATE_CHARS, MAX_UPDATES_PER_S, Update
from remit.sdk import IntentFailed
from remit.sdk.updates import UpdateReader
from tests.hub.support import Nats, agent_for, hang, market, until
from tests.sdk.test_outcomes import listening


def quoting(seconds, execute):
    agent = agent_for(execute=execute, execute_timeout_s=0.05)
    terms = {"agent_fee": "0", "dev_fee": "0", "metadata": {"estimatedTime": seconds}}
    agent.on("intent-quote", lambda intent: Quote(intent_id=intent.id, **terms))
    return agent


async def test_a_job_runs_as_long_as_its_quote_said():
    async def slow(job):
        await asyncio.sleep(0.2)
        return job.text("done")

    async with market(quoting(30, slow), execute_timeout_s=0.05) as (_, client):
        assert (await client.submit(TextIntent.of("hi"))).response.content == "done"


async def test_no_job_runs_past_the_hubs_cap():
    async with market(quoting(10**9, hang), execute_timeout_s=0.05, max_job_s=0.1) as (_, client):
        with pytest.raises(IntentFailed) as failure:
            await client.submit(TextIntent.of("hi"))
    assert failure.value.attempts[0].code == "timeout"


async def test_a_flood_of_updates_from_a_thread_arrives_thinned_and_in_order():
    def chatty(job):
        for number in range(1000):
            job.progress(f"step {number}")
            job.partial(f"{number}\n")
        copy.deepcopy(job).progress("from a copy")
        return job.text("done")

    agent, events = agent_for(), []
    agent.on("execute", chatty)
    async with market(agent) as (_, client):
        await client.submit(TextIntent.of("hi"), on_event=events.append)
    said = {kind: [e.message for e in events if e.kind == kind] for kind in ("progress", "partial")}
    assert "".join(said["partial"]) == "".join(f"{number}\n" for number in range(1000))
    assert (said["progress"][-1], events[-1].kind) == ("step 999", "delivered")
    assert len(events) < 50 and max(map(len, said["partial"])) <= MAX_UPDATE_CHARS


def test_a_client_reads_only_its_winners_updates_once_and_not_too_fast():
    agent = Identity.generate()
    reader = UpdateReader(agent.public_key, "deal")

    def token(number, signer=agent, answers="deal"):
        return signer.sign(Update(number=number, type="progress", text="hi"), answers=answers).token

    tokens = [token(1), token(1), token(2, Identity.generate()), token(2, answers="other"), "x", token(2)]
    assert [bool(reader.read(each)) for each in tokens] == [True, False, False, False, False, True]
    flood = [token(number) for number in range(3, 10 * MAX_UPDATES_PER_S)]
    assert sum(bool(reader.read(each)) for each in flood) < len(flood) / 2


async def test_updates_and_outcomes_cross_replicas(postgres):
    async def report_until_seen(job):
        await until(lambda: job.progress("working") or any(event.kind == "progress" for event in events))
        return job.text("done")

    database, agent, events = postgres.new_database(), listening(execute=report_until_seen), []
    with Nats() as nats:
        async with (
            market(agent, database=database, nats=nats.url),
            market(database=database, nats=nats.url) as (_, client),
        ):
            await client.report(await client.submit(TextIntent.of("hi"), on_event=events.append), "committed")
            assert (await until(lambda: agent.heard))[0][1].status == "committed"


async def test_a_result_may_be_json():
    value = {"rows": [1, 2.5, None, 10**30], "name": "Zoë"}

    async def answer(job):
        for bad in (float("nan"), {1, 2}, "\ud800"):
            with pytest.raises(ProtocolError, match="cannot be sent as JSON"):
                job.json(bad)
        return job.json(value)

    async with market(agent_for(execute=answer)) as (_, client):
        response = (await client.submit(TextIntent.of("hi"))).response
    assert (response.is_json, response.parsed()) == (True, value)


@pytest.mark.parametrize(("returned", "errors"), [("the real answer", 1), ("received", 0), (None, 0)])
async def test_a_second_answer_is_an_error(returned, errors, caplog):
    async def twice(job):
        await agent.respond(job.text("received"))
        return returned and job.text(returned)

    async with market(agent := agent_for(execute=twice)) as (_, client):
        assert (await client.submit(TextIntent.of("hi"))).response.content == "received"
    assert ["twice" in r.message for r in caplog.records if r.levelno == logging.ERROR] == [True] * errors
