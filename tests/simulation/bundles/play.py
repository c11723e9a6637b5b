"""Plays a seed of plans and batches."""

from remit.actions import Run
from tests.simulation.bundles import doors
from tests.simulation.bundles.judge import BundleJudge
from tests.simulation.bundles.scene import BundleScene
from tests.simulation.log import Shown
from tests.simulation.seeds import Play

_ALL = 1000


class BundlePlay(Play):
    family, Scene, Judge, doors = "bundles", BundleScene, BundleJudge, doors
    steps, settling_rounds = 22, 20

    def _any_request(self):
        return self.rng.choice(self.scene.requests)

    async def _pay_once_more(self):
        """The other families show that the account goes on."""

    async def _look(self):
        """Read each bundle with its steps, and every part's own record."""

        async def history(scene, desk, call):
            while True:  # A signer may finish between two reads.
                listed = await desk.history(limit=_ALL)
                bundles = [await desk.get(run.key) for run in listed if run.part_of is None]
                if listed == await desk.history(limit=_ALL):
                    self.judge.records = [run for run in listed if run.part_of]
                    return bundles

        await self._perform((await self.scene.process("3"), history, None, 0))
        log = self.log
        for run in log.calls[-1].result or ():
            bundle = self.scene.bundle_under(run.key)
            if bundle not in log.latest or self._line(log.latest[bundle]) != self._line(run):
                log.tell(f"    history: {bundle.name} is {self._line(run)}")
            log.latest[bundle] = run

    def _line(self, run):
        steps = (f"{self._part(s).name[-2:]} {s.status}{' (gone)' * s.is_gone}" for s in run.steps)
        return f"{run.status} [{', '.join(steps)}] {run.problem.code if run.problem else ''}"

    def _part(self, step):
        return self.scene.part_for(doors.to_of(step.kind, step.to))

    def _shown_by(self, call):
        for run in call.result if isinstance(call.result, list) else [call.result]:
            if isinstance(run, Run) and (bundle := self.scene.bundle_under(run.key)):
                yield Shown(bundle, run.status, run, None, call)
                yield from (Shown(self._part(step), step.status, None, None, call) for step in run.steps)
