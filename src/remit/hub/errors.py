"""The hub's own refusals, and the form in which any error is told to a peer."""

from typing import cast

from remit.protocol import RemitError
from remit.protocol.frames import Error, Problem
from remit.storage import StorageError


class TryLater(RemitError):
    """A temporary refusal. The request had no effect, and may be sent again after `after_s`."""

    def __init__(self, message: str, *, code: str, after_s: float = 0.25) -> None:
        super().__init__(message, code=code)
        self.after_s = after_s


def not_found() -> RemitError:
    """The error for a job that does not exist, and equally for someone else's."""
    return RemitError("you have no part in an intent with this id", code="not_found")


def banned(identity: str) -> RemitError:
    return RemitError(f"{identity} is banned from this hub", code="forbidden")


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
