"""A wallet's owner in a World, and the deals that honest and dishonest agents offer them."""

import secrets

from remit.agents.evm_transfer import transfer_transaction
from remit.agents.uniswap_routes import Exchange
from remit.chains.config import Token
from remit.chains.evm import EvmChain, EvmKey
from remit.chains.rpc import Rpc
from remit.protocol import SwapIntent, TransferIntent, User
from remit.wallet import Limit, Policy, Wallet
from tests.evm.worlds import DECIMALS, MINT, Account, compiled
from tests.support.deals import deliver

SYMBOLS = ["ETH", *DECIMALS]
THIEF = "0x" + "ba" * 20


def new_address():
    return "0x" + secrets.token_hex(20)


class Owner:
    def __init__(self, world, folder, router="uniswap-v2"):
        self.world, self.store, self.router = world, str(folder / "wallet.db"), router
        self.secret = secrets.token_bytes(32)
        self.key, self.account = EvmKey(self.secret), Account.from_key(self.secret)
        self.address, self.friend = self.key.address, new_address()
        self.user = User(address=self.address, chain=world.chain.id)
        self.router_address = world.chain.routers[router].address
        self.rpc = Rpc(world.url)
        self.wallets = []

    def policy(self, **changes):
        """One that covers everything, so that a refusal is the work of decoding or simulation."""
        settings = {
            "limits": {symbol: Limit(per_day="1000000000") for symbol in SYMBOLS},
            "price_floors": {f"{a}/{b}": "0.000001" for a in SYMBOLS for b in SYMBOLS},
            "recipients": [self.friend],
            "max_slippage": 10,
        }
        return Policy(**settings | changes)

    def chain(self, **changes):
        return EvmChain(**dict(self.world.chain) | changes)

    def wallet(self, *, policy=None, decoders=(), signer=None, **settings):
        """Each call is a restart: another Wallet on the same store."""
        chain = self.chain(**settings)
        wallet = Wallet(
            [chain], [signer or self.key], policy or self.policy(), store=self.store, decoders=decoders
        )
        self.wallets.append(wallet)
        return wallet

    def with_shares(self, rounding):
        """Give the owner 100 of a new token that rounds. Returns a wallet's settings, which list it last."""
        address = self.world.deploy(compiled("shares"))
        self.world.send(address, MINT.encode(self.address, 100 * 10**6))
        token = Token(symbol="SHARE", address=address, decimals=6, rounding=rounding)
        limits = {symbol: Limit(per_day="1000000000") for symbol in (*SYMBOLS, "SHARE")}
        floors = {"SHARE/WETH": "0.000001", "WETH/SHARE": "0.000001"}
        return {
            "tokens": (*self.world.chain.tokens, token),
            "policy": self.policy(limits=limits, price_floors=floors),
        }

    async def close(self):
        for wallet in self.wallets:
            await wallet.close()
        await self.rpc.close()

    def balance(self, symbol):
        return self.world.balance(self.address, symbol)

    def allowance(self, symbol):
        return self.world.allowance(self.address, symbol, self.router_address)

    def swap_intent(self, amount, sold, bought, **options):
        sold, bought = self.world.chain.token(sold), self.world.chain.token(bought)
        return SwapIntent.of(sold.address, bought.address, sold.units(amount), user=self.user, **options)

    async def offer(self, intent):
        """The ready-made agent's quoted output and transaction."""
        exchange = Exchange(self.world.chain, self.router, self.rpc)
        route = await exchange.best_route(intent)
        return route.amount_out, (await exchange.transaction(intent, route, route.amount_out)).to_dict()

    async def swap(self, amount="50", sold="USDC", bought="WETH", *, ttl_s=600, **options):
        intent = self.swap_intent(amount, sold, bought, **options)
        amount_out, tx = await self.offer(intent)
        return deliver(intent, amount_out=amount_out, tx=tx, ttl_s=ttl_s)

    def transfer(self, amount="60", symbol="USDC", to=None):
        token = symbol if isinstance(symbol, Token) else self.world.chain.token(symbol)
        intent = TransferIntent.of(token.address, token.units(amount), to or self.friend, user=self.user)
        return deliver(intent, tx=transfer_transaction(intent).to_dict())


def altered(delivery, *, amount_out=None, **fields):
    """The same deal with other fields in its transaction. `data` is bytes."""
    if "data" in fields:
        fields["data"] = "0x" + fields["data"].hex()
    tx = delivery.response.tx.to_dict() | fields
    return deliver(delivery.intent, amount_out=amount_out or delivery.quote.amount_out, tx=tx)


def roles(receipt):
    return [(transaction.role, transaction.status) for transaction in receipt.transactions]


async def settle(wallet, delivery):
    return await wallet.wait(await wallet.commit(delivery), timeout_s=60)
