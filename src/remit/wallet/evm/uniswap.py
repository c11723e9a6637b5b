"""The decoders for Uniswap's routers. Both accept swaps of an exact input, and nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from eth_abi.abi import decode
from eth_abi.exceptions import DecodingError

from remit.chains.evm import uniswap as abi
from remit.chains.evm.abi import Call, Function
from remit.chains.evm.config import UNISWAP_V2, UNISWAP_V3, EvmChain
from remit.protocol import NATIVE
from remit.wallet.evm.decoding import Swap, forbid_grants, unknown_function
from remit.wallet.refusals import RefusalCode, Refused

_V2_SWAPS = (abi.V2_TOKENS_FOR_TOKENS, abi.V2_ETH_FOR_TOKENS, abi.V2_TOKENS_FOR_ETH)
# Each has a twin that compares the recipient's balance with the minimum, and returns nothing.
_V2_FUNCTIONS = {
    function.selector: (function, plain)
    for plain in _V2_SWAPS
    for function in (plain, Function(f"{plain.name}SupportingFeeOnTransferTokens", *plain.types))
}


class UniswapV2:
    """UniswapV2Router02, and its many forks."""

    kind = UNISWAP_V2

    def decode(self, call: Call, chain: EvmChain) -> Swap:
        if call.data[:4] not in _V2_FUNCTIONS:
            raise unknown_function(call.data)
        function, plain = _V2_FUNCTIONS[call.data[:4]]
        *amount, min_out, path, recipient, deadline = function.decode(call.data)
        paid_out = _last_word if function is plain else None
        swap = _along(path, amount[0] if amount else call.value, min_out, recipient, paid_out)
        return replace(
            swap,
            token_in=_unwrapped(swap.token_in, chain) if plain is abi.V2_ETH_FOR_TOKENS else swap.token_in,
            token_out=_unwrapped(swap.token_out, chain) if plain is abi.V2_TOKENS_FOR_ETH else swap.token_out,
            deadline=deadline,
        )


class UniswapV3:
    """SwapRouter02: one swap, alone or in a multicall, then perhaps unwrapWETH9 or refundETH."""

    kind = UNISWAP_V3

    def decode(self, call: Call, chain: EvmChain) -> Swap:
        deadline, calls, paid_out = None, [call.data], _first_result
        if abi.MULTICALL_BY.matches(call.data):
            deadline, calls = abi.MULTICALL_BY.decode(call.data)
        elif abi.MULTICALL.matches(call.data):
            (calls,) = abi.MULTICALL.decode(call.data)
        else:
            paid_out = _last_word
        for data in calls:
            forbid_grants(data)
        if not 1 <= len(calls) <= 2:
            raise ValueError(f"the multicall holds {len(calls)} calls, not a swap and at most one more")

        swap = self._swap(calls[0], paid_out)
        if call.value:
            swap = replace(swap, token_in=_unwrapped(swap.token_in, chain))
        if len(calls) == 2 and calls[1] != abi.REFUND_ETH.selector:
            swap = self._then_unwrap(swap, calls[1], call, chain)
        elif swap.recipient == abi.THE_CALLER:
            swap = replace(swap, recipient=call.sender)
        return replace(swap, deadline=deadline)

    def _swap(self, data: bytes, paid_out: Callable[[bytes], int]) -> Swap:
        if abi.EXACT_INPUT_SINGLE.matches(data):
            ((*path, _, recipient, amount, min_out, price_limit),) = abi.EXACT_INPUT_SINGLE.decode(data)
            if price_limit:
                raise ValueError("the swap sets a price limit, so it may spend only a part of its input")
        elif abi.EXACT_INPUT.matches(data):
            ((packed, recipient, amount, min_out),) = abi.EXACT_INPUT.decode(data)
            path = abi.unpack_path(packed)
        elif abi.EXACT_INPUT_V2.matches(data):
            amount, min_out, path, recipient = abi.EXACT_INPUT_V2.decode(data)
        else:
            raise unknown_function(data)
        return _along(path, amount, min_out, recipient, paid_out)

    def _then_unwrap(self, swap: Swap, data: bytes, call: Call, chain: EvmChain) -> Swap:
        if abi.UNWRAP_TO.matches(data):
            min_out, recipient = abi.UNWRAP_TO.decode(data)
        elif abi.UNWRAP.matches(data):
            (min_out,), recipient = abi.UNWRAP.decode(data), call.sender
        else:
            raise unknown_function(data)
        if swap.recipient.lower() not in (abi.THE_ROUTER, call.to.lower()):
            raise ValueError(f"the swap pays {swap.recipient}, which leaves nothing to unwrap")
        token_out = _unwrapped(swap.token_out, chain)
        return replace(swap, token_out=token_out, min_out=max(swap.min_out, min_out), recipient=recipient)


def _along(
    path: Sequence[str], amount: int, min_out: int, recipient: str, paid_out: Callable[[bytes], int] | None
) -> Swap:
    if not 2 <= len(path) == len(set(path)):
        raise ValueError("the swap's path is not two or more different tokens")
    return Swap(
        token_in=path[0],
        amount_in=amount,
        token_out=path[-1],
        min_out=min_out,
        recipient=recipient,
        through=path[1:-1],
        paid_out=paid_out,
    )


def _unwrapped(token: str, chain: EvmChain) -> str:
    if token.lower() != chain.pooled(NATIVE):
        raise ValueError(f"the swap has {token} where it needs wrapped {chain.native.symbol}")
    return NATIVE


def _last_word(output: bytes) -> int:
    return int.from_bytes(output[-32:])


def _first_result(output: bytes) -> int:
    try:
        return int.from_bytes(decode(["bytes[]"], output)[0][0])
    except (DecodingError, IndexError):
        raise Refused(RefusalCode.UNDECODABLE, "the router does not answer as SwapRouter02 does") from None
