"""Reads what an address holds on a Solana cluster. It needs no key."""

from solders.pubkey import Pubkey

from remit.chains.solana.config import SolanaChain, require_solana_address
from remit.chains.solana.node import Node


class SolanaReader:
    def __init__(self, chain: SolanaChain, address: str) -> None:
        require_solana_address(address)
        self.user = Pubkey.from_string(address)
        self.node = Node(chain)
        self._chain = chain

    async def balances(self) -> dict[str, int]:
        assets = await self.node.assets(self._chain.native, *self._chain.tokens)
        held = await self.node.balances(self.user, assets)
        return {asset.token.symbol: units for asset, units in zip(assets, held, strict=True)}

    async def close(self) -> None:
        await self.node.close()
