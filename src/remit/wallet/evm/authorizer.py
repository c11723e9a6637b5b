"""Signs EIP-3009 authorizations, and reads what the token has done with them."""

import secrets
import time
from collections.abc import Sequence
from json import dumps
from typing import Any, NamedTuple

from remit.chains.evm import authorizations as eip3009
from remit.chains.evm.abi import BALANCE_OF, returned
from remit.chains.evm.config import EvmChain
from remit.chains.evm.tracking import ask_block
from remit.chains.rpc import Rpc, RpcCall, RpcError
from remit.chains.signer import Signer, sign_typed_data
from remit.wallet.authorizer import Authorizer, as_seen, plan_of, require_funds, require_in_time, unused
from remit.wallet.charges import Charge
from remit.wallet.driver import Finding, IsOurs, Neighbours, Observation
from remit.wallet.evm.reader import require_chain
from remit.wallet.evm.slots import owed
from remit.wallet.plans import Order, Plan
from remit.wallet.receipts import Receipt, Transaction
from remit.wallet.refusals import RefusalCode, Refused

_REORG_BLOCKS = 2
"""The search for a log begins this far before the block at which the authorization was signed."""


class _Block(NamedTuple):
    number: int = -1
    time: int = 0
    hash: str = ""


class EvmAuthorizer(Authorizer):
    def __init__(self, chain: EvmChain, rpc: Rpc, signer: Signer) -> None:
        self._chain = chain
        self._rpc = rpc
        self._signer = signer

    async def examine(self, order: Order, charge: Charge) -> Plan:
        chain, token = self._chain, order.token_in
        if token.eip3009 is None:
            why = f"{token.symbol} has no `eip3009` setting on {chain.name}, so it cannot be paid this way"
            raise Refused(RefusalCode.WRONG_TOKEN, why)
        if charge.domain not in (None, token.eip3009):
            why = f"the payee names another EIP-712 domain for {token.symbol} than this wallet's settings"
            raise Refused(RefusalCode.WRONG_DOMAIN, why)
        chain_id, held, separator = await self._rpc.batch(
            ("eth_chainId", []),
            BALANCE_OF.eth_call(token.address, order.account),
            eip3009.DOMAIN_SEPARATOR.eth_call(token.address),
        )
        require_chain(chain, chain_id)
        if returned(separator) != [int.from_bytes(eip3009.domain_separator(chain.number, token))]:
            why = f"the `eip3009` setting of {token.symbol} is not its contract's domain on {chain.name}"
            raise Refused(RefusalCode.WRONG_DOMAIN, why)
        require_funds(order, returned(held)[0])
        return plan_of(order, charge.life_s)

    async def proceed(self, receipt: Receipt, neighbours: Neighbours) -> Receipt:
        order, token, number = receipt.order, receipt.order.token_in, self._chain.number
        latest, mined, held = await self._rpc.gather(
            ask_block("latest"),
            ("eth_getTransactionCount", [order.account, "latest"]),
            BALANCE_OF.eth_call(token.address, order.account),
        )
        require_funds(order, returned(held)[0] - owed(neighbours, token.address, int(mined, 16)))

        head, life_s, began = _block(latest), receipt.plan.life_s or 0, time.time()
        ends, nonce = max(int(began), head.time) + life_s, "0x" + secrets.token_hex(32)
        terms = eip3009.Authorization(order.account, order.recipient, order.amount, 0, ends, nonce)
        require_in_time(receipt.sign_by)
        signature = await sign_typed_data(self._signer, terms.typed_data(number, token))
        raw = dumps(terms.with_signature(signature, number, token).to_dict())
        require_in_time(receipt.sign_by, began + life_s)
        signed = Transaction(
            role="action", hash=nonce, authorization=nonce, raw=raw, max_fee=0, lapses_at=ends
        )
        plan = receipt.plan.changed(call={"block": head.number})
        return unused(receipt.changed(plan=plan, transactions=(signed,)), has_lapsed=False)

    async def observe(self, receipts: Sequence[Receipt], is_ours: IsOurs) -> list[Observation]:
        """Four round trips at most. States are read at the head, since nodes drop those of older blocks."""
        finality = self._chain.finality
        tags = ["latest", *([finality] if isinstance(finality, str) else [])]
        chain_id, *tips = await self._rpc.gather(("eth_chainId", []), *map(ask_block, tags))
        require_chain(self._chain, chain_id)
        head = max(map(_block, tips))
        settled = _block(tips[-1]).number if isinstance(finality, str) else head.number - finality + 1
        tip, *states = await self._rpc.gather(
            ask_block(hex(max(settled, 0))), *(_ask_state(each, head.number) for each in receipts)
        )
        final = _block(tip if settled >= 0 else None)
        # A spent authorization stays spent, so one that is unused at the head was unused in the final block.
        observed = {
            each.key: Observation(
                unused(each, has_lapsed=final.time >= (each.transactions[0].lapses_at or 0)), Finding.AWAITED
            )
            for each, state in zip(receipts, states, strict=True)
            if not returned(state)[0]
        }
        if spent := [each for each in receipts if each.key not in observed]:
            observed |= await self._trace(spent, head, final)
        return [observed[each.key] for each in receipts]

    async def _trace(self, spent: list[Receipt], head: _Block, final: _Block) -> dict[str, Observation]:
        """The state says only that these are spent. Their logs say where, and whether by use."""
        replies = await self._rpc.batch(
            *(self._ask_logs(each, head.number) for each in spent),
            *(_ask_state(each, max(final.number, 0)) for each in spent),
        )
        logs = [
            None if isinstance(reply, RpcError) else next((x for x in reply if not x.get("removed")), None)
            for reply in replies[: len(spent)]
        ]
        # A node can serve a log from a block that it has since abandoned.
        unsure = [log for log in logs if log and log["blockHash"] != final.hash]
        numbers = [*{log["blockNumber"] for log in unsure if int(log["blockNumber"], 16) <= final.number}]
        found = await self._rpc.gather(*map(ask_block, numbers)) if numbers else []
        blocks = {block.hash: block for block in (final, *map(_block, found))}
        return {
            each.key: _logged(each, log, blocks.get(log["blockHash"]))
            if log
            else _unlogged(each, state, head, final)
            for each, log, state in zip(spent, logs, replies[len(spent) :], strict=True)
        }

    def _ask_logs(self, receipt: Receipt, head: int) -> RpcCall:
        """Only over the blocks of its life, since nodes cap the range."""
        first, pace_s = receipt.plan.call["block"], self._chain.block_time_s
        last = min(head, first + int(2 * (receipt.plan.life_s or 0) / pace_s) + 10) if pace_s else head
        payer = f"0x{receipt.order.account[2:].lower():0>64}"
        wanted = {
            "address": receipt.order.token_in.address,
            "fromBlock": hex(max(min(first, last) - _REORG_BLOCKS, 0)),
            "toBlock": hex(last),
            "topics": [
                [eip3009.USED_TOPIC, eip3009.CANCELED_TOPIC],
                payer,
                receipt.transactions[0].authorization,
            ],
        }
        return "eth_getLogs", [wanted]


