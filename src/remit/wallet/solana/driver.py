"""A commit on Solana: one transaction, signed once, and sent again until it lands or cannot."""

import base64
import time
from collections.abc import Sequence
from typing import Any

from solders.message import to_bytes_versioned
from solders.pubkey import Pubkey
from solders.signature import Signature
from solders.transaction import VersionedTransaction

from remit.chains.rpc import RpcError, RpcUnavailable
from remit.chains.signer import Signer
from remit.chains.solana import SolanaChain
from remit.chains.solana.node import CONFIRMED, Node, ask_accounts, read_account
from remit.chains.solana.programs import WRAPPED_SOL
from remit.protocol import NATIVE, ConfigError, RemitError, Response, SolTxResponse
from remit.protocol.formats import printable
from remit.wallet.driver import Book
from remit.wallet.plans import Order, Plan
from remit.wallet.receipts import Receipt, Status, Transaction
from remit.wallet.refusals import RefusalCode, Refused
from remit.wallet.solana.examine import examine, failed_guard

_HISTORY = {"searchTransactionHistory": True}


class SolanaDriver:
    def __init__(self, chain: SolanaChain, signer: Signer) -> None:
        try:
            self._user = Pubkey.from_string(signer.address)
        except ValueError:
            raise ConfigError(f"{printable(signer.address, 60)} is not a Solana address") from None
        self._chain = chain
        self._signer = signer
        self._node = Node(chain)

    async def examine(self, order: Order, response: Response) -> Plan:
        if not isinstance(response, SolTxResponse):
            raise Refused(RefusalCode.NOT_BOUND, "the response is not a Solana transaction")
        return await examine(self._node, self._chain, order, response)

    async def advance(self, book: Book) -> None:
        if not book.receipt.transactions:
            await book.save(await self._sign(book.receipt, book.others))
            await self._send(book.receipt)
            await self._look_up(book)
        elif not await self._look_up(book) and not await self._expire(book):
            await self._send(book.receipt)
            await book.save(book.receipt.changed(detail=""))

    async def speed_up(self, book: Book) -> None:
        raise RemitError(
            "Solana cannot speed a transaction up: one with a higher fee could land as well. "
            "This one lands or expires within about two minutes",
            code="unsupported",
        )

    async def cancel(self, book: Book) -> None:
        raise RemitError(
            "Solana cannot cancel a transaction once sent. It lands or expires within about two minutes",
            code="unsupported",
        )

    async def average_output(self, order: Order, pool: str, window_s: int) -> int:
        why = "Remit reads no pool's average price on Solana; give the price floor a `price` of your own"
        raise Refused(RefusalCode.NO_PRICE_FLOOR, why)

    async def balances(self) -> dict[str, int]:
        assets = await self._node.assets(self._chain.native, *self._chain.tokens)
        held = await self._node.balances(self._user, assets)
        return {asset.token.symbol: units for asset, units in zip(assets, held, strict=True)}

    async def diagnose(self) -> list[str]:
        chain = self._chain
        named = {name: program.address for name, program in chain.programs.items()} | chain.trusted
        try:
            held = await self.balances()
            history, *accounts = await self._node.batch(
                ("getSignatureStatuses", [[str(Signature.default())], _HISTORY]),
                *(ask_accounts([Pubkey.from_string(address)]) for address in named.values()),
            )
        except (RpcError, RpcUnavailable) as error:
            return [f"{error.message}; check the rpc of {chain.name}"]
        except ConfigError as error:
            return [error.message]
        problems = [
            f"{name} is not a program on {chain.name}; correct its address or remove it"
            for name, reply in zip(named, accounts, strict=True)
            if isinstance(reply, RpcError) or not ((it := read_account(reply["value"][0])) and it.executable)
        ]
        if isinstance(history, RpcError):
            problems.append(f"the node of {chain.name} keeps no transaction history; use one that does")
        if not held[chain.native.symbol]:
            problems.append(f"{self._user} has no SOL on {chain.name} to pay fees with; send it some")
        return problems

    async def close(self) -> None:
        await self._node.close()

    async def _sign(self, receipt: Receipt, others: Sequence[Receipt]) -> Receipt:
        """Sign the very bytes that were simulated."""
        call = receipt.plan.call
        if any(_would_blind_guard(receipt, other) for other in others):
            why = f"another swap for {receipt.order.token_out.symbol} has not landed yet"
            raise RemitError(f"{why}; commit this one again once it has", code="account_busy")
        transaction = VersionedTransaction.from_bytes(base64.b64decode(call["transaction"]))
        alive, latest = await self._node.gather(
            ("isBlockhashValid", [str(transaction.message.recent_blockhash), CONFIRMED]),
            ("getLatestBlockhash", [CONFIRMED]),
        )
        if not alive["value"]:
            raise Refused(RefusalCode.QUOTE_EXPIRED, "the transaction's blockhash has expired")
        if time.time() >= receipt.sign_by:
            raise Refused(RefusalCode.DEADLINE_PASSED, "the time to sign it has passed")
        # The blockhash was there at the simulated slot, so it outlives none from that slot or later. The
        # answer may come from a node that lags, and a slot adds one block at most.
        lag_slots = max(call["slot"] - latest["context"]["slot"], 0)
        message = to_bytes_versioned(transaction.message)
        signed = await self._signer.sign(message)
        if len(signed) != 64 or not (signature := Signature.from_bytes(signed)).verify(self._user, message):
            raise ConfigError(f"the signer did not return a signature by {self._user}", code="bad_signer")
        transaction.signatures = [signature, *transaction.signatures[1:]]
        record = Transaction(
            role="action",
            hash=str(signature),
            raw=base64.b64encode(bytes(transaction)).decode(),
            max_fee=receipt.plan.network_fee,
            last_valid_height=latest["value"]["lastValidBlockHeight"] + lag_slots,
        )
        return receipt.changed(transactions=(record,))

    async def _send(self, receipt: Receipt) -> None:
        """Without preflight: its refusal would prove nothing about bytes that a node has seen."""
        options = {"encoding": "base64", "skipPreflight": True, "preflightCommitment": "confirmed"}
        await self._node.call("sendTransaction", receipt.transactions[0].raw, options)

    async def _look_up(self, book: Book) -> bool:
        """Whether the transaction is in a confirmed block. If that is sure enough, the commit ends."""
        receipt, commitment = book.receipt, self._chain.commitment
        sent = receipt.transactions[0]
        options = {"encoding": "base64", "commitment": commitment, "maxSupportedTransactionVersion": 0}
        statuses, record = await self._node.batch(
            ("getSignatureStatuses", [[sent.hash], _HISTORY]), ("getTransaction", [sent.hash, options])
        )
        if isinstance(statuses, RpcError):
            raise statuses
        status = statuses["value"][0]
        if status is None or status["confirmationStatus"] not in ("confirmed", "finalized"):
            return False  # A block that is only processed may yet be skipped.
        if status["confirmationStatus"] not in (commitment, "finalized"):
            seen = (sent.changed(block=status["slot"]),)
            await book.save(receipt.changed(transactions=seen, detail="in a block that is not yet finalised"))
            return True
        meta = record.get("meta") if isinstance(record, dict) else None
        paid = {"block": status["slot"], "fee": meta["fee"] if meta else sent.max_fee}
        if failed_guard(status["err"], receipt.plan.call["guard"]):
            await _end(book, "reverted", "less than the least would have arrived", **paid)
        elif status["err"]:
            await _end(book, "reverted", f"it failed on chain: {printable(str(status['err']), 200)}", **paid)
        else:
            await _end(book, "confirmed", "", received=_received(receipt, meta) if meta else None, **paid)
        return True

    async def _expire(self, book: Book) -> bool:
        """Whether it can land no more. The commit ends once a node that would know has no record of it."""
        receipt = book.receipt
        sent = receipt.transactions[0]
        final = await self._node.call("getEpochInfo", {"commitment": "finalized"})
        if final["blockHeight"] <= (sent.last_valid_height or 0):
            return False
        # Asked after the height, so that it cannot have landed in between.
        genesis, statuses, oldest_slot = await self._node.gather(
            ("getGenesisHash", []),
            ("getSignatureStatuses", [[sent.hash], _HISTORY]),
            ("getFirstAvailableBlock", []),
        )
        if not str(genesis).startswith(self._chain.id.removeprefix("solana:")):
            await book.save(receipt.changed(detail="the node is on another cluster; correct its rpc"))
        elif statuses["value"][0] or statuses["context"]["slot"] < final["absoluteSlot"]:
            pass  # The next look tells.
        elif oldest_slot > receipt.plan.call["slot"]:
            why = "the node has dropped the blocks that could hold it; use one with longer history"
            await book.save(receipt.changed(detail=why))
        else:
            await _end(book, "expired", "it did not land in time, and nothing was paid", block=None)
        return True


async def _end(
    book: Book, status: Status, detail: str, received: int | None = None, **fields: object
) -> None:
    sent = book.receipt.transactions[0].changed(status=status, **fields)
    await book.save(
        book.receipt.changed(status=status, detail=detail, transactions=(sent,), received=received)
    )


def _would_blind_guard(new: Receipt, old: Receipt) -> bool:
    """A guard counts from the balance at its check, so one swap's output could pass for another's."""
    bought, slot = new.order.token_out, new.plan.call["slot"]
    alike = new.order.kind == old.order.kind == "swap" and old.order.token_out == bought
    guarded = any(each.plan.call["guard"] is not None for each in (new, old))
    landed = any(each.block is not None and each.block <= slot for each in old.transactions)
    return alike and guarded and not landed and bought.address != NATIVE  # Wrapped SOL never accumulates.


def _received(receipt: Receipt, meta: Any) -> int | None:
    order = receipt.order
    if order.kind == "transfer" and (order.token_out.address == NATIVE or order.recipient == order.account):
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
