"""What a kind of payment tells the wallet. Everything here is pure."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from remit.chains.config import Chain, Token
from remit.protocol import Delivery, Intent, Quote
from remit.protocol.formats import printable
from remit.wallet.charges import Offer
from remit.wallet.plans import Order
from remit.wallet.receipts import Receipt
from remit.wallet.refusals import RefusalCode, Refused

if TYPE_CHECKING:
    from remit.wallet.directory import Holder

Asked = TypeVar("Asked", bound=Intent)


@dataclass(frozen=True)
class Show:
    """Words for an amount in base units of the token at an address, on an intent's chain if it is known."""

    chain: Chain | None
    chains: Sequence[Chain] = ()

    def __call__(self, units: int, token: str) -> str:
        return (
            self.chain.show(units, token) if self.chain else f"{units} base units of {printable(token, 100)}"
        )

    def chain_with(self, chain_id: str) -> Chain | None:
        return next((each for each in self.chains if each.id == chain_id), None)


class Kind(ABC, Generic[Asked]):
    name: ClassVar[str]
    """As orders and receipts call it."""
    verb: ClassVar[str]
    """As commands and the history call it."""
    intent_type: type[Asked]
    bounds: ClassVar[frozenset[str]] = frozenset()
    """The fields of the intent's data that a repeated request may change under the same key."""
    needs_price_floor: ClassVar[bool] = False
    """Whether an agent names its price, so that the policy must have a figure of the owner's."""
    needs_listed_recipient: ClassVar[bool] = True
    """Whether a person is asked unless the policy's `recipients` list who is paid."""
    buys_content: ClassVar[bool] = False
    """Whether its caller hands the authorization to a seller, and is owed content for it."""

    def is_asked_by(self, intent: Intent) -> bool:
        return isinstance(intent, self.intent_type)

    def read_offer(self, text: str) -> Offer:
        """Read what a payment of this kind is made from, as it was stored."""
        return Delivery.from_json(text)

    # What may leave, and what must arrive

    @abstractmethod
    def order(
        self,
        intent: Asked,
        quote: Quote | None,
        chain: Chain,
        account: str,
        accounts: Sequence["Holder"] = (),
    ) -> Order:
        """Restate an intent with the owner's own token list. Before there is a quote, it is None.

        `accounts` are all the wallet's own, which a bridge needs.
        """

    def slippage(self, intent: Asked) -> Decimal:
        """How far below its quote the payment may end, in percent."""
        return Decimal(0)

    def minimum(self, intent: Asked) -> int:
        """The least output that the caller has named, or 0."""
        return 0

    def with_minimum(self, intent: Asked, units: int | None) -> Asked:
        """The same request with another least output, if this kind has one."""
        return intent

    def least_approved(self, intent: Asked, order: Order, least_out: int) -> int:
        """The least output that a person is asked to accept, for a response that promises `least_out`."""
        return least_out

    def is_tighter(self, new: Asked, old: Asked) -> bool:
        """Whether what is within `old`'s bounds could be outside `new`'s."""
        return self.minimum(new) > self.minimum(old) or self.slippage(new) < self.slippage(old)

    def identity(self, intent: Asked) -> dict[str, Any]:
        """What makes two intents the same request: everything but their ids, metadata and bounds."""
        fields = intent.model_dump(exclude={"id": True, "metadata": True, "data": set(self.bounds)})
        return {part: _in_one_case(value) for part, value in fields.items()}

    # Its wording

    @abstractmethod
    def summary(self, intent: Asked, show: Show) -> str:
        """The request in one line."""

    def shown(self, intent: Asked) -> dict[str, Any]:
        """The intent as a run shows it."""
        return intent.to_dict()

    def offered(self, intent: Asked, quote: Quote, show: Show) -> str | None:
        """What a quote offers, if quotes differ in more than their fees."""
        return None

    @abstractmethod
    def arrives(self, order: Order, least_out: int) -> str:
        """For the preview: what the recipient is sure to get."""

    def notes_on(self, order: Order, least_out: int) -> Sequence[tuple[str, str]]:
        """For the preview: further lines, each a label and a text."""
        return ()

    @abstractmethod
    def paid(self, receipt: Receipt) -> str:
        """What a confirmed payment did."""


class LocalKind(Kind[Intent]):
    """A kind whose intents never reach a hub."""

    @property
    def capability(self) -> str:
        return f"remit:{self.name}"

    def is_asked_by(self, intent: Intent) -> bool:
        return intent.capabilities == (self.capability,)

    def order(
        self, intent: Intent, quote: Quote | None, chain: Chain, account: str, accounts: object = ()
    ) -> Order:
        raise Refused(RefusalCode.NOT_BOUND, f"no agent's response can answer `{self.verb}`")


class BundleKind(LocalKind):
    """A plan or a batch. It has no order and no receipt, since each of its parts has its own."""

    def arrives(self, order: Order, least_out: int) -> str:
        raise TypeError(f"a {self.name} has no order")

    def paid(self, receipt: Receipt) -> str:
        raise TypeError(f"a {self.name} has no receipt")


def listed_token(chain: Chain, address: str) -> Token:
    if (token := chain.find_token(address)) is None:
        raise Refused(
            RefusalCode.UNKNOWN_TOKEN, f"{address} is not among this wallet's tokens on {chain.name}"
        )
    return token


def _in_one_case(value: object) -> object:
    """Letter case means nothing in a hex address."""
    if isinstance(value, dict):
        return {name: _in_one_case(each) for name, each in value.items()}
    return value.lower() if isinstance(value, str) and value.startswith("0x") else value
