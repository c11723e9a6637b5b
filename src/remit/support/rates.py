"""A limit on how often each caller may do something."""

import time

from remit.support.recent import Recent

_MAX_CALLERS = 50_000


class RateLimiter:
    """A token bucket for each key. By default a second's worth may be taken at once."""

    def __init__(self, per_s: float, burst: float | None = None) -> None:
        self._per_s = per_s
        self._burst = burst or max(per_s, 1)
        self._buckets: Recent[str, tuple[float, float]] = Recent(_MAX_CALLERS)

    def take(self, key: str, tokens: float = 1) -> float:
        """Take tokens and return 0, or return the seconds until there are enough."""
        now = time.monotonic()
        left, counted_at = self._buckets.get(key) or (self._burst, now)
        left = min(self._burst, left + (now - counted_at) * self._per_s)
        if left < tokens:
            return (tokens - left) / self._per_s
        self._buckets.put(key, (left - tokens, now))
        return 0
