from tests.plans.kills import sweep


def test_a_plan_across_two_chains_that_is_killed_does_each_step_once(tmp_path):
    trials = list(sweep(tmp_path, [33, 51, 84]))
    assert [(bool(where), wrong) for _, where, wrong in trials] == [(True, [])] * 3
