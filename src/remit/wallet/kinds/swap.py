"""A swap: an exact amount of one token leaves, and at least a minimum of another comes back."""

from decimal import Decimal

from remit.chains.config import Chain
from remit.protocol import Quote, SwapIntent, less_slippage
from remit.wallet.kinds.base import Kind, Show, listed_token
from remit.wallet.plans import Order
from remit.wallet.receipts import Receipt
from remit.wallet.refusals import RefusalCode, Refused


class SwapKind(Kind[SwapIntent]):
    name = verb = "swap"
    intent_type = SwapIntent
    bounds = frozenset({"slippage", "min_amount_out"})
    needs_price_floor = True

    def order(
        self, intent: SwapIntent, quote: Quote | None, chain: Chain, account: str, accounts: object = ()
    ) -> Order:
        swap = intent.data
        quoted = less_slippage(quote.amount_out or 0, swap.slippage) if quote else 0
        least_out = max(self.minimum(intent), quoted)
        if quote and not least_out:
            raise Refused(
                RefusalCode.MINIMUM_TOO_LOW,
                "neither the quote's amountOut nor the intent's minAmountOut promises any output",
            )
        return Order(
            kind=self.name,
            account=account,
            token_in=listed_token(chain, swap.input_token),
            amount=swap.amount,
            token_out=listed_token(chain, swap.output_token),
            least_out=least_out,
            recipient=account,
            dex=swap.dex,
        )

    def slippage(self, intent: SwapIntent) -> Decimal:
        return intent.data.slippage

    def minimum(self, intent: SwapIntent) -> int:
        return intent.data.min_amount_out or 0

    def with_minimum(self, intent: SwapIntent, units: int | None) -> SwapIntent:
        return intent.model_copy(update={"data": intent.data.model_copy(update={"min_amount_out": units})})

    def summary(self, intent: SwapIntent, show: Show) -> str:
        swap = intent.data
        return f"Swap {show(swap.amount, swap.input_token)} for {show(0, swap.output_token).split()[-1]}"

    def offered(self, intent: SwapIntent, quote: Quote, show: Show) -> str | None:
        return show(quote.amount_out, intent.data.output_token) if quote.amount_out else None

    def arrives(self, order: Order, least_out: int) -> str:
        return f"at least {order.token_out.show(least_out)}"

    def paid(self, receipt: Receipt) -> str:
        order = receipt.order
        if receipt.received is None:
            bought = self.arrives(order, receipt.plan.least_out)
        else:
            bought = order.token_out.show(receipt.received)
        return f"swapped {order.token_in.show(order.amount)} for {bought}"
