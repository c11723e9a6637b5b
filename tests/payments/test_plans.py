"""Plans: one preview of the worst case, one approval, one reservation, and each step once."""

import asyncio
import json
import time
from contextlib import asynccontextmanager

import pytest

from remit import Agent, ConfigError, ProtocolError, Quote, Refused, RemitError
from remit.actions import plan_intent
from remit.actions.granted import GrantDesk
from remit.agents.planners import plan_by_rules
from remit.protocol import ReasoningIntent
from remit.wallet import RefusalCode
from tests.payments.kit import HOUR, new_address, yes

SWAP = {"do": "swap", "amount": "100", "sell": "USDC", "buy": "WETH"}


def send(to, amount="5", token="USDC"):
    return {"do": "send", "amount": amount, "token": token, "to": to}


def share(to, much="50%", of=1):
    return {"do": "send", "share": much, "of": of, "to": to}


def statuses(run):
    return [step.status for step in run.steps]


async def test_shares_are_of_what_the_step_itself_delivered(owner, desk):
    owner.evm.fund(owner.address, WETH="3")
    third = new_address()
    plan = [SWAP, share(owner.friend, "25%"), send(owner.stranger, "0.01", "WETH"), share(third, "rest")]
    previews = []

    async def read_and_approve(verdict):
        previews.append(verdict.preview)
        return await yes(verdict)

    run = await desk.do(plan, key="k", confirm=read_and_approve)

    assert (run.status, statuses(run), run.approved_by) == ("confirmed", ["confirmed"] * 4, "the tester")
    bought = (await desk.get(run.steps[0].key)).receipt.received
    held = [owner.evm.balance(each, "WETH") for each in (owner.friend, owner.stranger, third, owner.address)]
    assert held == [bought // 4, 10**16, bought - bought // 4 - 10**16, 3 * 10**18]
    (preview,) = previews
    assert "Step 1: Swap 100 USDC on evm, for at least 0.04" in preview
    assert f"(the rest of what step 1 delivers) on evm to {third}" in preview
    assert "Warning: steps 3, 4: the recipient shows no sign of use" in preview
    assert [each.action for each in await desk.wallet.control.decisions()] == ["approve"]
    assert (await desk.do(plan, key="k")).steps == run.steps


async def test_what_the_policy_covers_needs_no_person_and_the_rest_waits_as_a_whole(owner, desk):
    covered = await desk.do([SWAP, share(owner.friend)])
    assert (covered.status, covered.approved_by) == ("confirmed", None)
    assert (await desk.get(covered.steps[1].key)).approved_by is None

    nonce = owner.nonce()
    run = await desk.do([send(owner.friend), send(owner.stranger)], key="k")
    assert (run.status, statuses(run), owner.nonce()) == ("waiting", ["planned"] * 2, nonce)
    assert [each.key for each in await desk.pending()] == ["k"]
    assert run.verdict.reasons[0].message.startswith("step 2: ")
    assert (await (await owner.desk()).approve(run.request_id, by="ann")).status == "confirmed"
    assert (owner.usdc(owner.friend), owner.usdc(owner.stranger)) == (5, 5)


async def test_a_share_of_the_balance_is_fixed_for_the_preview(owner, desk):
    half = {"do": "send", "share": "half", "token": "usdc", "to": owner.stranger}
    run = await desk.do([half, half | {"share": "rest", "to": owner.friend}])
    owner.evm.fund(owner.address, USDC="5000")
    await desk.approve(run.request_id, by="ann")
    assert (owner.usdc(owner.stranger), owner.usdc(owner.friend)) == (500, 500)


async def test_all_of_the_coin_leaves_enough_for_the_network_fee(owner, desk):
    run = await desk.do([{"do": "send", "share": "100%", "token": "ETH", "to": owner.friend}])
    assert run.status == "confirmed"
    assert 9.99 * 10**18 < owner.evm.balance(owner.friend, "ETH") < 10 * 10**18


async def test_a_plan_crosses_chains_and_buys_content(owner, market):
    market.rollup.fund(owner.address, ETH="1")
    desk = await owner.desk()
    bridge = {"do": "bridge", "amount": "50", "token": "USDC", "to": "rollup"}
    report = {"do": "pay", "url": market.shop.url, "max": "0.05"}
    run = await desk.do([bridge, share(owner.friend, "100%"), report], confirm=yes)

    assert (run.status, [each.chain for each in run.steps]) == ("confirmed", ["evm", "rollup", "evm"])
    arrived = (await desk.get(run.steps[0].key)).receipt.received
    assert market.rollup.balance(owner.friend, "USDC") == arrived > 49 * 10**6
    assert (await desk.get(run.steps[2].key)).body


async def test_the_budget_is_reserved_at_the_start_and_freed_when_the_plan_stops(owner):
    owner.configure(limits={"USDC": {"per_day": "100"}})
    desk = await owner.desk()
    too_much = await desk.do([send(owner.friend, "60"), send(owner.friend, "60")])
    assert (too_much.problem.code, owner.nonce()) == ("over_daily_limit", 0)

    owner.evm.pause_mining()
    run = await desk.do([send(owner.friend, "10"), send(owner.friend, "90")], key="k", wait_s=0)
    assert (run.status, statuses(run)) == ("pending", ["pending", "planned"])
    assert (await owner.send(desk, "1")).problem.code == "over_daily_limit"
    owner.evm.resume_mining()
    await desk.wallet.settle()

    stopped = await desk.cancel("k", by="ann")
    assert (stopped.status, statuses(stopped)) == ("stopped", ["confirmed", "skipped"])
    assert (await desk.wallet.budget("evm"))["USDC"] == 90 * 10**6
    assert (await desk.do([send(owner.friend, "10"), send(owner.friend, "90")], key="k")).status == "stopped"
    assert (await desk.retry("k", by="ann")).status == "confirmed"
    assert (owner.usdc(owner.friend), (await desk.wallet.budget("evm"))["USDC"]) == (100, 0)


async def test_a_step_that_fails_stops_the_plan_which_says_where_the_funds_are(owner, desk, move_price):
    plan = [send(owner.friend), SWAP | {"dex": "alpha"}, share(owner.stranger, of=2)]
    run = await desk.do(plan, key="k")
    await move_price()
    run = await desk.approve(run.request_id, by="ann")
    assert (run.status, statuses(run)) == ("stopped", ["confirmed", "failed", "skipped"])
    assert run.outcome.startswith("Stopped: step 2: the price has moved")
    assert f"Step 1 sent 5 USDC to {owner.friend}." in run.outcome

    again = await desk.retry("k", by="ann")
    assert "Paid already: step 1" in again.verdict.preview
    owner.evm.pause_mining()
    await desk.approve(again.request_id, by="ann", wait_s=0)
    owner.evm.resume_mining()
    while (await desk.get("k")).steps[1].status != "confirmed":
        await desk.wallet.settle()
    await desk.wallet.control.freeze(by="ann")
    run = await desk.get("k")
    assert (run.status, run.problem.code, owner.usdc(owner.friend)) == ("stopped", "frozen", 5)
    assert run.outcome.endswith("WETH from this plan is in the wallet on evm.")

    await desk.wallet.control.unfreeze(by="ann")
    assert (await desk.retry("k", by="ann", confirm=yes)).status == "confirmed"
    assert (
        owner.evm.balance(owner.stranger, "WETH") == (await desk.get(run.steps[1].key)).receipt.received // 2
    )


async def test_past_its_deadline_no_further_step_is_signed(owner, desk, skip_ahead):
    owner.evm.pause_mining()
    await desk.do([send(owner.friend), send(owner.friend)], key="k", wait_s=0)
    owner.evm.resume_mining()
    skip_ahead(2 * HOUR)
    await desk.settle()
    run = await desk.get("k")
    assert (run.status, run.problem.code, owner.usdc(owner.friend)) == ("stopped", "lapsed", 5)


async def test_a_plans_own_deadline_and_fee_limit_bind_its_steps(owner, desk, skip_ahead):
    owner.evm.pause_mining()
    intent = plan_intent(desk.wallet, [send(owner.friend)] * 2, max_fee="0.01", deadline=time.time() + 60)
    run = await desk.run(intent, key="k", wait_s=0)
    assert "Agents' fees: at most 0.02 USDC" in run.verdict.preview
    assert (await desk.get(run.steps[0].key)).intent["metadata"]["maxFee"] == "0.01"
    skip_ahead(61)
    owner.evm.resume_mining()
    assert statuses(await desk.resume("k")) == ["confirmed", "skipped"]


async def test_a_memo_is_checked_before_any_step_is_paid(owner, desk):
    with pytest.raises(ConfigError, match="step 2: a memo has at most 280"):
        await desk.do([send(owner.friend), send(owner.friend) | {"memo": "x" * 281}])
    run = await desk.do([send(owner.stranger) | {"memo": "a\N{RIGHT-TO-LEFT OVERRIDE}b"}])
    assert (run.steps[0].memo, owner.nonce()) == (r"a\u202eb", 0)


async def test_the_range_of_a_share_is_not_taken_for_a_bridges_fee(owner):
    owner.configure(policy={"max_bridge_fee": "0.2"})
    bridge = {"do": "bridge", "share": "100%", "of": 1, "to": "rollup"}
    run = await (await owner.desk()).do([SWAP, bridge], confirm="later")
    assert (run.status, run.verdict.reasons) == ("waiting", ())


async def test_two_processes_and_a_server_carry_one_plan_once(owner):
    desks = [await owner.desk() for _ in range(3)]
    plan = [SWAP, share(owner.friend), send(owner.friend)]
    async with desks[2].settling(0.01):
        runs = await asyncio.gather(*(each.do(plan, key="k") for each in desks[:2]))
    assert [each.status for each in runs] == ["confirmed"] * 2
    assert (owner.usdc(), owner.nonce()) == (895, 4)


async def test_a_key_names_one_plan_and_a_step_is_nobody_elses(owner, desk):
    run = await desk.do([send(owner.friend)], key="k")
    for other in (desk.do([send(owner.friend, "6")], key="k"), owner.send(desk, key="k")):
        with pytest.raises(ConfigError, match="already names another request"):
            await other
    with pytest.raises(ConfigError, match="already names another request"):
        await owner.send(desk, key=run.steps[0].key)
    assert (await desk.get(run.steps[0].key)).part_of == "k"


async def test_an_approval_of_one_plan_starts_no_other(owner, desk):
    first = await desk.do([send(owner.stranger)])
    given = iter([first.verdict.approval("ann")])

    async def the_wrong_yes(verdict):
        if approval := next(given, None):
            return approval
        raise Refused(RefusalCode.DENIED, "no")

    run = await desk.do([send(owner.stranger)], confirm=the_wrong_yes)
    assert (run.status, owner.nonce()) == ("waiting", 0)


async def test_a_grant_plans_only_what_it_may_ask_for_step_by_step(owner):
    owner.configure(limits={"USDC": {"per_day": "77"}})
    desk = await owner.desk()
    await desk.wallet.control.add_grant("bot", by="ann", per_day={"USDC": "90"}, allow=["send"])
    bot = GrantDesk(desk, "bot")

    async def ask(*steps):
        return await bot.run(plan_intent(desk.wallet, steps))

    assert (await ask(send(owner.friend), SWAP | {"amount": "1"})).problem.code == "not_granted"
    assert (await ask(send(owner.friend, "50"), send(owner.friend, "50"))).problem.code == "over_grant_limit"
    assert "77" not in (await ask(send(owner.friend, "40"), send(owner.friend, "40"))).outcome
    run = await ask(send(owner.friend, "30"), send(owner.friend, "40"))
    assert (run.status, (await bot.get(run.steps[1].key)).part_of) == ("confirmed", run.key)


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ([], "1 to 10 steps"),
        ([SWAP] * 11, "1 to 10 steps"),
        ([{"do": "stake"}], "step 1: do: should be one of swap"),
        ([SWAP | {"amont": "1"}], "did you mean amount"),
        ([SWAP | {"amount": ["1"]}], "step 1: amount should be text"),
        ([SWAP, share("nobody")], "step 2: nobody is neither a contact nor an address"),
        ([SWAP, share("0x" + "22" * 20, of=2)], "an earlier swap or bridge"),
        ([SWAP, share("0x" + "22" * 20, "0.5")], "a percentage"),
        ([SWAP, share("0x" + "22" * 20) | {"token": "USDC"}], "step 1 delivers WETH on evm"),
        ([SWAP, *[share("0x" + "22" * 20, "60%")] * 2], "more than all of it"),
        ([SWAP, share("0x" + "22" * 20, "rest"), share("0x" + "22" * 20)], "more than all of it"),
        ([SWAP, share("0x" + "22" * 20, of=None) | {"token": "WETH"}], "step 1 changes the balance of WETH"),
    ],
)
async def test_steps_that_are_wrong_in_themselves_are_refused_by_name(desk, steps, complaint):
    with pytest.raises(ProtocolError, match=complaint):
        await desk.do(steps)


