"""What the holder of a grant can and cannot do, through `Desk.connect`."""

import asyncio
import json
import time

import pytest

from remit import ConfigError, Desk, Intent, RemitError
from remit.actions import send_intent, swap_intent
from remit.support import http


def send(desk, amount, to="bob", key=None, token="USDC", memo=None, **options):
    return desk.request(
        "send", {"amount": amount, "token": token, "to": to, "memo": memo}, key=key, **options
    )


async def code_of(attempt):
    with pytest.raises(RemitError) as error:
        await attempt
    return error.value.code


async def test_a_grant_pays_once_within_its_budget_as_a_local_desk_would(owner):
    agent, steps = await owner.agent(), []
    runs = [await send(agent, "5", key="k", memo="lunch", on_update=steps.append) for _ in range(2)]
    swap = await agent.run(swap_intent(agent.wallet, "10", "usdc", "weth"), key="s")
    assert [(run.key, run.status, run.memo) for run in runs] == [("k", "confirmed", "lunch")] * 2
    assert (swap.status, owner.paid(), steps[-1].timeline[-1].kind) == ("confirmed", 5, "confirmed")
    assert [step.timeline[-1].kind for step in steps].count("signed") == 1  # A repeat tells nothing again.
    with pytest.raises(ConfigError, match="the key k already names"):
        await send(agent, "6", key="k")
    assert [(t.budget, t.budget_left) for t in (await agent.holdings())[0].tokens if t.budget] == [
        ("20", "5")
    ]
    assert (
        [run.key async for run in agent.export()] == [run.key for run in await agent.history()] == ["s", "k"]
    )
    assert (await owner.desk.get("grant:agent:k")).requester == "grant agent"


@pytest.mark.parametrize(
    ("terms", "asked", "code"),
    [
        ({}, {"amount": "20.000001"}, "over_grant_limit"),
        ({}, {"amount": "0.1", "token": "ETH"}, "not_granted"),
        ({"allow": ["swap"]}, {"amount": "1"}, "not_granted"),
        ({"network_fees": {"ETH": "0.000001"}}, {"amount": "1"}, "over_grant_limit"),
        ({"per_day": {"USDC": "900"}}, {"amount": "400"}, "over_transaction_limit"),
    ],
)
async def test_past_a_limit_it_is_refused_without_the_owners_figures(owner, terms, asked, code):
    run = await send(await owner.agent(**terms), **asked)
    assert (run.status, run.problem.code, owner.key.signatures) == ("refused", code, 0)
    assert "333 USDC" not in json.dumps(run.to_dict())


async def test_what_either_does_not_cover_waits_and_only_the_owner_decides(owner):
    async def yes(verdict):
        return verdict.approval("the agent")

    agent, picky = await owner.agent(), await owner.agent("picky", recipients=[owner.stranger])
    runs = [await send(agent, "3", owner.stranger, "k", confirm=yes), await send(picky, "4", key="k")]
    assert [run.status for run in runs] == ["waiting", "waiting"]
    for decide in (agent.approve, agent.deny):
        assert await code_of(decide(runs[0].request_id, by="me")) == "forbidden"
    await owner.desk.approve(runs[0].request_id, by="sam")
    await owner.desk.deny(runs[1].request_id, by="sam")
    assert [(await each.resume("k")).status for each in (agent, picky)] == ["confirmed", "refused"]
    assert await code_of(picky.retry("k")) == "cannot_retry"
    assert (owner.paid(owner.stranger), owner.paid()) == (3, 0)
    assert [(each.by, each.action) for each in await owner.control.decisions(limit=3)] == [
        ("sam", "deny"),
        ("sam", "approve"),
        ("owner", "add grant"),
    ]


async def test_no_approval_lifts_a_grants_budget(owner):
    agent = await owner.agent()
    waiting = [await send(agent, "15", owner.stranger) for _ in range(2)]
    done = [await owner.desk.approve(run.request_id, by="sam") for run in waiting]
    assert ([run.status for run in done], owner.paid(owner.stranger)) == (["confirmed", "refused"], 15)


