"""What gas costs now, what a rollup adds to that, and what a mined transaction has paid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from remit.chains.evm.abi import Call, Function, returned
from remit.chains.evm.config import EvmChain
from remit.chains.rpc import RpcCall, RpcError, RpcUnavailable

GAS_PRICE_ORACLE = "0x420000000000000000000000000000000000000f"
L1_BLOCK = "0x4200000000000000000000000000000000000015"
NODE_INTERFACE = "0x00000000000000000000000000000000000000c8"

_L1_FEE = Function("getL1FeeUpperBound", "uint256")
_L1_GAS = Function("gasEstimateL1Component", "address", "bool", "bytes")
# Both L1Block's getters and a receipt's fields. The last exists from the Jovian fork on.
_OPERATOR_FIELDS = ("operatorFeeScalar", "operatorFeeConstant", "daFootprintGasScalar")
_ENVELOPE_BYTES = 128
_L1_MARGIN = 2


@dataclass(frozen=True, slots=True)
class OperatorFee:
    """What the operator of an OP Stack chain charges for each transaction. Jovian changed the formula."""

    scalar: int = 0
    constant_wei: int = 0
    jovian: bool = False

    @classmethod
    def of(cls, scalar: int | None, constant_wei: int | None, jovian_scalar: int | None) -> Self:
        return cls(scalar or 0, constant_wei or 0, jovian_scalar is not None)

    def for_gas(self, gas: int) -> int:
        scaled = gas * self.scalar
        return (scaled * 100 if self.jovian else scaled // 10**6) + self.constant_wei


@dataclass(frozen=True, slots=True)
class Market:
    """The going rates. Each transaction adds `surcharge` on the OP Stack, and `l1_gas` on Arbitrum."""

    base_fee_wei: int
    tip_wei: int
    l1_fee_wei: int = 0
    l1_gas: int = 0
    operator_fee: OperatorFee = OperatorFee()

    def surcharge(self, gas: int) -> int:
        """What to reserve for a transaction with this gas limit, beside the price of its gas."""
        return self.l1_fee_wei + self.operator_fee.for_gas(gas)

    @staticmethod
    def requests(chain: EvmChain, call: Call) -> list[RpcCall]:
        """What to ask the node, for transactions no larger than this call."""
        asked: list[RpcCall] = [("eth_gasPrice", []), ("eth_maxPriorityFeePerGas", [])]
        if chain.rollup == "op-stack":
            asked.append(_L1_FEE.eth_call(GAS_PRICE_ORACLE, len(call.data) + _ENVELOPE_BYTES))
            asked += [Function(name).eth_call(L1_BLOCK) for name in _OPERATOR_FIELDS]
        elif chain.rollup == "arbitrum":
            asked.append(_L1_GAS.eth_call(NODE_INTERFACE, call.to, False, call.data))
        return asked

    @classmethod
    def read(cls, chain: EvmChain, replies: Sequence[Any]) -> Self:
        for reply in replies[:2]:
            if isinstance(reply, RpcError):
                raise reply
        gas_price, tip = int(replies[0], 16), int(replies[1], 16)
        base_fee = max(gas_price - tip, 0)
        if chain.rollup is None:
            return cls(base_fee, tip)
        data_cost, *operator = (answer[0] if (answer := returned(r)) else None for r in replies[2:])
        if data_cost is None:
            raise RpcUnavailable(f"{chain.name} does not price data as {chain.rollup} does; mend `rollup`")
        if chain.rollup == "arbitrum":
            return cls(base_fee, tip, l1_gas=data_cost * _L1_MARGIN)
        return cls(base_fee, tip, data_cost * _L1_MARGIN, operator_fee=OperatorFee.of(*operator))


def fee_paid(receipt_json: Mapping[str, Any]) -> int:
    """What a mined transaction cost, in wei: its gas, and the OP Stack's data and operator fees.

    Arbitrum's data fee is part of `gasUsed`. Raises RpcUnavailable if the receipt does not tell.
    """

    def optional(name: str) -> int | None:
        return None if receipt_json.get(name) is None else int(receipt_json[name], 16)

    try:
        gas, price = int(receipt_json["gasUsed"], 16), int(receipt_json["effectiveGasPrice"], 16)
        operator_fee = OperatorFee.of(*map(optional, _OPERATOR_FIELDS))
        return gas * price + (optional("l1Fee") or 0) + operator_fee.for_gas(gas)
    except (KeyError, TypeError, ValueError):
        raise RpcUnavailable("the node's receipt does not say what the transaction cost") from None
