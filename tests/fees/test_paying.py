"""The client's side: a desk pays a fee once, after the work, within the owner's limits."""

import asyncio

import pytest
from mcp import Client

from remit import ConfigError, Intent, Policy, RemitError, TextIntent, Wallet
from remit.actions import plan_intent, swap_intent
from remit.actions.granted import GrantDesk
from remit.apps.mcp import mcp_server
from remit.sdk import HubError
from remit.storage import StorageError
from tests.fees.support import FEES, collector_on, desk_on, funded, reaches, seller, sums, swapper
from tests.hub.support import market, until


def swap(desk, amount="10"):
    return swap_intent(desk.wallet, amount, "USDC", "WETH")


async def fees_of(desk):
    return [run for run in await desk.history() if run.kind == "fee"]


def lose_reports(desk):
    """Returns a list. While it has anything in it, no outcome reaches the hub."""
    report, losing = desk.client.report, [True]

    async def lossy(*arguments, **options):
        if losing:
            raise HubError("the hub is away", code="hub_unreachable")
        await report(*arguments, **options)

    desk.client.report = lossy
    return losing


async def test_two_desks_pay_once_for_a_key_and_the_books_show_it(evm, tmp_path):
    agent, key = seller(store=tmp_path / "a.db", collector=collector_on(evm)), funded(evm)
    async with (
        market(agent) as (hub, _),
        desk_on(evm, hub.url, key, tmp_path / "w.db") as desk,
        desk_on(evm, hub.url, key, tmp_path / "w.db") as twin,
    ):
        runs = await asyncio.gather(*(d.run(TextIntent.of("hi"), key="q") for d in (desk, twin, desk)))
        await reaches(tmp_path / "a.db", "0.04", "0", "0")
        await desk.settle()
        fees = await fees_of(twin)
        assert (await desk.wallet.budget("evm"))["USDC"] == 100_000 * 10**6 - 40_000
    assert [(run.status, run.bids[0].fee_token) for run in runs] == [("answered", "USDC")] * 3
    assert [(run.status, run.memo, run.can_retry) for run in fees] == [("confirmed", "For q", False)] * 2
    held = [evm.balance(each, "USDC") for each in (agent.payee, agent.developer, key.address)]
    assert held == [30_000, 10_000, 100 * 10**6 - 40_000]


async def test_an_interrupted_question_resumes_its_job_and_pays_for_it(evm, tmp_path):
    agent, go_on = seller(store=tmp_path / "a.db", max_unpaid=1), asyncio.Event()

    @agent.on("execute")
    async def execute(job):
        agent.jobs.append(job)
        await go_on.wait()
        return job.text("done")

    async with market(agent) as (hub, _), desk_on(evm, hub.url, funded(evm)) as desk:
        first = asyncio.create_task(desk.run(TextIntent.of("hi"), key="q"))
        await until(lambda: agent.jobs)
        first.cancel()
        await asyncio.wait([first])
        go_on.set()
        assert ((await desk.run(TextIntent.of("hi"), key="q")).answer, len(agent.jobs)) == ("done", 1)
        await reaches(tmp_path / "a.db", "0", "0.04", "0")


async def test_a_models_question_is_marked_as_costing_and_pays_once_for_its_key(evm, tmp_path):
    async with (
        market(seller(store=tmp_path / "a.db")) as (hub, _),
        desk_on(evm, hub.url, funded(evm)) as desk,
        Client(mcp_server(desk)) as model,
    ):
        (ask,) = (tool for tool in (await model.list_tools()).tools if tool.name == "ask")
        for _ in range(2):
            await model.call_tool("ask", {"question": "hi", "key": "q"})
        assert (ask.annotations.read_only_hint, len(await fees_of(desk))) == (False, 2)


async def test_nobody_is_paid_without_the_policy_whatever_the_intent_names(evm, tmp_path):
    asset = evm.chain.fee_asset(evm.chain.token("USDC"))
    async with (
        market(seller(store=tmp_path / "a.db")) as (hub, _),
        desk_on(evm, hub.url, funded(evm), fees=None) as desk,
    ):
        run = await desk.run(TextIntent.of("hi").paying_in(asset))
        assert (run.status, run.bids[0].quote.fee_payees, await fees_of(desk)) == ("answered", None, [])
    assert await sums(tmp_path / "a.db") == ("0", "0", "0.04")


