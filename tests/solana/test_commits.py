"""From signature to receipt, whatever is lost or killed on the way."""

import asyncio
import itertools
import json
from pathlib import Path

import pytest

from remit.chains.rpc import RpcUnavailable
from remit.chains.solana import SolanaKey
from remit.protocol import ConfigError, RemitError
from remit.wallet import Policy, Refused, Wallet
from tests.solana.kit import SOL, USDC, commit
from tests.support.faults import FaultyProxy

GOLD = 10**9
COMMITTER = Path(__file__).with_name("committer.py")


class Counting:
    """A signer that is not a key file."""

    def __init__(self, key, address=None):
        self.key, self.address, self.signatures = key, address or key.address, 0

    async def sign(self, payload):
        self.signatures += 1
        return await self.key.sign(payload)


def rules(world):
    limits = {"SOL": {"per_day": "5"}, "USDC": {"per_day": "100"}}
    return {"limits": limits, "recipients": [str(world.friend)], "price_floors": {"USDC/GOLD": "0.01"}}


@pytest.fixture
def proxy(world, net):
    with FaultyProxy(net.url) as faulty:
        world.settings["rpc"] = faulty.url
        yield faulty


@pytest.mark.parametrize("landed", [True, False])
async def test_a_restart_after_the_blockhash_expired_reads_history(world, net, proxy, store, landed):
    world.key, delivery = Counting(world.key), world.transfer("USDC", USDC)
    proxy.drop("sendTransaction", when="after" if landed else "before")
    async with world.wallet(Policy(**rules(world)), store) as wallet:
        assert (await wallet.commit(delivery)).status == "pending"
    net.advance(1000)
    async with world.wallet(Policy(**rules(world)), store) as wallet:
        [receipt] = await wallet.settle()
        assert receipt.status == ("confirmed" if landed else "expired")
        assert await wallet.commit(delivery) == receipt
        assert (await wallet.budget("solana"))["USDC"] == (100 - landed) * USDC
    assert (world.key.signatures, world.balance(world.friend, "USDC")) == (1, landed * USDC)


async def test_expiry_waits_for_a_finalised_height(world, net):
    wallet = world.wallet()
    net.delay_finality(1000)
    net.advance(1000)
    with world.losing():
        receipt = await commit(wallet, world.transfer("SOL", SOL))
        net.advance(500)
        assert (await wallet.refresh(receipt)).status == "pending"
        net.advance(651)
        assert (await wallet.refresh(receipt)).status == "expired"


async def test_a_counterpartys_blockhash_is_given_the_longest_life_that_it_could_have(world, net, proxy):
    def lagging(call, reply):
        if call["method"] == "getLatestBlockhash":
            reply["result"]["context"]["slot"] -= 200
            reply["result"]["value"]["lastValidBlockHeight"] -= 200

    proxy.rewrite, height = lagging, world.rpc("getBlockHeight")
    with world.losing():
        receipt = await commit(world.wallet(), world.trade("USDC", USDC, "GOLD", GOLD))
    assert receipt.transactions[0].last_valid_height >= height + 150


async def test_a_node_that_would_not_know_never_makes_it_expired(world, net, proxy):
    def behind(call, reply):
        if call["method"] == "getSignatureStatuses":
            reply["result"] = {"context": {"slot": 5}, "value": [None]}

    def elsewhere(call, reply):
        if call["method"] == "getSignatureStatuses":
            reply["result"]["value"] = [None]
        return reply | {"result": "4" * 44} if call["method"] == "getGenesisHash" else None

    def forgetful(call, reply):
        error = {"code": -32011, "message": "Transaction history is not available from this node"}
        return {"id": call["id"], "error": error} if call["method"] == "getSignatureStatuses" else None

    wallet, delivery = world.wallet(), world.transfer("SOL", SOL)
    proxy.drop("sendTransaction")
    receipt = await commit(wallet, delivery)
    net.advance(1000)
    for proxy.rewrite, detail in (behind, ""), (elsewhere, "another cluster"), (forgetful, "not available"):
        receipt = await wallet.refresh(receipt)
        assert receipt.status == "pending" and detail in receipt.detail
    proxy.rewrite = None
    net.prune_history()
    receipt = await wallet.refresh(receipt)
    assert receipt.status == "pending" and "longer history" in receipt.detail


@pytest.mark.parametrize("commitment", ["finalized", "confirmed"])
async def test_a_receipt_is_final_at_the_chains_commitment(world, net, commitment):
    wallet = world.wallet(commitment=commitment)
    net.delay_finality(200)
    receipt = await commit(wallet, world.transfer("SOL", SOL))
    assert receipt.status == ("pending" if commitment == "finalized" else "confirmed")
    net.advance(200)
    receipt = await wallet.refresh(receipt)
    assert (receipt.status, receipt.detail, receipt.fee, receipt.received) == ("confirmed", "", 5000, SOL)


async def test_a_lost_transaction_is_sent_again_as_it_was(world):
    world.key = Counting(world.key)
    wallet = world.wallet()
    with world.losing():
        sent = await wallet.refresh(await commit(wallet, world.transfer("SOL", SOL)))
        for step in wallet.speed_up, wallet.cancel:
            with pytest.raises(RemitError, match="Solana cannot"):
                await step(sent)
    assert (sent.status, (await wallet.wait(sent)).status) == ("pending", "confirmed")
    assert [each["signature"] for each in world.landed()] == [sent.transactions[0].hash]
    assert world.key.signatures == 1


