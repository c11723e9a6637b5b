"""Reads what the chain has done with pending payments. Nothing here can sign or send."""

import random
import time
from collections.abc import Sequence

from remit.chains.evm.config import EvmChain
from remit.chains.evm.tracking import Sighting, find_spender, look
from remit.chains.evm.transactions import Unsigned
from remit.chains.rpc import Rpc, RpcError, RpcUnavailable
from remit.protocol import NATIVE
from remit.support.pieces import one_by_one
from remit.wallet.driver import Finding, IsOurs, Observation
from remit.wallet.evm.slots import WAITING, Slot, concluded, hanging, last, slots_of, to_cancel
from remit.wallet.receipts import Receipt, Transaction

_SEARCH_PAUSE_S = 60
_MAX_SEARCHES = 4
"""Finding what took a nonce costs several round trips, so one look does only a few of those."""


class Observer:
    def __init__(self, chain: EvmChain, rpc: Rpc, account: str) -> None:
        self._chain = chain
        self._rpc = rpc
        self._account = account
        self._search_after = 0.0

    async def observe(self, receipts: Sequence[Receipt], is_ours: IsOurs) -> list[Observation]:
        every = [slots_of(receipt) for receipt in receipts]
        unsettled = [v for slots in every for slot in slots if not slot.final for v in slot.variants]
        if not unsettled:
            return [Observation(concluded(receipt), Finding.AWAITED) for receipt in receipts]
        seen = await look(
            self._rpc,
            self._chain,
            self._account,
            [v.hash for v in unsettled],
            [v.hash for v in unsettled if v.block is None],
        )
        was_mined = {variant.nonce for variant in unsettled if variant.block is not None}
        every = [
            [slot if slot.final else _as_seen(slot, seen) for slot in slots]
            async for slots in one_by_one(every)
        ]

        vanished = [
            (slots, slot) for slots in every for slot in hanging(slots) if slot.nonce < seen.next_nonce
        ]
        untraceable = set()
        for slots, slot in random.sample(vanished, min(len(vanished), _MAX_SEARCHES)):
            if found := await self._trace(slot, seen, is_ours):
                slots[slots.index(slot)] = found
            else:
                untraceable.add(slot.nonce)

        observations = []
        async for receipt, slots in one_by_one([*zip(receipts, every, strict=True)]):
            receipt, waiting = _updated(self._chain, receipt, slots, seen), hanging(slots)
            stopped = to_cancel(receipt, slots)
            unsent = tuple(
                slot.variants[-1]
                for slot in waiting
                if slot.nonce >= seen.next_nonce
                and slot.variants[-1].hash not in seen.known
                and slot not in stopped
            )
            finding = _finding(last(slots, "action"), seen, untraceable, was_mined)
            observations.append(
                Observation(receipt, finding, unsent, bool(waiting) and waiting[0].nonce > seen.pooled)
            )
        return observations

    async def _trace(self, slot: Slot, seen: Sighting, is_ours: IsOurs) -> Slot | None:
        """For a spent nonce with no receipt: the slot as a final block shows it, if the node can tell."""
        if time.monotonic() < self._search_after:
            return None
        try:
            spender = await find_spender(self._rpc, self._account, slot.nonce, seen.settled)
            is_own = spender and any(variant.hash == spender.hash for variant in slot.variants)
            if spender and is_own and await self._rpc.call("eth_getTransactionReceipt", spender.hash):
                return slot  # The receipt was only late, and the next look will have it.
        except RpcError:  # The node has dropped the state or the block.
            return None
        except RpcUnavailable:
            # It may serve no history. Asking at every look would delay the other payments.
            self._search_after = time.monotonic() + _SEARCH_PAUSE_S
            return None
        if spender is None:
            return slot
        if spender.hash is None or is_own:
            return None
        calls = ((each, Unsigned.from_raw(each.raw, self._account).call) for each in slot.variants)
        twin = next((variant for variant, call in calls if spender.makes(call)), None)
        if twin and not await is_ours(spender.hash):
            # Another wallet with this key has sped it up. That moves the funds, so it is followed as ours.
            return Slot(slot.nonce, (*slot.variants, twin.changed(hash=spender.hash)))
        return slot.settled()


def _as_seen(slot: Slot, seen: Sighting) -> Slot:
    """What an earlier look saw in a block may have left it since."""

    def updated(variant: Transaction) -> Transaction:
        if (landing := seen.landed.get(variant.hash)) is None:
            return variant.changed(block=None, fee=None, succeeded=None)
        return variant.changed(
            block=landing.block, fee=landing.fee_wei, succeeded=landing.succeeded, mined_at=landing.final_at
        )

    slot = Slot(slot.nonce, tuple(map(updated, slot.variants)))
    return slot.settled() if slot.mined and slot.mined.mined_at is not None else slot


def _updated(chain: EvmChain, receipt: Receipt, slots: list[Slot], seen: Sighting) -> Receipt:
    receipt = receipt.changed(transactions=tuple(variant for slot in slots for variant in slot.variants))
    if (action := last(slots, "action")) is None or action.mined is None or action.outcome != "confirmed":
        receipt = receipt.changed(received=None)
    elif not receipt.order.destination and (landing := seen.landed.get(action.mined.hash)):
        order = receipt.order
        if not receipt.plan.via and NATIVE in (order.token_in.address, order.token_out.address):
            receipt = receipt.changed(
                received=order.amount
            )  # The chain's coin, or its wrapping or unwrapping.
        else:
            receipt = receipt.changed(
                received=landing.paid_to(chain, order.token_out.address, order.recipient)
            )
    if waiting := hanging(slots):
        return concluded(
            receipt if to_cancel(receipt, slots) else receipt.changed(detail=_hold_up(waiting[0], seen))
        )
    newest = max((variant.block or 0 for variant in receipt.transactions), default=0)
    return concluded(receipt, f" ({newest - seen.settled} to go)" if newest > seen.settled >= 0 else "")


def _hold_up(slot: Slot, seen: Sighting) -> str:
    if slot.nonce > seen.next_nonce:
        hint = "; if that is lost, speeding this up fills its place" if slot.nonce > seen.pooled else ""
        return f"waiting behind the account's transaction with nonce {seen.next_nonce}{hint}"
    if slot.nonce < seen.next_nonce:
        return f"nonce {slot.nonce} is spent, and it is not yet certain by which transaction"
    return WAITING


def _finding(
    action: Slot | None, seen: Sighting, untraceable: set[int], was_mined: set[int | None]
) -> Finding:
    if action is None or action.final:
        return Finding.AWAITED
    if action.nonce in untraceable:
        return Finding.UNTRACEABLE
    held = {each.role for each in action.variants if each.hash in seen.known or each.hash in seen.landed}
    if "action" in held and action.outcome != "cancelled":
        return Finding.SEEN
    is_absent = not held and action.nonce >= seen.next_nonce and action.nonce not in was_mined
    return Finding.ABSENT if is_absent else Finding.AWAITED
