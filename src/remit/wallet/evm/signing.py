"""Signs a payment's next step: its approvals, its action, a cancellation or a revocation. Nothing is sent."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from remit.chains.evm.abi import Call, unhex
from remit.chains.evm.across import Deposit
from remit.chains.evm.config import EvmChain
from remit.chains.evm.fees import Market
from remit.chains.evm.tracking import Nonces, is_lost
from remit.chains.evm.transactions import Price, Unsigned
from remit.chains.rpc import Rpc
from remit.chains.signer import Signer
from remit.protocol import RemitError
from remit.wallet.driver import SLOW_SIGNER_S, Neighbours
from remit.wallet.evm import pricing
from remit.wallet.evm.examiner import Examiner, Findings
from remit.wallet.evm.slots import (
    WAITING,
    Slot,
    Task,
    concluded,
    ending,
    hanging,
    is_behind,
    is_due,
    last,
    owed,
    revocation_of,
    slots_of,
    to_cancel,
    with_plan,
    with_task,
)
from remit.wallet.receipts import Receipt, Transaction
from remit.wallet.refusals import RefusalCode, Refused

MAX_SPEED_UPS = 8
_MAX_GAPS = 16


class Signing:
    def __init__(self, chain: EvmChain, rpc: Rpc, signer: Signer, examiner: Examiner) -> None:
        self._chain = chain
        self._rpc = rpc
        self._signer = signer
        self._examiner = examiner

    async def proceed(self, receipt: Receipt, others: Neighbours) -> Receipt:
        slots = slots_of(receipt)
        if hanging(slots):
            return await self._outbid(receipt, to_cancel(receipt, slots))
        if ending(receipt, slots):
            return await self._revoke(receipt, slots, others, receipt.plan.network_fee)
        try:
            return await self._sign_next(receipt, slots, others)
        except Refused as refusal:
            if not slots and not Task.of(receipt).queued:
                raise
            if refusal.code == RefusalCode.NETWORK_FEE_TOO_HIGH:
                return receipt.changed(detail=f"waiting for cheaper gas: {refusal.message}")
            why = f"the {receipt.order.kind} was not signed: {refusal.message}"
            return concluded(receipt.changed(given_up=("expired", why), detail=why))

    async def speed_up(self, receipt: Receipt, others: Neighbours) -> Receipt:
        slots = slots_of(receipt)
        if any(len(slot.variants) > MAX_SPEED_UPS for slot in hanging(slots)):
            raise RemitError(f"a step is sped up at most {MAX_SPEED_UPS} times", code="nothing_to_speed_up")
        if waiting := hanging(slots):
            _require_fillable(receipt, waiting)
            pooled = int(await self._rpc.call("eth_getTransactionCount", self._signer.address, "pending"), 16)
            ours = {each.nonce for each in others.unmined}
            # A reorganisation may have undone another payment's block since that was last looked at.
            end = min(n for n in (waiting[0].nonce, others.first_mined) if n is not None)
            if gaps := [n for n in range(pooled, end)[:_MAX_GAPS] if n not in ours]:
                return await self._fill(receipt, gaps)
            return await self._outbid(receipt, waiting)
        if ending(receipt, slots) and is_due(receipt):
            revoked = await self._revoke(receipt, slots, others, self._chain.most_costs)
            return with_plan(revoked, network_fee=max(receipt.plan.network_fee, _most_fee(slots_of(revoked))))
        why = "its funds have left, and " if receipt.deposit else ""
        why += "no transaction of this payment is waiting for a block"
        raise RemitError(why, code="nothing_to_speed_up")

    async def _sign_next(self, receipt: Receipt, slots: list[Slot], others: Neighbours) -> Receipt:
        """Check the call, then sign its approvals, or the action itself if it needs none."""
        order, call = receipt.order, Task.of(receipt).call(receipt.order.account)
        _require_in_time(receipt)
        if not slots and any(is_behind(receipt, other) for other in others.in_lane):
            detail = (
                f"waiting for an earlier {order.kind} of {order.token_in.symbol} through {receipt.plan.via}"
            )
            return with_task(receipt, queued=True).changed(detail=detail)

        found, price, nonce, approved_in = await self._prepare(receipt, call, slots, others)
        _require_in_time(receipt)
        began = time.time()
        if found.approvals and found.revocation:
            for n, approval in enumerate(found.approvals):
                unsigned = Unsigned(self._chain.number, nonce + n, approval, found.approval_gas, price)
                receipt = await self._sign(receipt, "approve", unsigned, found.market)
            receipt = with_task(receipt, revocation=(found.revocation.to, "0x" + found.revocation.data.hex()))
            receipt = with_plan(receipt, allowances=found.allowances)
        else:
            unsigned = Unsigned(self._chain.number, nonce, call, found.action_gas, price)
            receipt = await self._sign(receipt, "action", unsigned, found.market)
        if time.time() - began > SLOW_SIGNER_S:
            _require_in_time(receipt)
            head = int(await self._rpc.call("eth_blockNumber"), 16)
            await self._examiner.examine(order, call, approved_in=approved_in and max(approved_in, head))
        _require_in_time(receipt)
        return receipt

    async def _prepare(
        self, receipt: Receipt, call: Call, slots: list[Slot], others: Neighbours
    ) -> tuple[Findings, Price, int, int | None]:
        """A simulation to sign on, a price, a nonce, and the block that holds the approvals, if any."""
        found = self._examiner.planned(receipt.intent_id, call) if others.is_as_examined else None
        if found and (nonce := _sure_nonce(found.nonces, others)) is not None:
            with suppress(Refused):  # It may count a transaction twice, so it never has the last word.
                return found, self._price(receipt, slots, others, found, found.nonces.mined), nonce, None
        head, nonces = await self._head()
        nonce = await self._free_nonce(nonces, others)  # First, since it may take long.
        approved_in = max(head, *(slot.mined.block or 0 for slot in slots if slot.mined)) if slots else None
        found = await self._examiner.examine(receipt.order, call, approved_in=approved_in)
        return found, self._price(receipt, slots, others, found, nonces.mined), nonce, approved_in

    def _price(
        self, receipt: Receipt, slots: list[Slot], others: Neighbours, found: Findings, mined_count: int
    ) -> Price:
        """Raises Refused unless the payment's ceiling allows it, and the account can spare all it needs."""
        gas_limits = found.gas_limits(len(found.approvals))
        for_revoking = slots[-1].variants[0].max_fee if slots else 0
        left = receipt.plan.network_fee - _most_fee(slots) - for_revoking
        price = pricing.viable_price(gas_limits, found.market, left, self._chain.native)
        for token, units in receipt.order.spending(pricing.most_fee(gas_limits, price, found.market)).items():
            if (free := found.held[token] - owed(others, token, mined_count)) < units:
                show = self._chain.token(token).show
                why = f"it needs {show(units)}, and the wallet has {show(max(free, 0))} to spare"
                raise Refused(RefusalCode.INSUFFICIENT_FUNDS, why)
        return price

    async def _revoke(
        self, receipt: Receipt, slots: list[Slot], others: Neighbours, limit_wei: int
    ) -> Receipt:
        """A revocation that is priced too low would block the account, so then none is signed."""
        granted = last(slots, "approve")
        assert granted
        gas, call = (
            Unsigned.from_raw(granted.variants[0].raw, receipt.order.account).gas,
            revocation_of(receipt),
        )
        market = await self._market(call)
        try:
            price = pricing.viable_price([gas], market, limit_wei - _most_fee(slots), self._chain.native)
        except Refused as refusal:
            if limit_wei > receipt.plan.network_fee:
                raise
            return receipt.changed(
                detail=f"nothing will be paid, but the allowance of {receipt.plan.via} still stands. "
                "Revoking it waits for cheaper gas, unless you speed it up with "
                f"`remit status KEY --speed-up`: {refusal.message}"
            )
        nonce = await self._free_nonce((await self._head())[1], others)
        return await self._sign(
            receipt, "revoke", Unsigned(self._chain.number, nonce, call, gas, price), market
        )

    async def _outbid(self, receipt: Receipt, slots: Sequence[Slot]) -> Receipt:
        """Sign a dearer variant for each slot. If the payment is given up, that is an empty transaction."""
        account, stopped, rise = receipt.order.account, to_cancel(receipt, slots), 0
        variants = []
        for slot in slots:
            old, role = Unsigned.from_raw(slot.variants[-1].raw, account), slot.variants[-1].role
            call = Call(account, account) if slot in stopped else old.call
            market = await self._market(call)
            gas = pricing.gas_limit(pricing.PLAIN_GAS, market) if slot in stopped else old.gas
            variant = replace(old, call=call, gas=gas, price=pricing.outbid(old.price, market))
            variants.append(("cancel" if slot in stopped else role, variant, market))
            rise += max(pricing.most_fee([gas], variant.price, market) - slot.most_fee, 0)
        receipt = self._with_room(receipt, rise)
        for role, variant, market in variants:
            receipt = await self._sign(receipt, role, variant, market)
        return receipt

    async def _fill(self, receipt: Receipt, nonces: Sequence[int]) -> Receipt:
        """Put empty transactions on earlier nonces that the node has nothing for. No fee gets past those."""
        market = await self._market(empty := Call(receipt.order.account, receipt.order.account))
        gas = pricing.gas_limit(pricing.PLAIN_GAS, market)
        price = pricing.viable_price([gas], market, self._chain.most_costs, self._chain.native)
        receipt = self._with_room(receipt, pricing.most_fee([gas] * len(nonces), price, market))
        for nonce in nonces:
            receipt = await self._sign(
                receipt, "cancel", Unsigned(self._chain.number, nonce, empty, gas, price), market
            )
        return receipt

    def _with_room(self, receipt: Receipt, rise: int) -> Receipt:
        """Raise the payment's fee ceiling by what the owner asked for, but never above the chain's cap."""
        coin, cap, ceiling = self._chain.native, self._chain.most_costs, receipt.plan.network_fee
        if rise and (most := _most_fee(slots_of(receipt)) + rise) > cap:
            why = f"that could cost {coin.show(most)}, above max_network_fee, {coin.show(cap)}"
            raise Refused(RefusalCode.NETWORK_FEE_TOO_HIGH, why)
        return with_plan(receipt, network_fee=max(ceiling, min(ceiling + rise, cap)))

    async def _sign(self, receipt: Receipt, role: str, unsigned: Unsigned, market: Market) -> Receipt:
        name, raw = await unsigned.sign(self._signer)
        max_fee = pricing.most_fee([unsigned.gas], unsigned.price, market)
        signed = Transaction(role=role, hash=name, raw=raw, max_fee=max_fee, nonce=unsigned.nonce)
        return receipt.changed(transactions=(*receipt.transactions, signed), detail=WAITING)

    async def _head(self) -> tuple[int, Nonces]:
        head, *counts = await self._rpc.gather(
            ("eth_blockNumber", []), *Nonces.requests(self._signer.address)
        )
        return int(head, 16), Nonces.read(*counts)

    async def _free_nonce(self, nonces: Nonces, others: Neighbours) -> int:
        """The first nonce that neither the node nor the wallet knows to be taken.

        A node may lag, so a nonce that the wallet has seen in a final block is used again only if the chain
        has clearly lost that block, as a test chain does when it is reset.
        """
        if (nonce := _sure_nonce(nonces, others)) is not None:
            return nonce
        final = others.last_final
        assert final
        if await is_lost(self._rpc, self._signer.address, final.nonce, final.mined_at):
            return max(nonces.free, others.next_nonce)
        return final.nonce + 1

    async def _market(self, call: Call) -> Market:
        return Market.read(self._chain, await self._rpc.batch(*Market.requests(self._chain, call)))


def _sure_nonce(nonces: Nonces, others: Neighbours) -> int | None:
    """None if the node offers a nonce that the wallet has seen in a final block."""
    nonce = max(nonces.free, others.next_nonce)
    return None if others.last_final and nonce <= others.last_final.nonce else nonce


def _most_fee(slots: Sequence[Slot]) -> int:
    return sum(slot.most_fee for slot in slots)


def _require_fillable(receipt: Receipt, waiting: Sequence[Slot]) -> None:
    """A late swap reverts, but a bridge takes a late deposit, which can then only be refunded."""
    is_unmined = not receipt.given_up and any(slot.variants[-1].role == "action" for slot in waiting)
    deposit = receipt.order.destination and Deposit.decode(unhex(Task.of(receipt).data))
    if is_unmined and deposit and deposit.fill_deadline <= time.time():
        why = "the deposit's deadline has passed, so nobody could fill it; cancel it, and then retry"
        raise RemitError(why, code="nothing_to_speed_up")


def _require_in_time(receipt: Receipt) -> None:
    if time.time() >= receipt.sign_by:
        raise Refused(RefusalCode.DEADLINE_PASSED, "the time to sign it has passed")
