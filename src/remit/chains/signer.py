"""The one thing that Remit asks of a key."""

from typing import Protocol


class Signer(Protocol):
    """A wallet key, wherever it lives: a file, a hardware wallet, a cloud service."""

    @property
    def address(self) -> str:
        """The account's address: 0x hex for EVM chains, base58 for Solana."""

    async def sign(self, payload: bytes) -> bytes:
        """Sign a whole transaction, so that a device can show what it signs.

        EVM: the payload is the unsigned EIP-1559 transaction (0x02, then RLP). Sign its Keccak-256
        hash, and return r, s and the recovery id (0 or 1, or 27 or 28) as 65 bytes.
        Solana: the payload is the serialised message. Return its 64-byte Ed25519 signature.
        """