async def test_a_grant_sees_nobody_elses_requests_under_any_name(owner):
    agent, other = await owner.agent(), await owner.agent("other")
    intent = send_intent(owner.desk.wallet, "1", "USDC", "bob")
    await owner.desk.run(intent, key="k")
    await send(other, "2", owner.stranger, "k")
    for name in ("k", intent.id, "grant:other:k"):
        assert await agent.get(name) is None
        assert await code_of(agent.cancel(name)) == await code_of(agent.resume(name)) == "not_found"
    assert await agent.pending() == await agent.history(grant="other") == []
    assert [(await agent.run(intent)).status for _ in range(2)] == ["confirmed"] * 2
    assert [len(await agent.history(grant=name)) for name in ("agent", "other")] == [1, 0]
    assert [run async for run in agent.export(grant="other")] == []
    assert owner.paid() == 2


async def test_waiting_requests_have_a_cap_of_their_own(owner):
    agent = await owner.agent(max_waiting=1)
    runs = [await send(agent, "1", owner.stranger) for _ in range(2)]
    assert (runs[0].status, runs[1].problem.code) == ("waiting", "too_many_requests")
    assert (await send(owner.desk, "1", owner.stranger)).status == "waiting"


async def test_a_new_token_resets_neither_keys_nor_spending(owner):
    old = await owner.agent()
    await send(old, "15", key="k")
    new = await owner.agent()
    assert await code_of(old.pending()) == "unauthorized"
    assert [(await send(new, "15", key=key)).status for key in "kl"] == ["confirmed", "refused"]
    assert owner.paid() == 15


async def test_a_budget_holds_under_a_race(unstarted, store):
    unstarted.store = store
    agent = await (await unstarted.start()).agent()
    runs = await asyncio.gather(*(send(agent, "6") for _ in range(6)))
    assert (sorted(run.status for run in runs), unstarted.paid()) == (["confirmed"] * 3 + ["refused"] * 3, 18)


async def test_a_grant_expires_and_its_token_is_not_stored(owner, monkeypatch):
    token = await owner.grant(expires_in_s=60)
    async with Desk.connect(owner.url, token) as agent:
        waiting = await send(agent, "1", owner.stranger)
        later = time.time() + 61
        monkeypatch.setattr(time, "time", lambda: later)
        assert await code_of(agent.pending()) == "unauthorized"
    assert (await owner.desk.approve(waiting.request_id, by="sam")).problem.code == "grant_ended"
    assert not any(token.encode() in path.read_bytes() for path in owner.store.parent.glob("wallet.db*"))


async def test_questions_and_tasks_are_allowed_by_name(owner):
    usual, mute = await owner.agent(), await owner.agent("mute", allow=["send"])
    question = {"question": "What is my balance?"}
    assert "1000 USDC" in (await usual.request("ask", question)).answer
    assert (await mute.request("ask", question)).problem.code == "not_granted"
    assert (await usual.run(Intent.custom("print", {}))).problem.code == "not_granted"


@pytest.mark.parametrize("stop", ["revoke", "freeze"])
async def test_a_signature_that_is_being_made_is_dropped(owner, stop):
    async def halt():
        halts.append(
            await (
                owner.control.revoke("agent", by="sam")
                if stop == "revoke"
                else owner.control.freeze(by="sam")
            )
        )

    agent, halts = await owner.agent(), []
    owner.key.before_signing = halt
    run = await send(agent, "5", key="k")
    owner.key.before_signing = None
    await owner.control.unfreeze(by="sam")
    await owner.desk.settle()
    assert (run.status, [each.key for each in halts[0].stopped], owner.paid()) == (
        "refused",
        ["grant:agent:k"],
        0,
    )


async def test_a_freeze_lists_what_is_live_undoes_the_rest_and_survives_a_restart(owner):
    owner.net.evm.pause_mining()
    wallet = owner.desk.wallet
    await owner.desk.run(swap_intent(wallet, "50", "USDC", "WETH"), key="swap", wait_s=0)
    await send(owner.desk, "5", key="live", wait_s=0)
    waiting = await send(owner.desk, "1", owner.stranger)
    halt = await owner.control.freeze(by="sam")
    assert ([each.key for each in halt.stopped], [each.key for each in halt.live]) == (["swap"], ["live"])

    await owner.stack.aclose()
    owner.net.evm.resume_mining()
    desk = (await owner.start()).desk
    swap = await desk.resume("swap")
    assert (swap.status, swap.receipt.action, swap.receipt.transactions[-1].undoes) == (
        "cancelled",
        None,
        True,
    )
    assert (await send(desk, "1", key="new")).problem.code == "frozen"
    assert await code_of(desk.approve(waiting.request_id, by="sam")) == "frozen"
    await owner.control.unfreeze(by="sam")
    assert ((await send(desk, "1", key="new")).status, owner.paid()) == ("confirmed", 6)


