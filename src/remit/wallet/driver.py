"""The seam between the wallet and a family of chains. A driver stores nothing."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple, Protocol

from remit.chains.config import Token
from remit.chains.rpc_replies import RpcUnavailable
from remit.protocol import RemitError, Response
from remit.wallet.plans import Order, Plan
from remit.wallet.receipts import Receipt, Transaction

if TYPE_CHECKING:
    from remit.wallet.authorizer import Authorizer


class Finding(Enum):
    """What a node can say about a payment's action."""

    SEEN = auto()
    """It holds the action, in its pool or in a block."""
    AWAITED = auto()
    """It will be able to tell how the payment ends."""
    ABSENT = auto()
    """It shows that the action has not landed, and would wait for it for ever."""
    UNTRACEABLE = auto()
    """The action can land no more, and the node cannot say whether it did."""
    NO_ANSWER = auto()


@dataclass(frozen=True, slots=True)
class Observation:
    receipt: Receipt
    """As the chain now shows it."""
    finding: Finding
    unsent: tuple[Transaction, ...] = ()
    """Stored transactions that the node lacks, and should have."""
    blocked: bool = False
    """The node lacks an earlier transaction of the account, without which this one cannot land."""


class Unmined(NamedTuple):
    """What may yet leave the account by one nonce."""

    nonce: int
    token: str
    units: int
    fee: int


class LastFinal(NamedTuple):
    """The account's newest transaction in a final block."""

    mined_at: float
    nonce: int


@dataclass(frozen=True, slots=True)
class Neighbours:
    """What the account's other payments mean for this one. Its size does not grow with the history."""

    next_nonce: int = 0
    """The first nonce above those of every pending payment."""
    last_final: LastFinal | None = None
    unmined: Sequence[Unmined] = ()
    in_lane: Sequence[Receipt] = ()
    """The other pending payments in this one's lane."""
    authorized: Counter[str] = field(default_factory=Counter)
    """What open authorizations may yet take, by token address."""
    first_mined: int | None = None
    """The lowest nonce that was last seen in a block that is not final."""
    is_as_examined: bool = False
    """This payment was examined a moment ago, and all that its simulation may have missed is listed here."""


IsOurs = Callable[[str], Awaitable[bool]]
"""Whether a transaction's hash belongs to one of the wallet's payments."""


class Reader(Protocol):
    """One address on one chain, and the connection to that chain's node."""

    async def balances(self) -> dict[str, int]:
        """The account's holdings of the chain's coin and each listed token, by symbol."""

    async def close(self) -> None: ...


class Driver(Reader, Protocol):
    """One account on one chain. RpcError and RpcUnavailable may leave any method that asks a node."""

    confirms_at_once: bool
    """Whether a look straight after sending is likely to find the transaction."""
    simulates_to_sign: bool
    """Whether `proceed` checks a call afresh before it signs, unless it `is_as_examined`."""
    authorizer: "Authorizer"
    """For the same account's payments that their payee submits."""

    def check_recipient(self, address: str) -> None:
        """Raise Refused if funds sent there are known to be lost."""

    async def has_been_used(self, address: str, token: Token) -> bool:
        """Whether an address has a nonce, code or a balance. A mistyped one almost never has."""

    async def examine(self, order: Order, response: Response) -> Plan:
        """Decode and simulate. Raise Refused unless the response does what the order says, and no more."""

    async def most_costs(self, order: Order) -> tuple[int, int]:
        """The network fee and the rent to allow for an order, before an agent has written its transaction."""

    def lane(self, order: Order, plan: Plan) -> str | None:
        """What this payment must take turns at with others, if anything."""

    async def observe(self, receipts: Sequence[Receipt], is_ours: IsOurs) -> list[Observation]:
        """Look pending payments up, in a bounded number of round trips. It never signs and never sends."""

    def is_due(self, receipt: Receipt) -> bool:
        """Whether `proceed` has something to decide or sign."""

    async def proceed(self, receipt: Receipt, neighbours: Neighbours) -> Receipt:
        """Take the payment's next step, which may be to sign. For one that is given up, that only undoes.

        It may raise Refused for a payment that has not been stored yet. It sends nothing.
        """

    async def speed_up(self, receipt: Receipt, neighbours: Neighbours) -> Receipt:
        """Sign the step that hangs with a higher fee, or raise RemitError to say why not."""

    def check_cancel(self, receipt: Receipt) -> None:
        """Raise RemitError if the action can no longer be stopped."""

    async def send(self, transactions: Sequence[Transaction]) -> Mapping[str, str]:
        """Broadcast stored bytes, many at a time. Returns why the node did not take some, by hash."""

    async def average_output(self, order: Order, pool: str, window_s: int) -> int:
        """What the order's amount buys at a pool's time-averaged price. Raises Refused if it cannot tell."""

    async def diagnose(self) -> list[str]:
        """What is wrong with the node or the chain's settings, each with how to mend it."""


SLOW_SIGNER_S = 5
"""If a signer takes longer than this, the chain is asked again before its signature is used."""


@contextmanager
def reading_replies(chain: str) -> Iterator[None]:
    """Treat a node's reply that is not of the standard form as no reply, wherever a driver trips over it."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        if isinstance(error, RemitError):
            raise
        raise RpcUnavailable(f"the node of {chain} gave a reply that is not of the standard form") from error
