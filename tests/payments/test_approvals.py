"""An approval is spent once, within its hour, and binds each line that the person saw."""

import pytest
from solders.compute_budget import set_compute_unit_limit, set_compute_unit_price
from solders.keypair import Keypair

from remit import RemitError
from remit.wallet import ApprovalRequired
from tests.payments.kit import DAY, HOUR, yes
from tests.solana.kit import RENT, World


async def test_a_swap_approved_after_the_price_moved_has_ended(owner, desk, move_price):
    waiting = await owner.swap(desk, key="k", confirm="later")
    await move_price()
    run = await owner.json("approve", waiting.request_id, code=1)
    assert (run["status"], run["problem"]["code"]) == ("failed", "price_moved")
    owner.evm.reorganise(2)  # The price is back.
    await owner.cli("status", "k", code=1)
    assert (await desk.settle(), await desk.pending()) == ([], [])
    again = await owner.swap(desk, key="k", confirm="later")
    assert (again.status, again.request_id != waiting.request_id, owner.nonce()) == ("waiting", True, 0)


async def test_a_send_approved_when_the_balance_is_short_has_ended(owner, desk):
    waiting = await owner.send(desk, "900", owner.stranger, key="k")
    await owner.send(desk, "200")
    assert (await desk.approve(waiting.request_id, by="ann")).problem.code == "insufficient_funds"
    owner.evm.fund(owner.address, USDC="200")
    await owner.cli("status", "k", code=3)
    await owner.cli("approve", waiting.request_id, code=2)
    assert await desk.settle() == []
    assert ((await desk.retry("k", by="ann")).status, owner.usdc(owner.stranger)) == ("waiting", 0)


@pytest.mark.parametrize(
    ("then", "status"), [("wait", "confirmed"), ("deny", "refused"), ("lapse", "expired")]
)
async def test_an_approval_that_could_not_be_carried_out_shows_as_such(owner, desk, skip_ahead, then, status):
    async def unplugged():
        raise OSError("the device is unplugged")

    waiting = await owner.send(desk, to=owner.stranger, key="k")
    owner.before_signing(unplugged)
    run = await desk.approve(waiting.request_id, by="ann")
    assert (run.status, "may still be sent" in run.outcome) == ("approved", True)
    assert [each.status for each in await desk.pending()] == ["approved"]
    owner.before_signing(None)
    if then == "deny":
        await desk.deny(waiting.request_id, by="ann")
    skip_ahead(HOUR if then == "lapse" else 0)
    await desk.settle()
    assert ((await desk.resume("k")).status, owner.usdc(owner.stranger)) == (status, 5 * (then == "wait"))


async def test_an_approval_object_pays_once_and_lasts_an_hour(owner, desk, skip_ahead):
    wallet = desk.wallet

    def delivery():
        return owner.delivery(wallet, to=owner.stranger)

    verdict = await wallet.check(delivery())
    spent, unspent = verdict.approval("ann"), verdict.approval("ann")
    await wallet.wait(await wallet.commit(delivery(), approval=spent))
    with pytest.raises(ApprovalRequired, match="been used"):
        await (await owner.desk()).wallet.commit(delivery(), approval=spent)
    skip_ahead(3 * DAY)
    for approval, why in ((spent, "been used"), (unspent, "lapsed")):
        with pytest.raises(ApprovalRequired, match=why):
            await wallet.commit(delivery(), approval=approval)
    assert owner.usdc(owner.stranger) == 5


async def test_an_approval_that_lapses_while_the_signer_works_is_not_used(owner, desk, skip_ahead):
    async def type_a_password():
        skip_ahead(20)

    wallet = desk.wallet
    approval = await yes(await wallet.check(owner.delivery(wallet, to=owner.stranger)))
    skip_ahead(HOUR - 10)
    owner.before_signing(type_a_password)
    with pytest.raises(RemitError):
        await wallet.commit(owner.delivery(wallet, to=owner.stranger), approval=approval)
    assert owner.nonce() == 0


async def test_rent_that_was_approved_cannot_be_spent_as_fee(market):
    world, friend = World(market.solana), Keypair().pubkey()
    async with world.wallet() as wallet:
        verdict = await wallet.check(world.transfer("USDC", 10**6, to=friend))
        assert verdict.plan.rent == RENT
        world.fund(friend, USDC="1")
        dear = set_compute_unit_limit(100_000), set_compute_unit_price(15 * 10**6)
        with pytest.raises(ApprovalRequired, match="the network fee may be"):
            await wallet.commit(world.transfer("USDC", 10**6, *dear, to=friend), approval=await yes(verdict))
    assert world.balance(friend, "USDC") == 10**6


async def test_a_request_that_nobody_decides_in_a_day_has_ended_at_every_door(owner, desk, skip_ahead):
    async with owner.mcp() as client:
        send = {"amount": "5", "token": "USDC", "to": owner.stranger, "key": "k"}
        id = (await client.call_tool("send", send)).structured_content["requestId"]
        skip_ahead(DAY - 60)
        assert len(await desk.pending()) == 1
        skip_ahead(61)
        assert (await client.call_tool("status", {"key": "k"})).structured_content["status"] == "expired"
    assert await owner.json("pending") == []
    assert [run["status"] for run in await owner.json("history")] == ["expired"]
    assert (await owner.json("approve", id, code=2))["error"]["code"] == "already_decided"
    assert owner.nonce() == 0
