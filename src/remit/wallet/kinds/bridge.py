"""A bridge: an exact amount of a token leaves, and the same address gets that token on another chain."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from remit.chains.config import Chain
from remit.chains.evm.bridges import at_par, routes
from remit.protocol import BridgeIntent, Quote
from remit.protocol.formats import printable
from remit.wallet.kinds.base import Kind, Show, listed_token
from remit.wallet.plans import Order
from remit.wallet.receipts import Receipt
from remit.wallet.refusals import RefusalCode, Refused

if TYPE_CHECKING:
    from remit.wallet.directory import Holder

MAX_FILL_S = 6 * 3600
"""The longest that a deposit may wait for its fill."""


class BridgeKind(Kind[BridgeIntent]):
    name = verb = "bridge"
    intent_type = BridgeIntent
    bounds = frozenset({"min_amount_out"})

    def order(
        self,
        intent: BridgeIntent,
        quote: Quote | None,
        chain: Chain,
        account: str,
        accounts: Sequence["Holder"] = (),
    ) -> Order:
        asked, token = intent.data, listed_token(chain, intent.data.token)
        destination = _destination(asked.destination_chain, account, accounts)
        if not (found := routes(chain, destination, token.address, asked.bridge)):
            called = f" called {printable(asked.bridge)}" if asked.bridge else ""
            why = f"{chain.name} and {destination.name} list no bridge{called} that carries {token.symbol}"
            raise Refused(RefusalCode.NO_BRIDGE, why)
        arriving = found[0].arriving
        least_out = max(self.minimum(intent), (quote and quote.amount_out) or 0)
        if quote and not least_out:
            raise Refused(RefusalCode.MINIMUM_TOO_LOW, "the quote's amountOut promises no output")
        if least_out > at_par(asked.amount, token, arriving):
            why = f"nobody would pay {arriving.show(least_out)} for a deposit of {token.show(asked.amount)}"
            raise Refused(RefusalCode.WRONG_AMOUNT, why)
        return Order(
            kind=self.name,
            account=account,
            token_in=token,
            amount=asked.amount,
            token_out=arriving,
            least_out=least_out,
            recipient=account,
            dex=asked.bridge,
            destination=destination.id,
            destination_name=destination.name,
        )

    def minimum(self, intent: BridgeIntent) -> int:
        return intent.data.min_amount_out or 0

    def with_minimum(self, intent: BridgeIntent, units: int | None) -> BridgeIntent:
        return intent.model_copy(update={"data": intent.data.model_copy(update={"min_amount_out": units})})

    def least_approved(self, intent: BridgeIntent, order: Order, least_out: int) -> int:
        """A relayer's fee follows gas prices while a person reads, so it may rise by half, as theirs may."""
        return max(least_out - order.bridge_fee // 2, least_out // 2 + 1, self.minimum(intent))

    def summary(self, intent: BridgeIntent, show: Show) -> str:
        asked = intent.data
        to = there.name if (there := show.chain_with(asked.destination_chain)) else asked.destination_chain
        return f"Bridge {show(asked.amount, asked.token)} to {to}"

    def offered(self, intent: BridgeIntent, quote: Quote, show: Show) -> str | None:
        there = show.chain_with(intent.data.destination_chain)
        found = routes(show.chain, there, intent.data.token) if show.chain and there else []
        return found[0].arriving.show(quote.amount_out) if found and quote.amount_out else None

    def arrives(self, order: Order, least_out: int) -> str:
        return f"at least {order.token_out.show(least_out)} on {order.destination_name}"

    def notes_on(self, order: Order, least_out: int) -> Sequence[tuple[str, str]]:
        quoted, most = (
            order.token_out.show(each.bridge_fee) for each in (order, order.changed(least_out=least_out))
        )
        return (
            ("Bridge fee", quoted if most == quoted else f"at most {most} ({quoted} as quoted)"),
            ("If unfilled", f"a refund falls due within {MAX_FILL_S // 3600} hours, and takes hours more"),
        )

    def paid(self, receipt: Receipt) -> str:
        order = receipt.order
        sent = f"bridged {order.token_in.show(order.amount)}"
        if receipt.received is None:
            return f"{sent} for {self.arrives(order, receipt.plan.least_out)}"
        return f"{sent}, and {order.token_out.show(receipt.received)} arrived on {order.destination_name}"


def _destination(chain_id: str, address: str, accounts: Sequence["Holder"]) -> Chain:
    """Funds go only where this wallet can see them arrive, and can spend them."""
    there = [each for each in accounts if each.chain.id == chain_id]
    if not there:
        raise Refused(RefusalCode.WRONG_CHAIN, f"this wallet is not set up for the chain {chain_id}")
    if not any(each.is_(chain_id, address) for each in there):
        why = (
            f"a bridge pays the address that it leaves, {address}, and on {there[0].chain.name} this wallet "
            f"is {there[0].address}; give both chains the same key"
        )
        raise Refused(RefusalCode.WRONG_ACCOUNT, why)
    return there[0].chain
