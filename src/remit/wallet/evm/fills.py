"""Follows final deposits to their destinations. Nothing here can sign or send.

A deposit is judged only by `fillStatuses` of its own relay hash, in a final block. Anyone can fill another
relay under the same id, or add to a balance, so neither is evidence.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from remit.chains.config import Chain
from remit.chains.evm.abi import BALANCE_OF, returned, unhex
from remit.chains.evm.across import FILL_STATUSES, FILLED, Deposit, Relay
from remit.chains.evm.config import EvmChain
from remit.chains.evm.tracking import ask_block
from remit.chains.rpc import Rpc, RpcUnavailable
from remit.protocol import ConfigError, RemitError
from remit.protocol.formats import same_address
from remit.support.recent import Recent
from remit.wallet.driver import Finding, Observation, reading_replies
from remit.wallet.evm.deposits import route_of
from remit.wallet.evm.reader import require_chain
from remit.wallet.evm.slots import Task
from remit.wallet.plans import Order, Plan
from remit.wallet.receipts import Crossing, Receipt
from remit.wallet.refusals import RefusalCode, Refused

_PATIENCE_S = 2
_PATIENCE_WITH_THE_SLOW_S = 0.1
_REMEMBERED_FILLS = 4096


class _Fill(NamedTuple):
    is_filled: bool
    """In a final block."""
    is_coming: bool
    """In the newest block."""
    final_at: int
    """The final block's own time."""


class Fills:
    def __init__(self, chain: EvmChain, rpc: Rpc, chains: Sequence[Chain]) -> None:
        self._chain = chain
        self._rpc = rpc
        self._destinations = {
            each.id: _Destination(each) for each in chains if isinstance(each, EvmChain) and each.bridges
        }

    async def close(self) -> None:
        for destination in self._destinations.values():
            await destination.close()

    async def check_destination(self, order: Order, plan: Plan) -> None:
        """Refuse a deposit whose fill could not happen, or could not be seen."""
        destination = self._destinations[order.destination or ""]
        there, call = destination.chain, Task.model_validate(plan.call).call(order.account)
        pool, token = there.bridges[plan.via].address, route_of(call, order, self._chain, [there]).filled
        chain_id, *replies = await destination.rpc.batch(
            ("eth_chainId", []),
            FILL_STATUSES.eth_call(pool, bytes(32)),
            BALANCE_OF.eth_call(token.address, order.recipient),
        )
        require_chain(there, chain_id)
        for name, address, reply in zip(
            (plan.via, token.symbol), (pool, token.address), replies, strict=True
        ):
            if not returned(reply):
                raise Refused(RefusalCode.NO_CODE, f"{name} does not answer at {address} on {there.name}")

    async def follow(self, observations: list[Observation]) -> list[Observation]:
        """The same observations, with each final deposit taken as far as its destination shows."""
        final = [each for each in observations if each.receipt.awaits_fill]
        if not final:
            return observations
        receipts = await self._with_crossings([each.receipt for each in final])
        await asyncio.gather(*(each.look_for(receipts) for each in self._destinations.values()))
        judged = {
            r.key: self._judged(replace(old, receipt=r)) for old, r in zip(final, receipts, strict=True)
        }
        return [judged.get(each.receipt.key, each) for each in observations]

    async def _with_crossings(self, receipts: list[Receipt]) -> list[Receipt]:
        """A deposit's id is known only from its log, and only a final block fixes it."""
        new = {r.key: r.deposit.hash for r in receipts if r.crossing is None and r.deposit}
        calls = [("eth_getTransactionReceipt", [name]) for name in new.values()]
        found = dict(zip(new, await self._rpc.batch(*calls) if calls else (), strict=True))
        return [
            each.changed(crossing=self._crossing(each, found[each.key])) if each.key in found else each
            for each in receipts
        ]

    def _crossing(self, receipt: Receipt, mined: object) -> Crossing | None:
        assert receipt.deposit
        if not isinstance(mined, dict) or mined.get("blockNumber") != hex(receipt.deposit.block or 0):
            return None
        task = Task.of(receipt)
        deposit = Deposit.decode(unhex(task.data))
        for log in mined.get("logs") or ():
            if same_address(log["address"], task.to) and (read := Relay.read(log, self._chain.number)):
                relay, destination = read
                if relay.is_of(deposit) and destination == deposit.destination:
                    return Crossing(
                        deposit_id=relay.deposit_id,
                        relay_hash="0x" + relay.hash(destination).hex(),
                        amount_out=relay.output_amount,
                        fill_deadline=relay.fill_deadline,
                    )
        return None

    def _judged(self, seen: Observation) -> Observation:
        receipt, order = seen.receipt, seen.receipt.order
        crossing, there = receipt.crossing, order.destination_name
        destination = self._destinations.get(order.destination or "")
        if crossing is None:
            return _untold(seen, f"the node of {self._chain.name} does not show the deposit's log")
        if destination is None or receipt.plan.via not in destination.chain.bridges:
            return _untold(seen, f"the settings no longer list {receipt.plan.via} on {there}")
        fill, until = destination.fills.get(crossing.relay_hash), _utc(crossing.fill_deadline)
        if fill and fill.is_filled:
            receipt = receipt.changed(status="confirmed", detail="", received=crossing.amount_out)
        elif fill and fill.final_at > crossing.fill_deadline:
            why = (
                f"nobody filled deposit {crossing.deposit_id} on {there} by {until}. {receipt.plan.via} owes "
                f"this wallet {order.token_in.show(order.amount)} on {self._chain.name}, which takes hours, "
                "and which the wallet does not follow"
            )
            receipt = receipt.changed(status="refund_due", detail=why)
        elif destination.problem:
            return _untold(seen, destination.problem)
        elif fill and fill.is_coming:
            receipt = receipt.changed(detail=f"waiting for finality on {there}, where it has been filled")
        else:
            why = f"waiting for a relayer to fill it on {there}, until {until}; the funds have left"
            receipt = receipt.changed(detail=why)
        return Observation(receipt, Finding.SEEN)


