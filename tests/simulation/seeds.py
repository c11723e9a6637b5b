"""Plays one seed: steps drawn at random, then calm, with the judge looking on."""

import asyncio
import traceback
from dataclasses import dataclass

from remit.actions import Run
from remit.protocol import RemitError
from tests.simulation import faults, operations
from tests.simulation.clock import DAY_S, Clock
from tests.simulation.fees import is_fee
from tests.simulation.judge import Judge
from tests.simulation.log import Call, Shown
from tests.simulation.payments import Send
from tests.simulation.world import BridgeScene, Scene, open_world

_SEEDS_PER_WORLD = 200
_HANG_S = 600


@dataclass(frozen=True)
class Report:
    family: str
    seed: int
    breaches: list[str]
    story: list[str]
    reached: set[str]
    """The statuses shown, the calls that returned and the roles sent."""

    def __str__(self):
        replay = f"Replay it: python -m tests.simulation --family {self.family} --seed {self.seed}"
        return "\n".join([f"Seed {self.seed}", *self.story, *self.breaches, replay])


def simulate(seeds, on_report, play=None):
    """Play each seed of a family, and pass its Report on."""
    play = play or Play

    async def play_all(clock, seeds):
        async with open_world(clock, play.Scene.has_rollup) as world:
            for seed in seeds:
                async with play.Scene(world, seed) as scene:
                    report = await play(scene).through(seed)
                on_report(report)

    for first in range(0, len(seeds), _SEEDS_PER_WORLD):
        with (clock := Clock()).running() as runner:
            runner.run(play_all(clock, seeds[first : first + _SEEDS_PER_WORLD]))


