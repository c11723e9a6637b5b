"""A hub's limits, and the error for a request that should simply come again."""

from dataclasses import dataclass, fields
from typing import cast

from remit.protocol import ConfigError, RemitError
from remit.protocol.frames import Error, Problem
from remit.storage import StorageError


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


class TryLater(RemitError):
    """A temporary refusal. The request had no effect, and may be sent again after `after_s`."""

    def __init__(self, message: str, *, code: str, after_s: float = 0.25) -> None:
        super().__init__(message, code=code)
        self.after_s = after_s


def problem(error: RemitError) -> Problem:
    """Convert an error for a peer. A storage error's text is hidden, since it names the database."""
    if isinstance(error, StorageError):
        error = TryLater("the hub cannot reach its database", code="hub_unavailable")
    told: Problem = {"code": error.code, "message": error.message}
    if isinstance(error, TryLater):
        told["retryAfterSeconds"] = error.after_s
    return told


def error_frame(error: RemitError) -> Error:
    return cast(Error, {"type": "error", **problem(error)})
