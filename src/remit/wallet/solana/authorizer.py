"""An authorization on Solana: a transfer that lacks only the signature of someone else, who pays its fee.

That signature becomes the transaction's id, so the wallet looks for its own in the token account's history.
"""

import base64
import json
import secrets
import time
from collections.abc import Sequence
from typing import Any

from solders.compute_budget import set_compute_unit_limit, set_compute_unit_price
from solders.hash import Hash
from solders.instruction import Instruction
from solders.message import MessageV0, to_bytes_versioned
from solders.pubkey import Pubkey
from solders.transaction import VersionedTransaction

from remit.chains.signer import Signer
from remit.chains.solana import SolanaChain, messages
from remit.chains.solana.node import CONFIRMED, Node, ask_accounts, check_genesis, read_account
from remit.chains.solana.programs import MAX_AMOUNT, MEMO
from remit.protocol import NATIVE
from remit.protocol.formats import check_address
from remit.wallet.authorizer import Authorizer, as_seen, plan_of, require_funds, require_in_time, unused
from remit.wallet.charges import Charge
from remit.wallet.driver import Finding, IsOurs, Neighbours, Observation
from remit.wallet.plans import Order, Plan
from remit.wallet.receipts import Receipt, Transaction
from remit.wallet.refusals import RefusalCode, Refused

_LIFE_S = 90
"""A blockhash lasts 150 blocks, which is rarely longer than this."""
_COMPUTE_UNITS = 20_000
_MAX_MEMO_BYTES = 256
_PAGE, _MAX_PAGES = 1000, 4
_MAX_FETCHED = 100

_Entry = dict[str, Any]


