"""Run calls on throwaway state with eth_simulateV1, and read that state before and after them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from importlib.resources import files
from typing import Any, NamedTuple, Self

from remit.chains.evm.abi import ERROR, TRANSFER_TOPIC, ZERO_ADDRESS, Call, Function, unhex, words
from remit.chains.rpc import RpcCall, RpcUnavailable
from remit.protocol import NATIVE
from remit.protocol.formats import printable

MAX_GAS = 3_000_000

_PROBE = "0x" + b"remit balance probe.".hex()
_PROBE_CODE = files(__package__).joinpath("probe.hex").read_text().strip()
_ASK = Function("ask", "(uint256,address,address,address)[]")
# Code that fills one new storage slot. Its cost tells what the chain charges for new state.
_GAUGE = "0x" + b"remit storage gauge.".hex()
_GAUGE_CODE = "0x600160005500"
_GAUGE_GAS_BEFORE_AMSTERDAM = 43_106


class _Kind(IntEnum):
    CODE_SIZE = 0
    COIN_BALANCE = 1
    TOKEN_BALANCE = 2
    ALLOWANCE = 3


class Question(NamedTuple):
    """One number in the chain's state, as probe.vy reads it."""

    kind: _Kind
    contract: str = ZERO_ADDRESS
    holder: str = ZERO_ADDRESS
    spender: str = ZERO_ADDRESS


def code_size(contract: str) -> Question:
    return Question(_Kind.CODE_SIZE, contract.lower())


def balance(token: str, holder: str) -> Question:
    if token == NATIVE:
        return Question(_Kind.COIN_BALANCE, holder=holder.lower())
    return Question(_Kind.TOKEN_BALANCE, token.lower(), holder.lower())


def allowance(token: str, holder: str, spender: str) -> Question:
    return Question(_Kind.ALLOWANCE, token.lower(), holder.lower(), spender.lower())


class Transfer(NamedTuple):
    """What a token's log claims. Addresses are in lower case."""

    token: str
    sender: str
    amount: int


@dataclass(frozen=True, slots=True)
class Result:
    """How one call ended. `failure` is None if it succeeded."""

    failure: str | None
    gas_used: int
    output: bytes
    transfers: tuple[Transfer, ...] = ()

    @classmethod
    def read(cls, call: dict[str, Any]) -> Self:
        output, failure = unhex(call["returnData"]), None
        if int(call["status"], 16) != 1:
            error = call.get("error") or {}
            try:
                (reason,) = ERROR.decode(output or unhex(error.get("data") or ""))
            except ValueError:
                reason = error.get("message", "no reason given")
            failure = printable(reason, 200)
        transfers = tuple(
            Transfer(log["address"].lower(), "0x" + log["topics"][1][-40:].lower(), int(log["data"], 16))
            for log in call.get("logs") or ()
            if len(log["topics"]) == 3 and log["topics"][0] == TRANSFER_TOPIC and len(log["data"]) == 66
        )
        return cls(failure, int(call["gasUsed"], 16), output, transfers)


@dataclass(frozen=True, slots=True)
class Simulation:
    timestamp: int
    results: list[Result]
    before: dict[Question, int]
    after: dict[Question, int]
    state_gas: int = 0
    """How much more a new storage slot costs than it did before the Amsterdam fork."""

    @staticmethod
    def request(
        calls: Sequence[Call], questions: Sequence[Question], block: str = "latest", gas: Sequence[int] = ()
    ) -> RpcCall:
        """`gas` is each call's limit, or else MAX_GAS. No gas price is named, so no fee blurs a balance."""
        # Packed by hand: eth-abi would take longer over this than a node takes over the simulation.
        packed = "".join(f"{q[0]:064x}{q[1][2:]:0>64}{q[2][2:]:0>64}{q[3][2:]:0>64}" for q in questions)
        data = f"0x{_ASK.selector.hex()}{32:064x}{len(questions):064x}{packed}"
        ask = {"from": ZERO_ADDRESS, "to": _PROBE, "data": data, "gas": hex(MAX_GAS)}
        limits = gas or [MAX_GAS] * len(calls)
        steps = [call.to_rpc() | {"gas": hex(limit)} for call, limit in zip(calls, limits, strict=True)]
        bundle = {
            "stateOverrides": {_PROBE: {"code": _PROBE_CODE}, _GAUGE: {"code": _GAUGE_CODE}},
            "calls": [ask, *steps, ask, ask | {"to": _GAUGE, "data": "0x"}],
        }
        return "eth_simulateV1", [{"blockStateCalls": [bundle], "validation": False}, block]

    @classmethod
    def read(cls, reply: Any, questions: Sequence[Question]) -> Self:
        try:
            first, *results, last, gauge = map(Result.read, reply[0]["calls"])
            before, after = (dict(zip(questions, words(r.output)[2:], strict=True)) for r in (first, last))
            state_gas = max(gauge.gas_used - _GAUGE_GAS_BEFORE_AMSTERDAM, 0)
            return cls(int(reply[0]["timestamp"], 16), results, before, after, state_gas)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise RpcUnavailable("the node's answer to eth_simulateV1 is not of the standard form") from None

    def change(self, question: Question) -> int:
        return self.after[question] - self.before[question]
