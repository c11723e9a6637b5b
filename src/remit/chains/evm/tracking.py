"""What the chain has done with an account's transactions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

from remit.chains.evm.abi import TRANSFER_TOPIC, WITHDRAWAL_TOPIC
from remit.chains.evm.config import EvmChain
from remit.chains.rpc import Rpc, RpcUnavailable
from remit.protocol import NATIVE


@dataclass(frozen=True, slots=True)
class Landing:
    """A transaction in a block."""

    block: int
    block_hash: str
    succeeded: bool
    fee_wei: int
    logs: Sequence[dict[str, Any]]

    @classmethod
    def read(cls, receipt: dict[str, Any]) -> Self:
        gas_fee = int(receipt["gasUsed"], 16) * int(receipt["effectiveGasPrice"], 16)
        return cls(
            block=int(receipt["blockNumber"], 16),
            block_hash=receipt["blockHash"],
            succeeded=int(receipt["status"], 16) == 1,
            fee_wei=gas_fee + int(receipt.get("l1Fee") or "0x0", 16),
            logs=receipt.get("logs") or (),
        )

    def paid_to(self, chain: EvmChain, token: str, recipient: str) -> int | None:
        """What the logs say that a recipient got. Of the chain's coin, they show only what was unwrapped."""
        if token == NATIVE:
            emitter, topic, to = (chain.wrapped_native or "").lower(), WITHDRAWAL_TOPIC, []
        else:
            emitter, topic, to = token.lower(), TRANSFER_TOPIC, [f"0x{recipient[2:].lower():0>64}"]
        amounts = [
            int(log["data"], 16)
            for log in self.logs
            if (log["address"].lower(), log["topics"][:1], log["topics"][2:]) == (emitter, [topic], to)
        ]
        return sum(amounts) if amounts else None


@dataclass(frozen=True, slots=True)
class Sighting:
    """One look at the chain."""

    head: int
    settled: int
    """The newest block that the chain's `finality` counts as final."""
    next_nonce: int
    landed: dict[str, Landing]
    known: frozenset[str]
    """Transactions that the node has, mined or waiting."""


async def look(rpc: Rpc, chain: EvmChain, account: str, hashes: Sequence[str]) -> Sighting:
    by_tag = [] if isinstance(chain.finality, int) else [("eth_getBlockByNumber", [chain.finality, False])]
    chain_id, next_nonce, *replies = await rpc.gather(
        ("eth_chainId", []),
        ("eth_getTransactionCount", [account, "latest"]),
        *(("eth_getTransactionByHash", [name]) for name in hashes),
        *(("eth_getTransactionReceipt", [name]) for name in hashes),
        *by_tag,
        ("eth_blockNumber", []),
    )
    if int(chain_id, 16) != chain.number:
        raise RpcUnavailable(f"the node of {chain.name} is now on the chain eip155:{int(chain_id, 16)}")
    head = int(replies.pop(), 16)
    if isinstance(chain.finality, int):
        settled = head - chain.finality + 1
    else:
        settled = int(tagged["number"], 16) if (tagged := replies.pop()) else -1
    receipts = zip(hashes, replies[len(hashes) :], strict=True)
    landed = {name: Landing.read(r) for name, r in receipts if r and r.get("blockNumber")}

    # A node can serve a receipt from a block that it has since abandoned.
    if final := {name: landing for name, landing in landed.items() if landing.block <= settled}:
        blocks = await rpc.gather(*(("eth_getBlockByNumber", [hex(x.block), False]) for x in final.values()))
        for (name, landing), block in zip(final.items(), blocks, strict=True):
            if not block or block["hash"] != landing.block_hash:
                del landed[name]
    known = frozenset(name for name, found in zip(hashes, replies, strict=False) if found)
    return Sighting(head, settled, int(next_nonce, 16), landed, known)


async def was_replaced(rpc: Rpc, account: str, nonce: int, hashes: Collection[str], settled: int) -> bool:
    """Whether a settled block holds a transaction with this nonce that is none of these.

    A spent nonce and a missing receipt prove nothing, since nodes lag and prune. So this finds the rival.
    """

    async def spent_by(block: int) -> bool:
        return block >= 0 and int(await rpc.call("eth_getTransactionCount", account, hex(block)), 16) > nonce

    if not await spent_by(settled):
        return False
    # Newest first, so that a node without old state can still answer.
    after, stride = settled, 1
    while await spent_by(before := after - stride):
        after, stride = before, 2 * stride
    while after - before > 1:
        middle = (before + after) // 2
        before, after = (before, middle) if await spent_by(middle) else (middle, after)
    block = await rpc.call("eth_getBlockByNumber", hex(after), True)
    return any(
        sent["from"].lower() == account.lower()
        and int(sent["nonce"], 16) == nonce
        and sent["hash"] not in hashes
        for sent in (block["transactions"] if block else ())
    )
