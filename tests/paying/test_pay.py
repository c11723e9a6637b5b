"""A paid request pays once and no more than was allowed, whatever its seller does. The chain is the judge."""

import asyncio
import time

import pytest
from aiohttp import web

from remit.actions import x402
from remit.actions.export import csv_lines
from remit.protocol import ConfigError, ProtocolError
from tests.paying.sellers import answering
from tests.payments.kit import new_address


def buy(desk, seller, key="k", max="0.05", **options):
    return desk.fetch(seller.url, max=max, key=key, **options)


async def test_a_key_pays_once_keeps_the_answer_and_binds_the_request(owner, desk, seller):
    runs = await asyncio.gather(*(buy(each, seller) for each in (desk, desk, await owner.desk())))
    run = await buy(desk, seller, max="0.02")
    assert (run.status, run.chain, run.reply.status_code, owner.usdc()) == ("confirmed", "evm", 200, 999.99)
    assert run.receipt.action.hash in run.body and {each.body for each in runs} == {run.body}
    assert (len(seller.requests), owner.nonce()) == (2, 0)
    assert ",0.01,USDC,0.01,USDC," in [line async for line in csv_lines(desk.export())][1]
    for other in ({"data": "x"}, {"method": "DELETE"}):
        with pytest.raises(ConfigError, match="another request"):
            await buy(desk, seller, **other)


async def test_it_sends_the_callers_body_and_headers_and_keeps_any_bytes(desk, seller):
    async def picture(request):
        await seller.honestly(request)
        return web.Response(body=b"\x89PNG\xff\0")

    seller.on_payment = picture
    run = await buy(desk, seller, data='{"q": 1}', headers={"Authorization": "Bearer s3cret"})
    for method, headers, body in seller.requests:
        sent = (method, headers["content-type"], headers["authorization"], body)
        assert sent == ("POST", "application/json", "Bearer s3cret", b'{"q": 1}')
    assert type(run).model_validate(run.to_dict()).content == b"\x89PNG\xff\0"
    assert "s3cret" not in str(run.to_dict())


@pytest.mark.parametrize(
    ("terms", "code"),
    [
        ({"amount": "50001"}, "price_too_high"),
        ({"amount": "-5"}, "unsupported_terms"),
        ({"scheme": "upto"}, "unsupported_terms"),
        ({"payTo": "bob\x1b[2J"}, "unsupported_terms"),
        ({"extra": {"assetTransferMethod": "permit2"}}, "unsupported_terms"),
        ({"extra": {"name": "USD Coin", "version": "1"}}, "wrong_domain"),
        ({"asset": new_address()}, "unknown_token"),
        ({"asset": "WETH"}, "wrong_token"),
        ({"payTo": "0x" + "00" * 20}, "wrong_recipient"),
        ({"network": "eip155:1"}, "wrong_chain"),
    ],
)
async def test_terms_that_were_not_asked_for_get_no_signature(owner, desk, seller, terms, code):
    seller.networks, seller.terms = "eip155", terms
    if terms.get("asset") == "WETH":
        seller.terms = {"asset": owner.evm.chain.token("WETH").address}
    run = await buy(desk, seller)
    assert (run.problem.code, run.receipt, seller.payments) == (code, None, [])
    assert run.outcome.isprintable()


async def test_a_seller_that_raises_its_price_gets_one_short_authorization(owner, desk, seller, skip_ahead):
    async def raise_price(_):
        seller.terms["amount"] = "20000"
        return seller.demand("the price has changed")

    seller.terms, seller.on_payment = {"maxTimeoutSeconds": 10**9}, raise_price
    budget = await desk.wallet.budget("evm")
    await buy(desk, seller)
    run = await buy(desk, seller)
    assert (run.status, run.body, run.can_retry) == ("pending", None, False)
    assert "the price has changed" in run.outcome
    (header,) = set(seller.payments)
    assert int(x402.decode(header)["payload"]["authorization"]["validBefore"]) <= time.time() + 330

    skip_ahead(400)
    owner.evm.mine()
    assert ((await desk.resume("k")).status, await desk.wallet.budget("evm")) == ("expired", budget)
    seller.on_payment = None
    assert ((await desk.retry("k", by="me")).status, owner.usdc()) == ("confirmed", 999.98)


@pytest.mark.parametrize("change", [{"amount": "10001"}, {"payTo": new_address()}, {"maxTimeoutSeconds": 61}])
async def test_terms_that_change_after_an_approval_are_put_to_the_owner_again(
    owner, desk, seller, skip_ahead, change
):
    first = await buy(desk, seller, confirm="later")
    assert f"GET {seller.url}" in first.verdict.preview
    seller.networks, seller.terms = "eip155", change
    skip_ahead(100)
    second = await desk.approve(first.request_id, by="me")
    assert (second.status, seller.payments) == ("waiting", []) and second.request_id != first.request_id


