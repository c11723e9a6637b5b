"""What a client asks for."""

import time
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Self, TypedDict, Unpack, cast
from uuid import uuid4

from pydantic import Field, StrictStr, model_validator

from remit.protocol.amounts import BaseUnits, Fee, Percent, UnixSeconds
from remit.protocol.errors import ProtocolError
from remit.protocol.fees import FeeAsset
from remit.protocol.formats import NATIVE, Capability, ChainId, Uuid, check_address, same_address
from remit.protocol.wire import Omittable, WireModel, load_json

Priority = Literal["low", "medium", "high"]
DEFAULT_MAX_FEE = Decimal(1)


def _check(address: str, chain: str, field: str) -> None:
    try:
        check_address(address, chain)
    except ValueError as error:
        raise ProtocolError(str(error), field=field) from None


class User(WireModel):
    """The account that will sign, and its chain."""

    address: Annotated[StrictStr, Field(min_length=1, max_length=128)]
    chain: ChainId

    @model_validator(mode="after")
    def _address_fits_chain(self) -> Self:
        _check(self.address, self.chain, "address")
        return self


class IntentMetadata(WireModel):
    timestamp: UnixSeconds
    priority: Priority
    max_fee: Fee
    deadline: Omittable[UnixSeconds] = None
    fee_asset: Omittable[FeeAsset] = None


class IntentOptions(TypedDict, total=False):
    """What every `of` constructor takes besides its own arguments."""

    id: str
    user: User | None
    priority: Priority
    max_fee: Decimal | str | int
    deadline: float | None


class Intent(WireModel):
    """A request for any capability. Those that Remit defines have subclasses whose `data` is typed."""

    capability: ClassVar[str | None] = None

    id: Uuid
    user: Omittable[User] = None
    capabilities: Annotated[tuple[Capability, ...], Field(min_length=1, max_length=16)]
    data: Any
    metadata: IntentMetadata

    @model_validator(mode="after")
    def _is_of_its_class(self) -> Self:
        if (kind := _class_for(self.capabilities)).capability != self.capability:
            raise ProtocolError(f"these need a {kind.__name__}", field="capabilities")
        if self.capability is None and not isinstance(self.data, dict):
            raise ProtocolError("should be an object", field="data")
        return self

    @classmethod
    def from_dict(cls, value: object) -> Self:
        named = value.get("capabilities") if isinstance(value, dict) else None
        kind: Any = _class_for(named) if cls is Intent and isinstance(named, list) else cls
        return cast(Self, super(Intent, kind).from_dict(value))

    def paying_in(self, asset: FeeAsset | None) -> Self:
        """The same intent, naming the asset in which its fees are paid, or none."""
        return self.model_copy(update={"metadata": self.metadata.model_copy(update={"fee_asset": asset})})

    @staticmethod
    def custom(capability: str, data: dict[str, Any], **options: Unpack[IntentOptions]) -> "Intent":
        """An intent for a capability of your own. Its winner answers with text."""
        return _class_for([capability])._new(data, options, capability)

    @classmethod
    def _new(cls, data: dict[str, Any], options: IntentOptions, capability: str | None = None) -> Self:
        if unknown := options.keys() - IntentOptions.__annotations__:
            raise TypeError(f"unexpected argument {min(unknown)!r}")
        metadata = {
            "timestamp": int(time.time()),
            "priority": options.get("priority", "medium"),
            "maxFee": options.get("max_fee", DEFAULT_MAX_FEE),
            "deadline": options.get("deadline"),
        }
        return cls(
            id=options.get("id") or str(uuid4()),
            user=options.get("user"),
            capabilities=[capability or cls.capability],
            data=data,
            metadata=metadata,
        )


class TextContext(WireModel):
    history: Omittable[tuple[Any, ...]] = None


class TextData(WireModel):
    raw_intent: StrictStr
    context: Omittable[TextContext] = None


class WordsIntent(Intent):
    """An intent in words. Its context travels in the acceptance, so that only the winning agent sees it."""

    @property
    def private_context(self) -> TextContext | None:
        raise NotImplementedError

    def with_context(self, context: TextContext | None) -> Self:
        return self.model_copy(update={"data": self.data.model_copy(update={"context": context})})


class TextIntent(WordsIntent):
    """A question or a task in words. Only the winning agent sees `data.context`."""

    capability = "TEXT"
    data: TextData

    @classmethod
    def of(cls, text: str, *, history: Sequence[Any] = (), **options: Unpack[IntentOptions]) -> Self:
        return cls._new({"rawIntent": text, "context": {"history": history} if history else None}, options)

    @property
    def private_context(self) -> TextContext | None:
        return self.data.context


class ReasoningData(WireModel):
    raw_intent: StrictStr
    context: Omittable[dict[str, Any]] = None


class ReasoningIntent(WordsIntent):
    """Words to be turned into a plan. Only the winning agent sees `data.context`, a JSON object."""

    capability: ClassVar[str] = "remit:REASONING"
    data: ReasoningData

    @classmethod
    def of(
        cls, text: str, *, context: Mapping[str, Any] | None = None, **options: Unpack[IntentOptions]
    ) -> Self:
        return cls._new({"rawIntent": text, "context": context}, options)

    @property
    def private_context(self) -> TextContext | None:
        return None if self.data.context is None else TextContext.from_dict(self.data.context)

    def with_context(self, context: TextContext | None) -> Self:
        plain = None if context is None else context.to_dict()
        return self.model_copy(update={"data": self.data.model_copy(update={"context": plain})})