async def test_a_swaps_fee_is_shown_bound_reserved_and_paid_only_once_it_confirms(evm, tmp_path):
    agent = swapper(evm, store=tmp_path / "a.db", quote_ttl_s=600)
    policy = {"fees": FEES | {"per_day": "0.05"}}
    async with market(agent) as (hub, _), desk_on(evm, hub.url, funded(evm), **policy) as desk:
        denied = await desk.run(swap(desk), confirm="later")
        await desk.deny(denied.request_id, by="owner")
        waiting = await desk.run(swap(desk), confirm="later")
        assert f"Agent's fee: 0.03 USDC on evm, to {agent.payee}, paid once" in waiting.verdict.preview

        verdict = waiting.verdict
        (shown,) = verdict.plan.agent_fees
        for change, is_within in (
            ({"amount": 1}, True),
            ({"amount": 30_001}, False),
            ({"payee": agent.developer}, False),
        ):
            other = verdict.changed(plan=verdict.plan.changed(agent_fees=(shown.changed(**change),)))
            assert verdict.bounds.admit(other) == is_within

        evm.pause_mining()
        assert (await desk.approve(waiting.request_id, by="owner", wait_s=0)).status == "pending"
        assert "over daily limit" in (await desk.run(swap(desk))).outcome
        assert await fees_of(desk) == []
        evm.resume_mining()
        await desk.wallet.wait(await desk.wallet.receipt(waiting.key))
        too_late = await desk.cancel(waiting.key, by="owner")  # Stopping signs no fee.
        assert (too_late.status, await fees_of(desk)) == ("confirmed", [])
        assert (await desk.resume(waiting.key)).status == "confirmed"
        await reaches(tmp_path / "a.db", "0", "0.03", "0")
    assert len(agent.jobs) == 2


@pytest.mark.parametrize(
    ("policy", "usdc", "why"),
    [
        ({"fees": FEES | {"per_request": "0.039"}}, "1", "over transaction limit"),
        ({"fees": FEES | {"per_day": "0.039"}}, "1", "over daily limit"),
        ({"limits": {"USDC": {"per_day": "0.039"}}}, "1", "over daily limit"),
        ({"ask": "always"}, "1", "approval required"),
        ({}, "0.039", "insufficient funds"),
    ],
)
async def test_a_quote_whose_fee_could_not_be_paid_is_passed_over(evm, policy, usdc, why):
    dear, unpaid = seller("dear"), seller("unpaid", fee="0.9", pay_to=None, dev_pay_to=None)
    async with market(dear, unpaid) as (hub, _), desk_on(evm, hub.url, funded(evm, usdc), **policy) as desk:
        run = await desk.run(TextIntent.of("hi"))
    assert (run.answer, dear.jobs) == ("unpaid", [])
    assert run.bids[0].problem.message == f"this wallet cannot pay its fee of 0.04 USDC ({why})"


async def test_a_swap_of_the_whole_balance_leaves_nothing_for_a_fee(evm):
    async with market(swapper(evm)) as (hub, _), desk_on(evm, hub.url, funded(evm, "10")) as desk:
        assert "insufficient funds" in (await desk.run(swap(desk))).outcome


async def test_fees_count_against_the_grant_and_stop_with_a_freeze(evm):
    agent = seller(capabilities=["TEXT", "DRAW"])
    async with market(agent) as (hub, _), desk_on(evm, hub.url, funded(evm)) as desk:
        control = desk.wallet.control
        await control.add_grant("bot", by="owner", per_day={"USDC": "0.05"}, allow=["task"])
        bot = GrantDesk(desk, "bot")
        first, second = [await bot.run(Intent.custom("DRAW", {}), key=key) for key in "ab"]
        assert (first.status, "over grant limit" in second.outcome) == ("answered", True)
        assert [run.memo for run in await fees_of(bot)] == ["For a"] * 2

        @agent.on("execute")
        async def execute(job):
            await control.freeze(by="owner")
            return job.text("done")

        assert (await desk.run(TextIntent.of("hi"), key="c")).status == "answered"
        assert "frozen" in (await desk.run(TextIntent.of("hi"))).outcome
        await control.unfreeze(by="owner")
        await desk.run(TextIntent.of("hi"), key="c")
        stopped = [run for run in await fees_of(desk) if run.memo == "For c"]
        assert [(run.status, run.problem.code) for run in stopped] == [("refused", "frozen")] * 2
        with pytest.raises(RemitError, match="not retried"):
            await desk.retry(stopped[0].key, by="owner")


async def test_a_fee_that_has_not_left_stays_when_its_grant_is_revoked(evm, tmp_path):
    agent = seller(store=tmp_path / "a.db")
    async with market(agent) as (hub, _), desk_on(evm, hub.url, funded(evm)) as desk:
        await desk.wallet.control.add_grant("bot", by="owner", per_day={"USDC": "1"})
        losing = lose_reports(desk)
        await GrantDesk(desk, "bot").run(TextIntent.of("hi"), key="q")
        await desk.wallet.control.revoke("bot", by="owner")
        losing.clear()
        await desk.settle()
        assert (await desk.wallet.books.get("grant:bot:q")).reports == ()
        await reaches(tmp_path / "a.db", "0", "0", "0.04")