async def test_only_the_owner_retries_what_the_owner_cancelled(owner):
    agent = await owner.agent()
    for key in "ab":
        await send(agent, "1", owner.stranger, key)
    await agent.cancel("a")
    await owner.desk.cancel("grant:agent:b", by="sam")
    assert (await agent.retry("a")).status == "waiting"
    assert await code_of(agent.retry("b")) == "cannot_retry"


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"per_day": {"USCD": "1"}}, "USCD is not one of"),
        ({"per_day": {"USDC": "1,000"}}, "comma"),
        ({"allow": ["sned"]}, "sned is not one of"),
        ({"recipients": ["carol"]}, "carol is neither"),
        ({"name": "a:b"}, "no name for a grant"),
    ],
)
async def test_a_misspelt_grant_is_an_error(owner, terms, cause):
    with pytest.raises(ValueError, match=cause):
        await owner.grant(**terms)
    assert await owner.control.grants() == []


def test_a_token_goes_in_clear_only_to_this_machine():
    with pytest.raises(ConfigError, match="https://"):
        Desk.connect("http://wallet.example", "remit_x")


async def test_replacing_a_grant_stops_what_its_old_token_has_under_way(owner):
    agent = await owner.agent()
    owner.net.evm.pause_mining()
    await agent.run(swap_intent(agent.wallet, "10", "USDC", "WETH"), key="k", wait_s=0)
    await owner.grant(allow=["ask"])
    owner.net.evm.resume_mining()
    assert ((await owner.desk.resume("grant:agent:k")).status, owner.paid(owner.key.address)) == (
        "cancelled",
        1000,
    )


async def test_a_retry_can_be_held_for_the_owner(owner):
    agent = await owner.agent()
    await send(agent, "1", key="k", confirm="later")
    await agent.cancel("k")
    assert ((await agent.retry("k", confirm="later")).status, owner.paid()) == ("waiting", 0)


async def test_a_grant_speeds_up_only_within_the_fee_that_was_approved(owner):
    agent = await owner.agent()
    waiting = await send(agent, "1", owner.stranger, "k")
    owner.net.evm.pause_mining()
    await owner.desk.approve(waiting.request_id, by="sam", wait_s=0)
    with pytest.raises(RemitError, match="more than was approved"):
        for _ in range(8):
            await agent.speed_up("k")
    assert (await agent.get("k")).receipt.plan.network_fee <= waiting.verdict.bounds.network_fee


async def test_a_signers_own_words_never_reach_a_grant(owner):
    async def fail_after_the_approval():
        if owner.key.signatures:
            raise ConfigError("cannot unlock /the/owners/key.json", code="key_locked")

    agent, owner.key.before_signing = await owner.agent(), fail_after_the_approval
    await agent.run(swap_intent(agent.wallet, "10", "USDC", "WETH"), key="k", wait_s=0)
    assert "/the/owners" in (await owner.desk.resume("grant:agent:k")).outcome
    runs = [await agent.get("k"), await send(agent, "1")]
    assert [(run.status, "/the/owners" in json.dumps(run.to_dict())) for run in runs] == [
        ("pending", False),
        ("failed", False),
    ]


async def test_an_error_after_a_lost_reply_is_not_taken_for_a_refusal(owner, monkeypatch):
    async def lose_one(reply):
        monkeypatch.undo()
        async for chunk in reply.chunks():
            yield chunk
        await owner.control.revoke("agent", by="sam")
        raise http.NoAnswer

    agent = await owner.agent()
    monkeypatch.setattr(http.Reply, "chunks", lose_one)
    with pytest.raises(RemitError, match=r"may have been taken.*under the key k") as error:
        await send(agent, "2", key="k")
    assert (error.value.code, owner.paid()) == ("service_unavailable", 2)
