"""The first check, Bound: does this response answer this intent, here and now? Pure, given the time."""

from remit.chains.config import Chain, Token
from remit.protocol import EthTxResponse, Intent, Quote, Response, SwapIntent, TransferIntent, less_slippage
from remit.protocol.delivery import response_type
from remit.wallet.plans import Order
from remit.wallet.refusals import RefusalCode, Refused


def check_bound(intent: Intent, response: Response, now: float) -> None:
    """What signatures do not show. A Delivery has proved who said what."""
    if response.intent_id != intent.id:
        raise Refused(RefusalCode.NOT_BOUND, "the response is for another intent")
    if response.type != response_type(intent):
        raise Refused(
            RefusalCode.NOT_BOUND,
            f"the response is {response.type}, and the intent calls for {response_type(intent)}",
        )
    if response.quote.total_fee > intent.metadata.max_fee:
        raise Refused(RefusalCode.NOT_BOUND, "the quote's fees are above the intent's maxFee")
    if isinstance(response, EthTxResponse) and response.metadata and intent.user:
        built_for = f"eip155:{response.metadata.chain_id}"
        if built_for != intent.user.chain:
            raise Refused(
                RefusalCode.WRONG_CHAIN, f"the transaction is for {built_for}, not {intent.user.chain}"
            )
    if intent.metadata.deadline is not None and now >= intent.metadata.deadline:
        raise Refused(RefusalCode.DEADLINE_PASSED, "the intent's deadline has passed")
    if response.quote.expired(now):
        raise Refused(RefusalCode.QUOTE_EXPIRED, "the quote has expired")


def order_for(intent: SwapIntent | TransferIntent, quote: Quote | None, chain: Chain, account: str) -> Order:
    """Restate an intent with the owner's own token list. Before there is a quote, pass None."""
    if isinstance(intent, TransferIntent):
        token, amount = _listed(chain, intent.data.token), intent.data.amount
        return Order(
            kind="transfer",
            account=account,
            token_in=token,
            amount=amount,
            token_out=token,
            least_out=amount,
            recipient=intent.data.to,
        )
    swap = intent.data
    quoted = less_slippage(quote.amount_out or 0, swap.slippage) if quote else 0
    least_out = max(swap.min_amount_out or 0, quoted)
    if quote and not least_out:
        raise Refused(
            RefusalCode.MINIMUM_TOO_LOW,
            "neither the quote's amountOut nor the intent's minAmountOut promises any output",
        )
    return Order(
        kind="swap",
        account=account,
        token_in=_listed(chain, swap.input_token),
        amount=swap.amount,
        token_out=_listed(chain, swap.output_token),
        least_out=least_out,
        recipient=account,
        dex=swap.dex,
    )


def _listed(chain: Chain, address: str) -> Token:
    if (token := chain.find_token(address)) is None:
        raise Refused(
            RefusalCode.UNKNOWN_TOKEN, f"{address} is not among this wallet's tokens on {chain.name}"
        )
    return token
