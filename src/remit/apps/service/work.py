"""Runs that outlive the HTTP request that began them."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from remit.actions import Run
from remit.actions.runs import OnUpdate
from remit.apps.service.server import Caller
from remit.protocol import RemitError
from remit.support.tasks import Tasks, wake
from remit.wallet.bundles.state import BATCH

MAX_RUNNING = 64
"""For each caller."""
_FOLLOW_S = 20
"""A payment is followed closely for this long, and then by the rounds of settling."""
_PAUSE_S = 0.1
_ROWS_PER_PAUSE = 500
"""A longer batch is looked at less often."""


class BackgroundRuns:
    def __init__(self) -> None:
        self._tasks = Tasks()
        self._running = Counter[str]()

    async def stop(self) -> None:
        await self._tasks.stop()

    async def answer(self, caller: Caller, wait_s: float, begin: Callable[[OnUpdate], Awaitable[Run]]) -> Run:
        """Start a run that does not wait for the chain, follow it, and say where it stands after `wait_s`.

        The answer never comes before the run's key is claimed, so a conflict is always raised.
        """
        if self._running[caller.name] >= MAX_RUNNING:
            raise RemitError(f"{MAX_RUNNING} requests are running already", code="too_many_requests")
        loop, deadline = asyncio.get_running_loop(), time.monotonic() + wait_s
        began = time.time()
        claimed: asyncio.Future[Run] = loop.create_future()
        ended: asyncio.Future[Exception | None] = loop.create_future()

        async def see_through() -> None:
            try:
                run = await begin(lambda run: wake(claimed, run))
                wake(claimed, run)
                if run.is_settling and run.timeline[-1].at >= began:
                    wake(ended)  # Its caller wants the content, and finality can be minutes away.
                is_fresh = run.status == "pending" and run.timeline and run.timeline[-1].at >= began
                if is_fresh and run.kind != BATCH:
                    await caller.desk.resume(run.key, wait_s=max(wait_s, _FOLLOW_S))
            except Exception as error:
                wake(ended, error)
                if claimed.done() or not isinstance(error, RemitError):
                    raise  # For the log, since the caller is told only how the record stands.
            finally:
                wake(ended)
                self._running[caller.name] -= 1

        self._running[caller.name] += 1
        self._tasks.start(see_through())
        either: list[asyncio.Future[Any]] = [claimed, ended]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not claimed.done():
            raise ended.result() or RemitError("the service is stopping", code="interrupted")
        await asyncio.wait([ended], timeout=max(deadline - time.monotonic(), 0))
        return await _watch(caller, claimed.result().key, began, deadline)


async def watch(caller: Caller, run: Run, wait_s: float) -> Run:
    """Wait for a run that has just been read, without working on it."""
    if not (wait_s and run.status in ("running", "pending")):
        return run
    deadline = time.monotonic() + wait_s
    await asyncio.sleep(min(_pause_s(run), wait_s))
    return await _watch(caller, run.key, time.time(), deadline)


def _pause_s(run: Run) -> float:
    return _PAUSE_S * max((run.progress.total if run.progress else 0) / _ROWS_PER_PAUSE, 1)


async def _watch(caller: Caller, key: str, began: float, deadline: float) -> Run:
    """The run once it is no longer under way, or when time is up. Someone else may be working on it."""
    while True:
        run = await caller.desk.get(key, brief=True)
        assert run
        has_replied = run.is_settling and any(s.kind == "replied" and s.at >= began for s in run.timeline)
        is_under_way = run.awaits_reply or (run.status in ("running", "pending") and not has_replied)
        if not is_under_way or (left_s := deadline - time.monotonic()) <= 0:
            return run
        await asyncio.sleep(min(_pause_s(run), left_s))
