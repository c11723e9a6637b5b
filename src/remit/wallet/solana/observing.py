"""Reads what the cluster has done with pending payments. Nothing here can sign or send."""

from collections.abc import Sequence
from typing import Any

from remit.chains.rpc import Rpc, RpcCall, RpcError
from remit.chains.solana import SolanaChain
from remit.chains.solana.programs import WRAPPED_SOL
from remit.protocol import NATIVE
from remit.protocol.formats import printable
from remit.wallet.driver import Finding, Observation
from remit.wallet.receipts import Receipt, ReceiptStatus
from remit.wallet.solana.examine import failed_guard

HISTORY = {"searchTransactionHistory": True}

_STATUSES_PER_CALL = 256
_FEW = 4
"""So few are fetched whole along with their statuses, which saves a round trip."""


async def observe(rpc: Rpc, chain: SolanaChain, receipts: Sequence[Receipt]) -> list[Observation]:
    """Three round trips at most: the statuses, the records of those that are final, and proof of expiry."""
    hashes = [receipt.transactions[0].hash for receipt in receipts]
    asked, eager = _ask_statuses(hashes), hashes if len(hashes) <= _FEW else []
    final, *replies = await rpc.batch(
        ("getEpochInfo", [{"commitment": "finalized"}]),
        *asked,
        *(_ask_record(chain, name) for name in eager),
    )
    statuses = dict(zip(hashes, _values(replies[: len(asked)]), strict=True))
    records = dict(zip(eager, replies[len(asked) :], strict=True))
    # A block that is only processed may yet be skipped.
    landed = {
        n: s for n, s in statuses.items() if s and s["confirmationStatus"] in ("confirmed", "finalized")
    }
    sure = {name for name, s in landed.items() if s["confirmationStatus"] in (chain.commitment, "finalized")}
    if missing := [name for name in sure if not isinstance(records.get(name), dict)]:
        records |= zip(missing, await rpc.batch(*(_ask_record(chain, name) for name in missing)), strict=True)

    observed, overdue = {}, []
    for name, receipt in zip(hashes, receipts, strict=True):
        sent = receipt.transactions[0]
        if name in sure:
            observed[name] = Observation(_landed(receipt, landed[name], records[name]), Finding.SEEN)
        elif name in landed:
            seen = (sent.changed(block=landed[name]["slot"]),)
            detail = "in a block that is not yet finalised"
            observed[name] = Observation(receipt.changed(transactions=seen, detail=detail), Finding.SEEN)
        elif isinstance(final, RpcError):
            raise final
        elif final["blockHeight"] > (sent.last_valid_height or 0):
            overdue.append(receipt)
        else:
            unsent = () if receipt.given_up else (sent,)
            observed[name] = Observation(receipt.changed(detail=""), Finding.AWAITED, unsent)
    if overdue:
        observed |= await _expire(rpc, chain, overdue, final["absoluteSlot"])
    return [observed[name] for name in hashes]


async def _expire(
    rpc: Rpc, chain: SolanaChain, receipts: Sequence[Receipt], final_slot: int
) -> dict[str, Observation]:
    """These can land no more. Each ends once a node that would know has no record of it."""
    hashes = [receipt.transactions[0].hash for receipt in receipts]
    # Asked after the height, so that they cannot have landed in between.
    genesis, oldest_slot, *replies = await rpc.gather(
        ("getGenesisHash", []), ("getFirstAvailableBlock", []), *_ask_statuses(hashes)
    )
    lags = any(reply["context"]["slot"] < final_slot for reply in replies)
    observed = {}
    for name, receipt, status in zip(hashes, receipts, _values(replies), strict=True):
        if not str(genesis).startswith(chain.id.removeprefix("solana:")):
            why = "the node is on another cluster; correct its rpc"
            observed[name] = Observation(receipt.changed(detail=why), Finding.NO_ANSWER)
        elif status or lags:
            observed[name] = Observation(receipt, Finding.AWAITED)  # The next look tells.
        elif oldest_slot > receipt.plan.call["slot"]:
            why = "the node has dropped the blocks that could hold it; use one with longer history"
            observed[name] = Observation(receipt.changed(detail=why), Finding.UNTRACEABLE)
        else:
            ended = _ended(receipt, "expired", "it did not land in time, and nothing was paid", block=None)
            observed[name] = Observation(ended, Finding.AWAITED)
    return observed


