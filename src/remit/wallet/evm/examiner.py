"""Decodes a call, simulates it behind the approvals that it needs, and prices the lot."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from remit.chains.evm.abi import APPROVE, Call
from remit.chains.evm.config import EvmChain
from remit.chains.evm.fees import Market
from remit.chains.evm.simulation import Question, Simulation, balance
from remit.chains.rpc import Rpc, RpcError
from remit.protocol import NATIVE
from remit.wallet.evm.decoding import Decoder, Promise, decode
from remit.wallet.evm.effects import Effects, Expectation
from remit.wallet.evm.pricing import gas_limit
from remit.wallet.plans import Order
from remit.wallet.refusals import RefusalCode, Refused

_LEAST_APPROVAL_GAS = 50_000
_NO_SUCH_METHOD = -32601
_UNSUPPORTED = re.compile(r"(?i)unsupported|not (supported|allowed|whitelisted)|method.*(not |unavailable)")
_NO_FUNDS = re.compile(r"(?i)insufficient (funds|balance)|lack of funds")


@dataclass(frozen=True, slots=True)
class Findings:
    """A call that passed. `approvals` are the amounts to approve before it, in order."""

    promise: Promise
    effects: Effects
    approvals: tuple[int, ...]
    approval_gas: int
    action_gas: int
    gas_used: int
    market: Market
    held: Mapping[str, int]
    """The account's balances of the chain's coin and the input token, by address."""

    def gas_limits(self, approvals: int) -> list[int]:
        """For so many approvals, the action, and the revocation that a failure would call for."""
        return [*[self.approval_gas] * approvals, self.action_gas, *[self.approval_gas] * min(approvals, 1)]


def approval(order: Order, spender: str, amount: int) -> Call:
    return Call(order.account, order.token_in.address, APPROVE.encode(spender, amount))


class Examiner:
    def __init__(self, chain: EvmChain, rpc: Rpc, decoders: Mapping[str, Decoder]) -> None:
        self._chain = chain
        self._rpc = rpc
        self._decoders = decoders

    async def examine(self, order: Order, call: Call, *, approved_in: int | None = None) -> Findings:
        """One round trip, or two if an allowance stands in the way.

        `approved_in` is a block that holds the wallet's approval. The call then runs there, with no other.
        """
        promise = decode(call, order, self._chain, self._decoders)
        expected = Expectation(self._chain, order, call, promise)
        block = "latest" if approved_in is None else hex(approved_in)

        async def run_after(amounts: Sequence[int]) -> tuple[Simulation, Market]:
            calls = [*(approval(order, call.to, amount) for amount in amounts), call]
            return await self.simulate(calls, expected.questions(), block)

        approvals: tuple[int, ...] = (order.amount,) if promise.spender and approved_in is None else ()
        run, market = await run_after(approvals)
        if approvals and (standing := run.before[expected.allowance]):
            if standing == order.amount:
                approvals = ()
            elif standing > order.amount and promise.decoded:  # The owner's own approval is left as it is.
                run, market = await run_after(approvals := ())
            elif run.results[0].failure is not None:  # USDT and its like change an allowance only from zero.
                run, market = await run_after(approvals := (0, order.amount))

        *approving, action = run.results
        return Findings(
            promise=promise,
            effects=expected.judge(run, time.time()),
            approvals=approvals,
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
