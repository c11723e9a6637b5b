"""Carries a commit from its first signature to a final status. Bytes are saved before they are sent."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace

from remit.chains.evm.abi import APPROVE, Call
from remit.chains.evm.config import EvmChain
from remit.chains.evm.fees import Market
from remit.chains.evm.tracking import Sighting, look, was_replaced
from remit.chains.evm.transactions import Unsigned
from remit.chains.rpc import Rpc, RpcError, RpcUnavailable
from remit.chains.signer import Signer
from remit.protocol import NATIVE, RemitError
from remit.wallet.driver import Book
from remit.wallet.evm import pricing
from remit.wallet.evm.examiner import Examiner
from remit.wallet.evm.steps import (
    Step,
    Task,
    ending,
    is_behind,
    last,
    leaves_allowance,
    owed,
    steps_of,
    with_plan,
    with_task,
)
from remit.wallet.receipts import Receipt, Transaction
from remit.wallet.refusals import RefusalCode, Refused

MAX_SPEED_UPS = 8

_WAITING = "waiting for a block"
# "nonce too low" is also what a node says of a transaction that it has mined.
_NO_NEWS = re.compile(r"(?i)already ?(known|imported)|^known transaction|nonce too low")


class Committer:
    def __init__(self, chain: EvmChain, rpc: Rpc, signer: Signer, examiner: Examiner) -> None:
        self._chain = chain
        self._rpc = rpc
        self._signer = signer
        self._examiner = examiner

    async def advance(self, book: Book) -> None:
        receipt, steps, seen = book.receipt, steps_of(book.receipt), None
        if steps:
            open_hashes = [v.hash for step in steps if not step.final for v in step.variants]
            seen = await look(self._rpc, self._chain, self._signer.address, open_hashes)
            receipt, steps = await self._take_in(receipt, steps, seen)
        if hanging := [step for step in steps if step.outcome == "pending"]:
            assert seen
            receipt = receipt.changed(detail=_what_holds_up(hanging[0], seen))
        else:
            receipt = await self._proceed(receipt, steps, book.others, seen.head if seen else 0)
        await book.save(receipt)
        await self._broadcast(book, seen)

    async def speed_up(self, book: Book) -> None:
        if not (hanging := [step for step in steps_of(book.receipt) if step.outcome == "pending"]):
            raise RemitError(
                "no transaction of this commit is waiting for a block", code="nothing_to_speed_up"
            )
        if any(len(step.variants) > MAX_SPEED_UPS for step in hanging):
            raise RemitError(f"a step is sped up at most {MAX_SPEED_UPS} times", code="nothing_to_speed_up")
        await self._outbid(book, book.receipt, hanging, cancel=False)

    async def cancel(self, book: Book) -> None:
        receipt, steps = book.receipt, steps_of(book.receipt)
        if (action := last(steps, "action")) is None:
            receipt = with_task(
                receipt, given_up=Task.of(receipt).given_up or ("cancelled", "it was cancelled")
            )
        elif action.outcome not in ("pending", "cancelled"):
            raise RemitError(f"the {receipt.order.kind}'s nonce is spent already", code="cannot_cancel")
        hanging = [
            s for s in steps if s.outcome == "pending" and s.variants[-1].role in ("approve", "action")
        ]
        if hanging:
            await self._outbid(book, receipt, hanging, cancel=True)
        else:
            await book.save(receipt)
            await self.advance(book)

    async def _take_in(
        self, receipt: Receipt, steps: list[Step], seen: Sighting
    ) -> tuple[Receipt, list[Step]]:
        """Write down what the chain shows. What an earlier look saw in a block may have left it since."""
        updated, order = [], receipt.order
        for step in steps:
            if not step.final:
                step = step.as_seen(seen)
                hashes = [variant.hash for variant in step.variants]
                vanished = step.mined is None and step.nonce < seen.next_nonce
                if vanished and await was_replaced(
                    self._rpc, order.account, step.nonce, hashes, seen.settled
                ):
                    step = step.settled()
                if step.role == "action":
                    receipt = receipt.changed(received=self._received(receipt, step, seen))
            updated.append(step)
        return receipt.changed(transactions=tuple(v for step in updated for v in step.variants)), updated

    def _received(self, receipt: Receipt, action: Step, seen: Sighting) -> int | None:
        order = receipt.order
        if action.mined is None or action.outcome != "confirmed":
            return None
        if not receipt.plan.via and NATIVE in (order.token_in.address, order.token_out.address):
            return order.amount  # A payment of the chain's coin, or its wrapping or unwrapping.
        return seen.landed[action.mined.hash].paid_to(self._chain, order.token_out.address, order.recipient)

    async def _proceed(
        self, receipt: Receipt, steps: list[Step], others: Sequence[Receipt], head: int
    ) -> Receipt:
        """With nothing in flight: sign the next step, or wind up."""
        if ending(receipt, steps) is None:
            try:
                return await self._sign_next(receipt, steps, others, head)
            except Refused as refusal:
                if not steps and not Task.of(receipt).queued:
                    raise
                if refusal.code == RefusalCode.NETWORK_FEE_TOO_HIGH:
                    return receipt.changed(detail=f"waiting for cheaper gas: {refusal.message}")
                why = f"the {receipt.order.kind} was not signed: {refusal.message}"
                return await self._wind_up(with_task(receipt, given_up=("expired", why)), steps, others)
        return await self._wind_up(receipt, steps, others)

    async def _wind_up(self, receipt: Receipt, steps: list[Step], others: Sequence[Receipt]) -> Receipt:
        end = ending(receipt, steps)
        assert end
        status, detail = end
        if leaves_allowance(steps):
            if last(steps, "revoke") is None:
                return await self._sign_revocation(receipt, steps, others)
            detail += f"; the allowance of {receipt.plan.via} could not be revoked, and still stands"
        if all(step.final for step in steps):
            return receipt.changed(status=status, detail=detail)
        return receipt.changed(detail=f"in a block, and waiting for finality{': ' if detail else ''}{detail}")

    async def _sign_next(
        self, receipt: Receipt, steps: list[Step], others: Sequence[Receipt], head: int
    ) -> Receipt:
        """Check the call afresh, then sign its approvals, or the action itself if it needs none."""
        order, call = receipt.order, Task.of(receipt).call(receipt.order.account)
        _require_in_time(receipt)
        if not steps and any(is_behind(receipt, other) for other in others):
            detail = f"waiting for an earlier swap of {order.token_in.symbol} through {receipt.plan.via}"
            return with_task(receipt, queued=True).changed(detail=detail)

        approved_in = max(head, *(step.mined.block or 0 for step in steps if step.mined)) if steps else None
        found = await self._examiner.examine(order, call, approved_in=approved_in)
        gas_limits = found.gas_limits(len(found.approvals))
        for_revoking = steps[-1].variants[0].max_fee if steps else 0
        price = pricing.viable_price(
            gas_limits, found.market, _fee_left(receipt, steps) - for_revoking, self._chain.native
        )
        mined_count, nonce = await self._nonces([receipt, *others])
        for token, units in order.spending(pricing.most_fee(gas_limits, price, found.market)).items():
            if (free := found.held[token] - owed(others, token, mined_count)) < units:
                show = self._chain.token(token).show
                why = f"it needs {show(units)}, and the wallet has {show(max(free, 0))} to spare"
                raise Refused(RefusalCode.INSUFFICIENT_FUNDS, why)

        _require_in_time(receipt)
        if not found.approvals:
            unsigned = Unsigned(self._chain.number, nonce, call, found.action_gas, price)
            return await self._sign(receipt, "action", unsigned, found.market)
        for n, grant in enumerate(found.approvals):
            unsigned = Unsigned(self._chain.number, nonce + n, grant, found.approval_gas, price)
            receipt = await self._sign(receipt, "approve", unsigned, found.market)
        return with_plan(receipt, allowances=found.allowances)

    async def _sign_revocation(
        self, receipt: Receipt, steps: list[Step], others: Sequence[Receipt]
    ) -> Receipt:
        granted = last(steps, "approve")
        assert granted
        gas = Unsigned.from_raw(granted.variants[0].raw, receipt.order.account).gas
        order, spender = receipt.order, Task.of(receipt).spender
        call = Call(order.account, order.token_in.address, APPROVE.encode(spender, 0))
        market = await self._market(call)
        price = pricing.best_price([gas], market, _fee_left(receipt, steps))
        _, nonce = await self._nonces([receipt, *others])
        unsigned = Unsigned(self._chain.number, nonce, call, gas, price)
        return await self._sign(receipt, "revoke", unsigned, market)

    async def _outbid(self, book: Book, receipt: Receipt, hanging: list[Step], *, cancel: bool) -> None:
        """Sign a variant of each step that hangs. The owner asked, so only the chain's own cap binds."""
        account, before = receipt.order.account, _most_fee(steps_of(receipt))
        for step in hanging:
            old = Unsigned.from_raw(step.variants[-1].raw, account)
            call = Call(account, account) if cancel else old.call
            market = await self._market(call)
            gas = pricing.gas_limit(pricing.PLAIN_GAS, market) if cancel else old.gas
            variant = replace(old, call=call, gas=gas, price=pricing.outbid(old.price, market))
            receipt = await self._sign(
                receipt, "cancel" if cancel else step.variants[-1].role, variant, market
            )
        coin, after = self._chain.native, _most_fee(steps_of(receipt))
        if after > max(before, cap := coin.units(self._chain.max_network_fee)):
            why = f"that could cost {coin.show(after)}, above max_network_fee, {coin.show(cap)}"
            raise Refused(RefusalCode.NETWORK_FEE_TOO_HIGH, why)
        await book.save(with_plan(receipt, network_fee=receipt.plan.network_fee + after - before))
        await self._broadcast(book, None)

    async def _sign(self, receipt: Receipt, role: str, unsigned: Unsigned, market: Market) -> Receipt:
        name, raw = await unsigned.sign(self._signer)
        max_fee = pricing.most_fee([unsigned.gas], unsigned.price, market)
        signed = Transaction(role=role, hash=name, raw=raw, max_fee=max_fee, nonce=unsigned.nonce)
        return receipt.changed(transactions=(*receipt.transactions, signed), detail=_WAITING)

    async def _broadcast(self, book: Book, seen: Sighting | None) -> None:
        """Send what is stored and the node lacks. A refusal ends nothing: another node may hold the bytes."""
        due = [step.variants[-1] for step in steps_of(book.receipt) if step.outcome == "pending"]
        if seen:
            due = [t for t in due if t.hash not in seen.known and (t.nonce or 0) >= seen.next_nonce]
        for transaction in due:
            try:
                await self._rpc.call("eth_sendRawTransaction", transaction.raw)
            except (RpcError, RpcUnavailable) as error:
                if not _NO_NEWS.search(error.message):
                    await book.save(book.receipt.changed(detail=f"it will be sent again: {error.message}"))
                    return

    async def _nonces(self, receipts: Sequence[Receipt]) -> tuple[int, int]:
        """How many of the account's transactions are mined, and the first nonce that nothing claims."""
        counts = await self._rpc.gather(
            *(("eth_getTransactionCount", [self._signer.address, tag]) for tag in ("latest", "pending"))
        )
        mined, pooled = (int(count, 16) for count in counts)
        return mined, max(mined, pooled, *(step.nonce + 1 for r in receipts for step in steps_of(r)))

    async def _market(self, call: Call) -> Market:
        return Market.read(self._chain, await self._rpc.batch(*Market.requests(self._chain, call)))


def _most_fee(steps: Sequence[Step]) -> int:
    return sum(step.most_fee for step in steps)


def _fee_left(receipt: Receipt, steps: Sequence[Step]) -> int:
    return receipt.plan.network_fee - _most_fee(steps)


def _require_in_time(receipt: Receipt) -> None:
    if time.time() >= receipt.sign_by:
        raise Refused(RefusalCode.DEADLINE_PASSED, "the time to sign it has passed")


def _what_holds_up(step: Step, seen: Sighting) -> str:
    if step.nonce > seen.next_nonce:
        return f"waiting behind the account's transaction with nonce {seen.next_nonce}"
    if step.nonce < seen.next_nonce:
        return f"nonce {step.nonce} is spent, and it is not yet certain by which transaction"
    return _WAITING
