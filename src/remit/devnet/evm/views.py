"""Blocks, transactions, receipts and logs as Ethereum's JSON-RPC writes them."""

from typing import Any

from eth_bloom.bloom import BloomFilter

from remit.devnet.evm.ledger import Block
from remit.devnet.evm.machine import COINBASE, EMPTY_ROOT, GAS_LIMIT, Execution, Signed

Json = dict[str, Any]


class ErrorNumber(int):
    """An error's code, which JSON-RPC writes in decimal, unlike other integers."""


def wire(value: Any) -> Any:
    """Convert numbers and bytes to hex, at any depth."""
    match value:
        case bool() | ErrorNumber():
            return value
        case int():
            return hex(value)
        case bytes():
            return "0x" + bytes(value).hex()
        case list() | tuple():
            return [wire(item) for item in value]
        case dict():
            return {key: wire(item) for key, item in value.items()}
    return value


def block_view(block: Block, full: bool) -> Json:
    return {
        "number": block.number,
        "hash": block.hash,
        "parentHash": block.parent_hash,
        "timestamp": block.timestamp,
        "baseFeePerGas": block.base_fee_wei,
        "gasLimit": GAS_LIMIT,
        "gasUsed": sum(ran.gas_used for _, ran in block.transactions),
        "miner": COINBASE,
        "stateRoot": block.state_root,
        "transactionsRoot": EMPTY_ROOT,
        "receiptsRoot": EMPTY_ROOT,
        "logsBloom": _bloom(*(ran for _, ran in block.transactions)),
        "difficulty": 0,
        "extraData": b"",
        "mixHash": bytes(32),
        "nonce": bytes(8),
        "uncles": [],
        "transactions": [
            transaction_view(signed) | place(block, at) if full else signed.hash
            for at, (signed, _) in enumerate(block.transactions)
        ],
    }


def place(block: Block, at: int) -> Json:
    return {"blockHash": block.hash, "blockNumber": block.number, "transactionIndex": at}


def transaction_view(signed: Signed) -> Json:
    fees = {"maxFeePerGas": signed.max_fee_per_gas, "maxPriorityFeePerGas": signed.max_priority_fee_per_gas}
    return (fees if signed.type_id == 2 else {}) | {
        "hash": signed.hash,
        "type": signed.type_id or 0,
        "chainId": signed.chain_id,
        "from": signed.sender,
        "to": signed.to or None,
        "nonce": signed.nonce,
        "value": signed.value,
        "input": signed.data,
        "gas": signed.gas,
        "gasPrice": signed.max_fee_per_gas,
        "v": signed.y_parity if signed.type_id else signed.y_parity + 35 + 2 * (signed.chain_id or 0),
        "r": signed.r,
        "s": signed.s,
        "blockHash": None,
        "blockNumber": None,
        "transactionIndex": None,
    }


def receipt_view(block: Block, at: int) -> Json:
    signed, ran = block.transactions[at]
    earlier = [outcome for _, outcome in block.transactions[:at]]
    where = place(block, at) | {"transactionHash": signed.hash}
    first_log = sum(len(outcome.logs) for outcome in earlier)
    return where | {
        "type": signed.type_id or 0,
        "from": signed.sender,
        "to": signed.to or None,
        "status": 0 if ran.error else 1,
        "gasUsed": ran.gas_used,
        "cumulativeGasUsed": ran.gas_used + sum(outcome.gas_used for outcome in earlier),
        "effectiveGasPrice": min(
            signed.max_fee_per_gas, block.base_fee_wei + signed.max_priority_fee_per_gas
        ),
        "contractAddress": ran.created,
        "logs": [log | where | {"logIndex": n} for n, log in enumerate(log_views(ran), first_log)],
        "logsBloom": _bloom(ran),
    }


def log_views(ran: Execution) -> list[Json]:
    return [
        {
            "address": address,
            "topics": [topic.to_bytes(32) for topic in topics],
            "data": data,
            "removed": False,
        }
        for address, topics, data in ran.logs
    ]


def _bloom(*outcomes: Execution) -> bytes:
    logs = [log for ran in outcomes for log in log_views(ran)]
    bloom = BloomFilter.from_iterable(item for log in logs for item in (log["address"], *log["topics"]))
    return int(bloom).to_bytes(256)
