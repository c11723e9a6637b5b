"""What a process does until it is killed."""

import asyncio

from remit.chains.evm import EvmChain, EvmKey
from remit.protocol import Delivery
from remit.wallet import Policy, Wallet


def bridge(chains, secret, policy, store, delivery):
    async def work():
        known = [EvmChain(**chain) for chain in chains]
        async with Wallet(known, [EvmKey(secret)], Policy(**policy), store=store) as wallet:
            await wallet.wait(await wallet.commit(Delivery.from_json(delivery)))

    asyncio.run(work())
