"""The decoder of bridge deposits: does this one say what the order says, and nothing else? Pure."""

from collections.abc import Sequence

from remit.chains.config import Chain
from remit.chains.evm.abi import Call
from remit.chains.evm.across import MAX_EXCLUSIVITY_PERIOD_S, Deposit
from remit.chains.evm.bridges import Route, at_par, routes
from remit.chains.evm.config import EvmChain
from remit.protocol.formats import same_address
from remit.wallet.kinds.bridge import MAX_FILL_S
from remit.wallet.plans import Order
from remit.wallet.refusals import RefusalCode, Refused

MIN_FILL_S = 300
MAX_EXCLUSIVE_S = 120
"""How long one relayer may keep the others from filling."""


def route_of(call: Call, order: Order, chain: EvmChain, chains: Sequence[Chain]) -> Route:
    """The configured route whose contract is called."""
    for there in (each for each in chains if each.id == order.destination):
        for route in routes(chain, there, order.token_in.address, order.dex):
            if same_address(chain.bridges[route.name].address, call.to):
                return route
    why = f"{call.to} is not a bridge that {chain.name} lists for this token and destination"
    raise Refused(RefusalCode.UNKNOWN_TARGET, why)


def matching_deposit(data: bytes, order: Order, route: Route) -> Deposit:
    """Raises ValueError for what is no plain deposit. The contract itself checks almost none of this."""
    deposit, sent, filled = Deposit.decode(data), order.token_in, order.token_out
    if not same_address(deposit.depositor, order.account):
        why = f"a refund would go to another address, {deposit.depositor}, and not this wallet"
        raise Refused(RefusalCode.WRONG_RECIPIENT, why)
    if not same_address(deposit.recipient, order.recipient):
        raise Refused(RefusalCode.WRONG_RECIPIENT, order.misdirected(deposit.recipient))
    if deposit.destination != route.destination.number:
        why = f"the deposit is for eip155:{deposit.destination}, not {route.destination.name}"
        raise Refused(RefusalCode.WRONG_CHAIN, why)
    for verb, found, wanted in (
        ("is of", deposit.input_token, route.deposited),
        ("asks for", deposit.output_token, route.filled),
    ):
        if not same_address(found, wanted.address):
            raise Refused(RefusalCode.WRONG_TOKEN, f"the deposit {verb} {found}, not {wanted.symbol}")
    if route.arriving.address != filled.address or route.arriving.decimals != filled.decimals:
        raise Refused(
            RefusalCode.WRONG_TOKEN, f"the settings of {filled.symbol} have changed since the order"
        )
    if deposit.input_amount != order.amount:
        why = f"the transaction spends {sent.show(deposit.input_amount)}, not {sent.show(order.amount)}"
        raise Refused(RefusalCode.WRONG_AMOUNT, why)
    asked = filled.show(deposit.output_amount)
    if deposit.output_amount < order.least_out:
        why = f"the deposit asks for {asked}, below the minimum of {filled.show(order.least_out)}"
        raise Refused(RefusalCode.MINIMUM_TOO_LOW, why)
    if deposit.output_amount > at_par(order.amount, sent, filled):
        why = f"nobody would pay {asked} for a deposit of {sent.show(order.amount)}"
        raise Refused(RefusalCode.WRONG_AMOUNT, why)
    return deposit


def check_times(deposit: Deposit, now: float) -> None:
    """A far deadline puts a refund off, and a near one leaves no time to fill."""
    if not now + MIN_FILL_S <= deposit.fill_deadline <= now + MAX_FILL_S:
        why = (
            f"the deposit's deadline should be {MIN_FILL_S // 60} minutes to {MAX_FILL_S // 3600} hours away"
        )
        raise Refused(RefusalCode.BAD_DEADLINE, why)
    is_period = deposit.exclusivity <= MAX_EXCLUSIVITY_PERIOD_S
    if deposit.exclusivity - (0 if is_period else now) > MAX_EXCLUSIVE_S:
        why = f"one relayer alone could fill the deposit, for more than {MAX_EXCLUSIVE_S} s"
        raise Refused(RefusalCode.BAD_DEADLINE, why)
