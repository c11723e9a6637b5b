"""`retry` needs final proof that no funds left and none can. Then the policy or a person decides afresh."""

import asyncio

import pytest

from remit import RemitError
from remit.chains.evm.transactions import Unsigned
from remit.chains.solana import SolanaKey
from remit.wallet import RefusalCode, Refused
from tests.payments.kit import yes


async def refuses_retry(desk, why, **options):
    with pytest.raises(RemitError, match=why) as refusal:
        await desk.retry("k", by="ann", confirm=yes, **options)
    assert refusal.value.code == "cannot_retry"


async def lose_the_nonce(owner, desk, **options):
    owner.evm.pause_mining()
    await owner.send(desk, key="k", wait_s=0, **options)
    owner.sign_elsewhere(0, owner.address)
    owner.evm.resume_mining()


async def test_a_payment_that_lost_its_nonce_is_paid_once_by_retries_at_once(owner, desk):
    await lose_the_nonce(owner, desk)
    assert "remit retry k" in (await owner.cli("status", "k", code=1)).stderr
    assert (await owner.send(desk, key="k")).status == "replaced"  # Asking again is no retry.
    desks = [desk, await owner.desk()]
    results = await asyncio.gather(*(each.retry("k", by="ann") for each in desks), return_exceptions=True)
    assert sorted(getattr(each, "code", None) or each.status for each in results) == [
        "cannot_retry",
        "confirmed",
    ]
    (run,) = await desk.history()
    assert ([past.status for past in run.earlier], owner.usdc(owner.friend)) == (["replaced"], 5)
    assert (await owner.json("retry", "k", "--yes", code=1))["error"]["code"] == "cannot_retry"


async def test_a_retry_needs_a_new_decision(owner, desk):
    await lose_the_nonce(owner, desk, to=owner.stranger, confirm=yes)
    await desk.resume("k")
    await owner.cli("retry", "k", code=3)  # Nobody is there to confirm it.
    waiting = await owner.json("retry", "k", "--unattended", code=4)
    assert (waiting["status"], owner.usdc(owner.stranger)) == ("waiting", 0)
    await refuses_retry(desk, "has not ended")
    assert (await desk.approve(waiting["requestId"], by="ann")).status == "confirmed"
    assert owner.usdc(owner.stranger) == 5


async def test_a_retry_is_bound_by_todays_limits(owner, desk):
    await lose_the_nonce(owner, desk)
    await desk.resume("k")
    owner.configure(limits={"USDC": {"per_day": "4"}})
    assert (await owner.json("retry", "k", "--yes", code=3))["problem"]["code"] == "over_daily_limit"


async def test_a_lost_nonce_is_no_proof_until_it_is_final(owner):
    owner.configure(evm={"finality": 3})
    desk = await owner.desk()
    await lose_the_nonce(owner, desk)
    assert (await desk.resume("k", wait_s=0)).status == "pending"
    await refuses_retry(desk, "may still land")
    owner.evm.mine(2)
    assert (await desk.resume("k", wait_s=0)).status == "replaced"
    await desk.retry("k", by="ann", wait_s=0)
    assert owner.usdc(owner.friend) == 5


async def test_a_persons_word_is_no_proof_but_the_empty_transaction_on_its_nonce_is(owner, proxied, desk):
    owner.reject_broadcasts()
    await owner.send(desk, key="k", wait_s=0)
    assert not (await desk.resolve("k", happened=False, by="ann")).can_retry
    await refuses_retry(desk, "a person's word")
    owner.proxy.hosted = None
    await desk.settle()
    assert ((await desk.retry("k", by="ann")).status, owner.usdc(owner.friend)) == ("confirmed", 5)


async def test_a_transaction_that_another_wallet_sped_up_is_confirmed_and_not_retried(owner, desk):
    owner.evm.pause_mining()
    (signed,) = (await owner.send(desk, key="k", wait_s=0)).receipt.transactions
    call = Unsigned.from_raw(signed.raw, owner.address).call
    faster = owner.sign_elsewhere(0, owner.evm.chain.token("USDC").address, call.data)
    owner.evm.resume_mining()
    await refuses_retry(desk, "may still land")
    run = await desk.resume("k")
    assert (run.status, run.receipt.action.hash) == ("confirmed", faster)
    assert run.receipt.fee == 10**19 - owner.evm.balance(owner.address, "ETH")
    await refuses_retry(desk, "it is confirmed")
    assert owner.usdc(owner.friend) == 5


async def test_a_denial_is_final(owner, desk):
    await desk.deny((await owner.send(desk, to=owner.stranger, key="k")).request_id, by="ann")
    await desk.cancel("k", by="ann")
    await refuses_retry(desk, "a denial is final")
    assert (await owner.send(desk, to=owner.stranger, key="k", confirm=yes)).problem.code == "denied"
    assert owner.nonce() == 0


