"""Proves that a response does what its intent asked, then carries it out once.

Each name is loaded on first use, so that a program with a grant loads the types that it shows, and no wallet.
"""

from typing import TYPE_CHECKING

from remit.support.exports import on_first_use

if TYPE_CHECKING:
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

_HOMES = {
    "chains.signer": ("Signer",),
    "wallet.accounts": ("Account",),
    "wallet.grants": ("Grant",),
    "wallet.notices.channels": ("Channel",),
    "wallet.notices.notice": ("Notice",),
    "wallet.plans": ("Allowance", "Change", "Order", "Plan"),
    "wallet.policy": ("Fees", "Limit", "Policy", "PriceFloor"),
    "wallet.receipts": ("Receipt", "Transaction"),
    "wallet.refusals": ("Reason", "RefusalCode", "Refused"),
    "wallet.verdicts": ("Approval", "ApprovalRequired", "Bounds", "Request", "Verdict"),
    "wallet.wallet": ("Wallet",),
}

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

if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, _HOMES)
