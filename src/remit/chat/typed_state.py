"""The app's own state for each client: one type, stored as JSON."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from remit.chat.turns import ChatError
from remit.protocol import ConfigError
from remit.support.text import describe_error


class StateType:
    """Reads and writes a pydantic model, a dataclass or a dict. `kind()` is a new client's state."""

    def __init__(self, kind: type, max_chars: int) -> None:
        self._kind = kind
        self._max_chars = max_chars
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
            self.dump(kind())
        except Exception as error:
            raise ConfigError(
                f"state should be a pydantic model or a dataclass whose fields all have defaults: {error}"
            ) from error

    def load(self, data: str | None) -> Any:
        """Make a copy of its own for one callback, so that one that fails or is late changes nothing."""
        try:
            return self._kind() if data is None else self._adapter.validate_json(data, by_name=True)
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise _invalid(f"the state does not fit {self._kind.__name__}: {faults}") from None

    def dump(self, value: object) -> str:
        """Write a state, if it can be read again."""
        try:
            data = self._adapter.dump_json(value, round_trip=True, by_alias=False, warnings=False).decode()
        except ValueError as error:
            raise _invalid(f"the state cannot be written as JSON: {describe_error(error)}") from None
        if len(data) > self._max_chars:
            raise _invalid(f"the state is longer than {self._max_chars} characters")
        self.load(data)
        return data


def _invalid(message: str) -> ChatError:
    return ChatError(message, code="invalid_state")
