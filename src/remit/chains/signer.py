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
        hash, and return r, s and the recovery id as 65 bytes.
        Solana: the payload is the serialised message. Return its 64-byte Ed25519 signature.
        """
