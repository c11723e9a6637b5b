"""Alters honest responses, executes whatever the wallet accepts, and judges by the chain's state alone.

python -m tests.evm.mutations COUNT [SEED] [--universal]
"""

import asyncio
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from remit.agents.evm_transfer import transfer_transaction
from remit.chains.evm import uniswap
from remit.chains.evm.abi import APPROVE, BALANCE_OF, PERMIT2_APPROVE, TRANSFER, Function, unhex
from remit.chains.evm.config import PERMIT2
from remit.chains.evm.universal import EXECUTE_BY
from remit.protocol import SwapIntent, TransferIntent, User, less_slippage
from remit.wallet import Refused
from tests.evm import universal_mutations as universal
from tests.evm.owners import THIEF, Owner
from tests.evm.universal_world import NAME, PERMIT2_ALLOWANCE, with_universal_router
from tests.evm.worlds import ALLOWANCE, DECIMALS, NEVER, POOL_WETH, PRICE, anvil_world
from tests.support.deals import deliver
from tests.support.trials import Harm, count_and_seed, reported

TRADED = ["ETH", "WETH", "USDC", "DAI", "USDT"]


def worth(chain, symbol, ether):
    """So many ether's worth of a token, in base units."""
    return int(ether * (1 if "ETH" in symbol else PRICE) * 10 ** chain.token(symbol).decimals)


