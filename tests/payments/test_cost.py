"""A payment costs the same however many others there are. Work is counted, never timed."""

import asyncio
import sqlite3
import threading
import time
from collections import Counter

import pytest

from remit.actions import send_intent
from remit.wallet import records, teller
from remit.wallet.committing import Committer

PENDING, COPIES = 10, 200


@pytest.fixture
def sqlite_work(monkeypatch):
    """Counts the instructions that SQLite executes for a wallet, which grow with each row that it visits."""
    work, connect = Counter(), sqlite3.connect

    def counting(path, *arguments, **options):
        connection = connect(path, *arguments, **options)
        if str(path).endswith("wallet.db"):
            connection.set_progress_handler(lambda: work.update(steps=1), 1)
        return connection

    monkeypatch.setattr(sqlite3, "connect", counting)
    return work


async def node_cost(owner, work):
    """The round trips and the calls that `work` makes to the node."""
    owner.proxy.steps.clear()
    await work
    sent = [step.methods for step in owner.proxy.steps if step.when == "before"]
    return len(sent), sum(map(len, sent))


async def test_round_trips_do_not_grow_with_the_payments_that_await_finality(owner, proxied):
    owner.configure(evm={"finality": 100})
    desk, costs = await owner.desk(), []
    wallet = desk.wallet
    await owner.send(desk, wait_s=0)  # The first also asks for the balances.
    for count in (3, PENDING):
        while len(await wallet.unsettled()) < count:
            await wallet.commit(owner.delivery(wallet, "0.001", token="ETH"))
        settling, _ = await node_cost(owner, desk.settle())
        paying = await node_cost(owner, owner.send(desk, wait_s=0))
        waits = [wallet.wait(receipt, timeout_s=0) for receipt in await wallet.unsettled()]
        waiting, _ = await node_cost(owner, asyncio.gather(*waits))
        costs.append((settling, paying, waiting))
    assert costs[0] == costs[1]

    waits = [wallet.wait(receipt) for receipt in await wallet.unsettled()]
    owner.evm.mine(100)
    assert (await node_cost(owner, asyncio.gather(*waits)))[0] <= 2
    assert {run.status for run in await desk.history()} == {"confirmed"}


@pytest.mark.parametrize("token", ["USDC", "ETH"])
async def test_a_transfer_takes_four_round_trips_and_the_next_takes_three(owner, proxied, desk, token):
    for trips in (4, 3):
        paying = desk.run(send_intent(desk.wallet, "0.001", token, owner.friend))
        assert (await node_cost(owner, paying))[0] == trips
    assert [run.status for run in await desk.history()] == ["confirmed"] * 2


async def test_a_simulation_is_not_signed_on_once_another_payment_has_landed(owner, monkeypatch):
    """The second process spends most of the balance, and sees that land, between the check and the commit."""
    owner.configure(limits={"USDC": {"per_day": "5000"}})
    desk, other = await owner.desk(), await owner.desk()
    commit = Committer.commit

    async def commit_late(*arguments):
        monkeypatch.setattr(Committer, "commit", commit)
        await other.wallet.wait(await other.wallet.commit(owner.delivery(other.wallet, "200")))
        await commit(*arguments)

    monkeypatch.setattr(Committer, "commit", commit_late)
    run = await owner.send(desk, "900")
    assert (run.status, run.problem.code, owner.nonce()) == ("refused", "insufficient_funds", 1)


async def test_a_wait_ends_while_the_node_still_hangs(owner, proxied, desk, monkeypatch):
    monkeypatch.setattr(teller, "_LEAST_LOOK_S", 0.05)
    owner.evm.pause_mining()
    for key in "bc":
        await desk.wallet.commit(owner.delivery(desk.wallet), key=key)
    answering = threading.Event()
    owner.proxy.fault = lambda _: not answering.wait()
    try:
        trips, _ = await node_cost(owner, owner.cli("status", "c", "--wait", "0.05", code=4))
    finally:
        answering.set()
    assert trips <= 1


@pytest.mark.parametrize("finality", [1, 100], ids=["confirmed", "pending"])
async def test_the_stores_work_does_not_grow_with_the_days_payments(owner, sqlite_work, finality):
    owner.configure(evm={"finality": finality})
    desk = await owner.desk()

    async def steps_to_pay():
        sqlite_work.clear()
        await owner.send(desk, wait_s=0)
        return sqlite_work["steps"]

    for key in "ab":  # Each look also takes in the two oldest that are pending.
        await desk.wallet.commit(owner.delivery(desk.wallet), key=key)
    await owner.send(desk, wait_s=0)
    before, model = await steps_to_pay(), await desk.wallet.books.get("a")
    budget = (await desk.wallet.budget("evm"))["USDC"]

    def add_copies(tx):
        for key in map(str, range(COPIES)):
            signed = (model.receipt.action.changed(hash=key),)
            receipt = model.receipt.changed(key=key, intent_id=key, transactions=signed)
            records.save(tx, None, model.changed(key=key, receipt=receipt), time.time())

    await desk.wallet.books.write(add_copies)
    assert (await desk.wallet.budget("evm"))["USDC"] == budget - COPIES * 5 * 10**6
    assert 0 < await steps_to_pay() < before + COPIES
