from tests.evm import payout


def test_a_payout_that_is_killed_sorted_added_to_and_run_again_pays_each_row_once(anvil_chain, tmp_path):
    assert payout.run(anvil_chain, tmp_path, 40) == "Confirmed. 42 of 42 rows paid."
