"""What a process does until it is killed. It is forked with Remit loaded, so that a kill costs little."""

import asyncio

from remit.chains.evm import EvmChain, EvmKey
from remit.protocol import Delivery
from remit.wallet import Policy, Wallet


def commit(chain, secret, policy, store, delivery):
    async def work():
        async with Wallet([EvmChain(**chain)], [EvmKey(secret)], Policy(**policy), store=store) as wallet:
            await wallet.wait(await wallet.commit(Delivery.from_json(delivery)))

    asyncio.run(work())
