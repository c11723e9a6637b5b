"""The rules for plans and batches. Their parts are also held to those of any payment's bytes."""

import math
import re
from decimal import Decimal
from types import SimpleNamespace

from remit.chains.evm.abi import TRANSFER_TOPIC
from tests.simulation.bundles import budgets
from tests.simulation.bundles.doors import to_of
from tests.simulation.bundles.scene import Part
from tests.simulation.clock import HOUR_S
from tests.simulation.judge import FUNDS_LEFT, SIGNING_WINDOW_S, UNPAID, Judge

_ENDED = (*UNPAID, "stopped", "confirmed", "skipped")
_LIVE = ("running", "approved", "pending")
_PREVIEW = re.compile(
    r"(?P<kind>\w+) (?:(?P<least>[\d.]+) to )?(?P<most>[\d.]+) (?P<symbol>\w+).*? on (?P<chain>\w+)"
    r"(?: to (?P<to>0x\w+)|, for at least (?P<out>[\d.]+) (?P<bought>\w+))"
)


class BundleJudge(Judge):
    records = ()
    """The parts' own runs, as the history last listed them."""

    def __init__(self, scene):
        super().__init__(scene)
        self.log.on_sent = self._may_leave

    def after(self, call, shown):
        self._errors_are_plain(call)
        self._signer_holds_nothing_up(call)
        if "part" in call.options and call.name == "retry" and call.returned:
            self.breach("bundles", "a part was retried by itself")
        for each in shown:
            self._shown_is_true(each) if isinstance(each.payment, Part) else self._bundle_is_true(each)
        if call.name == "history":
            for each in (each for each in shown if each.run):
                for what in self._disagreements(each.run):
                    self.breach("bundles", f"{each.payment.name} {what}")
            for what in budgets.breaches(self.scene):
                self.breach("the budget", what)

    def unsettled(self):
        return super().unsettled() + [
            f"a part is {run.status}" for run in self.records if run.status in _LIVE
        ]

    def _look_back_on(self, part):
        self._paid_once(part)
        spent = set()
        for signed in self._attempts(part):
            self._was_decided(part, signed)
            self._was_not_stopped(part, signed)
            if part.needs_person:
                self._was_previewed(part, signed, spent)
        run = self.log.latest.get(part.bundle)
        steps = [step for step in (run.steps if run else ()) if to_of(step.kind, step.to).lower() == part.to]
        if self._paid(part) and [step.status in FUNDS_LEFT for step in steps] != [True]:
            self.breach("rule 2", f"{part.name} was paid, and its bundle shows {[s.status for s in steps]}")
        if run and run.status in ("waiting", "approved"):
            self.breach("rule 4", f"{part.bundle.name} is still {run.status} after two days")

    # As an action leaves

    def _may_leave(self, signed):
        self._tried_again_on_proof(signed)
        if signed.role != "action":
            return None
        part, (_, symbol, amount) = signed.payment, signed.does
        earlier = part.bundle.parts[: part.bundle.parts.index(part)] if part.bundle.kind == "plan" else []
        if not all(any(map(self.scene.is_done, self.log.actions(each))) for each in earlier):
            return self.breach("bundles", f"{part.name} was sent before the steps before it were done")
        if part.of:
            whole = self._delivered(part.of)
            rest = whole - sum(self._done(each).does[2] for each in earlier if each.of is part.of)
            due = math.floor(whole * part.share) if part.share else rest
            tops = {self._units(part, line["most"]) for line in self._previews(part)}
            is_right = amount == due or (amount < due and amount in tops)
        else:
            is_right = amount in {self._units(part, each) for each in part.asked}
        if not (is_right and (signed.chain, symbol) == (part.chain, part.symbol)):
            self.breach("bundles", f"{part.name} was sent with {amount} of {symbol}, which nobody asked for")
        return None

    def _done(self, part):
        return next(filter(self.scene.is_done, self.log.actions(part)))

    def _delivered(self, part):
        signed, account = self._done(part), int(self.chain.key.address, 16)
        if part.kind == "bridge":
            return signed.least_out
        transfers = [log for log in signed.chain.logs(signed) if log["topics"][0] == TRANSFER_TOPIC]
        return sum(int(log["data"], 16) for log in transfers if int(log["topics"][2], 16) == account)

    # What is shown

    def _bundle_is_true(self, shown):
        bundle, status, call = shown.payment, shown.status, shown.call
        for part in bundle.parts:
            known = [s for s in self.log.actions(part) if s.call is call or s.left_at < call.start]
            is_open = any(s.chain.can_land(s) for s in known) and not self._has_a_word(part)
            if status in _ENDED and is_open:
                self.breach("rule 2", f"{bundle.name} is shown as {status}, and {part.name} can still land")
            if status in UNPAID and any(map(self._may_pay, known)) and not self._has_a_word(part):
                self.breach("rule 2", f"{bundle.name} is shown as {status}, and {part.name} has been paid")
            is_done = any(map(self.scene.is_done, self.log.actions(part)))
            if status == "confirmed" and bundle.kind == "plan" and not is_done:
                self.breach("rule 2", f"{bundle.name} is shown as confirmed, and {part.name} is not done")

    def _disagreements(self, run):
        own = {each.key: each for each in self.records if each.part_of == run.key}
        for step in (step for step in run.steps if step.key):
            record = own.pop(step.key)
            if step.status != record.status and {step.status, record.status} != {"running", "approved"}:
                yield f"shows a step as {step.status}, whose record is {record.status}"
            hashes = [each.hash for each in record.receipt.transactions] if record.receipt else []
            if step.transaction not in (None, *hashes):
                yield "shows a step with another's transaction"
        if any(record.status in (*_LIVE, *FUNDS_LEFT) for record in own.values()):
            yield "has lost track of a part"
        listed, progress = [step.status for step in run.steps if not step.is_gone], run.progress
        live, paid = sum(step.status in _LIVE for step in run.steps), listed.count("confirmed")
        lags = run.kind == "batch" and live  # A batch's count waits for its last row.
        if not lags and (progress.paid, progress.pending) != (paid, live):
            yield f"counts {progress.paid} paid and {progress.pending} pending, and has {paid} and {live}"
        if run.status in _ENDED and live:
            yield f"is {run.status}, and a step is under way"
        if run.status == "pending" and not (live or "planned" in listed):
            yield "is pending, and no step is left"
        if run.status in _ENDED and (run.status == "confirmed") != (0 < paid == progress.total):
            yield f"is {run.status}, with {paid} of {progress.total} paid"

    def _has_a_word(self, part):
        words = [c for c in self.log.calls if c.name == "resolve" and c.options.get("part") is part]
        return any(call.code != "cannot_resolve" for call in words)

    def _on_a_word(self, shown):
        return shown.status == "cancelled" and self._has_a_word(shown.payment)

    # Decisions

    def _decisions(self, bundle, *names):
        calls = (call for call in self.log.calls if call.payment is bundle and "part" not in call.options)
        return [call for call in calls if call.name in names]

    def _shown_ended(self, part, before):
        shown = (s for s in self.log.shown if s.payment in (part, part.bundle) and s.call.end < before)
        return [each for each in shown if each.status in _ENDED]

    def _was_decided(self, part, signed):
        decisions = [call for call in self._decisions(part.bundle, "run", "retry") if call.start < signed.at]
        for shown in self._shown_ended(part, signed.at):
            if not any(call is not shown.call and call.end > shown.call.start for call in decisions):
                what = f"{shown.payment.name} was {shown.status}"
                self.breach("rule 2", f"{what}, then {part.name} was sent with no new decision")

    def _was_not_stopped(self, part, signed):
        """Only `retry` takes up a plan that was cancelled. A batch may also be asked for with other rows."""
        bundle = part.bundle
        for stop in self._decisions(bundle, "cancel", "deny"):
            if not (stop.returned and stop.end < signed.at and stop.result.status != "confirmed"):
                continue
            is_owners = bundle.granted and not stop.options.get("by_grant")
            is_owners &= stop.result.status in ("pending", "cancelled", "refused")
            names = ("retry",) if stop.name == "cancel" else ()
            names += ("run",) if bundle.kind == "batch" and not is_owners else ()
            again = [c for c in self._decisions(bundle, *names) if c.end > stop.start and c.start < signed.at]
            if not any(not (is_owners and call.options.get("by_grant")) for call in again):
                self.breach("rule 3", f"{part.name} was sent after {stop.name}, with no retry")

    def _was_previewed(self, part, signed, spent):
        further_s = HOUR_S / 2 * (len(part.bundle.parts) - 1) * (part.bundle.kind == "plan")
        life_s = 2 * HOUR_S + further_s + SIGNING_WINDOW_S  # An approval may be started within its hour.
        ended = max((s.call.start for s in self._shown_ended(part, signed.at) if s.call.alone), default=0)
        for yes in self.log.yeses:
            stands = 0 < signed.at - yes.at < life_s and (yes.at > ended or not yes.stored)
            lines = self._lines(yes.preview, part) if yes.payment is part.bundle else []
            if stands and yes.token not in spent and any(self._admits(line, signed) for line in lines):
                return spent.add(yes.token)
        return self.breach("rule 4", f"{part.name} was sent, and no approval in force showed it so")

    def _admits(self, line, signed):
        part, amount = signed.payment, signed.does[2]
        if line["out"]:
            least_in = self._units(part, line["least"] or line["most"])
            if signed.least_out < self._units(part, line["out"], line["bought"]) * amount // least_in:
                return False
        is_there = (line["chain"], line["symbol"]) == (part.chain.settings.name, part.symbol)
        return is_there and amount <= self._units(part, line["most"])

    def _previews(self, part):
        """Whoever decided, the run shows the preview while it is under way."""
        seen = [s.run.verdict for s in self.log.shown if s.payment is part.bundle]
        seen += [yes.preview for yes in self.log.yeses if yes.payment is part.bundle]
        return [line for verdict in seen for line in self._lines(verdict, part)]

    def _lines(self, verdict, part):
        """What a preview says of a part, read from the text as a person would."""
        texts = [e.text for e in verdict.lines if e.label.startswith(("Step", "Line"))] if verdict else []
        lines = map(_PREVIEW.match, texts)
        return [line for line in lines if to_of(line["kind"].lower(), line["to"]).lower() == part.to]

    def _units(self, part, amount, symbol=None):
        return int(Decimal(amount).scaleb(self.chain.settings.token(symbol or part.symbol).decimals))

    # The chain's word

    def _all_paid(self):
        return [
            (SimpleNamespace(amount=signed.does[2], granted=signed.payment.granted), landing)
            for signed in self.log.left()
            if signed.does and signed.does[1] == "USDC"
            if (landing := signed.chain.landing(signed)) and landing.succeeded
        ]

    def _receipts(self):
        return [run.receipt for run in self.records if run.receipt]
