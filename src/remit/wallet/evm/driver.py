"""One account on one EVM chain, as the wallet sees it."""

import re
from collections.abc import Mapping, Sequence

from remit.chains.config import Chain, Token
from remit.chains.evm.abi import BALANCE_OF
from remit.chains.evm.config import EvmChain
from remit.chains.signer import Signer
from remit.protocol import NATIVE, RemitError, Response
from remit.wallet.authorizer import Authorizer
from remit.wallet.driver import IsOurs, Neighbours, Observation
from remit.wallet.evm import slots
from remit.wallet.evm.authorizer import EvmAuthorizer
from remit.wallet.evm.decoding import Decoder
from remit.wallet.evm.diagnosis import diagnose
from remit.wallet.evm.examiner import Examiner
from remit.wallet.evm.fills import Fills
from remit.wallet.evm.observing import Observer
from remit.wallet.evm.oracle import average_output
from remit.wallet.evm.reader import EvmReader
from remit.wallet.evm.recipients import check_recipient
from remit.wallet.evm.signing import Signing
from remit.wallet.plans import Order, Plan
from remit.wallet.receipts import Receipt, Transaction

# "nonce too low" is also what a node says of a transaction that it has mined.
_NO_NEWS = re.compile(r"(?i)already ?(known|imported)|^known transaction|nonce too low")


class EvmDriver:
    """The wallet's Driver for EVM chains. A decoder of your own replaces a built-in one of its kind.

    `chains` are all the wallet's, among which bridges have their destinations.
    """

    confirms_at_once = False
    simulates_to_sign = True

    def __init__(
        self,
        chain: EvmChain,
        signer: Signer,
        decoders: Sequence[Decoder] = (),
        chains: Sequence[Chain] = (),
        *,
        reader: EvmReader | None = None,
    ) -> None:
        self._chain = chain
        self._reader = reader or EvmReader(chain, signer.address)
        self._rpc = self._reader.rpc
        self._decoders = {decoder.kind: decoder for decoder in decoders}
        self._observer = Observer(chain, self._rpc, signer.address)
        self._examiner = Examiner(chain, self._rpc, self._decoders, chains)
        self._fills = Fills(chain, self._rpc, chains)
        self._signing = Signing(chain, self._rpc, signer, self._examiner)
        self.authorizer: Authorizer = EvmAuthorizer(chain, self._rpc, signer)

    def check_recipient(self, address: str) -> None:
        check_recipient(self._chain, address)

    async def has_been_used(self, address: str, token: Token) -> bool:
        methods = ("eth_getTransactionCount", "eth_getBalance", "eth_getCode")
        holding = [] if token.address == NATIVE else [BALANCE_OF.eth_call(token.address, address)]
        replies = await self._rpc.batch(*((method, [address, "latest"]) for method in methods), *holding)
        return any(isinstance(reply, str) and reply.removeprefix("0x").strip("0") for reply in replies)

    async def examine(self, order: Order, response: Response) -> Plan:
        plan = await self._examiner.plan(order, response)
        if order.destination:
            await self._fills.check_destination(order, plan)
        return plan

    async def most_costs(self, order: Order) -> tuple[int, int]:
        return await self._examiner.most_fee(order), 0

    def lane(self, order: Order, plan: Plan) -> str | None:
        return slots.lane_of(order, plan)

    async def observe(self, receipts: Sequence[Receipt], is_ours: IsOurs) -> list[Observation]:
        return await self._fills.follow(await self._observer.observe(receipts, is_ours))

    def is_due(self, receipt: Receipt) -> bool:
        return slots.is_due(receipt) or not receipt.transactions

    async def proceed(self, receipt: Receipt, neighbours: Neighbours) -> Receipt:
        if not slots.is_due(receipt):
            return slots.concluded(receipt)  # It was given up before anything was signed.
        return await self._signing.proceed(receipt, neighbours)

    async def speed_up(self, receipt: Receipt, neighbours: Neighbours) -> Receipt:
        return await self._signing.speed_up(receipt, neighbours)

    def check_cancel(self, receipt: Receipt) -> None:
        action = slots.last(slots.slots_of(receipt), "action")
        if action and action.outcome == "confirmed" and receipt.order.destination:
            raise RemitError("the funds have left, and a deposit cannot be called back", code="cannot_cancel")
        if action and action.outcome not in ("pending", "cancelled"):
            raise RemitError(f"the {receipt.order.kind}'s nonce is spent already", code="cannot_cancel")

    async def send(self, transactions: Sequence[Transaction]) -> Mapping[str, str]:
        ordered = sorted(transactions, key=lambda each: each.nonce or 0)
        replies = await self._rpc.broadcast(*(("eth_sendRawTransaction", [each.raw]) for each in ordered))
        return {
            each.hash: reply.message
            for each, reply in zip(ordered, replies, strict=True)
            if isinstance(reply, RemitError) and not _NO_NEWS.search(reply.message)
        }

    async def average_output(self, order: Order, pool: str, window_s: int) -> int:
        return await average_output(self._chain, self._rpc, order, pool, window_s)

    async def balances(self) -> dict[str, int]:
        return await self._reader.balances()

    async def diagnose(self) -> list[str]:
        return await diagnose(self._chain, self._rpc, self._decoders)

    async def close(self) -> None:
        await self._fills.close()
        await self._rpc.close()
