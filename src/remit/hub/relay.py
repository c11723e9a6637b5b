"""Passes a winner's updates to the clients that watch its job. Nothing is stored or verified here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from remit.protocol.updates import MAX_UPDATES_PER_S
from remit.support.rates import RateLimiter


class Relay:
    def __init__(self) -> None:
        self._watchers: dict[tuple[str, str], list[Callable[[str], None]]] = {}
        self._rates = RateLimiter(MAX_UPDATES_PER_S)

    @contextmanager
    def watching(self, agent_id: str, intent_id: str, watcher: Callable[[str], None]) -> Iterator[None]:
        watchers = self._watchers.setdefault((agent_id, intent_id), [])
        watchers.append(watcher)
        try:
            yield
        finally:
            watchers.remove(watcher)
            if not watchers:
                del self._watchers[agent_id, intent_id]

    def admits(self, agent_id: str, intent_id: str) -> bool:
        """Count one update against the job's rate, and return whether it is within it."""
        return not self._rates.take(agent_id + intent_id)

    def tell(self, agent_id: str, intent_id: str, token: str) -> None:
        for watcher in self._watchers.get((agent_id, intent_id), ()):
            watcher(token)
