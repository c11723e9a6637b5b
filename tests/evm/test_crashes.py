"""A commit, cut off on both sides of each of its exchanges with the node, moves the funds once."""

import asyncio
import itertools
import multiprocessing
import signal
import threading

from remit.chains.rpc import RpcUnavailable
from tests.evm import crashing
from tests.evm.owners import roles, settle
from tests.evm.worlds import Anvil
from tests.support.faults import FaultyProxy

LEAST_STEPS_PER_TRANSACTION = 6  # Both sides of a simulation, a broadcast and a look.


async def deal(owner):
    """One that spends 1 USDC. A swap has twice the steps of a transfer, so it goes to the faster node."""
    return await owner.swap("1") if isinstance(owner.world, Anvil) else owner.transfer("1")


def assert_moved(owner, receipt, times):
    approval = [("approve", "confirmed")] if receipt.order.kind == "swap" else []
    assert roles(receipt) == [*approval, ("action", "confirmed")]
    assert (owner.balance("USDC"), owner.allowance("USDC")) == ((1000 - times) * 10**6, 0)
    assert owner.world.nonce(owner.address) == len(receipt.transactions) * times


def killed_at(index, proxy, owner, delivery):
    """Commit in another process, and SIGKILL it at this step. False if it had finished by then."""
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["pytest", "remit.wallet.evm"])
    settings = (dict(owner.chain(rpc=proxy.url)), owner.secret, dict(owner.policy()), owner.store)
    child = forks.Process(target=crashing.commit, args=(*settings, delivery.to_json()))
    started = threading.Event()

    def kill(step):
        if step.index == index:
            started.wait()
            child.kill()
        return step.index >= index

    proxy.steps, proxy.fault = [], kill
    child.start()
    started.set()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


async def test_a_kill_at_each_step_moves_the_funds_once(owner):
    with FaultyProxy(owner.world.url) as proxy:
        for index in itertools.count():
            delivery = await deal(owner)
            killed = await asyncio.to_thread(killed_at, index, proxy, owner, delivery)
            async with owner.wallet() as restarted:
                receipt = await settle(restarted, delivery)
            assert_moved(owner, receipt, index + 1)
            if not killed:
                break
    assert index >= LEAST_STEPS_PER_TRANSACTION * len(receipt.transactions)


async def test_a_lost_request_or_reply_at_each_step_moves_the_funds_once(owner):
    with FaultyProxy(owner.world.url) as proxy:
        wallet = owner.wallet(rpc=proxy.url)
        for index in itertools.count():
            delivery = await deal(owner)
            proxy.steps, proxy.fault = [], lambda step, index=index: step.index == index
            try:
                receipt = await settle(wallet, delivery)
            except RpcUnavailable:
                assert await wallet.receipt(delivery.intent.id) is None
                receipt = await settle(wallet, delivery)
            assert_moved(owner, receipt, index + 1)
            if len(proxy.steps) <= index:
                break
    assert index >= LEAST_STEPS_PER_TRANSACTION * len(receipt.transactions)