def _logged(receipt: Receipt, log: dict[str, Any], final_in: _Block | None) -> Observation:
    was_used = log["topics"][0] == eip3009.USED_TOPIC
    place = {"hash": log["transactionHash"], "block": int(log["blockNumber"], 16)}
    if final_in is None:
        receipt = as_seen(receipt, "in a block, and waiting for finality", **place)
    elif was_used:
        receipt = as_seen(receipt, "", "confirmed", mined_at=final_in.time, fee=0, **place)
        receipt = receipt.changed(received=receipt.order.amount)
    else:
        receipt = as_seen(
            receipt, "the authorization was cancelled from outside this wallet", "cancelled", **place
        )
    return Observation(receipt, Finding.SEEN if was_used else Finding.AWAITED)


def _unlogged(receipt: Receipt, final_state: object, head: _Block, final: _Block) -> Observation:
    """Only the payer's key can cancel, and the wallet never does. So without a log, spent counts as paid."""
    (signed,) = receipt.transactions
    if isinstance(final_state, RpcError):
        is_final = final.time >= (signed.lapses_at or 0)
    else:
        is_final = returned(final_state) == [1]
    if is_final:
        why = "the node shows the authorization spent, and not by which transaction"
        return Observation(as_seen(receipt, why, "confirmed", hash=signed.hash), Finding.SEEN)
    seen = as_seen(
        receipt, "in a block, and waiting for finality", hash=signed.hash, block=signed.block or head.number
    )
    return Observation(seen, Finding.SEEN)


def _block(reply: Any) -> _Block:
    return _Block(int(reply["number"], 16), int(reply["timestamp"], 16), reply["hash"]) if reply else _Block()


def _ask_state(receipt: Receipt, block: int) -> RpcCall:
    order, nonce = receipt.order, receipt.transactions[0].authorization or ""
    return eip3009.ask_state(order.token_in.address, order.account, nonce, block)
