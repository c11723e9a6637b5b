"""What becomes of a deposit, against Across's own contract."""

import asyncio
import itertools
import multiprocessing
import signal
import threading
import time

import pytest

from remit import RemitError, TransferIntent
from remit.agents.evm_transfer import transfer_transaction
from remit.chains.evm.abi import TRANSFER
from tests.bridges import crashing
from tests.bridges.worlds import STRANGER, deposited, word
from tests.support.deals import deliver
from tests.support.faults import FaultyProxy


async def refusal(call):
    with pytest.raises(RemitError) as error:
        await call
    return error.value.code, error.value.message


def transfer(owner):
    intent = TransferIntent.of(owner.world.here.tokens["USDC"], 10**6, STRANGER, user=owner.user)
    return deliver(intent, tx=transfer_transaction(intent).to_dict())


async def test_a_false_fill_confirms_nothing(owner, world):
    wallet, there = owner.wallet(), world.there
    receipt = await deposited(wallet, owner.deal())
    for changes in (
        {"outputAmount": 1},
        {"recipient": word(STRANGER)},
        {"outputToken": word(there.tokens["DAI"])},
        {"originChainId": 1},
        {"depositId": receipt.crossing.deposit_id + 1},
    ):
        assert world.fill(**changes)
    there.send(there.tokens["USDC"], TRANSFER.encode(owner.address, 50 * 10**18))
    slow = world.abi.call("requestSlowFill", **world.deposits()[-1], originChainId=world.here.number)
    there.send(there.pool, slow)
    assert (await wallet.refresh(receipt)).status == "pending"
    assert world.fill()
    assert (await wallet.wait(receipt)).status == "confirmed"


async def test_twin_deposits_are_told_apart(owner, world):
    wallet, terms = owner.wallet(), owner.terms(owner.intent())
    first, second = [await deposited(wallet, owner.deal(**terms)) for _ in range(2)]
    assert world.fill()
    assert [(await wallet.wait(second)).status, (await wallet.refresh(first)).status] == [
        "confirmed",
        "pending",
    ]


async def test_a_fill_counts_only_once_it_is_final(owner, world):
    wallet = owner.wallet(there={"finality": 3})
    receipt = await deposited(wallet, owner.deal())
    assert world.fill()
    assert (await wallet.refresh(receipt)).detail == "waiting for finality on there, where it has been filled"
    world.there.reorganise(1)
    world.there.mine(3)
    assert "waiting for a relayer" in (await wallet.refresh(receipt)).detail
    assert world.fill()
    world.there.mine(2)
    assert (await wallet.wait(receipt)).status == "confirmed"


async def test_a_deposit_that_is_mined_again_is_followed_under_its_new_id(owner, world):
    wallet, here = owner.wallet(here={"finality": 3}), world.here
    receipt = await wallet.commit(owner.deal(owner.intent("1", "ETH")))
    here.mined(receipt.action.hash)
    assert world.fill()
    assert (await wallet.refresh(receipt)).status == "pending"
    here.reorganise(1)
    here.send(here.pool, world.abi.call("deposit", **owner.terms(owner.intent())))
    await wallet.refresh(receipt)
    here.mined(receipt.action.hash)
    here.mine(3)
    receipt = await wallet.refresh(receipt)
    assert (receipt.status, receipt.crossing.deposit_id) == ("pending", 1)


async def test_past_its_deadline_a_refund_is_due_and_the_funds_count_as_gone(owner, world):
    wallet, here = owner.wallet(there={"finality": 2}), world.here
    budget = (await wallet.budget("here"))["USDC"]
    receipt = await deposited(wallet, deal := owner.deal())
    here.send(here.tokens["USDC"], TRANSFER.encode(owner.address, 50 * 10**6))  # It looks like a refund.
    world.there.advance_time(3 * 3600)
    assert (await wallet.refresh(receipt)).status == "pending"  # That block is not final.
    assert not world.fill()

    receipt = await wallet.wait(receipt)
    assert (receipt.status, receipt.received) == ("refund_due", None)
    assert "owes this wallet 50 USDC on here" in receipt.detail
    assert (await wallet.budget("here"))["USDC"] == budget - 50 * 10**6
    code, why = await refusal(wallet.retry(receipt.key, by="ann"))
    assert code == "cannot_retry" and "funds have left" in why
    assert await wallet.commit(deal) == await wallet.cancel(receipt) == receipt
    assert len(world.deposits()) == 1


async def test_while_it_waits_nothing_pretends_that_it_can_be_stopped(owner, world):
    wallet = owner.wallet()
    receipt = await deposited(wallet, owner.deal())
    for code, call in [
        ("cannot_cancel", wallet.cancel(receipt)),
        ("cannot_retry", wallet.retry(receipt.key, by="ann")),
        ("cannot_resolve", wallet.resolve(receipt.key, happened=False, by="ann")),
        ("cannot_resolve", wallet.resolve(receipt.key, happened=True, by="ann")),
        ("nothing_to_speed_up", wallet.speed_up(receipt)),
    ]:
        found, why = await refusal(call)
        assert found == code and "funds have left" in why
    assert await wallet.refresh(receipt) == receipt