async def test_a_maker_who_backs_out_costs_only_the_fee(world):
    wallet, maker = world.wallet(), world.maker.pubkey()
    with world.losing():
        receipt = await commit(wallet, world.trade("USDC", USDC, "GOLD", GOLD))
    world.send([world.pay(maker, world.thief.pubkey(), 1000 * GOLD, "GOLD")], world.maker)
    receipt = await wallet.wait(receipt)
    assert (receipt.status, receipt.fee, receipt.received) == ("reverted", 10_000, None)
    assert [world.balance(world.user, each) for each in ("SOL", "USDC")] == [10 * SOL - 10_000, 1000 * USDC]


async def test_equal_payments_at_once_are_all_made(world):
    wallet = world.wallet(Policy(**rules(world)))
    receipts = await asyncio.gather(*(wallet.commit(world.transfer("USDC", USDC)) for _ in range(8)))
    assert {receipt.status for receipt in receipts} == {"confirmed"}
    assert world.balance(world.friend, "USDC") == 8 * USDC


async def test_one_signed_message_does_not_count_for_two_intents(world):
    wallet, blockhash = world.wallet(Policy(**rules(world))), world.blockhash()
    first, second = (world.trade("USDC", USDC, "GOLD", GOLD, blockhash=blockhash) for _ in range(2))
    await wallet.commit(first)
    with pytest.raises(Refused):
        await wallet.commit(second)
    assert len(world.landed()) == 1


async def test_nothing_is_signed_once_the_blockhash_has_gone(world, net, proxy):
    world.key = Counting(world.key)
    proxy.fault = lambda step: net.advance(151) if "isBlockhashValid" in step.methods else None
    with pytest.raises(Refused, match="blockhash has expired"):
        await world.wallet(Policy(**rules(world))).commit(world.transfer("SOL", SOL))
    assert world.key.signatures == 0


async def test_a_signer_with_the_wrong_key_stores_nothing(world):
    world.key = Counting(SolanaKey.generate(), address=str(world.user))
    wallet = world.wallet(Policy(**rules(world)))
    with pytest.raises(ConfigError, match="did not return a signature"):
        await wallet.commit(world.transfer("SOL", SOL))
    assert await wallet.history() == []


async def test_a_pools_average_is_no_price_floor_here(world):
    world.wallet(Policy(price_floors={"USDC/GOLD": {"pool": str(world.friend)}}))
    assert await world.refusal(world.trade("USDC", USDC, "GOLD", GOLD)) == "no_price_floor"


@pytest.mark.parametrize("kind", ["transfer", "swap"])
async def test_a_cut_at_each_step_moves_the_funds_once(world, proxy, kind):
    wallet = world.wallet(Policy(**rules(world)))
    for n in itertools.count():
        delivery = (
            world.transfer("USDC", USDC)
            if kind == "transfer"
            else world.trade("USDC", USDC, "GOLD", GOLD + n)
        )
        proxy.steps, proxy.fault = [], lambda step, n=n: step.index == n
        try:
            receipt = await wallet.commit(delivery)
        except RpcUnavailable:
            receipt = await wallet.commit(delivery)
        assert (await wallet.wait(receipt)).status == "confirmed"
        assert world.balance(world.user, "USDC") == (999 - n) * USDC and len(world.landed()) == n + 1
        if len(proxy.steps) <= n:
            break
    assert n == 10


async def test_a_kill_at_each_step_moves_the_funds_once(world, proxy, tmp_path):
    world.key.save(tmp_path / "key.json")
    killed_at = []
    for n in itertools.count():
        delivery = world.transfer("USDC", USDC)
        settings = {"chain": world.chain.model_dump(mode="json"), "policy": rules(world)}
        (tmp_path / "settings.json").write_text(json.dumps(settings | {"delivery": delivery.to_json()}))
        step = await asyncio.to_thread(proxy.run_killed, COMMITTER, tmp_path, at=lambda s, n=n: s.index == n)
        async with Wallet(
            [world.chain], [world.key], Policy(**rules(world)), store=tmp_path / "wallet.db"
        ) as wallet:
            assert (await wallet.wait(await wallet.commit(delivery))).status == "confirmed"
        assert world.balance(world.friend, "USDC") == (n + 1) * USDC and len(world.landed()) == n + 1
        if step is None:
            break
        killed_at.append((step.when, *step.methods))
    assert {("before", "sendTransaction"), ("after", "sendTransaction")} < set(killed_at)


async def test_the_doctor_names_what_is_wrong(world, net, proxy):
    async def problems(**settings):
        return "\n".join(await world.wallet(**settings).account("solana").driver.diagnose())

    assert await problems() == ""
    assert await world.wallets[0].balances("solana") == {"SOL": 10 * SOL, "USDC": 1000 * USDC, "GOLD": 0}
    assert "mine is not a program" in await problems(trusted={"mine": str(world.friend)})
    world.key = SolanaKey.generate()
    assert "has no SOL" in await problems()
    assert "not a mint" in await problems(tokens={"X": {"address": str(world.user), "decimals": 1}})
    assert "correct its rpc" in await problems(id="solana:EtWTRABZaYq6iMfeYKouRu166VU2xqa1")
    proxy.fault = lambda step: True
    assert "check the rpc" in await problems()
