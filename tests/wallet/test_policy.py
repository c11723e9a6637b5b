"""The owner's limits and approvals, through the public wallet on a real chain."""

import asyncio
import time
from contextlib import AsyncExitStack

import pytest
from pydantic import ValidationError

from remit import (
    ApprovalRequired,
    ConfigError,
    Identity,
    Limit,
    Policy,
    Refused,
    RemitError,
    SwapIntent,
    TextIntent,
    TransferIntent,
    User,
    Wallet,
)
from remit.chains.evm import EvmKey
from remit.chains.evm.abi import TRANSFER
from remit.chains.evm.uniswap import v2_swap_calldata
from remit.devnet.evm import EvmDevnet
from remit.protocol import less_slippage
from tests.support.deals import AGENT, deliver, respond

FRIEND, STRANGER = "0x" + "11" * 20, "0x" + "22" * 20
BUDGET = {"USDC": Limit(per_day="100"), "ETH": Limit(per_day="1")}


@pytest.fixture(scope="module")
def net():
    with EvmDevnet() as devnet:
        yield devnet


class Owner:
    def __init__(self, net, store, stack):
        self.net, self.store, self.stack = net, store, stack
        self.key = self.new_key()
        self.usdc, self.weth = net.chain.token("USDC"), net.chain.token("WETH")

    def new_key(self):
        key = EvmKey.generate()
        self.net.fund(key.address, ETH="1", USDC="1000")
        return key

    async def wallet(self, *keys, **policy):
        wallet = Wallet([self.net.chain], keys or [self.key], Policy(**policy), store=self.store)
        return await self.stack.enter_async_context(wallet)

    def spent(self):
        return 1000 - self.net.balance(self.key.address, "USDC") / 10**6

    def user(self, key=None):
        return User(address=(key or self.key).address, chain=self.net.chain.id)

    def send(self, amount, to=FRIEND, key=None, deadline=None, **options):
        intent = TransferIntent.of(
            self.usdc.address, self.usdc.units(amount), to, user=self.user(key), deadline=deadline
        )
        data = TRANSFER.encode(to, intent.data.amount)
        return deliver(
            intent,
            tx={"to": self.usdc.address, "data": f"0x{data.hex()}", "value": 0, "gasLimit": 90_000},
            **options,
        )

    def swap(self, quoted="0.0249", **options):
        """50 USDC, which buy about 0.0249 WETH."""
        intent = SwapIntent.of(self.usdc.address, self.weth.address, 50 * 10**6, user=self.user(), **options)
        least = less_slippage(self.weth.units(quoted), intent.data.slippage)
        terms = {
            "amount_in": intent.data.amount,
            "min_out": least,
            "recipient": self.key.address,
            "deadline": int(time.time()) + 300,
        }
        data = v2_swap_calldata([self.usdc.address, self.weth.address], **terms)
        tx = {
            "to": self.net.chain.router("alpha").address,
            "data": f"0x{data.hex()}",
            "value": 0,
            "gasLimit": 250_000,
        }
        return deliver(intent, amount_out=self.weth.units(quoted), tx=tx)


@pytest.fixture
async def owner(net, store):
    async with AsyncExitStack() as stack:
        yield Owner(net, store, stack)


@pytest.fixture
async def quick(net):
    async with AsyncExitStack() as stack:
        yield Owner(net, ":memory:", stack)


def codes(verdict):
    return [reason.code for reason in verdict.reasons]


