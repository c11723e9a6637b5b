"""The standard JSON-RPC methods, over an EvmLedger."""

from collections.abc import Callable
from typing import Any

from remit.chains.evm.abi import unhex
from remit.devnet.evm.ledger import Block, EvmLedger
from remit.devnet.evm.machine import GAS_LIMIT, Execution, Machine, refusal
from remit.devnet.evm.views import (
    ErrorNumber,
    Json,
    block_view,
    log_views,
    place,
    receipt_view,
    transaction_view,
    wire,
)

_TIP_WEI = 10**8
_TAGS_BEHIND_HEAD = {"latest": 0, "pending": 0, "safe": 1, "finalized": 2}


class Methods:
    def __init__(self, ledger: EvmLedger) -> None:
        self._ledger = ledger

    def table(self) -> dict[str, Callable[..., Any]]:
        ledger, state = self._ledger, self._state
        methods: dict[str, Callable[..., Any]] = {
            "web3_clientVersion": lambda: "remit-devnet",
            "net_version": lambda: str(ledger.chain_number),
            "eth_chainId": lambda: ledger.chain_number,
            "eth_syncing": lambda: False,
            "eth_accounts": list,
            "eth_blockNumber": lambda: ledger.head.number,
            "eth_gasPrice": lambda: ledger.base_fee_wei + _TIP_WEI,
            "eth_maxPriorityFeePerGas": lambda: _TIP_WEI,
            "eth_feeHistory": self._fee_history,
            "eth_getBalance": lambda who, tag="latest": state(tag).get_balance(_address(who)),
            "eth_getCode": lambda who, tag="latest": state(tag).get_code(_address(who)),
            "eth_getStorageAt": lambda who, slot, tag="latest": (
                state(tag).get_storage(_address(who), int(slot, 16)).to_bytes(32)
            ),
            "eth_getTransactionCount": lambda who, tag="latest": (
                ledger.next_nonce(_address(who)) if tag == "pending" else state(tag).get_nonce(_address(who))
            ),
            "eth_getBlockByNumber": self._block,
            "eth_getBlockByHash": self._block,
            "eth_getTransactionByHash": self._transaction,
            "eth_getTransactionReceipt": self._receipt,
            "eth_getLogs": self._logs,
            "eth_sendRawTransaction": lambda raw: ledger.submit(unhex(raw)),
            "eth_call": lambda *params: self._call(*params).output,
            "eth_estimateGas": self._estimate_gas,
            "eth_simulateV1": self._simulate,
        }
        return {name: lambda *params, run=run: wire(run(*params)) for name, run in methods.items()}

    def _find(self, tag: str) -> Block | None:
        """The block with this tag, number or hash."""
        blocks = self._ledger.blocks
        if tag in _TAGS_BEHIND_HEAD:
            return blocks[max(len(blocks) - 1 - _TAGS_BEHIND_HEAD[tag], 0)]
        if len(tag) == 66:
            return next((block for block in reversed(blocks) if block.hash == unhex(tag)), None)
        number = 0 if tag == "earliest" else int(tag, 16)
        return blocks[number] if 0 <= number < len(blocks) else None

    def _require(self, tag: str | None) -> Block:
        if (block := self._find(tag or "latest")) is None:
            raise refusal("header not found")
        return block

    def _machine(self, tag: str | None) -> Machine:
        return self._ledger.after(self._require(tag))

    def _state(self, tag: str) -> Any:
        return self._machine(tag).state

    def _block(self, tag: str, full: bool = False) -> Json | None:
        block = self._find(tag)
        return block_view(block, full) if block else None

    def _transaction(self, name: str) -> Json | None:
        if found := self._ledger.mined.get(unhex(name)):
            block, at = found
            return transaction_view(block.transactions[at][0]) | place(block, at)
        waiting = self._ledger.waiting.values()
        return next((transaction_view(signed) for signed in waiting if signed.hash == unhex(name)), None)

    def _receipt(self, name: str) -> Json | None:
        found = self._ledger.mined.get(unhex(name))
        return receipt_view(*found) if found else None

    def _logs(self, wanted: Json) -> list[Json]:
        first, last = (
            self._require(wanted.get("blockHash", wanted.get(end))) for end in ("fromBlock", "toBlock")
        )
        topics = wanted.get("topics") or []
        return [
            log
            for block in self._ledger.blocks[first.number : last.number + 1]
            for at in range(len(block.transactions))
            for log in receipt_view(block, at)["logs"]
            if _among(log["address"], wanted.get("address"))
            and len(topics) <= len(log["topics"])
            and all(map(_among, log["topics"], topics))
        ]

    def _fee_history(self, count: str | int, newest: str, percentiles: list[float] | None = None) -> Json:
        end = self._require(newest).number + 1
        blocks = self._ledger.blocks[max(end - int(str(count), 0), 0) : end]
        return {
            "oldestBlock": end - len(blocks),
            "baseFeePerGas": [*(block.base_fee_wei for block in blocks), self._ledger.base_fee_wei],
            "gasUsedRatio": [sum(ran.gas_used for _, ran in b.transactions) / GAS_LIMIT for b in blocks],
            "reward": [[_TIP_WEI for _ in percentiles or ()] for _ in blocks],
        }

    def _call(self, call: Json, tag: str | None = None, overrides: Json | None = None) -> Execution:
        machine = self._machine(tag)
        _override(machine, overrides)
        ran = _run(machine, call)
        if ran.error:
            raise ran.error
        return ran

    def _estimate_gas(self, call: Json, tag: str | None = None) -> int:
        # A call needs more than it uses: refunds come at the end, and each nested call holds back a 64th.
        gas = self._call(call, tag).gas_used
        while gas < GAS_LIMIT and _run(self._machine(tag), call | {"gas": hex(gas)}).error:
            gas = min(gas * 5 // 4, GAS_LIMIT)
        return gas

    def _simulate(self, request: Json, tag: str | None = None) -> list[Json]:
        (bundle, *more), parent = request["blockStateCalls"], self._require(tag)
        if more or bundle.get("blockOverrides") or request.get("validation") or request.get("traceTransfers"):
            raise refusal(
                "the devnet simulates one block, without blockOverrides, validation or traceTransfers"
            )
        machine = self._ledger.after(parent)
        _override(machine, bundle.get("stateOverrides"))
        calls = [_call_view(_run(machine, call)) for call in bundle.get("calls", ())]
        block = Block(parent.number + 1, bytes(32), parent.hash, machine.state.timestamp, 0, bytes(32))
        return [
            block_view(block, False) | {"gasUsed": sum(call["gasUsed"] for call in calls), "calls": calls}
        ]


def _address(text: str) -> bytes:
    if len(address := unhex(text)) != 20:
        raise ValueError("an address is 20 bytes")
    return address


def _among(value: bytes, wanted: str | list[str] | None) -> bool:
    return not wanted or value in map(unhex, [wanted] if isinstance(wanted, str) else wanted)


def _run(machine: Machine, call: Json) -> Execution:
    return machine.call(
        sender=_address(call["from"]) if call.get("from") else bytes(20),
        to=_address(call["to"]) if call.get("to") else b"",
        data=unhex(call.get("input") or call.get("data") or "0x"),
        value=int(call.get("value") or "0x0", 16),
        gas=min(int(call.get("gas") or hex(GAS_LIMIT), 16), GAS_LIMIT),
    )


def _override(machine: Machine, overrides: Json | None) -> None:
    for who, fields in (overrides or {}).items():
        address = _address(who)
        for field, value in fields.items():
            match field:
                case "code":
                    machine.state.set_code(address, unhex(value))
                case "balance":
                    machine.state.set_balance(address, int(value, 16))
                case "stateDiff":
                    for slot, word in value.items():
                        machine.state.set_storage(address, int(slot, 16), int(word, 16))
                case _:
                    raise refusal("the devnet overrides code, balance and stateDiff only")


def _call_view(ran: Execution) -> Json:
    view = {"returnData": ran.output, "gasUsed": ran.gas_used, "logs": log_views(ran), "status": 1}
    if ran.error is None:
        return view
    return view | {
        "status": 0,
        "error": {"code": ErrorNumber(ran.error.number), "message": ran.error.message},
    }
