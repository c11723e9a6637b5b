"""Kills real processes with SIGKILL in mid-turn, recovers, and checks the money and the history.

    python -m tests.chat.crash --kills 1000 [--seed N] [--store URL]

First a kill at every boundary (before and after each write, each effect and each model call) for each kind
of action and for state, takeover and erasure, then kills at seeded random moments.
This process only forks, so a child costs milliseconds.
"""

import argparse
import asyncio
import collections
import itertools
import json
import logging
import os
import random
import signal
import tempfile
import time
import traceback
from pathlib import Path

from remit.chat import ChatAgent, FunctionModel, Happened, Swarm, ToolCall
from remit.storage import open_database
from tests.chat.kit import Bot, Pay, check_history, obedient, outputs, statuses

KINDS = (
    "plain",
    "sync",
    "repeatable",
    "key",
    "reconcile",
    "idempotent",
    "approval",
    "state",
    "takeover",
    "erasure",
)
RETRIES = ("same id", "new message", "resume")
RECOVERY_LIMIT_S = 25  # Shorter than a lease, so a recovery that waits one out fails.


class Case:
    """One user who wants one payment. The receiver's ledger is a file with a line for each effect."""

    def __init__(self, store, folder, number, kind, retry):
        self.store, self.kind, self.retry = store, kind, retry
        self.client = f"{folder.name}-{number}"
        self.ledger = folder / f"{number}.ledger"
        self.boundary = lambda: None

    def effects(self):
        return self.ledger.read_text().split() if self.ledger.exists() else []

    def pay(self, params, ctx):
        self.boundary()
        if self.kind != "idempotent" or ctx.idempotency_key not in self.effects():
            with self.ledger.open("a") as ledger:
                ledger.write(ctx.idempotency_key + "\n")
        self.boundary()
        return "paid"

    async def pay_async(self, params, ctx):
        await asyncio.sleep(0.001)
        result = self.pay(params, ctx)
        await asyncio.sleep(0.001)
        return result

    def reply(self, messages, tools):
        self.boundary()
        return obedient(messages, tools)

    def swarm(self):
        options = {
            "sync": {"execute_action": self.pay},
            "repeatable": {"repeatable": True},
            "key": {"key": lambda params, ctx: ctx.client_id},
            "reconcile": {
                "reconcile": lambda p, ctx: ctx.idempotency_key in self.effects() and Happened("paid")
            },
            "idempotent": {"idempotent_for_s": 3600},
            "approval": {"needs_approval": True},
        }
        return Bot(self.store, self.reply, execute_action=self.pay_async).swarm(**options.get(self.kind, {}))

    async def drive(self, swarm):
        """Play the user and the operator until the user has been told that the payment is done."""
        session = swarm.session(self.client)
        for id in self.effects():
            assert (await swarm.entry(id)).status in ("done", "unknown"), "an effect has no record"
        history = await session.history()
        # A user who has had an answer does not send the message again as a new one.
        answered = history and history[-1].role == "assistant" and not history[-1].tool_calls
        turn = await session.resume() if self.retry == "resume" else None
        if turn is None and self.retry == "new message" and history and not answered:
            turn = await session.complete("pay 100")
        if turn is None and answered and self.effects() and not await self.waiting(swarm):
            turn = await session.resume()
            if turn is None:
                return
        turn = turn or await session.complete("pay 100", message_id="m1")
        for _ in range(6):
            if "done" in statuses(turn):
                return
            for entry in await self.waiting(swarm):
                if entry.status in ("needs_approval", "approved"):
                    await swarm.approve(entry.id, by="operator")
                    continue
                assert self.kind not in ("reconcile", "idempotent"), "this kind should settle by itself"
                assert any("unknown" in output for output in outputs(await session.history())), "not told"
                await swarm.resolve(entry.id, happened=entry.id in self.effects(), result="paid")
                self.ledger.with_suffix(".resolved").touch()
            turn = await session.resume() or await session.complete("pay 100")
        raise AssertionError(f"never paid: {turn}")

    async def waiting(self, swarm):
        return [entry for entry in await swarm.pending() if entry.client_id == self.client]

    async def live(self, on_ready):
        async with self.swarm() as swarm:
            on_ready()
            await self.drive(swarm)
            history = check_history(await swarm.session(self.client).history())
            effects = self.effects()
            assert len(effects) == 1, f"{len(effects)} effects"
            assert (await swarm.entry(effects[0])).status == "done" and not await self.waiting(swarm)
            assert history[0].content == "pay 100" and any(o.endswith("paid") for o in outputs(history))
            self.boundary = lambda: None

    def run(self, *, at_boundary=None, after_s=None):
        """Run a child, to its end or its death. Returns whether it was killed, and how long it worked."""
        read_end, write_end = os.pipe()
        if (pid := os.fork()) == 0:
            self._child(at_boundary, lambda: os.write(write_end, b"!"))
        os.close(write_end)
        os.read(read_end, 1)
        started = time.monotonic()
        if after_s is not None:
            time.sleep(after_s)
            os.kill(pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        os.close(read_end)
        assert code in (0, -signal.SIGKILL), f"{self.kind}, {self.retry}: the child ended with {code}"
        return code != 0, time.monotonic() - started

    def _child(self, at_boundary, tell_ready):
        counter = itertools.count()

        def boundary():
            if next(counter) == at_boundary:
                os.kill(os.getpid(), signal.SIGKILL)

        def on_ready():
            database = type(open_database(self.store))
            write = database.write

            async def watched(db, work, **options):
                self.boundary()
                result = await write(db, work, **options)
                self.boundary()
                return result

            database.write, self.boundary = watched, boundary
            tell_ready()

        code = 1
        try:
            signal.alarm(RECOVERY_LIMIT_S)
            asyncio.run(self.live(on_ready))
            code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)


