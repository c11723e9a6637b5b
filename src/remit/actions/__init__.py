"""Ready-made actions over a Client and a Wallet: ask, swap and send, for apps and for chat agents."""

from remit.actions.chat import add_wallet_actions
from remit.actions.desk import Confirm, Desk
from remit.actions.holdings import Holdings, holdings
from remit.actions.runs import Bid, Run, Step
from remit.actions.typed import ask_intent, send_intent, swap_intent

__all__ = [
    "Bid",
    "Confirm",
    "Desk",
    "Holdings",
    "Run",
    "Step",
    "add_wallet_actions",
    "ask_intent",
    "holdings",
    "send_intent",
    "swap_intent",
]
