"""Every reason for which the wallet says no."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from remit.protocol import RemitError
from remit.wallet.plans import Record


class RefusalCode(StrEnum):
    """Stable names. docs/errors.md explains each."""

    # Bound: the response answers this intent, for this wallet.
    NOT_BOUND = "not_bound"
    QUOTE_EXPIRED = "quote_expired"
    DEADLINE_PASSED = "deadline_passed"
    WRONG_CHAIN = "wrong_chain"
    WRONG_ACCOUNT = "wrong_account"
    UNKNOWN_TOKEN = "unknown_token"
    UNKNOWN_KIND = "unknown_kind"
    NO_BRIDGE = "no_bridge"

    # Decoded: the bytes say what the intent says.
    UNKNOWN_TARGET = "unknown_target"
    UNDECODABLE = "undecodable"
    FORBIDDEN_CALL = "forbidden_call"
    WRONG_TOKEN = "wrong_token"
    WRONG_DOMAIN = "wrong_domain"
    WRONG_AMOUNT = "wrong_amount"
    PRICE_TOO_HIGH = "price_too_high"
    WRONG_RECIPIENT = "wrong_recipient"
    WRONG_VALUE = "wrong_value"
    MINIMUM_TOO_LOW = "minimum_too_low"
    BAD_DEADLINE = "bad_deadline"
    MESSAGE_MISMATCH = "message_mismatch"
    BAD_SIGNATURE = "bad_signature"
    DURABLE_NONCE = "durable_nonce"
    TOO_LARGE = "too_large"

    # Simulated: state changes as intended, and no further.
    NO_CODE = "no_code"
    SIMULATION_UNSUPPORTED = "simulation_unsupported"
    SIMULATION_FAILED = "simulation_failed"
    INSUFFICIENT_FUNDS = "insufficient_funds"
    OUTPUT_TOO_LOW = "output_too_low"
    UNEXPECTED_CHANGE = "unexpected_change"
    NETWORK_FEE_TOO_HIGH = "network_fee_too_high"

    # Allowed: the owner's limits, which no approval lifts.
    OVER_TRANSACTION_LIMIT = "over_transaction_limit"
    OVER_DAILY_LIMIT = "over_daily_limit"
    SLIPPAGE_TOO_HIGH = "slippage_too_high"
    BELOW_PRICE_FLOOR = "below_price_floor"
    TOKEN_NOT_ALLOWED = "token_not_allowed"
    AGENT_NOT_ALLOWED = "agent_not_allowed"
    PRIVATE_ADDRESS = "private_address"
    INSECURE_URL = "insecure_url"
    DENIED = "denied"
    CANCELLED = "cancelled"
    FROZEN = "frozen"
    NOT_GRANTED = "not_granted"
    OVER_GRANT_LIMIT = "over_grant_limit"
    GRANT_ENDED = "grant_ended"
    ALREADY_SENT = "already_sent"

    # Allowed: what the policy does not cover, and a person may approve.
    NO_BUDGET = "no_budget"
    NO_PRICE_FLOOR = "no_price_floor"
    BRIDGE_FEE_NOT_COVERED = "bridge_fee_not_covered"
    RECIPIENT_NOT_LISTED = "recipient_not_listed"
    HOST_NOT_LISTED = "host_not_listed"
    APPROVAL_REQUIRED = "approval_required"
    OUTSIDE_APPROVAL = "outside_approval"
    PLAN_FROM_WORDS = "plan_from_words"


@dataclass(frozen=True, slots=True)
class Reason:
    code: RefusalCode
    message: str


class Problem(Record):
    """An error as a record keeps it."""

    code: str
    message: str


class Refused(RemitError):
    """The wallet will not sign. `code` is the first reason's."""

    def __init__(self, code: RefusalCode, message: str, *more: Reason) -> None:
        self.reasons = (Reason(code, message), *more)
        super().__init__("; ".join(reason.message for reason in self.reasons), code=code)

    @classmethod
    def of(cls, reasons: Sequence[Reason]) -> "Refused":
        return Refused(reasons[0].code, reasons[0].message, *reasons[1:])
