"""The agent's side: it checks what it is paid with, stores it, and collects it."""

import asyncio

import pytest

from remit import Agent, ConfigError, IntentFailed, RemitError, TextIntent
from remit.agents.collector import Collector
from remit.chains.evm import EvmKey
from remit.chains.evm.abi import Call
from remit.chains.evm.authorizations import Authorization
from remit.chains.evm.transactions import Price, Unsigned
from remit.chains.rpc import Rpc
from remit.sdk.earnings import Earnings
from tests.fees.support import Account, HandPayer, address, collector_on, reaches, seller, sums
from tests.hub.support import market, until
from tests.support.faults import FaultyProxy


async def collect(store, collector):
    async with Earnings(store) as earnings:
        try:
            return await collector.collect(earnings)
        finally:
            await collector.close()


async def test_each_fee_reaches_its_own_payee(evm, store):
    agent, payer = seller(store=store, collector=collector_on(evm)), HandPayer(evm)
    async with market(agent) as (_, client):
        await payer.buy(client)
        await reaches(store, "0.04", "0", "0")
    assert [evm.balance(each, "USDC") for each in (agent.payee, agent.developer)] == [30_000, 10_000]


async def test_an_authorization_that_does_not_pay_the_fee_is_not_held(evm, tmp_path):
    agent, payer, heard = seller(dev_fee="0", store=tmp_path / "a.db"), HandPayer(evm), []
    agent.on("outcome", lambda job, outcome: heard.append(outcome))
    async with market(agent) as (_, client):
        (good,) = await payer.buy(client)
        await until(lambda: heard)
        for sign in (
            lambda *due: None,
            lambda *due: good,
            lambda fee, payee, units: payer.sign(fee, payee, units - 1),
            lambda fee, payee, units: payer.sign(fee, address(), units),
            lambda *due: payer.sign(*due, signer=Account.create()),
            lambda *due: payer.sign(*due).model_copy(update={"signature": "0x" + "00" * 65}),
        ):
            await payer.buy(client, sign)
        await until(lambda: len(heard) == 7)
    assert await sums(tmp_path / "a.db") == ("0", "0.03", "0.18")


async def test_only_a_final_transfer_counts_as_collected(evm, tmp_path):
    store, payer, relayer = tmp_path / "a.db", HandPayer(evm), EvmKey.generate()
    chain = evm.chain.model_copy(update={"finality": 2})
    async with market(agent := seller(dev_fee="0", store=store)) as (_, client):
        (relayed,), (diverted,), _ = [await payer.buy(client) for _ in range(3)]
        await reaches(store, "0", "0.09", "0")

    evm.fund(relayer.address, ETH="1")
    async with Rpc(evm.url) as node:
        for nonce, paid in enumerate([relayed, payer.sign("agentFee", address(), 1, nonce=diverted.nonce)]):
            data = Authorization(**paid.model_dump(exclude={"fee"}, by_alias=False)).calldata()
            call = Call(relayer.address, payer.asset.token, data)
            _, raw = await Unsigned(31337, nonce, call, 200_000, Price(10**10, 1)).sign(relayer)
            await node.call("eth_sendRawTransaction", raw)

    assert await collect(store, Collector([chain])) == 1
    assert await sums(store) == ("0.03", "0.06", "0")
    evm.advance_time(601)
    await collect(store, Collector([chain]))
    assert await sums(store) == ("0.03", "0.03", "0.03")
    evm.mine()
    await collect(store, Collector([chain]))
    assert await sums(store) == ("0.03", "0", "0.06")
    assert evm.balance(agent.payee, "USDC") == 30_000


async def test_collectors_that_race_or_repeat_send_one_transaction_for_a_fee(evm, tmp_path):
    store, key = tmp_path / "a.db", EvmKey.generate()
    evm.fund(key.address, ETH="1")
    async with market(agent := seller(store=store)) as (_, client):
        await HandPayer(evm).buy(client)
        await reaches(store, "0", "0.04", "0")

    evm.pause_mining()
    evm.set_base_fee(10**8)
    await collect(store, Collector([evm.chain], key=key))
    evm.set_base_fee(10**10)  # What has been sent now hangs, and must be replaced.
    await asyncio.gather(*(collect(store, Collector([evm.chain], key=key)) for _ in range(2)))
    for _ in range(2):
        assert await collect(store, Collector([evm.chain], key=key, resend_s=0)) == 2
    evm.resume_mining()
    assert await collect(store, Collector([evm.chain], key=key, resend_s=0)) == 0

    assert await sums(store) == ("0.04", "0", "0")
    assert evm.balance(agent.payee, "USDC") == 30_000
    async with Rpc(evm.url) as node:
        assert await node.call("eth_getTransactionCount", key.address, "pending") == "0x2"


