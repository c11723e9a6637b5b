"""Plans and batches through the service, MCP and chat."""

import asyncio
import csv
import json
import secrets
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import pytest
from mcp import Client

from remit import Desk, Intent
from remit.actions import BadRows, quota
from remit.actions.granted import GrantDesk
from remit.apps.mcp import mcp_server
from remit.apps.service import Address, open_service, server
from remit.support import http
from remit.wallet.notices import wording


def row(to="bob", amount="1", **more):
    return {"to": to, "amount": amount, "token": "USDC", **more}


def to_bob(many, amount="0.001", **more):
    return [row(amount=amount, id=f"r{n}", **more) for n in range(many)]


def send(amount, to="bob"):
    return {"do": "send", **row(to, amount)}


async def test_a_grant_runs_a_plan_and_sees_only_its_own(owner):
    agent, other = await owner.agent(), await owner.agent("other")
    run = await agent.do([send("2"), send("3")], key="p")
    assert (run.status, [step.status for step in run.steps]) == ("confirmed", ["confirmed"] * 2)
    part = await agent.get(run.steps[0].key)
    assert (part.part_of, owner.paid()) == ("p", 5)
    assert "grant:agent:" not in json.dumps([run.to_dict(), part.to_dict()])
    assert [await other.get(key) for key in ("p", part.key, "grant:agent:p")] == [None] * 3
    _, spent = await owner.call("GET", "/v1/spending", owner.token)
    assert [(each["grant"], each["amount"]) for each in spent] == [("agent", "5")]


async def test_words_wait_for_the_owner_whatever_a_grant_says(owner):
    token = await owner.grant()
    _, run = await owner.call("POST", "/v1/plans", token, json={"key": "w", "words": "send 2 USDC to bob"})
    assert (run["status"], run["verdict"]["reasons"][0]["code"]) == ("waiting", "plan_from_words")
    assert (await owner.call("POST", "/v1/approve", token, json={"id": run["requestId"]}))[0] == 403
    _, run = await owner.call("POST", "/v1/approve", owner.token, json={"id": run["requestId"]})
    assert (run["status"], owner.paid()) == ("confirmed", 2)
    _, run = await owner.call("POST", "/v1/plans", token, json={"key": "s", "steps": [send(1.5)]})
    assert (run["status"], owner.paid()) == ("confirmed", 3.5)
    assert (await owner.call("POST", "/v1/plans", token, json={"key": "none"}))[0] == 400


async def test_a_grant_is_told_which_part_and_none_of_the_owners_figures(owner):
    agent = await owner.agent(per_day={"USDC": "900"})
    runs = [
        await agent.do([send("1"), send("400")], key="each"),
        await agent.send_batch(to_bob(3, "300"), key="day"),
        await agent.send_batch([row(amount="950")], key="both"),
    ]
    assert runs[0].problem.message == "step 2: it is over the owner's limit for one payment"
    assert [run.status for run in runs] == ["refused"] * 3
    told = " ".join(json.dumps(run.to_dict()) for run in [*runs, *await agent.history()])
    assert "333 USDC" not in told and "777 USDC" not in told


async def test_a_file_is_read_as_saved_and_its_bad_rows_come_back_by_line(owner):
    async def upload(text, token=owner.token):
        return await owner.call("POST", "/v1/batches/csv?key=jan", token, data=text.encode("utf-16"))

    status, told = await upload("To;Amount;Token\nbob;1;USDC\nzed;1;USDC\nbob;x;USDC\n", await owner.grant())
    assert (status, told["error"]["code"]) == (400, "bad_rows")
    assert [each["line"] for each in told["error"]["problems"]] == [3, 4]
    _, run = await upload("To;Amount;Token;Memo\nbob;1,5;USDC;=cmd\n")
    assert (run["status"], len(run["steps"]), owner.paid()) == ("confirmed", 1, 1.5)
    _, text = await owner.call("GET", "/v1/batches/results.csv?key=jan", owner.token)
    (result,) = csv.DictReader(text.splitlines())
    assert (result["to"], result["status"], result["memo"]) == ("bob", "confirmed", "'=cmd")

    await upload("to,amount,token\nbob,2,USDC\n", token := await owner.grant())
    assert ",2,USDC," in (await owner.call("GET", "/v1/batches/results.csv?key=jan", token))[1]

    rows = [row(amount=1.5), "bob", row("zed"), row(chian="evm")]
    _, told = await owner.call("POST", "/v1/batches", owner.token, json={"key": "jan", "rows": rows})
    assert [each["line"] for each in told["error"]["problems"]] == [2, 3, 4]
    paths = (await owner.call("GET", "/openapi.json", ""))[1]["paths"]
    assert {"/v1/plans", "/v1/batches", "/v1/batches/csv"} <= paths.keys()


