"""Decodes a call, simulates it behind the approvals that it needs, and prices the lot."""

import hashlib
import itertools
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from remit.chains.config import Chain
from remit.chains.evm.abi import Call, unhex
from remit.chains.evm.config import EvmChain
from remit.chains.evm.fees import Market
from remit.chains.evm.simulation import Question, Simulation, balance
from remit.chains.evm.tracking import Nonces
from remit.chains.rpc import Rpc, RpcError
from remit.protocol import NATIVE, EthTxResponse, Response
from remit.support.recent import Recent
from remit.wallet.evm import pricing
from remit.wallet.evm.approvals import ApprovalCalls, grant, permit2_expiry
from remit.wallet.evm.decoders import with_built_in
from remit.wallet.evm.decoding import Decoder, Promise, decode
from remit.wallet.evm.effects import Effects, Expectation
from remit.wallet.evm.pricing import GasLimits
from remit.wallet.evm.reader import require_chain
from remit.wallet.plans import Allowance, Order, Plan
from remit.wallet.refusals import RefusalCode, Refused

_REMEMBERED_CALLS = 64
_TRANSFER_BYTES, _ROUTED_BYTES = 68, 1200
_MOST_APPROVALS = 3
"""Two, by way of Permit2 or through zero, and the revocation that a failure would call for."""
_NO_SUCH_METHOD = -32601
_UNSUPPORTED = re.compile(r"(?i)unsupported|not (supported|allowed|whitelisted)|method.*(not |unavailable)")
_NO_FUNDS = re.compile(r"(?i)insufficient (funds|balance)|lack of funds")


class _AllowanceGone(Refused):
    """One simulation found an allowance to rely on, and a later one did not."""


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
    nonces: Nonces
    is_rehearsed: bool
    """Whether the calls have run within these very gas limits, as they must before they are signed."""

    def gas_limits(self, approvals: int) -> list[int]:
        """For so many approvals, the action, and the revocation that a failure would call for."""
        return [*[self.approval_gas] * approvals, self.action_gas, *[self.approval_gas] * min(approvals, 1)]


