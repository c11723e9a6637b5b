"""What the wallet signs, against Across's own contract."""

import json
import re

import pytest

from remit import ApprovalRequired, Refused
from remit.chains.evm import PRESETS, EvmChain, EvmKey, across
from remit.chains.evm.bridges import routes
from remit.wallet.evm import decoding
from tests.bridges.mutations import Trial
from tests.bridges.worlds import STRANGER, across_file, deposited, word
from tests.support.trials import Harm


async def code_of(wallet, delivery):
    verdict = await wallet.check(delivery)
    return verdict.reasons[0].code if verdict.reasons else None


@pytest.mark.parametrize(("symbol", "arrives"), [("USDC", "USDC"), ("WETH", "ETH"), ("ETH", "ETH")])
async def test_a_bridge_is_confirmed_by_its_fill(owner, world, symbol, arrives):
    wallet, deal = owner.wallet(), owner.deal(owner.intent("50", symbol), tail=bytes.fromhex("1dc0de00a1"))
    preview = (await wallet.check(deal)).preview
    assert f"Arrives: at least 49.925 {arrives} on there" in preview
    assert f"Bridge fee: at most 0.075 {arrives} (0.05 {arrives} as quoted)" in preview

    receipt = await deposited(wallet, deal)
    assert (receipt.status, receipt.received) == ("pending", None)
    assert "the funds have left" in receipt.detail
    assert world.fill()
    receipt = await wallet.wait(receipt)
    assert (receipt.status, receipt.received) == ("confirmed", 4995 * 10**16)
    assert world.there.balance(owner.address, arrives) == receipt.received
    assert (receipt.order.destination, receipt.order.token_out.symbol) == ("eip155:31338", arrives)


async def test_each_harmful_term_is_refused_by_name(owner, world):
    wallet, now, there = owner.wallet(), world.here.now(), world.there
    dirty = b"\1" + word(owner.address)[1:]
    for code, changes in [
        ("wrong_recipient", {"depositor": word(STRANGER)}),
        ("wrong_recipient", {"recipient": word(STRANGER)}),
        ("undecodable", {"recipient": dirty}),
        ("undecodable", {"outputToken": b"\1" + word(there.tokens["USDC"])[1:]}),
        ("undecodable", {"message": b"hello"}),
        ("undecodable", {"tail": b"\0"}),
        ("wrong_token", {"outputToken": word(there.tokens["DAI"])}),
        ("wrong_token", {"outputToken": word(world.here.tokens["USDC"])}),
        ("wrong_chain", {"destinationChainId": 10}),
        ("wrong_amount", {"inputAmount": 51 * 10**6}),
        ("wrong_amount", {"outputAmount": 51 * 10**18}),
        ("minimum_too_low", {"outputAmount": 4995 * 10**4}),  # As if both tokens had 6 decimals.
        ("bridge_fee_not_covered", {"outputAmount": 4995 * 10**4, "quoted": 4995 * 10**4}),
        ("bad_deadline", {"fillDeadline": now - 1}),
        ("bad_deadline", {"fillDeadline": now + 7 * 3600}),
        ("bad_deadline", {"exclusiveRelayer": word(STRANGER), "exclusivityParameter": 3600}),
        ("bad_deadline", {"exclusiveRelayer": word(STRANGER), "exclusivityParameter": now + 3600}),
        (None, {"exclusiveRelayer": word(STRANGER), "exclusivityParameter": 10}),
    ]:
        assert await code_of(wallet, owner.deal(**changes)) == code, changes


