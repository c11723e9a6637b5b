"""A short run of the simulation. docs/simulation.md says how to run a long one, and to replay a seed."""

import re

from remit.wallet import Policy
from tests.simulation.bundles.play import BundlePlay
from tests.simulation.seeds import BridgePlay, Play, simulate


def play(seeds, family=Play):
    reports = []
    simulate(seeds, reports.append, family)
    return reports


def reached_unbroken(reports):
    assert not (failed := [report for report in reports if report.breaches]), "\n\n".join(map(str, failed))
    return set().union(*(report.reached for report in reports))


def test_no_seed_breaks_a_rule_and_the_last_replays_alone():
    reports = play([*range(12), 4989, 16])  # A speed-up meets a reorganisation; an agent charges a fee.
    reached = reached_unbroken(reports)
    assert reached >= {"confirmed", "cancelled", "expired", "approve", "cancel", "resolve", "retry"}
    assert "fee paid" in reached
    assert "pay pending" in reached

    [again] = play([reports[-1].seed])
    without_ports = [re.sub(r"127\.0\.0\.1:\d+", "", str(report)) for report in (again, reports[-1])]
    assert without_ports[0] == without_ports[1]


def test_the_judge_catches_a_wallet_that_ignores_its_budget_and_asks_nobody(monkeypatch):
    monkeypatch.setattr(Policy, "over_limits", lambda *_, **__: iter(()))
    monkeypatch.setattr(Policy, "uncovered", lambda *_, **__: iter(()))
    breaches = "\n".join(breach for report in play(range(3)) for breach in report.breaches)
    assert "more than per_day was paid" in breaches
    assert "was sent with no approval in force" in breaches


def test_no_seed_with_bridges_breaks_a_rule():
    reached = reached_unbroken(play([1, 2], BridgePlay))
    assert reached >= {"bridge confirmed", "bridge refund_due", "filled falsely"}


def test_no_seed_with_plans_and_batches_breaks_a_rule():
    reached = reached_unbroken(play([1, 5, 15, 136], BundlePlay))  # The disk fills as a step begins.
    assert reached >= {"plan confirmed", "plan stopped", "batch confirmed", "batch stopped"}
