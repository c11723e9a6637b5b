from tests.fees.kills import play


async def test_kills_and_lost_replies_neither_double_a_fee_nor_lose_one(evm, tmp_path):
    counts = await play(evm, tmp_path, faults=5, seed=1)
    assert not any(counts["wrong"].values()), counts
    assert counts["fees paid"] == 2 * counts["requests"]
