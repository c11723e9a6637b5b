"""How much gas to allow and what to offer for it, within a limit on the whole cost. Pure."""

from collections.abc import Sequence

from remit.chains.config import Token
from remit.chains.evm.fees import Market
from remit.chains.evm.transactions import Price
from remit.wallet.refusals import RefusalCode, Refused

PLAIN_GAS = 21_000
_NEW_SLOTS_GAS = 30_000


def gas_limit(gas_used: int, market: Market) -> int:
    """The state may differ by the time of mining: the same swap can cost half as much again."""
    limit = PLAIN_GAS if gas_used == PLAIN_GAS else gas_used * 3 // 2 + _NEW_SLOTS_GAS
    return limit + market.l1_gas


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
