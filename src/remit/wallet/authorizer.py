"""The seam between the wallet and a family of chains, for payments that their payee submits."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from remit.protocol import RemitError
from remit.wallet.charges import Charge
from remit.wallet.driver import IsOurs, Neighbours, Observation
from remit.wallet.plans import Change, Order, Plan
from remit.wallet.receipts import Receipt, ReceiptStatus
from remit.wallet.refusals import RefusalCode, Refused


class Authorizer(ABC):
    """One account on one chain. An authorization is signed once, and after that it is only watched."""

    confirms_at_once = False

    @abstractmethod
    async def examine(self, order: Order, charge: Charge) -> Plan:
        """Raise Refused unless an authorization on these terms could be used."""

    @abstractmethod
    async def proceed(self, receipt: Receipt, neighbours: Neighbours) -> Receipt:
        """Sign it."""

    @abstractmethod
    async def observe(self, receipts: Sequence[Receipt], is_ours: IsOurs) -> list[Observation]:
        """Look open authorizations up, in a bounded number of round trips."""

    def lane(self, order: Order, plan: Plan) -> str | None:
        return None

    def is_due(self, receipt: Receipt) -> bool:
        return False

    async def speed_up(self, receipt: Receipt, neighbours: Neighbours) -> Receipt:
        raise RemitError("an authorization is submitted by its payee", code="nothing_to_speed_up")

    def check_cancel(self, receipt: Receipt) -> None:
        """A cancelled one is not handed out again, and ends when it lapses unused."""
        if receipt.transactions[0].block is not None:
            raise RemitError("the authorization has been used already", code="cannot_cancel")


def plan_of(order: Order, life_s: int, **call: object) -> Plan:
    changes = [
        Change(account=account, token=order.token_in, delta=delta)
        for account, delta in ((order.account, -order.amount), (order.recipient, order.amount))
    ]
    return Plan(changes=changes, least_out=order.amount, network_fee=0, life_s=life_s, call=call)


def require_funds(order: Order, free: int) -> None:
    if free < order.amount:
        show = order.token_in.show
        why = f"it needs {show(order.amount)}, and the wallet has {show(max(free, 0))} to spare"
        raise Refused(RefusalCode.INSUFFICIENT_FUNDS, why)


def require_in_time(*limits: float) -> None:
    if time.time() >= min(limits):
        raise Refused(RefusalCode.DEADLINE_PASSED, "the time to sign it has passed")


def as_seen(receipt: Receipt, detail: str, status: ReceiptStatus = "pending", **fields: object) -> Receipt:
    """A receipt as one look shows it. What an earlier look saw in a block may have left it since."""
    (signed,) = receipt.transactions
    unseen = {"hash": signed.authorization, "block": None, "mined_at": None, "status": status}
    return receipt.changed(status=status, detail=detail, transactions=(signed.changed(**unseen | fields),))


def unused(receipt: Receipt, *, has_lapsed: bool) -> Receipt:
    if has_lapsed:
        status, why = receipt.given_up or ("expired", "")
        return as_seen(receipt, f"{why and why + ', and '}the authorization lapsed unused", status)
    if receipt.given_up:
        return as_seen(
            receipt, f"{receipt.given_up[1]}; whoever has the authorization can use it until it lapses"
        )
    return as_seen(receipt, "waiting for the authorization to be used, or to lapse")
