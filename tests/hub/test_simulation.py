"""The auction's rules under a network that loses, repeats, reorders and delays, and a hub that forgets.

REMIT_SEEDS=10000 runs more seeds; a failure names its own.
"""

import heapq
import itertools
import json
import os
import random
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from uuid import UUID

from remit.hub.auction import Auction
from remit.hub.jobs import JobRecord
from remit.hub.rules import Rules
from remit.protocol import Failure, Identity, Intent, Outcome, RemitError
from remit.protocol.signing import is_genuine
from tests.hub.support import forged, signed_acceptance, signed_quote, signed_response

RULES = Rules(quote_window_s=3, execute_timeout_s=8, max_attempts=3)
START = 1_800_000_000
NEXT_STATES = {
    "quoting": {"quoted", "failed"},
    "quoted": {"executing", "failed"},
    "executing": {"delivered", "quoted", "quoting", "failed"},
    "delivered": {"committed", "quoted", "quoting", "failed"},
    "committed": set(),
    "failed": set(),
}


class World:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.now, self.queue, self.order = START, [], itertools.count()
        self.client, self.stranger, *agents = (
            Identity(rng.randbytes(32)) for _ in range(2 + rng.randint(1, 5))
        )
        self.agents = {agent.public_key: agent for agent in agents}
        metadata = {"timestamp": START, "priority": "low", "maxFee": "0.8"}
        metadata |= rng.choice([{}, {"deadline": START + rng.uniform(1, 40)}])
        body = {"capabilities": [rng.choice(["TEXT", "MAIL"])], "data": {"rawIntent": "hi"}}
        self.intent = self.client.sign(Intent.from_dict({"id": self.uuid(), "metadata": metadata, **body}))
        self.job = self.auction = None
        self.states = set()

    def uuid(self):
        return str(UUID(int=self.rng.getrandbits(128)))

    def after(self, delay_s, action, *arguments):
        heapq.heappush(self.queue, (self.now + delay_s, next(self.order), action, arguments))

    def send(self, action, *arguments):
        for _ in range(self.rng.choices([0, 1, 2, 3], [12, 65, 15, 8])[0]):
            self.after(self.rng.expovariate(0.1 if self.rng.random() < 0.12 else 4), action, *arguments)

    def run(self):
        self.after(0, self.submit)
        self.send(self.submit)
        self.after(self.rng.uniform(0, 12), self.crash)
        while self.queue:
            self.now, _, action, arguments = heapq.heappop(self.queue)
            action(*arguments)
        assert self.job.state in ("delivered", "committed", "failed"), "the job never came to rest"

    # The hub.

    def apply(self, rule, *arguments):
        old = self.job
        with suppress(RemitError):
            self.job = rule(old, *arguments, self.now)
        if self.job is old:
            return
        check(old, self.job, self.now)
        if rule != RULES.expire and getattr(rule, "__self__", None) is RULES:
            assert rule(self.job, *arguments, self.now) is self.job, "a repeated message had a second effect"
        self.states.add(self.job.code or self.job.state)
        if self.job.due_at:
            self.after(self.job.due_at - self.now + self.rng.random(), self.tick)
        if self.job.state == "executing":
            self.send(self.agent_executes, self.job.attempts[-1])
        self.hold()
        self.send(self.client_sees, self.job)

    def submit(self):
        self.apply(RULES.submit, self.intent, None)

    def tick(self):
        self.apply(RULES.expire)
        self.hold()

    def crash(self):
        stored = JobRecord.from_record(json.loads(json.dumps(self.job.to_record())), self.job.version)
        assert stored == self.job
        self.job, self.auction = stored, None

    def hold(self):
        if self.job.state == "quoting" and not self.auction:
            self.auction = Auction(
                self.job, {id: id for id in self.agents if self.job.may_ask(id)}, resumed=False
            )
            self.after(RULES.quote_window_s, self.close, self.auction)
            for id in self.auction.waiting:
                self.send(self.agent_bids, self.agents[id])

    def offer(self, agent_id, token):
        if self.auction:
            with suppress(RemitError):
                self.auction.bid(agent_id, token, self.now)
            if self.auction.complete(self.agents, self.now):
                self.close(self.auction)

    def close(self, auction):
        if auction is self.auction:
            self.auction = None
            self.apply(lambda job, now: auction.close(RULES, job, now))

    # Its peers, who act on stale news and are not always honest.

    def agent_bids(self, agent):
        terms = {
            "id": self.uuid(),
            "agent_fee": f"0.{self.rng.randint(0, 9)}",
            "ttl_s": self.rng.choice([2, 6, 30]),
        }
        token = signed_quote(agent, self.intent, now=self.now, **terms).token
        self.send(self.offer, agent.public_key, forged(token) if self.rng.random() < 0.15 else token)

    def agent_executes(self, attempt):
        signer = self.agents[
            attempt.bid.agent_id if self.rng.random() < 0.9 else self.rng.choice(list(self.agents))
        ]
        quote, acceptance = attempt.bid.quote, attempt.acceptance
        if self.rng.random() < 0.25:
            failure = Failure(intent_id=self.job.id, quote_id=quote.message.id, code="oops", message="")
            self.send(self.apply, RULES.fail, signer.sign(failure, answers=acceptance.digest))
        else:
            self.send(
                self.apply,
                RULES.respond,
                signed_response(signer, self.intent, quote, acceptance, self.uuid()),
            )

    def client_sees(self, job):
        signer = self.client if self.rng.random() < 0.9 else self.stranger
        if job.state == "quoted":
            acceptance = signed_acceptance(signer, self.rng.choice(job.bids).quote, now=self.now)
            self.send(self.apply, RULES.accept, acceptance)
        elif job.attempts and (job.state == "delivered" or self.rng.random() < 0.15):
            attempt, status = job.attempts[-1], self.rng.choice(["committed", "refused", "failed"])
            outcome = Outcome(intent_id=job.id, quote_id=attempt.bid.quote.message.id, status=status)
            self.send(self.apply, RULES.report, signer.sign(outcome, answers=attempt.acceptance.digest))