@pytest.mark.parametrize("fault", ["take_and_fail", "take_and_hang_up"])
async def test_paid_without_content_is_an_outcome_and_asking_again_costs_nothing(owner, desk, seller, fault):
    seller.on_payment = getattr(seller, fault)
    run = await buy(desk, seller)
    assert (run.status, run.problem.code, run.body) == ("confirmed", "paid_without_content", None)
    assert run.outcome.startswith("Paid without content: paid 0.01 USDC to 127.0.0.1") and not run.can_retry
    assert [n.codes async for n in desk.notices(after=0, follow=False)] == [("paid_without_content",)]
    seller.on_payment = None
    run = await buy(desk, seller)
    assert (run.problem, "report" in run.body, owner.usdc()) == (None, True, 999.99)
    assert len(set(seller.payments)) == 1


async def test_a_seller_that_settles_late_is_followed_to_a_final_block(owner, seller):
    owner.configure(evm={"finality": 2})
    desk, seller.on_payment = await owner.desk(), answering(text="on trust")
    run = await buy(desk, seller)
    assert (run.status, run.body) == ("pending", "on trust")
    await seller.settle(seller.payments[0])
    assert (await desk.resume("k")).receipt.action.block is not None
    owner.evm.reorganise()
    assert (await desk.resume("k")).receipt.action.block is None
    await seller.settle(seller.payments[0])
    owner.evm.mine()
    assert ((await desk.resume("k")).status, owner.usdc()) == ("confirmed", 999.99)


async def test_a_freeze_or_a_cancellation_keeps_the_authorization_at_home(desk, seller):
    seller.on_payment = answering(status=503)
    await buy(desk, seller)
    await desk.wallet.control.freeze(by="me")
    assert "frozen" in (await buy(desk, seller)).outcome
    assert (await buy(desk, seller, key="other")).problem.code == "frozen"
    await desk.wallet.control.unfreeze(by="me")
    await desk.cancel("k", by="me")
    assert ((await buy(desk, seller)).status, len(seller.requests)) == ("pending", 2)


async def test_what_is_free_is_kept_and_what_fails_is_not_paid(desk, seller):
    for status, code in ((500, "seller_error"), (402, "unsupported_terms")):
        seller.on_asking = answering(status=status)
        assert (await buy(desk, seller)).problem.code == code
    seller.on_asking = answering(text="free")
    for _ in range(2):
        run = await buy(desk, seller)
        assert (run.status, run.body, len(seller.requests)) == ("answered", "free", 3)


async def test_on_solana_it_is_found_by_its_own_signature_or_lapses(market, owner, desk, seller):
    market.solana.fund(owner.solana_address, USDC="0.025")
    seller.networks, seller.on_payment = "solana", answering(status=500)
    run = await buy(desk, seller, key="unused")
    assert run.status == "pending", run.outcome
    seller.on_payment = seller.take_and_hang_up
    assert (await buy(desk, seller)).problem.code == "paid_without_content"
    seller.on_payment = None
    run = await buy(desk, seller)
    assert (run.status, run.chain) == ("confirmed", "solana") and run.receipt.action.hash in run.body
    assert (await buy(desk, seller, key="third")).problem.code == "insufficient_funds"

    market.solana.advance(200)
    assert (await desk.resume("unused")).status == "expired"
    assert market.solana.balance(owner.solana_address, "USDC") == 15_000
    seller.terms = {"extra": {"feePayer": owner.solana_address}}
    assert (await buy(desk, seller, key="fee")).problem.code == "forbidden_call"


async def test_bad_input_names_its_field_and_stores_nothing(desk, seller):
    for field, values in [
        ("url", {"url": "file:///report"}),
        ("url", {"url": "api.example.com"}),
        ("url", {"url": seller.url.replace("//", "//me:pw@")}),
        ("max", {"max": "0"}),
        ("max", {"max": "0.0000001"}),
        ("max", {"max": "1 WETH", "token": "USDC"}),
        ("method", {"method": "CONNECT"}),
        ("data", {"data": "x" * 200_000}),
        ("headers", {"content_type": "a\r\nb: c"}),
    ]:
        with pytest.raises(ProtocolError) as caught:
            await desk.request("pay", {"url": seller.url, "max": "0.05 usdc"} | values)
        assert caught.value.field == field
    assert await desk.history() == []
