"""Limits the work that each grant's plans and batches make for the owner's process."""

import asyncio
import math
import time
from collections.abc import Iterable

from remit.actions.runs import Run
from remit.protocol import RemitError
from remit.support.rates import RateLimiter

ROWS_AT_ONCE, ROWS_PER_S = 20_000, 50
"""How many rows a grant may have previewed."""
ROWS_PER_PLAN = 500
"""What a plan counts as, since it puts its words and its steps to auction."""
_READ_S_PER_ROW, _READ_S_PER_STEP = 5e-5, 1e-3
"""Several times what reading takes, so that most of the process's time is left to others."""


class Quota:
    def __init__(self) -> None:
        self._previews = RateLimiter(ROWS_PER_S, ROWS_AT_ONCE)
        self._reads_at: dict[str, float] = {}

    def preview(self, grant: str, rows: int) -> None:
        if wait_s := self._previews.take(grant, rows):
            why = f"this grant has asked for too many plans or rows; ask again in {math.ceil(wait_s)} s"
            raise RemitError(why, code="too_many_requests")

    async def pace(self, grant: str, read: Iterable[Run]) -> None:
        """Space a grant's readings of long batches out. The first after a pause does not wait."""
        cost_s = sum(
            run.progress.total * _READ_S_PER_ROW + len(run.steps) * _READ_S_PER_STEP
            for run in read
            if run.progress
        )
        if cost_s:
            now = time.monotonic()
            turn = max(self._reads_at.get(grant, now), now)
            self._reads_at[grant] = turn + cost_s
            await asyncio.sleep(turn - now)