async def test_a_nodes_refusal_that_says_unknown_is_not_taken_for_already_known(evm, tmp_path):
    def refuse(call, reply):
        error = {"code": -32000, "message": "unknown transaction type"}
        return {"id": call["id"], "error": error} if call["method"] == "eth_sendRawTransaction" else None

    async with market(seller(store=(store := tmp_path / "a.db"))) as (_, client):
        await HandPayer(evm).buy(client)
        await reaches(store, "0", "0.04", "0")
    with (
        FaultyProxy(evm.url, rewrite=refuse) as proxy,
        pytest.raises(RemitError, match="unknown transaction"),
    ):
        chain = evm.chain.model_copy(update={"rpc": proxy.url})
        await collect(store, Collector([chain], key=EvmKey.generate()))


async def test_a_client_that_has_not_paid_is_turned_away_even_with_quotes_in_hand(evm, tmp_path):
    agent, payer = seller(store=tmp_path / "a.db", max_unpaid=1), HandPayer(evm)
    async with market(agent) as (_, client):
        await payer.buy(client)
        await reaches(tmp_path / "a.db", "0", "0.04", "0")
        (hoarded,) = await client.quotes(TextIntent.of("later").paying_in(payer.asset))
        await payer.buy(client, lambda *due: None)
        for asking in client.accept(hoarded), payer.buy(client):
            with pytest.raises(IntentFailed, match="has not paid"):
                await asking
    assert len(agent.jobs) == 2


async def test_an_authorization_without_funds_behind_it_counts_as_not_paying(evm, tmp_path):
    store = tmp_path / "a.db"
    async with market(seller(store=store, max_unpaid=1)) as (_, client):
        await (payer := HandPayer(evm, usdc="0")).buy(client)
        await reaches(store, "0", "0.04", "0")
        assert await collect(store, collector_on(evm)) == 0
        with pytest.raises(IntentFailed, match="has not paid"):
            await payer.buy(client)


async def test_a_lapsed_authorization_counts_as_not_paying_before_that_is_final(evm, tmp_path):
    store, slow = tmp_path / "a.db", evm.chain.model_copy(update={"finality": 1000})
    async with market(seller(store=store, max_unpaid=1)) as (_, client):
        await (payer := HandPayer(evm)).buy(client, lambda *due: payer.sign(*due, life_s=5))
        await reaches(store, "0", "0.04", "0")
        evm.advance_time(100)
        evm.fund(address(), USDC="1")
        await collect(store, Collector([slow]))
        with pytest.raises(IntentFailed, match="has not paid"):
            await payer.buy(client)


async def test_no_payee_is_named_for_an_asset_that_the_collector_does_not_take(evm):
    asset = HandPayer(evm).asset
    async with market(seller(collector=Collector([evm.chain]))) as (_, client):
        for change in {"token": address()}, {"decimals": 2}, {"chain": "eip155:1"}, {"version": "1"}, {}:
            (quote,) = await client.quotes(TextIntent.of("hi").paying_in(asset.model_copy(update=change)))
            assert bool(quote.fee_payees) == (not change)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pay_to": "bob"}, "pay_to should be an Ethereum address"),
        ({"dev_pay_to": "0x" + "00" * 20}, "dev_pay_to is the zero address"),
        ({"max_unpaid": 1}, "only if it has pay_to"),
        ({"pay_to": "0x" + "11" * 20, "max_unpaid": 0}, "1 or more"),
    ],
)
def test_bad_terms_are_named(options, words):
    with pytest.raises(ConfigError, match=words):
        Agent(name="a", capabilities=["TEXT"], **options)


@pytest.mark.parametrize("url", ["127.0.0.1:1", "http://", "http://127.0.0.1:port"])
def test_a_facilitators_bad_url_is_named_at_once(evm, url):
    with pytest.raises(ConfigError, match="a facilitator's URL"):
        Collector([evm.chain], facilitator=url)
