"""`remit do`, and the other commands when a key is a plan's."""

import csv
import json

import pytest

SWAP = {"do": "swap", "amount": "100", "sell": "USDC", "buy": "WETH"}


def send(to, amount="5"):
    return {"do": "send", "amount": amount, "token": "USDC", "to": to}


def written(owner, *steps, encoding="utf-8"):
    (path := owner.home / "plan.json").write_text(json.dumps({"steps": steps}), encoding=encoding)
    return path


async def test_no_flag_approves_a_plan_from_words(owner):
    do = ("do", *f"swap 100 USDC for WETH and send half to {owner.friend}".split(), "--key", "k")
    done = await owner.cli(*do, "--yes", code=4)
    assert done.stderr.count("Swap 100 USDC on evm") == 1 and "remit approve" in done.stderr
    first = (await owner.json("pending"))[0]["id"]
    for flags in ((), ("--unattended",)):
        assert "Swap 100 USDC on evm" in (await owner.cli(*do, *flags, code=4)).stderr
    assert [each["id"] for each in await owner.json("pending")] == [first]

    await owner.cli("status", "k", "--cancel", code=1)
    again = await owner.json("retry", "k", "--yes", code=4)
    assert ([each["status"] for each in again["steps"]], owner.nonce()) == (["planned"] * 2, 0)

    done = await owner.cli("approve", again["requestId"])
    story = ["Swap 100 USDC on evm", "Step 1 swapped 100 USDC", "Step 2 of 2"]
    assert sorted(story, key=done.stderr.index) == story and "Step 2 sent" in done.stdout
    assert owner.evm.balance(owner.friend, "WETH") > 0


async def test_a_planners_answer_is_shown_plainly(owner):
    done = await owner.cli("do", "make me rich\x1b[2J", "--yes", code=1)
    assert done.stdout.startswith("No planner understands") and done.stdout.endswith(". Nothing was paid.\n")
    assert "retry" not in done.stderr and "\x1b" not in done.output + (await owner.cli("history")).output


async def test_yes_approves_a_written_plan_but_no_price_that_is_only_an_agents(owner):
    owner.configure(policy={"price_floors": {}})
    done = await owner.cli("do", "--file", written(owner, SWAP), "--yes", code=3)
    assert "min_out in each swap" in done.stdout
    plan = written(owner, SWAP | {"min_out": 0.04}, send(owner.stranger), encoding="utf-16")
    run = await owner.json("do", "--file", plan, "--yes", "--key", "k", "--memo", "rent")
    assert (run["memo"], len(run["steps"]), owner.usdc(owner.stranger)) == ("rent", 2, 5)

    assert "Part of" in (await owner.cli("history")).stdout
    assert "Part of      k" in (await owner.cli("status", run["steps"][1]["key"])).stderr
    rows = csv.DictReader((await owner.cli("history", "--csv", "--status", "confirmed")).stdout.splitlines())
    assert sorted((row["part_of"], row["amount"]) for row in rows) == [("", ""), ("k", "100"), ("k", "5")]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"steps": [\n{"do": "swap",}]}', "line 2 column"),
        ("", "not valid JSON"),
        ('"send 5 USDC to bob"', 'a plan is {"steps"'),
        ('\ufeff[{"do": "swap", "amount": "1", "sell": "USDC"}]', "step 1: buy"),
        ("[" + " " * 2**18 + "]", "at most 256 KiB"),
    ],
    ids=["comma", "empty", "words", "field", "size"],
)
async def test_a_bad_plan_file_is_named_with_its_fault(owner, text, complaint):
    (path := owner.home / "plan.json").write_text(text, encoding="utf-8")
    assert complaint in (await owner.cli("do", "--file", path, "--yes", code=2)).stderr


async def test_a_plan_under_way_is_listed_sped_up_frozen_and_taken_up_again(owner, desk):
    owner.evm.pause_mining()
    plan = written(owner, send(owner.friend), send(owner.stranger))
    await owner.cli("do", "--file", plan, "--yes", "--key", "k", "--wait", "0", code=4)
    assert [(each["id"], each["status"]) for each in await owner.json("pending")] == [("k", "pending")]
    assert (await owner.cli("pending")).stdout.startswith("k  pending  Plan: send, then send")
    before = (await desk.get("k")).steps[0].transaction
    faster = await owner.json("status", "k", "--speed-up", "--wait", "0", code=4)
    assert faster["steps"][0]["transaction"] != before
    assert "its own key" in (await owner.cli("resolve", "k", "--happened", code=1)).stderr

    assert "may still land  k " in (await owner.cli("freeze")).stdout
    owner.evm.resume_mining()
    done = await owner.cli("status", "k", code=5)
    assert all(word in done.stdout for word in ("Stopped", "Step 1 sent 5 USDC", "skipped"))
    assert "remit retry k" in done.stderr and "Nothing was paid" not in done.output

    await owner.cli("unfreeze")
    assert (
        "Step 1 sent" not in (await owner.cli("retry", "k", "--yes")).stderr.split("Reserved the budget")[1]
    )
    assert (owner.usdc(owner.friend), owner.usdc(owner.stranger)) == (5, 5)
