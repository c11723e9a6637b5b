import asyncio
import json
import logging
import subprocess
import sys
from pathlib import Path
from uuid import UUID

import httpx
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from remit import Client
from remit.hub import Hub, read_fees
from remit.hub.telemetry import JsonFormatter
from remit.protocol import BaseResponse, Identity, Outcome, Quote, TextIntent, verify
from remit.sdk import IntentFailed
from tests.hub.support import OPERATOR, agent_for, bearer, crash, hang, market, signed_acceptance, until

AS_OPERATOR = {"Authorization": f"Bearer {OPERATOR}"}


def http(hub, headers=None):
    return httpx.AsyncClient(base_url=hub.url, headers=headers, trust_env=False, timeout=30)


async def test_a_whole_round_over_http(store):
    me = Identity.generate()
    intent = me.sign(TextIntent.of("hi"))
    async with market(agent_for(), database=store) as (hub, _), http(hub, bearer(me)) as api:
        assert [agent["name"] for agent in (await api.get("/v1/agents")).json()] == ["echo"]
        assert (await api.post("/v1/intents?wait=false", json={"intent": intent.token})).json()[
            "state"
        ] == "quoting"
        (bid,) = (await api.post("/v1/intents", json={"intent": intent.token})).json()["quotes"]
        acceptance = signed_acceptance(me, quote := verify(bid["quote"], Quote))
        attempt = (await api.post("/v1/acceptances", json={"acceptance": acceptance.token})).json()
        assert verify(attempt["response"], BaseResponse).message.content == "echo"
        outcome = Outcome(intent_id=intent.message.id, quote_id=quote.message.id, status="committed")
        await api.post("/v1/outcomes", json={"outcome": me.sign(outcome, answers=acceptance.digest).token})
        assert (await api.get(f"/v1/intents/{intent.message.id}")).json()["state"] == "committed"


async def test_an_intent_is_read_by_its_owner_and_by_agents_as_far_as_they_took_part():
    owner, winner, loser, stranger = (Identity.generate() for _ in range(4))
    agents = agent_for("w", "0.1", identity=winner), agent_for("l", "0.2", identity=loser)
    async with market(*agents, client={"identity": owner}) as (hub, client), http(hub) as api:
        path = f"/v1/intents/{(await client.submit(TextIntent.of('hi', history=['secret']))).intent.id}"
        views = [(await api.get(path, headers=bearer(reader))).json() for reader in (owner, winner, loser)]
        assert [(len(view["quotes"]), len(view["attempts"])) for view in views] == [(2, 1), (1, 1), (1, 0)]
        assert views[2]["quotes"][0]["agentName"] == "l"
        assert (await api.get(path, headers=bearer(stranger))).status_code == 404
        assert (await api.get("/v1/intents", headers=bearer(stranger))).json()["intents"] == []
        stolen = {"Authorization": f"Bearer {views[2]['intent']}"}
        for headers in (
            {},
            stolen,
            *(bearer(owner, **o) for o in ({"ttl_s": -1}, {"ttl_s": 9e3}, {"hub": "x"})),
        ):
            assert (await api.get(path, headers=headers)).status_code == 401


async def test_history_comes_in_pages(store):
    me = Identity.generate()
    async with market(agent_for(), database=store, client={"identity": me}) as (hub, client):
        ids = [(await client.submit(TextIntent.of("hi"))).intent.id for _ in range(5)]
        async with http(hub, bearer(me)) as api:
            pages = [(await api.get("/v1/intents?limit=2")).json()]
            while pages[-1]["next"]:
                pages.append((await api.get(f"/v1/intents?limit=2&before={pages[-1]['next']}")).json())
    assert [row["id"] for page in pages for row in page["intents"]] == ids[::-1]


async def test_operator_routes_need_the_token():
    async with (
        Hub(operator_token=OPERATOR) as hub,
        Hub() as tokenless,
        http(hub) as api,
        http(tokenless) as closed,
    ):
        paths = (await api.get("/openapi.json")).json()["paths"]
        routes = [
            (m, p)
            for p, ms in paths.items()
            for m, route in ms.items()
            if "operator" in route.get("tags", ())
        ]
        assert len(routes) == 7
        for method, path in routes:
            request = {
                "url": path.format(identity=Identity.generate().public_key),
                "json": {"olderThanSeconds": 1},
            }
            assert (await api.request(method, **request, headers=AS_OPERATOR)).is_success
            for headers in ({}, bearer(Identity.generate())):
                assert (await api.request(method, **request, headers=headers)).status_code == 401
            assert (await closed.request(method, **request, headers=AS_OPERATOR)).status_code == 401
        assert [(await api.get(path)).status_code for path in ("/healthz", "/readyz")] == [200, 200]


