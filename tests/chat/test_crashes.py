"""Real processes that are killed or frozen in mid-turn."""

import asyncio
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from remit.storage import open_database
from tests.chat.crash import KINDS
from tests.chat.kit import Bot, check_history, outputs, statuses

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")
ROOT = Path(__file__).parents[2]

CHILD = """
import asyncio, sys
from tests.chat.kit import Bot

async def pay(params, ctx):
    print("paid", flush=True)
    sys.stdin.readline()
    return "the child's receipt"

async def main():
    async with Bot(sys.argv[1], execute_action=pay).swarm() as swarm:
        try:
            await swarm.session("c").complete("pay 100", message_id="m1")
        except Exception as error:
            print(error.code)

asyncio.run(main())
"""


@pytest.fixture
def child(store):
    """A process that has made its payment, and is still inside the action."""
    command = [sys.executable, "-c", CHILD, store]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "paid\n"
        yield process
        process.kill()


@pytest.mark.parametrize("retry", [{"message_id": "m1"}, {}], ids=["same id", "new message"])
async def test_killed_inside_an_action_and_asked_again(store, child, retry):
    child.kill()
    child.wait()
    bot = Bot(store)
    async with bot.swarm() as swarm, asyncio.timeout(20):  # Well short of the dead process's lease.
        turn = await swarm.session("c").complete("pay 100", **retry)
        assert [entry.status for entry in await swarm.pending()] == ["unknown"]
    assert (turn.status, statuses(turn), bot.paid) == ("unknown", ["unknown"], [])
    assert "outcome is unknown" in outputs(bot.requests[-1])[0]


async def test_a_frozen_process_is_fenced_off_but_its_result_counts(store, child):
    child.send_signal(signal.SIGSTOP)
    async with open_database(store) as db:  # As if its lease had been waited out.
        await db.write(lambda tx: tx.run("UPDATE lease_holders SET expires_at = 0"))
    bot = Bot(store)
    async with bot.swarm() as swarm:
        assert (await swarm.session("c").complete("pay 100")).status == "unknown"
        child.send_signal(signal.SIGCONT)
        assert child.communicate("\n")[0] == "lease_lost\n"
        assert "the child's receipt" in (await swarm.session("c").resume()).actions[0].output
        check_history(await swarm.session("c").history())
    assert bot.paid == []


def test_kills_at_every_boundary_and_at_random(store):
    kinds = ("plain", "reconcile", "approval") if "://" in store else KINDS  # PostgreSQL is slower to join.
    options = ["--kills", str(20 * len(kinds)), "--store", store, "--kinds", *kinds]
    run = subprocess.run(
        [sys.executable, "-m", "tests.chat.crash", *options], cwd=ROOT, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    counts = json.loads(run.stdout.splitlines()[-1])
    assert counts["kills at boundaries"] >= 12 * len(kinds) and counts["kills at random"] >= 10
    assert counts["resolved by a person"] > 0


ELSEWHERE_CHILD = """
import asyncio, os, sys
from remit import chat
from tests.chat.kit import Bot

calls = []

async def pay(params, ctx):
    calls.append(print(ctx.idempotency_key, flush=True))
    raise getattr(chat, sys.argv[2])("later") if len(calls) == 1 else os.kill(os.getpid(), 9)

async def main():
    async with Bot(sys.argv[1], execute_action=pay).swarm() as swarm:
        await swarm.session("c").complete("pay 100")
        await swarm.session("c").resume()

asyncio.run(main())
"""


@pytest.mark.parametrize(("raised", "window_s"), [("ActionUnderWay", None), ("ActionWaiting", 3600)])
async def test_killed_while_asking_after_an_action_that_is_elsewhere(tmp_path, raised, window_s):
    store = str(tmp_path / "store.db")
    command = [sys.executable, "-c", ELSEWHERE_CHILD, store, raised]
    keys = (await asyncio.to_thread(subprocess.run, command, cwd=ROOT, capture_output=True)).stdout.split()
    async with Bot(store, idempotent_for_s=window_s).swarm() as swarm:
        (action,) = (await swarm.session("c").resume()).actions
        assert await swarm.pending() == []
    assert action.status == "done" and keys == [action.id.encode()] * 2
