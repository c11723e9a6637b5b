"""What the chain has done with an account's transactions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from eth_utils.crypto import keccak

from remit.chains.evm.abi import TRANSFER_TOPIC, WITHDRAWAL_TOPIC, Call, unhex
from remit.chains.evm.config import EvmChain
from remit.chains.evm.fees import fee_paid
from remit.chains.rpc import Rpc, RpcCall, RpcError, RpcUnavailable
from remit.protocol import NATIVE

_V4_SWAP_TOPIC = "0x" + keccak(b"Swap(bytes32,address,int128,int128,uint160,uint128,int24,uint24)").hex()


def ask_block(tag: str) -> RpcCall:
    """The call that reads a block without its transactions, by its tag or its number in hex."""
    return "eth_getBlockByNumber", [tag, False]


class Nonces(NamedTuple):
    """How far an account's transactions have got, as a node sees it."""

    mined: int
    """So many are in blocks."""
    free: int
    """The next nonce once what the node's pool holds is mined."""

    @staticmethod
    def requests(account: str) -> list[RpcCall]:
        return [("eth_getTransactionCount", [account, tag]) for tag in ("latest", "pending")]

    @classmethod
    def read(cls, mined: Any, pooled: Any) -> Self:
        for reply in (mined, pooled):
            if isinstance(reply, RpcError):
                raise reply
        return cls(int(mined, 16), max(int(mined, 16), int(pooled, 16)))


@dataclass(frozen=True, slots=True)
class Landing:
    """A transaction in a block."""

    block: int
    block_hash: str
    succeeded: bool
    fee_wei: int
    logs: Sequence[dict[str, Any]]
    final_at: float | None = None
    """The block's own time, if the block is final."""

    @classmethod
    def read(cls, receipt: dict[str, Any]) -> Self:
        return cls(
            block=int(receipt["blockNumber"], 16),
            block_hash=receipt["blockHash"],
            succeeded=int(receipt["status"], 16) == 1,
            fee_wei=fee_paid(receipt),
            logs=receipt.get("logs") or (),
        )

    def paid_to(self, chain: EvmChain, token: str, recipient: str) -> int | None:
        """What the logs say that a recipient got. Of the chain's coin, they show only what was unwrapped."""
        if token == NATIVE:
            if any(log["topics"][:1] == [_V4_SWAP_TOPIC] for log in self.logs):
                return None  # Such a pool pays the coin itself, which no log shows.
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

    settled: int
    """The newest block that the chain's `finality` counts as final."""
    next_nonce: int
    pooled: int
    """The next nonce once what the node's pool holds is mined."""
    landed: dict[str, Landing]
    known: frozenset[str]
    """Those of the unmined transactions that the node has, by now in a block or not."""


@dataclass(frozen=True, slots=True)
class Spender:
    """The transaction that took a nonce in a final block. `hash` is None if the node cannot show it."""

    hash: str | None = None
    to: str = ""
    data: bytes = b""
    value: int = 0

    def makes(self, call: Call) -> bool:
        return (self.to.lower(), self.data, self.value) == (call.to.lower(), call.data, call.value)


async def look(
    rpc: Rpc, chain: EvmChain, account: str, hashes: Sequence[str], unmined: Sequence[str]
) -> Sighting:
    """One round trip, and a second if a transaction has become final below the newest final block."""
    # With a depth of 1, as with a tag, the newest final block can be asked for by name.
    tag = "latest" if chain.finality == 1 else chain.finality
    chain_id, next_nonce, pooled, *replies, tip = await rpc.gather(
        ("eth_chainId", []),
        *Nonces.requests(account),
        *(("eth_getTransactionByHash", [name]) for name in unmined),
        *(("eth_getTransactionReceipt", [name]) for name in hashes),
        ("eth_blockNumber", []) if isinstance(tag, int) else ask_block(tag),
    )
    if int(chain_id, 16) != chain.number:
        raise RpcUnavailable(f"the node of {chain.name} is now on the chain eip155:{int(chain_id, 16)}")
    if isinstance(tag, int):
        settled, blocks = int(tip, 16) - tag + 1, {}
    else:
        settled = int(tip["number"], 16) if tip else -1
        blocks = {settled: tip}
    receipts = zip(hashes, replies[len(unmined) :], strict=True)
    landed = {name: Landing.read(r) for name, r in receipts if r and r.get("blockNumber")}

    # A node can serve a receipt from a block that it has since abandoned.
    final = {name: landing for name, landing in landed.items() if landing.block <= settled}
    if numbers := sorted({landing.block for landing in final.values()} - blocks.keys()):
        found = await rpc.gather(*(ask_block(hex(number)) for number in numbers))
        blocks |= zip(numbers, found, strict=True)
    for name, landing in final.items():
        if (block := blocks[landing.block]) and block["hash"] == landing.block_hash:
            landed[name] = replace(landing, final_at=int(block["timestamp"], 16))
        else:
            del landed[name]
    known = frozenset(name for name, found in zip(unmined, replies, strict=False) if found)
    return Sighting(settled, int(next_nonce, 16), int(pooled, 16), landed, known)


async def find_spender(rpc: Rpc, account: str, nonce: int, settled: int) -> Spender | None:
    """The transaction with this nonce in a settled block, or None if the nonce was not spent by then.

    A spent nonce and a missing receipt prove nothing, since nodes lag and prune. So this finds the block.
    """

    async def spent_by(block: int) -> bool:
        return block >= 0 and int(await rpc.call("eth_getTransactionCount", account, hex(block)), 16) > nonce

    if not await spent_by(settled):
        return None
    # Newest first, so that a node without old state can still answer.
    after, stride = settled, 1
    while await spent_by(before := after - stride):
        after, stride = before, 2 * stride
    while after - before > 1:
        middle = (before + after) // 2
        before, after = (before, middle) if await spent_by(middle) else (middle, after)
    block = await rpc.call("eth_getBlockByNumber", hex(after), True)
    for sent in block["transactions"] if block else ():
        if sent["from"].lower() == account.lower() and int(sent["nonce"], 16) == nonce:
            return Spender(sent["hash"], sent.get("to") or "", unhex(sent["input"]), int(sent["value"], 16))
    return Spender()


async def is_lost(rpc: Rpc, account: str, nonce: int, mined_at: float) -> bool:
    """Whether a nonce that was spent is unspent in a newer block. A node that lags has no such block."""
    block = await rpc.call("eth_getBlockByNumber", "latest", False)
    if int(block["timestamp"], 16) <= mined_at:
        return False
    # By number, since the next call may reach a server that is further behind.
    return int(await rpc.call("eth_getTransactionCount", account, block["number"]), 16) <= nonce
