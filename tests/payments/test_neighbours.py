"""Payments of one account that are under way at the same time."""

import asyncio

from remit.actions import send_intent
from remit.chains.evm.abi import APPROVE
from remit.wallet.evm.examiner import Examiner


async def test_three_processes_at_once_sign_no_more_than_the_balance_covers(owner):
    owner.configure(limits={"USDC": {"per_day": "5000"}})
    desks = [await owner.desk() for _ in range(3)]

    async def send(desk, after_s):
        await asyncio.sleep(after_s)
        return await desk.run(send_intent(desk.wallet, "180", "USDC", owner.friend))

    runs = await asyncio.gather(*(send(desks[n % 3], n / 50) for n in range(9)))
    assert sorted(run.status for run in runs) == ["confirmed"] * 5 + ["refused"] * 4
    assert (owner.nonce(), owner.usdc()) == (5, 100)


async def test_a_swap_passes_though_the_allowance_that_it_found_is_used_during_its_check(
    owner, desk, monkeypatch
):
    """As when an earlier swap of the same amount lands between two simulations."""
    token, router = owner.evm.chain.token("USDC").address, owner.evm.chain.routers["alpha"].address
    simulate = Examiner.simulate

    async def allow(units):
        owner.sign_elsewhere(owner.nonce(), token, "0x" + APPROVE.encode(router, units).hex())
        while owner.allowance() != units:
            await asyncio.sleep(0.01)

    async def simulate_and_use_it(*arguments):
        monkeypatch.setattr(Examiner, "simulate", simulate)
        found = await simulate(*arguments)
        await allow(0)
        return found

    await allow(50 * 10**6)
    monkeypatch.setattr(Examiner, "simulate", simulate_and_use_it)
    run = await owner.swap(desk)
    assert (run.status, owner.usdc(), owner.allowance()) == ("confirmed", 950, 0)
    assert not any(bid.problem for bid in run.bids)
