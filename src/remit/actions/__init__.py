"""Ready-made actions over a Client and a Wallet: ask, swap, send and pay, for apps and for chat agents.

Each name is loaded on first use, so that `remit --help` can read `requests` without the wallet's libraries.
"""

from typing import TYPE_CHECKING

from remit.support.exports import on_first_use

if TYPE_CHECKING:
    from remit.actions.balances import holdings
    from remit.actions.batches import batch_intent
    from remit.actions.blocking import BlockingDesk
    from remit.actions.chat import add_wallet_actions
    from remit.actions.desk import Desk
    from remit.actions.errand import Confirm
    from remit.actions.held import Holdings
    from remit.actions.rows import BadRows, Row
    from remit.actions.runs import Run, RunPart
    from remit.actions.sheets import read_sheet
    from remit.actions.steps import plan_intent
    from remit.actions.typed import ask_intent, bridge_intent, pay_intent, send_intent, swap_intent
    from remit.wallet.payments import Bid, Step

_HOMES = {
    "actions.balances": ("holdings",),
    "actions.held": ("Holdings",),
    "actions.blocking": ("BlockingDesk",),
    "actions.chat": ("add_wallet_actions",),
    "actions.desk": ("Desk",),
    "actions.errand": ("Confirm",),
    "actions.typed": ("ask_intent", "bridge_intent", "pay_intent", "send_intent", "swap_intent"),
    "actions.batches": ("batch_intent",),
    "actions.rows": ("BadRows", "Row"),
    "actions.runs": ("Run", "RunPart"),
    "actions.sheets": ("read_sheet",),
    "actions.steps": ("plan_intent",),
    "wallet.payments": ("Bid", "Step"),
}

__all__ = [
    "BadRows",
    "Bid",
    "BlockingDesk",
    "Confirm",
    "Desk",
    "Holdings",
    "Row",
    "Run",
    "RunPart",
    "Step",
    "add_wallet_actions",
    "ask_intent",
    "batch_intent",
    "bridge_intent",
    "holdings",
    "pay_intent",
    "plan_intent",
    "read_sheet",
    "send_intent",
    "swap_intent",
]

if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, _HOMES)
