"""Stopping never signs the action, and `resolve` is the last resort."""

import asyncio
import time

import pytest

from remit import RemitError
from remit.actions import send_intent
from remit.protocol import NATIVE
from remit.wallet import Refused
from tests.payments.kit import GWEI, roles, rpc

STOPS = {
    "status --cancel": lambda owner, desk: owner.cli("status", "k", "--cancel", code=1),
    "resolve": lambda owner, desk: owner.cli("resolve", "k", "--did-not-happen"),
}


@pytest.mark.parametrize("stop", STOPS)
async def test_stopping_after_the_approval_never_signs_the_swap(owner, desk, stop):
    budget = (await desk.wallet.budget("evm"))["USDC"]
    await owner.swap_as_far_as_its_approval(desk)
    await STOPS[stop](owner, desk)
    await desk.settle()
    run = await owner.swap(desk, key="k")
    assert (run.status, roles(run)) == ("cancelled", ["approve", "revoke"])
    assert (owner.usdc(), owner.allowance(), (await desk.wallet.budget("evm"))["USDC"]) == (1000, 0, budget)


async def test_listing_and_stopping_another_payment_sign_no_swap(owner, desk):
    await owner.swap_as_far_as_its_approval(desk)
    waiting = await owner.send(desk, to=owner.stranger)
    for command in (["pending"], ["history"], ["balances"], ["deny", waiting.request_id]):
        await owner.cli(*command)
    with pytest.raises(RemitError, match="has not happened"):
        await desk.resolve("k", happened=True, by="ann")
    assert (roles(await desk.get("k")), owner.nonce()) == (["approve"], 1)


async def test_a_transaction_in_the_nodes_pool_cannot_be_resolved(owner):
    owner.configure(limits={"USDC": {"per_day": "100"}})
    desk = await owner.desk()
    owner.evm.pause_mining()
    await owner.send(desk, "60", key="k", wait_s=0)
    for word in ("--did-not-happen", "--happened"):
        error = (await owner.json("resolve", "k", word, code=1))["error"]
        assert (error["code"], "--cancel" in error["message"]) == ("cannot_resolve", True)
    assert (await owner.send(desk, "60", wait_s=0)).problem.code == "over_daily_limit"
    owner.evm.resume_mining()
    assert ((await desk.resume("k")).status, owner.usdc(owner.friend)) == ("confirmed", 60)


async def test_the_account_goes_on_after_a_rejected_transaction_is_resolved(owner, proxied, desk):
    owner.reject_broadcasts()
    assert (await owner.send(desk, "1", key="k", wait_s=0)).status == "pending"
    assert (await desk.resolve("k", happened=False, by="ann")).status == "cancelled"
    owner.proxy.hosted = None
    assert [(await owner.send(desk, amount)).status for amount in ("10", "100")] == ["confirmed"] * 2
    assert ((await desk.resume("k")).status, owner.usdc(owner.friend)) == ("cancelled", 110)


async def test_a_resolved_payment_that_lands_after_all_is_shown_and_counted_as_paid(owner, proxied, desk):
    budget = (await desk.wallet.budget("evm"))["USDC"]
    owner.reject_broadcasts()
    (signed,) = (await owner.send(desk, key="k", wait_s=0)).receipt.transactions
    await desk.resolve("k", happened=False, by="ann")
    assert (await desk.wallet.budget("evm"))["USDC"] == budget - 5 * 10**6
    rpc(owner.evm.url, "eth_sendRawTransaction", signed.raw)  # Another node had the bytes.
    owner.proxy.hosted = None
    await desk.settle()
    assert ((await desk.get("k")).status, owner.usdc(owner.friend)) == ("confirmed", 5)
    assert (await desk.wallet.budget("evm"))["USDC"] == budget - 5 * 10**6


async def test_a_signer_that_raises_does_not_break_cancel_resolve_or_settle(owner, desk):
    async def unplugged():
        raise OSError("the device is unplugged")

    await owner.swap_as_far_as_its_approval(desk)
    owner.before_signing(unplugged)
    (run,) = await desk.settle()
    assert (run.status, "unplugged" in run.outcome) == ("pending", True)
    assert (await desk.cancel("k", by="ann")).status == "pending"
    assert (await desk.resolve("k", happened=False, by="ann")).status == "pending"
    unsigned = await owner.send(desk)
    assert (unsigned.status, unsigned.problem.code) == ("failed", "signer_failed")

    owner.before_signing(None)
    run = await desk.resume("k")
    assert (run.status, roles(run), owner.allowance()) == ("cancelled", ["approve", "revoke"], 0)


async def test_a_signature_that_comes_after_the_deadline_is_not_sent(owner, desk, skip_ahead):
    async def type_a_password():
        skip_ahead(25)

    owner.before_signing(type_a_password)
    run = await desk.run(send_intent(desk.wallet, "5", "USDC", owner.friend, deadline=int(time.time()) + 20))
    assert ("deadline" in run.problem.code, run.receipt, owner.nonce()) == (True, None, 0)


@pytest.mark.parametrize("stop", ["cancel", "deny"])
async def test_a_slow_signer_holds_up_nothing_and_a_stop_meanwhile_holds(owner, desk, stop):
    asked, typed = asyncio.Event(), asyncio.Event()

    async def type_a_password():
        owner.before_signing(None)
        asked.set()
        await typed.wait()

    waiting = await owner.send(desk, to=owner.stranger, key="slow")
    owner.before_signing(type_a_password)
    slow = asyncio.create_task(desk.approve(waiting.request_id, by="ann"))
    await asked.wait()
    other = await owner.desk()
    assert (await owner.send(other)).status == "confirmed"
    await other.settle()
    await (other.cancel("slow", by="ann") if stop == "cancel" else other.deny(waiting.request_id, by="ann"))
    typed.set()
    assert ((await slow).receipt, owner.usdc(owner.stranger), owner.nonce()) == (None, 0, 1)


async def test_a_revocation_is_priced_to_land_or_says_what_to_do(owner, desk):
    await owner.swap_as_far_as_its_approval(desk)
    owner.evm.set_base_fee(15 * GWEI)
    owner.evm.mine()
    run = await desk.cancel("k", by="ann")
    assert (roles(run), "--speed-up" in run.outcome) == (["approve"], True)
    assert (await owner.send(desk)).status == "confirmed"  # Nothing blocks the account.
    run = await owner.json("status", "k", "--speed-up", code=1)
    assert (run["status"], owner.allowance(), owner.usdc()) == ("cancelled", 0, 995)


async def test_speeding_up_an_approval_keeps_the_whole_payment_within_the_cap(owner):
    cap = 2 * 10**15
    owner.configure(evm={"max_network_fee": "0.002"})
    desk = await owner.desk()
    owner.evm.pause_mining()
    await owner.swap(desk, key="k", wait_s=0)
    with pytest.raises(Refused, match="max_network_fee"):
        for gwei in (4, 10):
            owner.evm.set_base_fee(gwei * GWEI)  # Too dear for what waits, so the block stays empty.
            owner.evm.mine()
            receipt = (await desk.speed_up("k")).receipt
            assert receipt.spending()[NATIVE] <= cap
    owner.evm.set_base_fee(GWEI)
    owner.evm.resume_mining()
    await desk.resume("k", wait_s=0)
    assert 10**19 - owner.evm.balance(owner.address, "ETH") <= cap
