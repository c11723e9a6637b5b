"""What gas costs now, and what a rollup adds for posting a transaction's data to Ethereum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from remit.chains.evm.abi import Call, Function, unhex, words
from remit.chains.evm.config import EvmChain
from remit.chains.rpc import Call as RpcCall
from remit.chains.rpc import RpcError, RpcUnavailable

GAS_PRICE_ORACLE = "0x420000000000000000000000000000000000000f"
NODE_INTERFACE = "0x00000000000000000000000000000000000000c8"

_L1_FEE = Function("getL1FeeUpperBound", "uint256")
_L1_GAS = Function("gasEstimateL1Component", "address", "bool", "bytes")
_ENVELOPE_BYTES = 128
_L1_MARGIN = 2


@dataclass(frozen=True, slots=True)
class Market:
    """The going rates. Each transaction adds `l1_fee_wei` on the OP Stack, and `l1_gas` on Arbitrum."""

    base_fee_wei: int
    tip_wei: int
    l1_fee_wei: int = 0
    l1_gas: int = 0

    @staticmethod
    def requests(chain: EvmChain, call: Call) -> list[RpcCall]:
        """What to ask the node, for transactions no larger than this call."""
        asked: list[RpcCall] = [("eth_gasPrice", []), ("eth_maxPriorityFeePerGas", [])]
        if chain.rollup == "op-stack":
            asked.append(_L1_FEE.eth_call(GAS_PRICE_ORACLE, len(call.data) + _ENVELOPE_BYTES))
        elif chain.rollup == "arbitrum":
            asked.append(_L1_GAS.eth_call(NODE_INTERFACE, call.to, False, call.data))
        return asked

    @classmethod
    def read(cls, chain: EvmChain, replies: Sequence[Any]) -> Self:
        for reply in replies:
            if isinstance(reply, RpcError):
                raise reply
        gas_price, tip = int(replies[0], 16), int(replies[1], 16)
        base_fee = max(gas_price - tip, 0)
        if chain.rollup is None:
            return cls(base_fee, tip)
        if not (answer := words(unhex(replies[2]))):
            raise RpcUnavailable(f"{chain.name} does not price data as {chain.rollup} does; mend `rollup`")
        l1 = answer[0] * _L1_MARGIN
        return cls(base_fee, tip, l1_gas=l1) if chain.rollup == "arbitrum" else cls(base_fee, tip, l1)
