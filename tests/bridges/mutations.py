"""Altered deposits against Across's own bytecode. Run `python -m tests.bridges.mutations 2000 [SEED]`.

Each is offered to a wallet whose policy covers a fee of 1%. What it signs is mined, and filled by its log.
The judge reads only the two chains.
"""

import asyncio
import random
import tempfile
from collections import Counter
from pathlib import Path

from remit import Refused
from remit.chains.evm.abi import APPROVE, TRANSFER, unhex
from tests.bridges.worlds import STRANGER, SYMBOLS, Owner, crossing_world, deposited, word
from tests.support.deals import deliver
from tests.support.trials import Harm, count_and_seed, reported

ADDRESSES = ("depositor", "recipient", "inputToken", "outputToken", "exclusiveRelayer")
AMOUNTS = ("inputAmount", "outputAmount", "destinationChainId")
TIMES = ("quoteTimestamp", "fillDeadline", "exclusivityParameter")
TAILS = ("1dc0de00a1", "73c0de", "1dc0de00a173c0de", "1dc0de", "00", "1dc0de00a100", "ff" * 32)


class Trial:
    def __init__(self, owner):
        self.owner, self.world, self.counts = owner, owner.world, Counter()
        self.wallet = owner.wallet()
        here, there = self.world.here, self.world.there
        self.addresses = [
            *(STRANGER, owner.address, "0x" + "00" * 20, here.pool, there.pool, here.operator.address),
            *here.tokens.values(),
            *there.tokens.values(),
        ]

    async def run(self, seeds):
        for seed in seeds:
            rng = random.Random(seed)
            amount = f"0.00{rng.randrange(1000, 9999)}"
            intent = self.owner.intent(amount, symbol := rng.choice(("USDC", "WETH", "ETH")))
            terms = self.owner.terms(intent)
            try:
                if seed % 20 == 0:
                    tx = self.owner.transaction(intent, terms)
                    ended = await self.offer(intent, symbol, terms["outputAmount"], tx)
                    assert ended == "confirmed", f"the honest deposit ended as {ended}"
                    self.counts["honest: confirmed"] += 1
                how, quoted, tx = self.altered(rng, intent := self.owner.intent(amount, symbol), terms)
                self.counts[f"altered: {await self.offer(intent, symbol, quoted, tx)}"] += 1
                self.counts[f"by {how}"] += 1
            except AssertionError as error:
                error.add_note(f"seed {seed}")
                raise
        return self.counts

    def altered(self, rng, intent, terms):
        honest = terms["outputAmount"], self.owner.transaction(intent, terms)
        while True:
            how, quoted, tx = self.alter(rng, intent, dict(terms))
            if (quoted, tx) != honest:
                return how, quoted, tx

    def alter(self, rng, intent, terms):
        how = rng.choice(
            ["field"] * 5 + ["fields", "price", "exclusivity", "tail", "bytes", "envelope", "call"]
        )
        quoted = terms["outputAmount"]
        for name in rng.sample([*terms], {"field": 1, "fields": rng.randint(2, 4)}.get(how, 0)):
            terms[name] = self.other(rng, name, terms[name])
        if how == "price":
            quoted = terms["outputAmount"] = max(self.other(rng, "outputAmount", quoted), 1)
        if how == "exclusivity":
            terms["exclusiveRelayer"] = word(rng.choice((STRANGER, self.world.there.operator.address)))
            terms["exclusivityParameter"] = self.other(rng, "exclusivityParameter", 0)
        tx = self.owner.transaction(intent, terms, bytes.fromhex(rng.choice(TAILS)) if how == "tail" else b"")
        data = bytearray(unhex(tx["data"]))
        if how == "bytes":
            at = rng.randrange(len(data))
            data[at : rng.choice((at + 1, at + 1, at + 32, None))] = rng.randbytes(rng.choice((0, 1, 1, 32)))
        elif how == "envelope":
            value = rng.choice((0, 1, intent.data.amount, 2 * intent.data.amount))
            tx |= rng.choice(({"to": rng.choice(self.addresses)}, {"value": str(value)}, {"gasLimit": "1"}))
        elif how == "call":
            data = self.other_call(rng, terms, tx)
        return how, quoted, tx | {"data": "0x" + data.hex()}

    def other(self, rng, name, value):
        if name in ADDRESSES:
            dirty = (int.from_bytes(value) | 1 << rng.randrange(160, 256)).to_bytes(32)
            return dirty if rng.random() < 0.3 else word(rng.choice(self.addresses))
        if name in AMOUNTS:
            scaled = (value * share // 1000 for share in (500, 985, 995, 1001, 1002, 2000))
            return rng.choice(
                (0, 1, value - 1, value + 1, value // 10**12, value * 10**12, 2**256 - 1, *scaled)
            )
        if name in TIMES:
            away = rng.choice((-7200, -60, 30, 200, 900, 5 * 3600, 7 * 3600, 86_400 * 400))
            return rng.choice((0, 5, 100, 3600, 31_536_000, 2**32 - 1, *[self.world.here.now() + away] * 6))
        return rng.randbytes(rng.choice((1, 32, 200)))

    def other_call(self, rng, terms, tx):
        name = rng.choice(("depositV3", "depositNow", "unsafeDeposit", "multicall", "token"))
        if name == "token":
            tx["to"] = "0x" + terms["inputToken"][12:].hex()
            return rng.choice((APPROVE, TRANSFER)).encode(self.world.here.pool, terms["inputAmount"])
        if name == "depositV3":
            terms |= {"recipient": word(rng.choice((STRANGER, self.owner.address)))}
            terms |= {each: terms[each][12:] for each in ADDRESSES}
        more = {"fillDeadlineOffset": 7200, "depositNonce": 1, "data": [unhex(tx["data"])]}
        return self.world.abi.call(name, **terms | more)

    async def offer(self, intent, symbol, quoted, tx):
        here, there, address = self.world.here, self.world.there, self.owner.address
        start, nonce = int(here.rpc("eth_blockNumber"), 16) + 1, here.nonce(address)
        before = here.holdings(address), there.holdings(address)
        try:
            receipt = await deposited(self.wallet, delivery := deliver(intent, amount_out=quoted, tx=tx))
        except Refused as refusal:
            if request := await self.wallet.request(delivery.intent.id):
                await self.wallet.deny(request.id)
            if here.nonce(address) != nonce:
                raise Harm("a refused deposit was sent") from None
            return f"refused, {refusal.code}"

        if len(deposits := self.world.deposits(start)) != 1:
            raise Harm(f"it was signed, and made {len(deposits)} deposits")
        (deposit,), now = deposits, here.now()
        if (deposit["depositor"], deposit["destinationChainId"]) != (word(address), there.number):
            raise Harm("its refund or its fill would go astray")
        if deposit["message"] or deposit["fillDeadline"] > now + 6 * 3600 + 60:
            raise Harm("it has a message, or could wait for too long")
        if deposit["exclusivityDeadline"] > now + 180:
            raise Harm("one relayer could hold it up")
        with there.undone():  # Undoing winds its clock back too, so the time is set outright.
            there.rpc("evm_setNextBlockTimestamp", max(deposit["exclusivityDeadline"], now, there.now()) + 1)
            self.world.fill(deposit)
            self.judge(receipt, symbol, quoted, before)
            return (await self.wallet.wait(receipt, timeout_s=30)).status

    def judge(self, receipt, symbol, quoted, before):
        here, address, amount = self.world.here, self.owner.address, receipt.order.amount
        mined = [here.mined(each.hash) for each in receipt.transactions]
        left, came = (
            Counter({name: units - held[name] for name, units in side.holdings(address).items()})
            for side, held in zip((here, self.world.there), before, strict=True)
        )
        left["ETH"] += sum(int(each["gasUsed"], 16) * int(each["effectiveGasPrice"], 16) for each in mined)
        if left != Counter({symbol: -amount}) or any(
            here.allowance(address, s, here.pool) for s in SYMBOLS[1:]
        ):
            raise Harm(f"the balances changed by {left}, or an allowance stands")
        arrived, whole = (came["USDC"], amount * 10**12) if symbol == "USDC" else (came["ETH"], amount)
        if not max(quoted, whole * 99 // 100) <= arrived <= whole:
            raise Harm(f"{arrived} arrived, of {quoted} that was quoted for {whole}")


async def main(count, seed):
    with crossing_world() as world, tempfile.TemporaryDirectory() as folder:
        async with reported(Trial(Owner(world, Path(folder)))) as trial:
            await trial.run(range(seed, seed + count))


if __name__ == "__main__":
    asyncio.run(main(**vars(count_and_seed().parse_args())))
