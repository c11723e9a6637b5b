"""Kinds that are paid by an authorization, which the payee submits. No agent is asked for a transaction."""

from typing import Any, ClassVar

from remit.chains.config import Chain
from remit.protocol import Intent, TransferIntent, User
from remit.protocol.formats import printable
from remit.wallet.charges import CHARGE_TTL_S, Charge, Offer
from remit.wallet.kinds.base import LocalKind, Show, listed_token
from remit.wallet.plans import ANYONE, Ceiling, Order
from remit.wallet.receipts import Receipt


class AuthorizedKind(LocalKind):
    """As it stands, its intent fixes every term. A subclass gives `name` and `verb`, and joins KINDS."""

    bounds: ClassVar[frozenset[str]] = frozenset({"lifeS"})

    def read_offer(self, text: str) -> Offer:
        return Charge.model_validate_json(text)

    def intent(self, user: User, token: str, amount: int, payee: str, life_s: int) -> Intent:
        terms = TransferIntent.of(token, amount, payee, user=user).data.to_dict()
        return Intent.custom(self.capability, terms | {"lifeS": life_s}, user=user)

    def charge(self, intent: Intent, now: float) -> Charge:
        terms: dict[str, Any] = intent.data
        return Charge(
            asked=intent.to_dict(),
            user=intent.user,
            token=terms["token"],
            amount=terms["amount"],
            payee=terms["to"],
            life_s=terms["lifeS"],
            expires_at=now + CHARGE_TTL_S,
        )

    def order_for(self, charge: Charge, chain: Chain, account: str) -> Order:
        """Restate a charge with the owner's own token list, or refuse it as more than was asked for."""
        token = listed_token(chain, charge.token)
        return Order(
            kind=self.name,
            account=account,
            token_in=token,
            amount=charge.amount,
            token_out=token,
            least_out=charge.amount,
            recipient=charge.payee or ANYONE,
        )

    def ceiling(self, intent: Intent) -> Ceiling | None:
        """The most that its payee may ask, if the intent leaves the amount to the payee."""
        return None

    def via(self, intent: Intent) -> str:
        """How the authorization reaches its payee, if a person should see that."""
        return ""

    def notes(self, intent: Intent) -> list[tuple[str, str]]:
        """The last lines of its preview, each a label and a text."""
        return []

    def summary(self, intent: Intent, show: Show) -> str:
        terms = intent.data
        return f"Pay {show(int(terms['amount']), terms['token'])} to {printable(terms['to'], 100)}"

    def arrives(self, order: Order, least_out: int) -> str:
        return ("up to " if order.recipient == ANYONE else "") + order.token_out.show(least_out)

    def paid(self, receipt: Receipt) -> str:
        order = receipt.order
        return f"paid {order.token_in.show(order.amount)} to {order.recipient}"