@pytest.mark.parametrize(
    ("policy", "expected", "may_approve"),
    [
        ({}, ["no_budget", "no_budget", "recipient_not_listed"], True),
        ({"limits": BUDGET, "recipients": [FRIEND]}, [], False),
        ({"limits": BUDGET, "recipients": [STRANGER]}, ["recipient_not_listed"], True),
        ({"limits": {"usdc": BUDGET["USDC"]}, "recipients": [FRIEND]}, ["no_budget"], True),
        ({"limits": BUDGET, "recipients": [FRIEND], "ask": "always"}, ["approval_required"], True),
        ({"limits": BUDGET, "ask": "never"}, ["recipient_not_listed"], False),
        (
            {"limits": BUDGET | {"USDC": Limit(per_day="100", ask_above="59.9")}, "recipients": [FRIEND]},
            ["approval_required"],
            True,
        ),
        ({"limits": {"USDC": Limit(per_transaction="59.999999")}}, ["over_transaction_limit"], False),
        ({"limits": BUDGET | {"evm:USDC": Limit(per_day="10")}}, ["over_daily_limit"], False),
        ({"limits": {"ETH": Limit(per_day="0.000000001")}}, ["over_daily_limit"], False),
        ({"tokens": ["WETH"]}, ["token_not_allowed"], False),
        ({"agents": [Identity.generate().public_key]}, ["agent_not_allowed"], False),
        (
            {"limits": BUDGET, "recipients": [FRIEND], "agents": [AGENT.public_key], "tokens": ["usdc"]},
            [],
            False,
        ),
    ],
)
async def test_a_policy_covers_asks_about_or_refuses_a_transfer(quick, policy, expected, may_approve):
    wallet, delivery = await quick.wallet(**policy), quick.send("60")
    verdict = await wallet.check(delivery)
    assert (codes(verdict), verdict.needs_approval) == (expected, may_approve)
    if expected:
        with pytest.raises(ApprovalRequired if may_approve else Refused):
            await wallet.commit(delivery)
    else:
        await wallet.commit(delivery)
    assert quick.spent() == (0 if expected else 60)


async def test_a_swap_needs_a_floor_that_neither_agent_nor_model_chose(quick):
    assert codes(await (await quick.wallet(limits=BUDGET)).check(quick.swap(min_amount_out=1))) == [
        "no_price_floor"
    ]
    wallet = await quick.wallet(limits=BUDGET, price_floors={"usdc/weth": "0.00049"})
    assert (await wallet.check(quick.swap())).ok
    assert codes(await wallet.check(quick.swap(quoted="0.02"))) == ["below_price_floor"]
    assert codes(await wallet.check(quick.swap(min_amount_out=1, slippage=99))) == ["slippage_too_high"]


async def test_the_preview_shows_every_term_of_a_payment(quick):
    preview = (await (await quick.wallet()).check(quick.swap())).preview
    for fact in (
        "Leaves: 50 USDC",
        "at least 0.0247755 WETH",
        f"this wallet, {quick.key.address}",
        "exactly 50 USDC",
        "Network fee: at most",
    ):
        assert fact in preview


async def test_what_is_not_bound_is_refused(quick):
    wallet, good = await quick.wallet(), quick.send("1")
    assert codes(await wallet.check(quick.send("1", ttl_s=-1))) == ["quote_expired"]
    assert codes(await wallet.check(quick.send("1", deadline=time.time() - 1))) == ["deadline_passed"]
    assert codes(await wallet.check(quick.send("1", key=EvmKey.generate()))) == ["wrong_account"]
    assert codes(await wallet.check(quick.send("1", metadata={"chainId": 1, "estimatedGas": "1"}))) == [
        "wrong_chain"
    ]
    assert codes(await wallet.inspect(quick.send("1").intent, good.response)) == ["not_bound"]
    unlisted = TransferIntent.of(STRANGER, 1, FRIEND, user=quick.user())
    assert codes(await wallet.inspect(unlisted, respond(unlisted, tx=good.response.tx))) == ["unknown_token"]
    assert (await wallet.inspect(good.intent, good.response)).ok
    with pytest.raises(RemitError, match="nothing to commit"):
        await wallet.commit(deliver(TextIntent.of("hi"), content="hello"))


async def test_accounts_share_one_budget_even_at_once_and_across_a_restart(owner):
    second = owner.new_key()
    policy = {"limits": BUDGET, "recipients": [FRIEND]}
    wallets = [await owner.wallet(owner.key, **policy), await owner.wallet(second, **policy)]
    deliveries = [owner.send("60"), owner.send("60", key=second)]
    results = await asyncio.gather(*map(Wallet.commit, wallets, deliveries), return_exceptions=True)
    assert [result.code for result in results if isinstance(result, Exception)] == ["over_daily_limit"]
    restarted = await owner.wallet(**policy)
    assert (await restarted.budget("evm"))["USDC"] == 40 * 10**6
    assert codes(await restarted.check(owner.send("41"))) == ["over_daily_limit"]


