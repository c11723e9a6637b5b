"""The functions of Uniswap's routers, for agents to write and the wallet to read."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NotRequired, TypedDict, Unpack

from eth_utils.crypto import keccak

from remit.chains.evm.abi import Function, unhex
from remit.chains.evm.universal import POOL_KEY

# UniswapV2Router02.
_V2_TAIL = ("uint256", "address[]", "address", "uint256")
V2_TOKENS_FOR_TOKENS = Function("swapExactTokensForTokens", "uint256", *_V2_TAIL)
V2_TOKENS_FOR_ETH = Function("swapExactTokensForETH", "uint256", *_V2_TAIL)
V2_ETH_FOR_TOKENS = Function("swapExactETHForTokens", *_V2_TAIL)
V2_AMOUNTS_OUT = Function("getAmountsOut", "uint256", "address[]")
V2_RESERVES = Function("getReserves")
_V2_PAIR_CODE_HASH = unhex("0x96e8ac4277198ff8b6f785478aa9a39f403cb768dd02cbee326c3e7da348845f")

# V4Quoter.
V4_QUOTE = Function("quoteExactInputSingle", f"({POOL_KEY},bool,uint128,bytes)")

# SwapRouter02, QuoterV2 and UniswapV3Pool.
MULTICALL = Function("multicall", "bytes[]")
MULTICALL_BY = Function("multicall", "uint256", "bytes[]")
EXACT_INPUT = Function("exactInput", "(bytes,address,uint256,uint256)")
EXACT_INPUT_SINGLE = Function("exactInputSingle", "(address,address,uint24,address,uint256,uint256,uint160)")
EXACT_INPUT_V2 = Function("swapExactTokensForTokens", "uint256", "uint256", "address[]", "address")
UNWRAP_TO = Function("unwrapWETH9", "uint256", "address")
UNWRAP = Function("unwrapWETH9", "uint256")
REFUND_ETH = Function("refundETH")
QUOTE_EXACT_INPUT = Function("quoteExactInput", "bytes", "uint256")
OBSERVE = Function("observe", "uint32[]")
TOKEN_0 = Function("token0")
TOKEN_1 = Function("token1")

# SwapRouter02 and the Universal Router read these two recipients as "the caller" and "the router itself".
THE_CALLER = f"0x{1:040x}"
THE_ROUTER = f"0x{2:040x}"

_ADDRESS_BYTES = 20
_FEE_BYTES = 3
_HOP_BYTES = _FEE_BYTES + _ADDRESS_BYTES


class Terms(TypedDict):
    """The chain's coin stands in a path wrapped. Paid in, it is also the transaction's value."""

    amount_in: int
    min_out: int
    recipient: str
    deadline: int
    native_in: NotRequired[bool]
    native_out: NotRequired[bool]


def v2_swap_calldata(path: Sequence[str], **terms: Unpack[Terms]) -> bytes:
    """A swap along these tokens on a V2 router."""
    tail = (terms["min_out"], path, terms["recipient"], terms["deadline"])
    if terms.get("native_in"):
        return V2_ETH_FOR_TOKENS.encode(*tail)
    function = V2_TOKENS_FOR_ETH if terms.get("native_out") else V2_TOKENS_FOR_TOKENS
    return function.encode(terms["amount_in"], *tail)


def v3_swap_calldata(path: Sequence[str], fees: Sequence[int], **terms: Unpack[Terms]) -> bytes:
    """The same on SwapRouter02, through the pools of these fee tiers."""
    tail = (
        THE_ROUTER if terms.get("native_out") else terms["recipient"],
        terms["amount_in"],
        terms["min_out"],
    )
    if len(fees) == 1:
        calls = [EXACT_INPUT_SINGLE.encode((*path, *fees, *tail, 0))]
    else:
        calls = [EXACT_INPUT.encode((pack_path(path, fees), *tail))]
    if terms.get("native_out"):
        calls.append(UNWRAP_TO.encode(terms["min_out"], terms["recipient"]))
    if terms.get("native_in"):
        calls.append(REFUND_ETH.encode())
    return MULTICALL_BY.encode(terms["deadline"], calls)


def v2_pair(factory: str, *tokens: str) -> str:
    """Where Uniswap's V2 factory puts the pool of two tokens, in lower case."""
    salt = keccak(b"".join(sorted(map(unhex, tokens))))
    return "0x" + keccak(b"\xff" + unhex(factory) + salt + _V2_PAIR_CODE_HASH)[12:].hex()


def pack_path(path: Sequence[str], fees: Sequence[int]) -> bytes:
    hops = "".join(f"{fee:06x}{token[2:]}" for fee, token in zip(fees, path[1:], strict=True))
    return bytes.fromhex(path[0][2:] + hops)


def unpack_path(packed: bytes) -> list[str]:
    """The tokens of a V3 path."""
    if len(packed) % _HOP_BYTES != _ADDRESS_BYTES:
        raise ValueError("the swap's path is not a whole number of hops")
    return ["0x" + packed[at : at + _ADDRESS_BYTES].hex() for at in range(0, len(packed), _HOP_BYTES)]


def price_at(tick: Fraction) -> Fraction:
    """Base units of a V3 pool's second token for one of its first, to about ten digits."""
    return Fraction(1.0001 ** float(tick))