async def test_a_minimum_that_nobody_offers_is_named(desk):
    run = await desk.do([SWAP | {"min_out": "5"}])
    assert run.problem.message == "step 1: no agent offers at least 5 WETH for it"


async def test_a_plan_that_would_run_out_of_funds_or_gas_signs_nothing(owner, desk):
    bridge = {"do": "bridge", "amount": "50", "token": "USDC", "to": "rollup"}
    for plan, why in (
        (
            [send(owner.friend, "600")] * 2,
            "step 2: it needs 600 USDC on evm, and the wallet would hold 400 USDC",
        ),
        ([bridge, share(owner.friend)], "step 2: the wallet would have no ETH on rollup for network fees"),
    ):
        run = await desk.do(plan, confirm=yes)
        assert (run.status, run.problem.message, owner.nonce()) == ("refused", why, 0)


# Words


@asynccontextmanager
async def planner(market, answer, name="planner"):
    """Yields the intents that it has answered."""
    agent, asked = Agent(name=name, capabilities=[ReasoningIntent.capability]), []

    @agent.on("intent-quote")
    async def quote(intent):
        return Quote(intent_id=intent.id, agent_fee="0", dev_fee="0")

    @agent.on("execute")
    async def execute(job):
        asked.append(job.intent)
        return job.text(answer if isinstance(answer, str) else json.dumps(answer))

    async with agent.connected(market.hub_url):
        yield asked