async def test_a_deposit_that_hangs_past_its_deadline_is_not_sped_up(owner, world, monkeypatch):
    wallet = owner.wallet()
    world.here.pause()
    try:
        receipt = await wallet.speed_up(await wallet.commit(owner.deal(owner.intent("1", "ETH"))))
        monkeypatch.setattr(time, "time", lambda before=time.time: before() + 3 * 3600)
        code, why = await refusal(wallet.speed_up(receipt))
        assert code == "nothing_to_speed_up" and "cancel it" in why
        await wallet.speed_up(await wallet.cancel(receipt))
    finally:
        world.here.resume()
    assert ((await wallet.wait(receipt)).status, world.deposits()) == ("cancelled", [])


async def test_a_cancellation_before_the_deposit_leaves_no_allowance(owner, world):
    wallet, here = owner.wallet(), world.here
    receipt = await wallet.wait(await wallet.cancel(await wallet.commit(owner.deal())))
    assert (receipt.status, world.deposits()) == ("cancelled", [])
    assert (here.balance(owner.address, "USDC"), here.allowance(owner.address, "USDC", here.pool)) == (
        10**9,
        0,
    )


async def test_a_destination_that_hangs_holds_up_no_payment(owner, world):
    with FaultyProxy(world.there.url) as proxy:
        wallet, mended = owner.wallet(there={"rpc": proxy.url}), threading.Event()
        receipt = await deposited(wallet, owner.deal())
        proxy.fault = lambda _: not mended.wait()
        try:
            assert (await wallet.wait(await wallet.commit(transfer(owner)))).status == "confirmed"
            assert "cannot be looked up" in (await wallet.refresh(receipt)).detail
        finally:
            mended.set()
        assert world.fill()
        assert (await wallet.wait(receipt)).status == "confirmed"


async def test_where_the_destination_cannot_tell_only_a_fill_can_be_vouched_for(owner, world):
    receipt = await deposited(owner.wallet(), owner.deal())
    blind = owner.wallet(there={"rpc": world.here.url})
    assert (await refusal(blind.resolve(receipt.key, happened=False, by="ann")))[0] == "cannot_resolve"
    assert (await blind.resolve(receipt.key, happened=True, by="ann")).status == "confirmed"
    world.there.advance_time(3 * 3600)
    await (mended := owner.wallet()).settle()
    assert (await mended.receipt(receipt.key)).status == "refund_due"


async def test_a_word_that_it_did_not_happen_yields_to_the_deposit(owner, world):
    receipt = await owner.wallet().commit(owner.deal(owner.intent("1", "ETH")))
    world.here.mined(receipt.action.hash)
    blind = owner.wallet(here={"rpc": world.there.url})
    assert (await blind.resolve(receipt.key, happened=False, by="ann")).status == "cancelled"
    await (mended := owner.wallet(there={"rpc": world.here.url})).settle()
    assert (await mended.receipt(receipt.key)).awaits_fill


async def test_a_bridge_that_is_killed_and_resumed_deposits_once(owner, world):
    """SIGKILL comes at every third moment, so both before and after exchanges with either node."""
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["pytest", "remit.wallet.evm"])

    def relay():
        for deposit in world.deposits(start):
            world.fill(deposit)

    def killed_at(index, delivery):
        chains = [dict(each) for each in owner.chains({"rpc": here.url}, {"rpc": there.url})]
        settings = (chains, owner.secret, dict(owner.policy()), owner.store, delivery.to_json())
        child, steps, lock = forks.Process(target=crashing.bridge, args=settings), [], threading.Lock()

        def kill(step):
            with lock:
                steps.append(step)
                if len(steps) > index:
                    child.kill()
                elif "eth_getBlockByNumber" in step.methods:
                    relay()
                return len(steps) > index

        here.fault = there.fault = kill
        with lock:
            child.start()
        child.join()
        assert child.exitcode in (0, -signal.SIGKILL)
        with lock:
            return child.exitcode != 0

    with FaultyProxy(world.here.url) as here, FaultyProxy(world.there.url) as there:
        for index in itertools.count():
            start, deal = int(world.here.rpc("eth_blockNumber"), 16) + 1, owner.deal(owner.intent("1"))
            was_killed = await asyncio.to_thread(killed_at, 3 * index, deal)
            async with owner.wallet() as restarted:
                receipt = await deposited(restarted, deal)
                relay()
                assert (await restarted.wait(receipt)).status == "confirmed"
            assert world.here.balance(owner.address, "USDC") == (999 - index) * 10**6
            assert world.there.balance(owner.address, "USDC") == (index + 1) * 999 * 10**15
            if not was_killed:
                break
    assert index >= 8
