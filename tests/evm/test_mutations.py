from dataclasses import replace

import pytest

from remit.wallet.evm.effects import Expectation
from remit.wallet.evm.uniswap import UniswapV2, UniswapV3
from remit.wallet.evm.universal import UniversalRouter
from tests.evm.mutations import Trial
from tests.evm.universal_mutations import transaction
from tests.support.trials import Harm


async def test_no_accepted_response_harms_and_no_honest_one_is_refused(owner):
    cases = 25 if owner.router == "uniswap-v3" else 5  # py-evm is far slower than anvil.
    with owner.world.undone():
        counts = await Trial(owner).run(range(cases))

    assert counts["honest: confirmed"] == cases
    assert sum(times for what, times in counts.items() if what.startswith("altered")) == cases


async def test_no_accepted_response_harms_through_the_universal_router(universal_owner):
    with universal_owner.world.undone():
        counts = await Trial(universal_owner).run(range(10))

    assert counts["honest: confirmed"] == 10
    assert sum(times for what, times in counts.items() if what.startswith("altered")) == 10


class Careless:
    def __init__(self, decoder):
        self.kind, self.decoder = decoder.kind, decoder

    def decode(self, call, chain):
        return replace(self.decoder.decode(call, chain), min_out=2**255)


@pytest.fixture
def credulous(monkeypatch):
    """The wallet would notice by itself that a decoded minimum is more than the router paid."""
    monkeypatch.setattr(Expectation, "_least_out", lambda self, _: self.promise.least_out)


async def test_the_judge_catches_a_universal_swap_without_a_minimum(universal_owner, monkeypatch, credulous):
    def without_minimum(rng, tx, world, intent):
        if not trial.legs:
            return "gas", tx | {"gasLimit": "0"}, 31337
        return "field", transaction(world, intent, [(*leg[:3], 0) for leg in trial.legs]), 31337

    monkeypatch.setattr("tests.evm.mutations.alter", without_minimum)
    with universal_owner.world.undone():
        trial = Trial(universal_owner, [Careless(UniversalRouter())])
        with pytest.raises(Harm, match="of at least"):
            await trial.run(range(20))


async def test_the_judge_catches_a_decoder_that_overlooks_the_minimum(v3_owner, credulous):
    with v3_owner.world.undone(), pytest.raises(Harm, match="of at least"):
        await Trial(v3_owner, [Careless(UniswapV2()), Careless(UniswapV3())]).run(range(300))
