"""Sets the peers up, starts a process for each workload of a group, and has them take turns."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.worker import ROOT, WORK

UV = Path(sys.executable).with_name("uv")
ENVIRONMENT = {
    # No peer sends telemetry, or spends time on it.
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    # Without its bytecode, an editable Remit would be compiled anew at every import.
    "PYTHONDONTWRITEBYTECODE": "",
}


class WorkloadFailed(Exception):
    """A workload crashed or got a wrong result. Its traceback is on standard error."""


def note(text):
    print(text, file=sys.stderr, flush=True)


def python_for(pins):
    """The interpreter of a peer's environment, which is made again whenever its pins change."""
    if pins is None:
        return sys.executable
    listed, home = ROOT / "benchmarks/peers/pins" / f"{pins}.txt", WORK / "envs" / pins
    python, stamp, wanted = (
        home / "bin/python",
        home / "installed.txt",
        f"{sys.version}\n{listed.read_text()}",
    )
    if not stamp.exists() or stamp.read_text() != wanted:
        note(f"Installing {pins} into {home.relative_to(ROOT)}")
        subprocess.run([UV, "venv", "--quiet", "--clear", "--python", sys.executable, home], check=True)
        subprocess.run(
            [UV, "pip", "sync", "--quiet", "--compile-bytecode", "--python", python, listed], check=True
        )
        stamp.write_text(wanted)
    return python


def install_anvil():
    folder = ROOT / "tests/evm"
    if not (folder / "node_modules").exists():
        note("Installing anvil and Uniswap's bytecode")
        command = ["npm", "install", "--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
        subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)


class Worker:
    """A workload's process. It idles until it is asked for a sample, and ends when its input closes."""

    def __init__(self, side, folder):
        module, *settings = side.command.split()
        self._name = side.command
        self._process = subprocess.Popen(
            [python_for(side.pins), "-m", f"benchmarks.{module}", *settings, "--driven", "--folder", folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=ROOT,
            env=os.environ | ENVIRONMENT,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self._process.communicate()
        if self._process.returncode and not failure:
            raise WorkloadFailed(f"{self._name} failed as it closed")

    def answer(self):
        if not (line := self._process.stdout.readline()):
            raise WorkloadFailed(f"{self._name} failed")
        return json.loads(line)

    def sample(self, side, seconds):
        before_s = self._cpu_s()
        request = [side.operation, {"at_once": side.at_once, "seconds": seconds * side.weight}]
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self.answer() | {"cpu_s": self._cpu_s() - before_s}

    def _cpu_s(self):
        """Of the workload and all that it has started, whether that still runs or not."""
        root = psutil.Process(self._process.pid)
        return sum(sum(process.cpu_times()[:4]) for process in [root, *root.children(recursive=True)])


def measure(sides, *, repeats, seconds, folder=WORK):
    """Returns each side's samples, and the facts that each command gave."""
    workers, facts, samples = {}, {}, {side: [] for side in sides}
    with ExitStack() as stack:
        for side in sides:
            if side.command not in workers:
                workers[side.command] = stack.enter_context(Worker(side, folder))
                facts[side.command] = workers[side.command].answer()
        for side in sides:
            workers[side.command].sample(side, seconds / 2)  # To warm up.
        for repeat in range(repeats):
            for side in reversed(sides) if repeat % 2 else sides:
                samples[side].append(workers[side.command].sample(side, seconds))
    return samples, facts
