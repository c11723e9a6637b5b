"""The errors that Remit raises on purpose. Each has a stable code and a message for people."""


class RemitError(Exception):
    """Base of Remit's errors. Programs branch on `code`; `message` may be reworded."""

    code: str = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        if code is not None:
            self.code = code


class ProtocolError(RemitError, ValueError):
    """A message, amount or signature is malformed. `field` is its path on the wire, like `tx.to`."""

    code = "invalid_message"

    def __init__(self, message: str, *, field: str = "", code: str | None = None) -> None:
        super().__init__(f"{field}: {message}" if field else message, code=code)
        self.field = field
        self.problem = message

    def about(self, field: str) -> "ProtocolError":
        """The same error under another name for its field. A message that had no name in front gets none."""
        error = ProtocolError(
            self.problem, field=field if self.message != self.problem else "", code=self.code
        )
        error.field = field
        return error


class ConfigError(RemitError, ValueError):
    """A setting, key file or argument cannot be used as given."""

    code = "invalid_config"
