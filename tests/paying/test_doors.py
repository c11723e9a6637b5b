"""A paid request through the command, the service, MCP, chat and httpx."""

import httpx
import pytest

from remit import Desk, ToolCall
from remit.actions.transport import NoContent, PayingTransport
from remit.apps.service import Address, open_service
from tests.paying.sellers import answering


async def test_the_command_prints_the_content_and_fails_without_it(market, owner, seller):
    line = ("pay", seller.url, "--max", "0.05", "--unattended", "--key", "k")
    seller.on_payment = seller.take_and_fail
    assert "Paid without content" in (await owner.cli(*line, code=1)).stdout
    seller.on_payment = None
    assert (await owner.cli(*line)).stdout == (await owner.json(*line))["body"]
    assert "--max" in (await owner.cli("pay", seller.url, code=2)).output
    run = await owner.json("pay", market.describe()["shop"], "--max", "0.05", "--yes")
    assert (run["status"], "report" in run["body"], owner.usdc()) == ("confirmed", True, 999.98)


async def test_the_command_reads_a_body_from_a_file_and_shows_the_cap_that_held(owner, seller, tmp_path):
    line = ("pay", seller.url, "--unattended", "--key", "k", "--data", f"@{tmp_path / 'body.json'}", "--max")
    assert "cannot read" in (await owner.cli(*line, "0.05", code=2)).output and seller.requests == []
    (tmp_path / "body.json").write_text("{}", encoding="utf-8-sig")
    await owner.cli(*line, "0.001", code=3)
    assert "at most 0.05 USDC" in (await owner.json(*line, "0.05"))["summary"]
    assert seller.requests[-1][1]["content-type"] == "application/json"


async def test_a_sellers_own_words_are_shown_and_the_service_can_ask_it_again(owner, desk, seller):
    async with open_service(desk, Address(port=0)) as service:
        token = (await desk.wallet.control.add_grant("bot", by="me", per_day={"USDC": "1"}))[1]
        async with Desk.connect(service.url, token) as remote:
            seller.on_payment = answering(status=500, text="ticket 77")
            assert "ticket 77" in (await remote.fetch(seller.url, max="0.05", key="k")).outcome
            seller.on_payment = answering(status=303, headers={"location": "/files/7"})
            assert "/files/7" in (await remote.resume("k", ask_again=True)).outcome
            seller.on_payment = None
            assert (await remote.resume("k", ask_again=True)).body and owner.usdc() == 999.99


async def test_a_grant_pays_within_its_kinds_budget_and_the_listed_hosts(market, owner, desk, seller):
    async def token(name, **terms):
        return (await desk.wallet.control.add_grant(name, by="me", per_day={"USDC": "0.015"}, **terms))[1]

    async with open_service(desk, Address(port=0)) as service:
        async with Desk.connect(service.url, await token("sender", allow=["send"])) as remote:
            assert (await remote.fetch(seller.url, max="0.05")).problem.code == "not_granted"
        assert seller.requests == []
        async with Desk.connect(service.url, await token("buyer", allow=["pay"])) as remote:
            assert (await remote.fetch(market.shop.url, max="0.01")).status == "waiting"
            for _ in range(2):
                run = await remote.fetch(seller.url, max="0.05", key="k")
                assert (run.status, "report" in run.body) == ("confirmed", True)
            assert (await remote.fetch(seller.url, max="0.05")).problem.code == "over_grant_limit"
    assert owner.usdc() == 999.99


async def test_models_get_the_content_and_wait_for_an_unlisted_host(market, owner, seller):
    async with owner.mcp() as client:
        for url, status in ((seller.url, "confirmed"), (market.shop.url, "waiting")):
            told = (await client.call_tool("pay", {"url": url, "max": 0.05, "key": url})).structured_content
            assert (told["status"], "body" in told) == (status, status == "confirmed")
    swarm = await owner.chat(ToolCall("pay", {"url": seller.url, "max": "0.05"}))
    (action,) = (await swarm.session("ann").complete("Buy the report.")).actions
    assert "An outside seller answers" in action.output and owner.usdc() == 999.98


async def test_the_httpx_transport_pays_once_for_an_idempotency_key(owner, desk, seller):
    async with httpx.AsyncClient(transport=PayingTransport(desk, max="0.05")) as http:
        seller.on_payment = seller.take_and_hang_up
        with pytest.raises(NoContent) as caught:
            await http.post(seller.url, json={"q": 1}, headers={"Idempotency-Key": "k"})
        seller.on_payment = None
        response = await http.post(seller.url, json={"q": 1}, headers={"Idempotency-Key": "k"})
    assert (caught.value.code, response.extensions["remit"].status) == ("paid_without_content", "confirmed")
    assert (response.status_code, "report" in response.json(), owner.usdc()) == (200, True, 999.99)