async def test_the_budget_is_back_after_a_day(quick, monkeypatch):
    wallet = await quick.wallet(limits=BUDGET, recipients=[FRIEND])
    receipt = await wallet.wait(await wallet.commit(quick.send("60")))
    assert (await wallet.budget("evm")) == {"USDC": 40 * 10**6, "ETH": 10**18 - receipt.fee}
    tomorrow = time.time() + 24 * 3600 + 1
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert (await wallet.budget("evm"))["USDC"] == 100 * 10**6


async def test_a_key_or_an_intent_commits_once_whoever_asks(owner):
    policy = {"limits": BUDGET, "recipients": [FRIEND]}
    first, second, delivery = await owner.wallet(**policy), await owner.wallet(**policy), owner.send("10")
    receipts = await asyncio.gather(
        *(wallet.commit(delivery, key="invoice") for wallet in (first, second, first))
    )
    receipts += [
        await second.commit(owner.send("10", ttl_s=-1), key="invoice"),
        await second.commit(delivery, key="other"),
    ]
    assert len({receipt.transactions[0].hash for receipt in receipts}) == 1
    assert owner.spent() == 10
    assert await second.delivery(receipts[0]) == delivery
    assert [receipt.key for receipt in await second.history()] == ["invoice"]


async def test_an_approval_survives_a_restart_and_holds_only_within_its_bounds(owner):
    with pytest.raises(ApprovalRequired) as asked:
        await (await owner.wallet()).commit(owner.send("10"), key="k")
    wallet, id = await owner.wallet(), asked.value.request.id
    assert [request.id for request in await wallet.pending()] == [id]
    for _ in range(2):
        await wallet.approve(id, by="owner")
    for outside in (owner.send("10.000001"), owner.send("10", STRANGER), owner.swap()):
        assert codes(await wallet.check(outside, key="k")) == ["outside_approval"]
    assert not (await wallet.check(owner.send("10"), key="another")).ok
    receipt = await wallet.commit(owner.send("10"), key="k")
    assert (receipt.approved_by, owner.spent(), await wallet.pending()) == ("owner", 10, [])


async def test_nobody_approves_terms_that_changed_after_they_read_them(quick):
    wallet = await quick.wallet()
    seen = await wallet.hold(quick.send("1"), key="k")
    assert (await wallet.hold(quick.send("1"), key="k")).id == seen.id
    quick.net.set_base_fee(3 * 10**9)
    try:
        await wallet.hold(quick.send("1"), key="k")
    finally:
        quick.net.set_base_fee(10**9)
    with pytest.raises(RemitError, match="replaced"):
        await wallet.approve(seen.id, by="owner")


async def test_an_approval_lapses_and_a_denial_stands(quick, monkeypatch):
    wallet = await quick.wallet()
    denied, lapsed = (
        await wallet.hold(quick.send("1"), key="denied"),
        await wallet.hold(quick.send("1"), key="lapsed"),
    )
    await wallet.deny(denied.id)
    await wallet.approve(lapsed.id, by="owner")
    with pytest.raises(RemitError, match="denied"):
        await wallet.approve(denied.id, by="owner")
    with pytest.raises(Refused, match="denied"):
        await wallet.commit(quick.send("1"), key="denied", approval=denied.verdict.approval("owner"))
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert (await wallet.check(quick.send("1"), key="lapsed")).needs_approval


async def test_no_approval_lifts_a_limit(quick):
    delivery = quick.send("60")
    approval = (await (await quick.wallet()).check(delivery)).approval("owner")
    for policy in ({"limits": {"USDC": Limit(per_day="59")}}, {"ask": "never"}):
        with pytest.raises(Refused):
            await (await quick.wallet(**policy)).commit(delivery, approval=approval)
    assert quick.spent() == 0


async def test_a_misspelt_policy_is_an_error(quick):
    for policy in (
        {"limits": {"USCD": Limit()}},
        {"tokens": ["base:USDC"]},
        {"price_floors": {"USDC-WETH": "1"}},
    ):
        with pytest.raises(ConfigError, match="no configured chain lists"):
            await quick.wallet(**policy)
    with pytest.raises(ValidationError, match="per_dya"):
        Limit(per_dya="1")
