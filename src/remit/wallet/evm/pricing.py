"""How much gas to allow and what to offer for it, within a limit on the whole cost. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from remit.chains.config import Token
from remit.chains.evm.fees import Market
from remit.chains.evm.simulation import MAX_GAS, Simulation
from remit.chains.evm.transactions import Price
from remit.wallet.refusals import RefusalCode, Refused

PLAIN_GAS = 21_000
_NEW_SLOTS_GAS = 30_000
_TOKEN_CALL_GAS = 130_000
_ROUTER_CALL_GAS = 250_000
_MOST_GAS_PER_BYTE = 64


@dataclass(frozen=True, slots=True)
class GasLimits:
    """The gas for each approval or revocation, and for the action, without a rollup's gas for data."""

    approval: int = MAX_GAS
    action: int = MAX_GAS

    @classmethod
    def usual(cls, calldata: bytes, state_gas: int, *, routed: bool) -> Self:
        """What most calls of this shape stay within, so that the first simulation can try these limits."""
        on_token = _TOKEN_CALL_GAS + state_gas * 3 // 2
        if routed:
            return cls(on_token, _ROUTER_CALL_GAS + _MOST_GAS_PER_BYTE * len(calldata) + 3 * state_gas)
        return cls(on_token, on_token if calldata else MAX_GAS)

    @classmethod
    def estimate(cls, calldata: bytes, run: Simulation, *, routed: bool) -> Self:
        """From the gas that was used, which leaves out the slots that were filled and cleared again.

        A router has such slots where it holds a token in passing.
        """
        usual = cls.usual(calldata, run.state_gas, routed=routed)
        *approvals, action = run.results
        approving = [_with_margin(result.gas_used, 0) for result in approvals if result.failure is None]
        acting = _with_margin(action.gas_used, run.state_gas * (2 if routed else 1))
        return cls(max([usual.approval, *approving]), max(usual.action, acting) if calldata else acting)

    def covers(self, tried: Self) -> bool:
        """Whether calls that succeeded within `tried` fit here too. A plain payment runs no code at all."""
        return self.approval >= tried.approval and (self.action >= tried.action or self.action == PLAIN_GAS)

    def raised(self, limited: Simulation, roomy: Simulation) -> Self:
        """Double the limit of each call that failed within these limits, and had succeeded with more."""
        pairs = zip(limited.results, roomy.results, strict=True)
        *approvals, action = (now.failure is not None and before.failure is None for now, before in pairs)
        return type(self)(
            min(self.approval * (2 if any(approvals) else 1), MAX_GAS),
            min(self.action * (2 if action else 1), MAX_GAS),
        )


def _with_margin(gas_used: int, spare: int) -> int:
    """The state may differ by the time of mining: the same swap can cost half as much again."""
    if gas_used <= PLAIN_GAS:
        return PLAIN_GAS
    return min(gas_used * 3 // 2 + _NEW_SLOTS_GAS + spare, MAX_GAS)


def gas_limit(gas_used: int, market: Market) -> int:
    """The limit for a transaction that fills no storage slot, such as a cancellation."""
    return _with_margin(gas_used, 0) + market.l1_gas


def most_fee(gas_limits: Sequence[int], price: Price, market: Market) -> int:
    return sum(gas * price.most_wei + market.surcharge(gas) for gas in gas_limits)


def best_price(gas_limits: Sequence[int], market: Market, limit_wei: int) -> Price:
    """Room for the base fee to double, or as much room as the limit leaves."""
    affordable = max(limit_wei - sum(map(market.surcharge, gas_limits)), 0) // sum(gas_limits)
    most = min(2 * market.base_fee_wei + market.tip_wei, affordable)
    return Price(most, min(market.tip_wei, most))


def viable_price(gas_limits: Sequence[int], market: Market, limit_wei: int, coin: Token) -> Price:
    """`best_price`, or Refused if that is below the going rate: it would hang, and block the account."""
    going = Price(market.base_fee_wei + market.tip_wei, market.tip_wei)
    if (needed := most_fee(gas_limits, going, market)) > limit_wei:
        why = f"the network fee could reach {coin.show(needed)}, above the limit of {coin.show(limit_wei)}"
        raise Refused(RefusalCode.NETWORK_FEE_TOO_HIGH, why)
    return best_price(gas_limits, market, limit_wei)


def outbid(old: Price, market: Market) -> Price:
    """Nodes replace a transaction only for a tenth more of both figures. This offers an eighth more."""
    tip = max(old.tip_wei * 9 // 8 + 1, market.tip_wei)
    return Price(max(old.most_wei * 9 // 8 + 1, 2 * market.base_fee_wei + tip), tip)
