"""Runs one workload in one process. It needs the standard library alone, so the peers use it too.

A workload is an async context manager. Given a folder, it yields its operations by name, and a dict of
facts about itself. An operation checks its own result. If only a part of it counts, it returns that
part's seconds.
"""

import argparse
import asyncio
import itertools
import json
import sqlite3
import statistics
import sys
import tempfile
from collections import Counter
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from pathlib import Path
from time import perf_counter

ROOT = Path(__file__).resolve().parent.parent
# Not the temporary folder, which is often in memory, where a sync costs nothing.
WORK = ROOT / ".bench"
PATIENCE_S = 180
SYNCHRONOUS_FULL = 2


def expect(got, wanted, what):
    if got != wanted:
        raise AssertionError(f"{what}: wanted {wanted!r}, got {got!r}")


def versions(*packages):
    return {"versions": {name: version(name) for name in packages}}


def in_wal_mode(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode=WAL")
    return path


DURABILITY = "SELECT * FROM pragma_journal_mode, pragma_synchronous"


def expect_durable(row):
    """Judge what a peer's own connection answers to DURABILITY."""
    expect(tuple(row), ("wal", SYNCHRONOUS_FULL), "journal_mode and synchronous")


class Till:
    """What the `pay` tool acts on. Each turn asks for an amount of its own, so each payment is traced."""

    def __init__(self):
        self._amounts = itertools.count(1)
        self._paid = Counter()

    def pay(self, amount):
        self._paid[amount] += 1
        return f"paid {amount}"

    def checked(self, converse):
        """An operation, from `converse(text) -> answer`."""

        async def turn():
            amount = next(self._amounts)
            expect(await converse(f"pay {amount}"), f"paid {amount}", "the answer")
            expect(self._paid.pop(amount, 0), 1, "the number of payments")

        return turn

    def close(self):
        expect(self._paid, {}, "payments made after their turn")


def amount_in(text):
    return int(text.removeprefix("pay "))


@asynccontextmanager
async def child(*arguments, stderr=None, python=sys.executable):
    """Start Python, and yield the first line that it prints. It is stopped on the way out."""
    process = await asyncio.create_subprocess_exec(
        python, *map(str, arguments), stdout=asyncio.subprocess.PIPE, stderr=stderr, cwd=ROOT
    )
    try:
        if not (line := await asyncio.wait_for(process.stdout.readline(), PATIENCE_S)):
            raise RuntimeError(f"python {' '.join(map(str, arguments))} ended before it was ready")
        yield line.decode().strip()
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


async def sample(operation, *, at_once, seconds):
    """Keep `at_once` operations under way for so long. Each lane does at least one."""
    took_s, began = [], perf_counter()

    async def lane():
        while True:
            start = perf_counter()
            part_s = await operation()
            now = perf_counter()
            took_s.append(now - start if part_s is None else part_s)
            if now - began >= seconds:
                return

    async with asyncio.timeout(seconds + PATIENCE_S), asyncio.TaskGroup() as lanes:
        for _ in range(at_once):
            lanes.create_task(lane())
    return {"took_s": took_s, "wall_s": perf_counter() - began}


def figures(run):
    took_s = sorted(run["took_s"])
    return {
        "count": len(took_s),
        "per_s": len(took_s) / run["wall_s"],
        "median_ms": 1000 * statistics.median(took_s),
        "p99_ms": 1000 * took_s[len(took_s) * 99 // 100],
    }


def main(workload, run=asyncio.run):
    parser = argparse.ArgumentParser(description=workload.__doc__)
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE")
    parser.add_argument("--at-once", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--folder", type=Path, default=WORK, help="where its databases go")
    parser.add_argument("--driven", action="store_true", help="take samples as standard input asks")
    options = parser.parse_args()
    settings = dict(setting.split("=", 1) for setting in options.settings)
    out, sys.stdout = sys.stdout, sys.stderr  # What a library prints stays out of the answers.

    def say(value):
        print(json.dumps(value), file=out, flush=True)

    async def work(folder):
        async with workload(folder, **settings) as (operations, facts):
            say(facts)
            if options.driven:
                while line := await asyncio.to_thread(sys.stdin.readline):
                    name, size = json.loads(line)
                    say(await sample(operations[name], **size))
                return
            for name, operation in operations.items():
                await sample(operation, at_once=options.at_once, seconds=options.seconds / 10)
                say(
                    {name: figures(await sample(operation, at_once=options.at_once, seconds=options.seconds))}
                )

    options.folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        run(work(Path(folder)))