def _ask_statuses(hashes: Sequence[str]) -> list[RpcCall]:
    parts = (hashes[at : at + _STATUSES_PER_CALL] for at in range(0, len(hashes), _STATUSES_PER_CALL))
    return [("getSignatureStatuses", [part, HISTORY]) for part in parts]


def _ask_record(chain: SolanaChain, name: str) -> RpcCall:
    options = {"encoding": "base64", "commitment": chain.commitment, "maxSupportedTransactionVersion": 0}
    return "getTransaction", [name, options]


def _values(replies: Sequence[Any]) -> list[Any]:
    for reply in replies:
        if isinstance(reply, RpcError):
            raise reply
    return [status for reply in replies for status in reply["value"]]


def _landed(receipt: Receipt, status: Any, record: Any) -> Receipt:
    """If the node has no record of what it cost, it counts at the most that it could."""
    meta, mined_at = (
        (record.get("meta"), record.get("blockTime")) if isinstance(record, dict) else (None, None)
    )
    fee = int(meta["fee"]) if meta else receipt.transactions[0].max_fee
    paid = {"block": int(status["slot"]), "fee": fee, "mined_at": mined_at and float(mined_at)}
    if failed_guard(status["err"], receipt.plan.call["guard"]):
        return _ended(receipt, "reverted", "less than the least would have arrived", **paid)
    if status["err"]:
        return _ended(
            receipt, "reverted", f"it failed on chain: {printable(str(status['err']), 200)}", **paid
        )
    if meta:
        receipt = receipt.changed(received=_received(receipt, meta), rent=_rent(receipt, meta))
    return _ended(receipt, "confirmed", "", **paid)


def _ended(receipt: Receipt, status: ReceiptStatus, detail: str, **fields: object) -> Receipt:
    sent = receipt.transactions[0].changed(status=status, **fields)
    return receipt.changed(status=status, detail=detail, transactions=(sent,))


def _rent(receipt: Receipt, meta: Any) -> int | None:
    """The SOL that left besides the fee and the amount. Where SOL also arrives, that cannot be told apart."""
    order = receipt.order
    if order.is_exchange and order.token_out.address in (NATIVE, str(WRAPPED_SOL)):
        return None
    moves_sol = order.token_in.address == NATIVE and (order.is_exchange or order.recipient != order.account)
    left: int = (
        meta["preBalances"][0] - meta["postBalances"][0] - meta["fee"] - (order.amount if moves_sol else 0)
    )
    return left if left >= 0 else None


def _received(receipt: Receipt, meta: Any) -> int | None:
    order = receipt.order
    if not order.is_exchange and (order.token_out.address == NATIVE or order.recipient == order.account):
        return order.amount if receipt.plan.decoded else None
    before, after = (
        [each for each in meta.get(name) or () if each.get("owner") == order.recipient]
        for name in ("preTokenBalances", "postTokenBalances")
    )
    if order.token_out.address != NATIVE:
        mint = order.token_out.address
        return _held(after, mint) - _held(before, mint) if after else None
    # As in simulation, SOL in the wallet's own token accounts is counted with the wallet's.
    own = {0, *(each["accountIndex"] for each in (*before, *after))}
    gained: int = meta["fee"] + sum(meta["postBalances"][n] - meta["preBalances"][n] for n in own)
    return gained + (order.amount if order.token_in.address == str(WRAPPED_SOL) else 0)


def _held(balances: list[Any], mint: str) -> int:
    return sum(int(each["uiTokenAmount"]["amount"]) for each in balances if each["mint"] == mint)