class Examiner:
    def __init__(
        self, chain: EvmChain, rpc: Rpc, decoders: Mapping[str, Decoder], chains: Sequence[Chain] = ()
    ) -> None:
        self._chains = chains
        self._chain = chain
        self._rpc = rpc
        self._decoders = with_built_in(decoders)
        # What earlier simulations found. It saves round trips, and changes no result.
        self._state_gas = 0
        self._limits = Recent[Call, GasLimits](_REMEMBERED_CALLS)
        self._planned = Recent[tuple[str, Call], tuple[int, Findings]](_REMEMBERED_CALLS)
        """What `plan` found, by intent and call, numbered in the order in which the examinations began."""
        self._numbers = itertools.count()
        self._mined = 0
        """How many of the account's transactions were mined, by the node's last answer."""

    async def plan(self, order: Order, response: Response) -> Plan:
        """Examine a response, and say all that it can cost. It usually takes one round trip."""
        if not isinstance(response, EthTxResponse):
            raise Refused(RefusalCode.NOT_BOUND, f"the response is {response.type}, not eth_tx")
        tx, coin = response.tx, self._chain.native
        call = Call(order.account, tx.to, unhex(tx.data), tx.value)
        name, number = (response.quote.intent_id, call), next(self._numbers)
        found = await self._examine(order, call, None, signing=False)
        if not ((other := self._planned.get(name)) and other[0] > number):  # One that began later stays.
            self._planned.put(name, (number, found))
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

    def planned(self, intent_id: str, call: Call) -> Findings | None:
        """What `plan` last found for this intent's call, if that is enough to sign it."""
        _, found = self._planned.get((intent_id, call)) or (0, None)
        return found if found and found.is_rehearsed else None

    async def most_fee(self, order: Order) -> int:
        """What most calls of an order's shape stay within, with half as much again for fees that rise."""
        routed = order.is_exchange or bool(order.destination)
        # Bytes that do not compress, since a rollup charges for data.
        calldata = hashlib.shake_128().digest(_ROUTED_BYTES if routed else _TRANSFER_BYTES)
        run, market, _ = await self.simulate([Call(order.account, order.account, calldata)], ())
        usual = GasLimits.usual(calldata, run.state_gas, routed=routed)
        approvals = _MOST_APPROVALS if routed and order.token_in.address != NATIVE else 0
        gas_limits = [gas + market.l1_gas for gas in (*[usual.approval] * approvals, usual.action)]
        most = self._chain.most_costs
        return min(
            pricing.most_fee(gas_limits, pricing.best_price(gas_limits, market, most), market) * 3 // 2, most
        )

    async def examine(self, order: Order, call: Call, approved_in: int | None = None) -> Findings:
        """Check a call that is about to be signed. It has run with the very gas limits that are returned.

        `approved_in` is a block that holds the wallet's approvals. The call then runs there, with no others.
        """
        return await self._examine(order, call, approved_in, signing=True)

    async def _examine(self, order: Order, call: Call, approved_in: int | None, *, signing: bool) -> Findings:
        with suppress(_AllowanceGone):  # Another swap has just used it, which is no fault of this call.
            return await self._rehearse(order, call, approved_in, signing=signing)
        return await self._rehearse(order, call, approved_in, signing=signing)

    async def _rehearse(
        self, order: Order, call: Call, approved_in: int | None, *, signing: bool
    ) -> Findings:
        promise = decode(call, order, self._chain, self._decoders, self._chains)
        expected = Expectation(self._chain, order, call, promise)
        block = "latest" if approved_in is None else hex(approved_in)

        def needed(seen: Simulation | None) -> ApprovalCalls:
            """The approvals, for the allowance and the time that a simulation has shown."""
            if promise.approvals is None:
                return ApprovalCalls()
            # USDT and its like change an allowance only from zero.
            stuck = bool(seen and seen.before[expected.allowance] and seen.results[0].failure is not None)
            whole = grant(
                order,
                promise.approvals,
                standing=expected.standing(seen) if seen else 0,
                through_zero=stuck,
                expires_at=permit2_expiry(promise.deadline, now, seen.timestamp if seen else 0),
            )
            return whole if approved_in is None else ApprovalCalls(revocation=whole.revocation)

        async def run_within(limits: GasLimits) -> tuple[Simulation, Market, Nonces]:
            before = granted.rehearsal
            gas = [*[limits.approval] * len(before), limits.action]
            found = await self.simulate([*before, call], expected.questions(), block, gas)
            if standing and not expected.standing(found[0]):
                raise _AllowanceGone(RefusalCode.SIMULATION_FAILED, "the allowance changed during the check")
            return found

        now, routed = time.time(), bool(promise.via)
        granted, standing = needed(None), 0
        limits = (signing and self._limits.get(call)) or GasLimits.usual(
            call.data, self._state_gas, routed=routed
        )
        run, market, nonces = await run_within(limits)
        standing = expected.standing(run) if promise.approvals else 0
        assumed, granted = granted, needed(run)
        if granted.calls != assumed.calls:
            run, market, nonces = await run_within(limits)
        if any(result.failure is not None for result in run.results):
            run, market, nonces = await run_within(limits := GasLimits())
        effects = expected.judge(run, now, len(granted.calls))

        roomy, wanted = run, GasLimits.estimate(call.data, run, routed=routed)
        if signing or not wanted.covers(limits):
            while wanted != limits:
                run, market, nonces = await run_within(limits := wanted)
                wanted = limits.raised(run, roomy)
            effects = expected.judge(run, now, len(granted.calls))
        self._limits.put(call, wanted)
        self._state_gas = run.state_gas
        # No code has run, so no limit matters. Under Amsterdam's rules, the gas used does not show that.
        is_plain = wanted == GasLimits(limits.approval, pricing.PLAIN_GAS) and not run.state_gas

        return Findings(
            promise=promise,
            effects=effects,
            approvals=granted.calls,
            allowances=granted.allowances,
            revocation=granted.revocation,
            approval_gas=wanted.approval + market.l1_gas,
            action_gas=wanted.action + market.l1_gas,
            gas_used=run.results[-1].gas_used,
            market=market,
            held={
                token: run.before[balance(token, order.account)] for token in (NATIVE, order.token_in.address)
            },
            nonces=nonces,
            is_rehearsed=wanted == limits or is_plain,
        )

    async def simulate(
        self,
        calls: Sequence[Call],
        questions: Sequence[Question],
        block: str = "latest",
        gas: Sequence[int] = (),
    ) -> tuple[Simulation, Market, Nonces]:
        chain, mined_before = self._chain, self._mined
        chain_id, mined, pooled, simulated, *rates = await self._rpc.batch(
            ("eth_chainId", []),
            *Nonces.requests(calls[-1].sender),
            Simulation.request(calls, questions, block, gas),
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
        nonces = Nonces.read(mined, pooled)
        self._mined = nonces.mined
        # A batch has no order, so only a count from an earlier one is sure not to be ahead of the simulation.
        nonces = nonces._replace(mined=min(nonces.mined, mined_before))
        return Simulation.read(simulated, questions), Market.read(chain, rates), nonces
