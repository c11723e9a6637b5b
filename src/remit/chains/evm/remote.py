"""An Ethereum key that another process holds, and signs with over JSON-RPC."""

from typing import Any

import rlp

from remit.chains.rpc import Rpc, RpcError, RpcUnavailable
from remit.protocol import ConfigError, RemitError
from remit.protocol.formats import check_evm_address, is_http_url, same_address, with_checksum

_TYPE = b"\x02"
_FIELDS = (
    "chainId",
    "nonce",
    "maxPriorityFeePerGas",
    "maxFeePerGas",
    "gas",
    "to",
    "value",
    "data",
    "accessList",
)
_NO_SUCH_METHOD = -32601
_TIMEOUT_S = 120
"""Leaves time for a person to confirm on the other side."""


class RemoteSigner:
    """A Signer on `eth_signTransaction`, or on Clef's `account_signTransaction` where that is missing.

    Authorizations go to `eth_signTypedData_v4`, or to Clef's `account_signTypedData`.
    """

    def __init__(self, url: str, address: str) -> None:
        if not is_http_url(url):
            raise ConfigError("a remote signer's URL begins with http:// or https://, and names a host")
        try:
            self.address: str = with_checksum(check_evm_address(address))
        except ValueError as error:
            raise ConfigError(f"a remote signer's address {error}") from None
        self._url = url

    def __repr__(self) -> str:
        return f"RemoteSigner({self.address})"

    async def sign(self, payload: bytes) -> bytes:
        asked = rlp.decode(payload.removeprefix(_TYPE))
        reply = await self._ask("eth_signTransaction", "account_signTransaction", [self._request(asked)])
        return _signature_in(reply, asked)

    async def sign_typed_data(self, data: dict[str, Any]) -> bytes:
        methods = "eth_signTypedData_v4", "account_signTypedData"
        reply = await self._ask(*methods, [self.address, data])
        try:
            return bytes.fromhex(str(reply).removeprefix("0x"))
        except ValueError:
            raise RemitError("the signer did not return a signature", code="bad_signer") from None

    async def diagnose(self) -> list[str]:
        """What would keep it from signing. Nothing is signed to find out."""
        try:
            held = await self._call("eth_accounts")
        except RpcError:
            return []  # It answers, and does not list its accounts.
        except RemitError as error:
            return [error.message]
        if isinstance(held, list) and any(same_address(self.address, str(each)) for each in held):
            return []
        return [f"the signer does not hold the key of {self.address}"]

    def _request(self, fields: list[Any]) -> dict[str, str]:
        request = {
            name: "0x" + value.hex() if name in ("to", "data") else hex(int.from_bytes(value))
            for name, value in zip(_FIELDS[:-1], fields, strict=False)
        }
        # Clef turns down an address without its checksum.
        return request | {"type": "0x2", "from": self.address, "to": with_checksum(request["to"])}

    async def _ask(self, method: str, clefs_method: str, params: list[object]) -> Any:
        try:
            try:
                return await self._call(method, *params)
            except RpcError as error:
                if error.number != _NO_SUCH_METHOD:
                    raise
                return await self._call(clefs_method, *params)
        except RpcError as error:
            raise RemitError(f"the signer did not sign: {error.message}", code="signer_refused") from None

    async def _call(self, method: str, *params: object) -> Any:
        try:
            async with Rpc(self._url, timeout_s=_TIMEOUT_S) as rpc:
                return await rpc.call(method, *params)
        except RpcUnavailable as error:
            why = error.message.replace("the node at", "the signer at")
            raise RemitError(why, code="signer_unavailable") from None


def _signature_in(reply: object, asked: list[Any]) -> bytes:
    """The signature of a signed transaction, if that is the very one that was asked for."""
    try:
        signed = reply["raw"] if isinstance(reply, dict) else reply  # Geth and Clef wrap it.
        raw = bytes.fromhex(str(signed).removeprefix("0x"))
        if not raw.startswith(_TYPE):
            raise ValueError
        *fields, parity, r, s = rlp.decode(raw[1:])
        changed = [name for name, ours, its in zip(_FIELDS, asked, fields, strict=True) if ours != its]
        signature = b"".join(int.from_bytes(n).to_bytes(size) for n, size in ((r, 32), (s, 32), (parity, 1)))
    except (KeyError, ValueError, TypeError, OverflowError, RecursionError, rlp.DecodingError):
        raise RemitError(
            "the signer did not return a signed EIP-1559 transaction", code="bad_signer"
        ) from None
    if changed:
        raise RemitError(
            f"the signer changed the transaction's {', '.join(changed)}, so it was not sent",
            code="bad_signer",
        )
    return signature
