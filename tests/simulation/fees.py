"""In some seeds that send ether, the one agent charges a fee in USDC. It collects whatever it is given."""

import random
from collections import defaultdict

from remit.actions import Run
from remit.agents.evm_transfer import evm_transfer_agent
from remit.wallet import Fees

_SHARE_WITH_FEES = 0.4
_FEE, _FEE_UNITS = "0.01", 10_000


class PaidAgent:
    def __init__(self, scene):
        self._scene, self._heard = scene, defaultdict(set)
        self._payee = scene.chain.address(random.Random(f"payee {scene.seed}"))
        self.agent = evm_transfer_agent(scene.chain.settings, agent_fee=_FEE, pay_to=self._payee)
        self.agent.on("outcome", self._hear)
        scene.chain.devnet.fund(scene.chain.key.address, USDC="1")
        scene.chain.devnet.mine(scene.chain.settings.finality)
        fees = Fees(token="USDC", per_request=_FEE, per_day="1")
        scene.policy = scene.policy.model_copy(update={"fees": fees})

    @classmethod
    def draw(cls, scene):
        has_fees = random.Random(f"fee {scene.seed}").random() < _SHARE_WITH_FEES
        return cls(scene) if has_fees and scene.token.symbol == "ETH" else None

    @property
    def earned(self):
        return self._scene.chain.devnet.balance(self._payee, "USDC")

    async def _hear(self, job, outcome):
        scene = self._scene
        payment = scene.payment_of(job.intent.data.amount)
        for fee in outcome.fee_authorizations or ():
            self._heard[payment].add(fee.nonce)
            scene.log.tell(f"    the agent is given its fee for {payment.name}")
            terms = fee.to_dict() | {"from": fee.payer, "to": fee.payee}
            scene.chain.collect(scene.chain.hold({"authorization": terms, "signature": fee.signature}))

    def breaches(self, is_paid):
        """`is_paid` tells whether the chain has a payment."""
        for payment in self._scene.payments:
            if len(self._heard[payment]) > 1:
                yield f"{payment.name} has paid its fee twice"
            if self._heard[payment] and not is_paid(payment):
                yield f"{payment.name} has earned a fee, and did not happen"
        if self.earned > _FEE_UNITS * sum(map(is_paid, self._scene.payments)):
            yield "the agent has more than one fee for each payment"


def is_fee(shown):
    """Whether a run or a receipt is a fee's."""
    return (shown.kind if isinstance(shown, Run) else shown.order.kind) == "fee"
