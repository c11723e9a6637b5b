"""The third check, Simulated: did the state change as the order says, and no further? Pure."""

import math
from dataclasses import dataclass

from remit.chains.config import Token
from remit.chains.evm.abi import Call
from remit.chains.evm.config import EvmChain
from remit.chains.evm.simulation import Question, Simulation, allowance, balance, code_size
from remit.protocol import NATIVE
from remit.protocol.formats import same_address
from remit.wallet.evm.decoding import Promise
from remit.wallet.evm.deposits import check_times
from remit.wallet.plans import Change, Order
from remit.wallet.refusals import RefusalCode, Refused

MIN_DEADLINE_S = 30
_LONG_DEADLINE_S = 3600
_USUAL_BLOCK_TIME_S = 12


@dataclass(frozen=True, slots=True)
class Effects:
    changes: tuple[Change, ...]
    least_out: int
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Expectation:
    """What to read around a call, and how to judge it."""

    chain: EvmChain
    order: Order
    call: Call
    promise: Promise

    @property
    def allowance(self) -> Question:
        return allowance(self.order.token_in.address, self.order.account, self.promise.spender or "")

    def questions(self) -> list[Question]:
        order = self.order
        asked = [
            *map(code_size, self._contracts()),
            *(balance(token.address, order.account) for token in (self.chain.native, *self.chain.tokens)),
            *([] if order.destination else [balance(order.token_out.address, order.recipient)]),
            *([self.allowance] if self.promise.spender else []),
            *(balance(token.address, self.call.to) for token in self._in_passing()),
        ]
        return list(dict.fromkeys(asked))

    def standing(self, run: Simulation) -> int:
        """The allowance that serves as it is, or 0. A larger one is the owner's own, for decoded calls."""
        found, amount = run.before[self.allowance], self.order.amount
        return found if found == amount or (found > amount and self.promise.decoded) else 0

    def judge(self, run: Simulation, now: float, approvals: int) -> Effects:
        """The call is the simulation's last. So many approvals must be mined before it can be signed."""
        for address, name in self._contracts().items():
            if not run.before[code_size(address)]:
                raise Refused(RefusalCode.NO_CODE, f"{name} has no code at {address} on {self.chain.name}")
        order, token = self.order, self.order.token_in
        if (held := run.before[balance(token.address, order.account)]) < order.amount:
            why = f"the wallet holds {token.show(held)}, less than {token.show(order.amount)}"
            raise Refused(RefusalCode.INSUFFICIENT_FUNDS, why)
        warnings = self._check_deadline(max(now, run.timestamp), approvals)
        if (failure := run.results[-1].failure) is not None:
            raise Refused(RefusalCode.SIMULATION_FAILED, f"the transaction reverts in simulation: {failure}")

        changes = self._check_balances(run)
        if self.promise.spender:
            may_remain = standing if (standing := self.standing(run)) > order.amount else 0
            if (left := run.after[self.allowance]) > may_remain:
                why = f"{self.promise.via} would be left with an allowance of {token.show(left)}"
                raise Refused(RefusalCode.UNEXPECTED_CHANGE, why)
        for passing in self._in_passing():
            if (kept := run.change(balance(passing.address, self.call.to))) > passing.rounding:
                why = f"{passing.show(kept)} would be left in {self.promise.via}, for anyone to take"
                raise Refused(RefusalCode.UNEXPECTED_CHANGE, why)
        if order.destination:
            return Effects(changes, self.promise.least_out, tuple(warnings))
        least_out, rounding = self._least_out(run), self._rounding(order.token_out)
        if least_out < self.promise.least_out:
            warnings.append(f"{order.token_out.symbol} takes a fee on each transfer")
        return Effects(changes, max(least_out - rounding, 0), tuple(warnings))

    def _rounding(self, token: Token) -> int:
        """As the settings say now: the order may have been stored before they did."""
        return (self.chain.find_token(token.address) or token).rounding

    def _in_passing(self) -> list[Token]:
        """The tokens that pass through a router which must keep none."""
        if not ((swap := self.promise.swap) and swap.passes_through):
            return []
        named = (NATIVE, self.chain.wrapped_native or NATIVE, swap.token_in, *swap.through, swap.token_out)
        return [token for token in map(self.chain.find_token, named) if token]

    def _contracts(self) -> dict[str, str]:
        tokens = (self.order.token_in, self.order.token_out)[: 1 if self.order.destination else 2]
        named = {token.address: token.symbol for token in tokens if token.address != NATIVE}
        return named | ({self.call.to: self.promise.via} if self.promise.via else {})

    def _check_deadline(self, now: float, approvals: int) -> list[str]:
        if self.promise.deposit:
            check_times(self.promise.deposit, now)
        if (swap := self.promise.swap) is None:
            return []
        if swap.deadline is None or swap.deadline > now + _LONG_DEADLINE_S:
            return ["the swap does not expire within an hour, so cancel it if it hangs"]
        needed_s = MIN_DEADLINE_S
        if approvals:  # A block for each, and one more until the wallet has seen them mined.
            needed_s += (approvals + 1) * math.ceil(self.chain.block_time_s or _USUAL_BLOCK_TIME_S)
        if swap.deadline < now + needed_s:
            why = f"the swap's deadline has passed, or is less than {needed_s} s away"
            raise Refused(RefusalCode.BAD_DEADLINE, why)
        return []

    def _check_balances(self, run: Simulation) -> tuple[Change, ...]:
        order, changes = self.order, []
        to_self = same_address(order.recipient, order.account)
        moves = order.is_exchange or not to_self or order.destination is not None
        for token in (self.chain.native, *self.chain.tokens):
            if order.is_exchange and same_address(token.address, order.token_out.address):
                continue
            delta = run.change(balance(token.address, order.account))
            due = -order.amount if moves and same_address(token.address, order.token_in.address) else 0
            if abs(delta - due) > (token.rounding if due else 0):
                why = f"the wallet's balance changes by {token.show(delta)}, not by {token.show(due)}"
                raise Refused(RefusalCode.UNEXPECTED_CHANGE, why)
            if delta:
                changes.append(Change(account=order.account, token=token, delta=delta))
        if moves and not order.destination:
            if (received := self._received(run)) < order.least_out - self._rounding(order.token_out):
                show = order.token_out.show
                why = f"{show(received)} arrives in simulation, below the minimum of {show(order.least_out)}"
                raise Refused(RefusalCode.OUTPUT_TOO_LOW, why)
            changes.append(Change(account=order.recipient, token=order.token_out, delta=received))
        return tuple(changes)

    def _received(self, run: Simulation) -> int:
        return run.change(balance(self.order.token_out.address, self.order.recipient))

    def _least_out(self, run: Simulation) -> int:
        """A router that compares its minimum with what it sends does not see the fee that a token takes."""
        least, (sent, received) = self.promise.least_out, self._sent_and_received(run)
        rounding = self._rounding(self.order.token_out)
        if self.promise.swap and least > max(sent, received) + rounding:
            why = (
                "the router paid less than the minimum that was decoded, so it does not enforce that minimum"
            )
            raise Refused(RefusalCode.MINIMUM_TOO_LOW, why)
        if sent - received > rounding:
            least = least * received // sent
        if least < self.order.least_out:
            show = self.order.token_out.show
            why = f"after the token's fee, {show(least)} could arrive, below {show(self.order.least_out)}"
            raise Refused(RefusalCode.MINIMUM_TOO_LOW, why)
        return least

    def _sent_and_received(self, run: Simulation) -> tuple[int, int]:
        """What the router's minimum was compared with, and how much of that arrived."""
        swap, action, received = self.promise.swap, run.results[-1], self._received(run)
        if swap and swap.paid_out:
            return swap.paid_out(action.output), received
        bought, router = self.order.token_out.address.lower(), self.call.to.lower()
        if not (swap and swap.passes_through) or bought in (
            NATIVE,
            (self.chain.wrapped_native or "").lower(),
        ):
            return received, received
        sent = sum(each.amount for each in action.transfers if each.token == bought and each.sender != router)
        # What lay in the router before is swept along, and must not hide the fee.
        return sent, max(received + run.change(balance(bought, router)), 0)
