"""The seam between the wallet and a family of chains."""

from collections.abc import Sequence
from typing import Protocol

from remit.protocol import Response
from remit.wallet.plans import Order, Plan
from remit.wallet.receipts import Receipt


class Book(Protocol):
    """One commit's record, handed to a driver while the wallet is the account's only writer."""

    @property
    def receipt(self) -> Receipt:
        """As last saved. A new commit has no transactions, and is not stored before its first `save`."""

    @property
    def others(self) -> Sequence[Receipt]:
        """The account's other pending commits on this chain, oldest first."""

    async def save(self, receipt: Receipt) -> None:
        """Store it durably. Signed bytes are saved before they leave the process.

        The first save reserves the budget in the same transaction, and raises Refused if that is spent,
        or if another commit already holds one of these very transactions.
        """


class Driver(Protocol):
    """One account on one chain. RpcError and RpcUnavailable may leave any method."""

    async def examine(self, order: Order, response: Response) -> Plan:
        """Decode and simulate. Raise Refused unless the response does what the order says, and no more."""

    async def advance(self, book: Book) -> None:
        """Do all that can be done for a pending commit without waiting: look up, sign, save, broadcast.

        It is called again and again, also after a crash at any point. Before the first save it may raise
        Refused; after it, the commit ends only by a saved final status.
        """

    async def speed_up(self, book: Book) -> None:
        """Offer a higher fee for the step that hangs, or raise RemitError to say why not."""

    async def cancel(self, book: Book) -> None:
        """Try to keep the action from landing, or raise RemitError to say why not."""

    async def average_output(self, order: Order, pool: str, window_s: int) -> int:
        """What the order's amount buys at a pool's time-averaged price. Raises Refused if it cannot tell."""

    async def balances(self) -> dict[str, int]:
        """The account's holdings of the chain's coin and each listed token, by symbol."""

    async def diagnose(self) -> list[str]:
        """What is wrong with the node or the chain's settings, each with how to mend it."""

    async def close(self) -> None: ...
