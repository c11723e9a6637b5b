"""The benchmarks still run: Remit's side of each workload, once, with no peer and no look at the clock."""

import json
from dataclasses import replace

import pytest

from benchmarks import driver, report
from benchmarks.plan import GROUPS, Row, Side
from benchmarks.worker import Till, amount_in
from tests.evm.worlds import npm_file
from tests.paying.sellers import official_python

SMALLER = {
    "history=10000": "history=200",
    "history=100000": "history=20",
    "bidders=300": "bidders=30",
    "rows=1000": "rows=3",
    "pending=200": "pending=3",
    "purchases": "purchases python=tests/paying/peer/.venv/bin/python",
}


def tiny(side):
    command = " ".join(SMALLER.get(word, word) for word in side.command.split())
    return replace(side, command=command, at_once=min(side.at_once, 2))


@pytest.mark.parametrize("name", GROUPS)
def test_remits_side_runs_and_is_reported(name, tmp_path):
    group = GROUPS[name]
    if group.needs_anvil:
        npm_file("@foundry-rs")
    if name == "purchases":
        official_python()
    group = replace(group, most={work.replace("200", "3"): most for work, most in group.most.items()})
    ours = {side: tiny(side) for side in group.sides if side.pins is None}

    samples, facts = driver.measure(list(ours.values()), repeats=1, seconds=0, folder=tmp_path)

    stand_in = [{"took_s": [1.0], "wall_s": 1.0, "cpu_s": 1.0}]
    samples = {side: samples[ours[side]] if side in ours else stand_in for side in group.sides}
    groups = json.loads(json.dumps({name: report.results_of(group, samples, facts)}))
    text = report.markdown({"command": "", "machine": "", "load": 0, "repeats": 1, "groups": groups})
    assert all(row.work in text for row in group.rows)
    assert not list(tmp_path.iterdir())
    if name == "check":
        assert all(count["met"] for count in groups[name]["counts"])


@pytest.mark.parametrize(
    ("measure", "target", "ratio", "met"),
    [("speed", 5, 4, False), ("rate", 4, 4, True), ("time", 0.5, 0.25, True), ("time", 0.2, 0.25, False)],
)
def test_remit_is_held_against_the_best_peer(measure, target, ratio, met):
    took_s = {Side(label, label, "turn"): s for label, s in (("Remit", 1), ("slow", 8), ("best", 4))}
    summaries = {
        s: report.summarise(s, [{"took_s": [t], "wall_s": t, "cpu_s": t}]) for s, t in took_s.items()
    }
    remit, *peers = took_s

    row = report.judge(Row("work", remit, tuple(peers), measure, target), summaries)

    assert (row["against"], row["ratio"], row["met"]) == ("best", ratio, met)


@pytest.mark.parametrize("times", [0, 2])
async def test_a_turn_that_does_not_pay_exactly_once_is_caught(times):
    till = Till()

    async def converse(text):
        for _ in range(times):
            till.pay(amount_in(text))
        return f"paid {amount_in(text)}"

    with pytest.raises(AssertionError, match="number of payments"):
        await till.checked(converse)()