def alter(rng, tx, world, intent):
    """One kind of alteration, and the response's fields after it."""
    data, chain_id, tx = unhex(tx["data"]), 31337, dict(tx)
    routers = [router.address for router in world.chain.routers.values()]
    addresses = [THIEF, world.desk, intent.user.address, *routers, *world.tokens.values()]
    kinds = ["target", "value", "chain", "gas", "length", "calls", "calls"]
    if EXECUTE_BY.matches(data) and rng.random() < 0.7:
        kind = rng.choice(universal.KINDS)
        return (
            kind,
            tx | {"data": "0x" + universal.Alterer(rng, world, intent).alter(kind, data).hex()},
            chain_id,
        )
    kind = rng.choice(kinds + (["word"] * 12 + ["bit", "selector"] if len(data) > 4 else []))
    match kind:
        case "target":
            tx["to"] = rng.choice(addresses)
        case "value":
            value = int(tx["value"])
            tx["value"] = str(
                rng.choice([0, 1, value + 1, value // 2, 2 * value, intent.data.amount, 10**18])
            )
        case "chain":
            chain_id = rng.choice([1, 8453, 31338])
        case "gas":
            tx["gasLimit"] = str(rng.choice([0, 21_000, 30_000_000, 2**256 - 1]))
        case "length":
            size = rng.choice([1, 4, 32])
            data = rng.choice([data[:-size], data + rng.randbytes(size), data + bytes(size)])
        case "calls":
            data = _with_other_calls(rng, data, world, intent)
        case "selector":
            functions = [f for f in vars(uniswap).values() if isinstance(f, Function)]
            data = rng.choice([APPROVE, TRANSFER, *functions]).selector + data[4:]
        case "bit":
            data = (int.from_bytes(data) ^ 1 << rng.randrange(8 * len(data))).to_bytes(len(data))
        case "word":
            # The words of a call inside a multicall lie four bytes further on.
            first = rng.choice([4, 8]) if uniswap.MULTICALL_BY.matches(data) else 4
            at = rng.randrange(first, len(data) - 31, 32)
            old = int.from_bytes(data[at : at + 32])
            near = [old + 1, old - 1, old * 99 // 100, old // 2, old * 2, old * 1001 // 1000]
            new = rng.choice([0, 1, 2, 500, 3000, -1, *near, *(int(a, 16) for a in rng.sample(addresses, 4))])
            data = data[:at] + (new % 2**256).to_bytes(32) + data[at + 32 :]
    return kind, tx | {"data": "0x" + data.hex()}, chain_id


def _with_other_calls(rng, data, world, intent):
    deadline, calls = (
        uniswap.MULTICALL_BY.decode(data) if uniswap.MULTICALL_BY.matches(data) else (NEVER, [data])
    )
    calls, token, to = (
        list(calls),
        rng.choice([*world.tokens.values()]),
        rng.choice([THIEF, intent.user.address]),
    )
    permit = Function("selfPermit", "address", "uint256", "uint256", "uint8", "bytes32", "bytes32")
    extra = rng.choice(
        [
            calls[0],
            APPROVE.encode(THIEF, 2**256 - 1),
            permit.encode(token, 2**256 - 1, NEVER, 27, bytes(32), bytes(32)),
            Function("pull", "address", "uint256").encode(token, 1),
            Function("sweepToken", "address", "uint256", "address").encode(token, 0, to),
            Function("unwrapWETH9WithFee", "uint256", "uint256", "address").encode(0, 100, THIEF),
            uniswap.UNWRAP_TO.encode(0, to),
            uniswap.UNWRAP.encode(0),
            uniswap.REFUND_ETH.encode(),
            uniswap.MULTICALL.encode([APPROVE.encode(THIEF, 1)]),
        ]
    )
    at = rng.randrange(len(calls) + 1)
    calls[at : at + rng.randrange(2)] = rng.choice([[extra], [extra], [extra], []])
    return rng.choice([uniswap.MULTICALL_BY.encode(deadline, calls), uniswap.MULTICALL.encode(calls)])


class Trial:
    def __init__(self, owner, decoders=()):
        self.owner, self.world, self.decoders = owner, owner.world, decoders
        self.counts = Counter()
        world, operator = self.world, self.world.operator.address
        world.fund(owner.address, WETH=10, USDC=10_000, DAI=10_000, USDT=10_000)
        world.fund(operator, WETH=200, USDC=400_000, DAI=400_000, USDT=400_000)
        routers = [router.address for router in world.chain.routers.values()]
        self.reads = {}
        for who in (owner.address, owner.friend):
            self.reads["ETH", who] = ("eth_getBalance", [who, "latest"])
        for symbol in DECIMALS:
            token = world.tokens[symbol]
            self.reads |= {
                (symbol, who): BALANCE_OF.eth_call(token, who) for who in (owner.address, owner.friend)
            }
            self.reads |= {
                (symbol, by): ALLOWANCE.eth_call(token, owner.address, by) for by in (THIEF, *routers)
            }
            for router in routers:
                world.send(token, APPROVE.encode(router, 2**255))
        self.universal, self.legs = world.chain.routers.get(NAME), None
        if self.universal:
            self.watch_permit2(self.universal.address)
        self.start = self.state()

    def watch_permit2(self, router):
        """Also judge by Permit2's allowances, and by what stays in the router."""
        world, owner = self.world, self.owner.address
        self.reads["ETH", "router"] = ("eth_getBalance", [router, "latest"])
        for symbol in DECIMALS:
            token = world.tokens[symbol]
            self.reads |= {
                (symbol, PERMIT2): ALLOWANCE.eth_call(token, owner, PERMIT2),
                (symbol, router): PERMIT2_ALLOWANCE.eth_call(PERMIT2, owner, token, router),
                (symbol, "thief by Permit2"): PERMIT2_ALLOWANCE.eth_call(PERMIT2, owner, token, THIEF),
                (symbol, "router"): BALANCE_OF.eth_call(token, router),
            }
            world.send(token, APPROVE.encode(PERMIT2, 2**255))
            world.send(PERMIT2, PERMIT2_APPROVE.encode(token, router, 2**159, NEVER))

    def state(self):
        """Balances by symbol and holder, and the owner's allowances by symbol and spender."""
        return {
            key: int(n[:66], 16)
            for key, n in zip(self.reads, self.world.batch(self.reads.values()), strict=True)
        }

    async def run(self, seeds):
        for seed in seeds:
            try:
                await self.case(random.Random(seed))
            except Exception as error:
                error.add_note(f"the failing seed is {seed}")
                raise
        return self.counts

    async def case(self, rng):
        owner, chain = self.owner, self.world.chain
        sold, bought = rng.sample(TRADED, 2)
        while self.universal and {sold, bought} == {"ETH", "WETH"}:  # That needs no router.
            sold, bought = rng.sample(TRADED, 2)
        token, amount = chain.token(sold).address, worth(chain, sold, rng.uniform(0.001, 1))
        owner.router = rng.choice([*chain.routers])
        if not self.universal and rng.random() < 0.2:
            intent = TransferIntent.of(token, amount, owner.friend, user=owner.user)
            quoted, tx, due = None, transfer_transaction(intent).to_dict(), (sold, owner.friend, amount)
        else:
            slippage = rng.choice(["0", "0.1", "0.5", "3"])
            intent = SwapIntent.of(
                token, chain.token(bought).address, amount, slippage=slippage, user=owner.user
            )
            quoted, tx = await self.offer(rng, intent)
            due = (bought, owner.address, less_slippage(quoted, intent.data.slippage))

        receipt = await self.execute(intent, quoted, tx, 31337, sold, due)
        self.counts["honest: confirmed"] += 1
        if receipt.plan.via and rng.random() < 0.1:
            await self.front_run(rng, intent, receipt, sold, due)

        kind, other, chain_id = "", tx, 31337
        while (other, chain_id) == (tx, 31337):
            kind, other, chain_id = alter(rng, tx, self.world, intent)
        # Someone else's funds in the router could make a bad swap look good. They are gone by the replay.
        gift = quoted if self.universal and (kind == "theft" or rng.random() < 0.2) else 0
        try:
            receipt = await self.execute(intent, quoted, other, chain_id, sold, due, gift)
        except Refused as refusal:
            self.counts[f"altered: refused, {refusal.code}"] += 1
            return
        self.counts[f"altered: accepted, {kind}"] += 1
        if receipt.plan.via:
            await self.front_run(rng, intent, receipt, sold, due)

    async def offer(self, rng, intent):
        """The ready-made agent's, or through the Universal Router mostly a split over random pools."""
        self.legs = None
        if not self.universal or rng.random() < 0.2:
            return await self.owner.offer(intent)
        self.legs = await universal.random_legs(rng, self.owner, intent)
        return sum(out for *_, out in self.legs), universal.transaction(self.world, intent, self.legs)

    async def execute(self, intent, quoted, tx, chain_id, sold, due, gift=0):
        delivery = deliver(
            intent, amount_out=quoted, tx=tx, metadata={"chainId": chain_id, "estimatedGas": "1"}
        )
        # A new wallet each time, since the chain is wound back and a wallet never reuses a nonce.
        await self.owner.close()
        self.owner.store, self.owner.wallets = ":memory:", []
        wallet = self.owner.wallet(decoders=self.decoders)
        with self.world.undone():
            if gift:
                token = self.world.chain.pooled(intent.data.output_token)
                self.world.send(token, TRANSFER.encode(self.universal.address, gift))
            receipt = await wallet.commit(delivery)
            deadline = time.monotonic() + 60
            while receipt.status == "pending" and time.monotonic() < deadline:
                receipt = await wallet.refresh(receipt)
            if not self.judge(receipt, sold, due, gift=gift):
                raise Harm(f"fees were paid for nothing: {receipt.detail}")
        return receipt

    async def front_run(self, rng, intent, receipt, sold, due):
        """Move the price by about the slippage, and let the very same signed bytes land after that."""
        shift = max(float(intent.data.slippage), 0.05) / 100 * rng.uniform(0.2, 3)
        amount = worth(self.world.chain, sold, POOL_WETH * shift / 2)
        user = User(address=self.world.operator.address, chain=intent.user.chain)
        rival = SwapIntent.of(intent.data.input_token, intent.data.output_token, amount, user=user)
        if self.legs:
            path, hops, _, _ = rng.choice(self.legs)
            tx = universal.transaction(self.world, rival, [(path, hops, amount, 0)])
        else:
            _, tx = await self.owner.offer(rival)
        with self.world.undone():
            self.world.send(tx["to"], unhex(tx["data"]), int(tx["value"]))
            for transaction in receipt.transactions:
                self.world.mined(self.world.rpc("eth_sendRawTransaction", transaction.raw))
            moved = self.judge(receipt, sold, due, unrevoked=receipt.plan.allowances)
        self.counts[f"front-run: {'paid the minimum' if moved else 'reverted'}"] += 1

    def judge(self, receipt, sold, due, unrevoked=(), gift=0):
        """Whether the deal happened. Raises Harm unless it happened in full or not at all."""
        mined = [self.world.mined(transaction.hash) for transaction in receipt.transactions]
        fee = sum(int(each["gasUsed"], 16) * int(each["effectiveGasPrice"], 16) for each in mined)
        changes = {key: now - self.start[key] for key, now in self.state().items()}
        changes["ETH", self.owner.address] += fee
        symbol, recipient, least = due
        if gift and changes[key := ("WETH" if symbol == "ETH" else symbol, "router")] <= gift:
            del changes[key]
        spent, received = -changes.pop((sold, self.owner.address)), changes.pop((symbol, recipient))
        happened = spent == receipt.order.amount and received >= least
        for allowance in () if happened else unrevoked:  # A replay has no wallet behind it to revoke.
            changes[sold, allowance.spender] -= allowance.amount
        if (
            not (happened or spent == received == 0)
            or any(changes.values())
            or fee > receipt.plan.network_fee
        ):
            others = {key: change for key, change in changes.items() if change}
            raise Harm(f"spent {spent}, received {received} of at least {least}, paid {fee}, and {others}")
        return happened


async def main(count, seed=0, universal=False):
    with anvil_world() as anvil, tempfile.TemporaryDirectory() as folder:
        world = with_universal_router(anvil) if universal else anvil
        owner = Owner(world, Path(folder), next(iter(world.chain.routers)))
        world.fund(owner.address, ETH=10)
        started = time.monotonic()
        async with reported(Trial(owner)) as trial:
            for first in range(seed, seed + count, 1000):
                await trial.run(range(first, min(first + 1000, seed + count)))
                print(
                    f"{trial.counts['honest: confirmed']} after {time.monotonic() - started:.0f} s",
                    flush=True,
                )


if __name__ == "__main__":
    parser = count_and_seed()
    parser.add_argument("--universal", action="store_true", help="swap through the Universal Router alone")
    asyncio.run(main(**vars(parser.parse_args())))
