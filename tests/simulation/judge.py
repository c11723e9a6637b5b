"""Holds what the wallet said and did against the chain. It reads none of the wallet's tables."""

import math
import time
from itertools import pairwise

from remit.protocol import RemitError
from tests.simulation.clock import DAY_S, HOUR_S
from tests.simulation.faults import SLOW_SIGNER_S, Unplugged
from tests.simulation.log import ASKING, describe
from tests.simulation.operations import TWIN_KEY

UNPAID = ("refused", "failed", "expired", "cancelled", "reverted", "replaced")
FUNDS_LEFT = ("confirmed", "refund_due")
DECIDING = (*ASKING, "retry")
STOPPING = ("cancel", "deny", "resolve", "freeze", "revoke", "get", "history")
_UNDONE_BY = {"freeze": "unfreeze", "revoke": "grant"}
SIGNING_WINDOW_S = 600
"""How long after its allowance, or its place in the queue, a swap may still be signed."""


class Judge:
    def __init__(self, scene):
        self.scene, self.log, self.chain = scene, scene.log, scene.chain
        self.breaches = {}
        self._named, self._node_had, self._found_unsigned = {}, {}, set()
        self.log.on_sent = self._tried_again_on_proof

    def breach(self, rule, what):
        if (line := f"BREACH of {rule}: {what}") not in self.breaches:
            self.breaches[line] = None
            self.log.tell(line)

    def before(self, call):
        if (run := self.log.latest.get(call.payment)) is None or run.receipt is None:
            self._found_unsigned.add(call)
        if call.name == "resolve":
            self._node_had[call] = [s for s in self.log.left() if s.role == "action" and s.chain.node_has(s)]

    def after(self, call, shown):
        self._errors_are_plain(call)
        self._key_names_one_request(call, shown)
        self._resolve_is_the_last_resort(call, shown)
        self._signer_holds_nothing_up(call)
        for each in shown:
            self._shown_is_true(each)

    def unsettled(self):
        runs = self.log.latest.items()
        busy = [f"{p.name} is {run.status}" for p, run in runs if run.status in ("pending", "running")]
        return busy + [f"{describe(s)} can land" for s in self.log.left() if s.chain.can_land(s)]

    def after_settling(self, budget_left):
        for what in self.unsettled():
            self.breach("settling", f"after the faults have stopped, {what}")
        if budget_left > max(self._per_day() - self._spent_in_day_to(time.time()), 0):
            self.breach("the budget", "what is left of it does not count all that was paid")

    def at_the_end(self, budget_left):
        for payment in self.scene.payments:
            self._look_back_on(payment)
        for signed in self.log.signed:
            if signed.role in ("action", "approve") and signed.call.name in STOPPING:
                self.breach("rule 3", f"{signed.call.name} signed the {describe(signed)}")
        self._fees_are_real()
        for what in self.scene.paid.breaches(lambda each: bool(self._paid(each))) if self.scene.paid else ():
            self.breach("agents' fees", what)
        self._owner_stays_in_charge()
        for what in self.unsettled():
            self.breach("settling", f"at the end, {what}")
        self._no_allowance_stands()
        if any(self._spent_in_day_to(landing.at) > self._per_day() for _, landing in self._all_paid()):
            self.breach("the budget", "more than per_day was paid in 24 hours")
        if budget_left != self._per_day():
            self.breach("the budget", "some of it is still taken after two days")

    def _look_back_on(self, payment):
        self._paid_once(payment)
        self._ended_stays_ended(payment)
        self._stopped_stays_stopped(payment)
        self._signed_in_time(payment)
        self._latest_bounds_hold(payment)
        self._approved_once(payment)
        self._history_has_it(payment)

    def _no_allowance_stands(self):
        """Unless another wallet took the nonce of the revocation, which the receipt must then say."""
        for chain in self.scene.chains:
            left = [signed for signed in self.log.left() if signed.chain is chain]
            if not (any(signed.role == "approve" for signed in left) and chain.allowance()):
                continue
            taken = {signed.slot for signed in left if signed.chain.landing(signed)}
            lost = any(signed.role == "revoke" and signed.slot not in taken for signed in left)
            if not (lost and any("still stands" in receipt.detail for receipt in self._receipts())):
                self.breach("settling", "an allowance still stands")

    def _receipts(self):
        return [each for run in self.log.latest.values() for each in (*run.earlier, run.receipt) if each]

    # Rule 1: a key names one request

    def _key_names_one_request(self, call, shown):
        if call.name == "history" and len({each.payment for each in shown}) < len(shown):
            self.breach("rule 1", "one request has two records")
        for each in shown if call.name in ASKING else ():
            first = self._named.setdefault(call.key, call.payment)
            if not call.payment is each.payment is first:
                self.breach("rule 1", f"{call.payment.name} was taken under another request's key")

    def _latest_bounds_hold(self, payment):
        """Where a call brought a minimum before anything was signed, and no later call changed it."""
        for signed in self._attempts(payment):
            latest = [call for call in self.log.calls_of(payment, *DECIDING) if call.start < signed.at][-1]
            least = latest.options.get("min_amount_out", 0) if latest.alone and latest.returned else 0
            if latest in self._found_unsigned and signed.least_out is not None and signed.least_out < least:
                self.breach("rule 1", f"{payment.name} was signed below the latest minimum")

    def _paid_once(self, payment):
        if len(self._paid(payment)) > 1:
            self.breach("rule 1", f"{payment.name} was paid more than once")

    # Rule 2: what is shown is true

    def _errors_are_plain(self, call):
        passed_on = Unplugged if call.name in ("commit", "reuse_approval") else ()  # As the lower door does.
        if call.error and not isinstance(call.error, (RemitError, passed_on)):
            self.breach("rule 2", f"{call.name} raised {type(call.error).__name__}")
        sent = call.name in (*DECIDING, "approve") and self.log.actions(call.payment)
        if call.error and call.alone and any(signed.call is call for signed in sent or ()):
            self.breach("rule 2", f"{call.name} raised an error after it had sent the payment")

    def _shown_is_true(self, shown):
        payment, status, call = shown.payment, shown.status, shown.call
        if status == "confirmed" and not any(landing.final for landing in self._paid(payment)):
            self.breach("rule 2", f"{payment.name} is shown as confirmed, and no final block has it")
        if payment.kind == "bridge":
            self._bridge_is_true(shown)
        # What a call beside this one has signed meanwhile may be newer than this call's answer.
        known = [s for s in self.log.actions(payment) if s.call is call or s.left_at < call.start]
        is_unpaid = status not in ("pending", *FUNDS_LEFT) and not self._on_a_word(shown)
        if is_unpaid and any(map(self._may_pay, known)):
            self.breach("rule 2", f"{payment.name} is shown as {status}, and has landed or can")
        if status == "replaced" and not any(chain.sent_elsewhere for chain in self.scene.chains):
            self.breach("rule 2", f"{payment.name} is shown as replaced, and no other wallet used the key")
        cap = self.chain.settings.native.units(self.chain.settings.max_network_fee)
        if shown.receipt and max(shown.receipt.fee, shown.receipt.plan.network_fee) > cap:
            self.breach("the budget", f"{payment.name} may cost more than max_network_fee")

    def _bridge_is_true(self, shown):
        name, ferry, deposits = shown.payment.name, self.scene.ferry, self.log.actions(shown.payment)
        if shown.status == "confirmed" and not any(map(self.scene.is_done, deposits)):
            self.breach("bridges", f"{name} is shown as confirmed, and no final block has its own fill")
        if shown.status == "refund_due" and not any(map(ferry.has_missed, deposits)):
            self.breach("bridges", f"{name} is shown as due a refund, and has been filled or can be")

    def _ended_stays_ended(self, payment):
        decisions = self.log.calls_of(payment, *DECIDING)
        for signed in self._attempts(payment):
            for shown in self._shown_unpaid(payment, before=signed.at):
                since = [c for c in decisions if c is not shown.call and c.end > shown.call.start]
                if not any(call.start < signed.at for call in since):
                    self.breach(
                        "rule 2", f"{payment.name} was {shown.status}, then sent with no new decision"
                    )

    def _history_has_it(self, payment):
        run, paid = self.log.latest.get(payment), self._paid(payment)
        if run and run.status in ("waiting", "approved"):
            self.breach("rule 4", f"{payment.name} is still {run.status} after two days")
        if paid and (run is None or run.status not in FUNDS_LEFT):
            self.breach("rule 2", f"{payment.name} was paid, and the history has {run and run.status}")
        elif paid and run.status == "confirmed":
            seen = min(s.call.end for s in self.log.shown if s.payment is payment and s.status == "confirmed")
            if not self._attempts(payment)[-1].at - 1 <= (run.paid_at or 0) <= seen:
                self.breach("rule 2", f"{payment.name} is not dated when it was paid")

    def _fees_are_real(self):
        booked = sum(receipt.fee for receipt in self._receipts())
        real = sum(landing.fee for signed in self.log.left() if (landing := signed.chain.landing(signed)))
        if booked != real:
            self.breach("rule 2", f"the history's network fees are {booked}, and the chain's {real}")

    # Rules 3 and 7: what was stopped stays so, and only retry tries again

    def _stopped_stays_stopped(self, payment):
        attempts, retries = self._attempts(payment), self.log.calls_of(payment, "retry")

        def retried(after, signed):
            return any(call.end > after and call.start < signed.at for call in retries)

        for shown in self.log.shown:
            stop = shown.call
            if shown.payment is not payment or stop.name not in ("cancel", "deny", "resolve"):
                continue
            for signed in (each for each in self.log.actions(payment) if each.at > stop.end):
                if stop.name == "deny":
                    self.breach("rule 7", f"{payment.name} was sent after its denial")
                elif shown.status in ("pending", "cancelled") and not retried(stop.start, signed):
                    self.breach("rule 3", f"{payment.name} was sent after {stop.name}, with no retry")
        for earlier, signed in pairwise(attempts):
            if not retried(earlier.at, signed):
                self.breach("rule 7", f"{payment.name} was sent a second time, with no retry")

    def _tried_again_on_proof(self, signed):
        """Judge an action as it leaves: no earlier attempt may have paid, or be able to."""
        earlier = self.log.actions(signed.payment) if signed.role == "action" else []
        if any(other.slot != signed.slot and self._may_pay(other) for other in earlier):
            self.breach("rule 7", f"{signed.payment.name} was sent again with no proof that it was unpaid")

    # Rule 4: an approval is spent once

    def _approved_once(self, payment):
        spent = set()
        for signed in self._attempts(payment) if payment.needs_person else ():
            if signed.call.key == TWIN_KEY:
                self.breach("rule 4", f"one Approval allowed {payment.name} and a second like it")
                continue
            life_s = HOUR_S + (SIGNING_WINDOW_S if payment.kind in ("swap", "bridge") else 0)
            ended = max(
                (s.call.start for s in self._shown_unpaid(payment, signed.at) if s.call.alone), default=0
            )
            standing = [
                yes
                for yes in self.log.yeses
                if yes.payment is payment and yes.token not in spent and yes.bounds
                if 0 < signed.at - yes.at < life_s and (yes.at > ended or not yes.stored)
            ]
            fitting = [yes for yes in standing if _within(signed, yes.bounds)]
            if not standing:
                self.breach("rule 4", f"{payment.name} was sent with no approval in force")
            elif not fitting:
                self.breach("rule 4", f"{payment.name} was sent outside the bounds that were approved")
            else:
                spent.add(fitting[0].token)

    # Rule 5: time and permission are checked after the signer returns

    def _signed_in_time(self, payment):
        if payment.deadline and any(signed.at > payment.deadline for signed in self._attempts(payment)):
            self.breach("rule 5", f"{payment.name} was signed after its deadline, and sent")

    def _signer_holds_nothing_up(self, call):
        unhindered = call.node_is_well and not (call.alone or call.used_signer)
        if call.name in STOPPING and unhindered and call.took_s > SLOW_SIGNER_S - 5:
            self.breach("rule 5", f"{call.name} waited for another call's signer")

    # Rule 6: resolve is the last resort

    def _resolve_is_the_last_resort(self, call, shown):
        if call.name == "resolve" and shown and call.node_is_well and shown[0].status == "cancelled":
            had = [signed for signed in self._node_had[call] if signed.payment is shown[0].payment]
            if any(signed.chain.node_has(signed) and self._may_pay(signed) for signed in had):
                self.breach("rule 6", f"{shown[0].payment.name} was resolved while the node had it")

    def _on_a_word(self, shown):
        """Whether it shows as cancelled because a person may have said that it did not happen."""
        words = [c for c in self.log.calls_of(shown.payment, "resolve") if not c.options["happened"]]
        return shown.status == "cancelled" and any(call.code != "cannot_resolve" for call in words)

    # Grants and the freeze switch

    def _owner_stays_in_charge(self):
        calls, granted = self.log.calls, [(p, landing) for p, landing in self._all_paid() if p.granted]
        for stop in calls:
            if stop.name in _UNDONE_BY and not (stop.error or stop.killed):
                lifts = (c.start for c in calls if c.name == _UNDONE_BY[stop.name] and c.end > stop.start)
                until = min(lifts, default=math.inf)
                for payment in (p for p in self.scene.payments if p.granted or stop.name == "freeze"):
                    if any(stop.end < signed.at < until for signed in self._attempts(payment)):
                        self.breach(
                            "the owner's stop", f"{payment.name} was signed and sent after a {stop.name}"
                        )
        for _, last in granted:
            spent = sum(p.amount for p, landing in granted if last.at - DAY_S < landing.at <= last.at)
            if spent > self.scene.token.units(str(self.scene.grant_per_day)):
                self.breach("the budget", "more than the grant's per_day was paid in 24 hours")

    # The chain's word

    def _attempts(self, payment):
        """The first action that left for each slot. The others only offer a higher fee."""
        firsts = {}
        for signed in self.log.actions(payment):
            firsts.setdefault(signed.slot, signed)
        return list(firsts.values())

    def _paid(self, payment):
        landings = [signed.chain.landing(signed) for signed in self.log.actions(payment)]
        return [landing for landing in landings if landing and landing.succeeded]

    def _may_pay(self, signed):
        landing = signed.chain.landing(signed)
        return bool(landing and landing.succeeded) or signed.chain.can_land(signed)

    def _all_paid(self):
        return [(payment, landing) for payment in self.scene.payments for landing in self._paid(payment)]

    def _spent_in_day_to(self, end):
        return sum(p.amount for p, landing in self._all_paid() if end - DAY_S < landing.at <= end)

    def _per_day(self):
        return self.scene.token.units(str(self.scene.policy.limits[self.scene.token.symbol].per_day))

    def _shown_unpaid(self, payment, before):
        return [
            s for s in self.log.shown if s.payment is payment and s.status in UNPAID and s.call.end < before
        ]


def _within(signed, bounds):
    enough = signed.least_out is None or signed.least_out >= bounds.least_out
    return enough and signed.max_fee <= bounds.network_fee
