"""A transfer: an exact amount of a token leaves, and a recipient gets it."""

from remit.chains.config import Chain
from remit.protocol import Quote, TransferIntent
from remit.protocol.formats import printable
from remit.wallet.kinds.base import Kind, Show, listed_token
from remit.wallet.plans import Order
from remit.wallet.receipts import Receipt


class TransferKind(Kind[TransferIntent]):
    name = "transfer"
    verb = "send"
    intent_type = TransferIntent

    def order(
        self, intent: TransferIntent, quote: Quote | None, chain: Chain, account: str, accounts: object = ()
    ) -> Order:
        token, amount = listed_token(chain, intent.data.token), intent.data.amount
        return Order(
            kind=self.name,
            account=account,
            token_in=token,
            amount=amount,
            token_out=token,
            least_out=amount,
            recipient=intent.data.to,
        )

    def summary(self, intent: TransferIntent, show: Show) -> str:
        return f"Send {show(intent.data.amount, intent.data.token)} to {printable(intent.data.to, 100)}"

    def arrives(self, order: Order, least_out: int) -> str:
        return ("" if least_out == order.amount else "at least ") + order.token_out.show(least_out)

    def paid(self, receipt: Receipt) -> str:
        order = receipt.order
        return f"sent {order.token_in.show(order.amount)} to {order.recipient}"
