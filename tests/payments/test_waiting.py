"""A wait is paced by its chain's own timing, and says how far there is to go."""

import asyncio

from remit.chains.evm import PRESETS, EvmChain


def test_the_usual_wait_outlasts_each_presets_finality():
    for preset in PRESETS.values():
        chain = EvmChain(**preset, rpc="http://127.0.0.1:1")
        assert chain.usual_wait_s >= 2 * chain.finality_time_s > 0
    assert EvmChain(**PRESETS["ethereum"], rpc="http://127.0.0.1:1").usual_wait_s > 768


async def test_a_slow_chain_is_not_polled_between_its_blocks(owner):
    owner.use_proxy()
    owner.configure(evm={"block_time_s": 12})
    wallet = (await owner.desk()).wallet
    owner.evm.pause_mining()
    receipt = await wallet.commit(owner.delivery(wallet))
    owner.proxy.steps = []
    assert (await wallet.wait(receipt, timeout_s=1)).status == "pending"
    assert sum(step.when == "before" for step in owner.proxy.steps) <= 3


async def test_a_wait_counts_down_the_blocks_to_finality(owner):
    def mine_on(run):
        told.append(run.timeline[-1].text)
        if "to go" in told[-1]:
            owner.evm.mine()

    owner.configure(evm={"finality": 3})
    told = []
    run = await asyncio.wait_for(owner.send(await owner.desk(), on_update=mine_on), 60)
    assert [text[-10:] for text in told if "to go" in text] == ["(2 to go).", "(1 to go)."]
    assert (run.status, sum("to go" in step.text for step in run.timeline)) == ("confirmed", 1)