class SwapData(WireModel):
    input_token: StrictStr
    output_token: StrictStr
    amount: BaseUnits
    slippage: Percent
    dex: Omittable[Annotated[StrictStr, Field(max_length=64)]] = None
    min_amount_out: Omittable[BaseUnits] = None


class TransferData(WireModel):
    token: StrictStr
    amount: BaseUnits
    to: StrictStr


class BridgeData(WireModel):
    source_chain: ChainId
    destination_chain: ChainId
    token: StrictStr
    amount: BaseUnits
    bridge: Omittable[Annotated[StrictStr, Field(max_length=64)]] = None
    min_amount_out: Omittable[BaseUnits] = None


class ChainIntent(Intent):
    """An intent that moves funds, and so names the account that they leave."""

    user: User

    def _check_funds(self, **tokens: str) -> None:
        if self.data.amount == 0:
            raise ProtocolError("must be more than zero", field="data.amount")
        for field, token in tokens.items():
            if token != NATIVE:
                _check(token, self.user.chain, f"data.{field}")


class SwapIntent(ChainIntent):
    """Trade an exact amount of one token for as much as possible of another."""

    capability = "SWAP"
    data: SwapData

    @model_validator(mode="after")
    def _tokens_fit_chain(self) -> Self:
        self._check_funds(inputToken=self.data.input_token, outputToken=self.data.output_token)
        if same_address(self.data.input_token, self.data.output_token):
            raise ProtocolError("is the same as the input token", field="data.outputToken")
        return self

    @classmethod
    def of(
        cls,
        input_token: str,
        output_token: str,
        amount: int,
        *,
        slippage: Decimal | str | float = "0.5",
        min_amount_out: int | None = None,
        dex: str | None = None,
        **options: Unpack[IntentOptions],
    ) -> Self:
        """Tokens are addresses or `native`, amounts are base units, and `user=` is required."""
        data = {"inputToken": input_token, "outputToken": output_token, "amount": amount}
        return cls._new(data | {"slippage": slippage, "minAmountOut": min_amount_out, "dex": dex}, options)


class TransferIntent(ChainIntent):
    """Send an exact amount of a token to an address."""

    capability = "TRANSFER"
    data: TransferData

    @model_validator(mode="after")
    def _addresses_fit_chain(self) -> Self:
        self._check_funds(token=self.data.token)
        _check(self.data.to, self.user.chain, "data.to")
        return self

    @classmethod
    def of(cls, token: str, amount: int, to: str, **options: Unpack[IntentOptions]) -> Self:
        """The token is an address or `native`, the amount is base units, and `user=` is required."""
        return cls._new({"token": token, "amount": amount, "to": to}, options)


class BridgeIntent(ChainIntent):
    """Move an exact amount of a token to the same address on another EVM chain."""

    capability: ClassVar[str] = "remit:BRIDGE"
    data: BridgeData

    @model_validator(mode="after")
    def _joins_two_chains(self) -> Self:
        source, destination = self.data.source_chain, self.data.destination_chain
        if source != self.user.chain:
            raise ProtocolError("is not the user's chain", field="data.sourceChain")
        for field, chain in (("sourceChain", source), ("destinationChain", destination)):
            if not chain.startswith("eip155:"):
                raise ProtocolError("should be an EVM chain", field=f"data.{field}")
        if destination == source:
            raise ProtocolError("is the same as the source chain", field="data.destinationChain")
        self._check_funds(token=self.data.token)
        return self

    @classmethod
    def of(
        cls,
        token: str,
        amount: int,
        destination_chain: str,
        *,
        min_amount_out: int | None = None,
        bridge: str | None = None,
        **options: Unpack[IntentOptions],
    ) -> Self:
        """`user=` is required, and names the source chain. The token is an address there, or `native`.

        `amount` is in base units of that token, and `min_amount_out` in those of the one that arrives.
        """
        if (user := options.get("user")) is None:
            raise ProtocolError("is required", field="user")
        data = {"sourceChain": user.chain, "destinationChain": destination_chain, "token": token}
        return cls._new(data | {"amount": amount, "bridge": bridge, "minAmountOut": min_amount_out}, options)


OutputIntent = SwapIntent | BridgeIntent
"""The intents whose quotes name an `amountOut`, and are ranked by it."""

# The last two have a prefix, since a bare BRIDGE or REASONING is a capability of anyone's own.
TYPED_INTENTS = (TextIntent, SwapIntent, TransferIntent, BridgeIntent, ReasoningIntent)


def _class_for(capabilities: Sequence[object]) -> type[Intent]:
    kinds = [kind for kind in TYPED_INTENTS if kind.capability in capabilities]
    if len(kinds) > 1:
        named = " and ".join(str(kind.capability) for kind in kinds)
        raise ProtocolError(f"may name only one of {named}", field="capabilities")
    return kinds[0] if kinds else Intent


def parse_intent(text: str | bytes) -> Intent:
    """Read an intent, as the subclass that its capabilities call for."""
    return Intent.from_dict(load_json(text))