async def test_the_settings_decide_where_funds_may_go(owner, world):
    pool, deal = world.here.pool, owner.deal()
    nowhere = {"across": {"address": STRANGER, "tokens": ["USDC"]}}
    for code, wallet in [
        ("wrong_account", owner.wallet(signers={"here": owner.key, "there": EvmKey.generate()})),
        ("no_bridge", owner.wallet(there={"bridges": {}})),
        ("no_code", owner.wallet(there={"bridges": nowhere})),
        ("wrong_chain", owner.wallet(there={"rpc": world.here.url})),
        ("unknown_target", owner.wallet(here={"bridges": nowhere, "trusted": {"pool": pool}})),
        ("token_not_allowed", owner.wallet(policy=owner.policy(tokens=["here:USDC"]))),
        (None, owner.wallet(policy=owner.policy(tokens=["here:USDC", "there:usdc"]))),
    ]:
        assert await code_of(wallet, deal) == code
    assert await code_of(owner.wallet(), owner.deal(owner.intent("1", "DAI"))) == "no_bridge"
    assert await code_of(owner.wallet(), owner.deal(owner.intent(bridge="other"))) == "no_bridge"


@pytest.mark.parametrize("cap", [None, "0.09"])
async def test_a_fee_past_the_cap_takes_an_approval_which_bounds_it(owner, cap):
    wallet, intent = owner.wallet(policy=owner.policy(max_bridge_fee=cap)), owner.intent()
    with pytest.raises(ApprovalRequired, match="bridge") as asked:
        await wallet.commit(owner.deal(intent))
    approval = asked.value.request.verdict.approval("ann")
    for out, code in ((49_925 * 10**15, None), (49_925 * 10**15 - 1, "outside_approval")):
        verdict = await wallet.check(owner.deal(intent, quoted=out, outputAmount=out), approval=approval)
        assert [reason.code for reason in verdict.reasons] == ([code] if code else [])


async def test_an_approval_never_goes_below_the_callers_minimum(owner):
    verdict = await owner.wallet().check(owner.deal(owner.intent(min_amount_out=4994 * 10**16)))
    assert verdict.bounds.least_out == 4994 * 10**16


async def test_a_transfer_to_a_bridge_is_refused(owner, world):
    with pytest.raises(Refused, match="it is the bridge across"):
        owner.wallet().account("here").driver.check_recipient(world.here.pool)


async def test_altered_deposits_do_no_harm(owner):
    counts = await Trial(owner).run(range(40))
    assert sum(times for what, times in counts.items() if what.startswith("altered")) == 40
    assert counts["honest: confirmed"] == 2 and counts["altered: confirmed"]


async def test_the_judge_catches_a_decoder_that_overlooks_the_recipient(owner, monkeypatch):
    def careless(data, order, route):
        return across.Deposit.decode(data)

    def to_a_stranger(self, rng, intent, terms):
        return (
            "field",
            terms["outputAmount"],
            owner.transaction(intent, terms | {"recipient": word(STRANGER)}),
        )

    monkeypatch.setattr(decoding, "matching_deposit", careless)
    monkeypatch.setattr(Trial, "alter", to_a_stranger)
    with pytest.raises(Harm, match="0 arrived"):
        await Trial(owner).run([1])


def test_the_presets_are_acrosss_own_deployments_and_tokens():
    deployed = json.loads(across_file("contracts/dist/broadcast/deployed-addresses.json").read_text())[
        "chains"
    ]
    listed = across_file("constants/dist/cjs/tokens.js").read_text()
    chains = {name: EvmChain(**preset, rpc="http://unused") for name, preset in PRESETS.items()}
    for name, chain in chains.items():
        (bridge,) = chain.bridges.values()
        assert bridge.address == deployed[str(chain.number)]["contracts"]["SpokePool"]["address"]
        for symbol in bridge.tokens:
            entry = re.search(rf"\n    {symbol}: {{.*?\n    }}", listed, re.S)[0]
            assert (
                f'.{"MAINNET" if name == "ethereum" else name.upper()}]: "{chain.token(symbol).address}"'
                in entry
            )
    assert routes(chains["base"], chains["arbitrum"], "native")
    assert not routes(chains["ethereum"], chains["sepolia"], "native")
