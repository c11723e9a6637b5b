"""What a caller does next with a payment. Pure, given the time."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from remit.wallet.payments import Payment, Stage
from remit.wallet.verdicts import Approval


class Next(Enum):
    ANSWER = auto()
    """Have an agent answer a question or a task, which moves no funds."""
    AUCTION = auto()
    """Fetch what would be signed, since there is nothing yet or it has expired."""
    CONFIRM = auto()
    """Ask a person at the caller's own prompt."""
    HOLD = auto()
    """Leave a request for the owner to approve later."""
    COMMIT = auto()
    """Check it, and sign if the policy or an approval allows."""
    JOIN = auto()
    """Wait for the call that is working on it, or take over an approval that nobody is carrying out."""
    PRESENT = auto()
    """Hand the stored authorization to its seller."""
    FOLLOW = auto()
    """Wait for the chain, or for a bundle's parts."""
    STOP = auto()
    """Nothing is left for this caller to do."""


@dataclass
class Stance:
    """What one call brings to a payment. None of it is stored, so a yes at a prompt dies with its process."""

    runner: str
    asks: Literal["policy", "prompt", "inbox"]
    """Who decides: the policy where it can, a person at the caller's prompt, or always a person later."""
    approval: Approval | None = None
    may_join: bool = False
    """Whether it should wait for another runner, and take over an approval that nobody is carrying out."""
    presents: Literal["again", "first", "never"] = "first"
    """When it hands an authorization to its seller: also after a reply without content, or only before."""


def next_step(payment: Payment, caller: Stance, now: float) -> Next:
    would_present = caller.presents == "again" or (caller.presents == "first" and payment.reply is None)
    if would_present and _may_present(payment):
        return Next.PRESENT
    if payment.receipt:
        return Next.FOLLOW if payment.stage is Stage.SIGNED else Next.STOP
    if payment.stage is Stage.UNDER_WAY:
        return Next.FOLLOW
    if payment.runner != caller.runner:
        is_open = payment.runner is not None or payment.stage is Stage.APPROVED
        return Next.JOIN if is_open and caller.may_join else Next.STOP
    if not payment.moves_funds:
        return Next.ANSWER
    if payment.candidate is None or now >= payment.candidate.expires_at:
        return Next.AUCTION
    if payment.candidate.is_unseen and (caller.approval or payment.stage is Stage.APPROVED):
        return Next.AUCTION
    if caller.approval or caller.asks == "policy" or payment.stage is Stage.APPROVED:
        return Next.COMMIT
    return Next.CONFIRM if caller.asks == "prompt" else Next.HOLD


def _may_present(payment: Payment) -> bool:
    """Also once it is paid: the same authorization costs no more, and a seller may answer it again."""
    is_live = payment.status in ("pending", "confirmed")
    return payment.lacks_content and is_live and not (payment.receipt and payment.receipt.given_up)
