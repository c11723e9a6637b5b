"""A job that an agent has won, and the responses that it can make."""

import json
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from remit.protocol import (
    EthTxResponse,
    Intent,
    ProtocolError,
    Quote,
    SolInstruction,
    SolSignature,
    SolTxResponse,
    TextResponse,
)
from remit.protocol.formats import SOLANA_MAINNET
from remit.protocol.responses import JSON_TYPE
from remit.protocol.wire import load_json
from remit.sdk.updates import UpdateWriter

if TYPE_CHECKING:
    from solders.instruction import Instruction
    from solders.pubkey import Pubkey

_SIGNATURE_FEE_SOL = 0.000005


@dataclass(frozen=True, slots=True)
class Job:
    """An intent that this agent has won, as its `execute` handler gets it.

    `idempotency_key` is the same whenever this intent comes again: pass it on to what you call.
    """

    intent: Intent
    quote: Quote
    idempotency_key: str
    client_id: str
    _updates: UpdateWriter | None = field(default=None, repr=False, compare=False)

    def progress(self, text: str) -> None:
        """Tell the client how the work stands. Of lines that come quickly, only the last is sent."""
        if self._updates:
            self._updates.add("progress", text)

    def partial(self, text: str) -> None:
        """Send the next piece of the answer ahead. The response must still hold the whole of it."""
        if self._updates:
            self._updates.add("partial", text)

    def json(self, value: object) -> TextResponse:
        """Make a text response that holds a JSON value. The client reads it with `response.parsed()`."""
        try:
            load_json(content := json.dumps(value, ensure_ascii=False, allow_nan=False))
        except (TypeError, ValueError, RecursionError) as error:
            raise ProtocolError(f"cannot be sent as JSON: {error}", field="content") from None
        return TextResponse(**self._fields(), content=content, metadata={"mediaType": JSON_TYPE})

    def text(self, content: str, *, model: str | None = None, tokens: int | None = None) -> TextResponse:
        metadata = None if model is None and tokens is None else {"model": model, "tokens": tokens}
        return TextResponse(**self._fields(), content=content, metadata=metadata)

    def eth_tx(
        self,
        *,
        to: str,
        data: str | bytes = "0x",
        value: int | str = 0,
        gas_limit: int | str,
        estimated_gas: int | str | None = None,
    ) -> EthTxResponse:
        """Make an EVM response. `value` is in wei. Without `estimated_gas`, the estimate is the limit."""
        data = data if isinstance(data, str) else f"0x{bytes(data).hex()}"
        family, _, number = self._chain().partition(":")
        metadata = None
        if family == "eip155" and number.isdecimal():
            metadata = {"chainId": int(number), "estimatedGas": estimated_gas or gas_limit}
        tx = {"to": to, "data": data, "value": value, "gasLimit": gas_limit}
        return EthTxResponse(**self._fields(), tx=tx, metadata=metadata)

    def sol_tx(
        self,
        instructions: "Sequence[Instruction | SolInstruction]",
        *,
        lookup_tables: "Sequence[Pubkey | str] | None" = None,
        message: str | bytes | None = None,
        signatures: Sequence[SolSignature] | None = None,
        estimated_fee: float = _SIGNATURE_FEE_SOL,
    ) -> SolTxResponse:
        """Make a Solana response. `message` is bytes or base64, and `estimated_fee` is in SOL."""
        tx = {
            "instructions": [
                each if isinstance(each, SolInstruction | dict) else SolInstruction.from_solders(each)
                for each in instructions
            ],
            "lookupTables": [str(table) for table in lookup_tables] if lookup_tables else None,
            "message": b64encode(message).decode() if isinstance(message, bytes) else message,
            "signatures": signatures or None,
        }
        cluster = "mainnet" if self._chain() == SOLANA_MAINNET else "devnet"
        return SolTxResponse(
            **self._fields(), tx=tx, metadata={"cluster": cluster, "estimatedFee": estimated_fee}
        )

    def _chain(self) -> str:
        return self.intent.user.chain if self.intent.user else ""

    def _fields(self) -> dict[str, Any]:
        quote = self.quote
        return {"intent_id": self.intent.id, "agent_id": quote.agent_id, "quote_id": quote.id, "quote": quote}
