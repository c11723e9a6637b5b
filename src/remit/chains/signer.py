"""What Remit asks of a key."""

from typing import Any, Protocol

from remit.protocol import ConfigError


class Signer(Protocol):
    """A wallet key, wherever it lives: a file, a hardware wallet, a cloud service.

    To pay fees and sellers on EVM chains, it also needs `async def sign_typed_data(data)`. That takes
    EIP-712 data as `eth_signTypedData_v4` does, and returns 65 bytes, as `sign` does.
    """

    @property
    def address(self) -> str:
        """The account's address: 0x hex for EVM chains, base58 for Solana."""

    async def sign(self, payload: bytes) -> bytes:
        """Sign a whole transaction, so that a device can show what it signs.

        EVM: the payload is the unsigned EIP-1559 transaction (0x02, then RLP). Sign its Keccak-256
        hash, and return r, s and the recovery id (0 or 1, or 27 or 28) as 65 bytes.
        Solana: the payload is the serialised message. Return its 64-byte Ed25519 signature.
        """


async def sign_typed_data(signer: Signer, data: dict[str, Any]) -> bytes:
    if (method := getattr(signer, "sign_typed_data", None)) is None:
        why = f"the signer of {signer.address} has no `sign_typed_data`, so it cannot sign an authorization"
        raise ConfigError(why, code="unsupported")
    signature: bytes = await method(data)
    return signature