class SolanaAuthorizer(Authorizer):
    def __init__(self, chain: SolanaChain, node: Node, signer: Signer) -> None:
        self._chain = chain
        self._node = node
        self._signer = signer

    async def examine(self, order: Order, charge: Charge) -> Plan:
        if order.token_in.address == NATIVE or order.amount > MAX_AMOUNT:
            raise Refused(RefusalCode.WRONG_TOKEN, "only a token can be paid by authorization, and not SOL")
        try:
            fee_payer = check_address(charge.fee_payer or "", self._chain.id)
        except ValueError:
            raise Refused(RefusalCode.UNDECODABLE, "the payee names no fee payer") from None
        if fee_payer == order.account:
            raise Refused(RefusalCode.FORBIDDEN_CALL, "the payee names this wallet as the fee payer")
        if len((charge.memo or "").encode()) > _MAX_MEMO_BYTES:
            raise Refused(RefusalCode.TOO_LARGE, f"the payee's memo is over {_MAX_MEMO_BYTES} bytes")
        (asset,) = await self._node.assets(order.token_in)
        payer, payee = map(Pubkey.from_string, (order.account, order.recipient))
        (reply,) = await self._node.gather(ask_accounts(map(asset.home, (payer, payee))))
        ours, theirs = map(read_account, reply["value"])
        require_funds(order, asset.balance(payer, ours))
        if theirs is None:
            raise Refused(RefusalCode.WRONG_RECIPIENT, f"{payee} has no account for {order.token_in.symbol}")
        plan = plan_of(order, _LIFE_S, feePayer=fee_payer, memo=charge.memo)
        return plan.changed(least_out=asset.less_fee(order.amount))

    async def proceed(self, receipt: Receipt, neighbours: Neighbours) -> Receipt:
        order, call = receipt.order, receipt.plan.call
        payer, payee = map(Pubkey.from_string, (order.account, order.recipient))
        (asset,) = await self._node.assets(order.token_in)
        home, latest = await self._node.gather(
            ask_accounts([asset.home(payer)]), ("getLatestBlockhash", [CONFIRMED])
        )
        held = asset.balance(payer, read_account(home["value"][0]))
        require_funds(order, held - neighbours.authorized[order.token_in.address])

        instructions = [
            # A payee may fix the memo, so the limit varies too. Two equal messages would be one payment.
            set_compute_unit_limit(_COMPUTE_UNITS + secrets.randbelow(1000)),
            set_compute_unit_price(1),
            asset.transfer(payer, payee, order.amount),
            Instruction(MEMO, (call["memo"] or secrets.token_hex(16)).encode(), []),
        ]
        blockhash, lapses_at = Hash.from_string(latest["value"]["blockhash"]), time.time() + _LIFE_S
        message = MessageV0.try_compile(Pubkey.from_string(call["feePayer"]), instructions, [], blockhash)
        require_in_time(receipt.sign_by)
        payload = to_bytes_versioned(message)
        signature = messages.checked_signature(await self._signer.sign(payload), payload, payer)
        require_in_time(receipt.sign_by, lapses_at)
        signed = Transaction(
            role="action",
            hash=str(signature),
            authorization=str(signature),
            raw=json.dumps({"transaction": messages.encode_transaction(message, {payer: signature})}),
            max_fee=0,
            lapses_at=lapses_at,
            last_valid_height=int(latest["value"]["lastValidBlockHeight"]),
        )
        # `from` is the first slot that has not been searched for it.
        plan = receipt.plan.changed(
            call={"source": str(asset.home(payer)), "from": latest["context"]["slot"]}
        )
        return unused(receipt.changed(plan=plan, transactions=(signed,)), has_lapsed=False)

    async def observe(self, receipts: Sequence[Receipt], is_ours: IsOurs) -> list[Observation]:
        """Three round trips, and up to three more for an account with thousands of newer transactions."""
        genesis, final, oldest_slot = await self._node.gather(
            ("getGenesisHash", []),
            ("getEpochInfo", [{"commitment": "finalized"}]),
            ("getFirstAvailableBlock", []),
        )
        check_genesis(self._chain, genesis)
        starts: dict[str, int] = {}
        for call in (each.plan.call for each in receipts):
            starts[call["source"]] = min(call["from"], starts.get(call["source"], call["from"]))
        histories, reached = await self._histories(starts, final["absoluteSlot"])
        searched = {
            each.key: [e for e in histories[each.plan.call["source"]] if e["slot"] >= each.plan.call["from"]]
            for each in receipts
        }
        signers = await self._signatures_in([entry for entries in searched.values() for entry in entries])

        observations = []
        for receipt in receipts:
            (signed,), call, entries = receipt.transactions, receipt.plan.call, searched[receipt.key]
            unread = [entry["slot"] for entry in entries if entry["signature"] not in signers]
            if hit := next(
                (e for e in entries if signed.authorization in signers.get(e["signature"], ())), None
            ):
                observations.append(Observation(self._landed(receipt, hit), Finding.SEEN))
            elif max(oldest_slot, reached[call["source"]]) > call["from"]:
                why = "the node does not show the history that could hold it; use one with longer history"
                observations.append(Observation(as_seen(receipt, why), Finding.UNTRACEABLE))
            else:
                is_over = final["blockHeight"] > (signed.last_valid_height or 0)
                if entries and (start := min([final["absoluteSlot"], *unread])) > call["from"]:
                    receipt = receipt.changed(plan=receipt.plan.changed(call=call | {"from": start}))
                observations.append(
                    Observation(unused(receipt, has_lapsed=is_over and not unread), Finding.AWAITED)
                )
        return observations

    async def _histories(
        self, starts: dict[str, int], final_slot: int
    ) -> tuple[dict[str, list[_Entry]], dict[str, int]]:
        """Each account's successful transactions back to its slot, and from where that list is complete."""
        options = {"limit": _PAGE, "minContextSlot": final_slot, **CONFIRMED}
        histories: dict[str, list[_Entry]] = {source: [] for source in starts}
        reached, left = dict(starts), dict.fromkeys(starts, options)
        for _ in range(_MAX_PAGES):
            pages = await self._node.gather(*(("getSignaturesForAddress", [*each]) for each in left.items()))
            for source, page in zip([*left], pages, strict=True):
                histories[source] += (entry for entry in page if not entry["err"])
                if len(page) < _PAGE or page[-1]["slot"] < starts[source]:
                    reached[source] = starts[source]
                    del left[source]
                else:
                    reached[source], left[source] = (
                        page[-1]["slot"] + 1,
                        options | {"before": page[-1]["signature"]},
                    )
            if not left:
                break
        return histories, reached

    async def _signatures_in(self, entries: list[_Entry]) -> dict[str, list[str]]:
        """By id, the signatures of the oldest of these transactions. The next look goes on from there."""
        ids = [*dict.fromkeys(entry["signature"] for entry in sorted(entries, key=lambda e: e["slot"]))][
            :_MAX_FETCHED
        ]
        options = {"encoding": "base64", "maxSupportedTransactionVersion": 0, **CONFIRMED}
        found = await self._node.batch(*(("getTransaction", [name, options]) for name in ids)) if ids else []
        return {
            name: [
                *map(str, VersionedTransaction.from_bytes(base64.b64decode(it["transaction"][0])).signatures)
            ]
            for name, it in zip(ids, found, strict=True)
            if isinstance(it, dict)
        }

    def _landed(self, receipt: Receipt, entry: _Entry) -> Receipt:
        place = {"hash": entry["signature"], "block": int(entry["slot"])}
        if entry["confirmationStatus"] not in (self._chain.commitment, "finalized"):
            return as_seen(receipt, "in a block that is not yet finalised", **place)
        mined_at = entry.get("blockTime") and float(entry["blockTime"])
        return as_seen(receipt, "", "confirmed", fee=0, mined_at=mined_at, **place).changed(
            received=receipt.plan.least_out
        )
