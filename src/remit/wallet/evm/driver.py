"""One account on one EVM chain, as the wallet sees it."""

from collections.abc import Sequence
from fractions import Fraction

from eth_abi.abi import decode

from remit.chains.evm import uniswap
from remit.chains.evm.abi import BALANCE_OF, DECIMALS, ZERO_ADDRESS, Call, unhex
from remit.chains.evm.config import EvmChain
from remit.chains.evm.simulation import code_size
from remit.chains.rpc import Rpc, RpcError
from remit.chains.signer import Signer
from remit.protocol import NATIVE, EthTxResponse, RemitError, Response
from remit.wallet.driver import Book
from remit.wallet.evm import pricing
from remit.wallet.evm.committer import Committer
from remit.wallet.evm.decoding import Decoder
from remit.wallet.evm.examiner import Examiner, require_chain
from remit.wallet.evm.steps import Task
from remit.wallet.evm.uniswap import UniswapV2, UniswapV3
from remit.wallet.plans import Allowance, Order, Plan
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

    async def examine(self, order: Order, response: Response) -> Plan:
        if not isinstance(response, EthTxResponse):
            raise Refused(RefusalCode.NOT_BOUND, f"the response is {response.type}, not eth_tx")
        tx, coin = response.tx, self._chain.native
        found = await self._examiner.examine(order, Call(order.account, tx.to, unhex(tx.data), tx.value))
        promise, effects = found.promise, found.effects

        # An allowance that stands now may be another commit's, and be gone by this one's turn.
        gas_limits = found.gas_limits(max(len(found.approvals), 1) if promise.spender else 0)
        price = pricing.viable_price(gas_limits, found.market, coin.units(self._chain.max_network_fee), coin)
        network_fee = pricing.most_fee(gas_limits, price, found.market)
        if (held := found.held[NATIVE]) < (needed := tx.value + network_fee):
            why = f"the wallet holds {coin.show(held)}, and with network fees needs {coin.show(needed)}"
            raise Refused(RefusalCode.INSUFFICIENT_FUNDS, why)

        warnings = effects.warnings
        if tx.gas_limit < found.gas_used:
            warnings += ("the response's gasLimit is too low to use; this wallet sets its own",)
        task = Task(to=tx.to, data=tx.data, value=str(tx.value), spender=promise.spender and tx.to.lower())
        return Plan(
            changes=effects.changes,
            least_out=effects.least_out,
            network_fee=network_fee,
            allowances=[
                Allowance(token=order.token_in, spender=tx.to, amount=n) for n in found.approvals if n
            ],
            via=promise.via,
            decoded=promise.decoded,
            warnings=warnings,
            call=task.model_dump(mode="json"),
        )

    async def advance(self, book: Book) -> None:
        await self._committer.advance(book)

    async def speed_up(self, book: Book) -> None:
        await self._committer.speed_up(book)

    async def cancel(self, book: Book) -> None:
        await self._committer.cancel(book)

    async def average_output(self, order: Order, pool: str, window_s: int) -> int:
        """From the oracle of a Uniswap V3 pool."""
        replies = await self._rpc.batch(
            uniswap.TOKEN_0.eth_call(pool),
            uniswap.TOKEN_1.eth_call(pool),
            uniswap.OBSERVE.eth_call(pool, [window_s, 0]),
        )
        if any(isinstance(reply, RpcError) or reply == "0x" for reply in replies):
            why = f"{pool} is not a Uniswap V3 pool that remembers its price for {window_s} s"
            raise Refused(RefusalCode.NO_PRICE_FLOOR, why)
        pair = ["0x" + reply[-40:] for reply in replies[:2]]
        sold, bought = (self._chain.pooled(token.address) for token in (order.token_in, order.token_out))
        if {sold, bought} != set(pair):
            why = f"the pool {pool} does not trade {order.token_in.symbol} for {order.token_out.symbol}"
            raise Refused(RefusalCode.NO_PRICE_FLOOR, why)
        (then, now), _ = decode(["int56[]", "uint160[]"], unhex(replies[2]))
        price = uniswap.price_at(Fraction(now - then, window_s))
        return int(order.amount * price if sold == pair[0] else order.amount / price)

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
        chain = self._chain
        contracts = {
            **{token.address: f"the token {token.symbol}" for token in chain.tokens},
            **{router.address: f"the router {name}" for name, router in chain.routers.items()},
            **{address: f"the trusted target {name}" for name, address in chain.trusted.items()},
        }
        try:
            run, _ = await self._examiner.simulate(
                [Call(ZERO_ADDRESS, ZERO_ADDRESS)], [*map(code_size, contracts)]
            )
            tag = "latest" if isinstance(chain.finality, int) else chain.finality
            block, *decimals = await self._rpc.batch(
                ("eth_getBlockByNumber", [tag, False]), *(DECIMALS.eth_call(t.address) for t in chain.tokens)
            )
        except RemitError as error:
            return [error.message]
        problems = [
            f"{name} has no code at {address}; mend its address"
            for address, name in contracts.items()
            if not run.before[code_size(address)]
        ]
        for token, reply in zip(chain.tokens, decimals, strict=True):
            if isinstance(reply, str) and reply != "0x" and (actual := int(reply, 16)) != token.decimals:
                problems.append(
                    f"{token.symbol} has {actual} decimals, not {token.decimals}; mend `decimals`"
                )
        for name, router in chain.routers.items():
            if router.kind not in self._decoders:
                problems.append(
                    f"no decoder reads {name}'s kind, {router.kind}; mend `kind`, or pass a decoder"
                )
        if not isinstance(block, dict):
            problems.append(f"the node has no {tag} block; set `finality` to a number of blocks")
        return problems

    async def close(self) -> None:
        await self._rpc.close()
