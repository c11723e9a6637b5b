"""A hub's limits, and the check that a setting is above zero."""

from dataclasses import dataclass, fields

from remit.protocol import ConfigError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one replica takes on. docs/hub.md says what happens past each."""

    requests_per_s: float = 10_000
    open_intents: int = 10_000
    connections: int = 10_000
    auctions: int = 256
    queued_intents: int = 10_000
    pending_bytes: int = 256 * 2**20
    backlog_bytes: int = 16 * 2**20

    def __post_init__(self) -> None:
        require_positive(**{field.name: getattr(self, field.name) for field in fields(self)})


def require_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not isinstance(value, int | float) or not 0 < value < float("inf"):
            raise ConfigError(f"{name} should be a number above zero, not {value!r}")
