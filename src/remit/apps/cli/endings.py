"""How a run has ended, for a command: its exit code, its last words, and what to do next."""

from collections.abc import Iterator
from shlex import quote

from remit.actions import Run
from remit.apps.cli.common import Exit, remote
from remit.wallet import RefusalCode
from remit.wallet.payments import UNPLANNED

UNFINISHED = ("running", "waiting", "approved", "pending")
_EXITS = {"confirmed": Exit.DONE, "answered": Exit.DONE, "refused": Exit.REFUSED, "stopped": Exit.STOPPED}


def exit_code(run: Run) -> Exit:
    if run.content is not None:
        return Exit.DONE
    code = Exit.PENDING if run.status in UNFINISHED else _EXITS.get(run.status, Exit.FAILED)
    is_paid_without_content = code is Exit.DONE and (run.problem or any(each.problem for each in run.steps))
    return Exit.FAILED if is_paid_without_content else code


def in_words(run: Run) -> list[str]:
    """Its outcome. A batch may have many rows to mend."""
    problem, reasons = run.problem, run.verdict.reasons if run.verdict else ()
    if not (run.progress and problem):
        return [run.outcome]
    if len(reasons) > 1 and problem.message.startswith(reasons[0].message):
        short = run.changed(problem=problem.changed(message="see the reasons above"))
        return [*(f"  {reason.message}" for reason in reasons), short.outcome]
    return [run.outcome]


def advice(run: Run) -> Iterator[str]:
    key = quote(run.key)
    if run.content is not None:
        return
    for step in run.steps:
        if step.kind == "pay" and step.key and step.status in ("confirmed", "answered") and not step.problem:
            yield f"To read what step {step.number} fetched: remit status {quote(step.key)}"
    if run.problem and run.receipt and run.status in ("pending", "confirmed") and not run.part_of:
        yield f"The same command with --key {key} asks the seller again, and pays no more."
    if run.receipt and run.receipt.awaits_fill:
        yield f"The funds have left, so do not send them anew. Follow it: remit status {key}"
    elif run.status == "pending" and run.progress:
        yield f"It is not over, so do not send it anew. Carry it on with: remit status {key}"
    elif run.status == "pending":
        yield f"It may still land, so do not send it anew. Follow it with: remit status {key}"
    elif run.status == "waiting" and remote():
        yield f"The owner has been asked. Do not send it anew, but follow it: remit status {key}"
    elif run.status == "waiting":
        if run.verdict and any(each.code == RefusalCode.PLAN_FROM_WORDS for each in run.verdict.reasons):
            yield "A plan from words needs a person who has read it, so no flag or pipe approves it."
        yield f"Decide with: remit approve {run.request_id}, or remit deny {run.request_id}"
    elif run.part_of and run.status != "confirmed":
        yield f"It is one part of a whole: remit status {quote(run.part_of)}"
    elif run.status == "approved" and not remote():
        yield f"Send it with: remit status {key}, or stop it: remit deny {run.request_id}"
    elif run.status == "running":
        yield f"Another process is working on it. Follow it with: remit status {key}"
    elif run.problem and run.problem.code in UNPLANNED:
        yield "When you ask again, use a new key if you gave one."
    elif run.can_retry and run.status == "stopped":
        yield f"What is paid stays paid. To go on with the rest: remit retry {key}"
    elif run.can_retry and run.status != "refused":
        yield f"To try again: remit retry {key}"
