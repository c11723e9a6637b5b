"""Reads a time-averaged price from the oracle of a Uniswap V3 pool."""

from fractions import Fraction

from eth_abi.abi import decode

from remit.chains.evm import uniswap
from remit.chains.evm.abi import returned, unhex
from remit.chains.evm.config import EvmChain
from remit.chains.rpc import Rpc
from remit.wallet.plans import Order
from remit.wallet.refusals import RefusalCode, Refused


async def average_output(chain: EvmChain, rpc: Rpc, order: Order, pool: str, window_s: int) -> int:
    """What the order's amount buys at the pool's average price over the window."""
    replies = await rpc.batch(
        uniswap.TOKEN_0.eth_call(pool),
        uniswap.TOKEN_1.eth_call(pool),
        uniswap.OBSERVE.eth_call(pool, [window_s, 0]),
    )
    if any(not returned(reply) for reply in replies):
        why = f"{pool} is not a Uniswap V3 pool that remembers its price for {window_s} s"
        raise Refused(RefusalCode.NO_PRICE_FLOOR, why)
    pair = ["0x" + reply[-40:] for reply in replies[:2]]
    sold, bought = (chain.pooled(token.address) for token in (order.token_in, order.token_out))
    if {sold, bought} != set(pair):
        why = f"the pool {pool} does not trade {order.token_in.symbol} for {order.token_out.symbol}"
        raise Refused(RefusalCode.NO_PRICE_FLOOR, why)
    (then, now), _ = decode(["int56[]", "uint160[]"], unhex(replies[2]))
    price = uniswap.price_at(Fraction(now - then, window_s))
    return int(order.amount * price if sold == pair[0] else order.amount / price)
