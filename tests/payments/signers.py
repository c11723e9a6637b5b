"""A signer for remit.toml that a test can slow down or break, whichever door uses it."""

from remit.chains.evm import EvmKey
from remit.chains.solana import SolanaKey

HOOKS = {}
"""By secret: an async function that runs before each signature."""


class Steered:
    def __init__(self, chain, secret):
        self._key = (EvmKey if chain.id.startswith("eip155:") else SolanaKey)(bytes.fromhex(secret))
        self._secret, self.address = secret, self._key.address

    async def sign(self, payload):
        if hook := HOOKS.get(self._secret):
            await hook()
        return await self._key.sign(payload)

    async def sign_typed_data(self, data):
        if hook := HOOKS.get(self._secret):
            await hook()
        return await self._key.sign_typed_data(data)