async def test_bodies_past_the_limits_are_refused():
    async with (
        Hub() as hub,
        http(hub, bearer(Identity.generate()) | {"Content-Type": "application/json"}) as api,
    ):
        for body, status in [(b" " * 2**21, 413), (b"[" * 100_000, 400), (b'{"intent": "\\ud800"}', 400)]:
            assert (await api.post("/v1/intents", content=body)).status_code == status


async def test_each_agents_record_survives_pruning_and_pruning_allows_no_replay(store):
    agents = [agent_for("broken", "0", crash), agent_for("silent", "0.1", hang), agent_for("good", "0.25")]
    options = {"database": store, "execute_timeout_s": 1, "operator_token": OPERATOR}
    async with market(*agents, **options) as (hub, client), http(hub, AS_OPERATOR) as api:
        old = TextIntent.of("hi")
        await client.submit(old)
        (still_open, *_) = await client.quotes(TextIntent.of("hi"))
        await asyncio.sleep(1)  # Pruning goes by whole seconds.
        assert await hub.prune(older_than_s=3600) == 0
        assert (await api.post("/v1/operator/prune", json={"olderThanSeconds": 0})).json() == {"deleted": 1}
        assert [row["id"] for row in (await api.get("/v1/operator/intents")).json()["intents"]] == [
            still_open.intent_id
        ]
        with pytest.raises(IntentFailed, match="older than the history"):
            await client.submit(old)
        fees = (await api.get("/v1/operator/fees")).json()
    assert len(agents[2].jobs) == 1
    assert fees == [record.to_dict() for record in await read_fees(store)]
    counts = {f["name"]: (f["deliveries"], f["failures"], f["timeouts"], f["agentFees"]) for f in fees}
    assert counts == {"broken": (0, 1, 0, "0"), "silent": (0, 0, 1, "0"), "good": (1, 0, 0, "0.25")}


async def test_a_round_shows_in_the_metrics_logs_and_spans(caplog):
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    caplog.set_level(logging.INFO, "remit.hub")
    options = {"tracer": provider.get_tracer("test"), "operator_token": OPERATOR}
    async with market(agent_for(), **options) as (hub, client), http(hub, AS_OPERATOR) as api:
        intent_id = (await client.submit(TextIntent.of("hi"))).intent.id
        metrics = (await api.get("/metrics")).text.splitlines()
    assert {'remit_transitions_total{state="delivered"} 1.0', "remit_agents 1.0"} <= set(metrics)
    (line,) = [json.loads(JsonFormatter().format(r)) for r in caplog.records if r.name == "remit.hub"]
    assert (line["intent_id"], line["state"]) == (intent_id, "delivered")
    assert [(span.name, span.context.trace_id) for span in spans.get_finished_spans()] == [
        (f"remit.{state}", UUID(intent_id).int) for state in ("quoting", "quoted", "executing")
    ]


async def test_shutdown_takes_no_new_intent_and_lets_a_round_finish():
    release = asyncio.Event()

    async def execute(job):
        await release.wait()
        return job.text("finished")

    agent, hub = agent_for(execute=execute), await Hub(drain_s=30).__aenter__()
    me = Identity.generate()
    async with agent.connected(hub.url), Client(hub.url) as client, http(hub, bearer(me)) as api:
        asking = asyncio.create_task(client.submit(TextIntent.of("hi")))
        await until(lambda: agent.jobs)
        stopping = asyncio.create_task(hub.__aexit__())
        assert (await api.get("/readyz")).status_code == 503
        late = await api.post("/v1/intents", json={"intent": me.sign(TextIntent.of("hi")).token})
        assert (late.status_code, late.json()["code"]) == (503, "draining")
        release.set()
        assert (await asking).response.content == "finished"
        await stopping


@pytest.mark.parametrize(("who", "paths"), [("client", "--exclude-tag"), ("operator", "--include-tag")])
async def test_schemathesis_finds_no_server_error(tmp_path, who, paths):
    async with market(agent_for(), operator_token=OPERATOR) as (hub, client):
        await client.submit(TextIntent.of("hi"))
        headers = AS_OPERATOR if who == "operator" else bearer(Identity.generate())
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{hub.url}/openapi.json",
            paths,
            "operator",
        ]
        command += [
            "--header",
            f"Authorization: {headers['Authorization']}",
            "--seed",
            "1",
            "--max-examples",
            "15",
        ]
        command += ["--checks", "not_a_server_error,status_code_conformance,response_schema_conformance"]
        command += ["--phases", "coverage,fuzzing", "--suppress-health-check", "all"]
        done = await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
