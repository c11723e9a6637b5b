"""The chain of signatures from an intent to its response, and the rules that link each to the last."""

import json
from dataclasses import dataclass
from typing import Self

from remit.protocol.deals import Acceptance, Outcome, Quote
from remit.protocol.errors import ProtocolError
from remit.protocol.intents import ChainIntent, Intent, OutputIntent, WordsIntent
from remit.protocol.responses import BaseResponse, Response
from remit.protocol.signing import MAX_TOKEN_CHARS, Signed, verify
from remit.protocol.wire import load_json


def _require(holds: object, field: str, problem: str, code: str = "not_bound") -> None:
    if not holds:
        raise ProtocolError(problem, field=field, code=code)


def response_type(intent: Intent) -> str:
    """The type of response that answers this intent."""
    if not isinstance(intent, ChainIntent):
        return "text"
    return "sol_tx" if intent.user.chain.startswith("solana:") else "eth_tx"


def check_terms(intent: Intent, quote: Quote) -> None:
    """Raise unless the quote offers what the intent asks, at a fee that it allows."""
    _require(quote.intent_id == intent.id, "quote.intentId", "the quote is for another intent")
    cheap_enough = quote.total_fee <= intent.metadata.max_fee
    _require(cheap_enough, "quote.agentFee", "with devFee, it is above the intent's maxFee", "fee_too_high")
    if isinstance(intent, OutputIntent):
        _require(
            quote.amount_out, "quote.amountOut", "is needed to bid on a swap or a bridge", "invalid_message"
        )
        enough = (quote.amount_out or 0) >= (intent.data.min_amount_out or 0)
        _require(enough, "quote.amountOut", "is below the intent's minAmountOut", "output_too_low")


def check_quote(intent: Signed[Intent], quote: Signed[Quote]) -> None:
    """Raise unless this is a complete bid, by its signer, on this very intent."""
    _require(quote.answers == intent.digest, "quote.intentId", "the quote is for another intent")
    _require(quote.message.agent_id == quote.signer, "quote.agentId", "is not the key that signed the quote")
    _require(quote.message.id, "quote.id", "is required in a signed quote", "invalid_message")
    _require(quote.message.expires_at, "quote.expiresAt", "is required in a signed quote", "invalid_message")
    check_terms(intent.message, quote.message)


def check_acceptance(intent: Signed[Intent], quote: Signed[Quote], acceptance: Signed[Acceptance]) -> None:
    """Raise unless the intent's owner accepted this very quote."""
    choice, offer = acceptance.message, quote.message
    _require(acceptance.signer == intent.signer, "acceptance", "is not signed by the intent's owner")
    named = (choice.intent_id, choice.quote_id, choice.agent_id) == (offer.intent_id, offer.id, quote.signer)
    _require(named and acceptance.answers == quote.digest, "acceptance.quoteId", "is another quote")


def check_response(
    intent: Intent, quote: Signed[Quote], acceptance: Signed[Acceptance], response: Signed[BaseResponse]
) -> None:
    """Raise unless the winner answered this very acceptance, with its quote unchanged."""
    answer = response.message
    _require(response.signer == quote.signer == answer.agent_id, "agentId", "is not the accepted agent")
    _require(response.answers == acceptance.digest, "response", "answers another acceptance")
    _require(answer.quote == quote.message, "quote", "differs from the quote that was accepted")
    _require(answer.type == response_type(intent), "type", f"should be {response_type(intent)}")


def check_outcome(acceptance: Signed[Acceptance], outcome: Signed[Outcome]) -> None:
    """Raise unless the client who signed this acceptance says how it ended."""
    said, choice = outcome.message, acceptance.message
    _require(outcome.signer == acceptance.signer, "outcome", "is not signed by the intent's owner")
    named = (said.intent_id, said.quote_id) == (choice.intent_id, choice.quote_id)
    _require(named and outcome.answers == acceptance.digest, "outcome", "answers another acceptance")


@dataclass(frozen=True, slots=True)
class Delivery:
    """A signed response with its intent, quote and acceptance. The constructor checks their links."""

    signed_intent: Signed[Intent]
    signed_quote: Signed[Quote]
    signed_acceptance: Signed[Acceptance]
    signed_response: Signed[BaseResponse]

    def __post_init__(self) -> None:
        intent, quote, acceptance = self.signed_intent, self.signed_quote, self.signed_acceptance
        check_quote(intent, quote)
        check_acceptance(intent, quote, acceptance)
        check_response(intent.message, quote, acceptance, self.signed_response)

    @property
    def intent(self) -> Intent:
        """The intent as the client wrote it, context included."""
        intent, context = self.signed_intent.message, self.acceptance.context
        return intent.with_context(context) if context and isinstance(intent, WordsIntent) else intent

    @property
    def quote(self) -> Quote:
        return self.signed_quote.message

    @property
    def acceptance(self) -> Acceptance:
        return self.signed_acceptance.message

    @property
    def response(self) -> Response:
        assert isinstance(self.signed_response.message, Response)
        return self.signed_response.message

    def to_json(self) -> str:
        return json.dumps(
            {
                "intent": self.signed_intent.token,
                "quote": self.signed_quote.token,
                "acceptance": self.signed_acceptance.token,
                "response": self.signed_response.token,
            }
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote, verifying all four signatures and their links."""
        tokens = load_json(text, max_bytes=4 * MAX_TOKEN_CHARS)
        for name in ("intent", "quote", "acceptance", "response"):
            _require(isinstance(tokens, dict) and name in tokens, name, "is required", "invalid_message")
        return cls(
            verify(tokens["intent"], Intent),
            verify(tokens["quote"], Quote),
            verify(tokens["acceptance"], Acceptance),
            verify(tokens["response"], BaseResponse),
        )
