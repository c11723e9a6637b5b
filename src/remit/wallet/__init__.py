"""Proves that a response does what its intent asked, then carries it out once."""

from remit.chains.signer import Signer
from remit.wallet.accounts import Account
from remit.wallet.grants import Grant
from remit.wallet.notices.channels import Channel
from remit.wallet.notices.notice import Notice
from remit.wallet.plans import Allowance, Change, Order, Plan
from remit.wallet.policy import Fees, Limit, Policy, PriceFloor
from remit.wallet.receipts import Receipt, Transaction
from remit.wallet.refusals import Reason, RefusalCode, Refused
from remit.wallet.verdicts import Approval, ApprovalRequired, Bounds, Request, Verdict
from remit.wallet.wallet import Wallet

__all__ = [
    "Account",
    "Allowance",
    "Approval",
    "ApprovalRequired",
    "Bounds",
    "Change",
    "Channel",
    "Fees",
    "Grant",
    "Limit",
    "Notice",
    "Order",
    "Plan",
    "Policy",
    "PriceFloor",
    "Reason",
    "Receipt",
    "RefusalCode",
    "Refused",
    "Request",
    "Signer",
    "Transaction",
    "Verdict",
    "Wallet",
]