async def test_a_long_batch_is_taken_and_is_polled_in_brief(owner):
    token = await owner.grant(network_fees={"ETH": "100"})
    async with Desk.connect(owner.url, token) as agent:
        with pytest.raises(BadRows):
            await agent.send_batch([row("zed")], key="big")
        run = await agent.send_batch(to_bob(600, memo="ü" * 200), key="big", confirm="later")
    assert (run.status, len(run.steps)) == ("waiting", 600)
    assert "Total: 0.6 USDC on evm, in 600 rows" in run.verdict.preview
    for method, path, body in [
        ("GET", "run?key=big&brief=1", None),
        ("GET", "pending?brief=1", None),
        ("GET", "runs?brief=1", None),
        ("POST", "run/resume", {"key": "big", "brief": True}),
    ]:
        status, told = await owner.call(method, f"/v1/{path}", token, json=body)
        assert status == 200 and run.request_id in json.dumps(told) and len(json.dumps(told)) < 5000
    padded = {"key": "k", "words": " " * 70_000}
    assert (await owner.call("POST", "/v1/plans", token, json=padded))[0] == 413


async def test_a_grant_cannot_have_previews_without_end(unstarted, monkeypatch):
    monkeypatch.setattr(quota, "ROWS_AT_ONCE", 510)
    monkeypatch.setattr(quota, "ROWS_PER_S", 0.001)
    monkeypatch.setattr(server, "UPLOAD_BYTES_AT_ONCE", 5000)
    monkeypatch.setattr(server, "UPLOAD_BYTES_PER_S", 1)
    owner = await unstarted.start()
    token, other = await owner.grant(), await owner.grant("other")

    async def ask(path, token, **body):
        return (await owner.call("POST", f"/v1/{path}", token, json=body | {"hold": True}))[0]

    assert [await ask("plans", token, key=key, steps=[send("1")]) for key in "aab"] == [200, 200, 429]
    tighter = Intent.custom("remit:plan", {"steps": [send("1")]}, max_fee="0.5").to_dict()
    assert await ask("intents", token, key="a", intent=tighter) == 429
    assert await ask("requests/do", token, key="c", words="send 1 USDC to bob") == 429
    assert [await ask("batches", token, key="d", rows=to_bob(n)) for n in (11, 10)] == [429, 200]
    assert await ask("batches", other, key="d", rows=to_bob(11)) == 200
    assert await ask("batches", other, key="e", rows=to_bob(100)) == 429
    assert await ask("batches", owner.token, key="e", rows=to_bob(100)) == 200


async def test_a_batch_outlasts_a_lost_reply_and_a_restart(owner, monkeypatch):
    token, seen, lost = await owner.grant(network_fees={"ETH": "1"}), [], []
    request = http.Origin.request

    async def lose_one(origin, method, target, *rest):
        reply = await request(origin, method, target, *rest)
        if target.endswith("batches/intent") and not lost:
            lost.append(reply)
            origin.release(reply)
            raise http.NoAnswer
        return reply

    monkeypatch.setattr(http.Origin, "request", lose_one)
    owner.net.evm.pause_mining()
    async with AsyncExitStack() as stack:
        url = (await stack.enter_async_context(open_service(owner.desk, mcp=False))).url
        async with Desk.connect(url, token) as agent:
            sending = asyncio.create_task(agent.send_batch(to_bob(4, "1"), key="b", on_update=seen.append))
            while not (seen and seen[-1].progress.pending == 4):
                assert not sending.done()
                await asyncio.sleep(0.05)
            monkeypatch.setattr("remit.actions.connection._PATIENCE_S", 0)
            await stack.aclose()
            await asyncio.sleep(1)
            async with open_service(owner.desk, Address(port=urlsplit(url).port), mcp=False):
                owner.net.evm.resume_mining()
                run = await sending
    assert lost and (run.status, len(run.steps), owner.paid()) == ("confirmed", 4, 4)


async def freeze_after_one_payment(owner):
    async def freeze():
        if owner.key.signatures:
            owner.key.before_signing = None
            await owner.control.freeze(by="owner")

    owner.key.before_signing = freeze


async def test_mcp_tells_steps_and_a_stop_and_retries_only_the_rest(owner):
    await owner.grant(network_fees={"ETH": "1"})
    async with Client(mcp_server(GrantDesk(owner.desk, "agent"))) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content
            return result.structured_content

        assert (await call("do", words="send 1 USDC to bob", key="w"))["outcome"].startswith("Waiting")
        assert (await call("do", words="make me rich", key="x"))["code"] == "cannot_plan"
        strangers = [row("0x" + secrets.token_hex(20), 0.1) for _ in range(30)]
        told = await call("send_batch", rows=strangers, key="b")
        assert (told["status"], len(told["steps"]), told["stepsLeftOut"]) == ("waiting", 20, 10)
        assert told["preview"].startswith("Total: 3 USDC")

        await freeze_after_one_payment(owner)
        told = await call("plan", steps=[send(2), send(3)], key="p")
        assert (told["status"], told["steps"][0]["status"]) == ("stopped", "confirmed")
        await owner.control.unfreeze(by="owner")
        assert ((await call("retry", key="p"))["status"], owner.paid()) == ("confirmed", 5)
    notices = [each async for each in owner.desk.notices(after=0, follow=False) if each.status == "stopped"]
    assert wording.title(notices[0]) == "Remit: A plan has stopped, and some funds have moved"
    assert "Paid: 1 of 2" in wording.body(notices[0])