@pytest.mark.parametrize("signed", [False, True])
async def test_only_the_owner_retries_what_the_owner_cancelled(owner, desk, signed):
    owner.evm.pause_mining()
    await owner.send(desk, key="mcp:k", wait_s=0, confirm=None if signed else "later")
    await desk.cancel("mcp:k", by="ann")
    owner.evm.resume_mining()
    async with owner.mcp() as client:
        send = {"amount": "5", "token": "USDC", "to": owner.friend, "key": "k"}
        assert (await client.call_tool("send", send)).structured_content["status"] == "cancelled"
        refusal = await client.call_tool("retry", {"key": "k"})
    assert refusal.is_error and "only the owner" in refusal.content[0].text
    assert owner.usdc(owner.friend) == 0
    await owner.cli("retry", "mcp:k", "--yes")
    assert owner.usdc(owner.friend) == 5


async def test_a_no_at_the_prompt_stands_until_a_person_is_asked_again(owner, desk):
    async def no(verdict):
        raise Refused(RefusalCode.DENIED, "you said no")

    await owner.send(desk, key="mcp:k", confirm="later")
    await desk.cancel("mcp:k", by="ann")
    assert (await desk.retry("mcp:k", by="ann", confirm=no)).problem.code == "denied"
    async with owner.mcp() as client:
        assert (await client.call_tool("retry", {"key": "k"})).is_error
        send = {"amount": "5", "token": "USDC", "to": owner.friend, "key": "k"}
        assert (await client.call_tool("send", send)).structured_content["code"] == "denied"
    assert owner.usdc(owner.friend) == 0
    assert (await owner.send(desk, key="mcp:k", confirm=yes)).status == "confirmed"


async def test_a_swap_that_the_price_overtook_is_retried_and_both_attempts_are_counted(
    owner, desk, move_price
):
    budget = await desk.wallet.budget("evm")
    await owner.swap_as_far_as_its_approval(desk)
    await move_price()
    assert ((await desk.resume("k")).status, owner.allowance()) == ("expired", 0)
    run = await desk.retry("k", by="ann")
    left, fees = await desk.wallet.budget("evm"), 10**19 - owner.evm.balance(owner.address, "ETH")
    assert (run.status, owner.usdc(), run.receipt.fee + run.earlier[0].fee) == ("confirmed", 950, fees)
    assert (budget["USDC"] - left["USDC"], budget["ETH"] - left["ETH"]) == (50 * 10**6, fees)


async def test_a_model_retries_a_solana_payment_once_it_has_expired(owner):
    solana, friend = owner.market.solana, SolanaKey.generate().address
    solana.fund(owner.solana_address, SOL="2")
    owner.configure(policy={"recipients": [friend]})
    desk = await owner.desk()
    solana.lose_transactions()
    try:
        await desk.request("send", {"amount": "1", "token": "SOL", "to": friend}, key="mcp:k", wait_s=0)
    finally:
        solana.lose_transactions(False)
    async with owner.mcp() as client:
        assert (await client.call_tool("retry", {"key": "k"})).is_error
        solana.advance(200)
        told = [await client.call_tool(tool, {"key": "k"}) for tool in ("status", "retry")]
    assert [each.structured_content["status"] for each in told] == ["expired", "confirmed"]
    assert solana.balance(friend, "SOL") == 10**9


async def test_a_swap_is_retried_with_a_new_minimum(owner, desk):
    await desk.request("swap", {"amount": "50", "sell": "USDC", "buy": "WETH", "min_out": "1"}, key="k")
    assert (await desk.retry("k", by="ann")).status == "failed"
    assert (await owner.json("retry", "k", "--min-out", "0.02", "--yes"))["status"] == "confirmed"
    assert owner.usdc() == 950


async def test_a_wallet_alone_commits_a_new_delivery_after_retry(owner, desk):
    wallet = desk.wallet
    await lose_the_nonce(owner, desk)
    assert (await wallet.commit(owner.delivery(wallet), key="k")).status == "replaced"
    await wallet.retry("k", by="ann")
    assert (await wallet.wait(await wallet.commit(owner.delivery(wallet), key="k"))).status == "confirmed"
    assert owner.usdc(owner.friend) == 5


async def test_an_earlier_attempts_receipt_cannot_cancel_or_speed_up_its_retry(owner, desk):
    wallet = desk.wallet
    owner.evm.pause_mining()
    first = await wallet.cancel(await wallet.commit(owner.delivery(wallet), key="k"))
    owner.evm.mine()
    await wallet.wait(first)
    await wallet.retry("k", by="owner")
    second = await wallet.commit(owner.delivery(wallet), key="k")
    assert [(await step(first)).status for step in (wallet.cancel, wallet.speed_up)] == ["cancelled"] * 2
    assert (await wallet.receipt("k")).transactions == second.transactions
