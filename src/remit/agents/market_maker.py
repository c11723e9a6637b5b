"""A Solana agent that swaps from its own stock: one transfer each way, in a transaction that both sign."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from solders.message import to_bytes_versioned
from solders.pubkey import Pubkey
from solders.signature import Signature

from remit.chains.config import Token
from remit.chains.signer import Signer
from remit.chains.solana import SolanaChain
from remit.chains.solana.accounts import Asset
from remit.chains.solana.messages import compile_message
from remit.chains.solana.node import Node
from remit.chains.solana.programs import MAX_AMOUNT
from remit.protocol import (
    ConfigError,
    Intent,
    ProtocolError,
    Quote,
    RemitError,
    SolSignature,
    SolTxResponse,
    SwapIntent,
    parse_amount,
)
from remit.sdk import Agent, Job

PriceList = Mapping[str, Decimal | str | int]
Prices = PriceList | Callable[[], PriceList | Awaitable[PriceList]]
"""What one whole token is worth in any common unit, by symbol, or a function that gives the current list."""

_COMPUTE_UNITS = 150_000
_KEPT_LAMPORTS = 10_000_000
"""Never sold, so that the maker's account can exist and can open token accounts."""


def market_maker_agent(
    chain: SolanaChain,
    signer: Signer,
    prices: Prices,
    *,
    name: str | None = None,
    agent_fee: Decimal | str = "0",
    dev_fee: Decimal | str = "0",
    spread: Decimal | str = "0.3",
    **agent_options: Any,
) -> Agent:
    """Make an agent that swaps from the signer's own stock.

    Quotes `spread` percent below `prices`. A client can hold a signed swap for about a minute before
    sending it, so the spread should cover how far prices move in that time.
    """
    if (kept := _exact(spread, "spread") / 100) >= 1:
        raise ConfigError("spread should be a percentage below 100")
    if not callable(prices):
        for symbol in prices:
            _price(prices, chain.token(symbol))
    agent = Agent(
        name=name or f"{chain.name}-maker", capabilities=["SWAP"], chains=[chain.id], **agent_options
    )
    maker = _Maker(chain, Node(chain), signer, Pubkey.from_string(signer.address), prices)
    agent.on("close", maker.node.close)
    agent.on("execute", maker.execute)

    @agent.on("intent-quote")
    async def quote(intent: Intent) -> Quote | None:
        if not isinstance(intent, SwapIntent) or intent.data.dex or intent.user.address == signer.address:
            return None
        _, gives, worth, stock = await maker.appraise(intent)
        sent = int(worth * (1 - kept))
        if sent > stock or not (amount_out := gives.less_fee(sent)):
            return None
        return Quote(intent_id=intent.id, agent_fee=agent_fee, dev_fee=dev_fee, amount_out=amount_out)

    return agent


@dataclass(frozen=True)
class _Maker:
    chain: SolanaChain
    node: Node
    signer: Signer
    key: Pubkey
    prices: Prices

    async def appraise(self, intent: SwapIntent) -> tuple[Asset, Asset, Fraction, int]:
        """Price a swap: the asset taken, the asset given, the amount to give, and the amount in stock."""
        swap = intent.data
        tokens = self.chain.token(swap.input_token), self.chain.token(swap.output_token)
        listed = self.prices() if callable(self.prices) else self.prices
        prices = await listed if inspect.isawaitable(listed) else listed
        rate = _price(prices, tokens[0]) / _price(prices, tokens[1])
        takes, gives = await self.node.assets(*tokens)
        if takes.transfer_hook or gives.transfer_hook or swap.amount > MAX_AMOUNT:
            raise RemitError("this market maker cannot move that token or amount")
        [stock] = await self.node.balances(self.key, [gives])
        return takes, gives, takes.less_fee(swap.amount) * rate, stock - _KEPT_LAMPORTS * gives.native

    async def execute(self, job: Job) -> SolTxResponse:
        """Build and sign the swap. The maker compiles the message, and the client pays the fee and rent."""
        intent = job.intent
        assert isinstance(intent, SwapIntent)
        takes, gives, worth, stock = await self.appraise(intent)
        sent = gives.plus_fee(job.quote.amount_out or 0)
        if sent > worth or sent > stock:
            raise RemitError("the price or the stock has moved since the quote", code="quote_expired")
        user = Pubkey.from_string(intent.user.address)
        steps = [
            *takes.open(self.key, payer=self.key),
            *gives.open(user, payer=user),
            takes.transfer(user, self.key, intent.data.amount),
            gives.transfer(self.key, user, sent),
        ]
        instructions, fee = await self.node.budget(steps, units=_COMPUTE_UNITS, signatures=2)
        message = to_bytes_versioned(compile_message(user, instructions, [], await self.node.blockhash()))
        signature = Signature.from_bytes(await self.signer.sign(message))
        signed = SolSignature(pubkey=self.signer.address, signature=str(signature))
        return job.sol_tx(instructions, message=message, signatures=[signed], estimated_fee=fee)


def _price(prices: PriceList, token: Token) -> Fraction:
    """The price of one base unit of a token."""
    for symbol, price in prices.items():
        if symbol.casefold() == token.symbol.casefold():
            if not (whole := _exact(price, f"the price of {token.symbol}")):
                raise ConfigError(f"the price of {token.symbol} should be above zero")
            return whole * Fraction(1, 10**token.decimals)
    raise RemitError(f"this market maker has no price for {token.symbol}")


def _exact(number: Decimal | str | int, what: str) -> Fraction:
    try:
        return Fraction(parse_amount(number, 40), 10**40)
    except ProtocolError as error:
        raise ConfigError(f"{what}: {error.problem}") from None
