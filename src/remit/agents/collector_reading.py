"""What a token's chain shows of an agent's authorizations."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from eth_abi.abi import encode

from remit.chains.evm import authorizations as eip3009
from remit.chains.evm.abi import TRANSFER_TOPIC, returned
from remit.chains.evm.config import EvmChain
from remit.chains.evm.tracking import ask_block
from remit.chains.rpc import Rpc, RpcCall
from remit.protocol import ConfigError
from remit.sdk.earnings import HeldFee

_TERMS = {"payer", "payee", "value", "valid_after", "valid_before", "nonce", "signature"}
_USUAL_LIFE_S = 600
_CLOCK_SKEW_S = 300
_LOGS_AWAITED_S = 24 * 3600


class Block(NamedTuple):
    number: int
    time: int


def as_eip3009(fee: HeldFee) -> eip3009.Authorization:
    return eip3009.Authorization(**fee.authorization.model_dump(include=_TERMS, by_alias=False))


class TokenReader:
    def __init__(self, chain: EvmChain, node: Rpc) -> None:
        self._chain = chain
        self._node = node

    async def tips(self) -> tuple[Block, Block]:
        """The newest block, and the newest that is final."""
        chain, finality = self._chain, self._chain.finality
        number, latest = await self._node.gather(("eth_chainId", []), ask_block("latest"))
        if int(number, 16) != chain.number:
            raise ConfigError(f"the node of {chain.name} is on chain {int(number, 16)}", code="wrong_chain")
        head = _block(latest)
        if finality == 1:
            return head, head
        final = await self._at(finality if isinstance(finality, str) else max(head.number - finality + 1, 0))
        return max(head, final), final

    async def spent(self, fees: Sequence[HeldFee], block: Block) -> set[int]:
        """The ids of those whose nonce has been used or cancelled by this block."""

        def ask(fee: HeldFee) -> RpcCall:
            paid = fee.authorization
            return eip3009.ask_state(fee.asset.token, paid.payer, paid.nonce, block.number)

        states = await self._node.gather(*map(ask, fees)) if fees else []
        return {fee.id for fee, state in zip(fees, states, strict=True) if returned(state)[0]}

    async def fate(self, fee: HeldFee, final: Block) -> tuple[Literal["collected", "unpaid"], str] | None:
        """How a spent nonce was spent: its payer may have cancelled it, or used it for another transfer."""
        paid, token = fee.authorization, fee.asset.token.lower()
        since = min(fee.earned_at, paid.valid_before - _USUAL_LIFE_S) - _CLOCK_SKEW_S
        wanted = {  # Only over the blocks of its life, since nodes cap the range.
            "address": token,
            "fromBlock": hex(await self._first_at(since, final)),
            "toBlock": hex(await self._first_at(paid.valid_before, final)),
            "topics": [
                [eip3009.USED_TOPIC, eip3009.CANCELED_TOPIC],
                _word("address", paid.payer),
                paid.nonce,
            ],
        }
        if not (logs := await self._node.call("eth_getLogs", wanted)):
            is_late = final.time >= paid.valid_before + _LOGS_AWAITED_S
            return ("unpaid", "its nonce is spent, and the node shows no transfer by it") if is_late else None
        if logs[0]["topics"][0] == eip3009.CANCELED_TOPIC:
            return "unpaid", "its payer cancelled it"
        name, index = logs[0]["transactionHash"], int(logs[0]["logIndex"], 16)
        receipt = await self._node.call("eth_getTransactionReceipt", name)
        transfer = next(
            (
                (log["topics"][1:], log["data"])
                for log in receipt["logs"]
                if int(log["logIndex"], 16) > index
                and (log["address"].lower(), log["topics"][:1]) == (token, [TRANSFER_TOPIC])
            ),
            None,
        )
        parties = [_word("address", paid.payer), _word("address", paid.payee)]
        if transfer != (parties, _word("uint256", paid.value)):
            return "unpaid", f"its payer spent its nonce on another transfer, in {name}"
        return "collected", name

    async def _first_at(self, moment: float, last: Block) -> int:
        """The number of the first block from this moment on, or else of `last`."""
        if last.time < moment:
            return last.number
        early, late, stride = -1, last.number, 16
        while late - early > 1:  # Stride back until a block is too early, and then halve.
            probe = max(late - stride, (early + late) // 2)
            if (await self._at(probe)).time >= moment:
                late, stride = probe, stride * 4
            else:
                early = probe
        return late

    async def _at(self, tag: str | int) -> Block:
        (reply,) = await self._node.gather(ask_block(tag if isinstance(tag, str) else hex(tag)))
        return _block(reply)


def _block(reply: Any) -> Block:
    return Block(int(reply["number"], 16), int(reply["timestamp"], 16))


def _word(kind: str, value: object) -> str:
    return "0x" + encode([kind], [value]).hex()