class Play:
    family, Scene, Judge, doors = "payments", Scene, Judge, operations
    steps, settling_rounds = 16, 8

    def __init__(self, scene):
        self.scene, self.rng, self.log, self.chain = scene, scene.rng, scene.log, scene.chain
        self.judge = self.Judge(scene)
        self._node_fault_steps = 0

    async def through(self, seed):
        scene, log = self.scene, self.log
        budget = scene.policy.limits[scene.token.symbol].per_day
        log.tell(f"{self.chain.settings.name}: {budget} {scene.token.symbol} a day, ask={scene.policy.ask}")
        if hosted := scene.hosted:
            log.tell(f"a hosted node takes batches of {hosted.batch_limit}, and fails now and then")
        if self.rng.random() < 0.4:
            log.tell(self.chain.stall(scene))
        if scene.grant_per_day:
            await self._perform((await scene.process("1"), operations.grant, None, 0))
        payment = scene.requests[0]
        for _ in range(self.steps):
            is_over = payment in log.latest and log.latest[payment].status in ("confirmed", "refused")
            if self.rng.random() < (0.65 if is_over else 0.2):
                payment = self.rng.choice(scene.requests)
            if payment.rival in log.latest and payment not in log.latest:
                payment = payment.rival
            self._change_the_world()
            await self._step(payment)
            if operation := self.doors.follow_up(scene, payment):
                await self._perform((await scene.process("2"), operation, payment, 0))
                await self._look()
        await self._calm_down()
        reached = {shown.status for shown in log.shown} | {f"sent {signed.role}" for signed in log.left()}
        reached |= {
            f"{s.payment.kind} {s.status}" for s in log.shown if s.payment.kind not in ("send", "swap")
        }
        reached |= {"fee paid"} if scene.paid and scene.paid.earned else set()
        reached |= {call.name for call in log.calls if call.returned}
        reached |= scene.ferry.reached if scene.ferry else set()
        return Report(self.family, seed, list(self.judge.breaches), log.story, reached)

    def _any_request(self):
        return self.rng.choice(self.scene.payments)

    def _change_the_world(self):
        scene, rng = self.scene, self.rng
        self._node_fault_steps -= 1
        if scene.node_fault and self._node_fault_steps <= 0:
            scene.node_fault = None
            self.log.tell("the node is well")
        if not scene.node_fault and rng.random() < 0.17:
            scene.node_fault, self._node_fault_steps = _pick(rng, faults.OF_THE_NODE), rng.randint(1, 4)
            if scene.has_rollup:
                scene.faulty = rng.sample(scene.chains, rng.choice([1, 1, 2]))
            names = " and ".join(chain.settings.name for chain in scene.faulty)
            self.log.tell(f"the node of {names}: {scene.node_fault}")
        if rng.random() < 0.45:
            self.log.tell(_pick(rng, scene.events())(scene))
        if rng.random() < 0.12:
            scene.clock.leap(seconds := rng.choice([15, 70, 70, 700, 4000, DAY_S + 60]))
            self.log.tell(f"{seconds} s pass")

    async def _step(self, payment):
        """One call, or two side by side, of which the first may meet a fault."""
        scene, rng = self.scene, self.rng
        process = await scene.process(rng.choice("12"))
        operation = self.doors.draw(scene, payment)
        fault = _pick(rng, faults.OF_A_PROCESS) if rng.random() < 0.4 else None
        slow = fault in ("signer is slow", "signer takes an hour")
        turns = [(process, operation, payment, 0)]
        if rng.random() < (0.8 if slow else 0.2):
            other = rng.choice([payment, payment, self._any_request()])
            delay_s = 1 if slow else rng.expovariate(60)
            stop = rng.choice(self.doors.STOPS)
            second = stop if slow and rng.random() < 0.5 else self.doors.draw(scene, other)
            turns.append((await scene.process(rng.choice("12")), second, other, delay_s))
        if control := operations.draw_control(scene):
            turns.append(
                (await scene.process(rng.choice("12")), control, None, 1 if slow else rng.expovariate(60))
            )
        if fault:
            process.faults.arm(fault, int(rng.expovariate(1 / 14)))
            self.log.tell(f"process {process.name}: {fault}")
        await self._perform(*turns)
        process.faults.arm(None)
        await self._look()

    async def _calm_down(self):
        scene = self.scene
        scene.node_fault = None
        if scene.hosted:
            scene.hosted.fault_rate = 0
        scene.calm()
        self.log.tell("the faults stop")
        if scene.grant_per_day:
            await self._perform((await scene.process("1"), operations.unfreeze, None, 0))
        await self._settle()
        self.judge.after_settling(await self._budget())
        if any(call.name == "resolve" and call.returned for call in self.log.calls):
            scene.clock.leap(DAY_S + 60)
            await self._pay_once_more()
        self.log.tell("two days pass")
        for _ in range(2):
            scene.clock.leap(DAY_S + 60)
            await self._settle()
        for chain in scene.chains:
            self.log.tell(chain.relay(scene))
        self.judge.at_the_end(await self._budget())

    async def _settle(self):
        for _ in range(self.settling_rounds):
            await self._perform((await self.scene.process("1"), operations.settle, None, 0))
            await self._look()
            if not self.judge.unsettled():
                return
            self.scene.go_on()

    async def _pay_once_more(self):
        """Show that the account goes on."""
        scene = self.scene
        amount = scene.payments[0].amount // 5
        last = Send("send Z", "key-Z", amount, scene.policy.recipients[0], None, one_intent=True)
        scene.payments.append(last)

        async def run(scene, desk, call):
            async def yes(verdict):
                return verdict.approval(operations.OWNER)

            return await desk.run(last.intent(scene), key=last.key, confirm=yes, wait_s=0)

        await self._perform((await scene.process("1"), run, last, 0))
        await self._settle()

    async def _budget(self):
        process = await self.scene.process("1")
        left = await process.start(process.desk.wallet.budget(self.chain.settings.name))
        return left[self.scene.token.symbol]

    async def _look(self):
        """Read the history, as a person who watches from a third process would."""
        await self._perform((await self.scene.process("3"), operations.history, None, 0))
        log = self.log
        listed = {shown.payment: shown.run for shown in log.shown if shown.call is log.calls[-1]}
        for payment, run in listed.items():
            if payment not in log.latest or log.latest[payment].status != run.status:
                log.tell(f"    history: {payment.name} is {run.status}")
        log.latest = listed

    async def _perform(self, *turns):
        tasks = [turn[0].start(self._call(*turn, alone=len(turns) == 1)) for turn in turns]
        began_s = self.scene.clock.awake_s
        while (await asyncio.wait(tasks, timeout=10))[1]:
            if self.scene.clock.awake_s - began_s > _HANG_S:
                self.judge.breach("settling", "a call never returned")
                for process, *_ in turns:
                    process.faults.kill()
        for task in tasks:
            if not task.cancelled():
                task.result()

    async def _call(self, process, operation, payment, delay_s, *, alone):
        scene, log, clock = self.scene, self.log, self.scene.clock
        await asyncio.sleep(delay_s)
        key = log.latest[payment].key if payment in log.latest else payment and payment.key
        call = Call(operation.__name__, payment, key, clock.stamp())
        call.alone, began_s = alone, clock.awake_s
        call.node_is_well = not (scene.node_fault or scene.hosted)
        faults.CALL.set(call)
        log.calls.append(call)
        self.judge.before(call)
        if told := process.name != "3":
            log.tell(f"process {process.name}: {call.name}" + (f" {payment.name}" if payment else ""))
        try:
            call.result = await operation(scene, process.desk, call)
        except Exception as error:
            call.error = error
        finally:
            call.end, call.took_s, call.killed = clock.stamp(), clock.awake_s - began_s, process.faults.dead
            if told or call.error:
                options = "".join(f" {name}={value}" for name, value in call.options.items())
                log.tell(f"  process {process.name}: {call.name}{options} -> {_outcome(call)}")
        if not call.killed:
            log.shown += (shown := list(self._shown_by(call)))
            self.judge.after(call, shown)

    def _shown_by(self, call):
        for each in call.result if isinstance(call.result, list) else filter(None, [call.result]):
            if each.key == operations.TWIN_KEY or is_fee(each):
                continue
            if isinstance(each, Run):
                asked = each.intent["data"]
                payment = self.scene.payment_of(asked.get("amount") or asked["url"].rpartition("/")[2])
                yield Shown(payment, each.status, each, each.receipt, call)
            else:
                yield Shown(self.scene.payment_of(each.order.amount), each.status, None, each, call)


class BridgePlay(Play):
    family, Scene, settling_rounds = "bridges", BridgeScene, 12


def _pick(rng, weights):
    return rng.choices(list(weights), list(weights.values()))[0]


def _outcome(call):
    if call.killed:
        return "killed"
    if isinstance(call.error, RemitError):
        return f"raises {call.code}"
    if call.error:
        return "".join(traceback.format_exception(call.error, limit=-4))
    if isinstance(call.result, list):
        return ", ".join(each.status for each in call.result) or "nothing"
    if call.result is None:
        return "done"
    receipt = call.result.receipt if isinstance(call.result, Run) else call.result
    why = receipt.detail if receipt else call.result.problem and call.result.problem.code
    return call.result.status + (f" ({why[:90]})" if why else "")
