from tests.plans.kills import sweep


def test_a_plan_across_two_chains_that_is_killed_does_each_step_once(tmp_path):
    trials = list(sweep(tmp_path, {"after broadcast": [4]}))
    assert [(was_killed, wrong) for _, was_killed, wrong in trials] == [(True, [])]
