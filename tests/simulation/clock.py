"""Virtual time: an event loop that never sleeps, and moves the clock on to its next timer instead."""

import asyncio
import selectors
import time
from contextlib import contextmanager
from unittest.mock import patch

HOUR_S = 3600
DAY_S = 24 * HOUR_S
_EPOCH = 1_800_000_000
_TICK_S = 1e-5


class Clock:
    def __init__(self):
        self.elapsed_s = 0.0
        self.leapt_s = 0.0

    def stamp(self):
        """The time, later than that of any earlier stamp."""
        self.elapsed_s += _TICK_S
        return time.time()

    def leap(self, seconds):
        """Jump ahead. Each timer that falls due fires once, as when a machine wakes."""
        self.elapsed_s += seconds
        self.leapt_s += seconds

    @property
    def awake_s(self):
        return self.elapsed_s - self.leapt_s

    @contextmanager
    def running(self):
        """Put this clock in place of the process's, and yield a runner whose loop goes by it."""
        with (
            patch("time.time", lambda: _EPOCH + self.elapsed_s),
            patch("time.monotonic", lambda: self.elapsed_s),
            asyncio.Runner(loop_factory=lambda: _Loop(_Selector(self))) as runner,
        ):
            yield runner


class _Selector(selectors.DefaultSelector):
    """Every peer is on this loop, and loopback delivers at once. So if no socket is ready, none will be."""

    def __init__(self, clock):
        super().__init__()
        self._clock = clock

    def select(self, timeout=None):
        if not (ready := super().select(0)) and timeout:
            self._clock.elapsed_s += timeout + _TICK_S
        return ready


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self, selector):
        super().__init__(selector)
        self._clock_resolution = _TICK_S / 10  # A nanosecond is lost in a float that counts months.

    def run_in_executor(self, executor, function, *arguments):
        """Run it here and now, since a thread would end at a moment that no seed decides."""
        done = self.create_future()
        try:
            done.set_result(function(*arguments))
        except Exception as error:
            done.set_exception(error)
        return done