class Reconciled(Case):
    """A payment that settles by itself, counts itself in the client's state, and runs once for its order."""

    def count(self, ctx):
        ctx.state["payments"] = ctx.state.get("payments", 0) + 1

    async def pay_async(self, params, ctx):
        self.count(ctx)
        return await super().pay_async(params, ctx)

    def reconcile(self, params, ctx):
        self.count(ctx)
        return ctx.idempotency_key in self.effects() and Happened("paid")

    def swarm(self):
        agent = ChatAgent("payments", model=FunctionModel(self.reply), may_ask_operator=True)
        swarm = Swarm([agent], store=self.store, state=dict)
        swarm.add_commit_action(
            "pay",
            agent="payments",
            params=Pay,
            execute_action=self.pay_async,
            reconcile=self.reconcile,
            key=lambda params, ctx: f"{ctx.client_id} {params.order}",
            needs_approval=lambda params, ctx: params.amount > 100,
        )
        return swarm


class StateCase(Reconciled):
    """The state counts the payment exactly when the journal has it as done."""

    async def check(self, swarm):
        done = [(await swarm.entry(id)).status for id in self.effects()].count("done")
        assert (await swarm.session(self.client).state()).get("payments", 0) == done, (
            "state and journal differ"
        )

    async def drive(self, swarm):
        await self.check(swarm)
        await super().drive(swarm)
        await self.check(swarm)


class TakeoverCase(Reconciled):
    """The agent asks for a person, who answers and hands back. What was asked meanwhile is never paid."""

    def reply(self, messages, tools):
        answer = super().reply(messages, tools)
        return ToolCall("ask_for_operator") if messages[-1].content == "help" else answer

    async def live(self, on_ready):
        async with self.swarm() as swarm:
            on_ready()
            session = swarm.session(self.client)
            before = await session.snapshot()
            if not any(message.by for message in before.messages):
                assert bool(outputs(before.messages)) == bool(before.pause), "asked for, and not paused"
                for id, text in (("m1", "help"), ("m2", "pay 7 B")):
                    assert (await session.complete(text, message_id=id)).status == "paused"
            await session.add("Sam here.", by="sam", message_id="r1")
            await swarm.unpause(self.client)
            assert statuses(await session.complete("pay 100", message_id="m3")) == ["done"]
            said = [
                m.content for m in check_history(await session.history()) if m.content and m.role != "tool"
            ]
            assert said == ["help", "pay 7 B", "Sam here.", "pay 100", "ok"] and len(self.effects()) == 1


class ErasureCase(Reconciled):
    """A client pays, gets another payment approved, is erased, and asks for the first again."""

    async def live(self, on_ready):
        secret, begun, ended = f"secret-{self.client}.", *map(self.ledger.with_suffix, (".begun", ".ended"))
        async with self.swarm() as swarm:
            on_ready()
            session = swarm.session(self.client)
            if not begun.exists():
                await session.complete(f"pay 100 {secret}", message_id="m1")
                await session.complete(f"pay 500 big-{secret}", message_id="m2")
                begun.touch()
            if not ended.exists():
                held = await swarm.export(self.client)
                left = [bool(held[part]) for part in ("messages", "state", "actions")]
                assert all(left) or not any(left), "half erased"
                for entry in await self.waiting(swarm):
                    await swarm.approve(entry.id, by="operator")
                assert await swarm.erase(self.client) == [] and await session.resume() is None
                for file in (
                    () if "://" in self.store else Path(self.store).parent.glob(f"{Path(self.store).name}*")
                ):
                    assert secret.encode() not in file.read_bytes(), f"still in {file.name}"
                assert secret not in str(await swarm.export(self.client))
                ended.touch()
            assert (await session.complete(f"pay 100 {secret}", message_id="m3")).actions[0].replayed
            assert len(self.effects()) == 1 and not await self.waiting(swarm)


CASES = {"state": StateCase, "takeover": TakeoverCase, "erasure": ErasureCase}


def main(store, folder, kills, seed, kinds):
    rng, numbers, counts = random.Random(seed), itertools.count(), collections.Counter()

    def new_case(kind):
        return CASES.get(kind, Case)(store, folder, next(numbers), kind, rng.choice(RETRIES))

    def recover(case):
        assert not case.run()[0]
        counts["payments"] += 1
        counts["resolved by a person"] += case.ledger.with_suffix(".resolved").exists()

    durations = {}
    for kind in kinds:
        for boundary in itertools.count():
            killed, durations[kind] = (case := new_case(kind)).run(at_boundary=boundary)
            if not killed:
                break
            counts["kills at boundaries"] += 1
            recover(case)
    while counts["kills at boundaries"] + counts["kills at random"] < kills:
        case = new_case(rng.choice(kinds))
        for _ in range(rng.randint(1, 3)):  # Recoveries are killed too.
            if counts["kills at boundaries"] + counts["kills at random"] < kills:
                counts["kills at random"] += case.run(after_s=rng.uniform(0, 0.7 * durations[case.kind]))[0]
        recover(case)
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--store")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}", flush=True)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = scratch  # So that the dead children's lock files go with it.
        store = arguments.store or f"{scratch}/chat.db"
        open_database(store)  # Loads the driver once, for all the children.
        import filelock  # noqa: F401

        asyncio.run(Case(":memory:", Path(scratch), "warm-up", "plain", "same id").live(lambda: None))
        print(json.dumps(main(store, Path(scratch), arguments.kills, arguments.seed, arguments.kinds)))