def check(old, job, now):
    owner, deadline = job.intent.signer, job.intent.message.metadata.deadline or float("inf")
    fees = [bid.quote.message.total_fee for bid in job.bids]
    assert fees == sorted(fees) and all(fee <= Decimal("0.8") for fee in fees)
    assert (job.due_at is not None) == (job.state in ("quoting", "quoted", "executing"))
    assert (job.due_at or 0) <= deadline and bool(job.code) == (job.state == "failed")
    winners = [attempt.bid.agent_id for attempt in job.attempts]
    assert len(winners) == len(set(winners)) <= RULES.max_attempts
    standing = [attempt for attempt in job.attempts if not attempt.code]
    assert standing == ([job.attempts[-1]] if job.state in ("executing", "delivered", "committed") else [])
    assert all(is_genuine(bid.quote) for bid in (*job.bids[:1], *(attempt.bid for attempt in job.attempts)))
    for attempt in job.attempts:
        assert attempt.acceptance.signer == owner and (not attempt.outcome or attempt.outcome.signer == owner)
        assert not (attempt.response and attempt.failure)
        assert not (answer := attempt.response or attempt.failure) or answer.signer == attempt.bid.agent_id
    if old is None:
        return
    assert job.state in NEXT_STATES[old.state] | {old.state} and len(job.attempts) >= len(old.attempts)
    for before, after in zip(old.attempts, job.attempts, strict=False):
        assert all(was in (None, "", now_is) for was, now_is in zip(before, after, strict=True)), (
            "history was rewritten"
        )
        assert before.response or not after.response or (before.running and now < deadline)
    if len(job.attempts) > len(old.attempts):
        assert not job.attempts[-1].bid.quote.message.expired(now) and now < deadline


def test_the_rules_hold_their_invariants():
    reached = Counter()
    for seed in range(int(os.environ.get("REMIT_SEEDS", 200))):
        try:
            (world := World(seed)).run()
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error
        reached.update(world.states)
    assert reached.keys() >= {"committed", "delivered", "all_failed", "no_quotes", "expired", "deadline"}
