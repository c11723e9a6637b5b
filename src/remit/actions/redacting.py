"""What the holder of a grant is told: every code, and never the owner's figures, files or hosts. Pure."""

import re

from remit.actions.held import Holdings
from remit.actions.runs import Run
from remit.protocol import ConfigError, RemitError
from remit.wallet import Reason, Receipt, RefusalCode, Verdict
from remit.wallet.grants import key_within
from remit.wallet.payments import Step
from remit.wallet.refusals import Problem

_BY_CODE = {
    "over_transaction_limit": "it is over the owner's limit for one payment",
    "over_daily_limit": "it is over the owner's budget for today",
    "below_price_floor": "the price is below the owner's floor",
    "bridge_fee_not_covered": "the owner wants to be asked about a bridge fee of this size",
    "approval_required": "the owner wants to be asked about this",
    "invalid_config": "the owner's settings need mending",
}
_BY_PREFIX = {
    ("key_locked", "wrong_password", "bad_signer", "signer_"): "the owner's key cannot sign at the moment",
    ("rpc_",): "the owner's node does not answer as it should",
    ("storage_", "store_"): "the owner's store cannot be used at the moment",
}
_STEPS = {
    "refused": "Refused",
    "failed": "Failed",
    "stopped": "Stopped",
    "stale": "That quote no longer holds",
    "approved": "Approved",
}
_ORDINARY_WAITS = ("waiting ", "in a block", "nonce ")
"""How the details of a pending receipt begin, unless they quote an error."""
_PART = re.compile(r"(?:(?:step|line) \d+: )?")
_REFUSALS = {code.value for code in RefusalCode}
_FEES = "Agents' fees"


def run_for(grant: str, run: Run) -> Run:
    prefix = key_within(grant, "")
    key, verdict = run.key.removeprefix(prefix), run.verdict and _verdict(run.verdict, bool(run.progress))
    problem = run.problem and (_first_reason if run.progress else _problem)(run.problem)
    if problem and verdict and len(verdict.reasons) > 1 and verdict.reasons[0].code == problem.code:
        problem = problem.changed(message="; ".join(each.message for each in verdict.reasons))
    return run.changed(
        key=key,
        problem=problem,
        part_of=run.part_of and run.part_of.removeprefix(prefix),
        steps=tuple(
            each.changed(
                key=each.key and each.key.removeprefix(prefix),
                problem=each.problem and _first_reason(each.problem),
            )
            for each in run.steps
        ),
        verdict=verdict,
        bids=tuple(bid.changed(problem=bid.problem and _only_code(bid.problem)) for bid in run.bids),
        timeline=tuple(map(_step, run.timeline)),
        receipt=run.receipt and _receipt(run.receipt, key),
        earlier=tuple(_receipt(receipt, key) for receipt in run.earlier),
    )


def error_for(grant: str | None, error: RemitError) -> str:
    """An error's message. One about the caller's own input is kept, but for the key's place in the store."""
    message = error.message if error.code == ConfigError.code else _words(error.code, error.message)
    return message.replace(key_within(grant, ""), "")


def holdings_for(held: Holdings) -> Holdings:
    return held.changed(problem=held.problem and _words("rpc_", ""))


def _words(code: str, message: str) -> str:
    by_prefix = (words for prefixes, words in _BY_PREFIX.items() if code.startswith(prefixes))
    if (words := _BY_CODE.get(code) or next(by_prefix, None)) is None:
        return message
    about = _PART.match(message)
    return f"{about[0] if about else ''}{words}"


def _problem(problem: Problem) -> Problem:
    return problem.changed(message=_words(problem.code, problem.message))


def _first_reason(problem: Problem) -> Problem:
    """A refusal has the words of all its reasons, and the code of the first only."""
    first = problem.message.partition("; ")[0] if problem.code in _REFUSALS else problem.message
    return _problem(problem.changed(message=first))


def _only_code(problem: Problem) -> Problem:
    return problem.changed(message=_words(problem.code, problem.code.replace("_", " ")))


def _verdict(verdict: Verdict, is_bundle: bool) -> Verdict:
    """The most that a bundle's parts may pay to agents comes from the owner's cap."""
    if is_bundle:
        capped = "within the owner's policy"
        lines = (line.changed(text=capped) if line.label == _FEES else line for line in verdict.lines)
        verdict = verdict.changed(lines=tuple(lines))
    elif verdict.bounds and verdict.bounds.any_payee:
        verdict = verdict.changed(bounds=verdict.bounds.changed(agent_fee=None))
    return verdict.changed(reasons=tuple(Reason(r.code, _words(r.code, r.message)) for r in verdict.reasons))


def _receipt(receipt: Receipt, key: str) -> Receipt:
    if receipt.status == "pending" and receipt.detail and not receipt.detail.startswith(_ORDINARY_WAITS):
        receipt = receipt.changed(detail="it is not over yet, and the owner can see why")
    return receipt.changed(key=key)


def _step(step: Step) -> Step:
    if step.text.startswith("Pending. "):  # A bundle's progress, with no problem in it.
        return step
    if step.kind == "pending" and not step.text.removeprefix("Pending: ").startswith(_ORDINARY_WAITS):
        return step.changed(text="Pending")
    return step.changed(text=_STEPS.get(step.kind, step.text))
