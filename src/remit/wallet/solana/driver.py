"""A payment on Solana: one transaction, signed once, and sent again until it lands or cannot."""

import base64
import time
from collections.abc import Mapping, Sequence

from solders.message import to_bytes_versioned
from solders.pubkey import Pubkey
from solders.signature import Signature
from solders.transaction import VersionedTransaction

from remit.chains.config import Token
from remit.chains.rpc import RpcError, RpcUnavailable
from remit.chains.signer import Signer
from remit.chains.solana import SolanaChain
from remit.chains.solana.messages import checked_signature
from remit.chains.solana.node import CONFIRMED, ask_accounts, read_account
from remit.protocol import NATIVE, ConfigError, RemitError, Response, SolTxResponse
from remit.wallet.authorizer import Authorizer, require_funds, require_in_time
from remit.wallet.driver import SLOW_SIGNER_S, IsOurs, Neighbours, Observation
from remit.wallet.plans import Order, Plan
from remit.wallet.receipts import Receipt, Transaction
from remit.wallet.refusals import RefusalCode, Refused
from remit.wallet.solana.authorizer import SolanaAuthorizer
from remit.wallet.solana.examine import examine
from remit.wallet.solana.observing import HISTORY, observe
from remit.wallet.solana.reader import SolanaReader
from remit.wallet.solana.recipients import check_recipient


class SolanaDriver:
    confirms_at_once = True
    simulates_to_sign = False

    def __init__(self, chain: SolanaChain, signer: Signer, *, reader: SolanaReader | None = None) -> None:
        self._reader = reader or SolanaReader(chain, signer.address)
        self._user = self._reader.user
        self._chain = chain
        self._signer = signer
        self._node = self._reader.node
        self.authorizer: Authorizer = SolanaAuthorizer(chain, self._node, signer)

    def check_recipient(self, address: str) -> None:
        check_recipient(self._chain, address)

    async def has_been_used(self, address: str, token: Token) -> bool:
        return bool((await self._node.call("getBalance", address, CONFIRMED))["value"])

    async def examine(self, order: Order, response: Response) -> Plan:
        if not isinstance(response, SolTxResponse):
            raise Refused(RefusalCode.NOT_BOUND, "the response is not a Solana transaction")
        return await examine(self._node, self._chain, order, response)

    async def most_costs(self, order: Order) -> tuple[int, int]:
        opens_accounts = order.is_exchange or order.token_in.address != NATIVE
        return self._chain.max_fee_lamports, self._chain.max_rent_lamports * opens_accounts

    def lane(self, order: Order, plan: Plan) -> str | None:
        """Swaps for the same token take turns, for their guards' sake. Wrapped SOL never accumulates."""
        return order.token_out.address if order.is_exchange and order.token_out.address != NATIVE else None

    async def observe(self, receipts: Sequence[Receipt], is_ours: IsOurs) -> list[Observation]:
        return await observe(self._node, self._chain, receipts)

    def is_due(self, receipt: Receipt) -> bool:
        return not receipt.transactions

    async def proceed(self, receipt: Receipt, neighbours: Neighbours) -> Receipt:
        """Sign the very bytes that were simulated. That is the only step."""
        call = receipt.plan.call
        if any(_would_blind_guard(receipt, other) for other in neighbours.in_lane):
            why = f"another swap for {receipt.order.token_out.symbol} has not landed yet"
            raise RemitError(f"{why}; commit this one again once it has", code="account_busy")
        if authorized := neighbours.authorized[(token := receipt.order.token_in).address]:
            require_funds(receipt.order, (await self.balances())[token.symbol] - authorized)
        transaction = VersionedTransaction.from_bytes(base64.b64decode(call["transaction"]))
        last_valid_height = await self._last_valid_height(transaction, receipt)
        message, began = to_bytes_versioned(transaction.message), time.time()
        signature = checked_signature(await self._signer.sign(message), message, self._user)
        if time.time() - began > SLOW_SIGNER_S:
            await self._last_valid_height(transaction, receipt)
        transaction.signatures = [signature, *transaction.signatures[1:]]
        record = Transaction(
            role="action",
            hash=str(signature),
            raw=base64.b64encode(bytes(transaction)).decode(),
            max_fee=receipt.plan.network_fee,
            last_valid_height=last_valid_height,
        )
        return receipt.changed(transactions=(record,))

    async def speed_up(self, receipt: Receipt, neighbours: Neighbours) -> Receipt:
        raise RemitError(
            "Solana cannot speed a transaction up: one with a higher fee could land as well. "
            "This one lands or expires within about two minutes",
            code="unsupported",
        )

    def check_cancel(self, receipt: Receipt) -> None:
        raise RemitError(
            "Solana cannot cancel a transaction once sent. It lands or expires within about two minutes",
            code="unsupported",
        )

    async def send(self, transactions: Sequence[Transaction]) -> Mapping[str, str]:
        """Without preflight: its refusal would prove nothing about bytes that a node has seen."""
        options = {"encoding": "base64", "skipPreflight": True, "preflightCommitment": "confirmed"}
        replies = await self._node.broadcast(
            *(("sendTransaction", [each.raw, options]) for each in transactions)
        )
        pairs = zip(transactions, replies, strict=True)
        return {each.hash: reply.message for each, reply in pairs if isinstance(reply, RemitError)}

    async def average_output(self, order: Order, pool: str, window_s: int) -> int:
        why = "Remit reads no pool's average price on Solana; give the price floor a `price` of your own"
        raise Refused(RefusalCode.NO_PRICE_FLOOR, why)

    async def balances(self) -> dict[str, int]:
        return await self._reader.balances()

    async def diagnose(self) -> list[str]:
        chain = self._chain
        named = {name: program.address for name, program in chain.programs.items()} | chain.trusted
        try:
            held = await self.balances()
            history, *accounts = await self._node.batch(
                ("getSignatureStatuses", [[str(Signature.default())], HISTORY]),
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

    async def _last_valid_height(self, transaction: VersionedTransaction, receipt: Receipt) -> int:
        """The last block that could hold the transaction. Raises Refused if it is too late to send it."""
        alive, latest = await self._node.gather(
            ("isBlockhashValid", [str(transaction.message.recent_blockhash), CONFIRMED]),
            ("getLatestBlockhash", [CONFIRMED]),
        )
        if not alive["value"]:
            raise Refused(RefusalCode.QUOTE_EXPIRED, "the transaction's blockhash has expired")
        require_in_time(receipt.sign_by)
        # The blockhash was there at the simulated slot, so it outlives none from that slot or later. The
        # answer may come from a node that lags, and a slot adds one block at most.
        lag_slots = max(receipt.plan.call["slot"] - latest["context"]["slot"], 0)
        return int(latest["value"]["lastValidBlockHeight"] + lag_slots)


def _would_blind_guard(new: Receipt, old: Receipt) -> bool:
    """A guard counts from the balance at its check, so one swap's output could pass for another's."""
    guarded = any(each.plan.call["guard"] is not None for each in (new, old))
    return guarded and not any(
        t.block is not None and t.block <= new.plan.call["slot"] for t in old.transactions
    )