async def test_a_report_is_sent_again_until_the_hub_has_it_or_its_fee_has_lapsed(evm, tmp_path):
    async with (
        market(seller(dev_fee="0", store=tmp_path / "a.db")) as (hub, _),
        desk_on(evm, hub.url, funded(evm)) as desk,
    ):
        losing = lose_reports(desk)
        await desk.run(TextIntent.of("hi"), key="lapses")
        evm.advance_time(601)
        await desk.run(TextIntent.of("hi"), key="arrives")
        await desk.settle()
        owed = [len((await desk.wallet.books.get(key)).reports) for key in ("lapses", "arrives")]
        assert owed == [0, 1]

        losing.clear()
        await desk.wallet.control.freeze(by="owner")
        await desk.settle()
        assert (await desk.wallet.books.get("arrives")).reports
        await desk.wallet.control.unfreeze(by="owner")
        await desk.settle()
        await reaches(tmp_path / "a.db", "0", "0.03", "0.03")
        assert sorted(run.status for run in await fees_of(desk)) == ["expired", "pending"]


async def test_a_swap_whose_write_was_stored_and_raised_is_not_reported_as_dropped(evm, tmp_path):
    agent = swapper(evm, store=tmp_path / "a.db")
    async with market(agent) as (hub, _), desk_on(evm, hub.url, funded(evm)) as desk:
        books, write = desk.wallet.books, desk.wallet.books.write

        async def lose_the_reply(work, **options):
            if getattr(result := await write(work, **options), "receipt", None):
                books.write = write
                raise StorageError("the reply was lost")
            return result

        books.write = lose_the_reply
        assert (await desk.run(swap(desk))).status == "confirmed"
        assert books.write == write
        await reaches(tmp_path / "a.db", "0", "0.03", "0")


async def test_a_fee_is_signed_once_its_signer_is_back(evm, tmp_path):
    key = funded(evm)
    sign = key.sign_typed_data
    key.sign_typed_data = lambda data: 1 / 0
    async with market(seller(store=tmp_path / "a.db")) as (hub, _), desk_on(evm, hub.url, key) as desk:
        assert (await desk.run(TextIntent.of("hi"))).status == "answered"
        assert {run.status for run in await fees_of(desk)} == {"failed"}
        key.sign_typed_data = sign

        async def is_paid():
            await desk.settle()
            return await sums(tmp_path / "a.db") == ("0", "0.04", "0")

        await until(is_paid)


@pytest.mark.parametrize(("sell", "buy"), [("USDC", "WETH"), ("WETH", "USDC"), ("ETH", "WETH")])
async def test_one_more_wei_does_not_win_a_larger_fee(evm, sell, buy):
    def bidder(name, fee, more):
        return swapper(evm, name, fee, more)

    amount = "10" if sell == "USDC" else "0.000000000000001"
    far_more = evm.chain.token(buy).units("1")
    agents = bidder("greedy", "0.05", 1), bidder("fair", "0.01", 0), bidder("better", "0.05", far_more)
    async with market(*agents) as (hub, _), desk_on(evm, hub.url, funded(evm)) as desk:
        bids = await desk.quotes({"amount": amount, "sell": sell, "buy": buy})
    assert [bid.agent_id for bid in bids] == [agent.public_key for agent in reversed(agents)]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"token": "DOGE"}, "no configured chain lists"),
        ({"token": "evm:WETH"}, "no `eip3009`"),
        ({"per_day": "0.0000001"}, "policy.fees.per_day: .* decimals"),
    ],
)
def test_mistakes_in_the_policy_are_named(evm, change, words):
    with pytest.raises(ConfigError, match=words):
        Wallet([evm.chain], [funded(evm)], Policy(fees=FEES | change), store=":memory:")


async def test_a_plan_pays_no_fee_that_its_preview_did_not_show(evm, tmp_path):
    key, store = funded(evm), tmp_path / "w.db"
    async with market(swapper(evm)) as (hub, _):
        async with desk_on(evm, hub.url, key, store, fees=None) as desk:
            run = await desk.do(
                [{"do": "swap", "amount": "10", "sell": "USDC", "buy": "WETH"}], confirm="later"
            )
        assert "Agents' fees" not in run.verdict.preview
        async with desk_on(evm, hub.url, key, store) as desk:
            run = await desk.approve(run.request_id, by="ann")
            assert (run.problem.code, await fees_of(desk)) == ("outside_approval", [])


async def test_a_steps_agent_does_not_show_a_grant_the_owners_cap(evm):
    agent = swapper(evm, fee="0.9", pay_to=None, dev_pay_to=None)
    async with market(agent) as (hub, _), desk_on(evm, hub.url, funded(evm)) as desk:
        await desk.wallet.control.add_grant("bot", by="ann", per_day={"USDC": "50"})
        steps = [{"do": "swap", "amount": "10", "sell": "USDC", "buy": "WETH"}]
        run = await GrantDesk(desk, "bot").run(plan_intent(desk.wallet, steps))
    assert run.problem.message.endswith("the agent's fee is 0.9, more than was shown")
