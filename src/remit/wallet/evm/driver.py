"""One account on one EVM chain, as the wallet sees it."""

from collections.abc import Sequence

from remit.chains.evm.abi import BALANCE_OF
from remit.chains.evm.config import EvmChain
from remit.chains.rpc import Rpc, RpcError
from remit.chains.signer import Signer
from remit.protocol import Response
from remit.wallet.driver import Book
from remit.wallet.evm.committer import Committer
from remit.wallet.evm.decoding import Decoder
from remit.wallet.evm.diagnosis import diagnose
from remit.wallet.evm.examiner import Examiner, require_chain
from remit.wallet.evm.oracle import average_output
from remit.wallet.evm.recipients import check_recipient
from remit.wallet.evm.uniswap import UniswapV2, UniswapV3
from remit.wallet.plans import Order, Plan
from remit.wallet.refusals import RefusalCode, Refused


class EvmDriver:
    """The wallet's Driver for EVM chains. A decoder of your own replaces a built-in one of its kind."""

    def __init__(self, chain: EvmChain, signer: Signer, decoders: Sequence[Decoder] = ()) -> None:
        self._chain = chain
        self._address = signer.address
        self._rpc = Rpc(chain.rpc)
        every: list[Decoder] = [UniswapV2(), UniswapV3(), *decoders]
        self._decoders = {decoder.kind: decoder for decoder in every}
        self._examiner = Examiner(chain, self._rpc, self._decoders)
        self._committer = Committer(chain, self._rpc, signer, self._examiner)

    def check_recipient(self, address: str) -> None:
        check_recipient(self._chain, address)

    async def examine(self, order: Order, response: Response) -> Plan:
        return await self._examiner.plan(order, response)

    async def advance(self, book: Book) -> None:
        await self._committer.advance(book)

    async def speed_up(self, book: Book) -> None:
        await self._committer.speed_up(book)

    async def cancel(self, book: Book) -> None:
        await self._committer.cancel(book)

    async def average_output(self, order: Order, pool: str, window_s: int) -> int:
        return await average_output(self._chain, self._rpc, order, pool, window_s)

    async def balances(self) -> dict[str, int]:
        chain = self._chain
        chain_id, coin, *tokens = await self._rpc.batch(
            ("eth_chainId", []),
            ("eth_getBalance", [self._address, "latest"]),
            *(BALANCE_OF.eth_call(token.address, self._address) for token in chain.tokens),
        )
        require_chain(chain, chain_id)
        held = {}
        for token, reply in zip((chain.native, *chain.tokens), (coin, *tokens), strict=True):
            if isinstance(reply, RpcError):
                raise reply
            if reply == "0x":
                raise Refused(
                    RefusalCode.NO_CODE, f"{token.symbol} has no code at {token.address} on {chain.name}"
                )
            held[token.symbol] = int(reply[:66], 16)
        return held

    async def diagnose(self) -> list[str]:
        return await diagnose(self._chain, self._rpc, self._decoders)

    async def close(self) -> None:
        await self._rpc.close()