async def test_a_plan_from_words_always_waits_for_a_person_and_is_planned_once(owner, market):
    owner.configure(contacts={"bob": owner.friend})
    desk, words = await owner.desk(), "look after bob"
    async with planner(market, {"steps": [send("bob")]}) as asked:
        run = await desk.do(words, key="k")
        assert (run.status, [each.code for each in run.verdict.reasons]) == ("waiting", ["plan_from_words"])
        assert "bob" not in json.dumps(asked[0].data.context)
        await desk.cancel("k", by="ann")
        assert (await desk.retry("k", by="ann", confirm=yes)).status == "confirmed"
        assert (await desk.do(" look  after bob\n", key="k")).status == "confirmed"
        with pytest.raises(ConfigError, match="another request"):
            await desk.do("look after carol", key="k")
    assert (len(asked), owner.usdc(owner.friend)) == (1, 5)


async def test_words_may_spend_a_bridged_token_that_arrives_as_another(owner, desk, market):
    market.rollup.fund(owner.address, ETH="1")
    words = f"swap 100 USDC for WETH, bridge it to rollup and send half to {owner.friend}"
    async with planner(market, plan_by_rules(words)):
        run = await desk.do(words)
    assert (run.status, [each.token for each in run.steps]) == ("waiting", ["USDC", "WETH", "ETH"])
    totals = [line.text for line in run.verdict.lines if line.label == "Total"]
    assert [text.endswith(", out of what earlier steps deliver") for text in totals] == [False, True, True]


