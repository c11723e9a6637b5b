"""What a model or a grant can make the wallet fetch. Every name here leads to the test's own seller."""

import asyncio
import socket

import pytest
from aiohttp import web

from remit.actions import sellers
from remit.actions.granted import GrantDesk
from remit.wallet import Policy, hosts
from tests.paying.sellers import answering


@pytest.fixture
def named(seller, monkeypatch):
    """The seller's URL under a name that a stub resolver answers, and the names that it was asked for."""
    asked, real = [], socket.getaddrinfo

    def resolve(host, *more, **options):
        if host != "127.0.0.1":
            asked.append(host)
        return real("127.0.0.1", *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return seller.url.replace("127.0.0.1", "shop.test"), asked


def ask(desk, url, key="k", **values):
    return desk.request("pay", {"url": url, "max": "0.05"} | values, key=key)


async def test_an_unlisted_host_is_not_even_looked_up_before_a_person_approves(owner, desk, seller, named):
    url, looked_up = named
    run = await ask(desk, url, data="the secret plan")
    assert (run.status, looked_up, seller.requests) == ("waiting", [], [])
    assert all(
        words in run.verdict.preview for words in ("up to 0.05 USDC", f"POST {url}", "the secret plan")
    )
    await ask(desk, url, data="the secret plan", content_type="added/later")
    run = await desk.approve(run.request_id, by="me")
    assert (run.status, run.approved_by, owner.usdc()) == ("confirmed", "me", 999.99)
    assert "added/later" not in str(seller.requests)


async def test_headers_that_come_while_a_person_is_asked_are_not_sent(desk, seller):
    async def confirm(verdict):
        assert "content-type: text/shown" in verdict.preview
        late.append(asyncio.create_task(ask(desk, seller.url, content_type="added/later")))
        await asyncio.sleep(0.3)
        return verdict.approval("me")

    late, values = [], {"url": seller.url, "max": "0.05", "content_type": "text/shown"}
    assert (await desk.request("pay", values, key="k", confirm=confirm)).status == "confirmed"
    await late[0]
    assert "added/later" not in str(seller.requests)


async def test_an_approval_to_reach_a_host_ends_after_an_hour(desk, seller, named, skip_ahead):
    seller.on_payment, url = seller.take_and_fail, f"{named[0]}?api_key=secret"
    await desk.approve((await ask(desk, url)).request_id, by="me")
    sent = len(seller.requests)
    skip_ahead(3601)
    assert ((await ask(desk, url)).status, len(seller.requests)) == ("confirmed", sent)
    notices = [notice.to_dict() async for notice in desk.notices(after=0, follow=False)]
    assert notices and "secret" not in str(notices)


async def test_an_approved_request_is_not_sent_over_and_over_while_the_node_is_down(
    owner, proxied, desk, seller, named
):
    waiting = await ask(desk, named[0], data="act")
    owner.proxy.drop("eth_call", "before", times=1000)
    assert (await desk.approve(waiting.request_id, by="me")).status == "failed"
    await desk.settle()
    assert len(seller.requests) == 1


async def test_the_owners_reach_does_not_pass_to_another_caller_of_the_key(owner, seller):
    owner.configure(policy={"hosts": []})
    desk, seller.on_asking = await owner.desk(), answering(status=500)
    assert (await desk.fetch(seller.url, max="0.05", key="k")).status == "failed"
    assert ((await ask(desk, seller.url)).status, len(seller.requests)) == ("waiting", 1)


async def test_a_grant_without_a_budget_for_the_token_sends_nothing(desk, seller):
    await desk.wallet.control.add_grant("bot", by="me", per_day={"ETH": "1"})
    run = await ask(GrantDesk(desk, "bot"), seller.url, method="DELETE")
    assert (run.problem.code, seller.requests) == ("not_granted", [])


async def test_a_sellers_cookies_and_bulky_headers_are_not_kept(desk, seller):
    bulk = {f"x-{n}": "a" * 7000 for n in range(20)}
    seller.on_asking = answering(text="free", headers=bulk | {"set-cookie": "s=1"})
    kept = (await ask(desk, seller.url)).reply.headers
    assert ("content-type" in kept, "set-cookie" in kept, len(str(kept)) < 20_000) == (True, False, True)


async def test_an_approval_in_advance_holds_on_any_chain_and_only_to_its_ceiling(
    market, owner, desk, seller, named
):
    market.solana.fund(owner.solana_address, USDC="1")
    seller.networks = "solana"
    first, second = await ask(desk, named[0], key="a"), await ask(desk, named[0], key="b", max="0.005")
    assert (await desk.approve(first.request_id, by="me")).status == "confirmed"
    await ask(desk, named[0], key="b", max="1")
    assert (await desk.approve(second.request_id, by="me")).status == "waiting"
    assert len(seller.payments) == 1


@pytest.mark.parametrize("listed", [[], ["shop.test"], ["127.0.0.1:1"], ["localhost"]])
async def test_no_approval_or_name_reaches_a_private_address_that_is_not_listed(owner, seller, named, listed):
    owner.configure(policy={"hosts": listed})
    desk = await owner.desk()
    for url in (named[0], seller.url):
        if (run := await ask(desk, url, key=url)).status == "waiting":
            run = await desk.approve(run.request_id, by="me")
        assert (run.problem.code, seller.requests) == ("private_address", [])


async def test_the_owner_sees_any_hosts_price_and_is_asked_before_it_is_paid(owner, seller):
    owner.configure(policy={"hosts": []})
    desk = await owner.desk()
    run = await desk.fetch(seller.url, max="0.05")
    assert [each.code for each in run.verdict.reasons] == ["host_not_listed"]
    assert "Leaves: 0.01 USDC" in run.verdict.preview and seller.payments == []
    assert (await desk.approve(run.request_id, by="me")).status == "confirmed"


async def test_redirects_size_time_and_plain_http_are_limited(desk, seller, monkeypatch):
    async def stall(_):
        await asyncio.sleep(5)
        return web.Response()

    monkeypatch.setattr(sellers, "MAX_CONTENT_BYTES", 1000)
    for act, code in [
        (answering(status=307, headers={"location": seller.url}), "seller_error"),
        (answering(body=bytes(1001)), "too_large"),
        (stall, "seller_unavailable"),
    ]:
        monkeypatch.setattr(sellers, "TIMEOUT_S", 0.3 if act is stall else 60)
        seller.on_asking = act
        assert (await ask(desk, seller.url)).problem.code == code
    asked = len(seller.requests)
    monkeypatch.setattr(hosts, "is_public", lambda _: True)
    assert ((await ask(desk, seller.url)).problem.code, len(seller.requests)) == ("insecure_url", asked)
    assert asked <= 3


def test_private_addresses_are_known_in_every_spelling():
    private = "127.0.0.1 10.1.2.3 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 :: fe80::1 fd00::1 fec0::1"
    wrapped = "::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1"
    assert not any(map(hosts.is_public, f"{private} {wrapped}".split()))
    assert all(map(hosts.is_public, ["93.184.216.34", "2606:2800::1", "64:ff9b::5db8:d822"]))


def test_hosts_are_read_as_people_type_them():
    listed = Policy(
        hosts=[" API.Example.com ", "https://b.example/", "c.example:8443", "::1", "bücher.example"]
    ).hosts
    for url, expected in {
        "https://api.example.com./x": True,
        "https://b.example:444/": True,
        "https://c.example:8443/": True,
        "http://[::1]:9/": True,
        "https://BÜCHER.example/": True,
        "https://c.example/": False,
        "https://api.example.com.evil.test/": False,
        "https://evil.test/api.example.com": False,
    }.items():
        assert hosts.is_listed(hosts.check_url(url), listed) == expected, url
    for typed in ("*.example.com", "example.com/v1", "", "a b"):
        with pytest.raises(ValueError, match="should be a host"):
            Policy(hosts=[typed])
