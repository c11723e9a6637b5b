"""The first check, Bound: does this response answer this intent, here and now? Pure, given the time."""

from remit.protocol import EthTxResponse, Intent, Response
from remit.protocol.delivery import response_type
from remit.wallet.refusals import RefusalCode, Refused


def check_bound(intent: Intent, response: Response, now: float) -> None:
    """Refuse a response that is for another intent or chain, or too late. A Delivery proves who sent it."""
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
