"""Decodes a call, simulates it behind the approvals that it needs, and prices the lot."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from remit.chains.evm.abi import Call, unhex
from remit.chains.evm.config import EvmChain
from remit.chains.evm.fees import Market
from remit.chains.evm.simulation import Question, Simulation, balance
from remit.chains.rpc import Rpc, RpcError
from remit.protocol import NATIVE, EthTxResponse, Response
from remit.wallet.evm import pricing
from remit.wallet.evm.approvals import PERMIT2_LIFETIME_S, Grant, grant
from remit.wallet.evm.decoding import Decoder, Promise, decode
from remit.wallet.evm.effects import Effects, Expectation
from remit.wallet.evm.pricing import gas_limit
from remit.wallet.plans import Allowance, Order, Plan
from remit.wallet.refusals import RefusalCode, Refused

_LEAST_APPROVAL_GAS = 50_000
_NO_SUCH_METHOD = -32601
_UNSUPPORTED = re.compile(r"(?i)unsupported|not (supported|allowed|whitelisted)|method.*(not |unavailable)")
_NO_FUNDS = re.compile(r"(?i)insufficient (funds|balance)|lack of funds")


@dataclass(frozen=True, slots=True)
class Findings:
    """A call that passed, and what must be signed around it."""

    promise: Promise
    effects: Effects
    approvals: tuple[Call, ...]
    """To be signed in this order, before the action."""
    allowances: tuple[Allowance, ...]
    """What those approvals allow."""
    revocation: Call | None
    """Makes the approvals useless. None if the call takes no token by allowance."""
    approval_gas: int
    action_gas: int
    gas_used: int
    market: Market
    held: Mapping[str, int]
    """The account's balances of the chain's coin and the input token, by address."""

    def gas_limits(self, approvals: int) -> list[int]:
        """For so many approvals, the action, and the revocation that a failure would call for."""
        return [*[self.approval_gas] * approvals, self.action_gas, *[self.approval_gas] * min(approvals, 1)]


class Examiner:
    def __init__(self, chain: EvmChain, rpc: Rpc, decoders: Mapping[str, Decoder]) -> None:
        self._chain = chain
        self._rpc = rpc
        self._decoders = decoders

    async def plan(self, order: Order, response: Response) -> Plan:
        """Examine a response, and say all that it can cost."""
        if not isinstance(response, EthTxResponse):
            raise Refused(RefusalCode.NOT_BOUND, f"the response is {response.type}, not eth_tx")
        tx, coin = response.tx, self._chain.native
        found = await self.examine(order, Call(order.account, tx.to, unhex(tx.data), tx.value))
        promise, effects = found.promise, found.effects

        # An allowance that stands now may be another commit's, and be gone by this one's turn.
        gas_limits = found.gas_limits(
            max(len(found.approvals), promise.approvals.count if promise.approvals else 0)
        )
        price = pricing.viable_price(gas_limits, found.market, coin.units(self._chain.max_network_fee), coin)
        network_fee = pricing.most_fee(gas_limits, price, found.market)
        if (held := found.held[NATIVE]) < (needed := tx.value + network_fee):
            why = f"the wallet holds {coin.show(held)}, and with network fees needs {coin.show(needed)}"
            raise Refused(RefusalCode.INSUFFICIENT_FUNDS, why)

        warnings = effects.warnings
        if tx.gas_limit < found.gas_used:
            warnings += ("the response's gasLimit is too low to use; this wallet sets its own",)
        return Plan(
            changes=effects.changes,
            least_out=effects.least_out,
            network_fee=network_fee,
            allowances=found.allowances,
            via=promise.via,
            decoded=promise.decoded,
            warnings=warnings,
            call={"to": tx.to, "data": tx.data, "value": str(tx.value), "spender": promise.spender},
        )

    async def examine(self, order: Order, call: Call, approved_in: int | None = None) -> Findings:
        """One round trip, or two if an allowance stands in the way.

        `approved_in` is a block that holds the wallet's approval. The call then runs there, with no other.
        """
        promise = decode(call, order, self._chain, self._decoders)
        expected = Expectation(self._chain, order, call, promise)
        block = "latest" if approved_in is None else hex(approved_in)

        def granting(standing: int = 0, *, through_zero: bool = False) -> Grant:
            if promise.approvals is None:
                return Grant()
            expires_at = int(time.time()) + PERMIT2_LIFETIME_S
            found = grant(
                order, promise.approvals, standing=standing, through_zero=through_zero, expires_at=expires_at
            )
            return found if approved_in is None else Grant(revocation=found.revocation)

        async def run_after(approvals: Grant) -> tuple[Simulation, Market]:
            return await self.simulate([*approvals.calls, call], expected.questions(), block)

        run, market = await run_after(granted := granting())
        if promise.approvals and run.before[expected.allowance]:
            if standing := expected.standing(run):
                granted = granting(standing)
                if standing > order.amount and approved_in is None:
                    run, market = await run_after(granted)
            elif granted.calls and run.results[0].failure is not None:
                # USDT and its like change an allowance only from zero.
                run, market = await run_after(granted := granting(through_zero=True))

        *approving, action = run.results
        return Findings(
            promise=promise,
            effects=expected.judge(run, time.time()),
            approvals=granted.calls,
            allowances=granted.allowances,
            revocation=granted.revocation,
            approval_gas=gas_limit(
                max([_LEAST_APPROVAL_GAS, *(r.gas_used for r in approving if r.failure is None)]), market
            ),
            action_gas=gas_limit(action.gas_used, market),
            gas_used=action.gas_used,
            market=market,
            held={
                token: run.before[balance(token, order.account)] for token in (NATIVE, order.token_in.address)
            },
        )

    async def simulate(
        self, calls: Sequence[Call], questions: Sequence[Question], block: str = "latest"
    ) -> tuple[Simulation, Market]:
        chain = self._chain
        chain_id, simulated, *rates = await self._rpc.batch(
            ("eth_chainId", []),
            Simulation.request(calls, questions, block),
            *Market.requests(chain, calls[-1]),
        )
        require_chain(chain, chain_id)
        if isinstance(simulated, RpcError):
            if _NO_FUNDS.search(simulated.message):
                why = f"the wallet holds less than {chain.native.show(calls[-1].value)}"
                raise Refused(RefusalCode.INSUFFICIENT_FUNDS, why)
            if simulated.number == _NO_SUCH_METHOD or _UNSUPPORTED.search(simulated.message):
                why = f"the node of {chain.name} does not offer eth_simulateV1; set `rpc` to one that does"
                raise Refused(RefusalCode.SIMULATION_UNSUPPORTED, why)
            raise simulated
        return Simulation.read(simulated, questions), Market.read(chain, rates)


def require_chain(chain: EvmChain, reply: Any) -> None:
    """Judge the node's answer to eth_chainId."""
    if isinstance(reply, RpcError):
        raise reply
    if int(reply, 16) != chain.number:
        why = f"the node of {chain.name} is on eip155:{int(reply, 16)}, not {chain.id}; mend `rpc`"
        raise Refused(RefusalCode.WRONG_CHAIN, why)