class _Destination:
    """A slow node here must not delay payments on the source, so a look goes on after its caller has left."""

    def __init__(self, chain: EvmChain) -> None:
        self.chain = chain
        self.rpc = Rpc(chain.rpc, retry_s=1)
        self.fills: Recent[str, _Fill] = Recent(_REMEMBERED_FILLS)
        self.problem: str | None = None
        self._looking: asyncio.Task[None] | None = None
        self._is_slow = False

    async def close(self) -> None:
        if looking := self._looking:
            self._looking = None
            looking.cancel()
            await asyncio.wait([looking])
        await self.rpc.close()

    async def look_for(self, receipts: Sequence[Receipt]) -> None:
        pools = {
            each.crossing.relay_hash: bridge.address
            for each in receipts
            if each.crossing and each.order.destination == self.chain.id
            if (bridge := self.chain.bridges.get(each.plan.via))
        }
        if not pools:
            return
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._look(pools))
        patience_s = _PATIENCE_WITH_THE_SLOW_S if self._is_slow else _PATIENCE_S
        _, late = await asyncio.wait([self._looking], timeout=patience_s)
        if is_late := bool(late):
            self.problem = self.problem or f"the node of {self.chain.name} is slow to answer"
        self._is_slow = is_late

    async def _look(self, pools: dict[str, str]) -> None:
        try:
            with reading_replies(self.chain.name):
                await self._read(pools)
            self.problem = None
        except RemitError as error:
            self.problem = f"{self.chain.name} cannot be read: {error.message}"

    async def _read(self, pools: dict[str, str]) -> None:
        chain, depth = self.chain, self.chain.finality if isinstance(self.chain.finality, int) else 0
        chain_id, block = await self.rpc.gather(
            ("eth_chainId", []), ask_block("latest" if depth else str(chain.finality))
        )
        require_chain(chain, chain_id)
        if depth > 1:
            number = max(int(block["number"], 16) - depth + 1, 0)
            block = await self.rpc.call("eth_getBlockByNumber", hex(number), False)
        if block is None:
            raise RpcUnavailable("its node shows no final block")
        asked = [FILL_STATUSES.eth_call(pool, unhex(name))[1][0] for name, pool in pools.items()]
        replies = await self.rpc.batch(
            *(("eth_call", [call, at]) for call in asked for at in (block["number"], "latest"))
        )
        for (name, pool), final, newest in zip(pools.items(), replies[::2], replies[1::2], strict=True):
            if len(status := returned(final)) != 1:
                raise ConfigError(f"no bridge answers at {pool}")
            fill = _Fill(status == [FILLED], returned(newest) == [FILLED], int(block["timestamp"], 16))
            self.fills.put(name, fill)


def _untold(seen: Observation, why: str) -> Observation:
    detail = f"the funds have left, and their fill cannot be looked up: {why}"
    return Observation(seen.receipt.changed(detail=detail), Finding.NO_ANSWER)


def _utc(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
