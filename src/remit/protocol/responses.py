"""The three action responses: text, an Ethereum transaction, Solana instructions."""

import base64
import json
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, cast

from pydantic import Field, StrictBool, StrictInt, StrictStr, model_validator

from remit.protocol.amounts import Number, Quantity
from remit.protocol.deals import Quote
from remit.protocol.errors import ProtocolError
from remit.protocol.formats import (
    Base64,
    EvmAddress,
    HexData,
    PublicKey,
    SolanaSignature,
    Uuid,
    with_checksum,
)
from remit.protocol.wire import Omittable, WireModel, load_json

if TYPE_CHECKING:
    from solders.instruction import Instruction

JSON_TYPE = "application/json"


class BaseResponse(WireModel):
    """What every response carries: whose it is, and the whole quote that it honours."""

    intent_id: Uuid
    agent_id: PublicKey
    type: str
    quote_id: Uuid
    quote: Quote

    @model_validator(mode="after")
    def _quote_is_this_one(self) -> Self:
        if self.quote.intent_id != self.intent_id:
            raise ProtocolError("the quote is for another intent", field="quote.intentId")
        if self.quote.id not in (None, self.quote_id):
            raise ProtocolError("differs from the response's quoteId", field="quote.id")
        if self.quote.agent_id not in (None, self.agent_id):
            raise ProtocolError("the quote is another agent's", field="quote.agentId")
        return self

    @classmethod
    def from_dict(cls, value: object) -> Self:
        kind: Any = cls
        if cls is BaseResponse and isinstance(value, dict):
            kinds = {"text": TextResponse, "eth_tx": EthTxResponse, "sol_tx": SolTxResponse}
            if (kind := kinds.get(str(value.get("type")))) is None:
                raise ProtocolError("should be text, eth_tx or sol_tx", field="type")
        return cast(Self, super(BaseResponse, kind).from_dict(value))


class TextMetadata(WireModel):
    model: Omittable[StrictStr] = None
    tokens: Omittable[Annotated[StrictInt, Field(ge=0)]] = None
    media_type: Omittable[StrictStr] = None


class TextResponse(BaseResponse):
    type: Literal["text"] = "text"
    content: StrictStr
    metadata: Omittable[TextMetadata] = None

    @property
    def is_json(self) -> bool:
        """Whether the agent says that `content` is JSON."""
        return self.metadata is not None and self.metadata.media_type == JSON_TYPE

    def parsed(self) -> Any:
        """Read `content` as JSON. Raises ProtocolError if it is not, or is nested too deeply."""
        load_json(self.content)
        return json.loads(self.content)


class EthTx(WireModel):
    to: EvmAddress
    data: HexData
    value: Quantity
    gas_limit: Quantity


class EthMetadata(WireModel):
    chain_id: Annotated[StrictInt, Field(gt=0)]
    estimated_gas: Quantity


class EthTxResponse(BaseResponse):
    type: Literal["eth_tx"] = "eth_tx"
    tx: EthTx
    metadata: Omittable[EthMetadata] = None

    def to_web3(self) -> dict[str, Any]:
        """The transaction as web3 and eth-account take it, less nonce and fees. This checks nothing."""
        tx = self.tx
        fields = {"to": with_checksum(tx.to), "data": tx.data, "value": tx.value, "gas": tx.gas_limit}
        return fields | ({"chainId": self.metadata.chain_id} if self.metadata else {})


class SolKey(WireModel):
    pubkey: PublicKey
    is_signer: StrictBool
    is_writable: StrictBool


class SolInstruction(WireModel):
    program_id: PublicKey
    keys: tuple[SolKey, ...]
    data: Base64

    @classmethod
    def from_solders(cls, instruction: "Instruction") -> Self:
        keys = [
            SolKey(pubkey=str(meta.pubkey), is_signer=meta.is_signer, is_writable=meta.is_writable)
            for meta in instruction.accounts
        ]
        data = base64.b64encode(instruction.data).decode()
        return cls(program_id=str(instruction.program_id), keys=keys, data=data)

    def to_solders(self) -> "Instruction":
        from solders.instruction import AccountMeta, Instruction
        from solders.pubkey import Pubkey

        metas = [AccountMeta(Pubkey.from_string(k.pubkey), k.is_signer, k.is_writable) for k in self.keys]
        return Instruction(Pubkey.from_string(self.program_id), base64.b64decode(self.data), metas)


class SolSignature(WireModel):
    pubkey: PublicKey
    signature: SolanaSignature


class SolTx(WireModel):
    """Solana instructions. Where a counterparty signs first, `message` has the bytes that it signed."""

    instructions: Annotated[tuple[SolInstruction, ...], Field(min_length=1)]
    lookup_tables: Omittable[tuple[PublicKey, ...]] = None
    message: Omittable[Base64] = None
    signatures: Omittable[tuple[SolSignature, ...]] = None

    @model_validator(mode="after")
    def _signatures_have_a_message(self) -> Self:
        if self.signatures and self.message is None:
            raise ProtocolError("is required where there are signatures", field="message")
        return self


class SolMetadata(WireModel):
    cluster: Literal["mainnet", "devnet"]
    estimated_fee: Number


class SolTxResponse(BaseResponse):
    type: Literal["sol_tx"] = "sol_tx"
    tx: SolTx
    metadata: Omittable[SolMetadata] = None

    def to_solders(self) -> list["Instruction"]:
        """The instructions, ready for `MessageV0.try_compile`. This checks nothing."""
        return [instruction.to_solders() for instruction in self.tx.instructions]


Response = TextResponse | EthTxResponse | SolTxResponse


def parse_response(text: str | bytes) -> Response:
    """Read an action response, as the class that its `type` calls for."""
    response = BaseResponse.from_dict(load_json(text))
    assert isinstance(response, Response)
    return response
