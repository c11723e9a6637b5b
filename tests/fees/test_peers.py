"""Fees among other programs: the first release's agent, hub and client, and the official x402 facilitator."""

import asyncio
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from remit import Hub, RemitError, TextIntent
from remit.agents.collector import Collector
from tests.fees.support import Account, HandPayer, desk_on, funded, reaches, seller, sums
from tests.fees.test_collecting import collect
from tests.hub.support import market

ROOT = Path(__file__).parents[2]
X402_PYTHON = ROOT / "tests/paying/peer/.venv/bin/python"
FIRST_RELEASE = """
import asyncio, sys
from remit import Agent, Client, Hub, Quote, TextIntent

agent = Agent(name="old", capabilities=["TEXT"])
agent.on("intent-quote", lambda intent: Quote(intent_id=intent.id, agent_fee="0.5", dev_fee="0.1"))
agent.on("execute", lambda job: job.text("old"))

async def main():
    assert "fee_payees" not in Quote.model_fields
    async with Hub() as hub, agent.connected(sys.argv[1]), Client(sys.argv[1]) as client:
        print(hub.url, flush=True)
        await asyncio.to_thread(input)
        delivery = await client.submit(TextIntent.of("hi"))
        await client.report(delivery, "committed")
        print(delivery.response.content, flush=True)
        await asyncio.Event().wait()

asyncio.run(main())
"""


@asynccontextmanager
async def running(*command, **options):
    child = await asyncio.create_subprocess_exec(
        *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
    )
    try:
        yield child
    finally:
        child.kill()
        await child.wait()


async def said(child):
    return (await child.stdout.readline()).decode().strip()


async def test_the_first_releases_agent_hub_and_client_take_part_unpaid(evm, tmp_path):
    archive = subprocess.run(["git", "archive", "5826bb3", "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout does not have the first release's commit")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    key, env = funded(evm), os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    async with Hub(drain_s=0) as hub, running(sys.executable, "-c", FIRST_RELEASE, hub.url, env=env) as old:
        old_hub = await said(old)
        async with desk_on(evm, hub.url, key) as desk:
            assert (await desk.run(TextIntent.of("hi"))).answer == "old"
            assert [run.kind for run in await desk.history()] == ["ask"]

        async with seller(store=tmp_path / "a.db").connected(hub.url):
            old.stdin.write(b"\n")
            assert await said(old) == "seller"
        assert await sums(tmp_path / "a.db") == ("0", "0", "0.04")

        async with seller(store=tmp_path / "b.db").connected(old_hub), desk_on(evm, old_hub, key) as desk:
            run = await desk.run(TextIntent.of("hi"))
            assert (run.answer, (await desk.wallet.books.get(run.key)).reports) == ("seller", ())
            evm.advance_time(601)
            assert [run.status for run in await desk.settle()] == ["expired"] * 2
        assert await sums(tmp_path / "b.db") == ("0", "0", "0.04")
    assert evm.balance(key.address, "USDC") == 100 * 10**6


@pytest.mark.skipif(not X402_PYTHON.exists(), reason="the x402 package has no environment; .ci/run makes it")
async def test_the_official_facilitator_collects_both_fees(evm, tmp_path):
    evm.fund((relayer := Account.create()).address, ETH="1")
    script = Path(__file__).with_name("facilitator.py")
    async with running(X402_PYTHON, script, evm.url, relayer.key.to_0x_hex()) as facilitator:
        collector = Collector([evm.chain], facilitator=f"http://127.0.0.1:{await said(facilitator)}/")
        agent = seller(store=tmp_path / "a.db", collector=collector)
        async with market(agent) as (hub, _), desk_on(evm, hub.url, funded(evm)) as desk:
            await desk.run(TextIntent.of("hi"))
            await reaches(tmp_path / "a.db", "0.04", "0", "0")
    assert [evm.balance(each, "USDC") for each in (agent.payee, agent.developer)] == [30_000, 10_000]


async def test_a_facilitators_word_collects_nothing(evm, tmp_path):
    store, answers = (
        tmp_path / "a.db",
        ['{"success": true}', '{"success": false, "errorReason": "no"}', "<p>"],
    )
    async with market(seller(dev_fee="0", store=store)) as (_, client):
        await HandPayer(evm).buy(client)
        await reaches(store, "0", "0.03", "0")

    async def settle(request):
        return web.Response(text=answers.pop(0))

    app = web.Application()
    app.router.add_post("/settle", settle)
    async with TestServer(app) as server:
        collector = Collector([evm.chain], facilitator=str(server.make_url("")), resend_s=0)
        assert await collect(store, collector) == 1
        for words in "did not settle a fee: no", "no settlement":
            with pytest.raises(RemitError, match=words):
                await collect(store, collector)
    assert await sums(store) == ("0", "0.03", "0")