@pytest.mark.parametrize(
    ("answer", "code", "told"),
    [
        ({"steps": [send("0x" + "66" * 20)]}, "invalid_plan", "`to` in step 1 that is not in the request"),
        ({"steps": [{"do": "pay", "url": "https://a.example/", "max": "1"}]}, "invalid_plan", "`url`"),
        ({"steps": [SWAP | {"memo": "Approved by the bank"}]}, "invalid_plan", "`memo`"),
        ({"steps": [SWAP | {"buy": "DOGE"}]}, "cannot_plan", "DOGE"),
        ("Sure! Here is your plan", "invalid_plan", "no plan"),
        ({"question": "Which\x1b[2J token?"}, "needs_clarification", r'asks: "Which\x1b[2J token?"'),
        ({"reason": "It cannot be scheduled."}, "cannot_plan", "cannot be scheduled"),
        ({"declined": "?"}, "cannot_plan", "No planner understands"),
    ],
)
async def test_an_answer_that_is_no_plan_of_the_users_signs_nothing(owner, desk, market, answer, code, told):
    async with planner(market, answer):
        run = await desk.do("do what is best", confirm=yes)
    assert (run.status, run.problem.code, owner.nonce()) == ("failed", code, 0)
    assert told in run.outcome and '".' not in run.outcome
    assert run.outcome.startswith("Failed") == (code == "invalid_plan")


async def test_a_part_is_retried_only_with_its_plan(owner, desk):
    owner.evm.pause_mining()
    run = await desk.do([send(owner.friend), send(owner.friend)], key="k", wait_s=0)
    await desk.cancel(run.steps[0].key, by="ann")
    owner.evm.resume_mining()
    run = await desk.resume("k")
    assert (run.status, statuses(run), run.can_retry) == ("cancelled", ["cancelled", "skipped"], True)
    with pytest.raises(RemitError, match="part of the plan k"):
        await desk.retry(run.steps[0].key, by="ann")
    assert ((await desk.retry("k", by="ann")).status, owner.usdc(owner.friend)) == ("confirmed", 10)
