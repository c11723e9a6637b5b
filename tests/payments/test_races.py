"""Two records, two attempts or two signings that could be taken for one another."""

import asyncio

import pytest

from remit import Delivery
from tests.payments.kit import roles


async def test_a_delivery_fetched_under_a_renewed_id_is_still_its_keys(owner, desk):
    assert (await owner.send(desk, "1001", key="k", confirm="later")).status == "refused"
    owner.evm.fund(owner.address, USDC="2000")
    waiting = await owner.send(desk, "1001", key="k", confirm="later")
    request = await desk.wallet.approve(waiting.request_id, by="owner")
    receipt = await desk.wallet.wait(await desk.wallet.commit(Delivery.from_json(request.delivery)))
    await desk.settle()
    assert (receipt.key, owner.usdc(owner.friend)) == ("k", 1001)


async def test_an_interruption_that_was_shown_is_not_paid_by_asking_how_it_stands(owner, desk):
    async def hang():
        signing.set()
        await asyncio.Event().wait()

    signing = asyncio.Event()
    owner.before_signing(hang)
    task = asyncio.create_task(owner.send(desk, key="k"))
    await signing.wait()
    task.cancel()
    await asyncio.wait([task])
    owner.before_signing(None)
    assert (await desk.get("k")).problem.code == "interrupted"
    assert ((await owner.send(desk, key="k", reopen=False)).status, owner.usdc(owner.friend)) == ("failed", 0)


async def test_an_earlier_attempts_receipt_steers_nothing(owner, desk):
    wallet = desk.wallet
    owner.evm.pause_mining()
    first = await wallet.cancel(await wallet.commit(owner.delivery(wallet), key="k"))
    owner.evm.mine()
    await wallet.wait(first)
    await wallet.retry("k", by="owner")
    second = await wallet.commit(owner.delivery(wallet), key="k")
    assert [(await step(first)).status for step in (wallet.cancel, wallet.speed_up)] == ["cancelled"] * 2
    assert (await wallet.receipt("k")).transactions == second.transactions


async def test_a_node_without_history_holds_up_only_the_payment_that_needs_it(owner, monkeypatch):
    def no_history(call, reply):
        if call["method"] == "eth_getTransactionCount" and call["params"][1].startswith("0x"):
            return {"id": call["id"], "error": {"code": -32000, "message": "header not found"}}
        return None

    monkeypatch.setattr("remit.chains.rpc._FIRST_PAUSE_S", 0.001)
    owner.use_proxy()
    desk = await owner.desk()
    owner.evm.pause_mining()
    await owner.swap(desk, key="first", wait_s=0)
    owner.evm.mine()
    await desk.resume("first", wait_s=0)
    owner.sign_elsewhere(1, owner.stranger)
    owner.evm.resume_mining()
    owner.proxy.rewrite = no_history
    assert (await owner.send(desk, wait_s=30)).status == "confirmed"

    resolved = await desk.resolve("first", happened=False, by="owner")
    assert (resolved.status, "may still stand" in resolved.outcome) == ("cancelled", True)
    await desk.settle()
    assert roles(await owner.swap(desk, wait_s=30)) == ["action"]


async def test_a_signer_that_is_always_slow_is_soon_asked_once_for_each_payment(owner, monkeypatch):
    async def slowly():
        asked.append(None)
        await asyncio.sleep(0.3)

    monkeypatch.setattr("remit.wallet.teller._LEAST_TURN_S", 0.05)
    wallet, asked = (await owner.desk()).wallet, []
    owner.before_signing(slowly)
    await wallet.commit(owner.delivery(wallet))
    await asyncio.gather(*(wallet.commit(owner.delivery(wallet)) for _ in range(4)))
    assert (owner.usdc(owner.friend), len(asked) < 8) == (25, True)


async def test_a_node_that_is_wholly_behind_never_gets_a_used_nonce(owner):
    def behind(call, reply):
        old = {"eth_getTransactionCount": "0x0", "eth_getTransactionReceipt": None}
        return reply | {"result": old[call["method"]]} if call["method"] in old else None

    owner.use_proxy()
    desk = await owner.desk()
    await owner.send(desk)
    owner.proxy.rewrite = behind
    await owner.send(desk, "6", key="k", wait_s=0)
    owner.proxy.rewrite = None
    assert ((await desk.resume("k")).status, owner.usdc(owner.friend)) == ("confirmed", 11)


@pytest.mark.parametrize("goes_on", [True, False])
async def test_a_chain_that_has_lost_a_final_block_takes_payments_again(owner, desk, skip_ahead, goes_on):
    """If it has newer blocks, its nonce is believed. Until then it may be a node that lags."""
    await owner.send(desk)
    owner.evm.reorganise(1)
    if goes_on:
        skip_ahead(5)
        owner.evm.mine()
    run = await owner.send(desk, "6", key="k", wait_s=0)
    if not goes_on:
        assert "speeding this up fills its place" in run.outcome
        await desk.speed_up("k")
    run = await desk.resume("k")
    assert (run.status, roles(run), owner.usdc(owner.friend)) == (
        "confirmed",
        ["cancel", "action"][goes_on:],
        6,
    )
