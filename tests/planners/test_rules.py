"""The rule-based planner: never a wrong plan, and every word accounted for."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remit.agents.planners import plan_by_rules
from tests.planners.labelled import CONTEXT, cases, judge

ANSWERED = [case for case in cases("development") if "steps" in plan_by_rules(case.words, CONTEXT)]


@pytest.mark.parametrize(("name", "least_right"), [("development", 75), ("held_out", 72)])
def test_no_labelled_request_gets_a_wrong_plan(name, least_right):
    verdicts = {case.words: judge(case.label, plan_by_rules(case.words, CONTEXT)) for case in cases(name)}
    assert [words for words, verdict in verdicts.items() if verdict == "wrong"] == []
    assert list(verdicts.values()).count("right") >= least_right


def test_the_judge_tells_a_wrong_plan_from_one_that_is_only_written_otherwise():
    label = "bridge 50 USDC rollup; send 100%#1 USDC bob chain=rollup"
    bridge = {"do": "bridge", "amount": "50.0", "token": "USDC", "to": "rollup"}
    send = {"do": "send", "share": "rest", "of": 1, "to": "bob"}
    assert judge(label, {"steps": [bridge, send]}) == "right"
    for change in ({"to": "eve"}, {"share": "50%"}, {"chain": "evm"}, {"memo": "hi"}, {"token": "WETH"}):
        assert judge(label, {"steps": [bridge, send | change]}) == "wrong"
    assert judge(label, {"steps": [bridge]}) == judge("no plan", {"steps": [bridge]}) == "wrong"
    assert judge(label, {"question": "?"}) == judge("no plan", {"declined": "."}) == "declined"


def test_a_word_that_changes_the_meaning_is_never_skipped():
    words = ("not", "if", "twice", "7", "-", "zzz", "\u200b")
    for case in ANSWERED:
        pieces = case.words.split(" ") if '"' not in case.words else []
        for place in range(len(pieces) + 1 if pieces else 0):
            for word in words:
                changed = " ".join([*pieces[:place], word, *pieces[place:]])
                assert "steps" not in plan_by_rules(changed, CONTEXT), changed


@pytest.mark.parametrize("words", ["pay the rent", "send the money to bob", "send half of the profit to bob"])
def test_a_noun_that_is_no_token_is_left_to_another_planner(words):
    assert list(plan_by_rules(words, CONTEXT)) == ["declined"]


def test_case_spacing_and_manners_change_nothing():
    for case in ANSWERED:
        if '"' in case.words or "://" in case.words or "?" in case.words:
            continue
        plan, bare = str(plan_by_rules(case.words, CONTEXT)).lower(), case.words.rstrip(".\n")
        for words in (
            bare.upper(),
            bare.replace(" ", "\u00a0\t"),
            f"  {bare}, please!\r\n",
            f"{bare}. Thanks.",
        ):
            assert str(plan_by_rules(words, CONTEXT)).lower() == plan, words


@pytest.mark.parametrize(
    ("written", "amount"),
    [
        ("1,234,567.89", "1234567.89"),
        ("0.000000000000000001", "0.000000000000000001"),
        ("123456789012345678901234567890.5", "123456789012345678901234567890.5"),
        ("1.5k", "1500"),
        ("0.250", "0.250"),
        ("ninety nine", "99"),
        ("twenty-one thousand", "21000"),
        *(
            (text, None)
            for text in ("2.500", "12,34", "1,0000", "1.2.3", "007", "1'000", "5m", "1/2", "\u00bd", "a")
        ),
        *(
            (text, None)
            for text in ("one fifty", "two hundred five", "5 thousand", "5-10", "+5", "\u0665", "5.")
        ),
    ],
)
def test_a_number_is_read_exactly_or_not_at_all(written, amount):
    answer = plan_by_rules(f"send {written} USDC to bob", CONTEXT)
    assert answer.get("steps", [{}])[0].get("amount") == amount


def test_a_plan_has_at_most_ten_steps():
    assert len(plan_by_rules("send 1 USDC to bob. " * 10)["steps"]) == 10
    assert "at most 10" in plan_by_rules("send 1 USDC to bob. " * 11)["reason"]
    assert "at most 10" in plan_by_rules(f"pay {'bob, ' * 10}and eve 1 USDC each")["reason"]


def test_with_no_default_chain_it_asks_only_where_several_fit():
    context = {"chains": CONTEXT["chains"]}
    assert "evm or rollup" in plan_by_rules("swap 1 ETH for USDC", context)["question"]
    assert plan_by_rules("bridge 1 ETH to rollup", context)["steps"][0]["from"] == "evm"
    assert plan_by_rules("swap 1 SOL for USDC", context)["steps"][0]["chain"] == "solana"


def test_shuffled_words_give_one_kind_of_answer_and_no_recipient_that_was_not_said():
    rng, vocabulary = random.Random(1), [word for case in ANSWERED for word in case.words.split()]
    for _ in range(500):
        words = rng.choice(ANSWERED).words.split()
        words[rng.randrange(len(words))] = rng.choice(vocabulary)
        answer = plan_by_rules(text := " ".join(words), rng.choice([CONTEXT, None]))
        assert len(answer) == 1
        for number, step in enumerate(answer.get("steps", ()), 1):
            assert step["do"] != "send" or step["to"] in text
            assert step.get("of", 0) < number and len(step.keys() & {"amount", "share", "max"}) == 1


@given(st.text(st.characters()))
@settings(max_examples=50)
def test_any_text_gets_an_answer(text):
    assert len(plan_by_rules(f"send 5 USDC to {text}", CONTEXT)) == 1
