"""A node that lags, loses blocks or answers oddly, a full disk and a slow signer each cost no payment."""

import asyncio
import json
import sqlite3

import pytest

from remit import RemitError
from remit.storage.sqlite import SqliteDatabase
from tests.payments.kit import roles


async def test_a_disk_that_fills_after_the_broadcast_leaves_it_pending(owner, proxied, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    def fill_at_the_broadcast(step):
        if "eth_sendRawTransaction" in step.methods:
            monkeypatch.setattr(SqliteDatabase, "_commit", full)

    owner.proxy.fault = fill_at_the_broadcast
    done = await owner.cli("send", "5", "USDC", owner.friend, "--yes", "--json", code=4)
    run = json.loads(done.stdout)
    assert (run["status"], f"remit status {run['key']}" in done.stderr) == ("pending", True)
    monkeypatch.undo()
    await owner.cli("status", run["key"])
    assert owner.usdc(owner.friend) == 5


ODD_REPLIES = {
    "no block number": ("eth_getBlockByNumber", lambda found: found | {"number": None}),
    "no block": ("eth_getBlockByNumber", lambda _: None),
    "a receipt in no block": ("eth_getTransactionReceipt", lambda found: found | {"blockNumber": None}),
    "no gas price": ("eth_getTransactionReceipt", lambda found: found | {"effectiveGasPrice": None}),
    "no status": ("eth_getTransactionReceipt", lambda found: found | {"status": None}),
    "words for a receipt": ("eth_getTransactionReceipt", lambda _: "try later"),
}


async def test_an_odd_reply_after_the_broadcast_leaves_it_pending(owner, proxied, desk):
    def rewrite(call, reply):
        is_sent = any("eth_sendRawTransaction" in step.methods for step in owner.proxy.steps)
        return reply | {"result": odd(reply["result"])} if is_sent and call["method"] == method else None

    owner.proxy.rewrite = rewrite
    for name in ODD_REPLIES:
        method, odd = ODD_REPLIES[name]
        done = await owner.cli("send", "5", "USDC", owner.friend, "--yes", "--key", "k", "--wait", 0, code=4)
        assert "remit status k" in done.stderr, name
    owner.proxy.rewrite = None
    assert ((await desk.resume("k")).status, owner.usdc(owner.friend)) == ("confirmed", 5)


async def test_a_nonce_reply_that_is_a_block_old_does_not_cost_a_payment(owner, proxied, desk):
    await owner.send(desk, "1")
    owner.proxy.rewrite = lambda call, reply: (
        reply | {"result": "0x0"} if call["method"] == "eth_getTransactionCount" else None
    )
    run = await owner.send(desk, "10")
    assert (run.status, run.receipt.action.nonce, owner.usdc(owner.friend)) == ("confirmed", 1, 11)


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


async def test_servers_at_different_heights_behind_one_url_never_get_a_used_nonce(owner, skip_ahead):
    def partly_behind(call, reply):
        if call["method"] == "eth_getTransactionCount" and not call["params"][1].startswith("0x"):
            return reply | {"result": "0x0"}
        return reply | {"result": None} if call["method"] == "eth_getTransactionReceipt" else None

    owner.use_proxy()
    desk = await owner.desk()
    await owner.send(desk)
    skip_ahead(5)
    owner.evm.mine()
    owner.proxy.rewrite = partly_behind
    await owner.send(desk, "6", key="k", wait_s=0)
    owner.proxy.rewrite = None
    assert ((await desk.resume("k")).status, owner.usdc(owner.friend)) == ("confirmed", 11)


async def test_a_payment_whose_receipt_comes_late_cannot_be_resolved_as_unpaid(owner):
    def first_is_late(call, reply):
        if call["method"] != "eth_getTransactionReceipt":
            return None
        owner.proxy.rewrite = None
        return reply | {"result": None}

    owner.use_proxy()
    desk = await owner.desk()
    owner.evm.pause_mining()
    await owner.send(desk, key="k", wait_s=0)
    owner.evm.resume_mining()
    owner.proxy.rewrite = first_is_late
    with pytest.raises(RemitError, match="can still tell"):
        await desk.resolve("k", happened=False, by="owner")
    assert (await desk.resume("k")).status == "confirmed"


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
